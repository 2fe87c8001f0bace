"""The Veronese map and homogeneous polynomials, from their exponents."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np


def exponents(dimension: int, degree: int) -> np.ndarray:
    """Return the ``(M, dimension)`` powers of each monomial, in falling lexicographic order."""
    lists = itertools.combinations_with_replacement(range(dimension), degree)
    return np.array([[factors.count(d) for d in range(dimension)] for factors in lists])


def _scales(powers: np.ndarray, scaled: bool) -> np.ndarray:
    ways = [math.factorial(sum(row)) / math.prod(map(math.factorial, row)) for row in powers]
    return np.sqrt(ways) if scaled else np.ones(len(powers))


def _monomials(X: np.ndarray, powers: np.ndarray) -> np.ndarray:
    return np.stack([np.repeat(X, row, axis=1).prod(axis=1) for row in powers], axis=1)


def veronese(X: Any, degree: int, scaled: bool = False) -> np.ndarray:
    """Return the ``(N, M)`` monomials of the rows of ``X``."""
    X = np.asarray(X, float)
    powers = exponents(X.shape[1], degree)
    return _monomials(X, powers) * _scales(powers, scaled)


def jacobian(X: Any, degree: int, scaled: bool = False) -> np.ndarray:
    """Return the ``(N, D, M)`` partial derivatives of `veronese`."""
    X = np.asarray(X, float)
    powers = exponents(X.shape[1], degree)
    steps = np.eye(X.shape[1], dtype=int)
    slopes = [(powers @ step) * _monomials(X, np.maximum(powers - step, 0)) for step in steps]
    return np.stack(slopes, axis=1) * _scales(powers, scaled)


def veronese_gram(X: Any, degree: int, weights: Any = None, scaled: bool = False) -> np.ndarray:
    """Return the weighted Gram matrix of `veronese`."""
    V = veronese(X, degree, scaled)
    return V.T @ (V if weights is None else np.asarray(weights, float)[:, None] * V)


def polynomial(
    X: Any, coefficients: Any, degree: int, scaled: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and gradients of the polynomials in the columns of ``coefficients``."""
    c = np.asarray(coefficients, float)
    return veronese(X, degree, scaled) @ c, np.moveaxis(jacobian(X, degree, scaled) @ c, 1, -1)
