"""Temporal segmentation of video: a cut is a change of subspace."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from gramstream.gpca.video.frames import cell_for, frame_blocks, not_finite
from gramstream.kernels.checks import positive
from gramstream.kernels.places import Device, check_device, choose_place, to_host
from gramstream.kernels.textures import cell_means
from gramstream.kernels.threads import serial_blas

THRESHOLD = 2.5
_CELLS = 2000  # in a thumbnail
_BATCH = 256  # thumbnails that are compared at once
_SPAN = 6  # frames that span the subspace on each side of a cut
_RIDGE = 0.02  # on unit thumbnails
_BLANK = 0.01  # detail below this share of the brightness counts as none
_CONTEXT = 8  # frames on each side that show how much change is usual
_LEAST = 0.5  # novelty below which two sides are one scene, however calm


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
    novelty, held = [], None
    for batch in _thumbnails(frames, device):
        held = np.concatenate([np.zeros((_SPAN, batch.shape[1])) if held is None else held, batch])
        novelty.append(_novelty(held))
        held = held[1 - 2 * _SPAN :]
    if held is None:
        raise ValueError("there are no frames")
    novelty.append(_novelty(np.pad(held, ((0, _SPAN - 1), (0, 0)))))
    return np.concatenate([[0.0], np.concatenate(novelty)[1:]])


def find_cuts(novelty: np.ndarray, threshold: float) -> np.ndarray:
    """Return 0 and the frames whose ``novelty`` stands ``threshold`` times above its context."""
    steps = novelty[1:]
    if not len(steps):
        return np.zeros(1, np.int64)
    # The second largest on a side ignores one other cut, and is not fooled by repeated frames.
    sides = sliding_window_view(np.pad(steps, _CONTEXT, constant_values=np.nan), _CONTEXT)
    usual = -np.sort(-sides, axis=1)[:, 1]
    if len(steps) > 2 * _CONTEXT:  # at the ends, only the whole side counts
        usual[np.isnan(sides).any(axis=1)] = np.nan
    before, after = usual[: len(steps)], usual[_CONTEXT + 1 :]
    score = steps / np.sqrt(np.nan_to_num(np.fmax(before, after) * np.fmin(before, after), nan=1))
    peak = score >= ndimage.maximum_filter1d(score, 2 * _SPAN - 1)
    cuts = peak & (steps > _LEAST) & (score > threshold)
    return np.flatnonzero(np.concatenate([[True], cuts]))


def _thumbnails(frames: Any, device: Device) -> Iterator[np.ndarray]:
    """Yield batches of unit vectors that hold each frame's coarse detail."""
    place, waiting, count = None, [], 0
    for block in frame_blocks(frames, 2):
        place = place or choose_place(device, block, 0)  # one read is cheaper than an upload
        cell = cell_for(block.shape[1:], _CELLS, 2)
        for start in range(0, len(block), _BATCH):
            means = to_host(cell_means(place, place.put(block[start : start + _BATCH]), cell))
            if not (finite := np.isfinite(means).all(axis=(1, 2))).all():
                raise not_finite(f"frame {count + finite.argmin()}")
            count += len(means)
            waiting.append(means)
            if sum(map(len, waiting)) >= _BATCH:
                yield _detail(np.concatenate(waiting))
                waiting = []
    if waiting:
        yield _detail(np.concatenate(waiting))


def _detail(means: np.ndarray) -> np.ndarray:
    """Remove the lighting, which unrelated scenes share; blank frames all get one direction."""
    lighting = ndimage.uniform_filter(means, 9, axes=(1, 2)).reshape(len(means), -1)
    means, vectors = means.reshape(lighting.shape), np.empty((len(means), lighting.shape[1] + 1))
    np.subtract(means, lighting, out=vectors[:, :-1])
    vectors[:, -1] = _BLANK * abs(means.mean(axis=1)) * np.sqrt(means.shape[1]) + 1e-100
    vectors /= np.sqrt(np.vecdot(vectors, vectors))[:, None]
    return vectors


@serial_blas
def _novelty(vectors: np.ndarray) -> np.ndarray:
    """Return the novelty at the middle of each run of ``2 * _SPAN`` vectors."""
    if len(vectors) < 2 * _SPAN:
        return np.zeros(0)
    band = np.empty((2 * _SPAN, len(vectors)))  # runs overlap, so take each product once
    for lag, row in enumerate(band):
        np.vecdot(vectors[lag:], vectors[: len(row) - lag], out=row[: len(row) - lag])
    i, j = np.indices((2 * _SPAN, 2 * _SPAN))
    grams = band[abs(i - j), np.minimum(i, j) + np.arange(len(vectors) - len(i) + 1)[:, None, None]]
    explained = np.full(len(grams), 1e-4)
    past, future = slice(_SPAN), slice(_SPAN, None)
    for basis, others in (past, future), (future, past):
        cross = grams[:, basis, others]
        weights = np.linalg.solve(grams[:, basis, basis] + _RIDGE * np.eye(_SPAN), cross)
        explained = np.maximum(explained, (cross * weights).sum(axis=1).max(axis=1))
    return np.sqrt(1 / explained - 1)
