"""Sums of products of monomials: the Veronese Gram matrix, and the engine of `scatter`.

A block owns a square patch of the staircase of distinct moments (see `monomials.Pairing`). It
builds the patch's monomials for a tile of points in shared memory, and multiplies them like a
matrix product, with 4 × 4 sums a thread. A small patch leaves threads to split the tile's points.
Many points in few dimensions go to `register_moments` instead.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cuda import register_moments as registers
from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import SCRATCH_BYTES, Queue
from gramstream.kernels.cuda.reduce import add_partials
from gramstream.kernels.cuda.tables import resident
from gramstream.kernels.cuda.toolkit import cuda, kernel
from gramstream.kernels.points import nothing

THREADS = 256
SIDE = 4
EACH = SIDE * SIDE  # sums in a thread, and values that it adds to a tile
EDGES = (8, 16, 32, 64)  # of a patch
SHARED = (EACH + 2) * THREADS  # two values a point keep threads in different banks
BLOCKS = 1024  # enough for any GPU, and fixed so that sums are the same on all
MAX_UNROLLED = 6000  # moments, for the time that their kernel takes to compile


@functools.cache
def moments_kernel(edge: int, grouped: bool) -> Any:
    """Return the kernel for patches of ``edge``; if ``grouped``, for one group a block."""
    across = edge // SIDE
    slices, stride, pitch = THREADS // across**2, THREADS // (2 * edge), 2 * edge + 2
    points = EACH * stride

    @kernel
    def moments_kernel(
        X: Any,
        weights: Any,
        factors: Any,
        pairs: Any,
        patches: Any,
        labels: Any,
        skip: Any,
        centres: Any,
        partials: Any,
    ) -> None:
        tile = cuda.shared.array(SHARED, np.float64)
        sums = cuda.local.array((SIDE, SIDE), np.float64)
        values = cuda.local.array(EACH, np.float64)
        thread, last = cuda.threadIdx.x, len(factors) - 1
        # Blocks that read the same points run together, and share them through L2.
        group, patch = divmod(cuda.blockIdx.x, len(patches))
        top, left = patches[patch, 0], patches[patch, 1]
        lane, slot = divmod(thread, 2 * edge)
        m = pairs[0, min(top + slot, last)] if slot < edge else min(left + slot - edge, last)
        part, cell = divmod(thread, across**2)
        y, x = divmod(cell, across)
        for i in range(SIDE):
            for j in range(SIDE):
                sums[i, j] = 0.0

        for start in range(cuda.blockIdx.y * points, len(X), cuda.gridDim.y * points):
            for e in range(EACH):
                values[e] = 1.0
            for k in range(factors.shape[1]):
                d = np.uint32(factors[m, k])
                if d < X.shape[1]:  # beyond is the constant coordinate of `scatter`
                    centre = centres[group, d] if grouped else 0.0
                    for e in range(EACH):
                        row = np.uint64(min(start + lane + e * stride, len(X) - 1))
                        values[e] *= X[row, d] - centre
            for e in range(EACH):
                row = np.uint64(min(start + lane + e * stride, len(X) - 1))
                used = start + lane + e * stride < len(X)
                if grouped:
                    used = used and labels[row] == group and not (len(skip) and skip[row])
                if slot < edge and len(weights):
                    values[e] *= weights[row]
                tile[np.uint32((lane + e * stride) * pitch + slot)] = values[e] if used else 0.0
            cuda.syncthreads()
            for p in range(points // slices):
                base = (p * slices + part) * pitch
                for i in range(SIDE):
                    a = tile[np.uint32(base + y + i * across)]
                    for j in range(SIDE):
                        sums[i, j] += a * tile[np.uint32(base + edge + x + j * across)]
            cuda.syncthreads()

        for i in range(SIDE):
            for j in range(SIDE):
                tile[(part * edge + y + i * across) * edge + x + j * across] = sums[i, j]
        cuda.syncthreads()
        for entry in range(thread, edge * edge, THREADS):
            i, j = top + entry // edge, left + entry % edge
            if i <= last and pairs[1, i] <= j <= last:
                total = 0.0
                for s in range(slices):
                    total += tile[s * edge * edge + entry]
                partials[group, pairs[2, i] + j, cuda.blockIdx.y] = total

    return moments_kernel


@kernel
def expand_kernel(sums: Any, products: Any, scales: Any, out: Any) -> None:
    """Spread each group's distinct moments over its matrix."""
    rest = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    if rest < out.size:
        rest, j = divmod(rest, len(products))
        group, i = divmod(rest, len(products))
        out[group, i, j] = sums[group, products[i, j]] * (scales[i] * scales[j])


