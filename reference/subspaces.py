"""Distances to subspaces, and scatter matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


def subspace_distances(X: Any, bases: Sequence[Any], offsets: Any = None) -> np.ndarray:
    """Return the ``(N, n)`` lengths of what is left after projecting onto each subspace."""
    X, columns = np.asarray(X, float), []
    for i, basis in enumerate(map(np.asarray, bases)):
        centred = X if offsets is None else X - offsets[i]
        columns.append(np.linalg.norm(centred - centred @ basis @ basis.T, axis=1))
    return np.stack(columns, axis=1)


def assign(
    X: Any, bases: Sequence[Any], offsets: Any = None, limits: Any = np.inf
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's nearest subspace, its distance, and whether it is beyond all limits."""
    distances = subspace_distances(X, bases, offsets)
    return distances.argmin(axis=1), distances.min(axis=1), ~(distances <= limits).any(axis=1)


def scatter(
    X: Any, labels: Any, n_groups: int, weights: Any = None, offsets: Any = None
) -> np.ndarray:
    """Return each group's weighted sum of ``z zᵀ``, for ``z = (x - offset, 1)``."""
    X, matrices = np.asarray(X, float), []
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, float)
    for group in range(n_groups):
        members = np.asarray(labels) == group
        centred = X[members] if offsets is None else X[members] - offsets[group]
        Z = np.column_stack([centred, np.ones(len(centred))])
        matrices.append(Z.T @ (weights[members, None] * Z))
    return np.array(matrices)
