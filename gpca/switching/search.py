"""The modes of a switched ARX system, as the mixture of regressions with the shortest description.

Everything here works on a bounded sample, held as ``(D + 1, S)`` columns of a size near one, with
the output last. Modes are added one at a time, from three kinds of first guess: the factors of the
vanishing polynomial, the halves of a mode, and fits to a few of the rows that are explained worst.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramstream.gpca.subspaces.algebra import TINY, hyperplane_distances, quantile, unit_rows
from gramstream.kernels.cpu import modes as steps
from gramstream.kernels.cpu.modes import NOISE_RANGE, OUTLIER_DENSITY, solve
from gramstream.kernels.cpu.regression import row_weights
from gramstream.kernels.monomials import monomial_count
from gramstream.kernels.regression import FREEDOM, PEAK, Modes, Rows, Sums, mode_sums
from gramstream.kernels.threads import cached

#: Modes that are found at most when their number is not given.
MAX_FOUND = 10
MAX_MONOMIALS = 220  # of a polynomial that gives a first guess
POLYNOMIAL_ROWS = 1000
LEAST_NOISE = 1e-12
EXACT = 1e-9
#: The `Search.gap` below which modes overlap.
OVERLAP = 3.0
#: Predictions this close belong to one mode, even if the signals' rounding tells them apart.
ALIKE = 1e-5
SEEDS = 96


class Model(NamedTuple):
    """Modes, their sums over the rows, and the length of the description in nats."""

    modes: Modes
    sums: Sums
    length: float

    @property
    def n(self) -> int:
        return len(self.modes.scales)


def maximise(modes: Modes, sums: Sums, least: float) -> Modes:
    """Return the modes that fit ``sums`` best, with no less noise than ``least``."""
    return Modes(*steps.maximise(modes[:3], sums.scatters, sums.outliers, least))


def pick(modes: Modes, which: np.ndarray) -> Modes:
    """Return some of the modes, by a mask or by their numbers."""
    return Modes(modes.coefficients[which], modes.scales[which], modes.priors[which], modes.floor)


class Search:
    """Fits modes to ``columns``, whose noise is known to be at least ``least``."""

    def __init__(self, columns: np.ndarray | Rows, least: float = LEAST_NOISE) -> None:
        self.rows = columns if isinstance(columns, Rows) else Rows.of(columns)
        self.width, self.size = len(self.rows.taps) - 1, self.rows.signals.shape[1]
        self.least = float(least)
        self.price = (self.width + 2) * max(math.log(self.size) / 2, 3)  # of one mode

    @cached
    def columns(self) -> np.ndarray:
        signals, taps, units = self.rows[:3]
        return signals[taps[:, 0]] * units[:, :1] + units[:, 1:]

    @property
    def x(self) -> np.ndarray:
        return self.columns[:-1]

    @property
    def y(self) -> np.ndarray:
        return self.columns[-1]

    def evaluate(self, modes: Modes) -> Model:
        sums = mode_sums(self.rows, modes)
        return Model(modes, sums, len(modes.scales) * self.price - sums.likelihood)

    def polish(self, model: Model, most: int = 60, tolerance: float = 2e-4) -> Model:
        """Refit until a step gains less than ``tolerance`` nats a row."""
        for _ in range(most):
            before, model = model, self.evaluate(maximise(model.modes, model.sums, self.least))
            if abs(before.length - model.length) < tolerance * self.size:
                break
        return model

    def best(self, n: int | None, start: Modes | None = None) -> Model:
        """Return the best model found, of ``n`` modes if given. ``start`` is one more guess."""
        model = self.polish(self.evaluate(self.fitted(np.ones((1, self.size)))))
        given = None if start is None else self.polish(self.evaluate(start))
        ladder, failures = {1: model}, 0
        most = n + 2 if n else max(min(MAX_FOUND, self.size // (2 * self.width + 4)), 1)
        while model.n < (n or 1) or (model.n < most and failures < 2 and not self.exact(model)):
            grown = self.grow(model, polynomial=model.n < (n or MAX_FOUND))
            if given and given.n == grown.n and given.length < grown.length:
                grown = given
            useful = self.improves(grown, model) and self.gap(grown.modes) > 1
            failures = 0 if useful or grown.n <= (n or 0) else failures + 1
            ladder[grown.n] = model = grown
            if model.n == n and self._tidy(model):
                break
        if given and given.n not in ladder:
            ladder[given.n] = given
        for count in sorted(ladder, reverse=True):  # a surplus mode may have led out of a trap
            if count > (n or 1):
                smaller = self.shrink(ladder[count])
                if count - 1 not in ladder or smaller.length < ladder[count - 1].length:
                    ladder[count - 1] = smaller
        chosen = ladder[n or 1]
        for count in [] if n else sorted(ladder):
            rival = ladder[count]
            # Modes that overlap are believed one at a time, never on top of a rejected one.
            plain = count == chosen.n + 1 or self.gap(rival.modes) > OVERLAP
            if plain and self.improves(rival, chosen) and self.sound(rival):
                chosen = rival
        return self.polish(chosen, 100, 1e-6)

    def improves(self, model: Model, other: Model) -> bool:
        return model.length < other.length - 1e-3 * self.size

    def sound(self, model: Model) -> bool:
        """Tell whether each mode is a system of its own, not a patch on the noise or outliers."""
        modes, counts = model.modes, model.sums.scatters[:, -1, -1]
        shares, gap = self.shares(modes), self.gap(modes)
        outputs = np.sqrt(shares @ self.y**2 / (counts + 1e-9))
        thin = modes.scales < np.maximum(
            2 * NOISE_RANGE * steps.typical(modes.scales, modes.priors), outputs / 8
        )
        if gap > OVERLAP:
            # One plane can hold the steady states of several modes, yet have no row of its own.
            near = abs(self.residuals(modes)) < 4 * modes.scales[:, None]
            rivals = 1.0 * (modes.scales < 1.4 * modes.scales[:, None])  # a louder mode is none
            counts = (near & (rivals @ near == 1)).sum(axis=1) - 0.01 * counts
        return bool(thin.all() and counts.min() > 1.5 * self.width + 2 and gap > 1)

    def _tidy(self, model: Model) -> bool:
        """Tell whether clearly different modes, of much the same noise, explain nearly all rows."""
        even = model.modes.scales.max() < 1.3 * model.modes.scales.min()
        whole = model.sums.outliers < self.width
        return bool(even and whole and self.gap(model.modes) > 2 * OVERLAP and self.sound(model))

    def gap(self, modes: Modes) -> float:
        """Return how far apart the closest two modes are; the shape of noise explains up to one."""
        return steps.gap(self.residuals(modes), self.shares(modes), modes.scales, ALIKE)

    def exact(self, model: Model) -> bool:
        """Tell whether the modes explain the rows to rounding."""
        used = model.sums.scatters[:, -1, -1] > 0.5
        return bool((model.modes.scales[used] < EXACT).all() and model.sums.outliers < self.width)

    def residuals(self, modes: Modes) -> np.ndarray:
        """Return the ``(n, S)`` residual of each row in each mode."""
        return row_weights(self.rows, modes.table(), modes.floor, 0)

    def densities(self, modes: Modes) -> np.ndarray:
        """Return the density of each row in each mode, times the mode's prior."""
        return row_weights(self.rows, modes.table(), modes.floor, 1)

    def trust(self, modes: Modes) -> np.ndarray:
        """Return the weight of each row in a fit of each mode that owned it."""
        return row_weights(self.rows, modes.table(), modes.floor, 2)

    def shares(self, modes: Modes) -> np.ndarray:
        """Return the probability that each row belongs to each mode."""
        return row_weights(self.rows, modes.table(), modes.floor, 3)

    def grow(self, model: Model, polynomial: bool = False) -> Model:
        """Return the best model with one more mode. Guesses race, and the slow half drops out."""
        field = [self.evaluate(modes) for modes in self._guesses(model, polynomial)]
        while len(field) > 1:
            field = sorted((self.polish(each, 5) for each in field), key=lambda each: each.length)
            field = field[: len(field) // 2]
        return self.polish(field[0])

    def shrink(self, model: Model) -> Model:
        """Return the best model with one mode fewer."""
        others = ~np.eye(model.n, dtype=bool)
        field = [self.polish(self.evaluate(pick(model.modes, keep)), 2) for keep in others]
        # Where the input is poor, one mode can pass for two that each hold some of its rows.
        merged = sorted(map(self.evaluate, self._mergers(model)), key=lambda each: each.length)
        field += [self.polish(each, 4) for each in merged[:2]]
        return self.polish(min(field, key=lambda each: each.length))

    def _mergers(self, model: Model) -> Iterator[Modes]:
        """Yield the modes with each pair replaced by one fit to the rows of both."""
        weighted = self.x * self.shares(model.modes)[:, None]
        grams, crossed = weighted @ self.x.T, weighted @ self.y
        for i, j in itertools.combinations(range(model.n), 2):
            modes = pick(model.modes, np.arange(model.n) != j)
            modes.coefficients[i] = solve(grams[None, i] + grams[j], crossed[None, i] + crossed[j])
            modes.scales[i] = 2 * model.modes.scales[[i, j]].max()
            modes.priors[i] += model.modes.priors[j]
            yield modes

    def _guesses(self, model: Model, polynomial: bool) -> Iterator[Modes]:
        modes, count = model.modes, model.n + 1
        if polynomial and monomial_count(self.width + 1, count) <= min(MAX_MONOMIALS, self.size):
            yield self._factors(count)
        shares = self.shares(modes)
        for k in np.argsort(-modes.scales * modes.priors**0.25)[:3]:
            for direction in self._directions(modes, k, shares[k]):
                halves = pick(modes, np.append(np.arange(model.n), k))
                halves.coefficients[[k, -1]] += np.outer([1, -1], direction)
                halves.priors[[k, -1]] /= 2
                halves.scales[[k, -1]] *= 0.7
                yield halves
        for extra in self._extras(modes, 1 - shares.sum(axis=0)):
            coefficients, scales, priors = map(
                np.concatenate, zip(modes[:3], extra[:3], strict=True)
            )
            yield Modes(coefficients, scales, priors / priors.sum(), modes.floor)

    def fitted(self, weights: np.ndarray) -> Modes:
        """Return the least-squares mode of each row of ``weights``."""
        weighted, counts = self.x * weights[:, None], weights.sum(axis=1) + 1e-9
        coefficients = solve(weighted @ self.x.T, weighted @ self.y)
        squares = (weights * (self.y - coefficients @ self.x) ** 2).sum(axis=1)
        scales = np.sqrt(squares / counts).clip(self.least, 1e6)
        return Modes(coefficients, scales, counts / self.size, 1e-3 * OUTLIER_DENSITY)

    def _factors(self, count: int) -> Modes:
        """Return modes from the polynomial of degree ``count`` that vanishes on the rows."""
        some = np.random.default_rng(0).permutation(self.size)[:POLYNOMIAL_ROWS]
        points = unit_rows(self.columns.T[some])
        energies, axes = np.linalg.eigh(points.T @ points)
        white = unit_rows(points @ (axes / np.sqrt(energies + 1e-6 * energies[-1] + TINY)))
        squares = hyperplane_distances(white, count)
        least = squares.min(axis=0)
        members = 1.0 * ((squares == least) & (least <= quantile(least, 0.8)))
        return Search(self.columns[:, some], self.least).fitted(members)

    def _directions(self, modes: Modes, k: int, shares: np.ndarray) -> np.ndarray:
        """Return the two changes of mode ``k`` along which its residuals are largest."""
        squares = ((self.y - modes.coefficients[k] @ self.x) / modes.scales[k]) ** 2
        weighted = self.x * (shares / (shares.sum() + TINY))
        energies, axes = np.linalg.eigh(weighted @ self.x.T)
        whitening = axes / np.sqrt(energies.clip(0) + 1e-10 * energies[-1] + 1e-100)
        spread = whitening.T @ (weighted * np.minimum(squares, 9)) @ self.x.T @ whitening
        return 0.7 * modes.scales[k] * (whitening @ np.linalg.eigh(spread)[1][:, -2:]).T

    def _extras(self, modes: Modes, unexplained: np.ndarray) -> Iterator[Modes]:
        """Yield single modes for the rows that ``modes`` explain worst."""
        if unexplained.sum() > self.width:
            yield self.fitted(unexplained[None].clip(0))
        density = self.densities(modes).sum(axis=0) + modes.floor
        count = int(np.clip(1.2 * unexplained.sum(), 3 * self.width, 400))
        if unexplained.sum() < self.width:
            count = max(count, min(self.size // 3, 400))
        worst = np.sort(np.argsort(density)[:count])
        x, y, few = self.x[:, worst], self.y[worst], self.width + 1
        # Neighbours in time share a mode under slow switching; other seeds are drawn blindly.
        rng = np.random.default_rng(len(modes.scales))
        seeds = rng.integers(len(worst), size=(SEEDS, few))
        seeds[::2] = (seeds[::2, :1] + np.arange(few)) % len(worst)
        weights = np.zeros((SEEDS, len(worst)))
        np.put_along_axis(weights, seeds, 1.0, axis=1)
        products = (x[:, None] * x).reshape(-1, len(y)).T
        rank = max(min(2 * few, len(y) - 1), len(y) // 6)
        for _ in range(4):
            grams = (weights @ products).reshape(SEEDS, self.width, self.width)
            coefficients = solve(grams, weights @ (x * y).T)
            residuals = abs(y - coefficients @ x)
            scales = np.partition(residuals, rank, axis=1)[:, rank].clip(self.least, 1e6)
            weights = _bell(residuals / scales[:, None])
        priors = (weights.sum(axis=1) + 0.1) / self.size
        gains = np.log1p((PEAK * priors / scales)[:, None] * weights / density[worst]).sum(axis=1)
        best = np.argmax(gains - priors * self.size)
        yield pick(Modes(coefficients, scales, priors, modes.floor), np.array([best]))


def _bell(z: np.ndarray) -> np.ndarray:
    return np.square(np.square(np.square(FREEDOM / (FREEDOM + np.minimum(z * z, 1e30)))))
