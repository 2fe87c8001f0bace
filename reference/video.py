"""Textbook versions of texture identification, segmentation, camera flow and shot detection.

All take grey frames, time first. The product's segmenters and flow go further than these, and
should agree with them on easy input and beat them on hard.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg, ndimage
from scipy.cluster import vq

from gramstream.reference.textures import cell_means, change_energy


def dynamic_texture(frames: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return ``A``, ``C`` and the states, by an SVD and least squares with a constant."""
    data = np.reshape(frames, (len(frames), -1)).astype(float)
    left, values, right = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    states = left[:, :order] * values[:order]
    regressors = np.column_stack([states[:-1], np.ones(len(states) - 1)])
    return np.linalg.lstsq(regressors, states[1:])[0][:-1].T, right[:order].T, states


def segment_textures(frames: np.ndarray, n_textures: int) -> np.ndarray:
    """Return k-means labels of each pixel's log filter energies, less their mean.

    Applied to the last few frames of a stream, this is also the causal segmenter's reference.
    """
    energies = np.mean([change_energy(frames[t : t + 5], 1) for t in range(len(frames) - 4)], 0)
    features = np.log(ndimage.gaussian_filter(energies, (0, 1.5, 1.5)) + 1e-12)
    points = (features - features.mean(axis=0)).reshape(len(features), -1).T
    centres = vq.kmeans(points, n_textures, iter=3, seed=0)[0]
    return vq.vq(points, centres)[0].reshape(frames.shape[1:])


def brightness_flow(frames: np.ndarray, steps: int = 5) -> np.ndarray:
    """Return the (right, down) shift between frames by brightness constancy (Lucas and Kanade)."""
    smooth = ndimage.gaussian_filter(np.asarray(frames, float), (0, 1, 1))
    flow, inner = np.zeros((len(frames) - 1, 2)), (slice(4, -4),) * 2
    for shift, before, after in zip(flow, smooth, smooth[1:], strict=False):
        for _ in range(steps):
            back = ndimage.shift(after, -shift[::-1], order=1, mode="nearest")
            down, right = np.gradient((before + back) / 2)
            slopes = np.column_stack([right[inner].ravel(), down[inner].ravel()])
            shift -= np.linalg.lstsq(slopes, (back - before)[inner].ravel())[0]
    return flow


def shot_novelty(frames: np.ndarray, cell: int) -> np.ndarray:
    """Return the tangent of the least angle between the six thumbnails on each side of a frame."""
    vectors = []
    for thumbnail in cell_means(frames, cell):
        detail = thumbnail - ndimage.uniform_filter(thumbnail, 9)
        vector = np.append(detail, 0.01 * abs(thumbnail.mean()) * np.sqrt(detail.size) + 1e-100)
        vectors.append(vector / np.linalg.norm(vector))

    def misfit(vector: np.ndarray, basis: list[np.ndarray]) -> float:
        system = np.vstack([np.transpose(basis), np.sqrt(0.02) * np.eye(len(basis))])
        return float(linalg.lstsq(system, np.pad(vector, (0, len(basis))))[1])

    novelty = [0.0]
    for t in range(1, len(vectors)):
        past, future = vectors[max(t - 6, 0) : t], vectors[t : t + 6]
        least = min([misfit(v, past) for v in future] + [misfit(v, future) for v in past])
        novelty.append(np.sqrt(least / max(1 - least, 1e-4)))
    return np.array(novelty)
