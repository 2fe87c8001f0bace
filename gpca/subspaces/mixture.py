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
from scipy.optimize import linear_sum_assignment

#: Degrees of freedom of every Student distribution.
FREEDOM = 8.0
#: The least noise variance, for points of median length one.
FLOOR = 1e-12
#: The ratio of variances across a subspace's last dimension from which it counts as thin.
GAP = 3.0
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
    """The round distribution of the outliers."""

    centre: np.ndarray
    variance: float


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
        self.points, self.affine, self.dims, self.floor = points, affine, dims, floor
        self.size, self.rank = points.shape
        self._columns = np.ascontiguousarray(points.T)
        self._squares = np.einsum("ij,ij->i", points, points)
        self._choices = np.arange(1, self.rank)

    def fit(self, shares: np.ndarray, trust: np.ndarray | float, noise: float = 0) -> Components:
        """Return the component that fits each row of ``shares``, no thinner than ``noise``."""
        counts, weights = shares.sum(axis=1) + 1e-9, shares * trust
        totals = weights.sum(axis=1) + 1e-200
        means = weights @ self.points / totals[:, None] * self.affine
        centred = self._columns - means[:, :, None] if self.affine else self._columns
        scatters = (centred * weights[:, None]) @ centred.swapaxes(-1, -2)
        energies, axes = np.linalg.eigh(scatters / totals[:, None, None])
        energies = np.maximum(energies[:, ::-1], max(self.floor, noise) / 100)
        # The points that count: heavy tails can leave all the weight on a few.
        effective = 1 / (np.sum((weights / totals[:, None]) ** 2, axis=1) + 1e-9)
        d, n = self._choices, np.minimum(counts, effective)[:, None]
        # Fitting d dimensions to few points hides part of their noise.
        tails = energies[:, :0:-1].cumsum(axis=1)[:, ::-1] / (self.rank - d)
        tails = np.maximum(
            tails * n / np.maximum(n - d - self.affine, n / 4), max(self.floor, noise)
        )
        logs = np.log(energies[:, :-1]).cumsum(axis=1) + (self.rank - d) * np.log(tails)
        gaps = energies[:, :-1] / np.maximum(energies[:, 1:], tails)
        costs = n / 2 * logs + self.price(d)
        possible = (2 * (d + self.affine) <= n + 1) | (d == 1)
        widest = (gaps * possible).max(axis=1, keepdims=True)
        # Uneven noise makes lesser gaps, so one that no level floor follows must be wider.
        floored = np.zeros(gaps.shape, bool)
        floored[:, :-1] = gaps[:, 1:] < 2
        thin = gaps >= np.maximum(GAP, np.where(floored, np.cbrt(widest), np.sqrt(widest)))
        if noise:  # a slab of outliers is far thicker than the other subspaces
            thin &= (tails < 25 * NOISE_RANGE * noise) | (gaps > GAP**3)
        if self.dims is None:
            dims = np.argmin(costs + 1e9 * ~thin + 1e10 * ~possible, axis=1) + 1
        else:
            given = np.array(self.dims)
            offers = costs[:, given - 1]
            once = len(given) == len(counts)
            dims = given[linear_sum_assignment(offers)[1] if once else offers.argmin(axis=1)]
        each, ample = np.arange(len(dims)), n[:, 0] > dims + self.affine + 3
        thin = thin[each, dims - 1] & ample
        # Noise that differs between directions would otherwise be fitted by tilted copies.
        allowed = (d == dims[:, None]) | ((d > dims[:, None]) & possible & thin[:, None])
        free = np.argmin(np.where(allowed, costs, np.inf), axis=1) + 1
        if self.dims is not None:  # given dimensions need a fall, but no gap
            thin |= ample & (energies[:, 0] > GAP**3 * energies[each, dims])
        level = tails[each, free - 1][:, None]
        variances = np.where(np.arange(self.rank) < free[:, None], energies.clip(level), level)
        axes = axes[:, :, ::-1].swapaxes(1, 2)
        return Components(counts, means, axes, variances, dims, free, thin)

    def price(self, dims: np.ndarray) -> np.ndarray:
        """Return the length of the parameters of components of these dimensions."""
        numbers = dims * (self.rank - (dims - 1) / 2) + 2 + self.affine * self.rank
        return numbers * (math.log(self.size) / 2)

    def log_densities(self, parts: Components) -> tuple[np.ndarray, np.ndarray]:
        """Return the ``(K, S)`` log densities, up to one constant, and the trust in each point."""
        whitening = parts.axes / np.sqrt(parts.variances)[:, :, None]
        whitened = whitening @ self._columns
        if self.affine:
            whitened -= whitening @ parts.means[:, :, None]
        squares = np.einsum("krs,krs->ks", whitened, whitened)
        return self._student(squares, np.log(parts.variances).sum(axis=1, keepdims=True))

    def _student(self, squares: np.ndarray, volume: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        trust = FREEDOM / (FREEDOM + squares)
        return (FREEDOM + self.rank) / 2 * np.log(trust) - volume / 2, trust

    def _squares_from(self, centre: np.ndarray) -> np.ndarray:
        return np.abs(self._squares - 2 * centre @ self._columns + centre @ centre)

    def evaluate(self, parts: Components, cloud: Cloud, outliers: float) -> Model:
        """Return the model of ``parts`` and about that many ``outliers``."""
        logs, trust = np.empty((2, len(parts.dims) + 1, self.size))
        logs[:-1], trust[:-1] = self.log_densities(parts)
        squares = self._squares_from(cloud.centre) / cloud.variance
        logs[-1], trust[-1] = self._student(squares, self.rank * np.log(cloud.variance))
        counts = np.append(parts.counts, max(outliers, 1))
        logs += np.log(counts / counts.sum())[:, None]
        top = logs.max(axis=0)
        shares = np.exp(np.maximum(logs - top, -100))  # subnormal numbers are slow
        total = shares.sum(axis=0)
        density = top + np.log(total)
        length = self.price(parts.free).sum() + parts.counts @ np.where(parts.thin, *TOLLS)
        return Model(parts, cloud, shares / total, trust, density, float(length - density.sum()))

    def start(self, shares: np.ndarray) -> Model:
        """Return the model of the groups in the rows of ``shares``, which may be none."""
        parts = self.fit(shares, 1 / (1 + self._squares))
        parts = parts._replace(counts=parts.counts / parts.counts.sum() * self.size)
        return self.evaluate(parts, Cloud(np.zeros(self.rank), 1 / self.rank), self.size / 10)

    def noise(self, model: Model) -> float:
        """Return the least noise that a component may have: a part of the typical point's."""
        if not model.n:
            return 0.0
        levels, counts = model.parts.variances[:, -1], model.parts.counts
        order = np.argsort(levels)
        middle = np.searchsorted(counts[order].cumsum(), counts.sum() / 4)
        return float(levels[order[middle]]) / NOISE_RANGE

    def polish(self, model: Model, steps: int, tolerance: float = 1e-3) -> Model:
        """Refit until a step gains less than ``tolerance`` nats a point."""
        for _ in range(steps):
            parts = self.fit(model.shares[:-1], model.trust[:-1], self.noise(model))
            weights = model.shares[-1] * model.trust[-1]
            centre = weights @ self.points / weights.sum()
            spread = weights @ self._squares_from(centre) / weights.sum()
            cloud = Cloud(centre, max(spread, 0.25) / self.rank)
            before, model = model, self.evaluate(parts, cloud, model.shares[-1].sum())
            if abs(before.length - model.length) < tolerance * self.size:
                break
        return model

    def replace(self, model: Model, parts: Components) -> Model:
        """Return ``model`` with other components; points that lose theirs become outliers."""
        return self.evaluate(
            parts, model.cloud, max(self.size - parts.counts.sum(), self.size / 50)
        )
