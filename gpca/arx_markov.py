"""Modes that lie within a few deviations of each other, told apart by their order in time.

One sample then says little about its mode, and separate noise levels would only model the shape
of the noise. So these modes share one level, and follow a Markov chain whose transitions are
learned. Switching without memory is the chain whose rows are equal.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from gramstream.gpca.arx_search import OUTLIER_DENSITY, Search, solve
from gramstream.kernels.cpu.switching import smooth
from gramstream.kernels.regression import FREEDOM, Modes


class Chain(NamedTuple):
    """Modes, the ``(n, n)`` probabilities of switching, and what they say about the rows."""

    modes: Modes
    transitions: np.ndarray
    shares: np.ndarray  # (n, S)
    likelihood: float


def best_chain(search: Search, modes: Modes) -> Chain:
    """Return the likeliest chain found with as many modes as ``modes``, which is one guess."""
    count = len(modes.scales)
    sticky = 0.9 * np.eye(count) + 0.1 / count
    guesses = [(modes, np.tile(modes.priors, (count, 1)) / modes.priors.sum()), (modes, sticky)]
    for key in _keys(search):
        groups = np.argsort(np.argsort(key)) * count // len(key)
        guesses.append((search.fitted(1.0 * (groups == np.arange(count)[:, None])), sticky))
    field = [follow(search, *guess, 8) for guess in guesses]
    field = sorted(field, key=lambda chain: -chain.likelihood)[:2]
    return max((follow(search, *chain[:2], 80) for chain in field), key=lambda c: c.likelihood)


def chain_likelihood(search: Search, modes: Modes) -> float:
    """Return the likelihood of modes that are already clear, once their order in time counts."""
    count = len(modes.scales)
    return follow(search, modes, np.full((count, count), 1 / count), 4).likelihood


def _keys(search: Search) -> Iterator[np.ndarray]:
    """Yield values whose quantiles may be the modes: the slowest parts of one fit's gradient."""
    residuals = search.y - search.fitted(np.ones((1, search.size))).coefficients[0] @ search.x
    limit = 3 * np.median(abs(residuals))
    energies, axes = np.linalg.eigh(search.x @ search.x.T)
    white = (axes / np.sqrt(energies.clip(0) + 1e-10 * energies[-1] + 1e-100)).T @ search.x
    slow = uniform_filter1d(white * residuals.clip(-limit, limit), 15)
    yield from np.linalg.eigh(slow @ slow.T)[1][:, -3:].T @ slow


def follow(search: Search, modes: Modes, transitions: np.ndarray, steps: int) -> Chain:
    """Return the chain after up to ``steps`` of expectation and maximisation."""
    count, before = len(transitions), -math.inf
    scale = math.sqrt(modes.priors @ modes.scales**2 / modes.priors.sum())
    modes = modes._replace(scales=np.full(count, scale))
    for step in range(steps + 1):
        own = search.densities(modes._replace(priors=np.ones(count)))
        shares, moves, likelihood = smooth(own + modes.floor, transitions)
        if step == steps or abs(likelihood - before) < 1e-5 * search.size:
            break
        inliers = shares * own / (own + modes.floor)
        residuals = search.y - modes.coefficients @ search.x
        weights = inliers * (FREEDOM + 1) / (FREEDOM + (residuals / scale) ** 2)
        weighted = search.x * weights[:, None]
        change = solve(weighted @ search.x.T, np.einsum("kds,ks->kd", weighted, residuals))
        squares = (weights * (residuals - change @ search.x) ** 2).sum()
        scale = max(math.sqrt(squares / (weights.sum() + 1e-9)), search.least)
        floor = OUTLIER_DENSITY * (search.size - inliers.sum() + 0.1) / search.size
        priors = (shares.sum(axis=1) + 0.1) / search.size
        modes = Modes(modes.coefficients + change, np.full(count, scale), priors, floor)
        transitions, before = (moves + 0.1) / (moves + 0.1).sum(axis=1, keepdims=True), likelihood
    return Chain(modes, transitions, shares, likelihood)
