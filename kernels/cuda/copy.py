"""Copies on the device that convert type and layout."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

if TYPE_CHECKING:
    from gramstream.kernels.cuda.queue import Queue

THREADS = 256
WARPS = THREADS // WARP
PITCH = WARP + 1  # of a square, so that a column lies in different banks
AXES = 4


@kernel
def copy_kernel(source: Any, target: Any) -> None:
    """Copy between arrays of four axes and any strides, one element a thread."""
    rest = np.uint64(cuda.blockIdx.x * THREADS + cuda.threadIdx.x)
    if rest < np.uint64(target.size):
        rest, m = divmod(rest, np.uint64(target.shape[3]))
        rest, k = divmod(rest, np.uint64(target.shape[2]))
        i, j = divmod(rest, np.uint64(target.shape[1]))
        target[i, j, k, m] = source[i, j, k, m]


@kernel
def transpose_kernel(source: Any, target: Any) -> None:
    """Copy a matrix by squares, reading down its columns and writing along its rows."""
    square = cuda.shared.array((WARP, PITCH), target.dtype)
    (height, width), lane = target.shape, np.uint32(cuda.threadIdx.x)
    down, across = divmod(np.uint32(cuda.blockIdx.x), np.uint32((width + WARP - 1) // WARP))
    top, left = np.int64(down) * WARP, np.int64(across) * WARP
    for step in range(WARP // WARPS):
        k = np.uint32(step * WARPS + cuda.threadIdx.y)
        if top + lane < height and left + k < width:
            square[k, lane] = source[np.uint64(top + lane), np.uint64(left + k)]
    cuda.syncthreads()
    for step in range(WARP // WARPS):
        k = np.uint32(step * WARPS + cuda.threadIdx.y)
        if top + k < height and left + lane < width:
            target[np.uint64(top + k), np.uint64(left + lane)] = square[lane, k]


def copy(queue: Queue, source: DeviceArray, target: DeviceArray) -> None:
    """Set ``target[...] = source``, for arrays of one shape."""
    if target.ndim > AXES:
        for i in range(len(target)):
            copy(queue, source[i], target[i])
        return
    # Neighbouring threads write neighbouring values.
    order = sorted(range(target.ndim), key=lambda axis: -abs(target.strides[axis]))
    source, target = source.transpose(order), target.transpose(order)
    if target.ndim == 2 and min(target.shape) >= WARP and source.strides[0] == source.itemsize:
        grid = math.prod(-(-n // WARP) for n in target.shape)
        queue.launch(transpose_kernel, grid, (WARP, WARPS), source, target)
    else:
        widen, grid = (None,) * (AXES - target.ndim), -(-target.size // THREADS)
        queue.launch(copy_kernel, grid, THREADS, source[widen], target[widen])
