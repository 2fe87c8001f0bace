"""The Veronese map."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.points import PADDING, embed, load_tile
from gramstream.kernels.threads import map_spans

COLUMN_BYTES = 4096  # written to one column at a time, in Fortran order
ROW_POINTS = 64  # rows written together in other orders, one cache line each


@kernel
def _veronese(
    X: Any, start: int, stop: int, factors: Any, scales: Any, tile: Any, stack: Any, out: Any
) -> None:
    width = tile.shape[1] - PADDING
    for left in range(start, stop, width):
        size = min(width, stop - left)
        load_tile(X, left, size, tile)
        embed(tile, size, factors, scales, stack, out, left)


def veronese(X: np.ndarray, degree: int, scaled: bool, out: np.ndarray) -> None:
    """Set ``out`` to the monomials of the rows of ``X``."""
    (length, dimension), count = X.shape, out.shape[1]
    factors = monomials.factors(dimension, degree)
    scales = monomials.scales(dimension, degree, scaled)
    width = COLUMN_BYTES // X.itemsize if out.flags.f_contiguous else ROW_POINTS
    width = max(min(width, (1 << 16) // dimension, length), 8)

    def fill(start: int, stop: int, columns: slice) -> None:
        tile = np.empty((dimension, width + PADDING), X.dtype)
        stack = np.ones((degree, width + PADDING), X.dtype)
        _veronese(X, start, stop, factors[columns], scales[columns], tile, stack, out.T[columns])

    # Most of the time goes to the system's clearing of new pages, and threads that first touch the
    # same page both clear it. So each gets its own run of memory, if that repays reading X again.
    threads = numba.config.NUMBA_NUM_THREADS
    if out.flags.f_contiguous and count >= 2 * dimension * threads:
        most = threads * min(count // (4 * dimension * threads) or 1, 16)
        map_spans(lambda i, j: fill(0, length, slice(i, j)), count, out.nbytes, most=most)
    else:
        map_spans(lambda i, j: fill(i, j, slice(None)), length, out.nbytes, width, 2 * threads)
