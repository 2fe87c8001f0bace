"""Spectral clustering of a bounded sample, without random choices."""

from __future__ import annotations

import numpy as np
import scipy.linalg
from scipy.cluster.vq import vq
from scipy.sparse.linalg import ArpackError, eigsh

from gramstream.gpca.subspaces.algebra import TINY, unit_rows
from gramstream.kernels.cpu.affinity import add_powers

DENSE_POINTS = 120  # up to which LAPACK beats Lanczos


def embedding(affinity: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the ``count`` largest eigenvalues of the normalised affinity, and their vectors."""
    size = len(affinity)
    count, scale = min(count, size), (affinity.sum(axis=1) + TINY) ** -0.5
    normalised = affinity * scale
    normalised *= scale[:, None]
    if size > max(DENSE_POINTS, 8 * count):
        try:
            start = np.cos(np.arange(size) ** 2.0)
            values, vectors = eigsh(normalised, count, which="LA", v0=start, tol=1e-7, maxiter=40)
            return values[::-1], vectors[:, ::-1]
        except ArpackError:  # many eigenvalues lie near one, or all are zero
            pass
    values, vectors = scipy.linalg.eigh(normalised, subset_by_index=(size - count, size - 1))
    return values[::-1], vectors[:, ::-1]


def partial_embedding(affinity: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `embedding` of an affinity in which zero means that a pair was not compared.

    A cut is weighed against the pairs across it that were compared, so that a lack of comparisons
    does not pass for a lack of affinity. Without zeros, the result is that of `embedding`.
    """
    degrees = affinity.sum(axis=1)
    compared = (affinity > 0) * degrees
    compared *= (degrees / np.sqrt(compared.sum(axis=1)))[:, None] / np.sqrt(compared.sum(axis=1))
    weights = np.diag(compared.sum(axis=1) + 1e-4 * degrees) - compared
    weights += np.outer(degrees, degrees / degrees.sum())
    last = min(count, len(affinity)) - 1
    cuts, vectors = scipy.linalg.eigh(
        np.diag(degrees) - affinity, weights, subset_by_index=(0, last)
    )
    vectors *= np.sqrt(degrees)[:, None]
    return 1 - cuts, unit_rows(vectors.T).T


def cut(vectors: np.ndarray) -> np.ndarray:
    """Return one group for each column of an `embedding`: k-means from a pivoted QR's rows."""
    points, count = unit_rows(vectors), vectors.shape[1]
    pivots = scipy.linalg.qr(vectors.T, mode="r", pivoting=True)[1][:count]
    labels = vq(points, points[pivots], check_finite=False)[0]
    for _ in range(50):
        members = labels == np.arange(count)[:, None]
        centres = members @ points / members.sum(axis=1).clip(1)[:, None]
        before, labels = labels, vq(points, centres, check_finite=False)[0]
        if np.array_equal(before, labels):
            break
    return labels.astype(np.intp)


def shape_affinity(vectors: np.ndarray, energies: np.ndarray, ranks: list[int]) -> np.ndarray:
    """Return the affinity of points whose left singular ``vectors`` have these ``energies``.

    For independent subspaces, whitened points of different groups are orthogonal. Real spectra
    have no sharp rank, so the whitening fades out around each of ``ranks``, and the results add.
    """
    total = np.zeros((len(vectors),) * 2)
    for rank in ranks:
        level = energies[min(rank, len(energies) - 1)]
        whitened = unit_rows(vectors * np.sqrt(energies / (energies + level)))
        add_powers(whitened @ whitened.T, total)
    return total
