"""Distances from points to subspaces, and the nearest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.points import PADDING, load_tile
from gramstream.kernels.cpu.registers import STEP, add_multiples
from gramstream.kernels.subspaces import Flats
from gramstream.kernels.threads import map_spans


@inline
def _squares(tile: Any, size: int, rows: Any, spans: bool, along: Any, square: Any) -> None:
    """Set ``square`` to the squared distances of centred points from the subspace of ``rows``."""
    for v in range(len(rows) + 1):
        for j in range(size):
            along[v, j] = 0.0
    for d in range(0, len(tile), 4):
        four = d, d + 1, d + 2, d + 3
        add_multiples(tile, four, 0, rows[:, d:], along, size, ((), 0), len(tile) - d)
    for j in range(size):
        square[j] = 0.0
    for v in range(len(rows)):
        for j in range(size):
            square[j] += along[v, j] ** 2
    if spans:
        for d in range(len(tile)):
            for j in range(size):
                square[j] -= tile[d, j] ** 2
        for j in range(size):
            square[j] = 0.0 if square[j] > 0.0 else -square[j]


@kernel
def _assign(X: Any, table: Any, layout: Any, width: int, start: int, stop: int, out: Any) -> None:
    dimension, (labels, distances, outliers, every) = X.shape[1], out
    tile, centred = np.empty((dimension, width + PADDING)), np.empty((dimension, width + PADDING))
    along, lines = np.empty((dimension + 1, width + PADDING)), np.empty((4, width + PADDING))
    square, least, nearest, near = lines[0], lines[1], lines[2], lines[3]
    fours, moved = np.zeros((len(table), dimension + 3)), False
    for v in range(len(table)):
        for d in range(dimension):
            fours[v, d] = table[v, d]
    for i in range(len(layout)):
        for d in range(dimension):
            moved |= table[layout[i, 0], d] != 0
    for left in range(start, stop, width):
        size = min(width, stop - left)
        load_tile(X, left, size, tile)
        for i in range(len(layout)):
            first, last = layout[i, 0], layout[i, 1]
            for d in range(dimension if moved else 0):
                offset = table[first, d]
                for j in range(size):
                    centred[d, j] = tile[d, j] - offset
            rows, spans = fours[first + 1 : last], layout[i, 2] != 0
            _squares(centred if moved else tile, size, rows, spans, along, square)
            if len(every):
                column = every[left:, i]
                for j in range(size):
                    column[j] = math.sqrt(square[j])
                continue
            if i == 0:
                for j in range(size):
                    least[j], nearest[j], near[j] = square[j], 0.0, 0.0
            limit, label = table[first, dimension], float(i)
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
    width = max(min(3072 // X.shape[1], 240) // STEP, 4) * STEP
    work = len(X) * flats.table.size
    map_spans(lambda i, j: _assign(X, *flats, width, i, j, results), len(X), work, width)
