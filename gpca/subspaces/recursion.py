"""The normalised-gradient recursion for the polynomial that vanishes on a union of hyperplanes.

With ``ν`` the unscaled `veronese` map and ``Π`` dropping the last entry, which stays at one:

    Πc ← Πc − μ Σᵢ (cᵀν(xᵢ)) Πν(xᵢ) / (1 + μ Σᵢ ‖Πν(xᵢ)‖²)

Both sums follow from ``Σ ννᵀ``, so a step is one pass of `veronese_gram` over the points, on the
host or on a GPU. The error falls exponentially while that matrix, summed over a sliding interval,
stays well conditioned. The step depends on the points' unit: give them a size near one.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.switching import descend
from gramstream.kernels.monomials import MAX_GRAM_MONOMIALS, checked_count, factors
from gramstream.kernels.places import to_host
from gramstream.kernels.points import as_points
from gramstream.kernels.polynomials import polynomial, veronese, veronese_gram

_BLOCK = 1 << 15  # monomials that are formed at once


def first_coefficients(dimension: int, degree: int) -> np.ndarray:
    """Return the ``(M,)`` coefficients of the last coordinate to the power ``degree``."""
    coefficients = np.zeros(checked_count(dimension, degree, MAX_GRAM_MONOMIALS))
    coefficients[-1] = 1.0
    return coefficients


def embedded_gram(X: Any, degree: int) -> np.ndarray:
    """Return ``Σ ννᵀ`` on the host, for ``(N, D)`` points that may be on a GPU."""
    place, X = as_points(X)
    count = checked_count(X.shape[1], degree, MAX_GRAM_MONOMIALS)
    return to_host(veronese_gram(X, degree, out=place.empty((count, count), np.float64)))


def gradient_step(coefficients: np.ndarray, gram: np.ndarray, mu: float = 1.0) -> np.ndarray:
    """Return the coefficients after one step on the points whose `embedded_gram` is ``gram``.

    A point's hyperplane is then the gradient there, which `polynomial` gives.

    >>> c = first_coefficients(2, 2)
    >>> for _ in range(200):  # the lines y = 2x and y = -x
    ...     c = gradient_step(c, embedded_gram([[0.5, 1.0], [1.0, -1.0]], 2))
    >>> c.round(6)
    array([-2., -1.,  1.])
    """
    free = gram[:-1]
    stepped = coefficients.copy()
    stepped[:-1] -= mu * (free @ coefficients) / (1 + mu * free.trace())
    return stepped


def gradient_steps(coefficients: np.ndarray, X: np.ndarray, degree: int, mu: float) -> np.ndarray:
    """Return the coefficients after a step on each ``X[t]`` of a ``(T, P, D)`` host array."""
    each, coefficients = X.shape[1], coefficients.copy()
    if each * len(coefficients) > _BLOCK:
        for points in X:
            coefficients = gradient_step(coefficients, embedded_gram(points, degree), mu)
        return coefficients
    run = _BLOCK // (each * len(coefficients))
    for start in range(0, len(X), run):
        points = X[start : start + run].reshape(-1, X.shape[2])
        descend(coefficients, np.ascontiguousarray(veronese(points, degree)), each, float(mu))
    return coefficients


def factor_normals(coefficients: np.ndarray, degree: int, X: np.ndarray) -> np.ndarray:
    """Return the ``(degree, D)`` normals of the polynomial's factors, each ending in one.

    A line along the last axis meets each hyperplane once, and the gradient there is its normal.
    Of the lines through the rows of ``X``, the one with the clearest crossings is used.

    >>> factor_normals(np.array([-2.0, -1.0, 1.0]), 2, np.array([[1.0, 0.0]]))
    array([[ 1.,  1.],
           [-2.,  1.]])
    """
    count, dimension = X.shape
    lines = np.column_stack([X[:, :-1], np.ones(count)])
    powers = (factors(dimension, degree) == dimension - 1).sum(axis=1)
    companions = np.tile(np.eye(degree, k=-1), (count, 1, 1))
    terms = veronese(lines, degree) * coefficients
    companions[:, :, -1] = -terms @ (powers[:, None] == np.arange(degree))
    roots = np.sort(np.linalg.eigvals(companions).real)
    best = np.argmax(np.diff(roots).min(axis=1, initial=np.inf))
    crossings = np.column_stack([np.tile(lines[best, :-1], (degree, 1)), roots[best]])
    gradients = polynomial(crossings, coefficients, degree)[1]
    slopes = gradients[:, -1:]
    clear = abs(slopes) > 1e-9 * abs(gradients).max(axis=1, keepdims=True)
    # Where factors coincide the gradient vanishes; their mean is the last coefficients' slope.
    normals = np.tile(np.append(coefficients[powers == degree - 1] / degree, 1.0), (degree, 1))
    return np.divide(gradients, slopes, out=normals, where=clear)
