"""The orders of a switched ARX system, chosen with its modes by the length of the description."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from gramstream.gpca.switching.markov import Chain, follow
from gramstream.gpca.switching.search import LEAST_NOISE, Model, Search
from gramstream.gpca.switching.signals import Terms
from gramstream.kernels.cpu.modes import solve
from gramstream.kernels.regression import Modes, Rows, mode_sums

FIRST_ORDER = 3  # at which the search starts
ROUNDS = 8  # searches for modes, at most


class Problem(NamedTuple):
    """Checked options. ``widest`` holds the orders that were given, and the limit on the others."""

    n: int | None
    widest: Terms
    free: tuple[bool, bool]  # whether na, and nc, are to be found

    def orders(self) -> list[Terms]:
        """Return the orders allowed, the lowest first."""
        limits = zip(self.widest[:2], self.free, strict=True)
        ranges = [range(0 if free else most, most + 1) for most, free in limits]
        allowed = [self.widest._replace(na=na, nc=nc) for na, nc in itertools.product(*ranges)]
        return sorted((terms for terms in allowed if terms.width), key=lambda terms: terms.width)

    def supported(self, rows: int) -> list[Terms]:
        """Return the orders that so many rows can judge, or else the lowest."""
        orders = self.orders()
        return [terms for terms in orders if 3 * self.needed(terms) <= rows] or orders[:1]

    def needed(self, terms: Terms | None = None) -> int:
        """Return the fewest rows that overdetermine the modes."""
        return (self.n or 1) * ((terms or self.orders()[0]).width + 1)


class Trial(NamedTuple):
    """A model of some orders."""

    terms: Terms
    search: Search
    model: Model

    def length(self) -> float:
        """Return the description's length. Coefficients count twice, since rows choose modes."""
        extra = self.model.n * self.terms.width * math.log(self.search.size) / 2
        return self.model.length + extra


def search_orders(
    columns: np.ndarray, problem: Problem, least: float, guess: tuple[Terms, Modes] | None
) -> Trial:
    """Search for modes, choose the orders that suit their rows, and repeat until both settle.

    ``columns`` have the widest orders, and noise of at least ``least``.
    """
    allowed = problem.supported(columns.shape[1])
    low = [t for t in allowed if all(np.array(t[:2])[[*problem.free]] <= FIRST_ORDER)]
    terms, start = guess if guess and guess[0] in allowed else (low[-1], None)
    tried: set[Terms] = set()

    def settled(terms: Terms, start: Modes | None) -> list[Trial]:
        trials = []
        while terms in allowed and terms not in tried and len(tried) < ROUNDS:
            tried.add(terms)
            search = Search(columns[terms.within(problem.widest)], least)
            trials.append(Trial(terms, search, search.best(problem.n, start)))
            if len(allowed) > 1:
                trials[-1] = _lowered(columns, problem.widest, allowed, trials[-1])
                terms, start = trials[-1].terms, trials[-1].model.modes
        return trials

    # A later trial of the same orders started from the earlier, and has shed its surplus modes.
    best = min({trial.terms: trial for trial in settled(terms, start)}.values(), key=Trial.length)
    if guess is None and best.model.n > 1:
        # Under regular switching, the modes of wrong orders can be a trap. Start afresh nearby.
        for step in (-1, 1)[: 2 - best.search.exact(best.model)]:
            na, nc = np.add(best.terms[:2], step * np.array(problem.free)).tolist()
            near = settled(best.terms._replace(na=na, nc=nc), None)
            best = min([best, *near[-1:]], key=Trial.length)
    return best


def _lowered(columns: np.ndarray, widest: Terms, allowed: list[Terms], trial: Trial) -> Trial:
    """Return the orders that suit the rows of each mode, lowered for as long as that pays.

    Surplus coefficients capture a few rows of other modes, and seem needed until those rows leave.
    """

    def refitted(terms: Terms, modes: Modes) -> Trial:
        search = Search(columns[terms.within(widest)], trial.search.least)
        return Trial(terms, search, search.polish(search.evaluate(modes), 60, 2e-5))

    fits = _fixed_rows(columns, widest, allowed, trial)
    terms = min(fits, key=lambda terms: fits[terms][0])
    trial = min(trial, refitted(terms, fits[terms][1]), key=Trial.length)
    while True:
        na, nc = trial.terms[:2]
        lower = [t for t in allowed if (na - t.na, nc - t.nc) in ((1, 0), (0, 1), (1, 1), (2, 2))]
        fits = _fixed_rows(columns, widest, lower, trial)
        best = min([trial, *(refitted(t, fits[t][1]) for t in lower)], key=Trial.length)
        if best is trial:
            return trial
        trial = best


def _fixed_rows(
    columns: np.ndarray, widest: Terms, candidates: list[Terms], trial: Trial
) -> dict[Terms, tuple[float, Modes]]:
    """Return the length and the modes for each of the orders, if rows keep their modes."""
    modes, count = trial.model.modes, trial.model.n
    mixing = np.tile(np.eye(widest.width + 1), (count, 1, 1))  # turns residuals back into outputs
    mixing[:, -1, trial.terms.within(widest)[:-1]] = modes.coefficients
    sums = mode_sums(
        Rows.of(columns), modes._replace(coefficients=mixing[:, -1, :-1].copy())
    ).scatters
    grams, counts = mixing @ sums[:, :-1, :-1] @ mixing.swapaxes(1, 2), sums[:, -1, -1]
    return _fits(grams, counts, widest, candidates, modes)


def timed_orders(
    columns: np.ndarray, problem: Problem, least: float, terms: Terms, chain: Chain
) -> tuple[Terms, Chain]:
    """Return the orders that suit the rows of each mode of ``chain``, and the chain with them."""
    widest, allowed = problem.widest, problem.supported(columns.shape[1])
    for _ in range(ROUNDS if len(allowed) > 1 else 0):
        weights = chain.shares * Search(columns[terms.within(widest)]).trust(chain.modes)
        grams = (columns * weights[:, None]) @ columns.T
        fits = _fits(grams, weights.sum(axis=1), widest, allowed, chain.modes)
        best, (_, modes) = min(fits.items(), key=lambda item: item[1][0])
        if best == terms:
            break
        terms, modes = best, modes._replace(scales=chain.modes.scales)
        chain = follow(Search(columns[terms.within(widest)], least), modes, chain.transitions, 80)
    return terms, chain


def _fits(
    grams: np.ndarray, counts: np.ndarray, widest: Terms, candidates: list[Terms], modes: Modes
) -> dict[Terms, tuple[float, Modes]]:
    """Return the length and the refitted ``modes`` for each of the orders, from Gram matrices."""
    outputs, fits, price = grams[:, -1, -1].clip(0), {}, len(grams) * math.log(counts.sum() + 2)
    for terms in candidates:
        used = terms.within(widest)[:-1]
        crossed = grams[:, -1].take(used, 1)
        coefficients = solve(grams.take(used, 1).take(used, 2), crossed)
        squares = np.maximum(outputs - (coefficients * crossed).sum(axis=1), 0)
        squares = (squares + 1e-11 * outputs + 1e-200) / np.maximum(counts - len(used), 1)
        length = counts @ np.log(squares) / 2 + price * len(used)
        scales = np.sqrt(squares).clip(LEAST_NOISE, 1e6)
        fits[terms] = length, modes._replace(coefficients=coefficients, scales=scales)
    return fits
