"""Copies on the device that convert type and layout."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.toolkit import cuda, kernel

if TYPE_CHECKING:
    from gramstream.kernels.cuda.queue import Queue

THREADS = 256
AXES = 4


@kernel
def copy_kernel(source: Any, target: Any) -> None:
    """Copy between arrays of four axes and any strides, one element a thread."""
    rest = cuda.blockIdx.x * THREADS + cuda.threadIdx.x
    if rest < target.size:
        rest, m = divmod(rest, target.shape[3])
        rest, k = divmod(rest, target.shape[2])
        i, j = divmod(rest, target.shape[1])
        target[i, j, k, m] = source[i, j, k, m]


def copy(queue: Queue, source: DeviceArray, target: DeviceArray) -> None:
    """Set ``target[...] = source``, for arrays of one shape."""
    if target.ndim > AXES:
        for i in range(len(target)):
            copy(queue, source[i], target[i])
        return
    widen = (None,) * (AXES - target.ndim)
    queue.launch(copy_kernel, -(-target.size // THREADS), THREADS, source[widen], target[widen])
