"""Modes that are told apart by their order in time: a Markov chain with learned transitions.

Within a few deviations of each other, one sample says little about its mode, and separate noise
levels would only model the shape of the noise, so such modes share one unless they last. Modes
farther apart need the chain if they last: the past then tells which one is on, and a mixture that
ignores time exploits that with false coefficients. Switching without memory is the chain whose
rows are equal.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramstream.gpca.switching.search import OVERLAP, Model, Search
from gramstream.kernels.cpu.modes import OUTLIER_DENSITY, solve
from gramstream.kernels.cpu.switching import smooth
from gramstream.kernels.regression import Modes

#: The `Search.gap` above which each sample shows its mode, and time adds nothing.
CLEAR = 16.0
LASTING = 0.05  # nats a row that the order in time must save, if modes do not overlap
STAYING = 0.9  # the least chance that a mode which lasts is still on at the next sample


class Chain(NamedTuple):
    """Modes, the ``(n, n)`` probabilities of switching, and what they say about the rows."""

    modes: Modes
    transitions: np.ndarray
    shares: np.ndarray  # (n, S)
    likelihood: float


def needed_chain(search: Search, model: Model) -> Chain | None:
    """Return the chain of ``model``'s modes, or None if they are as well fitted without one."""
    gap = math.inf if search.exact(model) else search.gap(model.modes)
    if gap <= OVERLAP:
        return _with_own_noises(search, _best_chain(search, model.modes))
    least = model.sums.likelihood + LASTING * search.size
    if gap > CLEAR or chain_likelihood(search, model.modes) < least:
        return None
    return follow(search, model.modes, _sticky(model.n), 80)


def _with_own_noises(search: Search, chain: Chain) -> Chain:
    """Give each mode its own noise level if that pays, and all last long enough to show it."""
    if chain.transitions.diagonal().min() < STAYING:
        return chain
    uneven = chain.modes._replace(scales=search.fitted(chain.shares).scales)
    rival = follow(search, uneven, chain.transitions, 20)
    return rival if rival.likelihood > chain.likelihood + LASTING / 2 * search.size else chain


def _sticky(count: int) -> np.ndarray:
    return 0.9 * np.eye(count) + 0.1 / count


def _best_chain(search: Search, modes: Modes) -> Chain:
    """Return the likeliest chain found with as many modes as ``modes``, which is one guess."""
    count = len(modes.scales)
    sticky = _sticky(count)
    guesses = [(modes, np.tile(modes.priors, (count, 1)) / modes.priors.sum()), (modes, sticky)]
    for key in _keys(search):
        groups = np.argsort(np.argsort(key)) * count // len(key)
        guesses.append((search.fitted(1.0 * (groups == np.arange(count)[:, None])), sticky))
    field = [follow(search, _one_noise(guess), moves, 8) for guess, moves in guesses]
    field = sorted(field, key=lambda chain: -chain.likelihood)[:2]
    return max((follow(search, *chain[:2], 80) for chain in field), key=lambda c: c.likelihood)


def _one_noise(modes: Modes) -> Modes:
    scale = math.sqrt(modes.priors @ modes.scales**2 / modes.priors.sum())
    return modes._replace(scales=np.full_like(modes.scales, scale))


def chain_likelihood(search: Search, modes: Modes) -> float:
    """Return the likelihood of modes that are already clear, once their order in time counts."""
    count = len(modes.scales)
    return follow(search, modes, np.full((count, count), 1 / count), 4).likelihood


def _keys(search: Search) -> Iterator[np.ndarray]:
    """Yield values whose quantiles may be the modes: the slowest parts of one fit's gradient."""
    from scipy.ndimage import uniform_filter1d  # slow to import

    residuals = search.y - search.fitted(np.ones((1, search.size))).coefficients[0] @ search.x
    limit = 3 * np.median(abs(residuals))
    energies, axes = np.linalg.eigh(search.x @ search.x.T)
    white = (axes / np.sqrt(energies.clip(0) + 1e-10 * energies[-1] + 1e-100)).T @ search.x
    slow = uniform_filter1d(white * residuals.clip(-limit, limit), 15)
    yield from np.linalg.eigh(slow @ slow.T)[1][:, -3:].T @ slow


def follow(search: Search, modes: Modes, transitions: np.ndarray, steps: int) -> Chain:
    """Return the chain after up to ``steps`` of expectation and maximisation.

    Modes that come with one noise level keep sharing it.
    """
    count, before, shared = len(transitions), -math.inf, not np.ptp(modes.scales)
    for step in range(steps + 1):
        own = search.densities(modes._replace(priors=np.ones(count)))
        shares, moves, likelihood = smooth(own + modes.floor, transitions)
        if step == steps or abs(likelihood - before) < 1e-5 * search.size:
            break
        inliers = shares * own / (own + modes.floor)
        residuals = search.residuals(modes)
        weights = inliers * search.trust(modes)
        weighted = search.x * weights[:, None]
        change = solve(weighted @ search.x.T, (weights * residuals) @ search.x.T)
        axis = None if shared else 1
        squares = (weights * (residuals - change @ search.x) ** 2).sum(axis)
        # One more row of the old noise keeps a mode without rows from collapsing.
        scales = np.sqrt((squares + modes.scales**2) / (weights.sum(axis) + 1)).clip(search.least)
        floor = OUTLIER_DENSITY * (search.size - inliers.sum() + 0.1) / search.size
        priors = (shares.sum(axis=1) + 0.1) / search.size
        modes = Modes(modes.coefficients + change, scales, priors, floor)
        transitions, before = (moves + 0.1) / (moves + 0.1).sum(axis=1, keepdims=True), likelihood
    return Chain(modes, transitions, shares, likelihood)
