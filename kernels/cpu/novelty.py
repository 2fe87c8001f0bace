"""The arithmetic of `gramstream.gpca.shots`, on thumbnails in host memory."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.blur import reflected
from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.registers import dots

SPAN = 6  # frames that span the subspace on each side of a cut
RIDGE = 0.02  # on unit thumbnails
BLANK = 0.01  # detail below this share of the brightness counts as none
CONTEXT = 8  # frames on each side that show how much change is usual
LEAST = 0.5  # novelty below which two sides are one scene, however calm
_SLOTS = tuple(range(2 * SPAN))


@inline
def _detail(means: Any, sums: Any, out: Any) -> Any:
    """Remove the lighting, which unrelated scenes share; blank frames all get one direction.

    The lighting is the mean of 9 x 9 cells. Return the length of the result.
    """
    (height, width), across, brightness = means.shape, means.shape[1] + 8, 0.0
    for y in range(height + 8):
        row, padded = means[reflected(y - 4, height)], sums[0, y * across :]
        for x in range(width):
            padded[np.uintp(x + 4)] = row[x]
        for x in range(4):
            padded[x] = row[reflected(x - 4, width)]
            padded[width + 4 + x] = row[reflected(width + x, width)]
    size = sums.shape[1]
    for k, step in enumerate((across, 3 * across, 1, 3)):
        a, total, size = sums[k % 2], sums[1 - k % 2], size - 2 * step
        b, c = a[step:], a[2 * step :]
        for i in range(size):
            total[i] = a[i] + b[i] + c[i]
    for y in range(height):
        row, lighting, line = means[y], sums[0, y * across :], out[y * width :]
        for x in range(width):
            line[x] = row[x] - lighting[x] * np.float32(1 / 81)
    cells, square = means.ravel(), 0.0
    for i in range(len(cells)):
        brightness += cells[i]
        square += out[i] ** 2
    out[-1] = BLANK * abs(brightness) / math.sqrt(len(cells)) + 1e-100
    return math.sqrt(square + out[-1] ** 2)


@inline
def _explained(gram: Any, basis: int, others: int, rows: Any) -> Any:
    """Return the most that the thumbnails from slot ``basis`` explain of one from ``others``."""
    for i in range(SPAN):
        for j in range(SPAN):
            row = gram[(basis + i) % (2 * SPAN)]
            rows[i, j] = row[(basis + j) % (2 * SPAN)] + RIDGE * (i == j)
            rows[i, SPAN + j] = row[(others + j) % (2 * SPAN)]
    for i in range(SPAN):  # Cholesky's elimination whitens the products with the others
        scale = 1 / math.sqrt(rows[i, i])
        for j in range(2 * SPAN):
            rows[i, j] *= scale
        for k in range(i + 1, SPAN):
            factor = rows[i, k]
            for j in range(2 * SPAN):
                rows[k, j] -= factor * rows[i, j]
    most = 1e-4
    for j in range(SPAN, 2 * SPAN):
        square = 0.0
        for i in range(SPAN):
            square += rows[i, j] ** 2
        most = max(most, square)
    return most


@kernel
def advance(means: Any, ring: Any, gram: Any, count: int) -> Any:
    """Add thumbnails to the ``ring`` of unit vectors, with its ``gram``, that has had ``count``.

    Return, for each, the novelty of the frame ``SPAN - 1`` before it; or NaN if it is not finite.
    Thumbnails without cells stand for the void after the last frame.
    """
    n, height, width = means.shape
    sums, rows = np.empty((2, (height + 8) * (width + 8)), np.float32), np.empty((SPAN, 2 * SPAN))
    novelty, newest = np.empty(n), np.zeros((1, ring.shape[1]))
    for t in range(n):
        slot = (count + t) % (2 * SPAN)
        length = _detail(means[t], sums, newest[0]) if height else 1.0
        for i in range(ring.shape[1]):
            ring[slot, i] = newest[0, i] / length
            newest[0, i] = ring[slot, i]
        products = dots(ring, _SLOTS, 0, newest, (0,), ring.shape[1], ((slot,), 0))[0]
        for other in range(2 * SPAN):
            gram[slot, other] = gram[other, slot] = products[other]
        most = 0.0
        for side in range(2):
            first = slot + 1 + side * SPAN
            most = max(most, _explained(gram, first, first + SPAN, rows))
        novelty[t] = math.sqrt(1 / most - 1) if length < math.inf else math.nan
    return novelty


@inline
def _usual(side: Any, least: int) -> Any:
    """Return the second largest, which is fooled neither by one other cut nor by repeats."""
    first = second = 0.0
    for i in range(len(side)):
        first, second = max(first, side[i]), max(second, min(first, side[i]))
    return second if len(side) >= least else 0.0


@kernel
def peaks(novelty: Any, threshold: float) -> Any:
    """Flag frame 0, and the frames whose novelty peaks ``threshold`` times above its context."""
    count = len(novelty)
    scores, flags = np.zeros(count), np.empty(count, np.bool_)
    least = CONTEXT if count > 2 * CONTEXT + 1 else 2  # at the ends, only the whole side counts
    for t in range(1, count):
        before = _usual(novelty[max(t - CONTEXT, 1) : t], least)
        after = _usual(novelty[t + 1 : t + 1 + CONTEXT], least)
        scores[t] = novelty[t] / math.sqrt((before or after or 1.0) * (after or before or 1.0))
    for t in range(count):
        flags[t] = t == 0 or (novelty[t] > LEAST and scores[t] > threshold)
        for other in range(max(t - SPAN + 1, 0), min(t + SPAN, count) if t else 0):
            flags[t] &= scores[t] >= scores[other]
    return flags
