"""Distances from points to subspaces, and the nearest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, inline, kernel
from gramstream.kernels.subspaces import Flats

THREADS = 128
EACH = 4  # points in a thread, which share its reads of the table
VECTORS = 4  # projections of each in its registers


@inline
def _squares(X: Any, points: Any, table: Any, layout: Any, out: Any) -> None:
    """Set ``out`` to the squared distances from the subspace of one row of the layout."""
    along, whole = cuda.local.array((EACH, VECTORS), np.float64), cuda.local.array(EACH, np.float64)
    start, stop = layout[0], layout[1]
    for p in range(EACH):
        out[p] = 0.0
    for first in range(start + 1, max(stop, start + 2), VECTORS):
        for p in range(EACH):
            whole[p] = 0.0
            for v in range(VECTORS):
                along[p, v] = 0.0
        for column in range(X.shape[1]):
            d = np.uint64(column)
            for p in range(EACH):
                x = X[points[p], d] - table[np.uint64(start), d]
                whole[p] += x * x
                for v in range(VECTORS):
                    along[p, v] += x * table[np.uint64(min(first + v, stop - 1)), d]
        for p in range(EACH):
            for v in range(VECTORS):
                out[p] += along[p, v] * along[p, v] if first + v < stop else 0.0
    for p in range(EACH):
        square = whole[p] - out[p] if layout[2] else out[p]
        out[p] = 0.0 if square < 0.0 else square


@kernel
def assign_kernel(
    X: Any, table: Any, layout: Any, labels: Any, distances: Any, outliers: Any, every: Any
) -> None:
    """Give a thread `EACH` points, which stay in L1; a warp reads each table entry together."""
    points, nearest = cuda.local.array(EACH, np.uint64), cuda.local.array(EACH, np.int32)
    squares, least = cuda.local.array(EACH, np.float64), cuda.local.array(EACH, np.float64)
    near = cuda.local.array(EACH, np.bool_)
    start = np.int64(cuda.blockIdx.x) * EACH * THREADS + cuda.threadIdx.x
    for p in range(EACH):
        points[p], near[p] = min(start + p * THREADS, len(X) - 1), False
    for i in range(len(layout)):
        _squares(X, points, table, layout[i], squares)
        limit = table[layout[i, 0], X.shape[1]]
        for p in range(EACH):
            if i == 0 or squares[p] < least[p]:
                least[p], nearest[p] = squares[p], i
            near[p] |= squares[p] <= limit
            if start + p * THREADS < len(every):
                every[points[p], i] = math.sqrt(squares[p])
    for p in range(EACH):
        if start + p * THREADS < len(labels):
            labels[points[p]], outliers[points[p]] = nearest[p], not near[p]
            distances[points[p]] = math.sqrt(least[p])


def assign(queue: Queue, X: DeviceArray, flats: Flats, *results: DeviceArray) -> None:
    """Fill labels, distances and outliers, or else all the distances; the rest are empty."""
    table, layout = queue.put(flats.table, use="operand"), queue.put(flats.layout, use="sums")
    grid = -(-len(X) // (EACH * THREADS))
    queue.launch(assign_kernel, grid, THREADS, X, table, layout, *results)
