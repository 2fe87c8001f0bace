"""Pseudo-random keys of rows, which both back ends compile.

A key hashes the leading bits of two fixed projections of the row. It therefore depends neither on
the row's position nor, once the projections are divided by the data's size, on the unit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

#: Above every key.
NO_KEY = np.iinfo(np.int64).max


def directions(dimension: int) -> np.ndarray:
    """Return the ``(2, dimension)`` projections, which no small integers relate."""
    return np.sin(np.sqrt(np.pi * np.arange(1, 2 * dimension + 1)) * 1e3).reshape(2, dimension)


def row_key(X: Any, row: int, projections: Any) -> Any:
    """Return the key of ``X[row]``, from 0 to 2⁶²."""
    key = np.uint64(0)
    for k in range(2):
        total = 0.0
        for d in range(X.shape[1]):
            total += projections[k, d] * X[row, d]
        key ^= np.float64(total).view(np.uint64) >> np.uint64(24)
        key *= np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
        key *= np.uint64(0xD6E8FEB86659FD93)
        key ^= key >> np.uint64(32)
    return np.int64(key >> np.uint64(2))
