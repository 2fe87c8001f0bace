"""Tiles of columns in double precision, for the products that BLAS does best."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gramstream.kernels.ring import Rows

TILE_VALUES = 1 << 15  # a quarter of a megabyte, to stay in L2


def has_contiguous_rows(array: np.ndarray) -> bool:
    """Tell whether the SIMD kernels can read the 2-D ``array``."""
    return array.strides[1] == array.itemsize or array.shape[1] <= 1


def blas_reads(rows: Rows) -> bool:
    """Tell whether BLAS can read ``rows`` where they are."""
    array = rows.array
    unbroken = rows.first + rows.length <= len(array)
    dense = min(array.strides) == array.itemsize
    return unbroken and dense and array.dtype in (np.float64, np.complex128)


def tile_width(rows: Rows, sums: int) -> int:
    """Return the columns in a converted tile: enough to outweigh ``sums`` results a column."""
    return max(TILE_VALUES // max(rows.length, 1), 256, 4 * sums)


def tiles(rows: Rows, start: int, stop: int, width: int) -> Iterator[np.ndarray]:
    """Yield the columns ``start:stop`` as float64 or complex128; each tile replaces the last."""
    pieces, source = rows.pieces(), rows.array
    if blas_reads(rows):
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
