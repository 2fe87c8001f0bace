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
    dimension = X.shape[1]
    tables = monomials.factors(dimension, degree), monomials.scales(dimension, degree, scaled)
    width = COLUMN_BYTES // X.itemsize if out.flags.f_contiguous else ROW_POINTS
    width = max(min(width, (1 << 16) // dimension, len(X)), 8)

    def span(start: int, stop: int) -> None:
        tile = np.empty((dimension, width + PADDING), X.dtype)
        _veronese(X, start, stop, *tables, tile, np.ones((degree, tile.shape[1]), X.dtype), out.T)

    # Few spans, so that threads seldom wait for each other's first touch of a huge page.
    map_spans(span, len(X), out.nbytes, width, most=2 * numba.config.NUMBA_NUM_THREADS)
