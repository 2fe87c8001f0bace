"""Pseudo-random keys of rows, which both back ends compile.

A key hashes the leading bits of two fixed projections of the row. It therefore depends neither on
the row's position nor, once the projections are divided by the data's size, on the unit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

#: Above every key.
NO_KEY = np.iinfo(np.int64).max
HALF = (1 << 31) - 1  # the mask of half a key


def directions(dimension: int) -> np.ndarray:
    """Return the ``(2, dimension)`` projections, which no small integers relate."""
    return np.sin(np.sqrt(np.pi * np.arange(1, 2 * dimension + 1)) * 1e3).reshape(2, dimension)


def row_key(X: Any, row: int, projections: Any) -> Any:
    """Return the key of ``X[row]``, from 0 to 2⁶²."""
    high, low = np.int64(0), np.int64(0)
    for k in range(2):
        total = 0.0
        for d in range(X.shape[1]):
            total += projections[k, d] * X[row, d]
        bits = np.float64(total).view(np.int64) >> 24
        high, low = high ^ (bits >> 31 & HALF), low ^ (bits & HALF)
        for _ in range(4):  # Feistel rounds, whose products cannot overflow
            high, low = low, high ^ (low * 0x9E3779B1 >> 19 & HALF)
    return high << 31 | low
