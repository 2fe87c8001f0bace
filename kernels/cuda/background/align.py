"""Finding the camera's shift. It stays on the GPU, where later kernels read it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import light_rules as rules
from gramstream.kernels.background.layout import SAMPLES, State
from gramstream.kernels.cuda.background.grids import split
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, kernel

SHIFTS = 64  # threads of a block


@kernel
def match_kernel(frame: Any, plate: Any, costs: Any) -> None:
    region, side = cuda.blockIdx.y, costs.shape[1]
    row, column = split(cuda.blockIdx.x * SHIFTS + cuda.threadIdx.x, side)
    if row >= side:
        return
    shake, c, total = side // 2, frame.shape[2] // 2, 0
    for sample in range(SAMPLES * SAMPLES):
        y, x = rules.sample_point(region, sample, frame.shape[0], frame.shape[1], shake)
        v, u, slopes = y + row - shake, x + column - shake, rules.plate_slopes(plate, y, x)
        total += rules.mismatch(
            frame[v, u - 1, c], frame[v, u + 1, c], frame[v - 1, u, c], frame[v + 1, u, c], slopes
        )
    costs[region, row, column] = total


@kernel
def choose_kernel(costs: Any, status: Any) -> None:
    keys = cuda.shared.array(SHIFTS, np.int64)  # a cost above its shift, so that ties go first
    side, least = costs.shape[1], 1 << 62
    for shift in range(cuda.threadIdx.x, side * side, SHIFTS):
        row, column = split(shift, side)
        least = min(least, rules.shift_cost(costs, row, column) << 16 | shift)
    keys[cuda.threadIdx.x] = least
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        for k in range(SHIFTS):
            least = min(least, keys[k])
        rules.accept_shift(costs, least & 0xFFFF, status)


def align(queue: Queue, state: State, frame: Any) -> None:
    """Set the shift that best lays an ``(H, W, C)`` uint8 frame over the plate."""
    regions, side, _ = state.costs.shape
    grid = -(-side * side // SHIFTS), regions
    queue.launch(match_kernel, grid, SHIFTS, frame, state.plate, state.costs)
    queue.launch(choose_kernel, 1, SHIFTS, state.costs, state.status)
