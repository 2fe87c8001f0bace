"""Inputs and outputs in any layout, laid end to end where the regression kernels can read them."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gramstream.kernels.places import HOST, Array, as_array, choose_place
from gramstream.kernels.regression import Modes, Rows, label_modes, take_columns
from gramstream.kernels.sampling import magnitude

RUN = 64  # consecutive rows that are sampled together
#: Gains and their inverses stay finite for signals of this size and of its inverse.
MAX_MAGNITUDE = 1e150
#: The units that change nothing.
PLAIN = np.array([[1.0, 0.0], [1.0, 0.0]])


class Terms(NamedTuple):
    """A row: ``y[t-1] … y[t-na]``, ``u[t-1] … u[t-nc]``, ``u[t]``, one, and last ``y[t]``."""

    na: int
    nc: int
    direct: bool
    offset: bool

    @property
    def width(self) -> int:
        """The number of regressors."""
        return self.na + self.nc + self.direct + self.offset

    @property
    def lag(self) -> int:
        return max(self.na, self.nc)

    def taps(self) -> np.ndarray:
        """Return each entry's channel and lag. The constant reads ``y`` with a gain of zero."""
        return _taps(self)

    def units(self, units: np.ndarray = PLAIN) -> np.ndarray:
        """Return each entry's gain and shift, from a row of those for ``y`` and one for ``u``."""
        entries = units.take(self.taps()[:, 0], 0)
        if self.offset:
            entries[-2] = 0.0, 1.0
        return entries

    def within(self, wider: Terms) -> np.ndarray:
        """Return where this row's entries lie in a row of higher orders."""
        return _within(self, wider)


@functools.lru_cache(256)
def _within(terms: Terms, wider: Terms) -> np.ndarray:
    rest = range(wider.na + wider.nc, wider.width + 1)
    return np.array([*range(terms.na), *range(wider.na, wider.na + terms.nc), *rest])


@functools.lru_cache(64)
def _taps(terms: Terms) -> np.ndarray:
    past = [(0, j + 1) for j in range(terms.na)] + [(1, j + 1) for j in range(terms.nc)]
    return np.array([*past, *[(1, 0)] * terms.direct, *[(0, 0)] * (1 + terms.offset)], np.int64)


def trajectories(u: Any, y: Any) -> tuple[list[tuple[Array, ...]], bool]:
    """Return ``(y,)`` or ``(y, u)`` for each item of a list of arrays, or for the one array."""
    listed = isinstance(y, (list, tuple)) and len(y) > 0 and _has_length(y[0])
    if listed and u is not None and not (_has_length(u) and len(u) == len(y)):
        raise ValueError(f"y lists {len(y)} trajectories, so u must list as many")
    parts = []
    for i, output in enumerate(y if listed else [y]):
        given = {"y": output} if u is None else {"y": output, "u": u[i] if listed else u}
        part = tuple(as_array(value, name) for name, value in given.items())
        for name, array in zip(given, part, strict=True):
            if array.dtype.kind == "c":
                raise TypeError(f"{name} must be real, not {array.dtype}")
        if part[0].shape != part[-1].shape:
            raise ValueError(
                f"u and y must have the same length and shape, not {part[1].shape} and "
                f"{part[0].shape}"
            )
        if part[0].ndim > 2 - listed:
            raise ValueError(
                "y must have shape (samples,) or (trajectories, samples), or be a list of "
                f"(samples,) arrays, not {part[0].shape}"
            )
        if not part[0].size:
            raise ValueError("y has no samples")
        parts.append(part)
    return parts, listed


