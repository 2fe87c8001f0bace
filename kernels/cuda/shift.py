"""Sliding a Gram matrix along its diagonal, in place."""

from __future__ import annotations

import math
from typing import Any

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, kernel

THREADS = 64
BATCH = 8  # loads in flight in one thread


@kernel
def shift_kernel(grams: Any, columns: Any, by: int, guard: bool) -> None:
    """Each thread slides one diagonal, which no other thread touches: no race, and no barrier."""
    gram, new = grams[cuda.blockIdx.y], columns[cuda.blockIdx.y]
    size, covered = len(gram), columns.shape[2]
    if guard:
        for v in range(by):
            if not math.isfinite(columns[0, v, covered - by + v].real * 1.0):
                return
    offset = cuda.blockIdx.x * THREADS + cuda.threadIdx.x - (size - 1)  # column less row
    moved = cuda.local.array(BATCH, grams.dtype)
    # All threads walk down the same rows, so that a warp's accesses are contiguous.
    for top in range(0, size, BATCH):
        for k in range(BATCH):
            i, j = top + k, top + k + offset
            early, late = min(i, j) - (size - covered), max(i, j) - (size - by)
            moved[k] = 0
            if min(i, j) >= 0 and late < 0:
                moved[k] = gram[i + by, j + by]
            elif early >= 0 and 0 <= late < by:
                moved[k] = new[late, early] if i <= j else new[late, early].conjugate()
        for k in range(BATCH):
            i, j = top + k, top + k + offset
            if i < size and 0 <= j < size:
                gram[i, j] = moved[k]


def shift(queue: Queue, grams: DeviceArray, columns: DeviceArray, guard: bool = False) -> None:
    """Do what `gramstream.kernels.cpu.shift.shift` does."""
    grid = (-(-(2 * grams.shape[1] - 1) // THREADS), len(grams))
    queue.launch(shift_kernel, grid, THREADS, grams, columns, columns.shape[1], guard)
