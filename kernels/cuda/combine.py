"""Weighted sums of rows."""

from __future__ import annotations

import functools
from typing import Any

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.intrinsics import load_pack
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, kernel
from gramstream.kernels.ring import Rows

THREADS = 128
SUM_BYTES = 256  # of registers in one thread


@functools.cache
def combine_kernel(lanes: int, group: int, by_parts: bool) -> Any:
    """Return the kernel in which a thread makes ``group`` sums of ``lanes`` adjacent columns.

    ``by_parts`` is for complex weights on real rows, which take two multiplications and not four.
    """

    @kernel
    def combine_kernel(weights: Any, rows: Any, first: int, groups: int, out: Any) -> None:
        sums = cuda.local.array((group, lanes), out.dtype)
        # Blocks that read the same columns run together, and share them through L2.
        part, k0 = cuda.blockIdx.x // groups, cuda.blockIdx.x % groups * group
        left = (part * THREADS + cuda.threadIdx.x) * lanes
        for k in range(group):
            for e in range(lanes):
                sums[k, e] = 0
        for i in range(weights.shape[1]):
            slot = first + i if first + i < len(rows) else first + i - len(rows)
            pack = load_pack(rows, slot, left, lanes)
            for k in range(group):
                weight = weights[min(k0 + k, len(weights) - 1), i]
                for e in range(lanes):
                    if by_parts:
                        sums[k, e] += complex(weight.real * pack[e], weight.imag * pack[e])
                    else:
                        sums[k, e] += weight * pack[e]
        for k in range(group):
            for e in range(lanes):
                if k0 + k < len(out) and left + e < out.shape[1]:
                    out[k0 + k, left + e] = sums[k, e]

    return combine_kernel


def combine(queue: Queue, weights: DeviceArray, rows: Rows, out: DeviceArray) -> None:
    """Set ``out`` to ``weights @ rows``; ``rows`` may be padded beyond ``out``'s width."""
    lanes = min(4, 16 // rows.array.itemsize)
    if not rows.array.rows_aligned(lanes * rows.array.itemsize):
        lanes = 1
    group = 1 if len(out) == 1 else min(8, SUM_BYTES // (lanes * out.itemsize))
    groups = -(-len(out) // group)
    grid = groups * -(-out.shape[1] // (THREADS * lanes))
    function = combine_kernel(lanes, group, weights.dtype.kind == "c" != rows.array.dtype.kind)
    queue.launch(function, grid, THREADS, weights, rows.array, rows.first, groups, out)
