"""The per-pixel passes behind textures, flow and shots, each sent to the back end of its place.

They take checked arrays that are already in ``place``. A cell is a square of pixels; the last
cells of a row or column may be cut short, and are averaged over the pixels that they have.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import launch
from gramstream.kernels.places import Array, as_stored
from gramstream.kernels.points import run

#: Frames that `change_energy` compares.
N_LAGS = 5
#: Filters whose energies `change_energy` returns.
N_FILTERS = 10
#: Pixels that `local_contrast` drops from each edge.
CONTRAST_MARGIN = 2


def grid_shape(shape: tuple[int, ...], cell: int) -> tuple[int, int]:
    """Return the rows and columns of cells that cover a frame of ``shape``."""
    return -(-shape[0] // cell), -(-shape[1] // cell)


def cell_means(place: Any, frames: Array, cell: int, out: Array = None) -> Array:
    """Return the float32 mean of each cell of ``(n, height, width[, channels])`` real frames."""
    count, height, width = frames.shape[:3]
    channels = frames.shape[3] if frames.ndim == 4 else 1
    if out is None:
        out = place.empty((count, *grid_shape((height, width), cell)), np.float32)
    rows = as_stored(frames).reshape((count, height, width * channels))
    run(place, "cell_means", "cell_means", rows, cell, cell * channels, out)
    return out


def change_energy(place: Any, ring: Array, newest: int, cell: int, out: Array) -> None:
    """Set ``out[k]`` to each cell's mean absolute response to filter ``k``.

    ``ring`` holds the last `N_LAGS` float32 frames, ``y0`` in slot ``newest`` and ``y1`` to ``y4``
    before it. With ``d = y0 - y1``, the six filters in time are ``d``, ``y0 - y2``, ``y0 - y3``,
    ``y0 - y4``, ``d - (y1 - y2)`` and ``d + (y2 - y3)``. The four in space are the first and then
    the second differences of ``d``, along x and along y, mirrored at the frame's edge. Each is
    taken to both sides and the smaller kept, so the border between two textures adds nothing.
    """
    slots = tuple((newest - lag) % N_LAGS for lag in range(N_LAGS))
    run(place, "change_energy", "change_energy", ring, slots, cell, out)


def paint_labels(place: Any, scores: np.ndarray, labels: np.ndarray, cell: int, out: Array) -> None:
    """Give each pixel of ``out`` the label whose score, interpolated between cells, is highest.

    ``scores`` is ``(labels, rows, columns)``; it and ``labels`` are on the host.
    """
    table = np.empty((len(labels), scores.shape[1] + 1, scores.shape[2]), np.float32)
    table[:, :-1], table[:, -1] = scores, labels[:, None]  # one upload carries both
    run(place, "paint_labels", "paint_labels", launch.operand(place, table), cell, out)


def local_contrast(place: Any, frames: Array, out: Array = None) -> Array:
    """Return how each pixel of float32 frames stands out from its 5 x 5 block, from -1 to 1.

    With ``g`` its gaps to the block's pixels, that is ``sum(g) / (|sum(g)| + sum(|g|) / 4)``, so
    faint detail counts as much as strong. `CONTRAST_MARGIN` pixels are dropped from each edge.
    """
    count, height, width = frames.shape
    shape = count, height - 2 * CONTRAST_MARGIN, width - 2 * CONTRAST_MARGIN
    if out is None:
        out = place.empty(shape, np.float32)
    run(place, "local_contrast", "local_contrast", frames, out)
    return out


def shifted_gradients(
    place: Any, frames: Array, shifts: np.ndarray, stride: int, out: Array
) -> None:
    """Sample the cubic B-spline of float32 frames, and its two derivatives, on moved lattices.

    ``out[:, t, i, j]`` is the value, d/dx and d/dy of frame ``t`` at ``stride * (j, i) +
    shifts[t]``, where ``shifts`` is a host array of (x, y). Frames are zero outside.
    """
    whole = np.floor(shifts)
    powers = (shifts - whole)[..., None] ** np.arange(4)
    # For each frame and axis: the first of four pixels, their weights, and the derivatives.
    taps = np.dstack([whole - 1, powers @ _SPLINE, (powers[..., :3] * [1, 2, 3]) @ _SPLINE[1:]])
    table = launch.operand(place, taps.astype(np.float32))
    run(place, "shifted_gradients", "shifted_gradients", frames, table, stride, out)


_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
