"""Finding the camera's shift, and loading a frame into the model's planes."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.layout import SAMPLES, State
from gramstream.kernels.background.light_rules import (
    accept_shift,
    mismatch,
    plate_slopes,
    sample_point,
)
from gramstream.kernels.cpu.background.rows import over_cell_rows, pool
from gramstream.kernels.cpu.jit import kernel


@kernel
def _align(frame: Any, plate: Any, costs: Any, status: Any) -> None:
    height, width, channels = frame.shape
    side = costs.shape[1]
    shake, pitch = side // 2, side + 2
    # With a patch and its costs flat and of one pitch, all shifts are one loop.
    patch, sums = np.empty(pitch * pitch, np.uint8), np.empty(side * pitch - 2, np.int32)
    left, right, above, below = patch[pitch:], patch[pitch + 2 :], patch[1:], patch[2 * pitch + 1 :]
    flat = frame.reshape(-1)
    for region in range(len(costs)):
        sums[:] = 0
        for sample in range(SAMPLES * SAMPLES):
            y, x = sample_point(region, sample, height, width, shake)
            for a in range(pitch):
                start = ((y - shake - 1 + a) * width + x - shake - 1) * channels + channels // 2
                for b in range(pitch):
                    patch[np.uint64(a * pitch + b)] = flat[np.uint64(start + b * channels)]
            slopes = plate_slopes(plate, y, x)
            for k in range(len(sums)):
                sums[k] += mismatch(left[k], right[k], above[k], below[k], slopes)
        for a in range(side):
            for b in range(side):
                costs[region, a, b] = sums[a * pitch + b]
    best, least = 0, 1 << 62
    for shift in range(side * side):
        total = 0
        for region in range(len(costs)):
            total += costs[region, shift // side, shift % side]
        if total < least:
            best, least = shift, total
    accept_shift(costs, best, status)


def align(place: Any, state: State, frame: np.ndarray) -> None:
    """Set the shift that best lays an ``(H, W, C)`` uint8 frame over the plate."""
    _align(frame, state.plate, state.costs, state.status)


@kernel
def _load(frame: Any, pixels: Any, cells: Any, status: Any, start: int, stop: int) -> None:
    height, width, channels = frame.shape
    cell, padded = pixels.shape[1] // cells.shape[1], pixels.shape[2]
    down, across = int(status[at.SHIFT]), int(status[at.SHIFT + 1])
    first, last = max(-across, 0), min(width - across, padded)
    sums = np.empty(padded, np.int32)
    for i in range(start, stop):
        for y in range(i * cell, (i + 1) * cell):
            row = frame[min(max(y + down, 0), height - 1)].reshape(-1)
            source = row[(first + across) * channels :]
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
        for c in range(3):
            pool(pixels[c], i, 1, sums, cells[at.MEAN + c, i])


def load(place: Any, state: State, frame: np.ndarray) -> None:
    """Set the shifted planes and the cells' means. Edge pixels repeat where the frame ends."""
    over_cell_rows(state, 6, _load, frame, state.pixels, state.cells, state.status)
