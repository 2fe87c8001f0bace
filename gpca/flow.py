"""Camera motion over a dynamic texture, by the dynamic texture constancy constraint.

Brightness constancy takes a frame to be the one before it, moved. A dynamic texture changes, but
its appearance ``C`` in ``I(t) = C z(t)`` does not: seen from the right place, every frame is a
combination of the others. So each frame is predicted from frames too far off in time to share its
ripples, and all the camera's positions are corrected together until the predictions fit. One Gram
matrix of the frames and their gradients gives both the predictions and the Newton step.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, ndimage

from gramstream.gpca.video.frames import cell_for, each_frame, not_finite
from gramstream.kernels import launch
from gramstream.kernels import textures as passes
from gramstream.kernels.cpu.ridge import ridge_rows
from gramstream.kernels.places import Array, Device, check_device, choose_place, to_host
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import serial_blas

MIN_SIDE = 16  # pixels
_BLOCK, _OVERLAP = 48, 8  # frames solved together, and shared with the next block
_PIXELS = 1 << 17  # at the finest level; larger frames are averaged down first
_SAMPLES = 1 << 14  # of each frame in a Gram matrix
_COARSEST = 18  # pixels a side
_GAP = 4  # frames after which a texture has lost track of its own motion
_STEPS = 4  # of Newton's method in a stage
_RIDGE = 1.0  # on the predictions' weights, in units of a frame's energy
_SOFTEST = 0.3  # curvature that any direction is given, relative to the median
_STEADINESS = 0.004  # weight of the prior that a camera accelerates gently


def texture_flow(frames: Any, *, device: Device = "auto") -> np.ndarray:
    """Return how far the camera moved the picture between frames, ignoring the texture's motion.

    The motion is one translation for the whole frame. Time is linear in the number of frames, and
    memory is that of 48 reduced ones. Clips of 20 frames or more work best; with two, this is
    brightness constancy.

    Parameters
    ----------
    frames : array of shape (time, height, width[, channels]), or an iterable of frames
    device : {"auto", "cpu", "cuda"}

    Returns
    -------
    flow : NumPy array of shape (time - 1, 2)
        ``flow[t]`` is (right, down) in pixels, from frame ``t`` to frame ``t + 1``.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> texture = np.tensordot(rng.normal(size=(20, 3)), rng.normal(size=(3, 60, 80)), 1)
    >>> frames = [frame[20 - t : 60 - t, :40] for t, frame in enumerate(texture)]
    >>> abs(texture_flow(frames).mean(axis=0)).round(1)
    array([0., 1.])
    """
    check_device(device)
    count, blocks = 0, []
    for frame in each_frame(frames, MIN_SIDE):
        if not count:
            place = choose_place(device, frame)
            shrink = cell_for(frame.shape, _PIXELS, MIN_SIDE)
            ring = place.empty((_BLOCK, *passes.grid_shape(frame.shape, shrink)), np.float32)
        slot = count % _BLOCK
        passes.cell_means(place, place.put(frame)[None], shrink, ring[slot : slot + 1])
        count += 1
        if count >= _BLOCK and (count - _BLOCK) % (_BLOCK - _OVERLAP) == 0:
            blocks.append((count, _block_flow(place, ring, count)))
    if count < 2:
        raise ValueError(f"at least 2 frames are needed, not {count}")
    if not blocks or blocks[-1][0] < count:
        blocks.append((count, _block_flow(place, ring, count)))
    total, weight = np.zeros((count - 1, 2)), np.zeros((count - 1, 1))
    for stop, flow in blocks:
        fade = np.bartlett(len(flow) + 2)[1:-1, None]  # a block knows its middle best
        total[stop - 1 - len(flow) : stop - 1] += fade * flow
        weight[stop - 1 - len(flow) : stop - 1] += fade
    return shrink * total / weight


class _Stage(NamedTuple):
    """Frames from ``nearest`` to ``farthest`` apart are compared, at a level of the pyramid."""

    level: int
    nearest: int
    farthest: int


@serial_blas
def _block_flow(place: Any, ring: Array, stop: int) -> np.ndarray:
    """Return the flow of the frames in ``ring``, of which the last has number ``stop - 1``."""
    count = min(stop, _BLOCK)
    aligner = _Aligner(place, Rows(ring, (stop - count) % _BLOCK, count))
    gap = max(min(_GAP, count // 3), 1)
    levels = range(len(aligner.pyramid) - 1, -1, -1)
    distant = [_Stage(level, gap, 2 * gap) for level in levels]
    adjacent = [_Stage(level, 1, 1 if level else 2) for level in levels]

    def follow(pan: np.ndarray, stages: list[_Stage]) -> tuple[float, np.ndarray]:
        path = np.arange(count)[:, None] * pan
        for stage in [*stages, _Stage(0, gap, 4 * gap), _Stage(0, gap, count)]:
            path, explained = aligner.align(path, stage)
            if not math.isfinite(explained):
                raise not_finite(f"one of frames {stop - count} to {stop - 1}")
        return explained, np.diff(path, axis=0)

    # Newton's method needs a start nearby: a camera at rest, one that outruns the texture's own
    # changes and so shows in adjacent frames, or a steady pan.
    results = [follow(np.zeros(2), distant), follow(np.zeros(2), [*adjacent, distant[-1]])]
    if count > 2 * gap:
        level, pan = aligner.steady_pan(gap)
        if all(abs(flow.mean(axis=0) - pan).max() * gap > 1 << level for _, flow in results):
            results.append(follow(pan, distant[-1 - level :]))
    return max(results, key=lambda result: result[0])[1]


class _Aligner:
    """A block of frames as a pyramid of local contrast, and the steps that line them up."""

    def __init__(self, place: Any, frames: Rows) -> None:
        self.place, self.pyramid = place, []
        shape, count = frames.array.shape[1:], frames.length
        for level in range(max(min(shape) // _COARSEST, 1).bit_length()):
            means = place.empty((count, *passes.grid_shape(shape, 1 << level)), np.float32)
            for positions, piece in frames.pieces():
                passes.cell_means(place, piece, 1 << level, means[positions])
            self.pyramid.append(passes.local_contrast(place, means))
        self._samples = place.empty((3 * count * _SAMPLES,), np.float32)
        self._gram = place.empty((3 * count, 3 * count), np.float64)
        speed, acceleration = (np.diff(np.eye(count), order, axis=0) for order in (1, 2))
        self._roughness = np.kron(np.eye(2), acceleration.T @ acceleration + speed.T @ speed / 10)

    def align(self, path: np.ndarray, stage: _Stage) -> tuple[np.ndarray, float]:
        """Return a better ``path``, and the share of the frames' contrast that is predicted."""
        count, scale = len(path), 1 << stage.level
        pairs, path = _pairs(count, stage.nearest, stage.farthest), path / scale
        for _ in range(_STEPS):
            gram = self._gram_along(path, stage.level)
            energy = gram.diagonal().reshape(3, count).mean(axis=1)
            if not energy.min() > 0:  # blank frames, or NaN
                return scale * path, 0.0 * energy.sum()
            gram = gram.reshape(3, count, 3, count) / energy[0]
            weights, explained = _predict(gram[0, :, 0], pairs.flags)
            force, stiffness = _newton_system(gram, (weights + weights.T) / 2, pairs)
            doubt = (scale * (1 - explained)) ** 2 / math.sqrt(max(explained, 0) + 0.01)
            prior = _STEADINESS * doubt * energy[1:].mean() / energy[0] * self._roughness
            step = np.linalg.solve(stiffness + prior, force - prior @ path.T.ravel())
            step = step.reshape(2, count).T
            change = abs(np.diff(step, axis=0)).max()
            path += step / max(change, 1)  # gradients say nothing beyond a pixel
            if change < 0.02:
                break
        return scale * path, explained

    def steady_pan(self, gap: int) -> tuple[int, np.ndarray]:
        """Return a level, and the speed at which its frames match most at lags from ``gap`` on."""
        level = next((i for i, f in enumerate(self.pyramid) if f[0].size <= _SAMPLES), -1)
        level %= len(self.pyramid)
        frames = to_host(self.pyramid[level][: 6 * gap])
        spectra, shape = fft.rfft2(frames), np.array(frames.shape[1:])
        reach = int(shape.min()) // 2  # pixels at the longest lag
        speeds = (np.indices((2 * reach + 1,) * 2).reshape(2, -1) - reach) / (2 * gap)
        score = np.zeros(speeds.shape[1])
        for lag in range(gap, 2 * gap + 1):
            matches = fft.irfft2(spectra[lag:] * spectra[:-lag].conj(), shape)
            power = (matches**2).mean(axis=0)  # states may change sign
            score += ndimage.map_coordinates(power, speeds * lag, order=1, mode="grid-wrap")
        return level, speeds[::-1, score.argmax()] * (1 << level)

    def _gram_along(self, path: np.ndarray, level: int) -> np.ndarray:
        """Return the Gram matrix of the frames and their two gradients, with ``path`` undone."""
        frames = self.pyramid[level]
        canvas = frames.shape[1:] + np.ceil(np.ptp(path, axis=0))[::-1].astype(int) + 2
        stride = 1
        while math.prod(lattice := _lattice(canvas.tolist(), stride)) > _SAMPLES:
            stride += 1
        samples = self._samples[: 3 * len(path) * math.prod(lattice)]
        shifts = path - path.max(axis=0) - 1
        out = samples.reshape((3, len(path), *lattice))
        passes.shifted_gradients(self.place, frames, shifts, stride, out)
        rows = Rows.of(samples.reshape((3 * len(path), math.prod(lattice))))
        launch.products(self.place, rows, rows, self._gram)
        return to_host(self._gram)


