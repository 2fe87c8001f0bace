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
EACH = 4  # points in a thread, which share its reads of the tables
SLOPES = 8  # partial derivatives of each in its registers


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
    """Give a thread `EACH` points and one polynomial; a warp reads each coefficient together."""
    slopes = cuda.local.array((EACH, SLOPES), np.float64)
    terms, euler = cuda.local.array(EACH, np.float64), cuda.local.array(EACH, np.float64)
    points = cuda.local.array(EACH, np.uint64)
    batch, k = divmod(np.uint32(cuda.blockIdx.x), np.uint32(len(derivatives)))
    start = np.int64(batch) * EACH * THREADS + cuda.threadIdx.x
    for p in range(EACH):
        points[p], euler[p] = min(start + p * THREADS, len(X) - 1), 0.0
    for first in range(0, X.shape[1], SLOPES):
        for p in range(EACH):
            for e in range(SLOPES):
                slopes[p, e] = 0.0
        for m in range(len(factors)):
            for p in range(EACH):
                terms[p] = 1.0
            for f in range(factors.shape[1]):
                d = np.uint32(factors[np.uint32(m), np.uint32(f)])
                for p in range(EACH):
                    terms[p] *= X[points[p], d]
            for e in range(SLOPES):
                weight = derivatives[k, np.uint32(m), np.uint64(first + e)]
                for p in range(EACH):
                    slopes[p, e] += terms[p] * weight
        for p in range(EACH):
            for e in range(SLOPES):
                if first + e < X.shape[1] and start + p * THREADS < len(X):
                    gradients[points[p], k, np.uint64(first + e)] = slopes[p, e]
                    euler[p] += slopes[p, e] * X[points[p], np.uint64(first + e)]
    for p in range(EACH):
        if start + p * THREADS < len(X):
            values[points[p], k] = euler[p] / (factors.shape[1] + 1)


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
    grid = count * -(-length // (EACH * THREADS))
    queue.launch(polynomial_kernel, grid, THREADS, X, factors, derivatives, values, gradients)