def _has_length(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or len(getattr(value, "shape", ())) > 0


class Signals:
    """Trajectories end to end, each after ``lag`` samples of its past.

    ``past`` is ``(channels, trajectories, lag)``, and its last ``known`` samples are real.
    """

    def __init__(
        self, u: Any, y: Any, device: str, lag: int, past: np.ndarray | None = None, known: int = 0
    ) -> None:
        parts, self._listed = trajectories(u, y)
        self.lag, self.known, self._shapes = lag, known, [part[0].shape for part in parts]
        self._grids = [(math.prod(shape[:-1]), (1, *shape)[-1]) for shape in self._shapes]
        self.lengths = np.array([n for _, n in self._grids]).repeat([p for p, _ in self._grids])
        self._ends = (self.lengths + lag).cumsum()
        channels, size = len(parts[0]), int(self._ends[-1])
        if past is None:
            past = np.zeros((channels, len(self.lengths), lag))
        elif past.shape[0] != channels:
            raise ValueError(f"the stream began {'with' if u is None else 'without'} an input u")
        elif past.shape[1] != len(self.lengths):
            raise ValueError(
                f"the stream has {past.shape[1]} trajectories, but y has {len(self.lengths)}"
            )
        self.place = choose_place(device, parts[0][0], 0)
        self.values = self.place.empty((channels, size), np.float64)
        for channel in range(channels):
            row = 0
            for part, grid in zip(parts, self._views(self.values[channel]), strict=True):
                self.place.copy(past[channel, row : row + len(grid)], grid[:, :lag])
                self.place.copy(part[channel].reshape((len(grid), -1)), grid[:, lag:])
                row += len(grid)
        flat = self.values.reshape((channels * size, 1))
        if not magnitude(flat) <= MAX_MAGNITUDE:
            for channel in range(channels):
                _check_values(magnitude(self.values[channel][:, None]), "yu"[channel])

    def _views(self, flat: Array) -> list[Array]:
        """Return the ``(trajectories, lag + samples)`` part of ``flat`` for each given array."""
        views, start = [], 0
        for count, length in self._grids:
            stop = start + count * (self.lag + length)
            views.append(flat[start:stop].reshape((count, self.lag + length)))
            start = stop
        return views

    def past(self) -> np.ndarray:
        """Return the ``past`` of the samples that follow these."""
        if len(self._ends) == 1 and self.place is HOST:
            return np.array(self.values[:, None, self._ends[0] - self.lag :])
        taps = np.array(
            [(c, self.lag - j) for c in range(len(self.values)) for j in range(self.lag)]
        )
        shape = len(self.values), self.lag, len(self._ends)
        if not self.lag:
            return np.zeros(shape).swapaxes(1, 2)
        rows = Rows(self.values, taps, np.array([[1.0, 0.0]]), None, 0)
        return take_columns(rows, self._ends).reshape(shape).swapaxes(1, 2)

    def counts(self, terms: Terms) -> np.ndarray:
        """Return how many rows of each trajectory have a whole past."""
        return np.maximum(self.lengths - max(terms.lag - self.known, 0), 0)

    def times(self, terms: Terms, most: float = math.inf) -> np.ndarray:
        """Return the positions of all whole rows, or of ``most`` in runs spread over them."""
        ends = self.counts(terms).cumsum()
        total = int(ends[-1])
        if total <= most:
            numbers = np.arange(total)
        else:
            edges = np.linspace(0, total, int(most) // RUN + 1).astype(np.int64)
            starts = np.random.default_rng(0).integers(edges[:-1], edges[1:] - RUN + 1)
            numbers = (starts[:, None] + np.arange(RUN)).ravel()
        return numbers + (self._ends - ends)[ends.searchsorted(numbers, "right")]

    def columns(self, terms: Terms, times: np.ndarray) -> np.ndarray:
        """Return the rows at ``times`` as ``(width + 1, len(times))`` host columns."""
        return take_columns(Rows(self.values, terms.taps(), terms.units(), None, 0), times)

    def rows(self, terms: Terms, units: np.ndarray) -> Rows:
        """Return all the rows, for the kernels."""
        skip = np.zeros(self.values.shape[1], bool)
        for grid in self._views(skip):
            grid[:, : self.lag + max(terms.lag - self.known, 0)] = True
        return Rows(self.values, terms.taps(), units, self.place.put(skip), self.lag)

    def label(self, rows: Rows, modes: Modes) -> tuple[Array, Array]:
        """Return labels and outlier flags, with an entry for each position."""
        labels = self.place.empty(self.values.shape[1:], np.int32)
        outliers = self.place.zeros(self.values.shape[1:], np.bool_)
        label_modes(rows, modes, labels[self.lag :], outliers[self.lag :])
        return labels, outliers

    def export(self, flat: Array) -> Any:
        """Return an entry for each position in the layout and the array type of ``y``."""
        results = []
        for shape, grid in zip(self._shapes, self._views(flat), strict=True):
            result = self.place.result(shape or (1,), flat.dtype)
            self.place.copy(grid[:, self.lag :], result.reshape((len(grid), -1)))
            results.append(self.place.export(result))
        return results if self._listed else results[0]


def _check_values(largest: float, name: str) -> None:
    if not math.isfinite(largest):
        raise ValueError(
            f"{name} contains {'NaN' if math.isnan(largest) else 'infinity'}; cut the record at "
            "its gaps, and give fit the pieces as a list"
        )
    if largest > MAX_MAGNITUDE:
        raise ValueError(f"{name} holds {largest:.0e}, whose square may overflow; rescale it")