@functools.lru_cache(128)
def _patches(dimension: int, degree: int, edge: int) -> np.ndarray:
    """Return the corners of the patches that cover the staircase."""
    firsts = monomials.pairing(dimension, degree).firsts
    tops = range(0, len(firsts), edge)
    return np.array([(i, j) for i in tops for j in range(firsts[i], len(firsts), edge)], np.int32)


def _edge(dimension: int, degree: int) -> int:
    """Return the edge that needs the fewest reads of shared and cached memory a point."""

    def reads(edge: int) -> int:
        each = edge * edge * 2 // SIDE + 4 * edge * (degree + 1)
        return len(_patches(dimension, degree, edge)) * each

    return min(EDGES, key=reads)


def moment_matrices(
    queue: Queue,
    X: DeviceArray,
    weights: DeviceArray,
    embedding: tuple[int, int, bool],
    grouping: tuple[DeviceArray, DeviceArray, DeviceArray] | None,
    out: DeviceArray,
) -> None:
    """Fill the ``(groups, M, M)`` array ``out``.

    ``embedding`` is ``(dimension, degree, scaled)``, and ``grouping`` ``(labels, skip, centres)``.
    """
    (dimension, degree), groups = (shape := embedding[:2]), len(out)
    moments, grouped = monomials.monomial_count(dimension, 2 * degree), grouping is not None
    few = dimension <= registers.MAX_DIMENSION and moments <= MAX_UNROLLED
    if few and len(X) >= max(8192, 64 * moments):  # worth compiling for the shape
        function, tables = registers.register_kernel(*shape, grouped), []
        blocks, threads, each = registers.runs(*shape)[0], registers.THREADS, registers.WARPS
        points = 16 * threads  # enough to repay the sums across a warp
    else:
        edge = _edge(*shape)
        function, patches = moments_kernel(edge, grouped), resident(queue, _patches, *shape, edge)
        tables = [resident(queue, make, *shape) for make in (monomials.factors, monomials.pairing)]
        tables.append(patches)
        blocks, threads, each, points = len(patches), THREADS, 1, EACH * THREADS // (2 * edge)
    blocks, room = groups * blocks, (SCRATCH_BYTES // (8 * groups * moments) - 1) // each
    parts = max(min(-(-BLOCKS // blocks), -(-len(X) // points), room), 1)
    memory = queue.scratch((groups * moments * (parts * each + 1),), np.float64)
    sums = memory[: groups * moments].reshape((groups, moments))
    partials = memory[groups * moments :].reshape((groups, moments, parts * each))
    grouping = grouping or (nothing(X, np.int32), nothing(X, bool), nothing(X, float, 2))
    queue.launch(function, (blocks, parts), threads, X, weights, *tables, *grouping, partials)
    add_partials(queue, partials, sums)
    products = resident(queue, monomials.products, *shape, shape[1])
    scales = resident(queue, monomials.scales, *embedding)
    queue.launch(expand_kernel, -(-out.size // THREADS), THREADS, sums, products, scales, out)


def veronese_gram(
    queue: Queue, X: DeviceArray, degree: int, weights: DeviceArray, scaled: bool, out: DeviceArray
) -> None:
    """Set ``out`` to the weighted Gram matrix of the monomials; ``weights`` may be empty."""
    moment_matrices(queue, X, weights, (X.shape[1], degree, scaled), None, out[None])
