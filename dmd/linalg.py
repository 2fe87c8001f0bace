"""Small dense algebra. LAPACK is called directly where a wrapper would cost as much as the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lapack

from gramstream.kernels.cpu import eigen
from gramstream.kernels.cpu.powers import fill_powers
from gramstream.kernels.cpu.spectrum import SINGULAR
from gramstream.kernels.threads import serial_blas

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


def leading_eigenpairs(
    gram: np.ndarray, channels: int, most: int, floor: float, vectors_too: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to ``most`` eigenvalues of a Gram matrix above ``floor``, and their vectors."""
    gram = np.ascontiguousarray(gram)
    return eigen.leading_eigenpairs(gram, len(gram), channels, most, floor, vectors_too)


def spans(gram: np.ndarray, count: int, energy: float) -> bool:
    """Tell whether `rank_above` reaches ``count``, which takes that many pivots at most."""
    if count > 64:
        return rank_above(gram, energy) >= count
    return len(eigen.cholesky(gram, len(gram), count, energy)) == count


@serial_blas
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
    if len(matrix) > 1 and np.linalg.svd(vectors, compute_uv=False)[-1] < 1e-9:
        # A trend has too few eigenvectors. A nudge the size of round-off splits its eigenvalue.
        nudge = np.cos(np.arange(matrix.size) ** 2).reshape(matrix.shape)
        values, vectors = np.linalg.eig(matrix + 16 * EPS * nudge)
    return values.astype(complex, copy=False), vectors.astype(complex, copy=False)


def solve_normal(
    matrix: np.ndarray, right: np.ndarray, guess: Callable[[], np.ndarray | None] = lambda: None
) -> np.ndarray:
    """Solve normal equations. What a singular ``matrix`` leaves open comes from ``guess()``."""
    if not len(matrix):
        return right
    factor, solution, failed = lapack.zposv(matrix, right)
    if not failed and (factor.diagonal().real ** 2 > SINGULAR * matrix.diagonal().real).all():
        return solution
    scale, start = np.sqrt(np.maximum(matrix.diagonal().real, np.finfo(float).tiny)), guess()
    cut = 1e-12
    if start is not None and right.any():
        # Terms that nearly cancel leave round-off in the residual, which must not be amplified.
        cancelling = np.linalg.norm(start * scale) / np.linalg.norm(right / scale)
        cut = float(np.clip(1e6 * EPS * cancelling, 1e-6, 1e-2)) ** 2
    scale = np.outer(scale, scale)
    inverse = np.linalg.pinv(matrix / scale, cut, hermitian=True) / scale
    return inverse @ right if start is None else start + inverse @ (right - matrix @ start)


def powers(
    eigs: np.ndarray, steps: np.ndarray, origins: Any = 0.0, scales: Any = 1.0
) -> np.ndarray:
    """Return ``scale * eig ** (steps - origin)`` on the principal branch, a row for each mode.

    A zero eigenvalue's power is 1 at step zero, and 0 at every other.
    """
    count = len(eigs)
    result = np.empty((count, len(steps)), complex)
    starts, sizes = np.full(count, origins, float), np.full(count, scales, complex)
    fill_powers(np.array(eigs, complex), np.array(steps, float), starts, sizes, result)
    return result
