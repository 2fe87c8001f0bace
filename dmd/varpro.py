"""Optimised DMD: the exponentials that fit all the snapshots best, by variable projection."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from gramstream.dmd.linalg import adjoint

ITERATIONS = 100
#: The relative fall in the misfit at which the search stops.
TOLERANCE = 1e-9
#: The steps of a trajectory's snapshots, and their coordinates, one snapshot a column.
Trajectory: TypeAlias = tuple[np.ndarray, np.ndarray]


def refine(eigs: np.ndarray, trajectories: Sequence[Trajectory], real: bool) -> np.ndarray:
    """Return the eigenvalues near ``eigs`` with the least misfit, by Levenberg-Marquardt.

    For real data, ``eigs`` come as `linalg.eigenpairs` orders them, and keep their symmetry.
    """
    mirror = np.arange(len(eigs)) + np.sign(eigs.imag).astype(int)
    rates = np.log(np.where(np.abs(eigs) < 1e-3, 1e-3 * np.exp(1j * np.angle(eigs)), eigs))
    misfit, curvature, slope = _linearise(rates, trajectories)
    damping = 1e-3
    for _ in range(ITERATIONS):
        scale = np.maximum(curvature.diagonal().real, np.finfo(float).tiny) ** -0.5
        damped = curvature * scale * scale[:, None] + damping * np.eye(len(eigs))
        step = scale * np.linalg.solve(damped, scale * slope)
        if real:
            step = (step + step[mirror].conj()) / 2
        step /= np.maximum(np.abs(step), 1)  # a mode that explains nothing must not run away
        trial = _linearise(rates + step, trajectories)
        fall = misfit - trial[0]
        if fall > 0:
            rates, (misfit, curvature, slope), damping = (
                rates + step,
                trial,
                max(damping / 10, 1e-12),
            )
        else:
            damping *= 10
        if abs(fall) <= TOLERANCE * misfit or damping > 1e6 or np.abs(step).max() < 1e-14:
            break
    refined = np.exp(rates)
    return (refined + refined[mirror].conj()) / 2 if real else refined


def _linearise(
    rates: np.ndarray, trajectories: Sequence[Trajectory]
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the squared misfit, and its normal equations with Kaufman's Jacobian."""
    misfit, curvature, slope = (
        0.0,
        np.zeros((len(rates),) * 2, complex),
        np.zeros(len(rates), complex),
    )
    for steps, coordinates in trajectories:
        elapsed = steps[:, None] - steps[-1] * (rates.real > 0)  # so that nothing overflows
        waves = np.exp(elapsed * rates)
        left, values, right = np.linalg.svd(waves, full_matrices=False)
        kept = values > 1e-12 * values[0]
        left, inverse = left[:, kept], adjoint(right[kept]) / values[kept]
        fitted = adjoint(left) @ coordinates.T
        amplitudes, miss = inverse @ fitted, coordinates.T - left @ fitted
        change = elapsed * waves
        change -= left @ (adjoint(left) @ change)
        misfit += float(np.vdot(miss, miss).real)
        curvature += (adjoint(change) @ change) * (amplitudes.conj() @ amplitudes.T)
        slope += ((adjoint(change) @ miss) * amplitudes.conj()).sum(axis=1)
    return misfit, curvature, slope
