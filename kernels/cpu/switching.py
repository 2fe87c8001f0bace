"""Recurrences of switched systems. Each step needs the last, so they run on one core."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel

#: Deviations over which a switching rule's signs turn, as relays and dry friction make them.
SOFTNESS = 0.2


@kernel
def smooth(densities: Any, transitions: Any) -> Any:
    """Run the forward-backward algorithm on ``(n, T)`` densities.

    Return the ``(n, T)`` probabilities of the states, the expected ``(n, n)`` transitions, and the
    log likelihood.
    """
    count, length = densities.shape
    shares, moves = np.empty((count, length)), np.zeros((count, count))
    totals, later, ahead, likelihood = np.empty(length), np.ones(count), np.empty(count), 0.0
    for t in range(length):
        total = 0.0
        for j in range(count):
            prior = 0.0 if t else 1.0 / count
            for i in range(count if t else 0):
                prior += shares[i, t - 1] * transitions[i, j]
            shares[j, t] = prior * densities[j, t]
            total += shares[j, t]
        for j in range(count):
            shares[j, t] /= total
        totals[t] = total
        likelihood += math.log(total)
    for t in range(length - 2, -1, -1):
        for j in range(count):
            ahead[j] = later[j] * densities[j, t + 1] / totals[t + 1]
        for i in range(count):
            later[i] = 0.0
            for j in range(count):
                later[i] += transitions[i, j] * ahead[j]
                moves[i, j] += shares[i, t] * transitions[i, j] * ahead[j]
            shares[i, t] *= later[i]
    return shares, moves, likelihood


@kernel
def simulate(rows: Any, coefficients: Any, modes: Any, rule: Any) -> None:
    """Overwrite the target's channel of a `gramstream.kernels.regression.Rows`, row by row.

    Row ``t`` follows ``modes[t]``. If that is negative, it blends the modes by the softmax of
    ``weights @ (z, |z|, z / (|z| + SOFTNESS), 1)``, for ``z = whitening @ (regressors - mean)``.
    """
    mean, whitening, weights = rule
    (count, last), axes = coefficients.shape, len(whitening)
    x, scores = np.empty(last), np.empty(count)
    for t in range(rows.first, rows.signals.shape[1]):
        for d in range(last):
            value = rows.signals[rows.taps[d, 0], t - rows.taps[d, 1]]
            x[d] = value * rows.units[d, 0] + rows.units[d, 1]
        for k in range(count):
            scores[k] = weights[k, -1] if modes[t] < 0 else (0.0 if k == modes[t] else -1e3)
        for i in range(axes if modes[t] < 0 else 0):
            z = 0.0
            for d in range(last):
                z += whitening[i, d] * (x[d] - mean[d])
            for k in range(count):
                scores[k] += weights[k, i] * z + weights[k, axes + i] * abs(z)
                scores[k] += weights[k, 2 * axes + i] * z / (abs(z) + SOFTNESS)
        top, total, output = -math.inf, 0.0, 0.0
        for k in range(count):
            top = max(top, scores[k])
        for k in range(count):
            share = math.exp(scores[k] - top)
            total += share
            for d in range(last):
                output += share * coefficients[k, d] * x[d]
        output = (output / total - rows.units[last, 1]) / rows.units[last, 0]
        rows.signals[rows.taps[last, 0], t] = output


@kernel
def descend(coefficients: Any, embedded: Any, each: int, mu: float) -> None:
    """Do `gramstream.gpca.subspaces.recursion.gradient_step` on each ``each`` embedded points."""
    last, step = len(coefficients) - 1, np.empty(len(coefficients))
    for first in range(0, len(embedded), each):
        squares = 0.0
        for point in range(first, first + each):
            value = coefficients[last] * embedded[point, last]
            for m in range(last):
                value += coefficients[m] * embedded[point, m]
                squares += embedded[point, m] ** 2
            for m in range(last):
                step[m] = value * embedded[point, m] + (step[m] if point > first else 0.0)
        for m in range(last):
            coefficients[m] -= mu / (1 + mu * squares) * step[m]


@kernel
def run_linear(transition: Any, state: Any, rows: Any) -> None:
    """Turn the disturbances in ``rows[:, 1:]`` into the states that follow ``state``."""
    for t in range(len(rows)):
        for i in range(len(state)):
            total = 0.0
            for j in range(len(state)):
                total += transition[i, j] * state[j]
            rows[t, 1 + i] += total
        for i in range(len(state)):
            state[i] = rows[t, 1 + i]
