"""The products and sums that BLAS does best: many vectors, or long columns of doubles.

Each span is one serial call, so that results do not depend on the thread count.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.sharing import PARTIAL_BYTES, total
from gramstream.kernels.cpu.tiles import CACHED_BYTES, has_contiguous_rows
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import SPAN_WORK, map_spans, serial_blas

LEAST_VECTORS = 320  # or twice as many for a complex Gram matrix, which BLAS sums on both sides
PANEL = 128  # rows that are multiplied at a time, if they are narrow
LEAST_SUMS = 64
LEAST_ROWS = 256  # in Fortran order


def _in_place(rows: Rows) -> bool:
    """Tell whether BLAS can read ``rows`` where they are."""
    array = rows.array
    unbroken = rows.first + rows.length <= len(array)
    return unbroken and array.dtype.char in "dD" and min(array.strides) == array.itemsize


def _long_columns(rows: Rows, count: int) -> bool:
    """Tell whether packed tiles would cost ``count`` vectors more than they save."""
    least = LEAST_ROWS if count == 1 else 8 * LEAST_ROWS
    return rows.length >= least and not has_contiguous_rows(rows.array) and _in_place(rows)


def _narrow(vectors: Rows) -> bool:
    """Tell whether the result outweighs the vectors, so that threads must share out its rows."""
    return vectors.length > PANEL and 0 < vectors.array.shape[1] < 2 * vectors.length


def has_the_products(rows: Rows, vectors: Rows, out: np.ndarray) -> bool:
    """Tell whether `products` beats the SIMD loops, which also cannot mix real and complex."""
    a, b = rows.array, vectors.array
    if (a.dtype.kind == "c") != (b.dtype.kind == "c"):
        return True
    if a.nbytes * vectors.length < SPAN_WORK:
        return False
    count, halved = vectors.length, vectors is rows and a.dtype.kind == "c"
    if out.dtype.kind == "i" and b.itemsize == 1:
        return _narrow(vectors) and b.shape[1] < 256  # longer rows of bytes repay the SIMD loops
    return count >= LEAST_VECTORS * (1 + halved) or _narrow(vectors) or _long_columns(rows, count)


def has_the_sums(weights: np.ndarray, rows: Rows, work: float) -> bool:
    """Tell whether `combine` beats the SIMD loops."""
    if work < SPAN_WORK or weights.dtype != rows.array.dtype:
        return False
    return _in_place(rows) if len(weights) >= LEAST_SUMS else _long_columns(rows, len(weights))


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
def products(rows: Rows, vectors: Rows, weights: np.ndarray, out: np.ndarray) -> None:
    """Do `gramstream.kernels.launch.products` without steps; ``weights`` may be empty."""
    shared = np.may_share_memory(out, rows.array) or np.may_share_memory(out, vectors.array)
    if _narrow(vectors) and not shared:
        _by_panels(rows, vectors, weights, out.T)
    else:
        out[...] = total(_by_spans(rows, vectors, weights, out))


@kernel
def _mirror(block: Any, out: Any) -> None:
    """Copy the last rows of a corner of a Hermitian matrix, on both sides of its diagonal."""
    top = block.shape[1] - len(block)
    for i in range(len(block)):
        for j in range(top + i):
            out[np.uintp(top + i), j] = block[i, j]
        out[top + i, top + i] = block[i, top + i].real
    for j in range(block.shape[1]):
        for i in range(max(j + 1 - top, 0), len(block)):
            out[j, np.uintp(top + i)] = block[np.uintp(i), j].conjugate()


def _by_panels(rows: Rows, vectors: Rows, weights: np.ndarray, out: np.ndarray) -> None:
    """Set ``out[i, v]`` for a few rows at a time, and mirror those of a Gram matrix."""
    array, width = rows.array, rows.array.shape[1]
    others = next(_tiles(vectors, 0, width, width))

    @np.errstate(all="ignore")
    def span(start: int, stop: int) -> None:
        for end in range(rows.length - start, rows.length - stop, -PANEL):  # the longest first
            top = max(end - PANEL, 0)
            some = Rows(array, (rows.first + top) % len(array), end - top)
            panel = next(_tiles(some, 0, width, width)).conj()
            panel = panel * weights if len(weights) else panel
            if vectors is rows:
                _mirror(panel @ others[:end].T, out)
            else:
                out[top:end] = panel @ others.T

    map_spans(span, rows.length, out.nbytes + out.size * width / 8, PANEL)


def _by_spans(rows: Rows, vectors: Rows, weights: np.ndarray, out: np.ndarray) -> list[np.ndarray]:
    """Return each span's share of ``out``."""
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
    most = 1 << (a.shape[1] // count or 1).bit_length() - 1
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
