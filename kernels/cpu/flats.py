"""The table of `gramstream.kernels.subspaces.Flats`, which both back ends read."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.lapack import LEFT, NO, geqrf, ormqr


@kernel
def fill_table(vectors: Any, offsets: Any, limits: Any, table: Any, layout: Any) -> int:
    """Fill zeros from the bases' ``vectors``, which are spoilt, as rows one basis after another.

    Return the first basis that is not orthonormal, or -1.
    """
    dimension, first = vectors.shape[1], 0
    scales, work = np.empty(dimension), np.empty(64 * dimension + 4160)
    for k in range(len(layout)):
        start, stop, spans, rank = layout[k, 0], layout[k, 1], layout[k, 2], layout[k, 3]
        basis, rows, first = vectors[first:], table[start + 1 : stop], first + rank
        for i in range(rank):
            for j in range(i + 1):
                product = 0.0
                for d in range(dimension):
                    product += basis[i, d] * basis[j, d]
                if not abs(product - (i == j)) < 1e-5:
                    return k
        table[start, dimension] = limits[k] ** 2
        for d in range(dimension):
            table[start, d] = offsets[k, d]
            for i in range(len(rows)):
                rows[i, d] = basis[i, d] if spans else d == rank + i
        if not spans:  # the reflections that take the first axes to the basis give the normals
            geqrf(dimension, rank, basis, dimension, scales, work, len(work))
            ormqr(
                LEFT, NO, dimension, len(rows), rank, basis, dimension, scales,
                rows, dimension + 1, work, len(work),
            )  # fmt: skip
    return -1
