"""Moments of many points in few dimensions, summed in registers.

The distinct moments are cut into runs, one for each block. A thread takes whole points, and adds
each to its run's sums by straight-line code that is generated for the dimension and degree.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cuda.intrinsics import warp_sum
from gramstream.kernels.cuda.toolkit import SIMULATED, WARP, cuda, kernel

WARPS = 4
THREADS = WARPS * WARP
MAX_RUN = 56  # sums in a thread, of two registers each
MAX_DIMENSION = 12


def runs(dimension: int, degree: int) -> tuple[int, int]:
    """Return the number of runs that hold the moments of twice ``degree``, and their length."""
    moments = monomials.monomial_count(dimension, 2 * degree)
    count = -(-moments // MAX_RUN)
    return count, -(-moments // count)


def _terms(
    point: Sequence[Any], weight: Any, degree: int, run: int, times: Callable[[Any, Any], Any]
) -> list[Any]:
    """Return a run's weighted monomials, each as a head times a tail that others share."""
    length = runs(len(point), degree)[1]
    table = monomials.factors(len(point), 2 * degree)[run * length :][:length]
    lists = [tuple(row) for row in table.tolist()]

    @functools.cache
    def head(factors: tuple[int, ...]) -> Any:
        return times(head(factors[:-1]), point[factors[-1]]) if factors else weight

    @functools.cache
    def tail(factors: tuple[int, ...]) -> Any:
        return times(point[factors[0]], tail(factors[1:])) if factors[1:] else point[factors[0]]

    def products(cut: int) -> int:
        heads = {row[:k] for row in lists for k in range(1, cut + 1)}
        return len(heads) + len({row[k:] for row in lists for k in range(cut, len(row) - 1)})

    cut = min(range(2 * degree), key=products)
    return [times(head(row[:cut]), tail(row[cut:])) for row in lists]


if SIMULATED and not TYPE_CHECKING:

    def add_point(sums, point, weight, run, dimension, degree):
        terms = _terms(point, weight, degree, run, np.multiply)
        return np.add(sums, np.pad(terms, (0, len(sums) - len(terms))))

else:
    from numba.cuda import cgutils, types  # noqa: TID251
    from numba.cuda.extending import intrinsic  # noqa: TID251

    @intrinsic
    def add_point(
        typing: Any, sums: Any, point: Any, weight: Any, run: Any, dimension: Any, degree: Any
    ) -> Any:
        """Return the tuple ``sums`` plus the `_terms` of ``run``; the last two are constants."""
        if not all(isinstance(given, types.IntegerLiteral) for given in (dimension, degree)):
            return None
        size, power = dimension.literal_value, degree.literal_value

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            data = context.make_array(point)(context, builder, values[1]).data
            x = [builder.load(cgutils.gep(builder, data, d)) for d in range(size)]
            result = cgutils.alloca_once_value(builder, values[0])
            end = builder.append_basic_block()
            switch = builder.switch(values[3], end)
            for case in range(runs(size, power)[0]):
                block = builder.append_basic_block()
                switch.add_case(case, block)
                builder.position_at_end(block)
                for k, term in enumerate(_terms(x, values[2], power, case, builder.fmul)):
                    slot = cgutils.gep(builder, result, 0, k)
                    builder.store(builder.fadd(builder.load(slot), term), slot)
                builder.branch(end)
            builder.position_at_end(end)
            return builder.load(result)

        return sums(sums, point, types.float64, types.int32, dimension, degree), generate


@functools.cache
def register_kernel(dimension: int, degree: int, grouped: bool) -> Any:
    """Return the kernel that leaves each warp's sums in ``partials``.

    If ``grouped``, a block takes one group, and the points' last coordinate is the constant one.
    """
    count, length = runs(dimension, degree)
    zeros, stored = (0.0,) * length, dimension - grouped

    @kernel
    def register_kernel(
        X: Any, weights: Any, labels: Any, skip: Any, centres: Any, partials: Any
    ) -> None:
        point = cuda.local.array(dimension, np.float64)
        # Blocks that read the same points run together, and share them through L2.
        group, run = divmod(cuda.blockIdx.x, count)
        thread = cuda.blockIdx.y * THREADS + cuda.threadIdx.x
        row, sums = np.uint64(thread), zeros
        point[dimension - 1] = 1.0
        while row < np.uint64(len(X)):
            if not grouped or (labels[row] == group and not (len(skip) and skip[row])):
                for d in range(stored):
                    point[d] = X[row, d] - (centres[group, d] if grouped else 0.0)
                weight = weights[row] if len(weights) else 1.0
                sums = add_point(sums, point, weight, run, dimension, degree)
            row += np.uint64(cuda.gridDim.y * THREADS)
        for k in range(min(length, partials.shape[1] - run * length)):
            total = warp_sum(sums[k])
            if thread % WARP == 0:
                partials[group, run * length + k, thread // WARP] = total

    return register_kernel
