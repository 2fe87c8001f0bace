"""Labels for pixels from scores for cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, inline, kernel

ROWS = 4  # of pixels in a block


@inline
def _between(pixel: int, cell: int, cells: int) -> Any:
    """Return the cells whose centres flank ``pixel``, and how far it is towards the second."""
    position = np.float32(max(2 * pixel + 1 - cell, 0)) / np.float32(2 * cell)
    low: Any = np.int32(position)
    return np.uint32(low), np.uint32(min(low + 1, cells - 1)), position - np.float32(low)


@kernel
def paint_labels_kernel(table: Any, cell: int, out: Any) -> None:
    """One thread a pixel; the table is small and stays in cache."""
    x, y = cuda.blockIdx.x * WARP + cuda.threadIdx.x, cuda.blockIdx.y * ROWS + cuda.threadIdx.y
    if y < out.shape[0] and x < out.shape[1]:
        rows = table.shape[1] - 1
        above, below, down = _between(y, cell, rows)
        left, right, across = _between(x, cell, table.shape[2])
        best, top = 0, np.float32(-np.inf)
        for k in range(len(table)):
            upper, lower = table[np.uint32(k), above], table[np.uint32(k), below]
            a = upper[left] + down * (lower[left] - upper[left])
            b = upper[right] + down * (lower[right] - upper[right])
            score = a + across * (b - a)
            if score > top:
                best, top = k, score
        out[np.uint64(y), np.uint64(x)] = np.int32(table[np.uint32(best), np.uint32(rows), 0])


def paint_labels(queue: Queue, table: DeviceArray, cell: int, out: DeviceArray) -> None:
    """Do `gramstream.kernels.textures.paint_labels`; ``table[k, -1]`` holds label ``k``."""
    grid = -(-out.shape[1] // WARP), -(-out.shape[0] // ROWS)
    queue.launch(paint_labels_kernel, grid, (WARP, ROWS), table, cell, out)
