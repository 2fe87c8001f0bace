"""New subspaces among the points that no tracked one explains.

`GPCA` proposes them from the latest points. When those span many steps, motion smears them, so
random handfuls propose more. Each proposal is refitted as a subspace of constant velocity.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gramstream.gpca.subspaces import passes
from gramstream.gpca.subspaces.algebra import TINY
from gramstream.gpca.subspaces.sample import Options
from gramstream.gpca.tracking.filters import Filters
from gramstream.kernels.blocks import Blocks
from gramstream.kernels.cpu.kalman import FLOOR, log_odds
from gramstream.kernels.subspaces import assign

SPEED = 0.03  # radians a step that a new subspace may be turning at
SIGNIFICANT = 11.0  # nats
THIN = 0.05  # the largest variance across a new subspace, over the least along it
WINDOW = 96  # points that GPCA is given, unless one step or the dimension has more
SEEDS = 120
MAX_SEEDED = 8, 4  # the dimension of the space, and of a subspace, for which handfuls are tried


class Found(NamedTuple):
    """A moving subspace, and its points' shares in it."""

    basis: np.ndarray  # (d, D), about which the state is taken
    state: np.ndarray  # (2d, D), now
    covariance: np.ndarray
    noise: float
    shares: np.ndarray
    gain: float  # nats saved, after the price of the parameters

    def filters(self) -> Filters:
        return Filters.one(*self[:4], min(self.shares.sum() / 2, 20.0))


def discover(
    rows: np.ndarray, ages: np.ndarray, dims: list[int] | None, n: int | None
) -> list[Found]:
    """Return the subspaces in ``(S, D)`` rows that are ``ages`` steps old, the oldest first.

    If ``n`` is given and the latest step has plenty of rows, they are divided among ``n``
    subspaces however thick. Otherwise only those that cannot be chance are returned.
    """
    dimension, latest = rows.shape[1], int(np.sum(ages == 0))
    forced = n is not None and latest >= n * 5 * (max(dims or [min(dimension - 1, 5)]) + 1)
    size = 1 if forced else max(WINDOW, 6 * dimension)
    recent = ages <= ages[max(len(ages) - size, 0)]
    if forced and dims and len(dims) == n:
        given: list[int] | None = dims
    else:
        given = dims[:1] * (n if n and forced else 1) if dims and len(set(dims)) == 1 else None
    try:
        model = passes.fit(Blocks(rows[recent]), Options(n if forced else None, given))
    except ValueError:  # too few distinct points
        return []
    labels, _, outliers = assign(rows[recent], *model[:3])
    seeds: dict[int, list[np.ndarray]] = {}
    for k, d in enumerate(basis.shape[1] for basis in model.bases):
        members = np.zeros(len(rows))
        members[recent] = (labels == k) & ~outliers
        if members.sum() > d and d < dimension and d in (dims or [d]):
            seeds.setdefault(d, []).append(members)
    pool = _Pool(rows, ages)
    if forced:
        found = (pool.refine(d, m[None], recent[None], 0) for d in seeds for m in seeds[d])
        return sorted((each for each in found if each), key=lambda each: -each.shares.sum())
    smeared = ages[recent][0] > 2 and dimension <= MAX_SEEDED[0]
    seeded = [d for d in range(1, min(dimension, MAX_SEEDED[1] + 1)) if d in (dims or [d])]
    return pool.extract(np.ones(len(rows), bool), seeds, seeded if smeared else [], dimension)


