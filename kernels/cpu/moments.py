"""The Gram matrix of the Veronese map, from its distinct moments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cpu import tiles
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.points import PADDING, embed, load_tile
from gramstream.kernels.cpu.registers import dots
from gramstream.kernels.cpu.sharing import PARTIAL_BYTES, total
from gramstream.kernels.threads import MAX_SPANS, map_spans

PANEL = 120  # rows of a tile that stay in L2 while all the others pass
LEAST_POINTS = 256  # in a tile, to repay the sums across lanes


@kernel
def add_moments(weighted: Any, plain: Any, size: int, pairs: Any, sums: Any) -> None:
    """Add the inner products in the `Pairing` to ``sums``, twelve at a time in registers."""
    (rows, firsts, offsets), last = pairs, len(plain) - 1
    for panel in range(0, last + 1, PANEL):
        stop = min(panel + PANEL, last + 1)
        for i in range(0, last + 1, 4):
            four = rows[i], rows[min(i + 1, last)], rows[min(i + 2, last)], rows[min(i + 3, last)]
            for j in range(max(firsts[i], panel), stop, 3):
                three = j, min(j + 1, last), min(j + 2, last)
                block = dots(weighted, four, 0, plain, three, size, ())
                for r in range(4):
                    for c in range(3):
                        if i + r <= last and firsts[i + r] <= j + c < stop:
                            sums[np.uintp(offsets[i + r] + j + c)] += block[c][r]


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
    map_spans(lambda i, j: _expand(sums, *tables, i, j, out), len(out), out.nbytes, most=16)


@kernel
def aligned(rows: int, columns: int) -> Any:
    """Return a float64 tile for `add_moments`, of at least ``columns``."""
    return tiles.aligned(rows, columns, np.float64)


def sum_spans(
    span: Callable[[int, int], np.ndarray], length: int, cost: int, values: int, width: int
) -> np.ndarray:
    """Add, in order, the ``values`` sums of each span of ``length`` points of ``cost`` each."""
    most = min(max(PARTIAL_BYTES // (16 * values), 2), MAX_SPANS)
    return total(map_spans(span, length, length * cost / 4, width, most))


def veronese_gram(
    X: np.ndarray, degree: int, weights: np.ndarray, scaled: bool, out: np.ndarray
) -> None:
    """Set ``out`` to the weighted Gram matrix of the monomials; ``weights`` may be empty."""
    dimension, count = X.shape[1], len(out)
    factors, ones = monomials.factors(dimension, degree), monomials.scales(dimension, degree, False)
    pairs = monomials.pairing(dimension, degree)
    moments = monomials.monomial_count(dimension, 2 * degree)
    width = min(LEAST_POINTS, len(X) // 16 * 8 + 8)

    def span(start: int, stop: int) -> np.ndarray:
        plain, sums = aligned(count, width), np.zeros(moments)
        weighted = aligned(*plain.shape) if len(weights) else plain
        tile, stack = np.empty((dimension, width + PADDING)), np.ones((degree, width + PADDING))
        work = tile, stack, plain, weighted
        _moments(X[start:stop], weights[start:stop], factors, ones, pairs, work, sums)
        return sums

    sums = sum_spans(span, len(X), moments + 8 * count, moments, width)
    expand(sums, (dimension, degree, scaled), out)
