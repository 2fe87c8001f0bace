"""Homogeneous polynomials: gradients from the monomials one degree lower, and values by Euler."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.points import PADDING, embed, load_tile, tile_points
from gramstream.kernels.places import Array, to_host
from gramstream.kernels.threads import map_spans


@kernel
def weighted_sum(weights: Any, rows: Any, size: int, total: Any) -> None:
    """Set ``total[:size]`` to ``weights[:len(rows)] @ rows[:, :size]``, four rows at a time."""
    count = len(rows)
    for j in range(size):
        total[j] = 0.0
    for m in range(0, count - 3, 4):
        a, b, c, d = weights[m], weights[m + 1], weights[m + 2], weights[m + 3]
        w, x, y, z = rows[m], rows[m + 1], rows[m + 2], rows[m + 3]
        for j in range(size):
            total[j] += a * w[j] + b * x[j] + c * y[j] + d * z[j]
    for m in range(count - count % 4, count):
        a, w = weights[m], rows[m]
        for j in range(size):
            total[j] += a * w[j]


@kernel
def _polynomial(
    X: Any, derivatives: Any, factors: Any, ones: Any, work: Any, values: Any, gradients: Any
) -> None:
    tile, stack, lower, sums = work
    slope, euler = sums[0], sums[1]
    width, degree = tile.shape[1] - PADDING, factors.shape[1] + 1
    for left in range(0, len(X), width):
        size = min(width, len(X) - left)
        load_tile(X, left, size, tile)
        embed(tile, size, factors, ones, stack, lower, np.intp(0))
        for k in range(len(derivatives)):
            for j in range(size):
                euler[j] = 0.0
            for d in range(len(tile)):
                weighted_sum(derivatives[k, d], lower, size, slope)
                target = gradients[left:, k, d]
                for j in range(size):
                    euler[j] += slope[j] * tile[d, j]
                for j in range(size):
                    target[j] = slope[j]
            target = values[left:, k]
            for j in range(size):
                target[j] = euler[j] / degree


def polynomial(
    X: np.ndarray,
    coefficients: Array,
    degree: int,
    scaled: bool,
    values: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Set ``(N, k)`` ``values`` and ``(N, k, D)`` ``gradients`` from ``(M, k)`` coefficients."""
    dimension = X.shape[1]
    factors = monomials.factors(dimension, degree - 1)
    ones = monomials.scales(dimension, degree - 1, False)
    picked = to_host(coefficients)[monomials.sources(dimension, degree)].T
    derivatives = np.ascontiguousarray(
        picked * monomials.multipliers(dimension, degree, scaled).T, np.float64
    )
    width = tile_points(len(factors) + dimension)

    def span(start: int, stop: int) -> None:
        tile, lower, sums = (np.empty((n, width + PADDING)) for n in (dimension, len(factors), 2))
        work, part = (tile, np.ones((degree, width + PADDING)), lower, sums), slice(start, stop)
        _polynomial(X[part], derivatives, factors, ones, work, values[part], gradients[part])

    map_spans(span, len(X), len(X) * derivatives.size, width)
