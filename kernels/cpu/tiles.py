"""Tiles of a matrix, laid out for the loops in `gramstream.kernels.cpu.registers`."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline
from gramstream.kernels.cpu.registers import run_at, transpose_block

CACHED_BYTES = 1 << 18  # of a tile that is to stay in L2


def has_contiguous_rows(array: np.ndarray) -> bool:
    """Tell whether the SIMD loops can read the 2-D ``array`` where it is."""
    return array.strides[1] == array.itemsize or array.shape[1] <= 1


@inline
def slots(first: int, count: int, capacity: int, i: int) -> Any:
    """Return the slots of a ring's rows ``i`` to ``i + 3``; the last stands in for missing ones."""
    a, b, last = first + min(i, count - 1), first + min(i + 1, count - 1), first + count - 1
    c, d = min(b + 1, last), min(b + 2, last)
    return (
        a - capacity * (a >= capacity),
        b - capacity * (b >= capacity),
        c - capacity * (c >= capacity),
        d - capacity * (d >= capacity),
    )


@inline
def aligned(rows: int, columns: int, dtype: Any) -> Any:
    """Return a new matrix whose rows start on cache lines, and in different cache sets."""
    in_a_line = 64 // np.empty(0, dtype).itemsize
    width = (-(-columns // in_a_line) | 1) * in_a_line
    memory = np.empty(rows * width + in_a_line, dtype)
    first = -np.intp(memory.ctypes.data) % 64 // memory.itemsize
    return memory[first : first + rows * width].reshape((rows, width))


@inline
def pack_buffer(array: Any, width: int) -> Any:
    """Return the ``buffer`` for `readable`, with spare rows for the last block to spill into."""
    return aligned(len(array) + 15 if array.strides[1] != array.itemsize else 0, width, array.dtype)


@inline
def readable(array: Any, left: int, size: int, buffer: Any) -> Any:
    """Return a matrix with contiguous rows, and the column at which it holds the given tile."""
    if not len(buffer):
        return array, left
    side, done = 16 // array.itemsize, 0
    if array.strides[0] == array.itemsize <= array.strides[1]:
        # Blocks read past a column's end, so enough others must follow them.
        done = max(min(size, array.shape[1] - left - side), 0) // (2 * side) * (2 * side)
        columns, lead = array.T, 2 * side + 4096 // array.strides[1]
        for j in range(0, done, 2 * side):
            for i in range(0, len(array), side):
                ahead = (left + j + lead,), 2 * side * i  # in the order of memory
                transpose_block(columns, left + j, i, buffer, j, ahead)
    for j in range(done, size):
        for i in range(len(array)):
            run_at(buffer, i, j)[0] = array[i, np.uintp(left + j)]
    return buffer, 0
