"""Gram columns, Gram matrices and a sliding window, straight from their definitions."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


def _wide(values: ArrayLike) -> np.ndarray:
    """Return short integers as int64, and the rest in double precision."""
    array = np.asarray(values)
    if array.dtype.kind in "bui" and array.itemsize <= 2:
        return array.astype(np.int64)
    return array.astype(complex if array.dtype.kind == "c" else float)


def gram_column(window: ArrayLike, x: ArrayLike) -> np.ndarray:
    """Return ``window.conj() @ x``."""
    return _wide(window).conj() @ _wide(x)


def gram(window: ArrayLike, other: ArrayLike | None = None) -> np.ndarray:
    """Return ``window.conj() @ other.T``; ``other`` defaults to the window."""
    return _wide(window).conj() @ _wide(window if other is None else other).T


def gram_shift(gram: np.ndarray, column: ArrayLike | None = None) -> np.ndarray:
    """Return a copy without the first row and column, and with ``column`` or zeros last."""
    shifted = np.zeros_like(gram)
    shifted[:-1, :-1] = gram[1:, 1:]
    if column is not None:
        shifted[-1] = np.conj(column)
        shifted[:, -1] = column
    return shifted


def combine(weights: ArrayLike, window: ArrayLike) -> np.ndarray:
    """Return the sums of the window's snapshots under ``weights``."""
    return np.tensordot(_wide(weights) * 1.0, _wide(window), 1)


class GramWindow:
    """A list of the last ``size`` snapshots, whose Gram matrix is computed afresh each time."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.reset()

    def reset(self) -> None:
        self._held: list[np.ndarray] = []

    def push(self, x: ArrayLike) -> None:
        self._held = [*self._held, np.array(x)][-self.size :]

    def extend(self, xs: np.ndarray) -> None:
        for x in xs:
            self.push(x)

    @property
    def snapshots(self) -> np.ndarray:
        return np.array(self._held)

    @property
    def gram(self) -> np.ndarray:
        return gram(self.snapshots.reshape(len(self._held), -1))

    def combine(self, weights: ArrayLike) -> np.ndarray:
        return combine(weights, self.snapshots)
