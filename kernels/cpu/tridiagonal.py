"""Steps of a small symmetric eigenproblem, where LAPACK spends most of its time on calls.

A tridiagonal matrix is its ``diagonal`` and the entries ``beside`` it, with eigenvalues in [0, 1].
Its recurrences run for many eigenvalues at once, which hides the latency of their divisions.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline
from gramstream.kernels.cpu.registers import update_and_multiply

#: Eigenvalues come in multiples of this many, which fill the vectorised loops.
LANES = 16


@inline
def reduce(matrix: Any, diagonal: Any, beside: Any, tau: Any) -> None:
    """Do LAPACK's ``dsytrd`` on the upper rows, which zeros pad to a multiple of four.

    One pass applies a reflection, and multiplies by the next one's vector.
    """
    size, vectors = len(diagonal), np.zeros((4, len(matrix)))
    v, w, u, product = vectors[0], vectors[1], vectors[2], vectors[3]
    for k in range(size):
        row, v_k, w_k, squares = matrix[k], v[k], w[k], 0.0
        diagonal[k] = row[k] - 2 * v_k * w_k
        if k == size - 1:
            break
        rest = range(np.uintp(k + 2), np.uintp(size))
        for j in rest:
            u[j] = row[j] - v_k * w[j] - w_k * v[j]
            squares += u[j] * u[j]
        first, factor, scale = row[k + 1] - v_k * w[k + 1] - w_k * v[k + 1], 0.0, 0.0
        beside[k] = first
        if squares > 1e-280:
            beside[k] = -np.copysign(np.sqrt(first * first + squares), first)
            factor, scale = 1 - first / beside[k], 1 / (first - beside[k])
        for j in rest:
            row[j] = u[j] = u[j] * scale
        tau[k], v[k], w[k], u[k], u[k + 1] = factor, 0.0, 0.0, 0.0, 1.0
        for top in range((k + 1) // 4 * 4, size, 4):
            update_and_multiply(matrix, top, vectors)
        along, rest = 0.0, range(np.uintp(k + 1), np.uintp(size))
        for j in rest:
            along += u[j] * product[j]
        for j in rest:
            v[j], w[j] = u[j], factor * (product[j] - 0.5 * factor * along * u[j])
            product[j] = 0.0


@inline
def _sturm(diagonal: Any, beside: Any, points: Any, pivots: Any, counts: Any) -> None:
    """Count the eigenvalues below each point."""
    for k in range(len(points)):
        pivots[k], counts[k] = 1.0, 0.0
    coupling = 0.0
    for i in range(len(diagonal)):
        entry = diagonal[i]
        for k in range(len(points)):
            pivots[k] = entry - points[k] - coupling / pivots[k]
            counts[k] += 1.0 if pivots[k] < 0 else 0.0
        coupling = beside[i] ** 2 + 1e-300


@inline
def count_below(diagonal: Any, beside: Any, point: float) -> int:
    """Return the number of eigenvalues below ``point``."""
    work = np.full(3, point)
    _sturm(diagonal, beside, work[:1], work[1:], work[2:])
    return int(work[2])


@inline
def largest(diagonal: Any, beside: Any, count: int) -> Any:
    """Return the ``count`` largest eigenvalues, rising, and then copies up to whole `LANES`."""
    lanes, step = count + -count % LANES, 0.25
    points, pivots, counts = np.full(lanes, 0.5), np.empty(lanes), np.empty(lanes)
    for _ in range(54):  # bisection on [0, 1]
        _sturm(diagonal, beside, points, pivots, counts)
        for k in range(lanes):
            points[k] += step if counts[k] <= len(diagonal) - max(count - k, 1) else -step
        step /= 2
    return points


@inline
def eigenvectors(diagonal: Any, beside: Any, values: Any, rows: Any) -> bool:
    """Set ``rows`` to the vectors of the first ``values``, unless some are too close to part.

    Each comes from the factorisations from both ends, joined where they agree best.
    """
    size = len(diagonal)
    pivots = np.empty((2, size, len(values)))
    for end in range(2):
        for step in range(size):
            i = size - 1 - step if end else step
            coupling = beside[i - 1 + end] ** 2 if step else 0.0
            now, last = pivots[end, i], pivots[end, i - 1 + 2 * end] if step else values
            for k in range(len(values)):
                pivot = diagonal[i] - values[k] - (coupling / last[k] if step else 0.0)
                now[k] = pivot if abs(pivot) > 1e-30 else 1e-30
    for k in range(len(rows) - 1, -1, -1):
        row, twist, least = rows[k], 0, np.inf
        for i in range(size):
            miss = abs(pivots[0, i, k] + pivots[1, i, k] - (diagonal[i] - values[k]))
            if miss < least:
                twist, least = i, miss
        row[twist] = 1.0
        for i in range(twist - 1, -1, -1):
            row[i] = -(beside[i] / pivots[0, i, k]) * row[i + 1]
        for i in range(twist + 1, size):
            row[i] = -(beside[i - 1] / pivots[1, i, k]) * row[i - 1]
        whole = _dot(row, row)
        for other in range(k + 1, len(rows)):
            along = _dot(row, rows[other])
            for i in range(size):
                row[i] -= along * rows[other, i]
        left = _dot(row, row)
        if not (0.9 * whole < left < 1e100 and least**2 < size * 1e-30 * whole):
            return False
        for i in range(size):
            row[i] *= 1 / np.sqrt(left)
    return True


@inline
def _dot(a: Any, b: Any) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
