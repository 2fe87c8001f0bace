"""Videos with known regions and known camera paths, and how answers on them are scored."""

import itertools

import numpy as np
from scipy import ndimage, signal
from scipy.optimize import linear_sum_assignment

T, Y, X = np.ogrid[:100, :96, :128]
STILL_MASKS = {
    "half": X + 0 * Y >= 64,
    "disc": (Y - 48) ** 2 + (X - 64) ** 2 < 32**2,
    "diagonal": 4 * Y > 3 * X,
    "wave": 48 + 14 * np.sin(X / 12) < Y,
    "checks": (Y // 48 + X // 43) % 2 == 1,
    "small square": (abs(Y - 36) < 19) & (abs(X - 85) < 21),
}
MOVING_MASKS = {
    "disc": (Y - 48) ** 2 + (X - 34 - 0.6 * T) ** 2 < 28**2,
    "sweep": X + 0 * Y > 24 + 0.8 * T,
    "orbit": (Y - 48 - 14 * np.sin(T / 14)) ** 2 + (X - 64 - 22 * np.cos(T / 14)) ** 2 < 30**2,
}


def load_clips(data):
    with np.load(data / "textures" / "textures.npz") as clips:
        return dict(clips)


def oscillator(angle, shape, seed=0):
    """Return a uint8 texture whose pixels ring at ``angle`` radians a frame."""
    noise = np.random.default_rng(seed).standard_normal((shape[0] + 20, *shape[1:]), np.float32)
    noise = ndimage.gaussian_filter(noise, (0, 1, 1))
    frames = signal.lfilter([1], [1, -1.8 * np.cos(angle), 0.81], noise, axis=0)[20:]
    return (128 + 30 / frames.std() * frames).clip(0, 255).astype(np.uint8)


def composites(clips, masks):
    """Yield frames and truth for every mask and ordered pair of clips, alike but for dynamics."""
    centred = [clip - clip.mean(axis=0, dtype=np.float32) for clip in clips.values()]
    alike = [clip / clip.std(axis=0).mean() for clip in centred]
    for (inside, outside), mask in itertools.product(
        itertools.permutations(alike, 2), masks.values()
    ):
        yield np.where(mask, inside, outside), mask


def accuracy(labels, truth):
    """Return the share of labels that are right, under the one best matching."""
    labels, truth = (array.ravel() for array in np.broadcast_arrays(labels, truth))
    size = int(max(labels.max(), truth.max())) + 1
    counts = np.bincount(size * labels + truth, minlength=size**2).reshape(size, size)
    return counts[linear_sum_assignment(counts, maximize=True)].sum() / labels.size


def camera_paths(count=60):
    """Return (right, down) positions of the picture in each frame."""
    t = np.arange(count)[:, None]
    return {
        "pan": t * [0.35, -0.2],
        "shake": np.random.default_rng(0).normal(0, 0.6, (count, 2)).cumsum(axis=0),
        "sway": np.hstack([6 * np.sin(t / 6), 4 * np.cos(t / 9)]),
        "fast pan": t[: count // 2] * [1.0, 0.0],
    }


def moved(clip, path):
    """Return ``clip`` shifted along ``path``, cropped to what stays in view."""
    path = path - (path.max(axis=0) + path.min(axis=0)) / 2
    x, y = np.ceil(abs(path).max(axis=0)).astype(int) + 1
    pairs = zip(clip.astype(np.float32), path, strict=False)
    return np.stack([ndimage.shift(f, p[::-1], mode="nearest")[y:-y, x:-x] for f, p in pairs])


def flow_error(flow, path):
    """Return the mean distance between ``flow`` and the true steps, in pixels."""
    return np.hypot(*(flow - np.diff(path, axis=0)).T).mean()
