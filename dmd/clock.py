"""When the snapshots were taken: which of them form pairs, and which may be stacked as delays."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gramstream.dmd.linalg import Index

#: How far a time may lie from the grid, in steps, and half as far as is refused.
JITTER = 0.1


class Columns(NamedTuple):
    """The columns of the matrix of delayed snapshots."""

    parts: list[Index]  # for each delay, the snapshot in each column
    before: Index  # the first column of each pair
    after: Index
    starts: np.ndarray  # parts[0], spelled out


class Clock:
    """The step of each snapshot, counted from the start of its trajectory."""

    def __init__(self, trajectories: Sequence[np.ndarray]) -> None:
        self.steps = np.concatenate(trajectories)
        bounds = [0, *itertools.accumulate(map(len, trajectories))]
        self.trajectories = [slice(*pair) for pair in itertools.pairwise(bounds)]
        # Each trajectory starts again at step zero, so its start counts as a gap too.
        ends = np.append(np.flatnonzero(np.diff(self.steps) != 1) + 1, len(self.steps))
        #: For each snapshot, how many follow without a gap, itself included.
        self.reach = np.repeat(ends, np.diff(ends, prepend=0)) - np.arange(len(self.steps))
        self.unbroken = len(ends) == 1
        self._columns: dict[int, Columns] = {}

    @staticmethod
    @functools.lru_cache(8)
    def regular(length: int) -> Clock:
        return Clock([np.arange(length)])

    def __len__(self) -> int:
        return len(self.steps)

    def part(self, start: int, stop: int) -> Clock:
        """Return the clock of some of the snapshots."""
        kept = [self.steps[max(p.start, start) : min(p.stop, stop)] for p in self.trajectories]
        return Clock([steps - steps[0] for steps in kept if len(steps)])

    def pair_count(self, delays: int) -> int:
        return int(np.count_nonzero(self.reach > delays))

    def most_delays(self, pairs_each: float, share: float = 0.0) -> int:
        """Return the most delays that leave ``pairs_each`` pairs a delay, and ``share`` of all."""
        pairs = np.cumsum(np.bincount(self.reach)[::-1])[::-1][2:]  # with 1, 2, ... delays
        needed = np.maximum(pairs_each * np.arange(1, len(pairs) + 1), share * pairs[:1])
        return max(int(np.count_nonzero(pairs >= needed)), 1)

    def columns(self, delays: int) -> Columns:
        """Return the columns of ``delays`` snapshots each. None spans a gap, and no pair does."""
        if delays not in self._columns:
            starts = np.flatnonzero(self.reach >= delays)
            if self.unbroken:
                parts: list[Index] = [slice(k, k + len(starts)) for k in range(delays)]
                columns = Columns(parts, slice(0, -1), slice(1, None), starts)
            else:
                before = np.flatnonzero(self.reach[starts] > delays)
                columns = Columns([starts + k for k in range(delays)], before, before + 1, starts)
            self._columns[delays] = columns
        return self._columns[delays]

    def first_columns(self, delays: int) -> list[int | None]:
        """Return the snapshot that starts each trajectory's first column, if it has one."""
        found = [part.start + np.argmax(self.reach[part] >= delays) for part in self.trajectories]
        return [int(first) if self.reach[first] >= delays else None for first in found]


class Gaps(NamedTuple):
    """A stream's dropped samples: each mark is a snapshot's number, and the total before it."""

    marks: Sequence[Sequence[int]]

    def after(self, number: int, count: int, oldest: int) -> Gaps:
        """Add ``count`` samples before snapshot ``number``, and forget what ``oldest`` is past."""
        needed = bisect.bisect_right(self.marks, oldest, key=lambda mark: mark[0])
        kept = [mark for mark in self.marks[max(needed - 1, 0) :] if mark[0] < number]
        return Gaps([*kept, (number, self.marks[-1][1] + count)])

    def clock(self, start: int, stop: int) -> tuple[Clock, int]:
        """Return the clock of the snapshots ``start:stop``, and the last one's step."""
        number, total = self.marks[-1]
        if number <= start:
            return Clock.regular(stop - start), stop - 1 + total
        numbers, totals = np.array(self.marks).T
        held = np.arange(start, stop)
        steps = held + totals[np.searchsorted(numbers, held, "right") - 1]
        return Clock([steps - steps[0]]), int(steps[-1])


def clock_from_times(
    times: Sequence[Any], lengths: Sequence[int], dt: float | None
) -> tuple[Clock, float]:
    """Return the clock for each trajectory's ``times``, and ``dt`` or else their usual step."""
    elapsed = [_elapsed(values, length) for values, length in zip(times, lengths, strict=True)]
    gaps = np.concatenate([np.diff(values) for values in elapsed])
    if not len(gaps):
        return Clock([np.zeros(1, int)] * len(elapsed)), dt or 1.0
    if dt is None:
        single = gaps[gaps < 1.75 * gaps.min()].mean()
        dt = float(gaps.sum() / np.rint(gaps / single).sum())
    steps = [np.rint(values / dt).astype(np.int64) for values in elapsed]
    for values, whole in zip(elapsed, steps, strict=True):
        errors = values / dt - whole
        off = np.abs(errors - np.median(errors)) > 2 * JITTER
        off[1:] |= np.diff(whole) == 0
        if off.any():
            index = int(np.argmax(off))
            raise ValueError(
                f"times must lie whole steps of dt={dt:g} apart, but times[{index}] is "
                f"{values[index] / dt:g} steps after the first"
            )
    clock = Clock(steps)
    if not clock.pair_count(1):
        raise ValueError(f"no two snapshots in a row are dt={dt:g} apart; check dt against times")
    return clock, dt


def _elapsed(times: Any, length: int) -> np.ndarray:
    """Return the time since the first snapshot; dates count in seconds, or in their months."""
    values = np.asarray(times)
    if values.dtype.kind not in "uifmM":
        raise TypeError(f"times must be real numbers or dates, not {values.dtype}")
    if values.shape != (length,):
        raise ValueError(
            f"times must have one value for each of {length} snapshots, not {values.shape}"
        )
    if not (np.isfinite(values).all() and (values[1:] > values[:-1]).all()):
        raise ValueError("times must be finite and increasing")
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("M", "Y"):
        return (values - values[0]) / np.timedelta64(1, "s")
    return (values - values[0]).astype(float)
