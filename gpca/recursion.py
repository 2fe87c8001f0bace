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

from gramstream.kernels.monomials import MAX_GRAM_MONOMIALS, checked_count
from gramstream.kernels.places import to_host
from gramstream.kernels.points import as_points
from gramstream.kernels.polynomials import veronese_gram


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
