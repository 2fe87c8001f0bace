"""From evidence to a clean mask.

A block thresholds a patch with its rim in shared memory. Each row of that is then one 64-bit word,
so closing it takes a few shifts.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.cell_rules import CONTEXT, bar_of
from gramstream.kernels.background.pixel_rules import (
    BOX,
    CLOSING,
    clip,
    f32,
    head_start,
    interpolate,
)
from gramstream.kernels.cuda.background import grids
from gramstream.kernels.cuda.background.grids import THREADS, split
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, kernel

WORD = 64
RIM = 2 * CLOSING
PATCH = WORD - 2 * RIM  # the side of a block's part of the mask
READ = WORD + 2 * BOX
LOWEST_BAR = int(bar_of(f32((2 * CONTEXT + 1) ** 2), f32(1))) - 1


@kernel
def bar_kernel(cells: Any) -> None:
    i, j = grids.position()
    _, rows, columns = cells.shape
    if i < rows and j < columns:
        total = f32(0)
        for a in range(i - CONTEXT, i + CONTEXT + 1):
            for b in range(j - CONTEXT, j + CONTEXT + 1):
                total += cells[at.EVIDENCE, clip(a, 0, rows - 1), clip(b, 0, columns - 1)]
        cells[at.BAR, i, j] = bar_of(total, cells[at.COVER, i, j])


@kernel
def decide_kernel(evidence: Any, cells: Any, cell: int, mask: Any) -> None:
    staged = cuda.shared.array((READ, READ), np.uint8)
    sums = cuda.shared.array((WORD, READ), np.uint16)
    rough = cuda.shared.array((WORD, READ), np.uint8)  # a pitch of 17 words avoids bank conflicts
    words = cuda.shared.array((2, WORD), np.int64)
    height, width = mask.shape
    thread, top, left = (
        cuda.threadIdx.x,
        cuda.blockIdx.y * PATCH - RIM,
        cuda.blockIdx.x * PATCH - RIM,
    )
    for k in range(thread, READ * READ, THREADS):
        a, b = split(k, READ)
        y, x = clip(top + a - BOX, 0, height - 1), clip(left + b - BOX, 0, width - 1)
        staged[a, b] = evidence[y, x]
    cuda.syncthreads()
    for k in range(thread, WORD * READ, THREADS):
        a, b = split(k, READ)
        total = np.int32(0)
        for d in range(2 * BOX + 1):
            total = np.int32(total + staged[a + d, b])
        sums[a, b] = total
    cuda.syncthreads()
    for k in range(thread, WORD * WORD, THREADS):
        a, b = split(k, WORD)
        y, x, total, passed = (
            top + a,
            left + b,
            np.int32(head_start(staged[a + BOX, b + BOX])),
            False,
        )
        for d in range(2 * BOX + 1):
            total = np.int32(total + sums[a, b + d])
        if total > LOWEST_BAR and 0 <= y < height and 0 <= x < width:
            rows, columns = grids.around(cells, cell, y, x)
            passed = f32(total) > interpolate(cells, at.BAR, rows, columns)
        rough[a, b] = passed
    cuda.syncthreads()
    if thread < WORD:
        word: Any = 0
        for b in range(WORD):
            word |= np.int64(rough[thread, b]) << b
        words[0, thread] = word
    # Closing is two rounds of dilating and inverting. Each spoils CLOSING more bits and rows.
    for turn in range(2):
        cuda.syncthreads()
        if thread < WORD:
            word = grown = 0
            for d in range(-CLOSING, CLOSING + 1):
                word |= words[turn, clip(thread + d, 0, WORD - 1)]
            for d in range(CLOSING + 1):
                grown |= word << d | word >> d
            words[1 - turn, thread] = ~grown
    cuda.syncthreads()
    for k in range(thread, PATCH * PATCH, THREADS):
        a, b = split(k, PATCH)
        y, x = top + RIM + a, left + RIM + b
        if y < height and x < width:
            mask[y, x] = 255 * (words[0, RIM + a] >> (RIM + b) & 1)


def decide(queue: Queue, state: at.State) -> None:
    """Set the mask, and the share of each cell that it covers."""
    cells, (height, width) = state.cells, state.mask.shape
    grids.for_each(queue, bar_kernel, cells.shape[1:], cells)
    grid = -(-width // PATCH), -(-height // PATCH)
    queue.launch(decide_kernel, grid, THREADS, state.evidence, cells, state.cell, state.mask)
    grids.pool(queue, state, state.mask, at.COVER)
