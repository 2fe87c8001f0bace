"""Find a moving object under the rolling bands of a flickering light, with and without the DMD."""

import numpy as np
from scipy import ndimage

from gramstream.dmd import BackgroundSubtractor

rng = np.random.default_rng(0)
scene = 130 + 200 * ndimage.gaussian_filter(rng.standard_normal((120, 160, 3)), (2, 2, 0))
rows = np.arange(120)[:, None, None]


def video():
    """Yield each frame with the true mask of its object."""
    for t in range(130):
        truth = np.zeros((120, 160), bool)
        truth[50:90, t : t + 30] = t >= 60
        light = 0.7 + 0.3 * np.sin(0.9 * t + 0.08 * rows)
        frame = np.where(truth[..., None], (220, 50, 40), scene) * light
        yield np.clip(frame + rng.normal(0, 2, frame.shape), 0, 255).astype(np.uint8), truth


for periodic in (True, False):
    subtractor = BackgroundSubtractor(periodic=periodic)
    pairs = [(subtractor.apply(frame) > 0, truth) for frame, truth in video()]
    masks, truths = np.swapaxes(pairs[60:], 0, 1)
    score = 2 * (masks & truths).sum() / (masks.sum() + truths.sum())
    angles = np.round(2 * np.pi * subtractor.frequency, 3)
    print(f"periodic={periodic}: F-measure {score:.2f}, modes at {angles} radians a frame")
