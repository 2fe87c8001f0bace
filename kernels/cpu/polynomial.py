"""Homogeneous polynomials: gradients from the monomials one degree lower, and values by Euler."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.points import embed, load_tile
from gramstream.kernels.cpu.registers import STEP, SUM_BYTES, add_multiples, run_at
from gramstream.kernels.cpu.tiles import aligned
from gramstream.kernels.places import Array, to_host
from gramstream.kernels.threads import map_spans

CHUNK = 32  # lower monomials that are held at a time


@kernel
def _derivatives(coefficients: Any, sources: Any, multipliers: Any) -> Any:
    """Return the lower monomials' weights, by fours, in each derivative of each polynomial."""
    (lower, dimension), count = sources.shape, coefficients.shape[1]
    fours = np.zeros((-(-lower // 4), count * dimension, 4))
    for m in range(lower):
        for k in range(count):
            for d in range(dimension):
                weight = coefficients[sources[m, d], k] * multipliers[m, d]
                fours[m // 4, k * dimension + d, m % 4] = weight
    return fours


@kernel
def _polynomial(
    X: Any, fours: Any, factors: Any, ones: Any, width: int, values: Any, gradients: Any
) -> None:
    dimension, degree = X.shape[1], factors.shape[1] + 1
    tile, stack = aligned(dimension, width, np.float64), aligned(degree, width, np.float64)
    lower, slopes = (
        aligned(CHUNK, width, np.float64),
        aligned(fours.shape[1] + 1, width, np.float64),
    )
    stack[0] = 1.0
    for left in range(0, len(X), width):
        size, cells = min(width, len(X) - left), run_at(slopes, 0, 0)
        load_tile(X, left, size, tile)
        for j in range(slopes.size):
            cells[j] = 0.0
        for first in range(0, len(factors), CHUNK):
            chunk = factors[first : first + CHUNK]
            embed(tile, size, chunk, ones, stack, lower, np.intp(0))
            for m in range(0, len(chunk), 4):
                four, weights = (m, m + 1, m + 2, m + 3), fours[(first + m) // 4]
                add_multiples(lower, four, 0, weights, slopes, size, (), len(chunk) - m)
        for k in range(values.shape[1]):
            euler = run_at(lower, 0, 0)
            for j in range(size):
                euler[j] = 0.0
            for d in range(dimension):
                slope, x = run_at(slopes, k * dimension + d, 0), run_at(tile, d, 0)
                for j in range(size):
                    euler[j] += slope[j] * x[j]
                for j in range(size):
                    gradients[np.uintp(left + j), k, d] = slope[j]
            for j in range(size):
                values[np.uintp(left + j), k] = euler[j] / degree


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
    tables = monomials.sources(dimension, degree), monomials.multipliers(dimension, degree, scaled)
    fours = _derivatives(np.array(to_host(coefficients), np.float64, order="C"), *tables)
    width = min(max(SUM_BYTES // (8 * fours.shape[1] * 2 * STEP), 1), 10) * 2 * STEP

    def span(start: int, stop: int) -> None:
        part = slice(start, stop)
        _polynomial(X[part], fours, factors, ones, width, values[part], gradients[part])

    map_spans(span, len(X), len(X) * fours.size, width, 16)
