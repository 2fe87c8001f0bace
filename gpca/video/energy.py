"""From frames to a small grid of texture descriptors, and from the grid back to pixels."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.gpca.video.frames import cell_for, not_finite
from gramstream.kernels import textures as passes
from gramstream.kernels.cpu.blur import blur
from gramstream.kernels.places import Array, Device, choose_place, on_gpu, to_host
from gramstream.kernels.textures import N_FILTERS, N_LAGS

MIN_SIDE = 8  # pixels
_CELLS = 3072  # in the grid, whatever the frame's size
_MAX_CELL = 5  # pixels a side; larger frames are averaged down first
_FLOOR = 0.01  # of the mean change: anything quieter counts as still


class EnergyMeter:
    """Holds the last few frames, and measures how each cell of the newest has changed."""

    def __init__(self, frame: Array, device: Device) -> None:
        self.shape: tuple[int, ...] = frame.shape
        self.place: Any = choose_place(device, frame, frame.nbytes)
        self._caller: Any = self.place  # where labels go, and in which array type
        self.count = 0
        span = max(cell_for(self.shape, _CELLS, MIN_SIDE // 2), 2)
        self.shrink = -(-span // _MAX_CELL)
        self.cell = span // self.shrink
        small = passes.grid_shape(self.shape, self.shrink)
        self.ring = self.place.zeros((N_LAGS, *small), np.float32)
        grid = passes.grid_shape(small, self.cell)
        self._energies = self.place.empty((N_FILTERS, *grid), np.float32)

    def measure(self, frame: Array) -> np.ndarray | None:
        """Return the energies of ``frame``, or None while too few came before it.

        The frame joins the past only when the caller adds one to ``count``.
        """
        if on_gpu(frame) and on_gpu(self.ring):  # a checkpoint does not know the caller's type
            self._caller = frame.queue
        slot = self.count % N_LAGS
        frames = self.place.put(frame)[None]
        passes.cell_means(self.place, frames, self.shrink, self.ring[slot : slot + 1])
        passes.change_energy(self.place, self.ring, slot, self.cell, self._energies)
        energies = to_host(self._energies).astype(np.float64)
        if not np.isfinite(energies).all():
            raise not_finite(f"frame {self.count}")
        return energies if self.count >= N_LAGS - 1 else None

    def paint(self, scores: np.ndarray, labels: np.ndarray) -> Any:
        """Return for each pixel the label with the highest of the cells' ``scores``."""
        out = self._caller.result(self.shape[:2], np.int32)
        passes.paint_labels(self._caller, scores, labels, self.cell * self.shrink, out)
        return self._caller.export(out)


def check_length(count: int) -> None:
    """Refuse a clip that is too short to show any dynamics."""
    if count < N_LAGS:
        raise ValueError(f"at least {N_LAGS} frames are needed, not {count}")


def describe(energies: np.ndarray, smoothing: float = 0.0) -> np.ndarray:
    """Return the log of the change in each cell, and of the other energies' ratios to it."""
    floor = _FLOOR * energies[0].mean() + np.finfo(np.float64).tiny
    descriptors = np.log(blur(energies, smoothing) + floor)
    descriptors[1:] -= descriptors[0]
    return descriptors
