"""The window of the cells' light: its Gram columns, the fit of its modes, and their forecast."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import light_rules as rules
from gramstream.kernels.background.layout import LANES, LOG_UNIT, TILE, State
from gramstream.kernels.background.pixel_rules import clip, f32
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.threads import map_spans


@kernel
def _observe(cells: Any, table: Any, logs: Any, steps: Any, lagged: Any, slot: int) -> None:
    window = steps.shape[1]
    for tile in range(len(steps)):
        new = steps[tile, slot]
        _, top, left = rules.cell_of(tile, 0, cells.shape[2])
        for c in range(3):
            for i in range(min(TILE, cells.shape[1] - top)):
                for j in range(min(TILE, cells.shape[2] - left)):
                    lane, mean = (c * TILE + i) * TILE + j, cells[at.MEAN + c, top + i, left + j]
                    logs[tile, lane], new[lane] = rules.log_step(mean, logs[tile, lane], table)
        for lag in range(window):
            old, total = np.uint64(slot - lag + (window if lag > slot else 0)), np.int32(0)
            for lane in range(LANES):
                product = np.int32(np.int32(new[lane]) * np.int32(steps[tile, old, lane]))
                total = np.int32(total + product)
            lagged[tile, slot, lag] = total


def observe(place: Any, state: State, slot: int) -> None:
    """Put the change of each cell's log mean in ``slot``, with each tile's new Gram column."""
    _observe(state.cells, state.table, state.logs, state.steps, state.lagged, slot)


@kernel
def _project(weights: Any, terms: Any, count: int, out: Any) -> None:
    """Set ``out`` to ``weights[:count] @ terms[:count]``."""
    for lane in range(LANES):
        out[lane] = 0
    for term in range(count):
        weight = weights[term]
        for lane in range(LANES):
            out[lane] += weight * terms[term, lane]


@kernel
def _fit(
    steps: Any, modes: Any, design: Any, cells: Any, sizes: Any, start: int, stop: int
) -> None:
    held, terms, old_terms = sizes
    prior, fitted, update = np.empty((3, terms, LANES), np.float32)
    model, limit, misfit, change = np.empty((4, LANES), np.float32)
    carry = design[at.CARRY].T.copy()
    for tile in range(start, stop):
        for term in range(terms):
            _project(carry[term], modes[tile], old_terms, prior[term])
            _project(carry[term], modes[tile], old_terms, fitted[term])
        limit[:] = np.inf
        for _ in range(rules.FIT_PASSES):
            misfit[:], update[:] = 0, 0
            for slot in range(held):
                _project(design[at.BASIS, slot], fitted, terms, model)
                for lane in range(LANES):
                    error = f32(steps[tile, slot, lane]) - model[lane]
                    model[lane] = clip(error, -limit[lane], limit[lane])
                    misfit[lane] += abs(model[lane])
                for term in range(terms):
                    weight = design[at.INVERSE, slot, term]
                    for lane in range(LANES):
                        update[term, lane] += weight * model[lane]
            for lane in range(LANES):
                limit[lane] = misfit[lane] * f32(rules.HUBER / held)
            for term in range(terms):
                for lane in range(LANES):
                    fitted[term, lane] += update[term, lane]
        misfit[:], change[:] = 0, 0
        for term in range(terms):
            for lane in range(LANES):
                update[term, lane] = fitted[term, lane] - prior[term, lane]
        for slot in range(held):
            _project(design[at.BASIS, slot], fitted, terms, model)
            for lane in range(LANES):
                misfit[lane] += abs(f32(steps[tile, slot, lane]) - model[lane])
            _project(design[at.BASIS, slot], update, terms, model)
            for lane in range(LANES):
                change[lane] += abs(model[lane])
        for lane in range(LANES):
            share, power = rules.trust(change[lane], misfit[lane], terms, held), f32(0)
            for term in range(terms):
                modes[tile, term, lane] = prior[term, lane] + share * update[term, lane]
                power += modes[tile, term, lane] ** 2
            c, i, j = rules.cell_of(tile, lane, cells.shape[2])
            if i < cells.shape[1] and j < cells.shape[2]:
                cells[at.SWING + c, i, j] = np.sqrt(power) / LOG_UNIT
                cells[at.MISFIT + c, i, j] = misfit[lane] / (held * LOG_UNIT)


@kernel
def _review(cells: Any) -> None:
    for i in range(cells.shape[1]):
        for j in range(cells.shape[2]):
            rules.review_cell(cells, i, j)


def fit(place: Any, state: State, held: int, terms: int, old_terms: int) -> None:
    """Fit ``terms`` of the design to the first ``held`` slots of every cell, robustly."""
    arguments = state.steps, state.modes, state.design, state.cells, (held, terms, old_terms)
    map_spans(lambda *span: _fit(*arguments, *span), len(state.steps), state.steps.size * terms)
    _review(state.cells)


@kernel
def _illuminate(cells: Any, modes: Any, waves: Any, status: Any, terms: int, first: bool) -> None:
    counts, covered = np.zeros(rules.BINS, np.int32), 0
    for i in range(cells.shape[1]):
        for j in range(cells.shape[2]):
            rules.light_cell(cells, modes, waves, terms, i, j)
            counts[rules.exposure_bin(cells, i, j)] += 1
            covered += cells[at.COVER, i, j] > 0.5
    rules.set_exposure(counts, cells.shape[1] * cells.shape[2], covered, first, status)


def illuminate(place: Any, state: State, terms: int, since_fit: int, first: bool) -> None:
    """Forecast the cells' gains, then set the exposure and whether to restart."""
    waves = state.design[at.WAVES, since_fit]
    _illuminate(state.cells, state.modes, waves, state.status, terms, first)
