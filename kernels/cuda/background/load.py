"""Loading a frame into the model's planes, and reading the light of its cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import light_rules as rules
from gramstream.kernels.background.layout import BINS, State
from gramstream.kernels.background.pixel_rules import clip, f32
from gramstream.kernels.cuda.background import grids
from gramstream.kernels.cuda.intrinsics import warp_sum
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

COUNTS = BINS + 1


@kernel
def load_kernel(frame: Any, pixels: Any, cells: Any, status: Any, cell: int) -> None:
    i, j = grids.warp_cell()
    if j >= cells.shape[2]:
        return
    height, width, channels = frame.shape
    down, across = np.int32(status[at.SHIFT]), np.int32(status[at.SHIFT + 1])
    reds = greens = blues = np.int32(0)
    for k in range(cuda.threadIdx.x, cell * cell, WARP):
        y, x = grids.split(k, cell)
        y, x = i * cell + y, j * cell + x
        v, u = clip(y + down, 0, height - 1), clip(x + across, 0, width - 1)
        red, green, blue = frame[v, u, 0], frame[v, u, channels >> 1], frame[v, u, channels - 1]
        pixels[0, y, x], pixels[1, y, x], pixels[2, y, x] = red, green, blue
        reds, greens, blues = np.int32(reds + red), np.int32(greens + green), np.int32(blues + blue)
    totals = f32(warp_sum(reds)), f32(warp_sum(greens)), f32(warp_sum(blues))
    if cuda.threadIdx.x == 0:
        for c in range(3):
            cells[at.MEAN + c, i, j] = totals[c] / f32(cell * cell)


@kernel
def light_kernel(
    cells: Any, window: Any, modes: Any, waves: Any, table: Any, slot: int, counts: Any
) -> None:
    i, j = grids.position()
    if i >= cells.shape[1] or j >= cells.shape[2]:
        return
    if slot >= 0:
        rules.observe_cell(cells, window, table, slot, i, j)
    cuda.atomic.add(counts, rules.light_cell(cells, modes, waves, table, i, j), 1)
    if cells[at.COVER, i, j] > f32(0.5):
        cuda.atomic.add(counts, BINS, 1)


@kernel
def expose_kernel(counts: Any, total: int, first: bool, status: Any) -> None:
    staged = cuda.shared.array(COUNTS, np.int32)
    for k in range(cuda.threadIdx.x, COUNTS, WARP):
        staged[k], counts[k] = counts[k], 0
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        rules.set_exposure(staged, total, staged[BINS], first, status)


def load(queue: Queue, state: State, frame: Any, waves: Any, slot: int, first: bool) -> None:
    """Set the shifted planes, the cells' means and gains, the exposure and the clock."""
    cells, status, window = state.cells, state.status, (state.logs, state.steps)
    grids.for_each_cell(queue, load_kernel, cells, frame, state.pixels, cells, status, state.cell)
    arguments = cells, window, state.modes, waves, state.table, slot, state.counts
    grids.for_each(queue, light_kernel, cells.shape[1:], *arguments)
    queue.launch(expose_kernel, 1, WARP, state.counts, cells[0].size, first, status)
