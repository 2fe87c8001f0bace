"""Motion segmentation of complete tracks, with a known number of motions."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import scipy.linalg

from gramstream.reference.polynomials import jacobian, veronese


def _unit(X: np.ndarray) -> np.ndarray:
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def motion_affinity(rows: np.ndarray, n: int) -> np.ndarray:
    """Return the geometric mean of up to 15 gradient affinities of tracks as ``rows``."""
    logs, degree = [], min(n, 3)
    vectors, s, _ = np.linalg.svd(rows, full_matrices=False)
    signal = max(np.sum(s**2 > 4 * np.median(s**2)), n + 2) if len(s) >= 16 else len(s)
    for dimension in np.unique(np.minimum(min(n, 7) + np.arange(2, 7), signal)):
        X, few = _unit(vectors[:, :dimension]), max(2, dimension - 3)
        V, J = veronese(X, degree), jacobian(X, degree)
        stacked = J.reshape(-1, V.shape[1])
        slopes = stacked.T @ stacked
        slopes += 1e-10 * np.trace(slopes) / len(slopes) * np.eye(len(slopes))
        coefficients = scipy.linalg.eigh(V.T @ V, slopes)[1]
        for count in (1, few, 3 * few):
            G = (J @ coefficients[:, :count]).transpose(0, 2, 1)
            G /= np.linalg.norm(G, axis=(1, 2), keepdims=True)
            distances = np.sum((G @ X.T) ** 2, axis=1)
            distances = distances + distances.T
            scales = np.sqrt(np.sort(distances, axis=1)[:, 12] + 1e-10)
            logs.append(np.log(np.exp(-distances / (2 * np.outer(scales, scales))) + 1e-4))
    return np.exp(np.mean(logs, axis=0))


def _kmeans(vectors: np.ndarray) -> np.ndarray:
    points, n = _unit(vectors), vectors.shape[1]
    centres = points[scipy.linalg.qr(vectors.T, pivoting=True)[2][:n]]
    for _ in range(20):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[labels == k].mean(axis=0) for k in range(n)])
    return labels


def _spread(Z: np.ndarray, noise: float) -> np.ndarray:
    return Z.T @ Z / len(Z) + noise * np.eye(Z.shape[1])


def _refine(Z: np.ndarray, labels: np.ndarray, noise: float) -> np.ndarray:
    """Give each track the group that makes it likeliest, by a leave-one-out Student density."""
    count = labels.max() + 1
    for _ in range(5):
        costs = []
        for k in range(count):
            spread, mine = _spread(Z[labels == k], noise), labels == k
            squares = np.sum(Z @ np.linalg.inv(spread) * Z, axis=1)
            squares[mine] /= np.maximum(1 - squares[mine] / mine.sum(), 1e-9)
            costs.append(np.linalg.slogdet(spread)[1] + (Z.shape[1] + 5) * np.log1p(squares / 5))
        moved = np.argmin(costs, axis=0)
        if (moved == labels).all() or min(
            np.bincount(g, None, count).min() for g in (moved, labels)
        ) < 5:
            break
        labels = moved
    return labels


def segment_motion(tracks: Any, n_motions: int) -> np.ndarray:
    """Cluster spectrally; without a clear gap, make one group too many and join the closest two."""
    n, rows = n_motions, np.asarray(tracks, float).reshape(len(tracks), -1)
    U, s, _ = np.linalg.svd(rows, full_matrices=False)
    Z, noise = (U * s)[:, : 4 * n + 4], s[4 * n] ** 2 / len(rows)
    affinity = motion_affinity(rows, n)
    degrees = affinity.sum(axis=1)
    cuts, vectors = np.linalg.eigh(np.eye(len(U)) - affinity / np.sqrt(np.outer(degrees, degrees)))
    if cuts[n] > 4 * cuts[n - 1]:
        return _refine(Z, _kmeans(vectors[:, :n]), noise)
    labels = _refine(Z, _kmeans(vectors[:, : n + 1]), noise)

    def bhattacharyya(pair: tuple[int, ...]) -> float:
        A, B = (_spread(Z[labels == k], 0.3 * noise) for k in pair)
        joint, first, second = np.linalg.slogdet([(A + B) / 2, A, B])[1]
        return float(joint - (first + second) / 2)

    a, b = min(itertools.combinations(range(n + 1), 2), key=bhattacharyya)
    return _refine(Z, np.unique(np.where(labels == b, a, labels), return_inverse=True)[1], noise)
