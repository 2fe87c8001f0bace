"""Group a small grid of texture descriptors into compact regions.

Regions are Gaussian with one shared covariance, under a prior that neighbours
agree. The batch and the causal segmenter make the same three moves on them:
refine, split and merge.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import linalg

from gramstream.kernels.checks import integer
from gramstream.kernels.cpu.blur import blur
from gramstream.kernels.threads import cached

MAX_TEXTURES = 12
N_DIRECTIONS = 4  # ways in which a region can be split

_RIDGE = 1e-4  # descriptors are logarithms: differences under 1% mean nothing
_LIGHTING = 0.1  # the same for the first, the size of the change, which light scales by a third
_COHESION = 6.0  # nats that a cell pays for disagreeing with all its neighbours
_MAX_EVIDENCE = 8.0  # nats that one cell can hold against a region
_MIN_SHARE = 0.004  # of the grid; a smaller region has vanished
_REACH = 3  # cells between two descriptors that share no noise


@dataclass(frozen=True)
class Regions:
    """A soft partition of the grid."""

    shares: np.ndarray  # (regions, rows, columns), summing to one in each cell
    quality: float  # log-likelihood a cell, over that of a single region

    def __len__(self) -> int:
        return len(self.shares)

    def solidity(self) -> np.ndarray:
        """Return the most that each region fills of any patch about ten cells across."""
        return blur(self.shares, 2.5).max(axis=(1, 2))


class Grid:
    """Descriptors of shape ``(features, rows, columns)``, and the moves on them."""

    def __init__(self, descriptors: np.ndarray) -> None:
        self._maps = descriptors - descriptors.mean(axis=(1, 2), keepdims=True)
        self._points = self._maps.reshape(len(descriptors), -1)
        self._ridge = np.diag([_LIGHTING, *[_RIDGE] * (len(descriptors) - 1)])
        self._total = self._points @ self._points.T / self._points.shape[1] + self._ridge
        self._volume = np.linalg.slogdet(self._total)[1]

    @cached
    def _smooth(self) -> np.ndarray:
        return blur(self._maps, 1.0).reshape(self._points.shape)

    def whole(self) -> Regions:
        """One region that covers everything."""
        return Regions(np.ones((1, *self._maps.shape[1:])), 0.0)

    def refine(self, shares: np.ndarray, steps: int) -> Regions:
        """Alternate between fitting the regions and reassigning the cells."""
        for _ in range(steps):
            shares = shares[shares.mean(axis=(1, 2)) >= _MIN_SHARE]
            if len(shares) == 1:
                return self.whole()
            means, within = self._fit(shares)
            weights = np.linalg.solve(within, means.T).T
            fits = weights @ self._points - (weights * means).sum(axis=1, keepdims=True) / 2
            fits = np.maximum(fits - fits.max(axis=0), -_MAX_EVIDENCE)
            around = blur(shares, 1.5)
            odds = np.exp(blur(fits.reshape(shares.shape), 0.7) + _COHESION * around)
            shares = odds / odds.sum(axis=0)
        gain = self._volume - np.linalg.slogdet(self._fit(shares)[1])[1]
        border = 1 - (shares * around).sum(axis=0).mean()
        return Regions(shares, float(gain / 2 - _COHESION * border))

    def split(self, regions: Regions, index: int, direction: int, steps: int) -> Regions:
        """Cut a region in two along one of its `N_DIRECTIONS` most telling directions.

        The first three vary most across the region for how little they vary
        between nearby cells. The last is the principal component.
        """
        share = regions.shares[index]
        weight = share.ravel() / share.sum()
        points = self._smooth - (self._smooth @ weight)[:, None]
        noise = self._ridge + (self._local_scatter(share) if direction < N_DIRECTIONS - 1 else 0)
        axes = linalg.eigh((points * weight) @ points.T, noise)[1]
        values = axes[:, -1 - direction % (N_DIRECTIONS - 1)] @ points
        upper = (values > _two_means_threshold(values, weight)).reshape(share.shape)
        shares = np.concatenate([regions.shares, [share * upper]])
        shares[index] *= ~upper
        return self.refine(shares, steps)

    def merge(self, regions: Regions, pair: tuple[int, int]) -> Regions:
        """Join two regions, given in rising order."""
        shares = np.delete(regions.shares, pair[1], axis=0)
        shares[pair[0]] += regions.shares[pair[1]]
        return self.refine(shares, 1)

    def closest(self, regions: Regions) -> tuple[float, tuple[int, int]]:
        """The two regions most alike, and their distance in standard deviations."""
        shares = regions.shares.reshape(len(regions), -1)
        weights = shares / shares.sum(axis=1, keepdims=True)
        means = weights @ self._points.T
        ridge = _RIDGE * np.eye(len(self._points))  # lighting is already in each region's spread
        spreads = [
            (self._points * weight) @ self._points.T - np.outer(mean, mean) + ridge
            for weight, mean in zip(weights, means, strict=True)
        ]

        def distance(i: int, j: int) -> float:
            gap = means[i] - means[j]
            return float(np.sqrt(gap @ np.linalg.solve((spreads[i] + spreads[j]) / 2, gap)))

        pairs = combinations(range(len(regions)), 2)
        return min(((distance(*pair), pair) for pair in pairs), default=(np.inf, (0, 0)))

    def _fit(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = shares.reshape(len(shares), -1)
        sizes = shares.sum(axis=1)
        means = shares @ self._points.T / sizes[:, None]
        return means, self._total - (means.T * sizes) @ means / shares.shape[1]

    def _local_scatter(self, share: np.ndarray) -> np.ndarray:
        scatter = np.zeros_like(self._total)
        for maps, inside in (self._maps, share), (self._maps.swapaxes(1, 2), share.T):
            steps = (maps[:, _REACH:] - maps[:, :-_REACH]).reshape(len(maps), -1)
            scatter += (steps * (inside[_REACH:] * inside[:-_REACH]).ravel()) @ steps.T
        return scatter / share.sum()


def check_count(n_textures: int) -> int:
    """Return ``n_textures`` if the grid can hold that many regions."""
    if integer(n_textures, "n_textures") > MAX_TEXTURES:
        raise ValueError(f"n_textures must be at most {MAX_TEXTURES}, not {n_textures}")
    return int(n_textures)


def _two_means_threshold(values: np.ndarray, weights: np.ndarray) -> float:
    """The cut of centred values that leaves the least variance (Otsu's rule)."""
    mass, edges = np.histogram(values, 64, weights=weights)
    below = np.cumsum(mass)[:-1]
    moment = np.cumsum(mass * (edges[1:] + edges[:-1]) / 2)
    between = (moment[:-1] - below * moment[-1]) ** 2 / (below * (1 - below) + 1e-3)
    return float(edges[1 + between.argmax()])
