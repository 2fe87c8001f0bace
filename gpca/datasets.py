"""Seeded data with known groups, to try the methods on. Rows come shuffled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from gramstream.gpca.subspaces.algebra import unit_rows


def make_subspaces(
    dimension: int,
    dims: Sequence[int],
    sizes: int | Sequence[int] = 200,
    *,
    noise: float = 0.01,
    outliers: float = 0.0,
    affine: bool = False,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return ``(N, dimension)`` points near random subspaces, their labels, and the bases.

    A share ``outliers`` of the points is uniform in a box, and has the label -1.

    >>> X, labels, bases = make_subspaces(3, [2, 1], [60, 20], outliers=0.2)
    >>> X.shape, int((labels < 0).sum())
    ((100, 3), 20)
    """
    rng, counts = np.random.default_rng(seed), np.broadcast_to(sizes, len(dims))
    bases = [np.linalg.qr(rng.standard_normal((dimension, d)))[0] for d in dims]
    X = np.concatenate(
        [
            rng.standard_normal((count, len(basis.T))) @ basis.T
            + affine * rng.normal(size=dimension)
            for count, basis in zip(counts, bases, strict=True)
        ]
    )
    X += noise * rng.standard_normal(X.shape)
    strays = round(len(X) * outliers / (1 - outliers))
    X = np.concatenate([X, 2 * X.std() * rng.uniform(-1, 1, (strays, dimension))])
    order = rng.permutation(len(X))
    return X[order], np.repeat([*range(len(dims)), -1], [*counts, strays])[order], bases


def make_tracks(
    sizes: Sequence[int] = (150, 80, 60), frames: int = 30, *, noise: float = 0.3, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(points, frames, 2)`` pixel tracks of rigid bodies in perspective, and labels.

    >>> make_tracks([20, 10], 8)[0].shape
    (30, 8, 2)
    """
    rng, bodies = np.random.default_rng(seed), []
    times = np.linspace(0, 1, frames)[:, None] ** [1, 2, 3]
    for size in sizes:
        turns = Rotation.from_rotvec(times @ rng.normal(0, 0.25, (3, 3))).as_matrix()
        path = rng.uniform([-3, -2, 18], [3, 2, 22]) + times @ rng.normal(0, 0.6, (3, 3))
        bodies.append(np.einsum("fij,pj->pfi", turns, rng.uniform(-1.5, 1.5, (size, 3))) + path)
    space = np.concatenate(bodies)
    tracks = 800 * space[..., :2] / space[..., 2:] + [320, 240]
    order = rng.permutation(len(tracks))
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return tracks[order] + noise * rng.standard_normal(tracks.shape), labels[order]


def make_lit_surfaces(
    count: int = 3, lights: int = 64, side: int = 32, *, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``(count * lights, side, side)`` uint8 images of similar matte reliefs, and labels.

    Like faces under a moving lamp, each relief's images lie near a subspace of about nine
    dimensions, and shadows keep them from lying in it.

    >>> make_lit_surfaces(2, 10, 16)[0].shape
    (20, 16, 16)
    """
    rng, images = np.random.default_rng(seed), []
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]

    def bumps(number: int) -> np.ndarray:
        u, v, height = rng.uniform(-1, 1, (3, number, 1, 1))
        return np.sum(height * np.exp(-((x - u) ** 2 + (y - v) ** 2) / 0.04), axis=0)

    for _ in range(count):
        slopes = np.gradient(0.12 * bumps(30) - 0.6 * (x * x + y * y), 2 / side)
        normals = unit_rows(np.stack([-slopes[0], -slopes[1], np.ones_like(x)], axis=-1))
        lamps = unit_rows(rng.uniform([-1, -1, 0.2], [1, 1, 1], (lights, 3)))
        images.append(np.moveaxis(normals @ lamps.T, -1, 0).clip(0) * (180 + 30 * bumps(30)))
    pixels = np.concatenate(images) + rng.normal(4, 1, (count * lights, side, side))
    order = rng.permutation(len(pixels))
    return pixels.clip(0, 255).astype(np.uint8)[order], order // lights
