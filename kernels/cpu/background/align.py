"""Finding the camera's shift."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.layout import SAMPLES, State
from gramstream.kernels.background.light_rules import (
    accept_shift,
    at_rest,
    mismatch,
    plate_slopes,
    sample_point,
    shift_cost,
)
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.threads import map_spans


@kernel
def _match(frame: Any, plate: Any, costs: Any, shake: int, start: int, stop: int) -> None:
    """Set the costs of the shifts up to ``shake``, for a span of regions."""
    height, width, channels = frame.shape
    side, pitch, margin = 2 * shake + 1, 2 * shake + 3, costs.shape[1] // 2 - shake
    # With a patch and its costs flat and of one pitch, all shifts are one loop.
    patch, sums = np.empty(pitch * pitch, np.uint8), np.empty(side * pitch - 2, np.int32)
    left, right, above, below = patch[pitch:], patch[pitch + 2 :], patch[1:], patch[2 * pitch + 1 :]
    flat = frame.reshape(-1)
    for region in range(start, stop):
        sums[:] = 0
        for sample in range(SAMPLES * SAMPLES):
            y, x = sample_point(region, sample, height, width, shake + margin)
            for a in range(pitch):
                first = ((y - shake - 1 + a) * width + x - shake - 1) * channels + channels // 2
                for b in range(pitch):
                    patch[np.uint64(a * pitch + b)] = flat[np.uint64(first + b * channels)]
            slopes = plate_slopes(plate, y, x)
            for k in range(len(sums)):
                sums[k] += mismatch(left[k], right[k], above[k], below[k], slopes)
        for a in range(side):
            for b in range(side):
                costs[region, margin + a, margin + b] = sums[a * pitch + b]


@kernel
def _stays(frame: Any, plate: Any, costs: Any) -> bool:
    _match(frame, plate, costs, 1, 0, len(costs))
    return at_rest(costs)


@kernel
def _choose(costs: Any, status: Any) -> None:
    side, best, least = costs.shape[1], 0, 1 << 62
    for shift in range(side * side):
        cost = shift_cost(costs, shift // side, shift % side)
        if cost < least:
            best, least = shift, cost
    accept_shift(costs, best, status)


def align(place: Any, state: State, frame: np.ndarray) -> None:
    """Set the shift that best lays an ``(H, W, C)`` uint8 frame over the plate."""
    arrays, shake = (frame, state.plate, state.costs), state.costs.shape[1] // 2
    if _stays(*arrays):
        state.status[at.SHIFT : at.SHIFT + 2] = 0
        return
    work = 32 * SAMPLES**2 * state.costs.size
    map_spans(lambda *span: _match(*arrays, shake, *span), len(state.costs), work)
    _choose(state.costs, state.status)
