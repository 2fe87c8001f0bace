"""The leading eigenpairs of a small Gram matrix, in a fifth of the time of them all."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from gramstream.kernels.cpu import tridiagonal
from gramstream.kernels.cpu.jit import brief, inline, kernel
from gramstream.kernels.cpu.lapack import IDENTITY, LEFT, LOWER, NO, ormtr, stedc, times, zhetrd


@inline
def transposed(matrix: Any) -> Any:
    """Return a C-ordered copy of ``matrix.T``."""
    result = np.empty(matrix.shape[::-1], matrix.dtype)
    for i in range(len(result)):
        for j in range(len(matrix)):
            result[i, j] = matrix[j, i]
    return result


def _reduce(matrix: Any, diagonal: Any, beside: Any, tau: Any, work: Any) -> None:
    """Do `tridiagonal.reduce`, or LAPACK's for a complex matrix."""


@overload(_reduce)
def _choose_reduce(matrix, diagonal, beside, tau, work):  # type: ignore[no-untyped-def]
    if isinstance(matrix.dtype, types.Complex):
        return lambda matrix, diagonal, beside, tau, work: zhetrd(
            LOWER, len(diagonal), matrix, len(matrix), diagonal, beside, tau, work, len(work)
        )
    return lambda matrix, diagonal, beside, tau, work: tridiagonal.reduce(
        matrix, diagonal, beside, tau
    )


@inline
def _by_tridiagonal(gram: Any, size: int, most: int, floor: float, vectors_too: bool) -> Any:
    trace = 0.0
    for i in range(size):
        trace += gram[i, i].real
    if not trace > floor or most < 1:
        return np.empty(0), np.empty((size, 0), gram.dtype)
    pitch, unit = size + -size % 4, 1 / trace
    packed = np.zeros((pitch, pitch), gram.dtype)
    for i in range(size):
        for j in range(size):
            packed[i, j] = gram[i, j].conjugate() * unit
    diagonal, beside, tau = np.empty(size), np.zeros(size), np.empty(size, gram.dtype)
    work, whole = np.empty(size * (size + 80) + 1), np.empty(5 * size + 3, np.int32)
    blocked = len(work) // 2 if size > 200 else size  # blocking pays only for large matrices
    _reduce(packed, diagonal, beside, tau, work[:blocked])

    count = min(most, size - tridiagonal.count_below(diagonal, beside, floor / trace))
    values = diagonal
    few = 0 < count <= size // 3
    rising = np.empty((count * vectors_too, size))
    if few:
        values = tridiagonal.largest(diagonal, beside, count)
        few = not vectors_too or tridiagonal.eigenvectors(diagonal, beside, values, rising)
        values = values[:count]
    if not few:
        rising, values, job = np.empty((size, size)), diagonal, IDENTITY if vectors_too else NO
        if stedc(job, size, diagonal, beside, rising, size, work, len(work), whole, len(whole)):
            raise ValueError("the Gram matrix's eigenvalues did not converge")

    squares, vectors = np.empty(count), np.empty((count * vectors_too, size), gram.dtype)
    for k in range(count):
        squares[k] = max(values[len(values) - 1 - k] * trace, floor)
        for i in range(size * vectors_too):
            vectors[k, i] = rising[len(values) - 1 - k, i]
    ormtr(LEFT, LOWER, NO, size, len(vectors), packed, pitch, tau, vectors, size, work, blocked)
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
