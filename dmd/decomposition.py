"""Eigenvalues, modes and amplitudes from a history of snapshots."""

from __future__ import annotations

import copy
import functools
from contextlib import nullcontext
from typing import Literal, TypeAlias

import numpy as np

from gramstream.dmd import varpro
from gramstream.dmd.geometry import CoordinateGeometry, Geometry
from gramstream.dmd.history import History, Window
from gramstream.dmd.linalg import powers, solve_normal
from gramstream.dmd.noise import signal_rank
from gramstream.dmd.operator import Modes, Operator, Pairs, compiled_modes
from gramstream.kernels.cpu.spectrum import arrange, window_amplitudes
from gramstream.kernels.threads import cached, serial_blas

Rank: TypeAlias = int | Literal["auto"] | None
#: Values in a matrix so small that BLAS never splits it, and needs no guard.
TINY = 1024


class Decomposition:
    """The DMD of a `History`, or of the geometry of evenly spaced snapshots.

    Attributes
    ----------
    eigs : (r,) complex
    weights : (n, r) complex
        The unit modes, as weights in the history. Each has the phase of its part in the data at
        step zero, and they are sorted by falling amplitude.
    all_amplitudes : (trajectories, r) complex
    singular_values : (r,)
    """

    def __init__(
        self,
        history: History | Geometry,
        rank: Rank = None,
        delays: int = 1,
        *,
        method: str = "standard",
        exact: bool = True,
        amplitude_method: str = "window",
    ) -> None:
        history = Window(history) if isinstance(history, Geometry) else history
        self.clock, self.delays = history.clock, delays
        self._own_modes = method != "optimized"  # whether the modes are the operator's
        if not history.clock.unbroken and not history.clock.pair_count(delays):
            raise ValueError(f"DMD needs {delays + 1} snapshots in a row, with no gap among them")
        self._unscaled: np.ndarray | None = None
        plain = (method, amplitude_method) == ("standard", "window") and self.clock.unbroken
        compiled = plain and isinstance(history, Window)
        tiny = compiled and delays == 1 and rank != "auto" and history.geometry.matrix.size <= TINY
        with nullcontext() if tiny else serial_blas:
            pairs = history.pairs(delays)
            if rank == "auto":
                before = pairs.geometry.stacked([pairs.before])
                rank = signal_rank(history, before, self.clock.pair_count(delays), delays)
            if not (compiled and self._fit_compiled(history.geometry, pairs, rank, exact)):
                self._modes: Modes = Operator(pairs, rank, exact, method == "tls")
                self._fit(history, amplitude_method)

    def _fit_compiled(
        self, geometry: Geometry, pairs: Pairs, rank: int | None, exact: bool
    ) -> bool:
        """Try the kernels for the common cases, and tell whether they applied."""
        self._modes = modes = compiled_modes(pairs, rank, exact)
        factored = isinstance(geometry, CoordinateGeometry)
        found = window_amplitudes(geometry.matrix, factored, modes.eigs, modes.mixtures, exact)
        if found is not None:
            self._order, self.eigs, self.all_amplitudes, self._factors = found
        return found is not None

    @property
    def _operator(self) -> Operator:
        assert isinstance(self._modes, Operator)
        return self._modes

    def _fit(self, history: History, amplitude_method: str) -> None:
        eigs = self._operator.eigs
        if not self._own_modes and len(eigs):
            eigs, weights = self._optimize(history, self._operator.exact)
        else:
            weights = self._operator.pairs.lift(self._operator.weights)
        self._finish(history, eigs, weights, amplitude_method)

    def transferred(self, history: History, eigs: np.ndarray, weights: np.ndarray) -> Decomposition:
        """Return these modes as ``weights`` in another history, where they have other ``eigs``."""
        other = copy.copy(self)
        vars(other).pop("weights", None)
        other.clock, other._own_modes = history.clock, False
        other._finish(history, eigs, weights, "window")
        vars(other)["residuals"] = self.residuals[other._order]
        return other

    def _finish(
        self, history: History, eigs: np.ndarray, weights: np.ndarray, amplitude_method: str
    ) -> None:
        """Find the amplitudes, then scale and sort the modes."""
        self.eigs, self._unscaled = eigs, weights
        overlaps = history.geometry.inner(weights, weights)
        amplitudes = np.array(
            [
                self._amplitudes(history, weights, overlaps, number, amplitude_method)
                for number in range(len(self.clock.trajectories))
            ],
            complex,
        )
        norms = overlaps.diagonal().real.copy()
        found = arrange(eigs, amplitudes[0], norms, history.geometry.real)
        self._order, self.eigs, sizes, self._factors = found
        self.all_amplitudes = np.vstack([sizes, amplitudes[1:, self._order] / self._factors])

    @property
    def singular_values(self) -> np.ndarray:
        return self._modes.singular_values

    @cached
    @serial_blas
    def weights(self) -> np.ndarray:
        unscaled = self._unscaled
        if unscaled is None:
            unscaled = self._modes.pairs.lift(self._modes.weights)
        return unscaled[:, self._order] * self._factors

    @property
    def amplitudes(self) -> np.ndarray:
        """The amplitudes of the first trajectory, which are real and not negative."""
        return self.all_amplitudes[0]

    @cached
    @serial_blas
    def residuals(self) -> np.ndarray:
        """For each mode, how far the data are from multiplying it by its eigenvalue."""
        if not self._own_modes:
            return self._operator.residuals_at(self.eigs)
        return self._modes.residuals()[self._order]

    def dynamics(self, steps: np.ndarray, trajectory: int = 0) -> np.ndarray:
        """Return ``amplitudes[:, None] * eigs[:, None] ** steps``."""
        return powers(self.eigs, steps, scales=self.all_amplitudes[trajectory])

    def courses(self, trajectory: int = 0) -> np.ndarray:
        """Return the `dynamics` at a trajectory's own steps."""
        return self.dynamics(self.clock.steps[self.clock.trajectories[trajectory]], trajectory)

    def _waves(self, eigs: np.ndarray, trajectory: slice) -> tuple[functools.partial, np.ndarray]:
        """Return the modes' courses, scaled to 1 where they are largest, and their first values."""
        anchors = self.clock.steps[trajectory.stop - 1] * (np.abs(eigs) > 1)
        at_zero = np.where(anchors, eigs, 1) ** -anchors.astype(float)
        return functools.partial(powers, eigs, origins=anchors), at_zero

    def _amplitudes(
        self, history: History, weights: np.ndarray, overlaps: np.ndarray, number: int, method: str
    ) -> np.ndarray:
        """Return the amplitudes at step zero of one trajectory, for modes not yet scaled."""
        trajectory = history.clock.trajectories[number]

        def from_first_column(fast: bool) -> np.ndarray | None:
            first = history.clock.first_columns(self.delays)[number]
            if first is None or not self._own_modes:
                return None
            operator = self._operator
            solve = operator.fast_amplitudes if fast else operator.first_amplitudes
            back = powers(self.eigs, -history.clock.steps[first : first + 1])[:, 0]
            found = solve(operator.pairs.column_of(first)) * back
            return found if np.isfinite(found).all() else None

        if method != "window" and (found := from_first_column(method == "fast")) is not None:
            return found
        waves, at_zero = self._waves(self.eigs, trajectory)
        correlations, wave_overlaps = history.correlate(waves, trajectory)
        right = history.geometry.inner(weights, correlations).diagonal()

        def guess() -> np.ndarray | None:
            # A trend is two nearly equal modes, which normal equations cannot tell apart.
            found = from_first_column(True) if (np.abs(at_zero) > 1e-3).all() else None
            return None if found is None else found / at_zero

        return solve_normal(overlaps * wave_overlaps.conj(), right, guess) * at_zero

    def _optimize(self, history: History, exact: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the eigenvalues and the modes that fit all the snapshots best."""
        basis, coordinates = history.principal(len(self._operator.eigs))
        coordinates = coordinates / np.abs(coordinates).max()
        parts = history.clock.trajectories
        samples = [(history.clock.steps[part], coordinates[:, part]) for part in parts]
        eigs = varpro.refine(self._operator.eigs, samples, history.geometry.real)
        fits = []
        for part in parts:
            correlations, wave_overlaps = history.correlate(self._waves(eigs, part)[0], part)
            fits.append(solve_normal(wave_overlaps.T, correlations.T).T)
        # Each mode comes from the trajectory that holds most of it.
        best = np.argmax([history.geometry.inner(fit, fit).diagonal().real for fit in fits], axis=0)
        weights = np.array(fits)[best, :, np.arange(len(eigs))].T
        return eigs, weights if exact else basis @ history.geometry.inner(basis, weights)
