"""Tiles of columns: packed into rows for the SIMD loops, or in double precision for BLAS."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline
from gramstream.kernels.cpu.registers import transpose_block
from gramstream.kernels.ring import Rows

TILE_VALUES = 1 << 15  # a quarter of a megabyte, to stay in L2


def has_contiguous_rows(array: np.ndarray) -> bool:
    """Tell whether the SIMD loops can read the 2-D ``array`` where it is."""
    return array.strides[1] == array.itemsize or array.shape[1] <= 1


def packing(array: np.ndarray) -> np.ndarray | None:
    """Return the ``columns`` for `readable`, or None if the SIMD loops need no copy."""
    return None if has_contiguous_rows(array) else array.T


@inline
def aligned(rows: int, columns: int, dtype: Any) -> Any:
    """Return a new matrix whose rows start on cache lines, and in different cache sets."""
    in_a_line = 64 // np.empty(0, dtype).itemsize
    width = (-(-columns // in_a_line) | 1) * in_a_line
    memory = np.empty(rows * width + in_a_line, dtype)
    first = -np.intp(memory.ctypes.data) % 64 // memory.itemsize
    return memory[first : first + rows * width].reshape((rows, width))


@inline
def readable(array: Any, columns: Any, left: int, size: int, buffer: Any) -> Any:
    """Return a matrix with contiguous rows, and the column at which it holds the given tile."""
    if columns is None:
        return array, left
    side, done, packed = 16 // columns.itemsize, 0, buffer[:]
    if columns.strides[1] == columns.itemsize <= columns.strides[0]:
        # Blocks read past a column's end, so enough others must follow them.
        done = max(min(size, len(columns) - left - side), 0) // (2 * side) * (2 * side)
        for j in range(0, done, 2 * side):
            for i in range(0, len(array), side):
                transpose_block(columns, left + j, i, packed, j)
    for j in range(done, size):
        column = columns[left + j]
        for i in range(len(array)):
            packed[i, np.uintp(j)] = column[i]
    return packed, 0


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
