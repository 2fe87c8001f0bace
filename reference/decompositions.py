"""SVD and DMD by the textbook, on the snapshots themselves, one a column."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class DMDResult(NamedTuple):
    """Unit modes with their eigenvalues, by falling amplitude."""

    eigs: np.ndarray
    modes: np.ndarray
    amplitudes: np.ndarray
    residuals: np.ndarray
    singular_values: np.ndarray
    reconstructed_data: np.ndarray


def _prepare(
    X: ArrayLike, weights: ArrayLike | None, center: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centred and weighted snapshots, their mean, and the roots of the weights."""
    data = np.atleast_2d(X).astype(complex if np.iscomplexobj(X) else float)
    mean = data.mean(axis=1, keepdims=True) * center
    root = np.sqrt(np.ones(len(data)) if weights is None else np.asarray(weights))[:, None]
    return (data - mean) * root, mean, root


def svd(
    X: ArrayLike, rank: int, *, weights: ArrayLike | None = None, center: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``U``, ``s`` and ``V``; ``U`` is orthonormal under the weights."""
    data, _, root = _prepare(X, weights, center)
    U, s, Vh = np.linalg.svd(data, full_matrices=False)
    return U[:, :rank] / root, s[:rank], Vh[:rank].conj().T


def dmd(
    X: ArrayLike,
    rank: int,
    *,
    delays: int = 1,
    exact: bool = True,
    amplitude_method: str = "window",
    tls: bool = False,
    weights: ArrayLike | None = None,
    center: bool = False,
    steps: ArrayLike | None = None,
) -> DMDResult:
    """Return the DMD of rank ``rank``. ``steps`` numbers the snapshots if some were dropped."""
    data, mean, root = _prepare(X, weights, center)
    channels, length = data.shape
    step = np.arange(length) if steps is None else np.asarray(steps)
    starts = [k for k in range(length - delays) if step[k + delays] - step[k] == delays]
    X1 = np.array([data[:, k : k + delays].T.ravel() for k in starts]).T
    X2 = np.array([data[:, k + 1 : k + 1 + delays].T.ravel() for k in starts]).T
    first = X1[:, 0]
    if tls:
        joint = svd(np.vstack([X1, X2]), rank)[2]
        X1, X2 = X1 @ joint @ joint.conj().T, X2 @ joint @ joint.conj().T

    U, s, V = svd(X1, rank)
    image = X2 @ V / s
    eigs, W = np.linalg.eig(U.conj().T @ image)
    eigs = eigs.astype(complex)
    residuals = np.linalg.norm(image @ W - U @ W * eigs, axis=0)
    stacked = image @ W if exact else U @ W
    modes, waves = stacked[:channels], eigs[:, None] ** (step - step[0])

    if amplitude_method == "window":
        terms = np.array(
            [np.outer(mode, wave).ravel() for mode, wave in zip(modes.T, waves, strict=True)]
        )
        amplitudes = np.linalg.lstsq(terms.T, data.ravel())[0]
    elif amplitude_method == "first":
        amplitudes = np.linalg.lstsq(stacked, first)[0]
    else:
        amplitudes = np.linalg.solve(W * eigs if exact else W, U.conj().T @ first)
    parts = modes * amplitudes
    sizes = np.linalg.norm(parts, axis=0)
    rebuilt = parts @ waves / root + mean
    order = np.lexsort((-eigs.imag, -np.round(sizes / sizes.max(), 9)))
    return DMDResult(
        eigs[order],
        (parts / sizes / root)[:, order],
        sizes[order],
        residuals[order],
        s,
        rebuilt if np.iscomplexobj(X) else rebuilt.real,
    )


def separate(X: ArrayLike, rank: int, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of the modes with ``abs(log(eigs))`` below ``threshold``, and the rest."""
    fit, data = dmd(X, rank), np.asarray(X)
    slow = np.abs(np.log(fit.eigs)) < threshold
    waves = fit.eigs[slow, None] ** np.arange(data.shape[1])
    low_rank = ((fit.modes * fit.amplitudes)[:, slow] @ waves).real
    return low_rank, data - low_rank
