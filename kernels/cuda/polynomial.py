"""Homogeneous polynomials: gradients from the monomials one degree lower, and values by Euler."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.tables import resident
from gramstream.kernels.cuda.toolkit import cuda, kernel
from gramstream.kernels.places import Array

THREADS = 128
SLOPES = 8  # partial derivatives in a thread's registers


@kernel
def derivatives_kernel(coefficients: Any, sources: Any, multipliers: Any, out: Any) -> None:
    """Set ``out[k, m, d]`` to the coefficient of lower monomial ``m`` in ``∂p_k / ∂x_d``."""
    rest = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    if rest < out.size:
        rest, d = divmod(rest, out.shape[2])
        k, m = divmod(rest, out.shape[1])
        inside = d < sources.shape[1]
        out[k, m, d] = coefficients[sources[m, d], k] * multipliers[m, d] if inside else 0.0


@kernel
def polynomial_kernel(X: Any, factors: Any, derivatives: Any, values: Any, gradients: Any) -> None:
    """Give a thread one point and one polynomial; a warp reads each coefficient together."""
    slopes = cuda.local.array(SLOPES, np.float64)
    batch, k = divmod(cuda.blockIdx.x, len(derivatives))
    point = batch * THREADS + cuda.threadIdx.x
    if point >= len(X):
        return
    euler = 0.0
    for first in range(0, X.shape[1], SLOPES):
        for e in range(SLOPES):
            slopes[e] = 0.0
        for m in range(len(factors)):
            monomial = 1.0
            for f in range(factors.shape[1]):
                monomial *= X[point, np.uint32(factors[m, f])]
            for e in range(SLOPES):
                slopes[e] += monomial * derivatives[k, m, np.uint32(first + e)]
        for e in range(SLOPES):
            if first + e < X.shape[1]:
                gradients[point, k, first + e] = slopes[e]
                euler += slopes[e] * X[point, first + e]
    values[point, k] = euler / (factors.shape[1] + 1)


def polynomial(
    queue: Queue,
    X: DeviceArray,
    coefficients: Array,
    degree: int,
    scaled: bool,
    values: DeviceArray,
    gradients: DeviceArray,
) -> None:
    """Set ``(N, k)`` ``values`` and ``(N, k, D)`` ``gradients`` from ``(M, k)`` coefficients."""
    (length, dimension), count = X.shape, values.shape[1]
    if isinstance(coefficients, np.ndarray):
        coefficients = coefficients.astype(np.float64)
    coefficients = queue.put(coefficients, use="operand")
    factors = resident(queue, monomials.factors, dimension, degree - 1)
    sources = resident(queue, monomials.sources, dimension, degree)
    multipliers = resident(queue, monomials.multipliers, dimension, degree, scaled)
    derivatives = queue.scratch((count, len(factors), -(-dimension // SLOPES) * SLOPES), np.float64)
    grid = -(-derivatives.size // THREADS)
    queue.launch(derivatives_kernel, grid, THREADS, coefficients, sources, multipliers, derivatives)
    grid = count * -(-length // THREADS)
    queue.launch(polynomial_kernel, grid, THREADS, X, factors, derivatives, values, gradients)
