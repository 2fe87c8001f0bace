"""Weighted sums of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.tiles import blas_reads, has_contiguous_rows, tile_width, tiles
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import map_spans, serial_blas

TILE = 2048
BLAS_SUMS = 5  # real sums from which BLAS wins


@kernel
def _combine(weights: Any, rows: Any, first: int, start: int, stop: int, out: Any) -> None:
    """Add four rows at a time to a tile of sums that stays in cache."""
    count, capacity = weights.shape[1], len(rows)
    for left in range(start, stop, TILE):
        size = min(TILE, stop - left)
        for k in range(len(weights)):
            total = out[k, left:]
            for j in range(size):
                total[j] = 0
        for i in range(0, count - 3, 4):
            a, b = rows[(first + i) % capacity, left:], rows[(first + i + 1) % capacity, left:]
            c, d = rows[(first + i + 2) % capacity, left:], rows[(first + i + 3) % capacity, left:]
            for k in range(len(weights)):
                total = out[k, left:]
                wa, wb, wc, wd = (
                    weights[k, i],
                    weights[k, i + 1],
                    weights[k, i + 2],
                    weights[k, i + 3],
                )
                for j in range(size):
                    total[j] += wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
        for i in range(count - count % 4, count):
            a = rows[(first + i) % capacity, left:]
            for k in range(len(weights)):
                total, wa = out[k, left:], weights[k, i]
                for j in range(size):
                    total[j] += wa * a[j]


def _blas_span(weights: np.ndarray, rows: Rows, start: int, stop: int, out: np.ndarray) -> None:
    split = weights.dtype.kind == "c" and rows.array.dtype.kind != "c"
    in_place = blas_reads(rows) and (not split or has_contiguous_rows(out.T))
    width = max(stop - start, 1) if in_place else tile_width(rows, 0)
    # On real rows, complex weights are two real ones, whose sums land side by side.
    right = np.ascontiguousarray(weights.T).view(np.float64) if split else weights.T
    paired = rows.array.dtype.kind == "c" and weights.dtype.kind != "c" and has_contiguous_rows(out)
    with np.errstate(all="ignore"):
        for left, tile in zip(
            range(start, stop, width), tiles(rows, start, stop, width), strict=True
        ):
            target = out[:, left : left + tile.shape[1]].T
            if paired and has_contiguous_rows(tile):  # real weights treat both parts alike
                np.matmul(weights, tile.view(np.float64), out=target.T.view(np.float64))
            elif not split:
                np.matmul(tile.T, right, out=target)
            elif has_contiguous_rows(target):
                np.matmul(tile.T, right, out=target.view(np.float64))
            else:
                target[...] = (tile.T @ right).view(np.complex128)


def combine(weights: np.ndarray, rows: Rows, out: np.ndarray) -> None:
    """Set ``out`` to ``weights @ rows``, reading the rows once; both are in double precision."""
    array, width = rows.array, out.shape[1]
    work = width * rows.length * max(array.itemsize, len(weights))
    real_sums = len(weights) * (2 if out.dtype.kind == "c" else 1)
    if real_sums < BLAS_SUMS and array.flags.c_contiguous and out.flags.c_contiguous:
        weights = np.ascontiguousarray(weights)
        map_spans(lambda i, j: _combine(weights, array, rows.first, i, j, out), width, work, TILE)
    else:
        with serial_blas:
            map_spans(lambda i, j: _blas_span(weights, rows, i, j, out), width, work / 4, 256, 16)
