"""Threaded copies that convert type and layout."""

from __future__ import annotations

import numpy as np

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
