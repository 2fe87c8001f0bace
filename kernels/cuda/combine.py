"""Weighted sums of rows."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.intrinsics import load_pack
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.rings import slot_of
from gramstream.kernels.cuda.toolkit import cuda, kernel
from gramstream.kernels.points import nothing
from gramstream.kernels.ring import Rows

THREADS = 128
SUM_BYTES = 384  # of registers in one thread


@functools.cache
def combine_kernel(lanes: int, group: int, by_parts: bool) -> Any:
    """Return the kernel in which a thread makes ``group`` sums of ``lanes`` adjacent columns.

    ``by_parts`` is for complex weights on real rows, which take two multiplications and not four.
    Sum ``k`` is row ``starts[k]`` of the result, if ``starts`` is not empty, and a row between two
    starts is its conjugate.
    """

    @kernel
    def combine_kernel(
        weights: Any, starts: Any, rows: Any, first: int, groups: int, out: Any
    ) -> None:
        sums = cuda.local.array((group, lanes), out.dtype)
        # Blocks that read the same columns run together, and share them through L2.
        part, k0 = cuda.blockIdx.x // groups, cuda.blockIdx.x % groups * group
        left = (part * THREADS + cuda.threadIdx.x) * lanes
        for k in range(group):
            for e in range(lanes):
                sums[k, e] = 0
        for i in range(weights.shape[1]):
            pack = load_pack(rows, slot_of(rows, first, i), left, lanes)
            for k in range(group):
                weight = weights[np.uint64(min(k0 + k, len(weights) - 1)), np.uint64(i)]
                for e in range(lanes):
                    if by_parts:
                        sums[k, e] += complex(weight.real * pack[e], weight.imag * pack[e])
                    else:
                        sums[k, e] += weight * pack[e]
        for k in range(group):
            if k0 + k < len(weights):
                row = np.uint64(starts[k0 + k] if len(starts) else k0 + k)
                paired = by_parts and len(starts) > 0 and starts[k0 + k + 1] - starts[k0 + k] > 1
                for e in range(lanes):
                    if left + e < out.shape[1]:
                        out[row, np.uint64(left + e)] = sums[k, e]
                        if paired:
                            out[row + np.uint64(1), np.uint64(left + e)] = sums[k, e].conjugate()

    return combine_kernel


def _starts(weights: np.ndarray) -> np.ndarray:
    """Number the rows that do not complete a conjugate pair, and then the end."""
    starts = [0]
    for k in range(1, len(weights)):
        if starts[-1] != k - 1 or not np.array_equal(weights[k], weights[k - 1].conj()):
            starts.append(k)
    return np.array([*starts, len(weights)])


def combine(queue: Queue, weights: Any, rows: Rows, out: DeviceArray) -> None:
    """Set ``out`` to ``weights @ rows``; ``rows`` may be padded beyond ``out``'s width."""
    array, starts = rows.array, nothing(out, np.int64)
    by_parts = weights.dtype.kind == "c" != array.dtype.kind
    if isinstance(weights, np.ndarray):
        if by_parts:
            distinct = _starts(weights)
            weights, starts = weights[distinct[:-1]], queue.put(distinct, use="sums")
        weights = queue.put(weights, use="operand")
    lanes = min(4, 16 // array.itemsize)
    if not array.rows_aligned(lanes * array.itemsize):
        lanes = 1
    groups = -(-len(weights) // min(8, SUM_BYTES // (lanes * out.itemsize)))
    function = combine_kernel(lanes, -(-len(weights) // groups), by_parts)
    grid = groups * -(-out.shape[1] // (THREADS * lanes))
    queue.launch(function, grid, THREADS, weights, starts, array, rows.first, groups, out)
