"""Moving subspaces, each followed by a bank of Kalman filters on its tilt and its velocity.

Near a subspace with orthonormal rows ``U``, another is the row space of ``U + A`` for a tilt ``A``
across it. A point with coordinates ``z = U x`` then measures ``Aᵀ z``, which is linear, and every
direction across shares one covariance. The filters differ in how unsteady they take the motion to
be, and the one that has predicted best is used. So many points a step are fitted with no lag, and
few are pooled over time. Bases are padded with zero rows, so that all subspaces advance together.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from gramstream.gpca.subspaces.algebra import TINY

#: Radians a step², for filters that keep their velocity; the first is trusted at the start.
ACCELERATIONS = (6e-4, 1e-7, 2e-6, 1e-5, 4e-5, 1.5e-4, 2.5e-3, 1e-2, 5e-2)
#: Radians a step, for filters that have no velocity.
JITTERS = (1e-7, 1e-3, 1e-2, 8e-2)
FILTERS = len(ACCELERATIONS) + len(JITTERS)
BEND = 0.2
BEHIND = 40.0  # nats by which a filter may trail before it takes over the leader's state
FLOOR = 1e-14  # of the noise variance, relative to the points' energy
NOISE_MEMORY = 150.0  # points
SWERVE = 0.05  # radians around the prediction in which a subspace that lost its points is sought
ROUNDS = 16  # of assigning and refitting in one step, at most


class Filters(NamedTuple):
    """``n`` subspaces of up to ``d`` dimensions in ``D``, with ``B`` filters each."""

    bases: np.ndarray  # (n, d, D)
    dims: np.ndarray  # (n,)
    states: np.ndarray  # (n, B, 2d, D) tilts, then velocities
    covariances: np.ndarray  # (n, B, 2d, 2d)
    scores: np.ndarray  # (n, B) recent log likelihoods, relative to the leader's
    noises: np.ndarray  # (n,) variances along one direction across
    evidence: np.ndarray  # (n,) points behind each noise

    @classmethod
    def none(cls, dimension: int) -> Filters:
        shapes = (1, dimension), (), (FILTERS, 2, dimension), (FILTERS, 2, 2), (FILTERS,), (), ()
        return cls(*(np.zeros((0, *shape)) for shape in shapes))._replace(dims=np.zeros(0, int))

    @classmethod
    def one(
        cls,
        basis: np.ndarray,
        state: np.ndarray,
        covariance: np.ndarray,
        noise: float,
        points: float,
    ) -> Filters:
        """Return the filters of a ``(d, D)`` basis, all in one state."""
        every = np.ones((1, FILTERS, 1, 1))
        rest = -1.0 * (np.arange(FILTERS) > 0)[None], np.array([noise]), np.array([points])
        return rebased(
            cls(basis[None], np.array([len(basis)]), every * state, every * covariance, *rest)
        )

    def pick(self, which: np.ndarray) -> Filters:
        picked = Filters(*(field[which] for field in self))
        return picked.padded(picked.dims.max(initial=1))

    def join(self, other: Filters) -> Filters:
        d = max(self.bases.shape[1], other.bases.shape[1])
        return Filters(*map(np.concatenate, zip(self.padded(d), other.padded(d), strict=True)))

    def padded(self, d: int) -> Filters:
        once = np.eye(d, self.bases.shape[1])
        twice = np.kron(np.eye(2), once)
        return self._replace(
            bases=once @ self.bases,
            states=twice @ self.states,
            covariances=twice @ self.covariances @ twice.T,
        )

    def leaders(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the tilt of each subspace's best filter, and its covariance."""
        best, d = (np.arange(len(self.dims)), self.scores.argmax(axis=1)), self.bases.shape[1]
        return self.states[best][:, :d], self.covariances[best][:, :d, :d]

    def columns(self) -> list[np.ndarray]:
        """Return each basis as ``(D, d)`` columns."""
        return [basis[:d].T.copy() for basis, d in zip(self.bases, self.dims, strict=True)]


class Moments(NamedTuple):
    """Weighted sums over each subspace's points, of coordinates ``z`` and of the rest ``r``."""

    zz: np.ndarray  # (n, d, d)
    zr: np.ndarray  # (n, d, D)
    rr: np.ndarray  # (n,) squared lengths
    counts: np.ndarray  # (n,)

    @classmethod
    def of(cls, bases: np.ndarray, scatters: np.ndarray) -> Moments:
        """Return the moments in the results of `scatter`."""
        zx = bases @ scatters[:, :-1, :-1]
        zz = zx @ bases.swapaxes(1, 2)
        rr = np.einsum("kii->k", scatters[:, :-1, :-1]) - np.einsum("kii->k", zz)
        return cls(zz, zx - zz @ bases, rr, scatters[:, -1, -1])


