"""The SVD of a small matrix, from the Gram matrix of its shorter side where that is as good."""

from __future__ import annotations

import numpy as np

from gramstream.dmd.linalg import EPS, adjoint, leading_eigenpairs, rank_above

#: Down to this share of the energy, a Gram matrix leaves errors below about 1e-8.
RESOLVED = 1e-8
#: Up to this shorter side, LAPACK's SVD costs less than the calls that would replace it.
SHORT = 24


def singular_values(matrix: np.ndarray, floor: float) -> np.ndarray:
    """Return the singular values above ``floor``, well enough to count them and to judge noise."""
    if min(matrix.shape) > SHORT:
        gram, seen = _short_gram(matrix)
        if seen < len(gram):
            matrix = _leading_rows(matrix, gram, seen, None, floor)
        elif (squares := np.linalg.eigvalsh(gram)[::-1])[-1] > 100 * EPS * squares[0] + floor**2:
            return np.sqrt(squares)
    values = np.linalg.svd(matrix, compute_uv=False)
    return values[values > floor]


def svd(matrix: np.ndarray, rank: int | None, floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return up to ``rank`` singular values above ``floor``, and their right vectors."""
    if min(matrix.shape) > SHORT:
        matrix = _leading_rows(matrix, *_short_gram(matrix), rank, floor)
    if len(matrix) < matrix.shape[1]:  # LAPACK is faster on the tall side
        vectors, values, _ = np.linalg.svd(adjoint(matrix), full_matrices=False)
    else:
        _, values, rows = np.linalg.svd(matrix, full_matrices=False)
        vectors = adjoint(rows)
    values = values[values > floor][:rank]
    return values, vectors[:, : len(values)]


def _short_gram(matrix: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the Gram matrix of the shorter side, and the rank that it shows."""
    gram = adjoint(matrix) @ matrix if len(matrix) > matrix.shape[1] else matrix @ adjoint(matrix)
    return gram, rank_above(gram, 16 * EPS * gram.trace().real)


def _leading_rows(
    matrix: np.ndarray, gram: np.ndarray, seen: int, rank: int | None, floor: float
) -> np.ndarray:
    """Return a few rows with the same leading SVD, or else ``matrix``.

    The Gram matrix only finds their span. Taken from ``matrix`` itself, they keep its precision.
    """
    count, energy = min(rank or seen, seen), gram.trace().real
    if not 0 < 2 * count <= len(gram):
        return matrix
    squares, basis = leading_eigenpairs(gram, seen, count, 16 * EPS * energy)
    if not len(squares):
        return matrix
    if len(squares) < (rank or count) or squares[-1] < RESOLVED * energy:
        # The weak ones come from what the strong ones leave.
        basis = basis[:, squares >= min(1e-4 * energy, squares[0])]
    if len(matrix) > matrix.shape[1]:
        basis = matrix @ basis
    basis = np.linalg.qr(basis)[0]
    rows = adjoint(basis) @ matrix
    if len(rows) == rank or np.linalg.norm(rest := matrix - basis @ rows) <= floor:
        return rows
    rest_rank = rank and rank - len(rows)
    return np.vstack([rows, _leading_rows(rest, *_short_gram(rest), rest_rank, floor)])
