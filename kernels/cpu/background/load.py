"""Loading a frame into the model's planes, and reading the light of its cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import light_rules as rules
from gramstream.kernels.background.layout import State
from gramstream.kernels.cpu.background.rows import over_cell_rows, pool, row_kernel
from gramstream.kernels.cpu.jit import kernel


@row_kernel
def _split_rows(frame: Any, pixels: Any, status: Any, start: int, stop: int) -> None:
    height, width, channels = frame.shape
    down, across, padded = int(status[at.SHIFT]), int(status[at.SHIFT + 1]), pixels.shape[2]
    first, last, flat = max(-across, 0), min(width - across, padded), frame.reshape(-1)
    for y in range(start, stop):
        source = flat[(min(max(y + down, 0), height - 1) * width + first + across) * channels :]
        red, green, blue = pixels[0, y, first:], pixels[1, y, first:], pixels[2, y, first:]
        if channels == 3:
            for x in range(last - first):
                red[x], green[x], blue[x] = source[3 * x], source[3 * x + 1], source[3 * x + 2]
        else:
            for x in range(last - first):
                red[x] = green[x] = blue[x] = source[x]
        for c in range(3):
            for x in range(first):
                pixels[c, y, x] = pixels[c, y, first]
            for x in range(last, padded):
                pixels[c, y, x] = pixels[c, y, last - 1]


@row_kernel
def _observe_row(cells: Any, window: Any, table: Any, slot: int, i: int) -> None:
    for j in range(cells.shape[2]):
        rules.observe_cell(cells, window, table, max(slot, 0), max(i, 0), j)


@row_kernel
def _light_row(cells: Any, modes: Any, waves: Any, table: Any, i: int, counts: Any) -> None:
    for j in range(cells.shape[2]):
        counts[rules.light_cell(cells, modes, waves, table, max(i, 0), j)] += 1
        counts[at.BINS] += cells[at.COVER, i, j] > 0.5


@kernel
def _load(frame: Any, arrays: Any, waves: Any, slot: int, start: int, stop: int) -> Any:
    pixels, cells, status, window, modes, table = arrays
    cell = pixels.shape[1] // cells.shape[1]
    sums, counts = np.empty(pixels.shape[2], np.uint16), np.zeros(at.BINS + 1, np.int32)
    for i in range(start, stop):
        _split_rows(frame, pixels, status, i * cell, (i + 1) * cell)
        for c in range(3):
            pool(pixels[c], i, np.float32(1), sums, cells[at.MEAN + c, i])
        if slot >= 0:
            _observe_row(cells, window, table, slot, i)
        _light_row(cells, modes, waves, table, i, counts)
    return counts


@kernel
def _expose(counts: Any, total: int, first: bool, status: Any) -> None:
    rules.set_exposure(counts, total, counts[at.BINS], first, status)


def load(
    place: Any, state: State, frame: np.ndarray, waves: np.ndarray, slot: int, first: bool
) -> None:
    """Set the shifted planes, the cells' means and gains, the exposure and the clock.

    Edge pixels repeat where the frame ends. ``waves`` holds the terms' values now. The cells'
    steps go to ``slot`` of the window, unless that is -1.
    """
    window = state.logs, state.steps
    arrays = state.pixels, state.cells, state.status, window, state.modes, state.table
    counts = sum(over_cell_rows(state, 12, _load, frame, arrays, waves, slot))
    _expose(counts, state.cells[0].size, first, state.status)
