"""From evidence to a clean mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.cell_rules import set_bar
from gramstream.kernels.background.layout import State
from gramstream.kernels.background.pixel_rules import BOX, CLOSING, f32
from gramstream.kernels.cpu.background.rows import bracket, mix, over_cell_rows, pool
from gramstream.kernels.cpu.jit import kernel

SIDE = 2 * CLOSING + 1


@kernel
def _set_bars(cells: Any) -> None:
    for i in range(cells.shape[1]):
        for j in range(cells.shape[2]):
            set_bar(cells, i, j)


@kernel
def _threshold(evidence: Any, cells: Any, rough: Any, start: int, stop: int) -> None:
    height, width = evidence.shape
    cell = height // cells.shape[1]
    ends, held = np.empty((2, 1, width), np.float32), -1
    padded = np.zeros(width + 2 * BOX, np.uint16)
    columns = padded[BOX:]  # running sums down the box
    for y in range(start * cell - BOX - 1, start * cell + BOX):
        row = evidence[min(max(y, 0), height - 1)]
        for x in range(width):
            columns[x] += row[x]
    for y in range(start * cell, stop * cell):
        new, old, out = evidence[min(y + BOX, height - 1)], evidence[max(y - BOX - 1, 0)], rough[y]
        for x in range(width):
            columns[x] += np.int32(new[x]) - np.int32(old[x])
        for x in range(BOX):
            padded[x], columns[width + x] = columns[0], columns[width - 1]
        held, weight = bracket(cells[at.BAR : at.BAR + 1], y, cell, held, ends)
        for x in range(width):
            total = np.uint16(0)
            for k in range(2 * BOX + 1):
                total = np.uint16(total + padded[x + k])
            out[x] = 255 if f32(total) > mix(ends[0, 0, x], ends[1, 0, x], weight) else 0


@kernel
def _sweep(ring: Any, line: Any, invert: int, out: Any) -> None:
    """Set ``out`` to the union over each square of the ``SIDE`` rows of ``ring``, or its inverse."""
    for x in range(len(line)):
        bits = np.uint8(0)
        for k in range(SIDE):
            bits = np.uint8(bits | ring[k, x])
        line[x] = bits
    for x in range(len(out)):
        bits = np.uint8(0)
        for k in range(SIDE):
            bits = np.uint8(bits | line[x + k])
        out[x] = bits ^ np.uint8(invert)


@kernel
def _close(rough: Any, cells: Any, mask: Any, start: int, stop: int) -> None:
    """Closing is two rounds of dilating and inverting, on a plane that is empty beyond its edge."""
    height, width = rough.shape
    cell, first = height // cells.shape[1], start * (height // cells.shape[1])
    inputs = np.zeros((SIDE, width + 4 * CLOSING), np.uint8)
    gaps = np.zeros((SIDE, width + 2 * CLOSING), np.uint8)
    line, sums = np.empty(inputs.shape[1], np.uint8), np.empty(width, np.int32)
    for y in range(first - 2 * CLOSING, stop * cell + 2 * CLOSING):
        row, source = inputs[y % SIDE, 2 * CLOSING :], rough[min(max(y, 0), height - 1)]
        inside = np.uint8(255 if 0 <= y < height else 0)
        for x in range(width):
            row[x] = source[x] & inside
        if y >= first:
            _sweep(inputs, line, 255, gaps[y % SIDE])
        if y >= first + 2 * CLOSING:
            _sweep(gaps, line[: gaps.shape[1]], 255, mask[y - 2 * CLOSING])
    for i in range(start, stop):
        pool(mask, i, 255, sums, cells[at.COVER, i])


def decide(place: Any, state: State) -> None:
    """Set the mask, and the share of each cell that it covers."""
    _set_bars(state.cells)
    over_cell_rows(state, 6, _threshold, state.evidence, state.cells, state.rough)
    over_cell_rows(state, 4, _close, state.rough, state.cells, state.mask)
