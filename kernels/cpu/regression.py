"""The passes behind `gramstream.kernels.regression`. A tile holds one tap a row."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels import monomials
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.moments import add_moments, sum_spans
from gramstream.kernels.cpu.points import PADDING
from gramstream.kernels.regression import FARTHEST, FREEDOM, Rows
from gramstream.kernels.threads import map_spans

WIDTH = 256
#: Densities that are multiplied before one logarithm is taken; each lies between 1e-18 and 1e18.
FACTORS = 16


@kernel
def _weigh(rows: Any, left: int, size: int, table: Any, floor: float, tile: Any, work: Any) -> None:
    """Load a tile, and fill ``work`` with each mode's residuals, densities and trust.

    ``work[0, -1]`` gets the total density.
    """
    last, total = len(rows.taps) - 1, work[0, len(table)]
    for d in range(last + 1):
        source, x = rows.signals[rows.taps[d, 0], left - rows.taps[d, 1] :], tile[d]
        gain, shift = rows.units[d, 0], rows.units[d, 1]
        for j in range(size):
            x[j] = source[j] * gain + shift
    for j in range(size):
        total[j] = floor
    for k in range(len(table)):
        residual, density, trust, y = work[0, k], work[1, k], work[2, k], tile[last]
        for j in range(size):
            residual[j] = y[j]
        for d in range(last):
            coefficient, x = table[k, d], tile[d]
            for j in range(size):
                residual[j] -= coefficient * x[j]
        sharpness, peak = table[k, last], table[k, last + 1]
        for j in range(size):
            z = abs(residual[j]) * sharpness
            z = z if z < FARTHEST else FARTHEST
            t = FREEDOM / (FREEDOM + z * z)
            fourth = (t * t) * (t * t)
            trust[j], density[j] = t, peak * (fourth * fourth)
        for j in range(size):
            total[j] += density[j]


@kernel
def _sums(rows: Any, start: int, stop: int, table: Any, floor: float, pairs: Any) -> Any:
    """Return each mode's distinct moments in a row, then a row with the two totals."""
    count, side = len(table), len(rows.taps) + 1
    sums, work = np.zeros((count + 1, side * (side + 1) // 2)), np.empty((3, count + 1, WIDTH))
    tile, weighted = np.empty((side, WIDTH + PADDING)), np.empty((side, WIDTH + PADDING))
    total, inverse, weight = work[0, count], work[1, count], work[2, count]
    for left in range(start, stop, WIDTH):
        size = min(WIDTH, stop - left)
        _weigh(rows, left, size, table, floor, tile, work)
        for j in range(size):
            inverse[j], tile[side - 1, j] = 1.0 / total[j], 1.0
        if len(rows.skip):
            skip = rows.skip[left:]
            for j in range(size):
                if skip[j]:
                    inverse[j], total[j] = 0.0, 1.0
        outliers = 0.0
        for j in range(size):
            outliers += inverse[j]
        sums[count, 0] += floor * outliers
        for first in range(0, size, FACTORS):
            product, some = 1.0, total[first:size]
            for j in range(min(FACTORS, len(some))):
                product *= some[j]
            sums[count, 1] += math.log(product)
        for k in range(count):
            residual, density, trust, y = work[0, k], work[1, k], work[2, k], tile[side - 2]
            for j in range(size):
                weight[j] = density[j] * inverse[j] * trust[j] * (1 + 1 / FREEDOM)
            for j in range(size):
                y[j] = residual[j]
            for d in range(side):
                x, product_row = tile[d], weighted[d]
                for j in range(size):
                    product_row[j] = x[j] * weight[j]
            add_moments(weighted, tile, size, pairs, sums[k])
    return sums


def mode_sums(rows: Rows, table: np.ndarray, floor: float) -> tuple[np.ndarray, float, float]:
    """Return the scatter matrices, the expected number of outliers, and the log likelihood."""
    side, first = len(rows.taps) + 1, rows.first
    pairs, values = monomials.pairing(side, 1), len(table) * side * (side + 1) // 2

    def span(start: int, stop: int) -> np.ndarray:
        return np.asarray(_sums(rows, first + start, first + stop, table, floor, pairs))

    sums = sum_spans(span, rows.signals.shape[1] - first, values, values, WIDTH)
    return sums[:-1].take(monomials.products(side, 1, 1), 1), sums.item(-1, 0), sums.item(-1, 1)


@kernel
def row_weights(rows: Any, table: Any, floor: float, kind: int) -> Any:
    """Return ``(n, T)`` residuals, densities, trust or shares, for a ``kind`` from 0 to 3."""
    count, length = len(table), rows.signals.shape[1]
    tile, work = np.empty((len(rows.taps), WIDTH + PADDING)), np.empty((3, count + 1, WIDTH))
    out, total = np.empty((count, length)), work[0, count]
    for left in range(0, length, WIDTH):
        size = min(WIDTH, length - left)
        _weigh(rows, left, size, table, floor, tile, work)
        for j in range(size):
            total[j] = 1 / total[j] if kind == 3 else (1 + 1 / FREEDOM if kind == 2 else 1.0)
        for k in range(count):
            source, target = work[1 if kind == 3 else kind, k], out[k, left:]
            for j in range(size):
                target[j] = source[j] * total[j]
    return out


@kernel
def _label(rows: Any, start: int, table: Any, floor: float, labels: Any, outliers: Any) -> None:
    count = len(table)
    tile, work = np.empty((len(rows.taps), WIDTH + PADDING)), np.empty((3, count + 1, WIDTH))
    total, least, nearest = work[0, count], work[1, count], work[2, count]
    for left in range(0, len(labels), WIDTH):
        size = min(WIDTH, len(labels) - left)
        _weigh(rows, start + left, size, table, floor, tile, work)
        for j in range(size):
            least[j], nearest[j] = math.inf, 0.0
        for k in range(count):
            residual, label = work[0, k], float(k)
            for j in range(size):
                value, best, before = abs(residual[j]), least[j], nearest[j]
                nearest[j] = label if value < best else before
                least[j] = value if value < best else best
        a, b = labels[left:], outliers[left:]
        for j in range(size):
            a[j], b[j] = nearest[j], total[j] < 2 * floor
        if len(rows.skip):
            skip = rows.skip[start + left :]
            for j in range(size):
                if skip[j]:
                    a[j], b[j] = -1, False


def label_modes(
    rows: Rows, table: np.ndarray, floor: float, labels: np.ndarray, outliers: np.ndarray
) -> None:
    """Fill ``labels`` and ``outliers``."""

    def span(start: int, stop: int) -> None:
        _label(rows, rows.first + start, table, floor, labels[start:stop], outliers[start:stop])

    map_spans(span, len(labels), len(labels) * table.size, WIDTH)
