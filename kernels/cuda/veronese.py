"""The Veronese map. Its cost is the writes, so each order of the result has its own kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.tables import resident
from gramstream.kernels.cuda.toolkit import cuda, kernel

THREADS = 128
BATCH = 8  # points in a thread, which share each read of the tables
STAGED = 32  # coordinates at most for the kernel that keeps its points in shared memory


@kernel
def rows_kernel(X: Any, factors: Any, scales: Any, out: Any) -> None:
    """Give a thread one monomial of several points, so that a warp writes along C-ordered rows."""
    values = cuda.local.array(BATCH, out.dtype)
    count = len(factors)
    # A block covers BATCH runs of `step` rows, where `step` rows give its threads a value each.
    step, chunks = max(THREADS // count, 1), (count + THREADS - 1) // THREADS
    batch, chunk = divmod(np.uint32(cuda.blockIdx.x), np.uint32(chunks))
    row, m = divmod(np.uint32(chunk * THREADS + cuda.threadIdx.x), np.uint32(count))
    if row >= step:
        return
    first: Any = np.int64(batch) * step * BATCH + np.int64(row)
    for b in range(BATCH):
        values[b] = scales[m]
    for k in range(factors.shape[1]):
        d = np.uint32(factors[m, k])
        for b in range(BATCH):
            values[b] *= X[np.uint64(min(first + b * step, len(X) - 1)), d]
    for b in range(BATCH):
        if first + b * step < len(X):
            out[np.uint64(first + b * step), m] = values[b]


@kernel
def columns_kernel(X: Any, factors: Any, scales: Any, out: Any) -> None:
    """Give a thread all monomials of one point, so that a warp writes down Fortran columns."""
    tile = cuda.shared.array((STAGED, THREADS), out.dtype)
    thread, last = cuda.threadIdx.x, factors.shape[1] - 1
    point = np.int64(cuda.blockIdx.x) * THREADS + thread
    if point >= len(X):
        return
    for d in range(X.shape[1]):
        tile[d, thread] = X[point, d]
    m = 0
    while m < len(factors):  # a run of monomials that differ in their last factor alone
        prefix = out.dtype.type(1)
        for k in range(last):
            prefix *= tile[np.uint32(factors[m, k]), thread]
        for d in range(factors[m, last], X.shape[1]):
            out[point, np.uint64(m)] = prefix * tile[np.uint32(d), thread] * scales[np.uint64(m)]
            m += 1


def _typed_scales(dimension: int, degree: int, scaled: bool, dtype: np.dtype) -> np.ndarray:
    return monomials.scales(dimension, degree, scaled).astype(dtype)


def veronese(queue: Queue, X: DeviceArray, degree: int, scaled: bool, out: DeviceArray) -> None:
    """Set ``out`` to the monomials of the rows of ``X``."""
    (length, dimension), count = X.shape, out.shape[1]
    factors = resident(queue, monomials.factors, dimension, degree)
    scales = resident(queue, _typed_scales, dimension, degree, scaled, out.dtype)
    if abs(out.strides[0]) < abs(out.strides[1]) and dimension <= STAGED:
        function, grid = columns_kernel, -(-length // THREADS)
    else:
        batches = -(-length // (max(THREADS // count, 1) * BATCH))
        function, grid = rows_kernel, batches * -(-count // THREADS)
    queue.launch(function, grid, THREADS, X, factors, scales, out)
