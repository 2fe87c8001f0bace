"""What a DMD gives, the same for a batch fit, a stream and each window of a scan."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramstream.dmd.decomposition import Decomposition
from gramstream.dmd.expansion import Expansion
from gramstream.kernels.checks import positive


class Results:
    """Small results are NumPy copies. Large ones are computed at each read, in the input's type.

    With ``r`` modes, snapshot ``k`` is close to ``modes @ (amplitudes * eigs**k)``.
    """

    @property
    def _decomposition(self) -> Decomposition:
        raise NotImplementedError

    @property
    def _expansion(self) -> Expansion:
        raise NotImplementedError

    @property
    def dt(self) -> float:
        """The time between snapshots."""
        raise NotImplementedError

    @property
    def snapshot_shape(self) -> tuple[int, ...]:
        """The shape of one snapshot: ``modes[:, i].reshape(snapshot_shape)`` is a picture."""
        return self._expansion.layout.shape

    @property
    def eigs(self) -> np.ndarray:
        """The ``(r,)`` eigenvalues, by falling amplitude."""
        return self._decomposition.eigs.copy()

    @property
    def amplitudes(self) -> np.ndarray:
        """The ``(r,)`` amplitudes at time zero. The modes carry the phase, so these are real."""
        return self._decomposition.amplitudes.copy()

    @property
    def frequency(self) -> np.ndarray:
        """The ``(r,)`` frequencies, in cycles per unit of time."""
        return np.angle(self._decomposition.eigs) / (2 * np.pi * self.dt)

    @property
    def growth_rate(self) -> np.ndarray:
        """``log(abs(eigs)) / dt``; minus infinity for a zero eigenvalue."""
        with np.errstate(divide="ignore"):
            return np.log(np.abs(self._decomposition.eigs)) / self.dt

    @property
    def residuals(self) -> np.ndarray:
        """For each unit mode ``u``, ``‖Au - λu‖`` as the data measure it. Small is trustworthy."""
        return self._decomposition.residuals.copy()

    @property
    def singular_values(self) -> np.ndarray:
        """The singular values that were kept, of all the snapshots but the last, with delays."""
        return self._decomposition.singular_values.copy()

    @property
    def delays_used(self) -> int:
        """The number of snapshots that were stacked; 1 is plain DMD."""
        return self._decomposition.delays

    @property
    def modes(self) -> Any:
        """The ``(points, r)`` modes, of unit norm. Each is a flat snapshot in C order."""
        return self._expansion.columns()

    @property
    def mean(self) -> Any:
        """The mean snapshot that ``center=True`` removed, or None."""
        return self._expansion.mean()

    @property
    def dynamics(self) -> Any:
        """The ``(r, snapshots)`` amplitudes in time: the data are close to ``modes @ dynamics``."""
        return self._decomposition.courses()

    @property
    def reconstructed_data(self) -> Any:
        """The model at the snapshots' times, in the input's layout."""
        return self._expansion.series(self._decomposition.courses())

    def forecast(self, times: Any) -> Any:
        """Return the model at ``times``, counted from the first snapshot, in the input's layout.

        Times may fall between snapshots or beyond them. One number gives one snapshot.
        """
        return self._forecast(times, 0)

    def _forecast(self, times: Any, trajectory: int) -> Any:
        values = np.asarray(times)
        if values.dtype.kind not in "uif":
            raise TypeError(f"times must be real numbers, not {values.dtype}")
        if values.ndim > 1 or not np.isfinite(values).all():
            raise ValueError("times must be one finite number, or a sequence of them")
        steps = np.atleast_1d(values) / self.dt
        courses = self._decomposition.dynamics(steps, trajectory)
        return self._expansion.series(courses if values.ndim else courses[:, 0])

    def _background(self, threshold: float | None) -> np.ndarray:
        """Return `dynamics` with zeros for the modes that are not background."""
        fit = self._decomposition
        courses = fit.courses()
        limit = 1 / courses.shape[1] if threshold is None else positive(threshold, "threshold")
        with np.errstate(divide="ignore"):
            return np.where(np.abs(np.log(fit.eigs))[:, None] < limit, courses, 0)


class Separation(NamedTuple):
    """A split of data into two parts that add up to it."""

    low_rank: Any
    sparse: Any
