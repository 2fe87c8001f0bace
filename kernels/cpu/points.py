"""Tiles of points with one coordinate or monomial a row, so that SIMD lanes run over points."""

from __future__ import annotations

from typing import Any

from gramstream.kernels.cpu.jit import kernel

#: Added to a tile's rows, so that they do not share cache sets.
PADDING = 8


def tile_points(rows: int, least: int = 8) -> int:
    """Return the points in a tile of ``rows`` rows: a multiple of 8 that keeps it in L2."""
    return max(min(256, (1 << 15) // rows // 8 * 8), least)


@kernel
def load_tile(X: Any, left: int, size: int, tile: Any) -> None:
    """Set ``tile[:, :size]`` to ``X[left:left + size].T``."""
    points = X[left:]
    for d in range(X.shape[1]):
        for j in range(size):
            tile[d, j] = points[j, d]


@kernel
def embed(tile: Any, size: int, factors: Any, scales: Any, stack: Any, out: Any, left: int) -> None:
    """Write the tile's monomials to ``out[:, left:left + size]``, with about one product each.

    ``stack[k]`` holds the product of the first ``k`` factors, and ``stack[0]`` ones. Neighbouring
    monomials share their first factors, so only the rest of the stack is renewed.
    """
    last = factors.shape[1] - 1
    for m in range(len(factors)):
        kept = 0
        while m > 0 and kept < last and factors[m, kept] == factors[m - 1, kept]:
            kept += 1
        for k in range(kept, last):
            lower, x, higher = stack[k], tile[factors[m, k]], stack[k + 1]
            for j in range(size):
                higher[j] = lower[j] * x[j]
        lower, x = stack[max(last, 0)], tile[factors[m, last]] if last >= 0 else stack[0]
        target, scale = out[m, left:], tile.dtype.type(scales[m])
        for j in range(size):
            target[j] = lower[j] * x[j] * scale