def _lattice(canvas: tuple[int, ...], stride: int) -> tuple[int, int]:
    """Return a lattice that covers ``canvas``, in whole 16-byte loads for the Gram kernel."""
    rows, columns = passes.grid_shape(canvas, stride)
    return rows, columns + -columns % 4


def _predict(gram: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights that predict each frame from its partners, and the share they explain.

    They are shrunk towards the partners' mean, which is the texture's still part.
    """
    gram, mean = gram.copy(), pairs / pairs.sum(axis=1, keepdims=True)
    weights = mean + ridge_rows(gram, gram - mean @ gram, pairs, _RIDGE)
    misfit = np.eye(len(gram)) - weights
    return weights, float(1 - ((misfit @ gram) * misfit).sum() / len(gram))


class _Pairs(NamedTuple):
    """Which frames are compared, and the Hessian of equal springs between them."""

    flags: np.ndarray
    root: np.ndarray  # of that Hessian
    inverse_root: np.ndarray


@functools.lru_cache(32)
def _pairs(count: int, nearest: int, farthest: int) -> _Pairs:
    lags = abs(np.arange(count) - np.arange(count)[:, None])
    flags = (lags >= nearest) & (lags <= farthest)
    root = np.linalg.cholesky(np.diag(flags.sum(axis=1)) - flags + 1 / count)
    return _Pairs(flags, np.kron(np.eye(2), root), np.kron(np.eye(2), np.linalg.inv(root)))


def _newton_system(
    gram: np.ndarray, weights: np.ndarray, pairs: _Pairs
) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient and a definite Hessian of the weighted agreement between frames."""
    slopes, curves, each = gram[1:, :, 0], gram[1:, :, 1:], np.arange(len(weights))
    force = (weights * (slopes - slopes.swapaxes(1, 2))).sum(axis=2) / 2
    hessian = -weights[:, None] * (curves + curves.swapaxes(0, 2)) / 2
    hessian[:, each, :, each] -= hessian.sum(axis=3).swapaxes(0, 1)
    # Soft directions are judged against equal springs, for which a slow drift is soft as well.
    whitening = pairs.inverse_root
    values, vectors = np.linalg.eigh(whitening @ hessian.reshape(whitening.shape) @ whitening.T)
    values = np.maximum(abs(values), _SOFTEST * np.median(abs(values)) + 1e-9)
    vectors = pairs.root @ vectors
    return force.ravel(), (vectors * values) @ vectors.T