class _Pool:
    def __init__(self, rows: np.ndarray, ages: np.ndarray) -> None:
        self.rows, self.times, self.rng = rows, -1.0 * ages, np.random.default_rng(len(rows))
        self.lengths = np.einsum("sd,sd->s", rows, rows) / rows.shape[1]

    def extract(
        self, free: np.ndarray, seeds: dict[int, list[np.ndarray]], seeded: list[int], below: int
    ) -> list[Found]:
        """Return subspaces of fewer dimensions than ``below`` in the free rows, the best first."""
        found: list[Found] = []
        while True:
            proposals = []
            for d in range(1, below):
                given = [m * free for m in seeds.get(d, []) if m @ free > max(m.sum() / 2, d)]
                if given:
                    proposals.append(self.refine(d, np.array(given), free[None], 4))
                if d in seeded and free.sum() > 2 * d + 4:
                    proposals.append(self.refine(d, *self._handfuls(d, free), 8))
            best = max(filter(None, proposals), key=lambda each: each.gain, default=None)
            if best is None or best.gain < SIGNIFICANT:
                return found
            # Two lines fit in a plane, but are better described apart.
            parts = self.extract(free & (best.shares > 0.5), seeds, seeded, len(best.basis))
            for each in parts if sum(part.gain for part in parts) > best.gain else [best]:
                found.append(each)
                free = free & (each.shares < 0.5)

    def _handfuls(self, d: int, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return random handfuls of the latest rows, each with the window that it is judged in."""
        rows = np.flatnonzero(free)[::-1]
        spans = np.minimum(np.resize([12, 24, 48], SEEDS) * (d + 1), len(rows))[:, None]
        inside = np.arange(len(rows)) < spans
        draws = self.rng.random(inside.shape) + ~inside
        sizes = np.resize([d, 2 * d], SEEDS)  # as if still, and moving
        weights, windows = np.zeros((2, SEEDS, len(free)))
        weights[:, rows] = draws <= np.sort(draws)[np.arange(SEEDS), sizes - 1, None]
        windows[:, rows] = inside
        return weights, windows > 0

    def refine(self, d: int, weights: np.ndarray, windows: np.ndarray, steps: int) -> Found | None:
        """Return the best thin subspace that grows from a row of ``weights`` within its window.

        With no ``steps``, the one row is taken as it is.
        """
        used = windows.any(axis=0)
        points, times, lengths = self.rows[used].T, self.times[used], self.lengths[used]
        windows = np.broadcast_to(windows, weights.shape)[:, used]
        weights, across, typical = weights[:, used], len(points) - d, np.median(lengths)
        freedom = np.repeat([1.0, SPEED**2], d)  # prior variances of the tilt and the velocity
        noises = np.full(len(weights), 1e-4 * typical)
        for step in range(max(steps, 1)):
            counts = weights.sum(axis=1) + 1e-9
            energies, axes = np.linalg.eigh((points * weights[:, None]) @ points.T)
            bases = axes[:, :, : -d - 1 : -1].swapaxes(1, 2)
            z = bases @ points
            rest, features = points - bases.swapaxes(1, 2) @ z, np.hstack([z, z * times])
            weighted = features * weights[:, None]
            grams = weighted @ features.swapaxes(1, 2)
            # One point far larger than the rest must not round the prior away.
            ridges = np.maximum(noises, 1e-15 * np.einsum("kii->k", grams))
            inverses = np.linalg.inv(grams + ridges[:, None, None] * np.diag(1 / freedom))
            states = inverses @ (weighted @ rest.swapaxes(1, 2))
            squares = ((rest - states.swapaxes(1, 2) @ features) ** 2).sum(axis=1)
            spare = counts - (inverses * grams).sum(axis=(1, 2))
            noises = (weights * squares).sum(axis=1) / (across * np.maximum(spare, 0.5))
            if step == 0 and steps:  # a handful fits itself, so ask the nearest of the others
                ranks = np.minimum(2 * d + 2 + windows.sum(axis=1) // 8, windows.sum(axis=1) - 1)
                ranked = np.sort(np.where(windows, squares, np.inf))
                guesses = ranked[np.arange(len(ranks)), ranks] / across
                noises, counts = np.where(spare < 2, guesses, noises), np.maximum(counts, ranks)
            noises += FLOOR * np.maximum(typical, energies[:, -1] / counts)
            part = np.clip(counts / windows.sum(axis=1), 1e-6, 0.98)[:, None]
            odds = log_odds(squares, noises, lengths, float(across))
            odds = np.maximum(odds + np.log(part / (1 - part)), -50)
            lifts = np.logaddexp(0, odds)
            weights = np.exp(odds - lifts) * windows if steps else weights
            volumes = np.linalg.slogdet(np.eye(2 * d) + grams * freedom / noises[:, None, None])[1]
            gains = ((lifts + np.log1p(-part)) * windows).sum(axis=1) - across * volumes / 2
            if step in (1, 3) and len(gains) > 16:
                best = np.argsort(-gains)[: len(gains) // 3]
                weights, windows, noises = weights[best], windows[best], noises[best]
        thin = (noises * counts < THIN * energies[:, -d]) & (spare > 3)
        thin &= (weights > 0.5).sum(axis=1) > d + 3
        k = int(np.argmax(np.where(thin, gains, -np.inf)))
        if steps and not thin[k]:
            return None
        shares = np.zeros(len(self.rows))
        shares[used] = weights[k]
        covariance = np.linalg.inv(grams[k] / (noises[k] + TINY) + np.diag(1 / freedom))
        return Found(bases[k], states[k], covariance, noises[k], shares, gains[k])
