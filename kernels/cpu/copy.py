"""Threaded copies that convert type and layout."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.threads import map_spans


def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Set ``target[...] = source``, for arrays of one shape."""
    if target.nbytes < 1 << 21:
        target[...] = source
        return
    axis = int(np.argmax(source.shape))
    source, target = source.swapaxes(0, axis), target.swapaxes(0, axis)

    def span(start: int, stop: int) -> None:
        target[start:stop] = source[start:stop]

    map_spans(span, len(source), target.nbytes, most=16)


@kernel
def _copy_measuring(source: Any, target: Any) -> float:
    total = 0.0
    for j in range(len(source)):
        target[j] = source[j]
        total += np.float64(source[j]) ** 2
    return total


def copy_measuring(source: np.ndarray, target: np.ndarray) -> float:
    """Copy between dense floating-point arrays of one type, and return the sum of squares."""
    source, target = (array.reshape(-1).view(array.real.dtype) for array in (source, target))
    return sum(
        map_spans(
            lambda i, j: _copy_measuring(source[i:j], target[i:j]),
            len(source),
            source.nbytes,
            64,
            8,
        )
    )
