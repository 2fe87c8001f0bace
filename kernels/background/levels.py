"""The values of a frame that stand for black and white."""

from __future__ import annotations

import math

import numpy as np

Levels = tuple[float, float]


def guess_levels(low: float, high: float, dtype: np.dtype, held: Levels | None) -> Levels:
    """Return the usual range that holds a frame's values, and those of earlier frames.

    Integers fill a whole number of bits, from 8 on. Floats reach 1, 255 or a power of two, and may
    overshoot by a quarter. Black is zero, unless the values go well below it.
    """
    peak, whole = max(-low, high), dtype.kind in "ui"
    if whole:
        white = min(2.0 ** max(int(peak).bit_length(), 8) - 1, float(np.iinfo(dtype).max))
    elif 1 / 16 < peak <= 1.25:
        white = 1.0
    elif 16 < peak <= 1.25 * 255:
        white = 255.0
    else:
        white = 2.0 ** math.ceil(math.log2(min(max(peak / 1.25, 1e-300), 1e300)))
    if held is not None:
        white = max(white, held[1])
    signed = low < -white / 4 or (held is not None and held[0] < 0)
    return -white if signed else 0.0, white
