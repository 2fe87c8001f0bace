"""The products and sums that BLAS does best: many vectors, or doubles in Fortran order.

Each span is one serial call, so that results do not depend on the thread count.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gramstream.kernels.cpu.sharing import PARTIAL_BYTES
from gramstream.kernels.cpu.tiles import CACHED_BYTES, has_contiguous_rows
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import SPAN_WORK, map_spans, serial_blas

LEAST_VECTORS = 160  # for products of floats; of 16-bit integers, twice as many
LEAST_SUMS = 64
LEAST_ROWS = 8  # in Fortran order


def _in_place(rows: Rows) -> bool:
    """Tell whether BLAS can read ``rows`` where they are."""
    array = rows.array
    unbroken = rows.first + rows.length <= len(array)
    return unbroken and array.dtype.char in "dD" and min(array.strides) == array.itemsize


def _long_columns(rows: Rows) -> bool:
    return rows.length >= LEAST_ROWS and not has_contiguous_rows(rows.array) and _in_place(rows)


def has_the_products(rows: Rows, vectors: Rows, out: np.ndarray) -> bool:
    """Tell whether `products` beats the SIMD loops, which also cannot mix real and complex."""
    a, b = rows.array, vectors.array
    if (a.dtype.kind == "c") != (b.dtype.kind == "c"):
        return True
    if a.nbytes * vectors.length < SPAN_WORK:
        return False
    if out.dtype.kind == "i":
        return b.itemsize > 1 and vectors.length >= 2 * LEAST_VECTORS
    return vectors.length >= LEAST_VECTORS or (vectors.length == 1 and _long_columns(rows))


def has_the_sums(weights: np.ndarray, rows: Rows, work: float) -> bool:
    """Tell whether `combine` beats the SIMD loops."""
    if work < SPAN_WORK or weights.dtype != rows.array.dtype:
        return False
    return _in_place(rows) if len(weights) >= LEAST_SUMS else _long_columns(rows)


def _tiles(rows: Rows, start: int, stop: int, width: int) -> Iterator[np.ndarray]:
    """Yield the columns ``start:stop`` as float64 or complex128; each tile replaces the last."""
    pieces, source = rows.pieces(), rows.array
    if _in_place(rows):
        for left in range(start, stop, width):
            yield pieces[0][1][:, left : min(left + width, stop)]
        return
    shape, dtype = (rows.length, min(width, stop - start)), np.result_type(source.dtype, float)
    buffer = np.empty(shape, dtype, "C" if has_contiguous_rows(source) else "F")
    for left in range(start, stop, width):
        size = min(width, stop - left)
        for positions, piece in pieces:
            buffer[positions, :size] = piece[:, left : left + size]
        yield buffer[:, :size]


@serial_blas
def products(rows: Rows, vectors: Rows, weights: np.ndarray, out: np.ndarray) -> list[np.ndarray]:
    """Return each span's share of ``out``, for `gramstream.kernels.launch.products`."""
    a, count, real = rows.array, vectors.length, out.dtype.kind != "c"
    as_they_are = _in_place(rows) and _in_place(vectors) and not len(weights)
    whole = as_they_are and (real or (count == 1 and a.dtype == out.dtype))
    # matmul holds the GIL for a small result, and dot copies a tile that is not contiguous.
    times = np.dot if count == 1 else np.matmul

    @np.errstate(all="ignore")
    def span(start: int, stop: int) -> np.ndarray:
        sums = np.zeros(out.shape, out.dtype)
        width = max(stop - start if whole else CACHED_BYTES // (8 * rows.length), 256, 4 * count)
        others = None if vectors is rows else _tiles(vectors, start, stop, width)
        for number, tile in enumerate(_tiles(rows, start, stop, width)):
            other = tile if others is None else next(others)
            if len(weights):
                other = other * weights[start + number * width :][: tile.shape[1]]
            product = times(other, tile.T) if real else times(other.conj(), tile.T).conj()
            # A tile's sums of 16-bit products stay below 2**53, so integers come out exact.
            sums += product.astype(out.dtype, copy=False)
        return sums

    # A span narrower than its sums is mostly overhead. Powers of two share out evenly.
    most = 1 << (a.shape[1] // (2 * count) or 1).bit_length() - 1
    work = a.shape[1] * rows.length * max(a.itemsize, count / 2) / 8
    return map_spans(span, a.shape[1], work, 256, min(most, 16, PARTIAL_BYTES // out.nbytes))


@serial_blas
def combine(weights: np.ndarray, rows: Rows, out: np.ndarray, work: float) -> None:
    """Set ``out`` to ``weights @ rows``, for rows that BLAS reads in place."""
    window = rows.pieces()[0][1]

    @np.errstate(all="ignore")
    def span(start: int, stop: int) -> None:
        np.matmul(weights, window[:, start:stop], out=out[:, start:stop])

    map_spans(span, out.shape[1], work / 4, 512, 8)
