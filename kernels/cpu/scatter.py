"""Scatter matrices of groups, as the second moments of tiles of one group each."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.moments import LEAST_POINTS, add_moments, aligned, expand, sum_spans
from gramstream.kernels.cpu.points import PADDING, tile_points


@kernel
def _add_group(
    X: Any, rows: Any, size: int, weights: Any, centre: Any, pairs: Any, work: Any, sums: Any
) -> None:
    plain, weighted = work
    for d in range(len(centre)):
        middle = centre[d]
        for j in range(size):
            plain[d, j] = X[np.uintp(rows[j]), d] - middle
    for j in range(size):
        plain[len(centre), j] = 1.0
    if len(weights):
        for d in range(len(plain)):
            for j in range(size):
                weighted[d, j] = plain[d, j] * weights[rows[j]]
    add_moments(weighted, plain, size, pairs, sums)


@kernel
def _scatter(
    X: Any, labels: Any, skip: Any, weights: Any, centres: Any, pairs: Any, work: Any, sums: Any
) -> None:
    """Queue each group's rows, and sum a queue whenever it fills a tile."""
    tiles, queues, sizes = work
    for row in range(len(X)):
        g = labels[row]
        if 0 <= g < len(sums) and not (len(skip) and skip[row]):
            queues[g, sizes[g]] = row
            sizes[g] += 1
            if sizes[g] == queues.shape[1]:
                _add_group(X, queues[g], sizes[g], weights, centres[g], pairs, tiles, sums[g])
                sizes[g] = 0
    for g in range(len(sums)):
        _add_group(X, queues[g], sizes[g], weights, centres[g], pairs, tiles, sums[g])


def scatter(
    X: np.ndarray,
    labels: np.ndarray,
    skip: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set ``out`` to each group's scatter matrix; ``skip`` and ``weights`` may be empty."""
    groups, size, _ = out.shape
    pairs, moments = monomials.pairing(size, 1), monomials.monomial_count(size, 2)
    width = tile_points(size, LEAST_POINTS)

    def span(start: int, stop: int) -> np.ndarray:
        plain, sums = aligned(size, width + PADDING), np.zeros((groups, moments))
        tiles = plain, aligned(*plain.shape) if len(weights) else plain
        work = tiles, np.empty((groups, width), np.intp), np.zeros(groups, np.intp)
        part = slice(start, stop)
        _scatter(X[part], labels[part], skip[part], weights[part], centres, pairs, work, sums)
        return sums

    sums = sum_spans(span, len(X), moments + 16 * size, groups * moments, width)
    for group in range(groups):
        expand(sums[group], (size, 1, False), out[group])
