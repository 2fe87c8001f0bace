"""The arithmetic of `gramstream.gpca.tracking.filters`, which explains it and gives the shapes.

Results go into the arrays that are passed. ``d`` is the padded dimension of the subspaces.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.cpu.small import copy, eigh, exp, inner, log, multiply, solve

FLOOR = 1e-14  # of the noise variance, relative to the points' energy
NOISE_MEMORY = 150.0  # points
BEHIND = 40.0  # nats by which a filter may trail before it takes over the leader's state
TILE = 256  # points


@inline
def leader(scores: Any, k: int) -> int:
    """Return the best filter of subspace ``k``."""
    best = 0
    for b in range(scores.shape[1]):
        best = b if scores[k, b] > scores[k, best] else best
    return best


@kernel
def predict(states: Any, covariances: Any, motions: Any, bend: Any) -> None:
    """Take a step. A row of ``motions`` is 1 or 0 for the velocity, then a 2 x 2 disturbance.

    The disturbance ``bend`` is added for each unit of the speed to the fourth power.
    """
    d = states.shape[2] // 2
    for k in range(len(states)):
        for b in range(len(motions)):
            x, P, keep, speed = states[k, b], covariances[k, b], motions[b, 0], 0.0
            for i in range(d):
                for j in range(x.shape[1]):
                    speed += x[d + i, j] ** 2
                    x[d + i, j] *= keep
                    x[i, j] += x[d + i, j]
                for j in range(d):
                    both = keep * P[d + i, d + j]
                    upper, lower = keep * P[i, d + j] + both, keep * P[d + i, j] + both
                    P[i, j] += upper + keep * P[d + i, j]
                    P[i, d + j], P[d + i, j], P[d + i, d + j] = upper, lower, both
            for i in range(d):
                for m in range(4):
                    P[i + m // 2 * d, i + m % 2 * d] += motions[b, 1 + m] + speed**2 * bend[m]


@inline
def _log_odds(square: float, variance: float, length: float, across: float) -> float:
    freedom, broad = 12 + 4 * across, length + variance
    near, far = (freedom + across) * log(1 + square / (freedom * variance)), square / broad
    return (across * log(broad / variance) - near + (far if far < across else across)) / 2


@kernel
def log_odds(squares: Any, variances: Any, lengths: Any, across: float) -> Any:
    """Return how much likelier points are on each subspace than in no direction in particular.

    ``squares`` are ``(n, S)`` squared distances over ``across`` directions of those ``variances``,
    and ``lengths`` are the points' mean squared coordinates. The tails are a little heavy.
    """
    odds = np.empty(squares.shape)
    for k in range(len(odds)):
        variance = variances[k]
        for s in range(len(lengths)):
            odds[k, s] = _log_odds(squares[k, s], variance, lengths[s], across)
    return odds


@kernel
def weigh(points: Any, guide: Any, noises: Any, doubts: Any, priors: Any, shares: Any) -> Any:
    """Share ``(D, S)`` points among the leaders of the filters ``guide``, which may be doubted.

    ``priors`` are relative to the outliers'. Return the moments, and the mean variance assumed.
    """
    bases, dims, states, covariances, scores, _, _ = guide
    (n, d, dimension), size = bases.shape, points.shape[1]
    zz, zr = np.zeros((n, d, d)), np.zeros((n, d, dimension))
    rr, counts, assumed = np.zeros(n), np.zeros(n), np.zeros(n)
    for left in range(0, size, TILE):
        width = min(TILE, size - left)
        z, rest = np.empty((n, d, width)), np.empty((n, dimension, width))
        tilted, turned = np.empty((dimension, width)), np.empty((d, width))
        variances, odds, lines = np.empty((n, width)), np.empty((n, width)), np.zeros((4, width))
        lengths, squares, top, total = lines[0], lines[1], lines[2], lines[3]
        for k in range(n):
            b, across, bias = leader(scores, k), float(dimension - dims[k]), math.log(priors[k])
            multiply(z[k], bases[k], points[:, left : left + width], 1.0, 0.0)
            multiply(rest[k], bases[k].T, z[k], 1.0, 0.0)
            multiply(tilted, states[k, b, :d].T, z[k], 1.0, 0.0)
            multiply(turned, covariances[k, b, :d, :d], z[k], 1.0, 0.0)
            doubt, noise, variance, mine = doubts[k], noises[k], variances[k], odds[k]
            for s in range(width):
                lengths[s], squares[s], variance[s] = 0.0, 0.0, 0.0
            for j in range(dimension):
                x, r, t = points[j, left:], rest[k, j], tilted[j]
                for s in range(width):
                    r[s] = x[s] - r[s]
                for s in range(width):
                    lengths[s] += x[s] ** 2
                    squares[s] += (r[s] - t[s]) ** 2
            for i in range(d):
                x, t = z[k, i], turned[i]
                for s in range(width):
                    variance[s] += (t[s] + doubt * x[s]) * x[s]
            for s in range(width):
                variance[s] = noise + (variance[s] if variance[s] > 0 else 0.0)
            for s in range(width):
                mine[s] = _log_odds(squares[s], variance[s], lengths[s] / dimension, across) + bias
            for s in range(width):
                value, best = mine[s], top[s]
                top[s] = value if value > best else best
        for s in range(width):
            total[s] = exp(-top[s])
        for k in range(n):
            for s in range(width):
                odds[k, s] = exp(odds[k, s] - top[s])
                total[s] += odds[k, s]
        for k in range(n):
            share, count, spread, far = shares[k, left:], 0.0, 0.0, 0.0
            for s in range(width):
                value = odds[k, s] / total[s]
                share[s] = value if value >= 0.02 else 0.0  # a stray pulls more as its share falls
                count += share[s]
                spread += share[s] * variances[k, s]
            for j in range(dimension):
                for s in range(width):
                    far += share[s] * rest[k, j, s] ** 2
            for i in range(d):
                for s in range(width):
                    turned[i, s] = share[s] * z[k, i, s]
            multiply(zz[k], turned, z[k].T, 1.0, 1.0)
            multiply(zr[k], turned, rest[k].T, 1.0, 1.0)
            rr[k], counts[k], assumed[k] = rr[k] + far, counts[k] + count, assumed[k] + spread
    for k in range(n):
        assumed[k] /= counts[k] + 1e-300
    return (zz, zr, rr, counts), assumed


@kernel
def correct(filters: Any, moments: Any) -> Any:
    """Correct the filters by some points, and return the noise variances of these points alone."""
    bases, dims, states, covariances, scores, noises, evidence = filters
    (n, d, dimension), (sums, crossed, rr, counts) = bases.shape, moments
    latest, zz, errors = np.empty(n), np.empty((d, d)), np.empty((d, dimension))
    system, square = np.empty((d, 3 * d)), np.empty((d, d))
    blend, gains, changes = system[:, :d], system[:, d:], np.empty((2 * d, dimension))
    for k in range(n):
        energy, vaguest, across, zr = 0.0, 0.0, dimension - dims[k], crossed[k]
        for i in range(d):
            energy += sums[k, i, i]
            for b in range(scores.shape[1]):
                vaguest = max(vaguest, covariances[k, b, i, i])
        # Points far larger than those before must not round the prior out of the blend below.
        precision = 1 / max(noises[k], FLOOR * vaguest * energy)
        copy(zz, sums[k], precision)
        for b in range(scores.shape[1]):
            x, P, fit = states[k, b], covariances[k, b], 0.0
            multiply(blend, P[:d, :d], zz, 1.0, 0.0)
            multiply(errors, zz, x[:d], 1.0, 0.0)
            for i in range(d):
                blend[i, i] += 1
                for j in range(2 * d):
                    gains[i, j] = P[i, j]
                for j in range(dimension):
                    errors[i, j] = precision * zr[i, j] - errors[i, j]
                    fit += x[i, j] * (precision * zr[i, j] + errors[i, j])
            fit -= across * solve(system, d)
            multiply(changes, gains.T, errors, 1.0, 0.0)
            multiply(square, zz, P[:d, d:], 1.0, 0.0)
            multiply(P[d:, d:], gains[:, d:].T, square, -1.0, 1.0)
            for i in range(d):
                for j in range(2 * d):
                    P[i, j] = P[j, i] = gains[i, j]  # the same update, without the cancellation
                for j in range(dimension):
                    fit += errors[i, j] * changes[i, j]
                    x[i, j] += changes[i, j]
                    x[d + i, j] += changes[d + i, j]
            scores[k, b] = scores[k, b] * (1 - min(counts[k] / 40, 0.15)) + fit / 2
        best = leader(scores, k)
        top, tilt = scores[k, best], states[k, best, :d]
        for b in range(scores.shape[1]):
            scores[k, b] -= top
        multiply(errors, sums[k], tilt, 1.0, 0.0)
        squares = (rr[k] + inner(tilt, errors) - 2 * inner(tilt, zr)) / across
        squares = max(squares, 0.0) + FLOOR * energy
        # Each point that the tilt has absorbed says nothing about the noise.
        free = max(counts[k] - inner(zz, covariances[k, best]), 0.0)
        kept = evidence[k] * NOISE_MEMORY / (NOISE_MEMORY + free)
        latest[k] = (squares + 0.5 * noises[k]) / (free + 0.5)
        noises[k] = (kept * noises[k] + squares) / (kept + free)
        evidence[k] = min(kept + free, NOISE_MEMORY)
    return latest


@kernel
def rebase(filters: Any) -> None:
    """Take the filters about the leaders' subspaces; those far behind copy their leader."""
    bases, dims, states, covariances, scores, _, _ = filters
    (n, d, dimension), count = bases.shape, scores.shape[1]
    axes, turned, along = np.empty((d, d)), np.empty((d, dimension)), np.empty((2 * d * count, d))
    for k in range(n):
        basis, best = bases[k], leader(scores, k)
        for i in range(d):
            for j in range(dimension):
                tilt = states[k, best, i, j]
                basis[i, j] += tilt
                for b in range(count):
                    states[k, b, i, j] -= tilt
        multiply(axes, basis, basis.T, 1.0, 0.0)
        for i in range(dims[k], d):
            axes[i, i] += 1
        energies = eigh(axes)
        multiply(turned, axes, basis, 1.0, 0.0)
        for i in range(d):
            for j in range(dimension):
                turned[i, j] /= math.sqrt(energies[i])
        multiply(basis, axes.T, turned, 1.0, 0.0)
        stacked = states[k].reshape(len(along), dimension)
        multiply(along, stacked, basis.T, 1.0, 0.0)
        multiply(stacked, along, basis, -1.0, 1.0)
        for b in range(count):
            if scores[k, b] < -BEHIND:
                scores[k, b] = -BEHIND
                copy(states[k, b], states[k, best], 1.0)
                copy(covariances[k, b], covariances[k, best], 1.0)
