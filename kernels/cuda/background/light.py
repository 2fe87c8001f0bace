"""The window of the cells' light: its Gram columns, and the fit of its modes."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import light_rules as rules
from gramstream.kernels.background.layout import LANES, State
from gramstream.kernels.background.pixel_rules import clip, f32
from gramstream.kernels.cuda.background.grids import BLOCK, WARPS, for_each, position
from gramstream.kernels.cuda.intrinsics import warp_sum
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, inline, kernel


@kernel
def correlate_kernel(steps: Any, lagged: Any, newest: int) -> None:
    tile, age, window = cuda.blockIdx.x, cuda.blockIdx.y, steps.shape[1]
    slot = newest - age + (window if age > newest else 0)
    for lag in range(cuda.threadIdx.y, window - age, WARPS):
        old, total = slot - lag + (window if lag > slot else 0), np.int32(0)
        for part in range(LANES // WARP):
            lane = part * WARP + cuda.threadIdx.x
            product = rules.clipped(steps[tile, slot, lane]) * rules.clipped(steps[tile, old, lane])
            total = np.int32(total + product)
        total = warp_sum(total)
        if cuda.threadIdx.x == 0:
            lagged[tile, slot, lag] = total


def correlate(queue: Queue, state: State, newest: int, count: int) -> None:
    """Add each tile's Gram columns for the last ``count`` steps, up to slot ``newest``."""
    grid = len(state.steps), count
    queue.launch(correlate_kernel, grid, BLOCK, state.steps, state.lagged, newest)


@inline
def _step(design: Any, slot: int, weights: Any, capacity: int) -> Any:
    total, basis = f32(0), design[at.BASIS, np.uint32(slot)]
    for term in range(capacity):
        total += basis[term] * weights[term]
    return total


@functools.cache
def _fit_kernel(capacity: int) -> Any:
    """Return the kernel for up to ``capacity`` terms. Each thread fits one channel of one cell.

    The design is zero beyond its terms, so loops run to the constant and stay in registers.
    """

    @kernel
    def fit_kernel(steps: Any, modes: Any, cells: Any, design: Any, sizes: Any) -> None:
        prior = cuda.local.array(capacity, np.float32)
        fitted = cuda.local.array(capacity, np.float32)
        update = cuda.local.array(capacity, np.float32)
        tile, lane = cuda.blockIdx.x, cuda.threadIdx.x
        held, terms, old_terms = sizes
        c, i, j = rules.cell_of(tile, lane, cells.shape[2])
        if i >= cells.shape[1] or j >= cells.shape[2]:
            return
        whole = left = power = change = misfit = scatter = f32(0)
        limit = f32(np.inf)
        for term in range(capacity):
            fitted[term] = 0
        # Least squares, a pass to size its errors, then passes that clip them.
        for turn in range(2 + rules.ROBUST_PASSES):
            scatter = squares = f32(0)
            for term in range(capacity):
                update[term] = 0
            for slot in range(held):
                error = f32(steps[tile, slot, lane]) - _step(design, slot, fitted, capacity)
                error = clip(error, -limit, limit)
                scatter += abs(error)
                squares += error * error
                for term in range(capacity):
                    update[term] += design[at.INVERSE, np.uint32(slot), term] * error
            for term in range(capacity):
                if turn != 1:
                    fitted[term] += update[term]
                if turn == 0:
                    power += update[term] * update[term]
            whole, left = squares if turn == 0 else whole, squares if turn == 1 else left
            limit = scatter * f32(rules.HUBER) / f32(held) if turn else limit
        cells[at.JITTER + c, i, j] = rules.jitter_of(power, whole, left, held, terms)
        for term in range(capacity):
            prior[term] = 0
        for old in range(old_terms):
            mode = modes[tile, old, lane]
            for term in range(capacity):
                prior[term] += design[at.CARRY, old, term] * mode
        for term in range(capacity):
            update[term] = fitted[term] - prior[term]
        for slot in range(held):
            change += abs(_step(design, slot, update, capacity))
            misfit += abs(f32(steps[tile, slot, lane]) - _step(design, slot, fitted, capacity))
        share = rules.weigh_fit(cells, c, i, j, (change, misfit, scatter), sizes)
        power = f32(0)
        for term in range(capacity):
            mode = prior[term] + share * update[term]
            power += mode * mode
            if term < terms:
                modes[tile, term, lane] = mode
        cells[at.SWING + c, i, j] = rules.swing_of(power)

    return fit_kernel


@kernel
def review_kernel(cells: Any) -> None:
    i, j = position()
    if i < cells.shape[1] and j < cells.shape[2]:
        rules.review_cell(cells, i, j)


def fit(queue: Queue, state: State, held: int, terms: int, old_terms: int) -> None:
    """Fit ``terms`` of the design to the first ``held`` slots of every cell, robustly."""
    cells, modes = state.cells, state.modes
    arguments = state.steps, modes, cells, state.design, (held, terms, old_terms)
    capacity = min(16, modes.shape[1]) if terms <= 16 else modes.shape[1]
    queue.launch(_fit_kernel(capacity), len(modes), LANES, *arguments)
    for_each(queue, review_kernel, cells.shape[1:], cells)
