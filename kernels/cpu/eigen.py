"""The leading eigenpairs of a small real Gram matrix, in a third of the time of them all."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.lapack import dormtr, dstedc, dstein, dsytrd, ref

_LOWER = _LEFT = ord("L")
_PLAIN, _FRESH = ord("N"), ord("I")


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
def _by_tridiagonal(gram: Any, size: int, most: int, floor: float) -> Any:
    trace = 0.0
    for i in range(size):
        trace += gram[i, i]
    if not trace > floor or most < 1:
        return np.empty(0), np.empty((0, size))
    packed = np.empty((size, size))
    for i in range(size):
        for j in range(size):
            packed[i, j] = gram[i, j] / trace
    diagonal, beside, tau = np.empty(size), np.zeros(size), np.empty(size)
    work, whole = np.empty(size * (size + 40) + 1), np.empty(8 * size + 4, np.int32)
    n, status = ref(size), np.zeros(1, np.int32)
    blocked = ref(len(work) if size > 200 else size)  # blocking pays only for large matrices
    dsytrd(
        ref(_LOWER), n, packed.ctypes, n, diagonal.ctypes, beside.ctypes, tau.ctypes,
        work.ctypes, blocked, status.ctypes,
    )  # fmt: skip

    lanes = (min(most, size // 4) + 15) // 16 * 16 + 16 * (size < 4)
    points, pivots, counts = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    points[0] = floor / trace
    _count_below(diagonal, beside, points[:1], pivots, counts)
    count = min(most, size - int(counts[0]))
    few = count <= min(lanes, size // 3)
    if few and count:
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
        dstein(
            n, diagonal.ctypes, beside.ctypes, ref(count), values.ctypes, whole.ctypes,
            whole[size:].ctypes, rising.ctypes, n, work.ctypes, whole[2 * size :].ctypes,
            whole[3 * size :].ctypes, status.ctypes,
        )  # fmt: skip
    if not (few and count) or status[0]:
        rising, values = np.empty((size, size)), diagonal
        dstedc(
            ref(_FRESH), n, diagonal.ctypes, beside.ctypes, rising.ctypes, n, work.ctypes,
            ref(len(work)), whole.ctypes, ref(len(whole)), status.ctypes,
        )  # fmt: skip
        if status[0]:
            raise ValueError("the Gram matrix's eigenvalues did not converge")

    squares, vectors = np.empty(count), np.empty((count, size))
    for k in range(count):
        squares[k] = max(values[len(values) - 1 - k] * trace, floor)
        for i in range(size):
            vectors[k, i] = rising[len(values) - 1 - k, i]
    dormtr(
        ref(_LEFT), ref(_LOWER), ref(_PLAIN), n, ref(count), packed.ctypes, n, tau.ctypes,
        vectors.ctypes, n, work.ctypes, blocked, status.ctypes,
    )  # fmt: skip
    return squares, vectors


@inline
def _cholesky(gram: Any, size: int, most: int, floor: float) -> Any:
    """Return up to ``most`` rows ``R`` with ``RᵀR = gram`` to within ``floor``, by pivoting."""
    rows, left = np.empty((most, size)), np.empty(size)
    for i in range(size):
        left[i] = gram[i, i]
    for k in range(most):
        pivot, row = 0, rows[k]
        for i in range(size):
            pivot = i if left[i] > left[pivot] else pivot
        if not left[pivot] > floor / size:
            return rows[:k]
        scale = left[pivot] ** -0.5
        for i in range(size):
            row[i] = gram[pivot, i] * scale
        for j in range(k):
            share, earlier = rows[j, pivot] * scale, rows[j]
            for i in range(size):
                row[i] -= share * earlier[i]
        for i in range(size):
            left[i] -= row[i] ** 2
    return rows


@inline
def times_transposed(a: Any, b: Any, shift: int) -> Any:
    """Return ``a @ b[:, shift:].T``, over as many columns as ``a`` has."""
    result = np.empty((len(a), len(b)))
    for j in range(len(b)):
        right = b[j, shift:]
        for i in range(len(a)):
            left, total = a[i], 0.0
            for k in range(len(left)):
                total += left[k] * right[k]
            result[i, j] = total
    return result


@kernel
def leading_eigenpairs(gram: Any, size: int, channels: int, most: int, floor: float) -> Any:
    """Return up to ``most`` eigenvalues above ``floor``, falling, and their vectors as rows.

    The matrix is the first ``size`` rows and columns of ``gram``, and its rank is at most
    ``channels``. Where that is small, so is the eigenproblem of its factor.
    """
    factored, factor = 2 * channels <= size, gram
    if factored:
        factor = _cholesky(gram, size, channels, floor)
        gram, size = times_transposed(factor, factor, 0), len(factor)
    squares, vectors = _by_tridiagonal(gram, size, min(most, size), floor)
    if not factored:
        return squares, vectors
    lifted = np.zeros((len(squares), factor.shape[1]))
    for k in range(len(squares)):
        for j in range(size):
            share, row, target = vectors[k, j] / np.sqrt(squares[k]), factor[j], lifted[k]
            for i in range(len(row)):
                target[i] += share * row[i]
    return squares, lifted
