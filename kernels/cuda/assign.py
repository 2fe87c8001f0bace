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
VECTORS = 4  # projections in a thread's registers


@inline
def _square(X: Any, point: int, table: Any, start: int, stop: int, spans: bool) -> float:
    """Return the squared distance from the subspace in ``table[start:stop]``."""
    along = cuda.local.array(VECTORS, np.float64)
    projected, whole = 0.0, 0.0
    for first in range(start + 1, max(stop, start + 2), VECTORS):
        whole = 0.0
        for v in range(VECTORS):
            along[v] = 0.0
        for d in range(X.shape[1]):
            x = X[point, d] - table[start, d]
            whole += x * x
            for v in range(VECTORS):
                along[v] += x * table[min(first + v, stop - 1), d]
        for v in range(VECTORS):
            if first + v < stop:
                projected += along[v] * along[v]
    square = whole - projected if spans else projected
    return 0.0 if square < 0.0 else square


@kernel
def assign_kernel(
    X: Any, table: Any, layout: Any, labels: Any, distances: Any, outliers: Any, every: Any
) -> None:
    """Give a thread one point, which stays in L1; a warp reads each table entry together."""
    point = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    if point >= len(X):
        return
    least, nearest, near = 0.0, 0, False
    for i in range(len(layout)):
        square = _square(X, point, table, layout[i, 0], layout[i, 1], layout[i, 2] != 0)
        if i == 0 or square < least:
            least, nearest = square, i
        near |= square <= table[layout[i, 0], X.shape[1]]
        if len(every):
            every[point, i] = math.sqrt(square)
    if len(labels):
        labels[point], distances[point], outliers[point] = nearest, math.sqrt(least), not near


def assign(queue: Queue, X: DeviceArray, flats: Flats, *results: DeviceArray) -> None:
    """Fill labels, distances and outliers, or else all the distances; the rest are empty."""
    table, layout = queue.put(flats.table, use="operand"), queue.put(flats.layout, use="sums")
    queue.launch(assign_kernel, -(-len(X) // THREADS), THREADS, X, table, layout, *results)
