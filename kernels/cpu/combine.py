"""Weighted sums of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.registers import STEP, add_multiples
from gramstream.kernels.cpu.sharing import next_span, share_out
from gramstream.kernels.cpu.tiles import aligned, blas_reads, packing, readable
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import SPAN_WORK, map_spans, serial_blas, span_length

SUM_BYTES = 24 << 10  # of a tile's sums, which stay in L1
PACKED_BYTES = 1 << 17  # of a packed tile, which stays in L2
BLAS_SUMS = 64  # from here on BLAS is as fast, on rows that it reads in place
BLAS_ROWS = 8  # the same for rows in Fortran order


@kernel
def _real_sums(weights: Any) -> Any:
    """Return the distinct real weights, by fours, and each result's ``real, imaginary, sign``.

    The first two number sums. A conjugate of the row before needs no new one, and zeros are -1.
    """
    count, length = weights.shape
    picks, distinct = np.empty((count, 3), np.intp), 0
    for k in range(count):
        real, conjugate = True, k > 0
        for i in range(length):
            real &= weights[k, i].imag == 0
            conjugate &= weights[k, i] == weights[k - 1, i].conjugate()
        if conjugate:
            picks[k, 0], picks[k, 1], picks[k, 2] = (
                picks[k - 1, 0],
                picks[k - 1, 1],
                -picks[k - 1, 2],
            )
        else:
            picks[k, 0], picks[k, 1], picks[k, 2] = distinct, -1 if real else distinct + 1, 1
            distinct += 2 - real
    fours = np.zeros((-(-length // 4), distinct, 4))
    for k in range(count):
        for i in range(length):
            fours[i // 4, picks[k, 0], i % 4] = weights[k, i].real
            if picks[k, 1] >= 0:
                fours[i // 4, picks[k, 1], i % 4] = weights[k, i].imag * picks[k, 2]
    return fours, picks


@inline
def _slot(first: int, count: int, capacity: int, i: int) -> int:
    return -1 if i >= count else first + i if first + i < capacity else first + i - capacity


@inline
def _slots(first: int, count: int, capacity: int, i: int) -> Any:
    return (
        _slot(first, count, capacity, i),
        _slot(first, count, capacity, i + 1),
        _slot(first, count, capacity, i + 2),
        _slot(first, count, capacity, i + 3),
    )


@inline
def _write(sums: Any, picks: Any, size: int, out: Any, left: int) -> None:
    """Set a tile of ``out`` from its sums, in runs that keep the lines being written in cache."""
    run = size if out.strides[1] == out.itemsize else 16
    for start in range(0, size, run):
        for k in range(len(out)):
            real, imaginary, sign = sums[picks[k, 0]], sums[picks[k, 1]], picks[k, 2]
            target = out[k]
            for j in range(np.uintp(start), np.uintp(min(start + run, size))):
                if isinstance(target[0], complex):
                    a, b = real[j], imaginary[j]
                    value = complex(a.real - sign * b.imag, a.imag + sign * b.real)
                    target[np.uintp(left) + j] = value
                else:
                    target[np.uintp(left) + j] = real[j]


@kernel
def _combine(
    claims: Any, fours: Any, picks: Any, ring: Any, columns: Any, span: int, out: Any
) -> None:
    """Fill the spans of ``out`` that no other thread has taken."""
    array, first, count = ring
    double, distinct = type(array.dtype.type(0) * np.float64(1)), fours.shape[1]
    tile = SUM_BYTES // (np.empty(0, double).itemsize * distinct)
    if columns is not None:
        tile = min(tile, PACKED_BYTES // (array.itemsize * max(len(array), 1)))
    tile = min(max(tile // (8 * STEP), 1) * (8 * STEP), span)
    sums = aligned(distinct + 1, tile, double)
    buffer = None if columns is None else aligned(len(array) + 15, tile, array.dtype)
    sums[distinct] = 0
    part = next_span(claims, np.intp(-1))
    while part >= 0:
        stop = min((part + 1) * span, out.shape[1])
        for left in range(part * span, stop, tile):
            size = min(tile, stop - left)
            rows, at = readable(array, columns, left, size, buffer)
            for k in range(distinct):
                for j in range(size):
                    sums[k, j] = 0
            for i in range(0, count, 4):
                last = i + 4 >= count
                ahead = _slots(first, count, len(array), 0 if last else i + 4), at + last * tile
                slots = _slots(first, count, len(array), i)
                add_multiples(rows, slots, at, fours[i // 4], sums, size, ahead)
            _write(sums, picks, size, out, left)
        part = next_span(claims, part)


def combine(weights: np.ndarray, rows: Rows, out: np.ndarray) -> None:
    """Set ``out`` to ``weights @ rows``, reading the rows once; both are in double precision."""
    array, width, columns = rows.array, out.shape[1], packing(rows.array)
    work = width * rows.length * max(array.itemsize, len(weights)) / 2 + out.nbytes
    if (
        weights.dtype == array.dtype
        and (len(weights) >= BLAS_SUMS or (columns is not None and rows.length >= BLAS_ROWS))
        and work >= SPAN_WORK
        and blas_reads(rows)
    ):
        window = rows.pieces()[0][1]

        @np.errstate(all="ignore")
        def multiply(start: int, stop: int) -> None:
            np.matmul(weights, window[:, start:stop], out=out[:, start:stop])

        with serial_blas:
            map_spans(multiply, width, work / 4, 512, 8)
        return
    span = span_length(width, work, 8 * STEP, 32)
    share_out(_combine, -(-width // span), *_real_sums(weights), tuple(rows), columns, span, out)
