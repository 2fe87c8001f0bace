"""A stream's window while its snapshots are in a Dask array."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramstream.dmd.expansion import BlockSnapshots
from gramstream.dmd.layout import Layout, as_rows, unmasked
from gramstream.kernels import GramWindow, launch
from gramstream.kernels.blocks import Blocks
from gramstream.kernels.checks import check_unchanged, fault_in, point_weights
from gramstream.kernels.dtypes import double_type, stored_type, sum_type
from gramstream.kernels.places import Array, Device, as_array, copy_of, place_of, to_host
from gramstream.kernels.ring import Rows
from gramstream.kernels.storage import has_steps
from gramstream.kernels.threads import cached


@dataclass
class RemoteWindow:
    """The part of `GramWindow` that streams read. Only Gram matrices leave the workers."""

    size: int
    device: Device
    weights: np.ndarray | None
    count: int
    snapshots: Any  # the last ones, time first
    grams: np.ndarray
    staged = 0

    @classmethod
    def after(
        cls, window: GramWindow | RemoteWindow, block: Any, layout: Layout
    ) -> tuple[GramWindow | RemoteWindow, str | None]:
        """Return the window after ``block``, or up to its first fault, and what that fault is."""
        import dask.array

        new = len(block)
        if window.count:
            if isinstance(window, GramWindow):
                local = layout.masked(to_host(as_array(window.snapshots, "snapshots")), 0)
                held = dask.array.from_array(local, (-1, *["auto"] * (local.ndim - 1)))
            else:
                held = window.snapshots[-window.size :]
            check_unchanged(held.shape[1:], stored_type(held.dtype), block.shape[1:], block.dtype)
            block = dask.array.concatenate([held, block])
        aligned = (
            ()
            if window.weights is None
            else (np.atleast_1d(point_weights(window.weights, layout.shape)),)
        )
        grams = _blocks(block, window.device).sum(_block_grams, *aligned)
        finite, fault = np.isfinite(grams[0].diagonal()), None
        if not finite.all():
            good = int(np.argmin(finite))
            new -= len(block) - good
            values = to_host(as_array(unmasked(0, block[good : good + 1].compute()), "snapshot"))
            fault = f"snapshot {window.count + new} holds {fault_in(values)}"
            block, grams = block[:good], grams[:, :good, :good]
        if not new:
            return window, fault
        return cls(
            window.size, window.device, window.weights, window.count + new, block, grams
        ), fault

    def products(self, count: int) -> np.ndarray:
        return self.grams[:, -count:, -count:]

    def held(self, stop: int) -> BlockSnapshots:
        """Return the window before snapshot ``stop``."""
        stop -= self.count - len(self.snapshots)
        return _LazySnapshots(self.snapshots, slice(stop - self.size, stop), self.device)

    def fetch(self) -> GramWindow:
        """Return the same window with its snapshots here."""
        snapshots = as_array(unmasked(0, self.snapshots[-self.size :].compute()), "snapshots")
        window = GramWindow(self.size, self.device, weights=self.weights, steps=True)
        window.resume(self.count, snapshots, self.products(self.size))
        return window


class _LazySnapshots(BlockSnapshots):
    """Builds its task graph only if a large result is asked for."""

    def __init__(self, snapshots: Any, part: slice, device: str) -> None:
        self._source, self._time_axis, self._probe = (snapshots, part, device), 0, 0
        self.real = snapshots.dtype.kind != "c"

    @cached
    def _blocks(self) -> Blocks:
        snapshots, part, device = self._source
        return _blocks(snapshots[part], device)


def _blocks(snapshots: Any, device: str) -> Blocks:
    snapshots = snapshots[:, None] if snapshots.ndim == 1 else snapshots
    return Blocks(snapshots, 1, device=device, prepare=functools.partial(unmasked, 0))


def _block_grams(block: Array, weights: np.ndarray | None = None) -> np.ndarray:
    """Return `Storage.grams` for one block of points."""
    place, rows = place_of(block), as_rows(block, 0)
    steps, count = has_steps(rows.dtype), len(rows)
    whole = Rows.of(rows if rows.strides[1] == rows.itemsize else copy_of(rows))
    scale = None if weights is None else place.put(weights.flatten())
    dtype = sum_type(rows.dtype) if weights is None else double_type(rows.dtype)
    out = place.empty(((1 + steps) * count, count), dtype)
    launch.products(place, whole, whole, out, steps=steps, weights=scale)
    return to_host(out).reshape(-1, count, count).transpose(0, 2, 1)
