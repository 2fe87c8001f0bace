"""Inner products of rows with vectors: the pass behind every Gram column and matrix.

A block holds one tile of the vectors in shared memory. Each of its warps streams whole rows of
that tile through registers, with all of a row's 16-byte loads in flight at once, so the rows are
read once and nothing but a few partial sums is written. Many vectors go to `patches` instead.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gramstream.kernels.cuda import patches
from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.intrinsics import dot4, load_pack, warp_sum
from gramstream.kernels.cuda.queue import SCRATCH_BYTES, Queue
from gramstream.kernels.cuda.reduce import add_partials
from gramstream.kernels.cuda.rings import operand, slot_of
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel
from gramstream.kernels.ring import Rows

WARPS = 8
BLOCKS = 1024  # about what an H100 holds at once; fixed, so that every GPU gives the same bits
GROUP = 8  # vectors that share one read of the rows
RUN = 4  # columns in flight in a thread, in Fortran order
SHARED_BYTES = 1 << 15


class Plan(NamedTuple):
    """The constants that a kernel is compiled for."""

    lanes: int  # elements in one load
    packs: int  # loads that a thread makes of each row of a tile
    group: int  # vectors in shared memory
    staged: str  # their type there; uint32 stands for four uint8

    @property
    def tile(self) -> int:
        return WARP * self.lanes * self.packs


@functools.cache
def rows_kernel(plan: Plan) -> Any:
    """Return the kernel for contiguous rows."""
    lanes, packs, group, tile = plan.lanes, plan.packs, plan.group, plan.tile
    staged_type, packed, held_count = (
        np.dtype(plan.staged).type,
        plan.staged == "uint32",
        lanes * packs,
    )

    @kernel
    def products_kernel(rows: Any, first: int, source: Any, partials: Any) -> None:
        staged = cuda.shared.array((group, held_count, WARP), staged_type)
        held = cuda.local.array(held_count, rows.dtype)
        lane, warp, part = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.y
        zero = partials.dtype.type(0)
        v0 = cuda.blockIdx.x * group
        present = min(group, len(partials) - v0)
        for left in range(part * tile, rows.shape[1], cuda.gridDim.y * tile):
            for v in range(present):
                for step in range(tile // (WARP * WARPS)):
                    t = (step * WARPS + warp) * WARP + lane
                    value = zero
                    if left + t < rows.shape[1]:
                        value = operand(source, v0 + v, left + t, zero)
                    # Transposed, so that the lanes below read from different banks.
                    staged[v, t // (WARP * lanes) * lanes + t % lanes, t // lanes % WARP] = value
            cuda.syncthreads()
            i = cuda.blockIdx.z * WARPS + warp
            while i < partials.shape[1]:  # a range with a variable step would divide
                slot = slot_of(rows, first, i)
                for p in range(packs):
                    pack = load_pack(rows, slot, left + (p * WARP + lane) * lanes, lanes)
                    for e in range(lanes):
                        held[p * lanes + e] = pack[e]
                for v in range(present):
                    if packed:
                        bytes_sum = np.uint32(0)
                        for e in range(held_count):
                            bytes_sum = dot4(held[e], staged[v, e, lane], bytes_sum)
                        total = warp_sum(np.int64(bytes_sum))
                    else:
                        total = zero
                        for e in range(held_count):
                            total += held[e].conjugate() * staged[v, e, lane]
                        total = warp_sum(total)
                    if lane == 0:
                        if left != part * tile:
                            total += partials[v0 + v, i, part]
                        partials[v0 + v, i, part] = total
                i += cuda.gridDim.z * WARPS
            cuda.syncthreads()

    return products_kernel


@functools.cache
def columns_kernel(group: int) -> Any:
    """Return the kernel for Fortran order, where neighbouring threads take neighbouring rows."""

    @kernel
    def columns_kernel(rows: Any, first: int, source: Any, partials: Any) -> None:
        sums, held = cuda.local.array(group, partials.dtype), cuda.local.array(RUN, rows.dtype)
        zero, last = partials.dtype.type(0), rows.shape[1] - 1
        v0, part = cuda.blockIdx.x * group, cuda.blockIdx.y * WARPS + cuda.threadIdx.y
        i = cuda.blockIdx.z * WARP + cuda.threadIdx.x
        while i < partials.shape[1]:
            slot, left = slot_of(rows, first, i), part * RUN
            for v in range(group):
                sums[v] = zero
            while left <= last:
                for e in range(RUN):
                    held[e] = rows[slot, np.uint64(min(left + e, last))]
                for v in range(group):
                    for e in range(RUN):
                        if v0 + v < len(partials) and left + e <= last:
                            sums[v] += held[e].conjugate() * operand(source, v0 + v, left + e, zero)
                left += partials.shape[2] * RUN
            for v in range(group):
                if v0 + v < len(partials):
                    partials[v0 + v, i, part] = sums[v]
            i += cuda.gridDim.z * WARP

    return columns_kernel


def _plan(rows: DeviceArray, dtype: np.dtype, count: int) -> Plan:
    lanes = 16 // rows.itemsize if rows.rows_aligned(16) else 1
    packs = min(8, 32 // lanes) if lanes > 1 or rows.itemsize == 16 else 16
    if rows.dtype == np.complex64:
        packs //= 2  # or its registers would leave room for one block a multiprocessor
    staged = "uint32" if rows.dtype == np.uint32 else "int32" if dtype.kind == "i" else dtype.name
    fitting = SHARED_BYTES // (WARP * lanes * packs * np.dtype(staged).itemsize)
    return Plan(lanes, packs, count if count <= 2 else min(GROUP, fitting), staged)


def products(
    queue: Queue, rows: Rows, vectors: Rows, out: DeviceArray, steps: bool, weights: Any
) -> None:
    """Do `gramstream.kernels.launch.products`, reading the rows once for each `GROUP`."""
    a, b = rows.array, vectors.array
    if weights is None:  # an empty array, of a type that keeps integer sums integers
        weights = DeviceArray(
            0, (0,), None, np.dtype(float if out.dtype.kind != "i" else "i4"), queue, None
        )
    if out.dtype.kind != "i" and min(out.shape) >= patches.LEAST:
        patches.products(
            queue, rows, (b, *vectors[1:], weights), vectors is rows and not steps, out
        )
        return
    exact_bytes = a.dtype == b.dtype == np.uint8 and not len(weights)
    if exact_bytes and a.rows_aligned(4) and b.rows_aligned(4):
        a, b = a.view(np.uint32), b.view(np.uint32)
    room = max(SCRATCH_BYTES // out.nbytes, 1)
    if rows.length > 1 and abs(a.strides[0]) < abs(a.strides[1]):
        group, slices = GROUP if len(out) > 1 else 1, -(-rows.length // WARP)
        function, groups = columns_kernel(group), -(-len(out) // group)
        blocks = max(min(BLOCKS // slices, room // WARPS, a.shape[1] // 256), 1)
        parts = blocks * WARPS
    else:
        plan = _plan(a, out.dtype, len(out))
        function, groups = rows_kernel(plan), -(-len(out) // plan.group)
        tiles = max(-(-a.shape[1] // plan.tile), 1)
        blocks = parts = -(-tiles // -(-tiles // min(BLOCKS, room)))  # equal shares of the tiles
        # Short rows leave the GPU idle unless blocks share out the rows too.
        slices = max(min(BLOCKS // (2 * blocks * groups), rows.length // (4 * WARPS)), 1)
    partials = queue.scratch((*out.shape, parts), out.dtype)
    grid, source = (groups, blocks, min(slices, BLOCKS)), (b, *vectors[1:], weights)
    queue.launch(function, grid, (WARP, WARPS), a, rows.first, source, partials)
    add_partials(queue, partials, out)
