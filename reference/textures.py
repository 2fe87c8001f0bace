"""The per-pixel passes behind textures, flow and shots, in plain NumPy."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import interpolate, ndimage


def cell_means(frames: np.ndarray, cell: int) -> np.ndarray:
    """Return the mean of each square of ``(n, height, width[, channels])`` frames."""
    frames = np.asarray(frames, float)
    rows, columns = range(0, frames.shape[1], cell), range(0, frames.shape[2], cell)
    return np.array(
        [[[f[y : y + cell, x : x + cell].mean() for x in columns] for y in rows] for f in frames]
    )


def change_energy(frames: np.ndarray, cell: int) -> np.ndarray:
    """Return the ten mean absolute filter responses of each cell, for five frames in order."""
    y4, y3, y2, y1, y0 = np.asarray(frames, float)
    d = y0 - y1
    responses = [d, y0 - y2, y0 - y3, y0 - y4, d - (y1 - y2), d + (y2 - y3)]
    for taps in [0, 0, 1, -1, 0], [0, 0, 1, -2, 1]:
        for axis in 1, 0:
            sides = [ndimage.correlate1d(d, t, axis, mode="mirror") for t in (taps, taps[::-1])]
            responses.append(np.abs(sides).min(axis=0))
    return cell_means(np.abs(responses), cell)


def paint_labels(scores: np.ndarray, cell: int, shape: tuple[int, int]) -> np.ndarray:
    """Return which of the cells' ``scores``, interpolated bilinearly, is highest at each pixel."""
    points = (np.indices(shape) + 0.5) / cell - 0.5
    return np.argmax(
        [ndimage.map_coordinates(s, points, order=1, mode="nearest") for s in scores], 0
    )


def local_contrast(frames: np.ndarray) -> np.ndarray:
    """Return each inner pixel's contrast with its 5 x 5 block."""
    blocks = sliding_window_view(np.asarray(frames, float), (5, 5), axis=(1, 2))
    gaps = blocks[..., 2:3, 2:3] - blocks
    total = gaps.sum(axis=(3, 4))
    scale = abs(total) + abs(gaps).sum(axis=(3, 4)) / 4
    return np.divide(total, scale, out=np.zeros_like(total), where=scale > 0)


def shifted_gradients(
    frames: np.ndarray, shifts: np.ndarray, stride: int, shape: tuple[int, int]
) -> np.ndarray:
    """Return the values, d/dx and d/dy of each frame's cubic B-spline on its moved lattice."""
    spline = interpolate.BSpline.basis_element([-2, -1, 0, 1, 2], extrapolate=False)

    def weights(samples: int, shift: float, pixels: int) -> list[np.ndarray]:
        distances = stride * np.arange(samples)[:, None] + shift - np.arange(pixels)
        return [np.nan_to_num(spline(distances, order)) for order in (0, 1)]

    results = []
    for frame, (dx, dy) in zip(frames, shifts, strict=True):
        rows, row_slopes = weights(shape[0], dy, frame.shape[0])
        columns, column_slopes = weights(shape[1], dx, frame.shape[1])
        pairs = (rows, columns), (rows, column_slopes), (row_slopes, columns)
        results.append([left @ frame @ right.T for left, right in pairs])
    return np.swapaxes(results, 0, 1)
