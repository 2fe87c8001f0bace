"""Improving groups of tracks, each a Student distribution in each window's principal axes."""

from __future__ import annotations

import itertools

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp

from gramstream.gpca.rigid.tracks import Window, student_cost

MIN_TRACKS = 5  # a motion


def refined(found: list[Window], labels: np.ndarray, n: int) -> np.ndarray:
    """Move tracks to the group that predicts them best when they are left out of it."""
    count = labels.max() + 1
    for _ in range(4 + len(found)):
        costs = np.zeros((count, len(labels)))
        for window in found:
            members = labels[window.tracks] == np.arange(count)[:, None]
            present = members.sum(axis=1) >= MIN_TRACKS
            if present.any():
                cost = _costs(window.scores[:, : 4 * n + 4], members, window.noise(n))
                cost[~present] = cost[present].max(axis=0) + 1
                costs[:, window.tracks] += window.weight * cost
        moved = np.where(costs.any(axis=0), costs.argmin(axis=0), labels)
        if np.array_equal(moved, labels) or np.bincount(moved, minlength=count).min() < MIN_TRACKS:
            break
        labels = moved
    return labels


def _costs(scores: np.ndarray, members: np.ndarray, noise: float) -> np.ndarray:
    """Return how unlikely each track is in each group, as fitted without that track."""
    spreads = _spreads(scores, members, noise)
    squares = np.einsum("kni,ni->kn", scores @ np.linalg.inv(spreads), scores).clip(0)
    squares /= np.maximum(1 - members * squares / members.sum(axis=1, keepdims=True).clip(1), 1e-9)
    return np.linalg.slogdet(spreads)[1][:, None] + student_cost(squares, scores.shape[1])


def _spreads(scores: np.ndarray, members: np.ndarray, noise: float) -> np.ndarray:
    """Return each group's mean outer product, with ``noise`` added on the diagonal."""
    weights = members / members.sum(axis=1, keepdims=True).clip(1)
    return (scores.T * weights[:, None]) @ scores + noise * np.eye(scores.shape[1])


def merged(found: list[Window], labels: np.ndarray, n: int) -> np.ndarray:
    """Join the two of ``n + 1`` groups that have the least Bhattacharyya distance."""
    a, b = np.array(list(itertools.combinations(range(n + 1), 2))).T
    total, weights = np.zeros((2, len(a)))
    for window in found:
        members = labels[window.tracks] == np.arange(n + 1)[:, None]
        spreads = _spreads(window.scores[:, : 4 * n + 4], members, 0.3 * window.noise(n))
        volumes, sizes = np.linalg.slogdet(spreads)[1], members.sum(axis=1)
        joint = np.linalg.slogdet((spreads[a] + spreads[b]) / 2)[1]
        weight = window.weight * np.minimum(sizes[a], sizes[b])
        total += weight * (joint - (volumes[a] + volumes[b]) / 2)
        weights += weight
    pair = np.argmin(total / weights.clip(1))
    return np.where(labels == b[pair], a[pair], labels - (labels > b[pair]))


def chained(found: list[Window], own: list[np.ndarray], labels: np.ndarray, n: int) -> np.ndarray:
    """Return the likeliest of ``labels`` and of the windows' ``own`` labels, joined in chains."""
    middles = [window.frames.start + window.frames.stop for window in found]
    for first in (np.argmin(middles), np.argmax(middles), 0):
        own, joined = _chain(found, own, labels, n, int(first))
        labels = min(labels, joined, key=lambda x: misfit(found, x, n))
    return labels


def _chain(
    found: list[Window], own: list[np.ndarray], guess: np.ndarray, n: int, first: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """Return each window's likeliest labels, and their vote once shared tracks have matched them.

    A window chooses among its ``own``, the ``guess``, and what the windows before it suggest.
    """
    own, votes = list(own), np.zeros((len(guess), n))
    left = sorted(range(len(found)), key=lambda k: k != first)
    while left:
        voted = votes.sum(axis=1) > 0
        k = left.pop(int(np.argmax([voted[found[k].tracks].sum() for k in left])))
        window, alone, shared = found[k], [found[k].alone()], voted[found[k].tracks]
        known = np.where(shared, votes[window.tracks].argmax(axis=1), -1)
        starts = [guess[window.tracks], known][: 1 + (shared.sum() >= MIN_TRACKS * n)]
        options = [own[k], *(refined(alone, start, n) for start in starts)]
        own[k] = min((x for x in options if x.min() >= 0), key=lambda x: misfit(alone, x, n))
        table = np.bincount((own[k] * n + known)[shared], minlength=n * n).reshape(n, n)
        names = linear_sum_assignment(table, maximize=True)[1]
        votes[window.tracks, names[own[k]]] += window.weight
    return own, refined(found, votes.argmax(axis=1), n)


def misfit(found: list[Window], labels: np.ndarray, n: int) -> float:
    """Return the negative log likelihood of the windows under mixtures of up to ``n`` groups."""
    total = 0.0
    for window in found:
        members = labels[window.tracks] == np.arange(n)[:, None]
        sizes = members.sum(axis=1)
        members = members[sizes >= min(MIN_TRACKS, sizes.max())]
        costs = _costs(window.scores[:, : 4 * n + 4], members, window.noise(n))
        total -= logsumexp(-costs / 2, axis=0, b=members.mean(axis=1, keepdims=True)).sum()
    return total
