"""A bounded sample of rows that depends neither on their order, their unit nor their blocks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramstream.kernels.points import as_points, per_point, run
from gramstream.kernels.rowkeys import NO_KEY, directions


@dataclass(frozen=True)
class Sample:
    """At most ``size`` distinct float64 ``rows`` on the host, sorted by their ``keys``.

    The sum of the samples of blocks is the sample of the whole.
    """

    keys: np.ndarray
    rows: np.ndarray
    size: int

    def __add__(self, other: Sample) -> Sample:
        keys = np.concatenate([self.keys, other.keys])
        order = np.argsort(keys)
        firsts = np.unique(keys[order] & _buckets(self.size) - 1, return_index=True)[1]
        chosen = order[np.sort(firsts)[: self.size]]
        return Sample(keys[chosen], np.concatenate([self.rows, other.rows])[chosen], self.size)


def magnitude(X: Any) -> float:
    """Return the largest absolute value in the matrix ``X``, or NaN if it holds one.

    >>> magnitude([[1.0, -3.0]])
    3.0
    """
    place, X = as_points(X)
    return float(run(place, "sample", "magnitude", X)) if len(X) else 0.0


def sample_rows(X: Any, size: int, scale: float, only: Any = None) -> Sample:
    """Return up to ``size`` rows of ``X`` from those flagged in ``only``, in one pass.

    ``scale`` is the `magnitude` of all the data. Pseudo-random keys fall into buckets, each
    bucket keeps its lowest, and the lowest of those win.

    >>> sample_rows([[1.0, 2.0], [1.0, 2.0]], 5, 2.0).rows
    array([[1., 2.]])
    """
    place, X = as_points(X)
    only = per_point(place, only, "only", X, np.bool_)
    projections = directions(X.shape[1]) / (scale or 1.0)
    keys, rows = run(place, "sample", "bucket_minima", X, only, projections, _buckets(size))
    chosen = np.flatnonzero(keys != NO_KEY)
    chosen = chosen[np.argsort(keys[chosen])[:size]]
    return Sample(keys[chosen], run(place, "sample", "take_rows", X, rows[chosen]), size)


def _buckets(size: int) -> int:
    """Return a power of two that leaves few of the winners in one bucket."""
    return 1 << (4 * size).bit_length()
