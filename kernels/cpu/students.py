"""The arithmetic of `gramstream.gpca.subspaces.mixture`, which explains it and gives the shapes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.small import eigh, exp, log, multiply

#: Degrees of freedom of every Student distribution.
FREEDOM = 8.0
#: The ratio of variances across a subspace's last dimension from which it counts as thin.
GAP = 3.0
TILE = 256  # points


@kernel
def spectra(points: Any, shares: Any, trust: Any, affine: bool) -> Any:
    """Return each group's count, mean, axes and variances, and the number of points that count.

    Heavy tails can leave all the weight on a few. Axes are rows, by falling variance.
    """
    n, (size, rank) = len(shares), points.shape
    counts, effective, means = np.empty(n), np.empty(n), np.zeros((n, rank))
    axes, energies = np.empty((n, rank, rank)), np.empty((n, rank))
    weights, tile, scatter = np.empty((1, size)), np.empty((TILE, rank)), np.empty((rank, rank))
    for k in range(n):
        count, total, square = 1e-9, 1e-200, 1e-9
        for s in range(size):
            weights[0, s] = shares[k, s] * trust[k, s]
            count, total = count + shares[k, s], total + weights[0, s]
        for s in range(size):
            weights[0, s] /= total
            square += weights[0, s] ** 2
        counts[k], effective[k] = count, min(count, 1 / square)
        if affine:
            multiply(means[k : k + 1], weights, points, 1.0, 0.0)
        filled, keep = 0, 0.0
        for s in range(size):
            if weights[0, s] > 1e-22:  # the rest are lost under any noise
                root = math.sqrt(weights[0, s])
                for j in range(rank):
                    tile[filled, j] = root * (points[s, j] - means[k, j])
                filled += 1
            if filled == TILE or s == size - 1:
                multiply(scatter, tile[:filled].T, tile[:filled], 1.0, keep)
                filled, keep = 0, 1.0
        values = eigh(scatter)
        for i in range(rank):
            energies[k, i] = values[rank - 1 - i]
            for j in range(rank):
                axes[k, i, j] = scatter[rank - 1 - i, j]
    return counts, means, axes, energies, effective


@kernel
def dimensions(spectra: Any, points: Any, prices: Any, allowed: Any, options: Any) -> Any:
    """Return the variances, dims, free and thin of groups with these ``spectra`` and ``points``.

    Also return the cost of each dimension, which indexes ``prices`` and the columns of ``allowed``.
    That has no rows if no dimensions are given. No noise is below ``least``, and a thin subspace
    has less than ``thick`` unless its gap is wide.
    """
    (n, rank), (affine, least, thick) = spectra.shape, options
    variances, costs = np.empty((n, rank)), np.zeros((n, rank))
    dims, free, thin = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.bool_)
    tails, gaps = np.empty(rank), np.empty(rank + 1)
    for k in range(n):
        energies, count, rest = variances[k], points[k], 0.0
        for d in range(rank - 1, -1, -1):
            energies[d] = max(spectra[k, d], least / 100)
            rest += energies[d]
            # Fitting d dimensions to few points hides part of their noise.
            tails[d] = max(rest / (rank - d) * count / max(count - d - affine, count / 4), least)
        most, volume, widest = max(int((count + 1) / 2) - affine, 1), 0.0, 0.0
        for d in range(1, rank):
            volume += math.log(energies[d - 1])
            costs[k, d] = count / 2 * (volume + (rank - d) * math.log(tails[d])) + prices[d]
            gaps[d], gaps[d + 1] = energies[d - 1] / max(energies[d], tails[d]), math.inf
            widest = max(widest, gaps[d]) if d <= most else widest
        best, chosen, clear = math.inf, 1, False
        for d in range(1, rank):
            # Uneven noise makes lesser gaps, so one that no level floor follows must be wider.
            gap = gaps[d] >= max(GAP, widest ** (1 / 3 if gaps[d + 1] < 2 else 1 / 2))
            gap &= tails[d] < thick or gaps[d] > GAP**3
            if len(allowed):
                cost = costs[k, d] if allowed[k, d] else math.inf
            else:
                cost = costs[k, d] + 1e9 * (not gap) + 1e10 * (d > most)
            if cost < best:
                best, chosen, clear = cost, d, gap
        ample, last = count > chosen + affine + 3, chosen
        # Noise that differs between directions would otherwise be fitted by tilted copies.
        for d in range(chosen + 1, min(most + 1, rank) if clear and ample else 0):
            last = d if costs[k, d] < costs[k, last] else last
        # Given dimensions need a fall, but no gap.
        falls = len(allowed) > 0 and energies[0] > GAP**3 * energies[chosen]
        dims[k], free[k], thin[k] = chosen, last, ample and (clear or falls)
        for d in range(rank):
            energies[d] = max(energies[d], tails[last]) if d < last else tails[last]
    return variances, dims, free, thin, costs


@kernel
def log_densities(columns: Any, means: Any, axes: Any, variances: Any, free: Any, out: Any) -> None:
    """Fill the pair ``out`` with log densities, up to one constant, and the trust in each point.

    Beyond ``free[k]`` axes, the variance is level.
    """
    rank, size = columns.shape
    rest, along = np.empty((rank, TILE)), np.empty((rank, TILE))
    for k in range(len(free)):
        basis, volume = axes[k, : free[k]], 0.0
        for j in range(rank):
            volume += math.log(variances[k, j]) / 2
        for left in range(0, size, TILE):
            width, logs, trust = min(TILE, size - left), out[0][k, left:], out[1][k, left:]
            for j in range(rank):
                x, mean = columns[j, left:], means[k, j]
                for s in range(width):
                    rest[j, s] = x[s] - mean
            z, r = along[: len(basis), :width], rest[:, :width]
            if len(basis):
                multiply(z, basis, r, 1.0, 0.0)
                multiply(r, basis.T, z, -1.0, 1.0)
            for s in range(width):
                trust[s] = FREEDOM
            for j in range(rank + len(basis)):
                x = rest[j] if j < rank else along[j - rank]
                inverse = 1 / variances[k, rank - 1 if j < rank else j - rank]
                for s in range(width):
                    trust[s] += inverse * x[s] * x[s]
            for s in range(width):
                trust[s] = FREEDOM / trust[s]
            for s in range(width):
                logs[s] = (FREEDOM + rank) / 2 * log(trust[s]) - volume


@kernel
def share(logs: Any, counts: Any, outliers: float) -> Any:
    """Turn log densities, the outliers' last, into probabilities. Return those of the mixture."""
    n, size = logs.shape
    density, total, everything = np.empty(size), np.zeros(size), outliers
    for k in range(n - 1):
        everything += counts[k]
    for k in range(n):
        prior = math.log((counts[k] if k < n - 1 else outliers) / everything)
        for s in range(size):
            value, top = logs[k, s] + prior, density[s]
            logs[k, s], density[s] = value, value if k == 0 or value > top else top
    for k in range(n):
        for s in range(size):
            gap = logs[k, s] - density[s]
            logs[k, s] = exp(gap if gap > -100 else -100.0)  # subnormal numbers are slow
            total[s] += logs[k, s]
    for s in range(size):
        density[s], total[s] = density[s] + log(total[s]), 1 / total[s]
    for k in range(n):
        for s in range(size):
            logs[k, s] *= total[s]
    return density


@kernel
def rival(logs: Any, density: Any, priors: Any) -> Any:
    """Turn each row of log densities into its shares against ``density``; return the nats saved."""
    gains = np.empty(len(logs))
    for k in range(len(logs)):
        bias, gain = math.log(priors[k] / (1 - priors[k])), len(density) * math.log1p(-priors[k])
        for s in range(len(density)):
            odds = logs[k, s] - density[s] + bias
            lesser = exp(-abs(odds) if abs(odds) < 50 else -50.0)
            gain += (odds if odds > 0 else 0.0) + log(1 + lesser)
            logs[k, s] = (1.0 if odds > 0 else lesser) / (1 + lesser)
        gains[k] = gain
    return gains
