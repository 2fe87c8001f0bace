"""Energies of filters in time and space, by cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, inline, kernel
from gramstream.kernels.textures import N_FILTERS

THREADS = 64  # columns of pixels in a block, and so the widest cell


@inline
def _change(now: Any, before: Any, y: int, x: int) -> Any:
    y, x = min(abs(y), 2 * now.shape[0] - 2 - y), min(abs(x), 2 * now.shape[1] - 2 - x)
    pixel = np.uint64(y), np.uint64(x)
    return now[pixel] - before[pixel]


@inline
def _in_space(now: Any, before: Any, y: int, x: int, dy: int, dx: int) -> Any:
    """Return the smaller one-sided first and second differences of the change along one axis."""
    a, b = _change(now, before, y - 2 * dy, x - 2 * dx), _change(now, before, y - dy, x - dx)
    e, d = _change(now, before, y + 2 * dy, x + 2 * dx), _change(now, before, y + dy, x + dx)
    c = now[y, x] - before[y, x]
    return min(abs(c - b), abs(c - d)), min(abs(c - b - b + a), abs(c - d - d + e))


@kernel
def change_energy_kernel(ring: Any, slots: Any, cell: int, cells: int, out: Any) -> None:
    """A thread adds one column of a row of cells; then the block adds its ``cells`` across."""
    shared = cuda.shared.array((N_FILTERS, THREADS), np.float32)
    sums = cuda.local.array(N_FILTERS, np.float32)
    thread, i, first = cuda.threadIdx.x, cuda.blockIdx.y, cuda.blockIdx.x * cells
    x, rows = first * cell + thread, min(cell, ring.shape[1] - i * cell)
    now, before = ring[slots[0]], ring[slots[1]]
    for k in range(N_FILTERS):
        sums[k] = 0
    if x < ring.shape[2]:
        for y in range(i * cell, i * cell + rows):
            y0, y1, y2, y3 = now[y, x], before[y, x], ring[slots[2], y, x], ring[slots[3], y, x]
            sums[0] += abs(y0 - y1)
            sums[1] += abs(y0 - y2)
            sums[2] += abs(y0 - y3)
            sums[3] += abs(y0 - ring[slots[4], y, x])
            sums[4] += abs((y0 - y1) - (y1 - y2))
            sums[5] += abs((y0 - y1) + (y2 - y3))
            along, down = _in_space(now, before, y, x, 0, 1), _in_space(now, before, y, x, 1, 0)
            sums[6] += along[0]
            sums[7] += down[0]
            sums[8] += along[1]
            sums[9] += down[1]
    for k in range(N_FILTERS):
        shared[k, thread] = sums[k]
    cuda.syncthreads()
    if thread < cells and first + thread < out.shape[2]:
        columns = min(cell, ring.shape[2] - (first + thread) * cell)
        for k in range(N_FILTERS):
            total = np.float32(0)
            for column in range(thread * cell, thread * cell + columns):
                total += shared[k, column]
            out[k, i, first + thread] = total / np.float32(rows * columns)


def change_energy(
    queue: Queue, ring: DeviceArray, slots: tuple[int, ...], cell: int, out: DeviceArray
) -> None:
    """Do `gramstream.kernels.textures.change_energy`; ``slots`` go from the newest frame back."""
    cells = THREADS // cell
    grid = -(-out.shape[2] // cells), out.shape[1]
    queue.launch(change_energy_kernel, grid, THREADS, ring, slots, cell, cells, out)
