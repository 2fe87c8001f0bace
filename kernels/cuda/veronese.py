"""The Veronese map. Its cost is the writes, so each order of the result has its own kernel."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.tables import resident
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

THREADS = 256
RUN = 32  # points in a thread of the kernel for rows
TILE = 256  # points in a block of the kernel for columns
EACH = TILE // WARP  # of them in a thread
STAGED = 16  # coordinates at most, for the tile to fit in shared memory


@functools.cache
def rows_kernel(degree: int) -> Any:
    """Return the kernel in which a warp writes along C-ordered rows.

    A thread keeps one monomial's factors in registers, and walks down every ``step``-th row.
    """

    @kernel
    def rows_kernel(X: Any, factors: Any, scales: Any, step: int, chunks: int, out: Any) -> None:
        mine = cuda.local.array(degree, np.uint32)
        batch, chunk = divmod(np.uint32(cuda.blockIdx.x), np.uint32(chunks))
        row, m = divmod(np.uint32(chunk * THREADS + cuda.threadIdx.x), np.uint32(len(factors)))
        if row >= step:
            return
        for k in range(degree):
            mine[k] = factors[m, k]
        first: Any = np.int64(batch) * step * RUN
        scale = scales[m]
        point, stop = np.uint64(first + np.int64(row)), np.uint64(min(first + step * RUN, len(X)))
        while point < stop:
            value = scale
            for k in range(degree):
                value *= X[point, mine[k]]
            out[point, m] = value
            point += np.uint64(step)

    return rows_kernel


@functools.cache
def columns_kernel(degree: int) -> Any:
    """Return the kernel in which a warp writes one monomial of a tile, down a Fortran column."""

    @kernel
    def columns_kernel(X: Any, factors: Any, scales: Any, out: Any) -> None:
        tile = cuda.shared.array((STAGED, TILE), out.dtype)
        values = cuda.local.array(EACH, out.dtype)
        lane, warp = np.uint32(cuda.threadIdx.x), cuda.threadIdx.y
        first, thread = np.int64(cuda.blockIdx.x) * TILE, np.uint32(warp * WARP + lane)
        for d in range(X.shape[1]):
            tile[d, thread] = X[np.uint64(min(first + thread, len(X) - 1)), d]
        cuda.syncthreads()
        for m in range(warp, len(factors), cuda.blockDim.y):
            for e in range(EACH):
                values[e] = scales[np.uint32(m)]
            for k in range(degree):
                factor = np.uint32(factors[np.uint32(m), k])
                for e in range(EACH):
                    values[e] *= tile[factor, np.uint64(lane + e * WARP)]
            for e in range(EACH):
                if first + lane + e * WARP < len(X):
                    out[np.uint64(first + lane + e * WARP), np.uint32(m)] = values[e]

    return columns_kernel


def _typed_scales(dimension: int, degree: int, scaled: bool, dtype: np.dtype) -> np.ndarray:
    return monomials.scales(dimension, degree, scaled).astype(dtype)


def veronese(queue: Queue, X: DeviceArray, degree: int, scaled: bool, out: DeviceArray) -> None:
    """Set ``out`` to the monomials of the rows of ``X``."""
    (length, dimension), count = X.shape, out.shape[1]
    factors = resident(queue, monomials.factors, dimension, degree)
    scales = resident(queue, _typed_scales, dimension, degree, scaled, out.dtype)
    if abs(out.strides[0]) < abs(out.strides[1]) and dimension <= STAGED:
        grid, block = -(-length // TILE), (WARP, TILE // WARP)
        queue.launch(columns_kernel(degree), grid, block, X, factors, scales, out)
    else:
        step, chunks = max(THREADS // count, 1), -(-count // THREADS)
        grid, threads = -(-length // (step * RUN)) * chunks, min(step * count, THREADS)
        queue.launch(rows_kernel(degree), grid, threads, X, factors, scales, step, chunks, out)