@functools.lru_cache(16)
def _motion(d: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each filter's transition matrix and the covariance of its disturbance."""
    moves = [[[1, 1], [0, 1]]] * len(ACCELERATIONS) + [[[1, 0], [0, 0]]] * len(JITTERS)
    pushes = [a * a * np.array([[1 / 3, 1 / 2], [1 / 2, 1]]) for a in ACCELERATIONS]
    pushes += [np.diag([j * j, 0]) for j in JITTERS]
    return np.kron(np.array(moves), np.eye(d)), np.kron(np.array(pushes), np.eye(d))


def predicted(filters: Filters) -> Filters:
    """Return the filters one step later."""
    moves, pushes = _motion(filters.bases.shape[1])
    covariances = moves @ filters.covariances @ moves.swapaxes(1, 2) + pushes
    # Even a steady turn bends the path, by up to the square of its speed.
    bends = (filters.states[:, :, filters.bases.shape[1] :] ** 2).sum(axis=(2, 3), keepdims=True)
    covariances += (BEND * bends / ACCELERATIONS[0]) ** 2 * pushes[0]
    return filters._replace(states=moves @ filters.states, covariances=covariances)


def log_odds(
    squares: np.ndarray, variances: np.ndarray, lengths: np.ndarray, across: np.ndarray
) -> np.ndarray:
    """Return how much likelier points are on a subspace than in no direction in particular.

    ``squares`` are squared distances over ``across`` directions of those ``variances``, and
    ``lengths`` are the points' mean squared coordinates. The tails are a little heavy.
    """
    freedom, broad = 12 + 4 * across, lengths + variances
    near = (freedom + across) * np.log1p(squares / (freedom * variances))
    return (
        np.asarray(across * np.log(broad / variances) - near + np.minimum(squares / broad, across))
        / 2
    )


def corrected(prior: Filters, moments: Moments) -> tuple[Filters, np.ndarray]:
    """Return the filters after these points, and the noise variance of these points alone."""
    d, across = prior.bases.shape[1], prior.bases.shape[2] - prior.dims
    # Points far larger than those before must not round the prior out of the blend below.
    vaguest = prior.covariances[:, :, :d, :d].max(axis=(1, 2, 3))
    least = FLOOR * vaguest * np.einsum("kii->k", moments.zz)
    precision = 1 / np.maximum(prior.noises, least)[:, None, None, None]
    zz, zr = moments.zz[:, None] * precision, moments.zr[:, None] * precision
    tilts, spread = prior.states[:, :, :d], prior.covariances[..., :d]
    blend = np.eye(d) + zz @ spread[:, :, :d]
    gains, errors = spread @ np.linalg.inv(blend), zr - zz @ tilts
    changes = gains @ errors
    covariances = prior.covariances - gains @ zz @ spread.swapaxes(2, 3)
    covariances[..., :d] = gains  # the same, without the cancellation
    covariances[:, :, :d] = gains.swapaxes(2, 3)
    fits = (tilts * (zr + errors) + errors * changes[:, :, :d]).sum(axis=(2, 3))
    fits -= across[:, None] * np.linalg.slogdet(blend)[1]
    scores = prior.scores * (1 - np.minimum(moments.counts / 40, 0.15))[:, None] + fits / 2
    filters = prior._replace(
        states=prior.states + changes,
        covariances=covariances,
        scores=scores - scores.max(axis=1, keepdims=True),
    )
    tilt, covariance = filters.leaders()
    squares = (moments.rr + (tilt * (moments.zz @ tilt - 2 * moments.zr)).sum(axis=(1, 2))) / across
    squares = np.maximum(squares, 0) + FLOOR * np.einsum("kii->k", moments.zz)
    # Each point that the tilt has absorbed says nothing about the noise.
    free = np.maximum(moments.counts - (covariance * zz[:, 0]).sum(axis=(1, 2)), 0)
    kept = prior.evidence * NOISE_MEMORY / (NOISE_MEMORY + free)
    noises = (kept * prior.noises + squares) / (kept + free)
    latest = (squares + 0.5 * prior.noises) / (free + 0.5)
    return filters._replace(noises=noises, evidence=np.minimum(kept + free, NOISE_MEMORY)), latest


class Observation(NamedTuple):
    """The filters after a step's rows, the rows' moments, and their ``(n, S)`` shares."""

    filters: Filters
    moments: Moments
    shares: np.ndarray


def observed(prior: Filters, rows: np.ndarray, priors: np.ndarray, outliers: float) -> Observation:
    """Correct ``prior`` by ``(S, D)`` rows, of which ``priors`` and ``outliers`` are expected."""
    bias, expected = np.log(priors / outliers)[:, None], priors * len(rows)
    first = _settled(prior, rows, bias, np.zeros(len(priors)))
    # Rows that a subspace misses, and that nothing else takes, suggest that it has swerved.
    counts = first.moments.counts
    lost = np.minimum(expected - counts, len(rows) * (1 - outliers) - counts.sum())
    if not (doubted := lost > 3 + expected / 10).any():
        return first
    second = _settled(prior, rows, bias, SWERVE**2 * doubted)
    return second if second.moments.counts.sum() > counts.sum() + lost.max() / 2 else first


def _settled(prior: Filters, rows: np.ndarray, bias: np.ndarray, doubts: np.ndarray) -> Observation:
    """Assign the rows and correct the filters in turns, while those are vaguer than the noise.

    A subspace whose rows stay far too thick has caught strays, and gets none.
    """
    points, across = np.ascontiguousarray(rows.T), (rows.shape[1] - prior.dims)[:, None]
    lengths, z = np.einsum("ds,ds->s", points, points) / len(points), prior.bases @ points
    rest = points - prior.bases.swapaxes(1, 2) @ z
    rr, noises = np.einsum("kds,kds->ks", rest, rest), prior.noises
    tilts, covariances = prior.leaders()
    covariances += doubts[:, None, None] * np.eye(z.shape[1])

    def weighed(shares: np.ndarray) -> Moments:
        weighted = z * shares[:, None]
        crossed = weighted @ z.swapaxes(1, 2), weighted @ rest.swapaxes(1, 2)
        return Moments(*crossed, (shares * rr).sum(axis=1), shares.sum(axis=1))

    for _ in range(ROUNDS):
        residuals = rest - tilts.swapaxes(1, 2) @ z
        variances = np.einsum("kis,kis->ks", covariances @ z, z).clip(0) + noises[:, None]
        squares = np.einsum("kds,kds->ks", residuals, residuals)
        odds = log_odds(squares, variances, lengths, across) + bias
        top = odds.max(axis=0, initial=0)
        shares = np.exp(np.maximum(odds - top, -60))
        shares /= shares.sum(axis=0) + np.exp(-np.minimum(top, 60))
        shares[shares < 0.02] = 0  # a stray's pull grows faster than its share falls
        moments = weighed(shares)
        filters, latest = corrected(prior, moments)
        assumed = np.einsum("ks,ks->k", shares, variances) / (moments.counts + TINY)
        noises = np.maximum(latest, prior.noises)
        if ((assumed < 1.6 * noises) & (latest < 1.5 * assumed) | (moments.counts < 2)).all():
            break
        tilts, covariances = filters.leaders()
    if (strays := latest > 16 * prior.noises).any():
        shares[strays] = 0
        filters = corrected(prior, moments := weighed(shares))[0]
    return Observation(filters, moments, shares)


def rebased(filters: Filters) -> Filters:
    """Return the filters about the leaders' subspaces; those far behind copy their leader."""
    d, tilts = filters.bases.shape[1], filters.leaders()[0]
    tilted = filters.bases + tilts
    padding = np.eye(d) * (np.arange(d) >= filters.dims[:, None])[:, None]
    energies, axes = np.linalg.eigh(tilted @ tilted.swapaxes(1, 2) + padding)
    bases = axes / np.sqrt(energies)[:, None] @ axes.swapaxes(1, 2) @ tilted
    states, covariances = filters.states.copy(), filters.covariances.copy()
    states[:, :, :d] -= tilts[:, None]
    states -= states @ bases.swapaxes(1, 2)[:, None] @ bases[:, None]
    owners, behind = np.nonzero(filters.scores < -BEHIND)
    leaders = owners, filters.scores.argmax(axis=1)[owners]
    states[owners, behind], covariances[owners, behind] = states[leaders], covariances[leaders]
    scores = np.maximum(filters.scores, -BEHIND)
    return filters._replace(bases=bases, states=states, covariances=covariances, scores=scores)
