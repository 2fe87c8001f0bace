"""Causal segmentation of dynamic textures whose regions move, appear and disappear."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from gramstream.gpca.video.energy import MIN_SIDE, EnergyMeter, describe
from gramstream.gpca.video.frames import as_frame
from gramstream.gpca.video.methods import identify_step
from gramstream.gpca.video.regions import (
    MAX_TEXTURES,
    N_DIRECTIONS,
    Grid,
    Regions,
    check_count,
)
from gramstream.kernels.checkpoint import Checkpointed
from gramstream.kernels.checks import positive
from gramstream.kernels.cpu.blur import blur
from gramstream.kernels.places import Device, check_device, to_host
from gramstream.kernels.textures import N_LAGS
from gramstream.kernels.threads import serial_blas, uninterrupted

#: Small host arrays: ``scores`` for each region and cell, ``labels``, and the method's own.
_Model = dict[str, np.ndarray]

_OPTIONS = "n_textures", "method", "memory", "device"
_SMOOTHING = 0.7  # cells; a few frames alone give noisy energies
_STEPS = 4  # of refinement after a split
_BIRTH = 5.0  # standard deviations between regions, for a new one to count
_DEATH = 3.5  # and below which two are one; halving a uniform spread gives 3.46
_SOLID, _THIN = 0.8, 0.5  # likewise for solidity: a moving border leaves a thin, mixed trail
_BIRTH_GAIN = 0.3  # nats a cell that a new region must add
_SWAP_GAIN = 0.1  # and that another partition must, to replace the current one


class TextureSegmenter(Checkpointed):
    """Label the dynamic textures in each frame, from that frame and the ones before it.

    Each frame costs one pass over five frames and a fixed amount of work on about 3,000 cells.
    Memory is constant, and a refused frame leaves the segmenter as it was.

    Parameters
    ----------
    n_textures : int, optional
        Regions to find, up to 12. By default, as many as are clearly distinct in each frame. A
        region keeps its label while it lasts, and a new one takes the lowest that is free.
    method : {"energy", "recursive"}
        As in `segment_textures`. ``"recursive"`` needs ``n_textures``.
    memory : float
        Frames over which evidence fades. More separates closer textures; fewer follows faster
        borders.
    device : {"auto", "cpu", "cuda"}

    Attributes
    ----------
    n_textures_ : int
        Regions in the last frame.

    Examples
    --------
    >>> import numpy as np
    >>> phase = np.random.default_rng(0).uniform(0, 7, (48, 64))
    >>> segmenter = TextureSegmenter()
    >>> for t in range(30):  # a fast texture spreads in from the right
    ...     speed = np.where(np.arange(64) < 54 - t // 2, 0.4, 1.2)
    ...     labels = segmenter.apply(np.sin(phase + speed * t))
    >>> segmenter.n_textures_, labels[24, ::16]
    (2, array([0, 0, 0, 1], dtype=int32))
    """

    def __init__(
        self,
        n_textures: int | None = None,
        *,
        method: str = "energy",
        memory: float = 4.0,
        device: Device = "auto",
    ) -> None:
        self.n_textures = None if n_textures is None else check_count(n_textures)
        if method not in ("energy", "recursive"):
            raise ValueError(f'method must be "energy" or "recursive", not {method!r}')
        if method == "recursive" and n_textures is None:
            raise ValueError('method="recursive" needs n_textures')
        self.method = method
        self.memory = positive(memory, "memory")
        check_device(device)
        self.device = device
        self.reset()

    def reset(self) -> None:
        """Forget every frame, and their shape."""
        self._meter: EnergyMeter | None = None
        self._model: _Model = {"scores": np.ones((1, 1, 1)), "labels": np.zeros(1, np.int64)}

    @property
    def n_textures_(self) -> int:
        return len(self._model["labels"])

    def apply(self, frame: Any) -> Any:
        """Return int32 labels of shape ``(height, width)`` for the next frame.

        Channels, if any, come last and are averaged. The first four frames get all zeros. A frame
        on a GPU gives labels there.
        """
        frame = as_frame(frame, MIN_SIDE, self._meter.shape if self._meter else None)
        meter = self._meter or EnergyMeter(frame, self.device)
        model = self._model
        if (energies := meter.measure(frame)) is not None:
            advance = self._cluster if self.method == "energy" else self._identify
            with serial_blas:
                model = advance(meter, energies, meter.count - (N_LAGS - 1))
        with uninterrupted():
            self._meter, self._model = meter, model
            meter.count += 1
        return meter.paint(model["scores"], model["labels"])

    def _cluster(self, meter: EnergyMeter, energies: np.ndarray, step: int) -> _Model:
        energies = self._fade(self._model.get("energies", energies), energies, step)
        shares = self._track(Grid(describe(energies, _SMOOTHING)), step).shares
        labels = _inherit(self._model["scores"], self._model["labels"], shares)
        return {"energies": energies, "scores": shares, "labels": labels}

    def _identify(self, meter: EnergyMeter, energies: np.ndarray, step: int) -> _Model:
        count = self.n_textures or 1
        model, misfit = identify_step(meter, energies[0].mean(), count, self._model)
        scores = self._fade(self._model["scores"], -blur(misfit, 2 * _SMOOTHING), step)
        return model | {"scores": scores, "labels": np.arange(count)}

    def _fade(self, mean: np.ndarray, new: np.ndarray, step: int) -> np.ndarray:
        return mean + (new - mean) / max(min(step + 1, self.memory), 1)

    def _track(self, grid: Grid, step: int) -> Regions:
        """Follow the regions, and try one change to them; the trials take turns."""
        regions = grid.refine(self._model["scores"], 1)
        count, free = len(regions), self.n_textures is None
        turn = step // 2 if free and count > 1 else step

        def split(whole: Regions) -> Regions:
            index, direction = divmod(turn, N_DIRECTIONS)
            return grid.split(whole, index % len(whole), direction, _STEPS)

        distance, pair = grid.closest(regions)
        if free and distance < _DEATH:
            return grid.merge(regions, pair)
        if free and not (thick := regions.solidity() > _THIN).all() and thick.any():
            return grid.refine(regions.shares[thick], 2)
        if count < (self.n_textures or MAX_TEXTURES) and (not free or count == 1 or step % 2):
            rival = split(regions)
            wanted = not free or (
                rival.quality > regions.quality + _BIRTH_GAIN
                and grid.closest(rival)[0] > _BIRTH
                and rival.solidity().min() > _SOLID
            )
            return rival if len(rival) > count and wanted else regions
        if count == 1:
            return regions
        rival = split(grid.merge(regions, pair))
        better = len(rival) == count and rival.quality > regions.quality + _SWAP_GAIN
        return rival if better else regions

    def _state(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _OPTIONS}
        if meter := self._meter:
            state |= {"shape": meter.shape, "count": meter.count, "ring": to_host(meter.ring)}
            state |= {"model": self._model, "resume": {"device": meter.place.name}}
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        TextureSegmenter.__init__(self, **{name: state[name] for name in _OPTIONS})
        if "ring" in state:
            outline = np.broadcast_to(np.uint8(0), state["shape"])
            self._meter = meter = EnergyMeter(outline, state["resume"]["device"])
            meter.count, self._model = state["count"], state["model"]
            meter.place.copy(state["ring"], meter.ring)


def _inherit(old: np.ndarray, labels: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Pass each label to the new region that overlaps its old one most."""
    overlap = (new[:, None] * old).sum(axis=(2, 3))
    heirs, donors = linear_sum_assignment(overlap, maximize=True)
    inherited = np.full(len(new), -1)
    inherited[heirs] = labels[donors]
    inherited[inherited < 0] = sorted({*range(MAX_TEXTURES)} - {*labels})[: len(new) - len(heirs)]
    return inherited
