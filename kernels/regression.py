"""Mixtures of linear regressions on lagged signals, without forming the matrix of regressors.

Row ``t`` has one entry for each tap; the last is regressed on the others. A mode's residuals have
a Student distribution, and outliers have a flat density. Signals on a GPU are read there, and only
small sums come back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramstream.kernels.cpu.modes import mode_table
from gramstream.kernels.indexing import take_rows
from gramstream.kernels.places import Array, place_of
from gramstream.kernels.points import run

#: Degrees of freedom of the residuals. With these the density is an eighth power, and needs no exp.
FREEDOM = 15.0
#: The density of a residual of zero, at unit scale.
PEAK = 0.39235316284007804
#: The scale that fits Gaussian residuals of unit deviation.
GAUSSIAN_SCALE = 0.943
#: Residuals beyond this many scales count as no larger, so that the eighth power stays normal.
FARTHEST = 1e15


class Rows(NamedTuple):
    """Entry ``d`` of row ``t`` is ``signals[taps[d, 0], t - taps[d, 1]] * gain + shift``."""

    #: ``(channels, T)`` float64 in C order, on the host or on a GPU.
    signals: Array
    #: ``(D + 1, 2)`` int64: channel and lag.
    taps: np.ndarray
    #: ``(D + 1, 2)`` float64: gain and shift.
    units: np.ndarray
    #: ``(T,)`` flags of rows to leave out, beside the signals; or empty.
    skip: Array
    #: The first row, which is at least the largest lag.
    first: int

    @classmethod
    def of(cls, columns: np.ndarray, entries: Any = None, units: Any = None) -> Rows:
        """Return the rows whose ``entries``, by default all, are in a host array's ``columns``."""
        entries = np.arange(len(columns)) if entries is None else entries
        taps = np.zeros((len(entries), 2), np.int64)
        taps[:, 0], units = entries, np.array([[1.0, 0.0]] * len(taps)) if units is None else units
        return cls(np.ascontiguousarray(columns, float), taps, units, np.empty(0, bool), 0)


class Modes(NamedTuple):
    """``n`` regressions."""

    coefficients: np.ndarray  # (n, D)
    scales: np.ndarray  # (n,) of the residuals
    priors: np.ndarray  # (n,)
    floor: float  # the density of outliers, times their prior; above zero

    def table(self) -> np.ndarray:
        """Return a row for each mode: its coefficients, inverse scale, and greatest density."""
        return mode_table(self.coefficients, self.scales, self.priors, PEAK)


class Sums(NamedTuple):
    """What one step of expectation and maximisation needs."""

    #: ``(n, D + 2, D + 2)`` weighted sums of ``z zᵀ``, for ``z = (regressors, residual, 1)``.
    #: With the residual in place of the target, each step corrects the rounding of the last.
    scatters: np.ndarray
    #: The expected number of outliers.
    outliers: float
    #: The logarithm of the density of all rows.
    likelihood: float


def mode_sums(rows: Rows, modes: Modes) -> Sums:
    """Return the `Sums` on the host, in one pass of ``n (D + 2)² / 2`` multiply-adds a row.

    A row's weight in a mode is the probability that it belongs there, less in the tails.

    >>> modes = Modes(np.array([[2.0]]), np.ones(1), np.ones(1), 1e-30)
    >>> mode_sums(Rows.of(np.array([[1.0], [3.0]])), modes).scatters.round(9)
    array([[[1., 1., 1.],
            [1., 1., 1.],
            [1., 1., 1.]]])
    """
    place = place_of(rows.signals)
    return Sums(*run(place, "regression", "mode_sums", rows, modes.table(), float(modes.floor)))


def label_modes(rows: Rows, modes: Modes, labels: Array, outliers: Array) -> None:
    """Fill two arrays beside the signals, with an entry for each row from ``rows.first`` on.

    The int32 ``labels`` name the mode with the smallest residual, or are -1 for rows left out.
    ``outliers`` flags the rows that are more likely outliers than not.
    """
    table, floor = modes.table(), float(modes.floor)
    run(place_of(rows.signals), "regression", "label_modes", rows, table, floor, labels, outliers)


def take_columns(rows: Rows, times: np.ndarray) -> np.ndarray:
    """Return the rows at ``times`` as the columns of a ``(D + 1, len(times))`` host array."""
    channels, length = rows.signals.shape
    cells = rows.taps[:, :1] * length + times - rows.taps[:, 1:]
    if isinstance(rows.signals, np.ndarray):
        values = rows.signals.take(cells)
    else:
        values = take_rows(rows.signals.reshape((channels * length, 1)), cells.ravel())
    return values.reshape(cells.shape) * rows.units[:, :1] + rows.units[:, 1:]
