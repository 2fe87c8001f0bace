"""Switched ARX systems and moving subspaces, by the textbook algorithms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import stats

from gramstream.reference.polynomials import polynomial, veronese
from gramstream.reference.subspaces import assign


def arx_rows(u: Any, y: Any, na: int, nc: int) -> np.ndarray:
    """Return ``[y[t-1] … y[t-na], u[t-1] … u[t-nc], y[t]]`` for each ``t`` with a whole past."""
    t = np.arange(max(na, nc), len(y))
    past = [y[t - 1 - j] for j in range(na)] + [u[t - 1 - j] for j in range(nc)]
    return np.column_stack([*past, y[t]])


def mode_sums(
    rows: np.ndarray, coefficients: Any, scales: Any, priors: Any, floor: float, freedom: float = 15
) -> tuple[np.ndarray, float, float]:
    """Return each mode's weighted scatter, the expected outliers, and the log likelihood."""
    residuals = rows[:, -1:] - rows[:, :-1] @ coefficients.T
    densities = priors * stats.t.pdf(residuals, freedom, scale=scales)
    totals = densities.sum(axis=1) + floor
    weights = densities / totals[:, None] * (freedom + 1) / (freedom + (residuals / scales) ** 2)
    scatters = []
    for residual, weight in zip(residuals.T, weights.T, strict=True):
        Z = np.column_stack([rows[:, :-1], residual, np.ones(len(rows))])
        scatters.append(Z.T @ (weight[:, None] * Z))
    return np.array(scatters), (floor / totals).sum(), np.log(totals).sum()


def label_modes(
    rows: np.ndarray, coefficients: Any, scales: Any, priors: Any, floor: float, freedom: float = 15
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mode of least residual, and whether it is likelier to be an outlier."""
    residuals = rows[:, -1:] - rows[:, :-1] @ coefficients.T
    densities = priors * stats.t.pdf(residuals, freedom, scale=scales)
    return abs(residuals).argmin(axis=1), densities.sum(axis=1) < floor


def switched_arx(u: Any, y: Any, n: int, na: int, nc: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(n, na + nc)`` coefficients and labels: differentiate the polynomial, then refit."""
    rows = arx_rows(u, y, na, nc)
    points = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    null = np.linalg.svd(veronese(points, n), full_matrices=False)[2][-1]
    values, gradients = polynomial(points, null, n)
    slopes, found, normals = np.linalg.norm(gradients, axis=1), np.ones(len(points)), []
    for _ in range(n):
        chosen = np.argmin((abs(values) / slopes + 0.01) / (found + 0.01))
        normals.append(gradients[chosen] / slopes[chosen])
        found *= abs(points @ normals[-1])
    coefficients, labels = np.array([-b[:-1] / b[-1] for b in normals]), np.full(len(rows), -1)
    for _ in range(30):
        before, labels = labels, abs(rows[:, -1:] - rows[:, :-1] @ coefficients.T).argmin(axis=1)
        if (labels == before).all():
            break
        for k in np.unique(labels):
            mine = rows[labels == k]
            coefficients[k] = np.linalg.lstsq(mine[:, :-1], mine[:, -1])[0]
    return coefficients, labels


def gradient_recursion(steps: Any, degree: int, mu: float = 1.0) -> np.ndarray:
    """Return the polynomial after a normalised-gradient step on each item of ``(T, P, D)``."""
    count, each, dimension = np.shape(steps)
    embedded = veronese(np.reshape(steps, (-1, dimension)), degree).reshape(count, each, -1)
    c = np.eye(embedded.shape[2])[-1]
    for V in embedded:
        c[:-1] -= mu * (V @ c) @ V[:, :-1] / (1 + mu * (V[:, :-1] ** 2).sum())
    return c


def simulate_arx(a: Any, c: Any, offset: Any, u: Any, initial: Any, modes: Any) -> np.ndarray:
    """Return the output that starts with ``initial`` and then follows ``modes``."""
    y = list(initial)
    for t in range(len(y), len(u)):
        outputs = sum(value * y[t - 1 - j] for j, value in enumerate(a[modes[t]]))
        inputs = sum(value * u[t - 1 - j] for j, value in enumerate(c[modes[t]]))
        y.append(outputs + inputs + offset[modes[t]])
    return np.array(y)


def track_subspaces(steps: Iterable[Any], bases: Sequence[Any]) -> Iterator[list[np.ndarray]]:
    """Yield the bases at each step: assign to the last ones, at first ``bases``, refit; twice."""
    current = list(bases)
    for X in steps:
        for _ in range(2):
            labels = assign(X, current)[0]
            for k, basis in enumerate(current):
                mine, d = X[labels == k], basis.shape[1]
                if len(mine) > d:
                    current[k] = np.linalg.eigh(mine.T @ mine)[1][:, -d:]
        yield list(current)
