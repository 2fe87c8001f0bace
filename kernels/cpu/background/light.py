"""The window of the cells' light: its Gram columns, and the fit of its modes."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import light_rules as rules
from gramstream.kernels.background.layout import LANES, State
from gramstream.kernels.background.pixel_rules import clip, f32
from gramstream.kernels.cpu.background.rows import row_kernel
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.registers import dots
from gramstream.kernels.threads import map_spans


@kernel
def _correlate(steps: Any, lagged: Any, newest: int, count: int, start: int, stop: int) -> None:
    window, ring = steps.shape[1], np.empty(steps.shape[1:], np.int16)
    for tile in range(start, stop):
        for slot in range(window):
            for lane in range(ring.shape[1]):
                ring[slot, lane] = rules.clipped(steps[tile, slot, lane])
        for age in range(count):
            slot = (newest - age) % window
            for lag in range(0, window - age, 4):
                old = slot - lag + window
                four = old % window, (old - 1) % window, (old - 2) % window, (old - 3) % window
                sums = dots(ring, four, 0, ring, (slot,), LANES, ())[0]
                for k in range(min(4, window - age - lag)):
                    lagged[tile, slot, lag + k] = sums[k]


def correlate(place: Any, state: State, newest: int, count: int) -> None:
    """Add each tile's Gram columns for the last ``count`` steps, up to slot ``newest``."""
    arguments, work = (state.steps, state.lagged, newest, count), state.steps.size * count // 4
    map_spans(lambda *span: _correlate(*arguments, *span), len(state.steps), work)


@row_kernel
def _clip_errors(steps: Any, model: Any, limit: Any, sums: Any) -> None:
    """Replace ``model`` by its errors, clipped at each lane's ``limit``.

    The two rows of ``sums`` get the sums of the clipped errors' sizes and squares.
    """
    for lane in range(LANES):
        sums[0, lane] = sums[1, lane] = 0
    for slot in range(len(model)):
        for lane in range(model.shape[1]):
            error = clip(f32(steps[slot, lane]) - model[slot, lane], -limit[lane], limit[lane])
            model[slot, lane] = error
            sums[0, lane] += abs(error)
            sums[1, lane] += error * error


@kernel
def _fit(arrays: Any, matrices: Any, sizes: Any, start: int, stop: int) -> None:
    (steps, modes, cells), (basis, inverse, carry), (held, terms, _) = arrays, matrices, sizes
    model, sums = np.empty((held, LANES), np.float32), np.empty((5, 2, LANES), np.float32)
    whole, plain, scatter, misfit, change = sums[0], sums[1], sums[2], sums[3], sums[4]
    parts = np.empty((3, terms, LANES), np.float32)
    prior, fitted, update = parts[0], parts[1], parts[2]
    limits, nothing = np.empty((2, LANES), np.float32), np.zeros((held, LANES), np.int16)
    unlimited, limit, power = limits[0], limits[1], np.empty(LANES, np.float32)
    unlimited[:] = np.inf
    for tile in range(start, stop):
        seen = steps[tile]
        model[:], power[:] = 0, 0
        _clip_errors(seen, model, unlimited, whole)
        np.dot(inverse, model, fitted)
        for term in range(terms):
            for lane in range(LANES):
                power[lane] += fitted[term, lane] * fitted[term, lane]
        _clip_errors(seen, np.dot(basis, fitted, model), unlimited, plain)
        last = plain
        for _ in range(rules.ROBUST_PASSES):
            for lane in range(LANES):
                limit[lane] = last[0, lane] * f32(rules.HUBER) / f32(held)
            _clip_errors(seen, np.dot(basis, fitted, model), limit, scatter)
            _add(fitted, np.dot(inverse, model, update), f32(1), fitted)
            last = scatter
        _add(fitted, np.dot(carry, modes[tile], prior), f32(-1), update)
        _clip_errors(nothing, np.dot(basis, update, model), unlimited, change)
        _clip_errors(seen, np.dot(basis, fitted, model), unlimited, misfit)
        for lane in range(LANES):
            c, i, j = rules.cell_of(tile, lane, cells.shape[2])
            if i < cells.shape[1] and j < cells.shape[2]:
                jitter = rules.jitter_of(power[lane], whole[1, lane], plain[1, lane], held, terms)
                cells[at.JITTER + c, i, j] = jitter
                three = change[0, lane], misfit[0, lane], scatter[0, lane]
                share = rules.weigh_fit(cells, c, i, j, three, sizes)
                kept = f32(0)
                for term in range(terms):
                    modes[tile, term, lane] = prior[term, lane] + share * update[term, lane]
                    kept += modes[tile, term, lane] * modes[tile, term, lane]
                cells[at.SWING + c, i, j] = rules.swing_of(kept)


@row_kernel
def _add(first: Any, second: Any, weight: Any, out: Any) -> None:
    for term in range(len(out)):
        for lane in range(LANES):
            out[term, lane] = first[term, lane] + weight * second[term, lane]


@kernel
def _review(cells: Any) -> None:
    for i in range(cells.shape[1]):
        for j in range(cells.shape[2]):
            rules.review_cell(cells, i, j)


def fit(place: Any, state: State, held: int, terms: int, old_terms: int) -> None:
    """Fit ``terms`` of the design to the first ``held`` slots of every cell, robustly."""
    arrays, sizes = (state.steps, state.modes, state.cells), (held, terms, old_terms)
    basis, inverse, carry, _ = state.design[:, :, :terms]
    matrices = basis[:held].copy(), inverse[:held].T.copy(), carry[: state.modes.shape[1]].T.copy()
    work = state.steps.size * terms
    map_spans(lambda *span: _fit(arrays, matrices, sizes, *span), len(state.steps), work)
    _review(state.cells)
