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
from scipy.special import chdtri

from gramstream.kernels.cpu import kalman, support

#: Radians a step², for filters that keep their velocity; the first is trusted at the start.
ACCELERATIONS = (6e-4, 1e-7, 2e-6, 1e-5, 4e-5, 1.5e-4, 2.5e-3, 1e-2, 5e-2)
#: Radians a step, for filters that have no velocity.
JITTERS = (1e-7, 1e-3, 1e-2, 8e-2)
FILTERS = len(ACCELERATIONS) + len(JITTERS)
SWERVE = 0.05  # radians around the prediction in which a subspace that lost its points is sought
ROUNDS = 16  # of assigning and refitting in one step, at most

_STEADY = np.array([1 / 3, 1 / 2, 1 / 2, 1])  # the disturbance of a unit acceleration
_MOTIONS = np.array(
    [[1, *a * a * _STEADY] for a in ACCELERATIONS] + [[0, j * j, 0, 0, 0] for j in JITTERS]
)
_BEND = 0.2**2 * _STEADY  # even a steady turn bends the path, by up to the square of its speed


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
        filters = cls(basis[None], np.array([len(basis)]), every * state, every * covariance, *rest)
        return filters.copy().rebase()

    def copy(self) -> Filters:
        return Filters(*[field.copy() for field in self])

    def rebase(self) -> Filters:
        """Take the filters about the leaders' subspaces, in place."""
        kalman.rebase(tuple(self))
        return self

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

    def inside(self, others: Filters, energy: float) -> np.ndarray:
        """Flag ``[i, j]`` if subspace ``i``'s points lie within the noise of the other ``j``."""
        sides = [(each.bases, each.dims, each.noises) for each in (self, others)]
        return support.inside(*sides, energy)

    def limits(self, energy: float) -> np.ndarray:
        """Return the distances beyond which points of that mean squared length are outliers."""
        return support.limits(tuple(self), energy, _far(self.bases.shape[2]))

    def columns(self) -> list[np.ndarray]:
        """Return each basis as ``(D, d)`` columns."""
        return [self.bases[k, :d].T.copy() for k, d in enumerate(self.dims.tolist())]


@functools.lru_cache(16)
def _far(dimension: int) -> np.ndarray:
    """Return, by the dimension of a subspace, a square that its unit noise hardly ever reaches."""
    return chdtri(dimension - np.arange(dimension), 1e-7)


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
        return cls(zz, zx - zz @ bases, rr, scatters[:, -1, -1].copy())


def predicted(filters: Filters) -> Filters:
    """Return the filters one step later."""
    states, covariances = filters.states.copy(), filters.covariances.copy()
    kalman.predict(states, covariances, _MOTIONS, _BEND)
    return Filters(*filters[:2], states, covariances, *filters[4:])


def corrected(prior: Filters, moments: Moments) -> tuple[Filters, np.ndarray]:
    """Return the filters after these points, and the noise variance of these points alone."""
    filters = prior.copy()
    return filters, kalman.correct(tuple(filters), tuple(moments))


class Observation(NamedTuple):
    """The filters after a step's rows, the rows' moments, and their ``(n, S)`` shares."""

    filters: Filters
    moments: Moments
    shares: np.ndarray


def observed(prior: Filters, rows: np.ndarray, priors: np.ndarray, outliers: float) -> Observation:
    """Correct ``prior`` by ``(S, D)`` rows, of which ``priors`` and ``outliers`` are expected."""
    points, odds = rows.T.copy(), priors / outliers
    first = _settled(prior, points, odds, np.zeros(len(priors)))
    # Rows that a subspace misses, and that nothing else takes, suggest that it has swerved.
    counts = first.moments.counts
    if (spare := len(rows) * (1 - outliers) - sum(counts.tolist())) <= 3:
        return first
    expected = priors * len(rows)
    lost = np.minimum(expected - counts, spare)
    if not (doubted := lost > 3 + expected / 10).any():
        return first
    second = _settled(prior, points, odds, SWERVE**2 * doubted)
    return second if second.moments.counts.sum() > counts.sum() + lost.max() / 2 else first


def _settled(
    prior: Filters, points: np.ndarray, odds: np.ndarray, doubts: np.ndarray
) -> Observation:
    """Assign the points and correct the filters in turns, while those are vaguer than the noise.

    A subspace whose points stay far too thick has caught strays, and gets none.
    """
    filters, noises, shares = prior, prior.noises, np.empty((len(odds), points.shape[1]))
    for _ in range(ROUNDS):
        sums, assumed = kalman.weigh(points, tuple(filters), noises, doubts, odds, shares)
        filters, latest = corrected(prior, moments := Moments(*sums))
        noises = np.maximum(latest, prior.noises)
        each = zip(*(v.tolist() for v in (assumed, noises, latest, moments.counts)), strict=True)
        if all((a < 1.6 * noise and new < 1.5 * a) or count < 2 for a, noise, new, count in each):
            break
        doubts = 0 * doubts
    if np.count_nonzero(strays := latest > 16 * prior.noises):
        for field in (shares, *moments):
            field[strays] = 0
        filters = corrected(prior, moments)[0]
    return Observation(filters, moments, shares)
