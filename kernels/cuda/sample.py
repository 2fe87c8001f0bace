"""The passes behind `gramstream.kernels.sampling`. Integer atomics give the same in any order."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import rowkeys
from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, inline, kernel

THREADS = 128
BLOCKS = 1024

_row_key = inline(rowkeys.row_key)


@kernel
def magnitude_kernel(X: Any, out: Any) -> None:
    """Keep the largest bits of an absolute value: they sort like the value, with NaN on top."""
    largest = np.int64(0)
    for row in range(cuda.grid(1), len(X), cuda.gridsize(1)):
        for d in range(X.shape[1]):
            largest = max(largest, np.float64(X[row, d]).view(np.int64) & rowkeys.NO_KEY)
    cuda.atomic.max(out, cuda.threadIdx.x, largest)


@kernel
def minima_kernel(X: Any, only: Any, projections: Any, find_rows: bool, table: Any) -> None:
    """Lower each bucket's key; in a second launch, find the first row that has it."""
    for row in range(cuda.grid(1), len(X), cuda.gridsize(1)):
        if not len(only) or only[row]:
            key = _row_key(X, row, projections)
            bucket = key & (table.shape[1] - 1)
            if not find_rows:
                cuda.atomic.min(table, (0, bucket), key)
            elif key == table[0, bucket]:
                cuda.atomic.min(table, (1, bucket), row)


@kernel
def take_kernel(X: Any, rows: Any, out: Any) -> None:
    """Copy one row a block."""
    for d in range(cuda.threadIdx.x, X.shape[1], THREADS):
        out[cuda.blockIdx.x, d] = X[rows[cuda.blockIdx.x], d]


def _grid(X: DeviceArray) -> int:
    return min(-(-len(X) // THREADS), BLOCKS)


def magnitude(queue: Queue, X: DeviceArray) -> float:
    """Return the largest absolute value, or NaN."""
    out = queue.zeros((THREADS,), np.int64)
    queue.launch(magnitude_kernel, _grid(X), THREADS, X, out)
    return float(queue.get(out).max().view(np.float64))


def bucket_minima(
    queue: Queue, X: DeviceArray, only: DeviceArray, projections: np.ndarray, buckets: int
) -> np.ndarray:
    """Return ``(2, buckets)``: the lowest key in each bucket, and the first row that has it."""
    table = queue.put(np.full((2, buckets), rowkeys.NO_KEY), use="sums")
    operand = queue.put(projections, use="operand")
    for find_rows in (0, 1):
        queue.launch(minima_kernel, _grid(X), THREADS, X, only, operand, find_rows, table)
    return queue.get(table)


def take_rows(queue: Queue, X: DeviceArray, rows: np.ndarray) -> np.ndarray:
    """Return ``X[rows]`` on the host, in float64."""
    out = queue.scratch((len(rows), X.shape[1]), np.float64)
    queue.launch(take_kernel, len(rows), THREADS, X, queue.put(rows, use="operand"), out)
    return queue.get(out)
