"""The second step of every reduction: adding the blocks' partial sums in a fixed order.

Atomic additions of floats would make results vary between runs.
"""

from __future__ import annotations

from typing import Any

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.intrinsics import warp_sum
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

WARPS = 4


@kernel
def reduce_kernel(partials: Any, out: Any) -> None:
    """Set ``out[v, i]`` to the sum of ``partials[v, i]``, one warp a sum."""
    lane, index = cuda.threadIdx.x, cuda.blockIdx.x * WARPS + cuda.threadIdx.y
    if index < out.size:
        v, i = divmod(index, out.shape[1])
        total = partials.dtype.type(0)
        for part in range(lane, partials.shape[2], WARP):
            total += partials[v, i, part]
        total = warp_sum(total)
        if lane == 0:
            out[v, i] = total


def add_partials(queue: Queue, partials: DeviceArray, out: DeviceArray) -> None:
    """Sum the ``(a, b, parts)`` array ``partials`` over its last axis, into ``out``."""
    queue.launch(reduce_kernel, -(-out.size // WARPS), (WARP, WARPS), partials, out)
