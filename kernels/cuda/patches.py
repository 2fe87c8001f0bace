"""Inner products of many rows with many vectors, where arithmetic is the limit.

A block owns a square patch of the result, and multiplies tiles in shared memory with 4 × 4 sums a
thread. Slices of the block take the tile's columns in turn.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import SCRATCH_BYTES, Queue
from gramstream.kernels.cuda.reduce import add_partials
from gramstream.kernels.cuda.rings import operand, slot_of
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel
from gramstream.kernels.ring import Rows

LEAST = 16  # rows and vectors that repay a patch
SIDE = 4
EDGE = WARP  # of a patch, and of a tile
PITCH = EDGE + 1  # of a tile, so that a column lies in different banks
ACROSS = EDGE // SIDE
SLICES = 2
WARPS = SLICES * ACROSS**2 // WARP
BLOCKS = 2048  # fixed, so that every GPU gives the same bits


@functools.cache
def patches_kernel(by_columns: bool) -> Any:
    """Return the kernel whose warps read along the rows, or else down Fortran columns."""

    @kernel
    def patches_kernel(rows: Any, first: int, source: Any, symmetric: bool, partials: Any) -> None:
        tiles = cuda.shared.array((2, EDGE, PITCH), partials.dtype)
        sums = cuda.local.array((SIDE, SIDE), partials.dtype)
        zero, (vectors, count, parts) = partials.dtype.type(0), partials.shape
        # Blocks that read the same columns run together, and share them through L2.
        i0, v0, left = cuda.blockIdx.x * EDGE, cuda.blockIdx.y * EDGE, cuda.blockIdx.z * EDGE
        if symmetric and v0 < i0:
            return
        x, y, turn = cuda.threadIdx.x, cuda.threadIdx.y, cuda.threadIdx.z
        warp, lane = divmod(np.uint32((turn * ACROSS + y) * ACROSS + x), np.uint32(WARP))
        for r in range(SIDE):
            for c in range(SIDE):
                sums[r, c] = zero
        while left < rows.shape[1]:
            for step in range(EDGE // WARPS):
                other = np.uint32(step * WARPS + warp)
                k, j = (lane, other) if by_columns else (other, lane)
                a = b = zero
                if left + j < rows.shape[1]:
                    if i0 + k < count:
                        a += rows[slot_of(rows, first, i0 + k), np.uint64(left + j)].conjugate()
                    if v0 + k < vectors:
                        b = operand(source, v0 + k, left + j, zero)
                tiles[0, j, k], tiles[1, j, k] = a, b
            cuda.syncthreads()
            for step in range(EDGE // SLICES):
                j = np.uint32(step * SLICES + turn)
                for r in range(SIDE):
                    b = tiles[1, j, np.uint32(y + r * ACROSS)]
                    for c in range(SIDE):
                        sums[r, c] += b * tiles[0, j, np.uint32(x + c * ACROSS)]
            cuda.syncthreads()
            left += parts * EDGE
        for r in range(SIDE):
            for c in range(SIDE):
                tiles[turn, y + r * ACROSS, x + c * ACROSS] = sums[r, c]
        cuda.syncthreads()
        for line in range(warp, EDGE, WARPS):
            v, i, total = v0 + line, i0 + lane, tiles[0, line, lane] + tiles[1, line, lane]
            if v < vectors and i < count and not (symmetric and v < i):
                partials[v, i, cuda.blockIdx.z] = total
                if symmetric:
                    partials[i, v, cuda.blockIdx.z] = total.conjugate() if i < v else total.real

    return patches_kernel


def products(queue: Queue, rows: Rows, source: Any, symmetric: bool, out: DeviceArray) -> None:
    """Set ``out[v, i]`` to the product of row ``i`` with `operand` ``v`` of ``source``."""
    a, (down, across) = rows.array, (-(-n // EDGE) for n in out.shape)
    parts = min(BLOCKS // (down * across), a.shape[1] // (8 * EDGE), SCRATCH_BYTES // out.nbytes)
    partials = queue.scratch((*out.shape, max(parts, 1)), out.dtype)
    function = patches_kernel(abs(a.strides[0]) < abs(a.strides[1]))
    grid, block = (across, down, max(parts, 1)), (ACROSS, ACROSS, SLICES)
    queue.launch(function, grid, block, a, rows.first, source, symmetric, partials)
    add_partials(queue, partials, out)
