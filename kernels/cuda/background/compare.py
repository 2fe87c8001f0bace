"""The pass that forecasts every pixel, and weighs the frame's errors as evidence.

A block keeps the errors of a square and its rim in shared memory, for their gradients.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import pixel_rules as rules
from gramstream.kernels.background.cell_rules import frames_due
from gramstream.kernels.background.light_rules import slack_of
from gramstream.kernels.background.shadow_rules import mark_solid, shadow_limit
from gramstream.kernels.cuda.background.grids import BLOCK, THREADS, WARPS, gains_at, pool, split
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

SIDE = WARP + 2


@kernel
def solid_kernel(images: Any, cells: Any, status: Any) -> None:
    # A block for each line: their runs differ, so threads of one warp would only take turns.
    mark_solid(images, cells, status[at.EXPOSURE], cuda.blockIdx.x)


@kernel
def compare_kernel(
    images: Any, cells: Any, status: Any, tests: Any, periodic: bool, cell: int
) -> None:
    found = cuda.shared.array((3, SIDE, SIDE), np.float32)
    pixels, plate, noise, errors, evidence = images
    height, width = evidence.shape
    top, left, exposure = cuda.blockIdx.y * WARP, cuda.blockIdx.x * WARP, status[at.EXPOSURE]
    for k in range(cuda.threadIdx.y * WARP + cuda.threadIdx.x, SIDE * SIDE, THREADS):
        a, b = split(k, SIDE)
        y, x = rules.clip(top + a - 1, 0, height - 1), rules.clip(left + b - 1, 0, width - 1)
        gains = gains_at(cells, cell, periodic, y, x)
        lights = exposure * gains[0], exposure * gains[1], exposure * gains[2]
        found[0, a, b], found[1, a, b], found[2, a, b] = rules.errors_at(
            pixels, plate, y, x, lights
        )
    cuda.syncthreads()
    x, b = left + cuda.threadIdx.x, cuda.threadIdx.x + 1
    j = split(x, cell)[0]
    for part in range(WARP // WARPS):
        a = part * WARPS + cuda.threadIdx.y + 1
        y = top + a - 1
        if y < height and x < width:
            i = split(y, cell)[0]
            slack, shadow = slack_of(cells, status, i, j), shadow_limit(cells, tests[1], i, j)
            own = found[0, a, b], found[1, a, b], found[2, a, b]
            edge = abs(found[0, a, b + 1] - found[0, a, b - 1])
            edge += abs(found[0, a + 1, b] - found[0, a - 1, b])
            usual = noise[0, y, x], noise[1, y, x], noise[2, y, x]
            evidence[y, x] = rules.weigh(own, edge, usual, slack, (tests[0], shadow))
            if frames_due(status, i):
                errors[0, y, x] = rules.rounded(abs(own[0]), 255)
                errors[1, y, x] = rules.rounded(own[1], 255)
                errors[2, y, x] = rules.rounded(edge, 255)


def compare(queue: Queue, state: at.State, tests: tuple[Any, Any], periodic: bool) -> None:
    """Set the errors, the evidence and its mean in each cell."""
    height, width = state.mask.shape
    images = state.pixels, state.plate, state.noise, state.errors, state.evidence
    if tests[1] < 1:
        lines = sum(state.cells.shape[1:])
        queue.launch(solid_kernel, lines, 1, images[:2], state.cells, state.status)
    arguments = images, state.cells, state.status, tests, periodic, state.cell
    queue.launch(compare_kernel, (-(-width // WARP), -(-height // WARP)), BLOCK, *arguments)
    pool(queue, state, state.evidence, at.EVIDENCE)
