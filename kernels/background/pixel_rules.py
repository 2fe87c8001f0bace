"""What happens to one pixel. All numbers are float32, and intensities are 8-bit levels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import register_jitable

from gramstream.kernels.background.layout import NOISE_UNIT, PEDESTAL, PLATE_UNIT

#: Declares a function that CPU and CUDA kernels both call.
shared = register_jitable(forceinline=True)
f32 = np.float32

BOX = 2  # radius of the square that evidence is averaged over
CLOSING = 4  # radius of the square that closes the mask
SHADOW_EVIDENCE = 0.42  # the most that darkening alone can give
CERTAIN = 3  # the evidence that is stored as 255; from 1 up to it, as 254
DARKEST_SHADOW = 0.45  # as a share of the background's brightness


@shared
def lesser(a: Any, b: Any) -> Any:
    """Return the smaller number. Unlike ``min``, this is one SIMD instruction."""
    return a if a < b else b


@shared
def greater(a: Any, b: Any) -> Any:
    return a if a > b else b


@shared
def clip(value: Any, low: Any, high: Any) -> Any:
    return lesser(greater(value, low), high)


@shared
def rounded(value: Any, most: int) -> Any:
    """Return the nearest integer from 0 to ``most``."""
    return np.int32(clip(value + f32(0.5), f32(0), f32(most)))


@shared
def relit(level: Any, gain: Any) -> Any:
    """Return ``level`` under ``gain`` times the light."""
    return (level + f32(PEDESTAL)) * gain - f32(PEDESTAL)


@shared
def forecast(plate: Any, gain: Any) -> Any:
    """Return the level that a stored plate value shows under ``gain``."""
    return lesser(relit(f32(plate) * f32(1 / PLATE_UNIT), gain), f32(255))


@shared
def _excess(error: Any, usual: Any) -> Any:
    """Return evidence that rises from 0 to 1 as ``error`` goes from 0.5 to 1.5 times ``usual``."""
    return greater(error / usual - f32(0.5), f32(0))


@shared
def errors_at(pixels: Any, plate: Any, y: int, x: int, gains: Any) -> Any:
    """Return a pixel's change of brightness, its change of tint, and the brightness expected.

    A shadow scales all channels alike, which leaves the tint as it was.
    """
    seen = f32(pixels[0, y, x]), f32(pixels[1, y, x]), f32(pixels[2, y, x])
    expected = (
        forecast(plate[0, y, x], gains[0]),
        forecast(plate[1, y, x], gains[1]),
        forecast(plate[2, y, x], gains[2]),
    )
    light = (seen[0] + seen[1] + seen[2]) * f32(1 / 3)
    base = (expected[0] + expected[1] + expected[2]) * f32(1 / 3)
    dimming = lesser((light + f32(PEDESTAL)) / (base + f32(PEDESTAL)), f32(1))
    grey = light - dimming * base
    tint = (
        abs(seen[0] - dimming * expected[0] - grey)
        + abs(seen[1] - dimming * expected[1] - grey)
        + abs(seen[2] - dimming * expected[2] - grey)
    )
    return light - base, f32(0.5) * tint, base


@shared
def weigh(errors: Any, edge: Any, noise: Any, slack: Any, tests: Any) -> Any:
    """Return a pixel's evidence, from 0 to 255, of `errors_at` and the first one's gradient.

    ``noise`` holds the stored noise of the change, the tint and the gradient. ``tests`` holds the
    scale of all thresholds, and the most evidence that a shadow may give.
    """
    change, tint, base = errors
    floor = lesser(f32(1.5) + f32(0.06) * base, f32(8))  # contrast shrinks in the dark
    usual_change = floor + f32(0.04) * base + f32(3 / NOISE_UNIT) * f32(noise[0])
    usual_tint = f32(0.625) * floor + f32(0.05) * abs(change) + f32(3 / NOISE_UNIT) * f32(noise[1])
    usual_edge = floor + f32(3.5 / NOISE_UNIT) * greater(f32(noise[2]), f32(1.5) * f32(noise[0]))
    too_dark = f32(DARKEST_SHADOW - 1) - change / (base + f32(PEDESTAL))
    most = tests[1] + f32(8) * greater(too_dark, f32(0))
    most = most if (change < f32(0)) & (most < f32(1)) else f32(2 * CERTAIN)
    evidence = (
        lesser(_excess(abs(change), tests[0] * usual_change + slack), most)
        + f32(0.6) * _excess(tint, tests[0] * usual_tint + slack)
        + f32(0.5) * lesser(_excess(edge, tests[0] * usual_edge + slack), f32(1))
    )
    top = f32(255) if evidence > f32(CERTAIN) else f32(254)
    return np.int32(lesser(f32(254) * evidence + f32(0.5), top))


@shared
def head_start(evidence: Any) -> Any:
    """Return what a certain pixel adds to its own box, so that small objects keep their outline."""
    return np.uint16(4 * 255) if evidence == np.uint8(255) else np.uint16(0)


@shared
def reach(noise: Any) -> Any:
    """Return the largest error that is learned in full; clipping makes learning robust."""
    return f32(4) + f32(3 / NOISE_UNIT) * f32(noise)


@shared
def learn_plate(plate: Any, seen: Any, gain: Any, exposure: Any, limit: Any, rate: Any) -> Any:
    """Return the stored plate value after one frame. ``gain`` is that of the periodic modes."""
    level = relit(f32(plate) * f32(1 / PLATE_UNIT), exposure)
    error = f32(seen) - lesser(relit(level, gain), f32(255))
    return rounded(f32(PLATE_UNIT) * (level + rate * clip(error, -limit, limit) / gain), 65535)


@shared
def learn_noise(noise: Any, error: Any, rate: Any) -> Any:
    """Return the stored noise after one frame."""
    target = f32(NOISE_UNIT) * lesser(f32(error), reach(noise))
    return rounded(f32(noise) + rate * (target - f32(noise)), 65535)


@shared
def new_plate(seen: Any, gain: Any) -> Any:
    """Return the stored plate value that shows as ``seen``."""
    return rounded(f32(PLATE_UNIT) * relit(f32(seen), f32(1) / gain), 65535)


@shared
def new_noise(pixels: Any, y: int, x: int) -> Any:
    """Return a first guess at the stored noise: edges are where leaves and shake will show."""
    last_row, last_column = pixels.shape[1] - 1, pixels.shape[2] - 1
    across = down = f32(0)
    for c in range(3):
        across += f32(pixels[c, y, min(x + 1, last_column)]) - f32(pixels[c, y, max(x - 1, 0)])
        down += f32(pixels[c, min(y + 1, last_row), x]) - f32(pixels[c, max(y - 1, 0), x])
    return rounded(f32(NOISE_UNIT) * (f32(3) + f32(0.4 / 3) * (abs(across) + abs(down))), 65535)


@shared
def between(position: Any, per_cell: Any, count: int) -> Any:
    """Return the cells whose centres lie either side of a pixel, and the second one's weight."""
    at = clip((f32(position) + f32(0.5)) * per_cell - f32(0.5), f32(0), f32(count - 1))
    first = np.int32(at)
    return first, np.int32(lesser(first + 1, count - 1)), at - f32(first)


@shared
def interpolate(cells: Any, field: int, rows: Any, columns: Any) -> Any:
    """Return a field of the cells at a pixel, from `between` of its row and of its column."""
    (i, below, down), (j, right, across) = rows, columns
    top = cells[field, i, j] + across * (cells[field, i, right] - cells[field, i, j])
    low = cells[field, below, j] + across * (cells[field, below, right] - cells[field, below, j])
    return top + down * (low - top)


@shared
def shown(level: Any, tone: Any) -> Any:
    """Return a level in the caller's units. ``tone`` is black, one level, and 0.5 to round."""
    value = tone[0] + tone[1] * greater(level, f32(0))
    return value + (tone[2] if value > f32(0) else -tone[2])
