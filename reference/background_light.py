"""The light of a background's cells: its exposure, and the fit of its periodic modes.

Steps are changes of ``log(mean level + 4)`` from one frame to the next, with time first.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage


def gains(modes: np.ndarray, waves: np.ndarray) -> np.ndarray:
    """Return the cells' gains, from ``(terms, 3, h, w)`` modes and the terms' values."""
    return np.exp(np.clip(np.tensordot(waves, modes, 1), -4, 4))


def exposure(value: np.ndarray, level: np.ndarray) -> float:
    """Return the median factor from ``level`` to ``value`` if most cells are near it, or else 1."""
    bins = np.sort(np.round(64 * np.log((value + 4) / (level + 4))), axis=None)
    median = bins[(len(bins) - 1) // 2]
    near = (abs(bins - median) <= 4) & (abs(bins) < 128)
    return float(np.exp(median / 64)) if abs(median) >= 2 and near.mean() > 0.5 else 1.0


def tile_grams(steps: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of the clipped ``(n, 3, h, w)`` steps in each 8 by 8 tile of cells."""
    clipped, grams = np.clip(steps, -1 / 8, 1 / 8), []
    for i in range(0, steps.shape[2], 8):
        for j in range(0, steps.shape[3], 8):
            snapshots = clipped[:, :, i : i + 8, j : j + 8].reshape(len(steps), -1)
            grams.append(snapshots @ snapshots.T)
    return np.array(grams)


def fit(
    steps: np.ndarray, basis: np.ndarray, prior: np.ndarray, doubt: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the modes, their variance, their misfit and their jitter, for ``(n, m)`` steps.

    ``basis`` is ``(n, terms)``. ``prior`` and ``doubt`` are the last modes and their variance.
    """
    (held, terms), inverse = basis.shape, np.linalg.pinv(basis)
    fitted = inverse @ steps
    errors = steps - basis @ fitted
    left, energy = np.mean(errors**2, axis=0), np.mean(steps**2, axis=0)
    switches = (left < energy * (1 - terms / held) / 2) & (np.linalg.norm(fitted, axis=0) > 0.35)
    jitter = np.sqrt(np.maximum(left - energy / 100, 0)) * switches * (terms >= 8)
    for _ in range(4):
        limit = 1.5 * abs(errors).mean(axis=0)
        errors = np.clip(steps - basis @ fitted, -limit, limit)
        fitted = fitted + inverse @ errors
    misfit, freedom = abs(steps - basis @ fitted).mean(axis=0), terms / (held - terms)
    change = abs(basis @ (fitted - prior)).mean(axis=0)
    noise = freedom * misfit * abs(errors).mean(axis=0) + 1e-9
    doubt = np.maximum(2 * doubt + 1e-5, change**2 - 3 * freedom * misfit**2)
    share = doubt / (doubt + noise)
    return prior + share * (fitted - prior), share * noise, misfit, jitter


def slack(swing: np.ndarray, misfit: np.ndarray, jitter: np.ndarray) -> np.ndarray:
    """Return the levels to add to each cell's thresholds, from three ``(3, h, w)`` fields."""
    swing, misfit, jitter = swing.max(axis=0), misfit.max(axis=0), jitter.max(axis=0)
    above = ndimage.maximum_filter(swing - 2 * misfit, 3, mode="nearest") - swing
    below = swing - ndimage.minimum_filter(swing + 2 * misfit, 3, mode="nearest")
    outline = np.maximum(above, below) - 2 * misfit - 0.06
    return 500 * np.maximum(outline, 4 * ndimage.maximum_filter(jitter, 3, mode="nearest"))
