"""The leading eigenpairs of a small Gram matrix, in a third of the time of them all."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import brief, inline, kernel
from gramstream.kernels.cpu.lapack import (
    IDENTITY,
    LEFT,
    LOWER,
    NO,
    ormtr,
    stedc,
    stein,
    sytrd,
    times,
)


@inline
def transposed(matrix: Any) -> Any:
    """Return a C-ordered copy of ``matrix.T``."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for i in range(len(result)):
        for j in range(len(matrix)):
            result[i, j] = matrix[j, i]
    return result


@inline
def _count_below(diagonal: Any, beside: Any, points: Any, pivots: Any, counts: Any) -> None:
    """Count a tridiagonal matrix's eigenvalues below each point, by Sturm's sequence."""
    for k in range(len(points)):
        pivots[k], counts[k] = 1.0, 0.0
    coupling = 0.0
    for i in range(len(diagonal)):
        entry = diagonal[i]
        for k in range(len(points)):  # all points at once hide the latency of the division
            pivots[k] = entry - points[k] - coupling / pivots[k]
            counts[k] += 1.0 if pivots[k] < 0 else 0.0
        coupling = beside[i] ** 2 + 1e-300


@inline
def _by_tridiagonal(gram: Any, size: int, most: int, floor: float, vectors_too: bool) -> Any:
    trace = 0.0
    for i in range(size):
        trace += gram[i, i].real
    if not trace > floor or most < 1:
        return np.empty(0), np.empty((size, 0), gram.dtype)
    packed, unit = np.empty((size, size), gram.dtype), 1 / trace
    for i in range(size):
        for j in range(size):
            packed[i, j] = gram[i, j].conjugate() * unit
    diagonal, beside, tau = np.empty(size), np.zeros(size), np.empty(size, gram.dtype)
    work, whole = np.empty(size * (size + 80) + 1), np.empty(8 * size + 4, np.int32)
    blocked = len(work) // 2 if size > 200 else size  # blocking pays only for large matrices
    sytrd(LOWER, size, packed, size, diagonal, beside, tau, work, blocked)

    lanes = (min(most, size // 4) + 15) // 16 * 16 + 16 * (size < 4)
    points, pivots, counts = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    points[0] = floor / trace
    _count_below(diagonal, beside, points[:1], pivots, counts)
    count = min(most, size - int(counts[0]))
    few = 0 < count <= min(lanes, size // 3)
    if few:
        # Bisection on [0, 1], then inverse iteration. Both give rising order.
        step = 0.25
        for k in range(lanes):
            points[k] = 0.5
        for _ in range(54):
            _count_below(diagonal, beside, points, pivots, counts)
            for k in range(lanes):
                points[k] += step if counts[k] <= size - count + min(k, count - 1) else -step
            step /= 2
        for i in range(size):
            whole[i], whole[size + i] = 1, size  # one unreduced block
        rising, values = np.empty((count, size)), points[:count]
        few = not vectors_too or not stein(
            size, diagonal, beside, count, values, whole, whole[size:], rising, size, work,
            whole[2 * size :], whole[3 * size :],
        )  # fmt: skip
    if not few:
        rising, values = np.empty((size, size)), diagonal
        if stedc(
            IDENTITY if vectors_too else NO,
            size,
            diagonal,
            beside,
            rising,
            size,
            work,
            len(work),
            whole,
            len(whole),
        ):
            raise ValueError("the Gram matrix's eigenvalues did not converge")

    squares, vectors = np.empty(count), np.empty((count * vectors_too, size), gram.dtype)
    for k in range(count):
        squares[k] = max(values[len(values) - 1 - k] * trace, floor)
        for i in range(size * vectors_too):
            vectors[k, i] = rising[len(values) - 1 - k, i]
    ormtr(LEFT, LOWER, NO, size, len(vectors), packed, size, tau, vectors, size, work, blocked)
    return squares, transposed(vectors)


@brief
def cholesky(gram: Any, size: int, most: int, floor: float) -> Any:
    """Return up to ``most`` rows ``R`` with ``RᴴR = gram`` by pivots above ``floor``."""
    rows, left = np.empty((most, size), gram.dtype), np.empty(size)
    for i in range(size):
        left[i] = gram[i, i].real
    for k in range(most):
        pivot, row = 0, rows[k]
        for i in range(size):
            pivot = i if left[i] > left[pivot] else pivot
        if not left[pivot] > floor:
            return rows[:k]
        scale = left[pivot] ** -0.5
        for i in range(size):
            row[i] = gram[pivot, i] * scale
        for j in range(k):
            share, earlier = rows[j, pivot].conjugate() * scale, rows[j]
            for i in range(size):
                row[i] -= share * earlier[i]
        for i in range(size):
            left[i] -= (row[i] * row[i].conjugate()).real
    return rows


@kernel
def leading_eigenpairs(
    gram: Any, size: int, channels: int, most: int, floor: float, vectors_too: bool
) -> Any:
    """Return up to ``most`` eigenvalues above ``floor``, falling, and perhaps eigenvectors.

    The matrix is the first ``size`` rows and columns of ``gram``, and its rank is at most
    ``channels``. Where that is small, so is the eigenproblem of its factor.
    """
    factored, factor = 2 * channels <= size, gram
    if factored:
        factor = cholesky(gram, size, channels, floor / size)
        if not len(factor):
            return np.empty(0), np.empty((size, 0), gram.dtype)
        columns = transposed(factor)
        gram, size = transposed(times(columns, columns, True)), len(factor)
    squares, vectors = _by_tridiagonal(gram, size, min(most, size), floor, vectors_too)
    if factored and vectors_too:
        for j in range(size):
            for k in range(len(squares)):
                vectors[j, k] *= squares[k] ** -0.5
        vectors = times(factor, vectors, True)
    return squares, vectors
