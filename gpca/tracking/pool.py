"""The recent points that `DynamicGPCA` keeps, and when it searches the unexplained ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

POOL = 512  # points that are kept, unless the dimension asks for more


class Pool(NamedTuple):
    """Recent points, the oldest first."""

    rows: np.ndarray
    steps: np.ndarray  # at which each came
    owners: np.ndarray  # labels

    def pick(self, which: np.ndarray) -> Pool:
        return Pool(*(field[which] for field in self))

    def latest(self, count: int) -> np.ndarray:
        """Flag the last ``count`` points, and the rest of their steps, which may be sorted."""
        return np.asarray(self.steps >= self.steps[-count:][:1].sum())

    def extended(self, rows: np.ndarray, step: int, owners: np.ndarray) -> Pool:
        """Return the pool with these points, which are all kept."""
        first = max(len(self.rows) + len(rows) - max(POOL, 8 * rows.shape[1], len(rows)), 0)
        pairs = zip(self, (rows, np.full(len(rows), step), owners), strict=True)
        return Pool(*[np.concatenate((old[first:], new)) for old, new in pairs])


class Watch(NamedTuple):
    """When to search the unexplained points."""

    waiting: int = 0  # rows since the last search
    failures: int = 0  # searches in a row that found nothing
    rate: float = 0.0  # their usual share of the points
    excess: float = 0.0  # above that rate, summed

    def after(self, added: int, strangers: int, size: int) -> Watch:
        """Note ``strangers`` unexplained among ``size`` sampled points, and ``added`` kept."""
        expected, failures, pace = self.rate * size, self.failures, min(size / 200, 0.05)
        excess = max(
            self.excess + strangers - 1.05 * expected - 0.6 * expected**0.5 - 1e-3 * size, 0
        )
        if excess > 8 + 2 * expected**0.5:  # a surge ends the rest that failed searches have earned
            excess, failures, pace = 0.0, min(failures, 1), min(size / 50, 0.7)
        rate = self.rate + pace * (strangers / max(size, 1) - self.rate)
        return Watch(self.waiting + added, failures, rate, excess)

    def due(self, least: int) -> bool:
        """Tell whether to search: after ``least`` new rows, and later after each failure."""
        early, late = min(self.failures, 4), min(max(self.failures - 4, 0), 4)
        return bool(self.waiting >= least * 1.5**early * 3**late)
