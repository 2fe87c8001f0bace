"""Temporal segmentation of video: a cut is a change of subspace."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.gpca.video.frames import cell_for, frame_blocks, not_finite
from gramstream.kernels.checks import positive
from gramstream.kernels.cpu.novelty import SPAN, advance, peaks
from gramstream.kernels.places import Device, check_device, choose_place, to_host
from gramstream.kernels.textures import cell_means, grid_shape

THRESHOLD = 2.5
_CELLS = 2000  # in a thumbnail
_BATCH = 256  # thumbnails that are made at once


def segment_shots(
    frames: Any, *, threshold: float = THRESHOLD, device: Device = "auto"
) -> np.ndarray:
    """Return the first frame of each shot, starting with 0.

    A shot starts where `shot_novelty` peaks. Flashes, changes of exposure and steady fast motion
    are not cuts; nor are dissolves. The frames are read once, and none is kept.

    Parameters
    ----------
    frames : array of shape (time, height, width[, channels]), or an iterable of frames
    threshold : float
        How many times the novelty of a cut must exceed what is usual around it.
    device : {"auto", "cpu", "cuda"}

    Examples
    --------
    >>> import numpy as np
    >>> scenes = np.random.default_rng(0).random((3, 24, 32))
    >>> segment_shots(scenes.repeat([10, 25, 8], axis=0))
    array([ 0, 10, 35])
    """
    threshold = positive(threshold, "threshold")
    return find_cuts(shot_novelty(frames, device=device), threshold)


def shot_novelty(frames: Any, *, device: Device = "auto") -> np.ndarray:
    """Return, for each frame, how little the six frames from it on share with the six before.

    That is the tangent of the smallest angle between a thumbnail on one side and the subspace of
    those on the other. It is 0 for the first frame, and about 0.1 in a still scene.
    """
    check_device(device)
    count, parts = 0, []
    for block in frame_blocks(frames, 2):
        if not count:
            place = choose_place(device, block, 0)  # one read is cheaper than an upload
            cell = cell_for(block.shape[1:], _CELLS, 2)
            size = math.prod(grid_shape(block.shape[1:], cell)) + 1
            state = np.zeros((2 * SPAN, size), np.float32), np.zeros((2 * SPAN, 2 * SPAN))
        for start in range(0, len(block), _BATCH):
            means = to_host(cell_means(place, place.put(block[start : start + _BATCH]), cell))
            parts.append(novelty := advance(means, *state, count))
            if math.isnan(novelty.sum()):
                raise not_finite(f"frame {count + np.isnan(novelty).argmax()}")
            count += len(means)
    if not count:
        raise ValueError("there are no frames")
    parts.append(advance(np.zeros((SPAN - 1, 0, 0), np.float32), *state, count))
    novelty = np.concatenate(parts)[SPAN - 1 :]
    novelty[0] = 0
    return novelty


def find_cuts(novelty: np.ndarray, threshold: float) -> np.ndarray:
    """Return 0 and the frames whose ``novelty`` stands ``threshold`` times above its context."""
    return np.flatnonzero(peaks(np.ascontiguousarray(novelty, float), float(threshold)))
