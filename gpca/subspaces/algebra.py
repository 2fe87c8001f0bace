"""Polynomials that vanish on a union of subspaces, and the normals that their gradients give.

Points are the rows of a host array. Coefficients belong to the unscaled `veronese` map.
"""

from __future__ import annotations

import numpy as np
import scipy.linalg

from gramstream.kernels import monomials
from gramstream.kernels.polynomials import polynomial, veronese_gram
from gramstream.kernels.rowkeys import directions

TINY = np.finfo(float).tiny
#: Added to the gradients' Gram matrix, which is singular on clean low-dimensional subspaces.
RIDGE = 1e-10


def unit_rows(X: np.ndarray) -> np.ndarray:
    """Return ``X`` scaled to unit length along its last axis; zeros stay zero."""
    return X / np.sqrt(np.einsum("...i,...i", X, X) + TINY)[..., None]


def complement(columns: np.ndarray) -> np.ndarray:
    """Return orthonormal columns across the given ones."""
    return np.linalg.qr(columns, "complete")[0][:, columns.shape[1] :]


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the falling squared singular values, and the right singular vectors as columns."""
    wide = points.shape[1] > len(points)
    energies, vectors = np.linalg.eigh(points @ points.T if wide else points.T @ points)
    energies, vectors = energies[::-1].clip(0), vectors[:, ::-1]
    return energies, unit_rows(vectors.T @ points).T if wide else vectors


def row_keys(rows: np.ndarray) -> np.ndarray:
    """Return numbers that give the rows an order of their own, and that copies share."""
    return (rows * directions(rows.shape[1])[0]).sum(axis=1)


def quantile(values: np.ndarray, share: float) -> float:
    """Return NumPy's quantile of a vector without NaN, in a tenth of its time if it is short."""
    below, part = divmod(share * (len(values) - 1), 1)
    low, *high = np.sort(values)[int(below) :][:2].tolist()
    return low + part * (high[0] - low) if part else low


def median(values: np.ndarray) -> float:
    return quantile(values, 0.5)


def gradient_gram(lower: np.ndarray, dimension: int, degree: int) -> np.ndarray:
    """Return ``Σ J Jᵀ`` for the Jacobians ``J`` of the Veronese map, from the next lower Gram."""
    count = monomials.monomial_count(dimension, degree)
    sources = monomials.sources(dimension, degree).T
    powers = monomials.multipliers(dimension, degree, False).T
    cells = sources[:, :, None] * count + sources[:, None]
    terms = powers[:, :, None] * powers[:, None] * lower
    return np.bincount(cells.ravel(), terms.ravel(), count**2).reshape(count, count)


def vanishing_polynomials(
    X: np.ndarray, degree: int, count: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the misfits and ``(M, count)`` coefficients of the polynomials that fit ``X`` best.

    A misfit is ``Σ p² / Σ ‖∇p‖²``, about the mean squared distance from the zero set.
    """
    values = veronese_gram(X, degree, weights)
    if degree > 1:
        lower = veronese_gram(X, degree - 1, weights)
    else:
        lower = np.array([[len(X) if weights is None else weights.sum()]], float)
    slopes = gradient_gram(lower, X.shape[1], degree)
    slopes.flat[:: len(slopes) + 1] += RIDGE * slopes.trace() / len(slopes) + TINY
    last = min(count, len(values)) - 1
    return scipy.linalg.eigh(values, slopes, subset_by_index=(0, last), check_finite=False)


def differentiate(X: np.ndarray, n: int, dims: list[int] | None = None) -> list[np.ndarray]:
    """Return bases of ``n`` subspaces through unit points, by polynomial differentiation.

    The widest gap in the misfits gives the number of polynomials. The gradients at one point near
    each subspace span its normals, and their rank gives its dimension, among ``dims`` if given.
    """
    dimension, delta = X.shape[1], 0.01
    misfits, coefficients = vanishing_polynomials(X, n, monomials.monomial_count(dimension, n))
    # The polynomials that cannot vanish are at least those of one line for each subspace.
    misfits = misfits[: max(len(misfits) - n + 1, 2)].clip(0)
    count = 1 if dims == [dimension - 1] * n else _widest_gap(misfits + 1e-5)
    values, gradients = polynomial(X, coefficients[:, :count], n)
    slopes = np.einsum("nkd,nkd->n", gradients, gradients)
    distances = np.sqrt(np.einsum("nk,nk->n", values, values) / (slopes + TINY))
    distances[slopes < 0.1 * median(slopes)] = np.inf  # where subspaces meet
    left, found, bases = list(dims or []), np.ones(len(X)), []
    for _ in range(n):
        chosen = np.argmin((distances + delta) / (found + delta))
        energies, vectors = np.linalg.eigh(gradients[chosen].T @ gradients[chosen])
        gaps = np.diff(np.log(energies.clip(0) + 1e-4 * energies[-1] + TINY))
        d = max(left or range(1, dimension), key=lambda d: gaps[d - 1])
        if left:
            left.remove(d)
        bases.append(vectors[:, :d])
        found = found * np.linalg.norm(X @ vectors[:, d:], axis=1)
    return bases


def _widest_gap(rising: np.ndarray) -> int:
    return int(np.argmax(rising[1:] / rising[:-1])) + 1


def hyperplane_distances(X: np.ndarray, n: int) -> np.ndarray:
    """Return ``(n, N)`` squared distances of unit points from a hyperplane around each subspace.

    Unlike `differentiate`, this resists outliers: the polynomial is refitted with small weights
    on far points, and normals are chosen among its gradients by how many points they explain.
    """
    weights = None
    for _ in range(4):
        values, gradients = polynomial(X, vanishing_polynomials(X, n, 1, weights)[1][:, 0], n)
        slopes = np.einsum("nd,nd->n", gradients, gradients)
        squares = values**2 / (slopes + 1e-100)
        noise = median(squares) + 1e-12
        weights = (1 + squares / (2 * noise)) ** -2 / (slopes + median(slopes) + 1e-9)
    near = np.flatnonzero(squares <= noise)
    normals = unit_rows(gradients[near[:: len(near) // 64 + 1]])
    candidates = (normals @ X.T) ** 2
    losses, least, chosen = np.log(candidates + max(noise, 1e-4)), np.zeros(len(X)), []
    for _ in range(n):
        chosen.append(np.minimum(losses, least).sum(axis=1).argmin())
        least = np.minimum(least, losses[chosen[-1]])
    return candidates[chosen]


def gradient_affinity(X: np.ndarray, n: int) -> np.ndarray:
    """Return spectral GPCA's affinity: squared cosines between one polynomial's gradients."""
    coefficients = scipy.linalg.eigh(veronese_gram(X, n), subset_by_index=(0, 0))[1][:, 0]
    normals = unit_rows(polynomial(X, coefficients, n)[1])
    return (normals @ normals.T) ** 2
