"""The values of a frame that stand for black and white."""

from __future__ import annotations

import math

import numpy as np

Levels = tuple[float, float]


def guess_levels(low: float, high: float, dtype: np.dtype, held: Levels | None) -> Levels:
    """Return the usual range that holds a frame's values, and those of earlier frames.

    Integers fill a whole number of bits, from 8 on. Floats reach 1, 255 or a power of two, and may
    overshoot by a quarter. Black is zero, unless the values go well below it, or lie close together
    far above it, as a thermal camera's do.
    """
    if held is not None:
        if held[0] <= low and high <= held[1]:
            return held
        black, white = guess_levels(low, high, dtype, None)
        return min(black, held[0]), max(white, held[1])
    peak, whole = max(-low, high), dtype.kind in "ui"
    largest = float(np.iinfo(dtype).max) if whole else 1e300
    if 255 < high <= largest and 8 * (high - low) < high:
        middle, half = (low + high) / 2, max(high - low, high / 64, 128 if whole else 0)
        return middle - half, min(middle + half, largest)
    if whole:
        white = min(2.0 ** max(int(peak).bit_length(), 8) - 1, largest)
    elif 1 / 16 < peak <= 1.25:
        white = 1.0
    elif 16 < peak <= 1.25 * 255:
        white = 255.0
    else:
        white = 2.0 ** math.ceil(math.log2(min(max(peak / 1.25, 1e-300), largest)))
    return -white if low < -white / 4 else 0.0, white
