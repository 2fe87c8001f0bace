"""One position of a sliding window."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramstream.dmd.clock import Clock
from gramstream.dmd.expansion import Expansion, Snapshots, sums
from gramstream.dmd.geometry import CoordinateGeometry, Geometry, factor_geometry, window_geometry
from gramstream.dmd.history import Window
from gramstream.dmd.layout import Layout
from gramstream.kernels import GramWindow
from gramstream.kernels.threads import cached


class RingSnapshots:
    """The snapshots of a `GramWindow` before number ``stop``, until the window moves on."""

    def __init__(self, window: GramWindow, stop: int) -> None:
        self._window, self._stop, self._count = window, stop, window.count
        self._stores = window.storage.stores
        self.real = window.storage.dtype.kind != "c"

    def check(self) -> None:
        window = self._window
        in_spare_rows = self._stop != self._count
        if window.count != self._count or (in_spare_rows and window.storage.stores != self._stores):
            Gone().check()

    def sums(self, factors: Sequence[np.ndarray], axis: int) -> Any:
        storage, size = self._window.storage, self._window.size
        rows = storage.rows(self._stop - size, size)
        return storage.place.export(sums(storage.place, rows, storage.shape or (1,), factors, axis))


class Gone:
    """Snapshots that have left the window."""

    real = True

    def check(self) -> None:
        raise ValueError(
            "these snapshots have left the window; read modes, reconstructions and forecasts "
            "before the stream moves on"
        )

    def sums(self, factors: Sequence[np.ndarray], axis: int) -> Any:
        return self.check()


@dataclass
class View:
    """The inner products of a full window, which stay, and its snapshots, which leave."""

    products: np.ndarray  # `Storage.grams`, or for few channels a `SmallStorage.factor`
    snapshots: Snapshots
    layout: Layout
    clock: Clock
    stop: int  # the number of the snapshot after the newest
    time: float  # of the newest snapshot
    channels: int
    rounding: float
    center: bool
    rank: int | None  # the most directions that will be asked for

    @cached
    def history(self) -> Window:
        geometry: Geometry
        if self.products.ndim == 2:
            geometry = factor_geometry(self.products, self.channels, self.rounding)
        else:
            geometry = window_geometry(self.products, self.channels, self.rounding, self.rank)
        return Window(geometry.centered() if self.center else geometry, self.clock)

    def history_for(self, delays: int) -> Window:
        """Return `history`, in the form that is faster for this many delays."""
        geometry = self.history.geometry
        if (
            isinstance(geometry, CoordinateGeometry)
            and (delays - 1) * geometry.channels > len(geometry) / 2
        ):
            return Window(geometry.for_stacking(), self.clock)
        return self.history

    @property
    def work(self) -> int:
        """Roughly the multiply-adds of a decomposition."""
        return 2 * len(self.clock) * self.products.shape[-1] ** 2

    @property
    def begins_still(self) -> bool:
        """Whether the first two snapshots are equal."""
        if self.products.ndim == 2:
            return np.array_equal(*self.products[:2])
        gram, with_steps = self.products[0], self.products[-1]
        if len(self.products) > 1:
            return bool(with_steps[0, 1] == with_steps[1, 1])
        distance = (gram[0, 0] - gram[0, 1] + gram[1, 1] - gram[1, 0]).real
        return bool(distance <= (0 if gram.dtype.kind == "i" else 1e-14 * gram[0, 0].real))

    def expansion(self, weights: np.ndarray) -> Expansion:
        return Expansion.of(self.snapshots, self.layout, weights, self.center)

    def release(self) -> None:
        """Let go of the ring. Lazy snapshots stay valid."""
        if isinstance(self.snapshots, RingSnapshots):
            self.snapshots = Gone()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"snapshots": Gone()}
