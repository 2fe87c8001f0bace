"""A mixture of noisy subspaces and outliers, fitted to a bounded sample.

Each subspace is a Student distribution that is broad along it and thin across it: equally thin in
all directions, but for those whose own variance pays for itself. The heavy tails let it shed
foreign points from a poor start. Outliers have one round Student distribution. Models are compared
by their description length, in nats.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gramstream.kernels.cpu import students

#: The least noise variance, for points of median length one.
FLOOR = 1e-12
#: How far a subspace's noise variance may lie below the others', so that few points cannot overfit.
NOISE_RANGE = 16
#: Nats a point that a thin and a thick component pay. Real outliers are not quite a Student
#: distribution, and patching that misfit must not pass for finding a subspace.
TOLLS = (0.25, 0.75)


class Components(NamedTuple):
    """``K`` subspaces in ``r`` dimensions."""

    counts: np.ndarray  # (K,) points, shared softly
    means: np.ndarray  # (K, r)
    axes: np.ndarray  # (K, r, r), one a row, by falling variance
    variances: np.ndarray  # (K, r), the noise from index dims on, and equal from index free on
    dims: np.ndarray  # (K,)
    free: np.ndarray  # (K,) at least dims
    thin: np.ndarray  # (K,) whether the spectrum has a gap at dims

    def pick(self, which: np.ndarray | list[int]) -> Components:
        return Components(*(field[which] for field in self))

    def join(self, other: Components) -> Components:
        return Components(*map(np.concatenate, zip(self, other, strict=True)))


class Cloud(NamedTuple):
    """The round distribution of the outliers, as a component without axes."""

    means: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    free: np.ndarray

    @classmethod
    def of(cls, centre: np.ndarray, square: float) -> Cloud:
        """Return the cloud whose mean squared distance from ``centre`` is ``square``."""
        rank = len(centre)
        variances = np.array([[square / rank] * rank])
        return cls(centre[None], np.empty((1, 0, rank)), variances, np.zeros(1, np.int64))


class Model(NamedTuple):
    """Components, and what they say about the ``S`` points."""

    parts: Components
    cloud: Cloud
    shares: np.ndarray  # (K + 1, S) probabilities of membership, outliers last
    trust: np.ndarray  # (K + 1, S) weights for refitting, small in the tails
    density: np.ndarray  # (S,) logarithms
    length: float

    @property
    def n(self) -> int:
        return len(self.parts.dims)


class Mixture:
    """Expectation and maximisation on the rows of ``points``, whose median length is one.

    ``dims`` lists the dimensions allowed; a model with as many subspaces uses each entry once.
    No noise has a variance below ``floor``.
    """

    def __init__(
        self, points: np.ndarray, affine: bool, dims: list[int] | None, floor: float = FLOOR
    ) -> None:
        self.points, self.affine = np.ascontiguousarray(points), affine
        self.dims, self.floor, (self.size, self.rank) = dims, floor, points.shape
        self._columns = np.ascontiguousarray(points.T)
        self._squares, d = np.einsum("ij,ij->i", points, points), np.arange(self.rank)
        #: The length of the parameters of a component, by its dimension.
        self.prices = d * (self.rank - (d - 1) / 2) + 2 + affine * self.rank
        self.prices *= math.log(self.size) / 2
        self._allowed = (d[:, None] == (dims or [])).any(axis=1)[None]

    def fit(self, shares: np.ndarray, trust: np.ndarray, noise: float = 0.0) -> Components:
        """Return the component that fits each row of ``shares``, no thinner than ``noise``."""
        *parts, energies, points = students.spectra(self.points, shares, trust, self.affine)
        # A slab of outliers is far thicker than the other subspaces.
        options = int(self.affine), max(self.floor, noise), 25 * NOISE_RANGE * noise or math.inf
        allowed = self._allowed.repeat(len(shares) if self.dims else 0, axis=0)
        *sizes, costs = students.dimensions(energies, points, self.prices, allowed, options)
        if self.dims and len(self.dims) == len(shares) and len(set(self.dims)) > 1:
            from scipy.optimize import linear_sum_assignment  # slow to import

            dealt = np.take(self.dims, linear_sum_assignment(costs[:, self.dims])[1])
            allowed = dealt[:, None] == np.arange(self.rank)
            *sizes, _ = students.dimensions(energies, points, self.prices, allowed, options)
        return Components(*parts, *sizes)

    def log_densities(self, parts: Components | Cloud, logs: np.ndarray, trust: np.ndarray) -> None:
        """Fill the ``(K, S)`` log densities, up to one constant, and the trust in each point."""
        shapes = parts.means, parts.axes, parts.variances, parts.free
        students.log_densities(self._columns, *shapes, (logs, trust))

    def evaluate(self, parts: Components, cloud: Cloud, outliers: float) -> Model:
        """Return the model of ``parts`` and about that many ``outliers``."""
        shares, trust = np.empty((2, len(parts.dims) + 1, self.size))
        self.log_densities(parts, shares, trust)
        self.log_densities(cloud, shares[-1:], trust[-1:])
        density = students.share(shares, parts.counts, max(outliers, 1.0))
        each = zip(parts.free.tolist(), parts.counts.tolist(), parts.thin.tolist(), strict=True)
        length = sum(self.prices[d] + count * TOLLS[not thin] for d, count, thin in each)
        return Model(parts, cloud, shares, trust, density, float(length - density.sum()))

    def start(self, shares: np.ndarray) -> Model:
        """Return the model of the groups in the rows of ``shares``, which may be none."""
        parts = self.fit(shares, np.ones(shares.shape) / (1 + self._squares))
        parts = parts._replace(counts=parts.counts / parts.counts.sum() * self.size)
        return self.evaluate(parts, Cloud.of(np.zeros(self.rank), 1), self.size / 10)

    def noise(self, model: Model) -> float:
        """Return the least noise that a component may have: a part of the typical point's."""
        levels, counts = model.parts.variances[:, -1].tolist(), model.parts.counts.tolist()
        rest, pairs = sum(counts) / 4, sorted(zip(levels, counts, strict=True))
        return next((v for v, count in pairs if (rest := rest - count) <= 0), 0.0) / NOISE_RANGE

    def polish(self, model: Model, steps: int, tolerance: float = 1e-3) -> Model:
        """Refit until a step gains less than ``tolerance`` nats a point."""
        for _ in range(steps):
            parts = self.fit(model.shares[:-1], model.trust[:-1], self.noise(model))
            weights = model.shares[-1] * model.trust[-1]
            weights /= weights.sum()
            centre = weights @ self.points
            cloud = Cloud.of(centre, max(weights @ self._squares - centre @ centre, 0.25))
            before, model = model, self.evaluate(parts, cloud, model.shares[-1].sum())
            if abs(before.length - model.length) < tolerance * self.size:
                break
        return model

    def replace(self, model: Model, parts: Components) -> Model:
        """Return ``model`` with other components; points that lose theirs become outliers."""
        return self.evaluate(
            parts, model.cloud, max(self.size - parts.counts.sum(), self.size / 50)
        )
