"""The Gram matrix of the Veronese map, from its distinct moments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cpu import simd
from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.points import PADDING, embed, load_tile, tile_points
from gramstream.kernels.threads import MAX_SPANS, map_spans

LANES = simd.REGISTER_BITS // 64
LEAST_POINTS = 128  # in a tile, to repay the sums across lanes
PARTIAL_VALUES = 1 << 22  # in all spans' sums together


@inline
def _add_row(totals: Any, a: Any, b: Any) -> Any:
    return (
        simd.multiply_add(totals[0], a, b[0]),
        simd.multiply_add(totals[1], a, b[1]),
        simd.multiply_add(totals[2], a, b[2]),
    )


@inline
def _store_row(totals: Any, i: int, j: int, pairs: Any, sums: Any) -> None:
    if i < len(pairs.rows):
        values = simd.lane_sum(totals[0]), simd.lane_sum(totals[1]), simd.lane_sum(totals[2])
        for k in range(max(pairs.firsts[i] - j, 0), min(len(pairs.rows) - j, 3)):
            sums[pairs.offsets[i] + j + k] += values[k]


@kernel
def add_moments(weighted: Any, plain: Any, size: int, pairs: Any, sums: Any) -> None:
    """Add the inner products in the `Pairing` to ``sums``, twelve at a time in registers."""
    last, zero = len(plain) - 1, simd.zeros(plain)
    for j in range(size, -(-size // LANES) * LANES):
        for m in range(len(plain)):
            weighted[m, j] = plain[m, j] = 0.0
    for i in range(0, last + 1, 4):
        a0, a1 = pairs.rows[i], pairs.rows[min(i + 1, last)]
        a2, a3 = pairs.rows[min(i + 2, last)], pairs.rows[min(i + 3, last)]
        for j in range(pairs.firsts[i], last + 1, 3):
            b1, b2 = min(j + 1, last), min(j + 2, last)
            t0 = t1 = t2 = t3 = (zero, zero, zero)
            for p in range(0, size, LANES):
                b = (
                    simd.load(plain, j, p, plain),
                    simd.load(plain, b1, p, plain),
                    simd.load(plain, b2, p, plain),
                )
                t0 = _add_row(t0, simd.load(weighted, a0, p, plain), b)
                t1 = _add_row(t1, simd.load(weighted, a1, p, plain), b)
                t2 = _add_row(t2, simd.load(weighted, a2, p, plain), b)
                t3 = _add_row(t3, simd.load(weighted, a3, p, plain), b)
            _store_row(t0, i, j, pairs, sums)
            _store_row(t1, i + 1, j, pairs, sums)
            _store_row(t2, i + 2, j, pairs, sums)
            _store_row(t3, i + 3, j, pairs, sums)


@kernel
def _moments(
    X: Any, weights: Any, factors: Any, ones: Any, pairs: Any, work: Any, sums: Any
) -> None:
    tile, stack, plain, weighted = work
    width = tile.shape[1] - PADDING
    for left in range(0, len(X), width):
        size = min(width, len(X) - left)
        load_tile(X, left, size, tile)
        embed(tile, size, factors, ones, stack, plain, np.intp(0))
        if len(weights):
            w = weights[left:]
            for m in range(len(plain)):
                for j in range(size):
                    weighted[m, j] = plain[m, j] * w[j]
        add_moments(weighted, plain, size, pairs, sums)


@kernel
def _expand(sums: Any, products: Any, scales: Any, start: int, stop: int, out: Any) -> None:
    for i in range(start, stop):
        for j in range(len(scales)):
            # Ordered factors keep the matrix symmetric however the compiler groups them.
            out[i, j] = sums[np.uintp(products[i, j])] * scales[min(i, j)] * scales[max(i, j)]


def expand(sums: np.ndarray, embedding: tuple[int, int, bool], out: np.ndarray) -> None:
    """Spread the distinct moments over the matrix of ``(dimension, degree, scaled)``."""
    tables = monomials.products(*embedding[:2], embedding[1]), monomials.scales(*embedding)
    map_spans(lambda i, j: _expand(sums, *tables, i, j, out), len(out), out.nbytes, most=4)


def aligned(rows: int, columns: int) -> np.ndarray:
    """Return an uninitialised float64 matrix that starts on a cache line."""
    memory = np.empty(rows * columns + 8)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + rows * columns].reshape(rows, columns)


def sum_spans(
    span: Callable[[int, int], np.ndarray], length: int, cost: int, values: int, width: int
) -> np.ndarray:
    """Add, in order, the ``values`` sums of each span of ``length`` points of ``cost`` each."""
    most = min(max(PARTIAL_VALUES // values, 2), MAX_SPANS)
    total, *rest = map_spans(span, length, length * cost / 4, width, most)
    with np.errstate(invalid="ignore", over="ignore"):
        for part in rest:
            total += part
    return total


def veronese_gram(
    X: np.ndarray, degree: int, weights: np.ndarray, scaled: bool, out: np.ndarray
) -> None:
    """Set ``out`` to the weighted Gram matrix of the monomials; ``weights`` may be empty."""
    dimension, count = X.shape[1], len(out)
    factors, ones = monomials.factors(dimension, degree), monomials.scales(dimension, degree, False)
    pairs = monomials.pairing(dimension, degree)
    moments = monomials.monomial_count(dimension, 2 * degree)
    width = tile_points(count, LEAST_POINTS)

    def span(start: int, stop: int) -> np.ndarray:
        plain, sums = aligned(count, width + PADDING), np.zeros(moments)
        weighted = aligned(*plain.shape) if len(weights) else plain
        tile, stack = np.empty((dimension, width + PADDING)), np.ones((degree, width + PADDING))
        work = tile, stack, plain, weighted
        _moments(X[start:stop], weights[start:stop], factors, ones, pairs, work, sums)
        return sums

    sums = sum_spans(span, len(X), moments + 8 * count, moments, width)
    expand(sums, (dimension, degree, scaled), out)
