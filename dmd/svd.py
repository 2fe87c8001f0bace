"""SVD of a sliding window."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gramstream.dmd.decomposition import Rank
from gramstream.dmd.noise import signal_rank
from gramstream.dmd.stream import Stream
from gramstream.dmd.view import View
from gramstream.kernels.checks import integer
from gramstream.kernels.places import Device
from gramstream.kernels.threads import cached, serial_blas


class WindowSVD:
    """The SVD of one window, one snapshot a column: ``X = U @ diag(s) @ V.conj().T``."""

    def __init__(self, view: View, rank: Rank) -> None:
        self._view, self._rank = view, rank

    @cached
    @serial_blas
    def _values(self) -> np.ndarray:
        history, rank = self._view.history, self._rank
        if rank == "auto":
            rank = signal_rank(history, history.geometry, len(history.geometry))
        return history.geometry.svd_values(rank)

    @cached
    @serial_blas
    def _vectors(self) -> np.ndarray:
        geometry = self._view.history.geometry
        # With a lower floor, a value that is just above it cannot lose its vector to round-off.
        values, vectors = replace(geometry, floor=geometry.floor / 2).svd(len(self._values))
        # The first entry of some size fixes the sign. The largest would tie in every oscillation.
        sizes = np.abs(vectors)
        pivots = vectors[np.argmax(sizes > 0.3 * sizes.max(axis=0), axis=0), np.arange(len(values))]
        return vectors * (np.abs(pivots) / pivots)

    @property
    def time(self) -> float:
        """The time of the newest snapshot, counted from the stream's start."""
        return self._view.time

    @property
    def singular_values(self) -> np.ndarray:
        """The ``(r,)`` singular values above round-off, falling."""
        return self._values.copy()

    @property
    def right_vectors(self) -> np.ndarray:
        """``V``: ``(window, r)``, oldest snapshot first."""
        return self._vectors.copy()

    @property
    def left_vectors(self) -> Any:
        """``U``: ``(points, r)``, orthonormal under the weights, while the window lasts."""
        return self._view.expansion(self._vectors / self._values).columns()

    @property
    def mean(self) -> Any:
        """The mean snapshot that ``center=True`` removed, or None."""
        return self._view.expansion(self._vectors / self._values).mean()


class StreamingSVD(Stream[WindowSVD]):
    """SVD of the last ``window`` snapshots, at one read of the window a snapshot.

    The parameters are those of `StreamingDMD`, and the results those of `WindowSVD`.

    Examples
    --------
    >>> svd = StreamingSVD(window=2)
    >>> svd.update([3.0, 0.0]).update([0.0, 4.0]).singular_values
    array([4., 3.])
    """

    def __init__(
        self,
        window: int,
        rank: Rank = None,
        dt: float = 1.0,
        *,
        weights: Any = None,
        center: bool = False,
        device: Device = "auto",
    ) -> None:
        super().__init__(integer(window, "window"), rank, dt, weights, center, device)

    def _result(self, view: View) -> WindowSVD:
        return WindowSVD(view, self.rank)

    @property
    def singular_values(self) -> np.ndarray:
        """The ``(r,)`` singular values above round-off, falling."""
        return self._current[1].singular_values

    @property
    def right_vectors(self) -> np.ndarray:
        """``V``: ``(window, r)``, oldest snapshot first."""
        return self._current[1].right_vectors

    @property
    def left_vectors(self) -> Any:
        """``U``: ``(points, r)``, orthonormal under the weights."""
        return self._current[1].left_vectors

    @property
    def mean(self) -> Any:
        """The mean snapshot that ``center=True`` removed, or None."""
        return self._current[1].mean
