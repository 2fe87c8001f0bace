"""Tiles of columns in double precision, for the products that BLAS does best."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from gramstream.kernels.ring import Rows

TILE_VALUES = 1 << 15  # a quarter of a megabyte, to stay in L2


def has_contiguous_rows(array: np.ndarray) -> bool:
    """Tell whether the SIMD kernels can read the 2-D ``array``."""
    return array.strides[1] == array.itemsize or array.shape[1] <= 1


def tile_width(height: int) -> int:
    """Return the columns in a tile of ``height`` rows."""
    return max(TILE_VALUES // max(height, 1), 256)


def tiles(rows: Rows, start: int, stop: int, width: int) -> Iterator[np.ndarray]:
    """Yield the columns ``start:stop`` as float64 or complex128; each tile replaces the last."""
    pieces, source = rows.pieces(), rows.array
    dtype = np.result_type(source.dtype, np.float64)
    direct = len(pieces) == 1 and source.dtype == dtype and source.itemsize in source.strides
    order = "C" if has_contiguous_rows(source) else "F"
    buffer = np.empty((rows.length, 0 if direct else min(width, stop - start)), dtype, order)  # type: ignore[call-overload]
    for left in range(start, stop, width):
        right = min(left + width, stop)
        if direct:
            yield pieces[0][1][:, left:right]
            continue
        for positions, piece in pieces:
            buffer[positions, : right - left] = piece[:, left:right]
        yield buffer[:, : right - left]
