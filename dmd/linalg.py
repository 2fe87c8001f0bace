"""Small dense algebra. LAPACK is called directly where a wrapper would cost as much as the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

EPS = float(np.finfo(np.float64).eps)
#: Columns of a matrix: a slice where they are evenly spaced, which is faster.
Index: TypeAlias = slice | np.ndarray


def adjoint(matrix: np.ndarray) -> np.ndarray:
    return matrix.conj().T if matrix.dtype.kind == "c" else matrix.T


def embed(rows: np.ndarray, index: Index, length: int) -> np.ndarray:
    """Return ``length`` rows that hold ``rows`` at ``index``, and zeros elsewhere."""
    result = np.zeros((length, rows.shape[1]), rows.dtype)
    result[index] = rows
    return result


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return ``a @ b``, without converting a real ``a`` when ``b`` is complex."""
    if a.dtype.kind == "c" or b.dtype.kind != "c":
        return a @ b
    return (a @ np.ascontiguousarray(b).view(np.float64)).view(np.complex128)


def leading_eigenpairs(gram: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``count`` largest eigenvalues of a Gram matrix, falling, and their vectors."""
    size, scale = len(gram), gram.trace().real
    if 4 * count <= size and count and scale > 0:
        # Inverse iteration on the tridiagonal form finds a few vectors in half of eigh's time.
        real = gram.dtype.kind != "c"
        reduce, expand = (lapack.dsytrd, lapack.dormqr) if real else (lapack.zhetrd, lapack.zunmqr)
        blocked = max(size // 256 * 32 * size, size)
        packed, diagonal, beside, tau, _ = reduce(gram / scale, 1, blocked, overwrite_a=True)
        values = lapack.dsterf(diagonal, beside)[0][-count:]
        one_block = np.ones(size, np.int32)
        vectors, failed = lapack.dstein(diagonal, beside, values, one_block, one_block * size)
        if not failed:
            vectors = vectors.astype(gram.dtype, copy=False)
            vectors[1:] = expand("L", "N", packed[1:, :-1], tau, vectors[1:], count)[0]
            return values[::-1] * scale, vectors[:, ::-1]
    values, vectors = np.linalg.eigh(gram)
    return values[::-1][:count], vectors[:, ::-1][:, :count]


def rank_above(gram: np.ndarray, energy: float) -> int:
    """Return roughly how many eigenvalues exceed ``energy``, by pivoted Cholesky."""
    if gram.diagonal().real.max() <= energy:
        return 0
    return int((lapack.zpstrf if gram.dtype.kind == "c" else lapack.dpstrf)(gram, energy)[2])


def eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the complex eigenvalues and unit vectors of a square matrix.

    A real matrix's conjugate pairs are adjacent, with the positive imaginary part first.
    """
    values, vectors = np.linalg.eig(matrix)
    return values.astype(complex, copy=False), vectors.astype(complex, copy=False)


def solve_normal(
    matrix: np.ndarray, right: np.ndarray, guess: Callable[[], np.ndarray | None] = lambda: None
) -> np.ndarray:
    """Solve normal equations. What a singular ``matrix`` leaves open comes from ``guess()``."""
    if not len(matrix):
        return right
    factor, solution, failed = lapack.zposv(matrix, right)
    if not failed and (factor.diagonal().real ** 2 > 1e-10 * matrix.diagonal().real).all():
        return solution
    scale = np.sqrt(np.maximum(matrix.diagonal().real, np.finfo(float).tiny))
    scale = np.outer(scale, scale)
    inverse = np.linalg.pinv(matrix / scale, 1e-12, hermitian=True) / scale
    start = guess()
    return inverse @ right if start is None else start + inverse @ (right - matrix @ start)


def powers(eigs: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return ``eigs[:, None] ** steps`` on the principal branch.

    A zero eigenvalue gives 1 at step zero, and 0 at every other.
    """
    zero = eigs == 0
    with np.errstate(over="ignore", invalid="ignore"):
        if not zero.any():
            return np.exp(np.log(eigs)[:, None] * steps)
        result = np.exp(np.log(np.where(zero, 1, eigs))[:, None] * steps)
    return np.where(zero[:, None], steps == 0, result)
