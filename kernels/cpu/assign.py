"""Distances from points to subspaces, and the nearest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.points import PADDING, load_tile, tile_points
from gramstream.kernels.cpu.polynomial import weighted_sum
from gramstream.kernels.subspaces import Flats
from gramstream.kernels.threads import map_spans


@kernel
def _squares(tile: Any, size: int, rows: Any, spans: bool, centred: Any, sums: Any) -> None:
    """Set ``sums[0]`` to the squared distances from the subspace whose table is ``rows``."""
    square, along = sums[0], sums[1]
    for j in range(size):
        square[j] = 0.0
    for d in range(len(tile)):
        offset, x, y = rows[0, d], tile[d], centred[d]
        for j in range(size):
            y[j] = x[j] - offset
        if spans:
            for j in range(size):
                square[j] += y[j] * y[j]
    sign = -1.0 if spans else 1.0
    for v in range(1, len(rows)):
        weighted_sum(rows[v], centred, size, along)
        for j in range(size):
            square[j] += sign * along[j] * along[j]
    for j in range(size):
        square[j] = 0.0 if square[j] < 0.0 else square[j]


@kernel
def _assign(X: Any, table: Any, layout: Any, width: int, start: int, stop: int, out: Any) -> None:
    work = np.empty((2 * X.shape[1] + 5, width + PADDING))
    sums, tile, centred = work[:5], work[5 : 5 + X.shape[1]], work[5 + X.shape[1] :]
    labels, distances, outliers, every = out
    square, least, nearest, near = sums[0], sums[2], sums[3], sums[4]
    for left in range(start, stop, width):
        size = min(width, stop - left)
        load_tile(X, left, size, tile)
        for i in range(len(layout)):
            rows = table[layout[i, 0] : layout[i, 1]]
            _squares(tile, size, rows, layout[i, 2] != 0, centred, sums)
            if len(every):
                column = every[left:, i]
                for j in range(size):
                    column[j] = math.sqrt(square[j])
                continue
            if i == 0:
                for j in range(size):
                    least[j], nearest[j], near[j] = square[j], 0.0, 0.0
            limit, label = rows[0, len(tile)], float(i)
            for j in range(size):
                value, best, before = square[j], least[j], nearest[j]
                nearest[j] = label if value < best else before
                least[j] = value if value < best else best
                near[j] += 1.0 if value <= limit else 0.0
        if len(labels):
            a, b, c = labels[left:], distances[left:], outliers[left:]
            for j in range(size):
                a[j], b[j], c[j] = nearest[j], math.sqrt(least[j]), near[j] == 0.0


def assign(X: np.ndarray, flats: Flats, *results: np.ndarray) -> None:
    """Fill labels, distances and outliers, or else all the distances; the rest are empty."""
    width = tile_points(4 * X.shape[1], 32)
    work = len(X) * flats.table.size
    map_spans(lambda i, j: _assign(X, *flats, width, i, j, results), len(X), work, width)
