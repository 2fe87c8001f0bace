"""Indexing that works on both back ends."""

from __future__ import annotations

import numpy as np

from gramstream.kernels.places import Array, place_of
from gramstream.kernels.points import run


def take_rows(X: Array, rows: np.ndarray) -> np.ndarray:
    """Return ``X[rows]`` on the host in float64, for a matrix anywhere and valid host indices."""
    return np.asarray(run(place_of(X), "sample", "take_rows", X, rows))


def rename(labels: Array, names: np.ndarray) -> None:
    """Replace each of the int32 ``labels`` by its entry in the host array ``names``.

    >>> labels = np.array([1, 0, 1], np.int32)
    >>> rename(labels, np.array([4, 7])), labels.tolist()
    (None, [7, 4, 7])
    """
    run(place_of(labels), "rename", "rename", labels, np.ascontiguousarray(names, np.int32))
