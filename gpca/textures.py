"""Segmentation of dynamic textures whose regions stay in place."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gramstream.gpca.texture_segmenter import TextureSegmenter
from gramstream.gpca.video.energy import MIN_SIDE, EnergyMeter, check_length, describe
from gramstream.gpca.video.frames import each_frame
from gramstream.gpca.video.methods import cluster_trajectories
from gramstream.gpca.video.regions import N_DIRECTIONS, Grid, Regions, check_count
from gramstream.kernels.places import Device, check_device
from gramstream.kernels.threads import serial_blas

_STEPS = 6  # of refinement after a split


def segment_textures(
    frames: Any, n_textures: int, *, method: str = "energy", device: Device = "auto"
) -> Any:
    """Label each pixel by how it changes over time; what it looks like plays no part.

    The default reads the frames once, in constant memory, and clusters about 3,000 cells.

    Parameters
    ----------
    frames : array of shape (time, height, width[, channels]), or an iterable of frames
        At least five frames from a fixed camera. Channels are averaged.
    n_textures : int
        Regions to find, up to 12. Fewer come back if the video cannot be divided that far.
    method : {"energy", "gpca", "recursive"}
        ``"energy"`` clusters the energies of ten filters in time and space. ``"gpca"`` clusters
        the pixels' trajectories by `GPCA`. ``"recursive"`` runs the polynomial identifier on
        their lag vectors.
    device : {"auto", "cpu", "cuda"}

    Returns
    -------
    labels : int32 array of shape (height, width)
        By default, 0 is the largest region. Frames on a GPU give labels there.

    Examples
    --------
    >>> import numpy as np
    >>> phase = np.random.default_rng(0).uniform(0, 7, (24, 40))
    >>> speed = np.where(np.arange(40) < 24, 0.4, 0.9)
    >>> frames = np.sin(phase + speed * np.arange(30)[:, None, None])
    >>> segment_textures(frames, 2)[12, ::8]
    array([0, 0, 0, 1, 1], dtype=int32)
    """
    n_textures = check_count(n_textures)
    check_device(device)
    if method not in _METHODS:
        raise ValueError(f"method must be one of {tuple(_METHODS)}, not {method!r}")
    return _METHODS[method](frames, n_textures, device)


def _cluster_energies(frames: Any, n_textures: int, device: Device) -> Any:
    meter: Any = None
    total = np.zeros(())
    for frame in each_frame(frames, MIN_SIDE):
        meter = meter or EnergyMeter(frame, device)
        if (energies := meter.measure(frame)) is not None:
            total = total + energies
        meter.count += 1
    check_length(meter.count if meter else 0)
    shares = _partition(Grid(describe(total)), n_textures).shares
    return meter.paint(shares[np.argsort(-shares.sum(axis=(1, 2)))], np.arange(len(shares)))


def _identify(frames: Any, n_textures: int, device: Device) -> Any:
    """Run the causal identifier to the last frame, forgetting nothing."""
    segmenter = TextureSegmenter(n_textures, method="recursive", memory=sys.maxsize, device=device)
    count = 0
    for frame in each_frame(frames, MIN_SIDE):
        labels, count = segmenter.apply(frame), count + 1
    check_length(count)
    return labels


_METHODS = {"energy": _cluster_energies, "gpca": cluster_trajectories, "recursive": _identify}


@serial_blas
def _partition(grid: Grid, count: int) -> Regions:
    """Split greedily, then undo early mistakes by merging and splitting again."""
    regions = grid.whole()
    for _ in range(count - 1):
        regions = _best_split(grid, regions)
    for _ in range(len(regions) - 2):
        rival = _best_split(grid, grid.merge(regions, grid.closest(regions)[1]))
        if len(rival) < len(regions) or rival.quality < regions.quality + 0.01:
            break
        regions = rival
    return regions


def _best_split(grid: Grid, regions: Regions) -> Regions:
    splits = (
        grid.split(regions, index, direction, _STEPS)
        for index in range(len(regions))
        for direction in range(N_DIRECTIONS)
    )
    return max(splits, key=lambda split: (len(split), split.quality))
