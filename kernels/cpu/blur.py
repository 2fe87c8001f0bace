"""Gaussian smoothing of small grids, whose edges are mirrors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel


@inline
def reflected(i: int, size: int) -> int:
    """Return the index that ``i`` mirrors, with the edge repeated."""
    while not 0 <= i < size:
        i = -1 - i if i < 0 else 2 * size - 1 - i
    return i


@kernel
def _blur(maps: Any, taps: Any) -> Any:
    (count, height, width), reach = maps.shape, len(taps) // 2
    out, line = np.zeros(maps.shape), np.empty(width + 2 * reach)
    middle = line[reach:]
    for k in range(count):
        for y in range(height):
            for x in range(width):
                middle[x] = 0.0
            for i in range(len(taps)):
                source, tap = np.uintp(reflected(y + i - reach, height)), taps[i]
                for x in range(width):
                    middle[x] += tap * maps[k, source, x]
            for x in range(reach):
                line[x] = middle[reflected(x - reach, width)]
                middle[width + x] = middle[reflected(width + x, width)]
            for i in range(len(taps)):
                tap = taps[i]
                for x in range(width):
                    out[k, y, x] += tap * line[np.uintp(x + i)]
    return out


def blur(maps: np.ndarray, sigma: float) -> np.ndarray:
    """Smooth each map of a stack, out to 2.5 deviations, in float64."""
    reach = int(2.5 * sigma + 0.5)
    taps = [math.exp(-((i / sigma) ** 2) / 2) if i else 1.0 for i in range(-reach, reach + 1)]
    return _blur(np.ascontiguousarray(maps, float), np.array(taps) / sum(taps))
