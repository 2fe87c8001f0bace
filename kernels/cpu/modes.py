"""The small steps of a search for the modes of a mixture of regressions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu import small
from gramstream.kernels.cpu.jit import kernel

RIDGE = 1e-14
OUTLIER_DENSITY = 0.1
#: How far a mode's noise may lie below the typical row's, and a found mode's above it.
NOISE_RANGE = 4.0


@kernel
def mode_table(coefficients: Any, scales: Any, priors: Any, peak: float) -> Any:
    """Do `gramstream.kernels.regression.Modes.table`."""
    count, size = coefficients.shape
    table = np.empty((count, size + 2))
    for k in range(count):
        for i in range(size):
            table[k, i] = coefficients[k, i]
        table[k, size], table[k, size + 1] = 1 / scales[k], peak * priors[k] / scales[k]
    return table


@kernel
def solve(grams: Any, targets: Any) -> Any:
    """Solve a stack of normal equations, with a ridge at the level of rounding.

    ``grams`` may have more rows and columns than ``targets`` has entries.
    """
    size = targets.shape[1]
    solutions, system = np.empty(targets.shape), np.empty((size, size + 1))
    for k in range(len(targets)):
        ridge = 1e-200
        for i in range(size):
            ridge += RIDGE * grams[k, i, i]
        for i in range(size):
            for j in range(size):
                system[i, j] = grams[k, i, j] + (ridge if i == j else 0.0)
            system[i, size] = targets[k, i]
        small.solve(system, size)
        for i in range(size):
            solutions[k, i] = system[i, size]
    return solutions


@kernel
def typical(scales: Any, priors: Any) -> Any:
    """Return the noise of the median row."""
    least = math.inf
    for k in range(len(scales)):
        lead = 0.0
        for m in range(len(scales)):
            lead += priors[m] if scales[m] <= scales[k] else -priors[m]
        least = min(least, scales[k]) if lead >= 0 else least
    return least


@kernel
def maximise(modes: Any, scatters: Any, outliers: float, least: float) -> Any:
    """Return the fields of the `Modes` that fit these sums best, with no noise below ``least``."""
    before, n, size = modes[0], len(scatters), modes[0].shape[1]
    crossed, scales, priors = np.empty((n, size)), np.empty(n), np.empty(n)
    for k in range(n):
        for i in range(size):
            crossed[k, i] = scatters[k, i, size] if scatters[k, -1, -1] > 1e-3 else 0.0
    coefficients, squares, rows = solve(scatters, crossed), 0.0, 0.0
    for k in range(n):
        explained, whole = 0.0, scatters[k, size, size]
        for i in range(size):
            explained += coefficients[k, i] * crossed[k, i]
            coefficients[k, i] += before[k, i]
        scales[k] = max(whole - explained, 1e-12 * whole)
        squares, rows = squares + scales[k], rows + scatters[k, -1, -1]
    # The coefficients absorb part of the noise; a row of typical noise keeps a small mode sane.
    usual = min(typical(modes[1], modes[2]), 1e3 * math.sqrt(squares / (rows + 1e-300)))
    for k in range(n):
        count = scatters[k, -1, -1]
        scales[k] = math.sqrt((scales[k] + 1e-2 * usual**2) / max(count - size, 1e-2 + count / 8))
        priors[k] = (count + 0.1) / (rows + outliers + 1)
    least = max(typical(scales, priors) / NOISE_RANGE, least)
    for k in range(n):
        scales[k] = min(max(scales[k], least), 1e6)
    return coefficients, scales, priors, OUTLIER_DENSITY * (outliers + 0.1) / (rows + outliers + 1)


@kernel
def gap(residuals: Any, shares: Any, scales: Any, least: float) -> Any:
    """Return how far apart the closest two modes are, in noises of at least ``least``."""
    closest = math.inf
    for i in range(len(shares)):
        for j in range(i):
            total, mean, spread = 0.0, 0.0, 0.0
            for s in range(shares.shape[1]):
                weight = shares[i, s] + shares[j, s] + 1e-100
                total, mean = total + weight, mean + weight * abs(residuals[i, s] - residuals[j, s])
            mean /= total
            for s in range(shares.shape[1]):
                weight = shares[i, s] + shares[j, s] + 1e-100
                spread += weight * (abs(residuals[i, s] - residuals[j, s]) - mean) ** 2
            # Two modes a constant apart also describe one mode with flat-topped noise.
            apart = max(math.sqrt(spread / total) / 0.55, mean / 4.5)
            closest = min(closest, apart / max(scales[i], scales[j], least))
    return closest


@kernel
def latest_columns(pool: Any, shares: Any, memory: int, timed: bool) -> Any:
    """Return the latest ``memory`` columns of each mode, and as many that belong to none.

    With ``timed``, labels are unsure and the order matters: as many of the very latest stay too,
    and older ones only if they are clear.
    """
    n, size = shares.shape
    counts, kept = np.zeros(n + 1, np.int64), np.empty(size, np.uint32)
    found, oldest = 0, 0
    for s in range(size - 1, -1, -1):
        total, top, group = 0.0, 0.0, 0
        for k in range(n):
            group += (k - group) * (shares[k, s] > top)
            total, top = total + shares[k, s], max(top, shares[k, s])
        group = n if total < 0.5 else group
        counts[group] += 1
        keep = counts[group] <= memory
        if timed:
            keep = (keep and top > 0.99) or s >= size - memory * n
        kept[found] = s
        found += keep
        # Outliers older than every mode's rows would otherwise pile up until they outnumber them.
        oldest = found if keep and group < n else oldest
    columns = np.empty((len(pool), oldest or found))
    for i in range(len(pool)):
        for j in range(columns.shape[1]):
            columns[i, j] = pool[i, kept[np.uintp(columns.shape[1] - 1 - j)]]
    return columns
