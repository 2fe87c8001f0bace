"""The latest samples of one trajectory, as plain numbers.

A refit takes as long for one new sample as for a hundred. So a call that brings a few only notes
them, and they join the stream together when a refit is due or when a result needs them.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from gramstream.gpca.switching.signals import Terms
from gramstream.gpca.switching.system import System
from gramstream.kernels.regression import Rows, label_modes, take_columns

MAX_BLOCK = 256  # samples
_NO_FLAGS = np.empty(0, bool)


class Backlog(NamedTuple):
    """The lists end in the ``latest`` call's samples. ``waiting`` have yet to join the stream."""

    y: list[float]
    u: list[float] | None
    latest: int
    waiting: int
    room: int  # samples that may wait
    largest: float  # value that needs no closer look

    @classmethod
    def after(cls, past: np.ndarray, room: int, largest: float) -> Backlog | None:
        """Return the backlog with none waiting, after ``(channels, samples)`` that allow one."""
        if abs(past).max(initial=0) > largest:
            return None
        y, *u = past.tolist()
        return cls(y, u[0] if u else None, 0, 0, room, largest)

    def extended(self, u: Any, y: Any) -> Backlog | None:
        """Return the backlog with these samples, or None unless they are plainly in order."""
        old_y, old_u, _, waiting, room, largest = self
        like = y if u is None else u
        if type(y) is type(like) is np.ndarray:
            if not (y.ndim == like.ndim == 1 and 0 < len(y) == len(like) <= MAX_BLOCK):
                return None
            if y.dtype.char not in "df" or like.dtype.char not in "df":
                return None
            new_y, new_u = y.tolist(), like.tolist()
        elif isinstance(y, float) and isinstance(like, float):
            new_y, new_u = [y], [like]
        else:
            return None
        if (u is None) != (old_u is None) or not math.hypot(*new_y, *new_u) <= largest:
            return None
        inputs, count = None if old_u is None else old_u + new_u, len(new_y)
        return Backlog(old_y + new_y, inputs, count, waiting + count, room, largest)

    def cleared(self, lag: int, room: int) -> Backlog:
        """Return the backlog once the waiting samples have joined the stream."""
        first = -lag - self.latest
        return Backlog(
            self.y[first:], self.u and self.u[first:], self.latest, 0, room, self.largest
        )

    def values(self, count: int) -> np.ndarray:
        """Return the last ``count`` samples of each channel."""
        first = len(self.y) - count
        return np.array([self.y[first:]] if self.u is None else [self.y[first:], self.u[first:]])

    def columns(self, terms: Terms) -> np.ndarray:
        """Return the waiting rows, as `Signals.columns` does."""
        values = self.values(terms.lag + self.waiting)
        rows = Rows(values, terms.taps(), terms.units(), None, 0)
        return take_columns(rows, np.arange(terms.lag, values.shape[1]))

    def label(self, system: System) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels and outlier flags of the latest samples."""
        terms = system.terms
        values, units = self.values(terms.lag + self.latest), terms.units(system.units)
        flags = np.empty(self.latest, np.int32), np.empty(self.latest, bool)
        label_modes(Rows(values, terms.taps(), units, _NO_FLAGS, terms.lag), system.modes, *flags)
        return flags
