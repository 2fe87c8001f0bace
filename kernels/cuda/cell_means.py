"""Means over the cells of frames."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.intrinsics import shuffle_xor
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

ROWS = 4  # of cells in a block
MAX_FRAMES = 65535  # CUDA's limit on the third axis of a grid


@functools.cache
def cell_means_kernel(halvings: int) -> Any:
    """Return the kernel in which ``2**halvings`` adjacent threads share a cell."""
    lanes = 1 << halvings

    @kernel
    def cell_means_kernel(frames: Any, high: int, wide: int, out: Any) -> None:
        t, i = cuda.blockIdx.z, cuda.blockIdx.y * ROWS + cuda.threadIdx.y
        thread = cuda.blockIdx.x * WARP + cuda.threadIdx.x
        j, lane = thread >> halvings, thread & (lanes - 1)
        rows, columns = min(high, frames.shape[1] - i * high), min(wide, frames.shape[2] - j * wide)
        total = np.float32(0)
        for y in range(rows):
            row = frames[np.uint32(t), np.uint64(i * high + y)]
            for x in range(lane, columns, lanes):
                total += np.float32(row[np.uint64(j * wide + x)])
        for step in range(halvings):
            total += shuffle_xor(total, 1 << step)
        if lane == 0 and rows > 0 and columns > 0:
            out[t, i, j] = total / np.float32(rows * columns)

    return cell_means_kernel


def cell_means(queue: Queue, frames: DeviceArray, high: int, wide: int, out: DeviceArray) -> None:
    """Do `gramstream.kernels.textures.cell_means`, for cells of ``high`` by ``wide`` values."""
    halvings = 0 if wide < 8 else 2 if wide < 64 else 5  # wide cells are read side by side
    for start in range(0, len(out), MAX_FRAMES):
        source, target = frames[start : start + MAX_FRAMES], out[start : start + MAX_FRAMES]
        grid = -(-(out.shape[2] << halvings) // WARP), -(-out.shape[1] // ROWS), len(target)
        queue.launch(cell_means_kernel(halvings), grid, (WARP, ROWS), source, high, wide, target)
