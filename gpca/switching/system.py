"""From a sample of rows to a switched system: units, orders, and the refit to all the samples."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gramstream.gpca.subspaces.algebra import median, quantile
from gramstream.gpca.switching.markov import Chain, chain_likelihood, follow, needed_chain
from gramstream.gpca.switching.orders import Problem, search_orders, timed_orders
from gramstream.gpca.switching.search import (
    ALIKE,
    EXACT,
    LEAST_NOISE,
    Model,
    Search,
    maximise,
    pick,
)
from gramstream.gpca.switching.signals import MAX_MAGNITUDE, PLAIN, Signals, Terms
from gramstream.kernels.places import to_host
from gramstream.kernels.regression import Modes, Rows, mode_sums

SAMPLE = 4096  # rows in which the modes are sought
CHAIN_SAMPLE = 1 << 17  # rows to which modes with a chain are refitted


class System(NamedTuple):
    """Modes, in ``units`` that give the signals a size near one."""

    terms: Terms
    units: np.ndarray  # (2, 2): the gain and shift of y, then of u
    modes: Modes
    least: float  # noise, at least
    transitions: np.ndarray | None = None  # of modes that are told apart in time

    def search(self, columns: np.ndarray, widest: Terms) -> Search:
        """Return the search on raw ``columns`` of the ``widest`` orders."""
        rows = Rows.of(columns, self.terms.within(widest), self.terms.units(self.units))
        return Search(rows, self.least)

    def rows(self, signals: Signals) -> Rows:
        return signals.rows(self.terms, self.terms.units(self.units))

    def exact(self) -> bool:
        return max(self.modes.scales.tolist()) < EXACT

    def raw(self) -> np.ndarray:
        """Return the coefficients in the signals' own units."""
        gains, shifts = self.terms.units(self.units).T
        coefficients = self.modes.coefficients * gains[:-1] / gains[-1]
        if self.terms.offset:
            coefficients[:, -1] = (self.modes.coefficients @ shifts[:-1] - shifts[-1]) / gains[-1]
        return coefficients

    def ordered(self, order: np.ndarray) -> System:
        transitions = None if self.transitions is None else self.transitions[np.ix_(order, order)]
        return self._replace(modes=pick(self.modes, order), transitions=transitions)


def live(columns: np.ndarray) -> np.ndarray:
    """Flag the rows that are not all zero; a system at rest satisfies every mode."""
    return np.asarray(abs(columns).max(axis=0, initial=0) > 1 / MAX_MAGNITUDE)


def fit_system(signals: Signals, problem: Problem) -> tuple[System, np.ndarray]:
    """Return the system, and the sample of rows in which it was found."""
    widest, total = problem.widest, int(signals.counts(problem.widest).sum())
    times = signals.times(widest, SAMPLE if total > 2 * SAMPLE else math.inf)
    columns = signals.columns(widest, times)
    if live(columns).sum() < min(SAMPLE // 8, len(times)) and len(times) < total:
        silence = Modes(np.zeros((1, widest.width)), np.array([1 / MAX_MAGNITUDE]), np.ones(1), 1.0)
        moving = unexplained(signals, System(widest, PLAIN, silence, 0.0), widest)
        columns = signals.columns(widest, _joined(times, moving))
    columns = columns[:, live(columns)]
    if columns.shape[1] < problem.needed():
        raise ValueError(
            f"{problem.n or 1} mode(s) of these orders need at least {problem.needed()} nonzero "
            f"samples after the first {widest.lag} of each trajectory, but y has "
            f"{columns.shape[1]}: too few samples"
        )
    system = identify(columns, problem)
    if len(times) < total:
        # A mode too rare to show in the sample stands out among the rows that it leaves over.
        rest = unexplained(signals, system, widest)
        if len(rest) > 2 * system.terms.width + 4 + 1e-5 * total:
            columns = signals.columns(widest, _joined(times, rest))
            columns = columns[:, live(columns)]
            system = identify(columns, problem, system)
    if len(times) < total or system.terms != widest:
        system = _refitted(signals, system)
    return system.ordered(np.argsort(-system.modes.priors, kind="stable")), columns


def unexplained(signals: Signals, system: System, widest: Terms) -> np.ndarray:
    """Return the positions of the outliers that have a whole past."""
    rows = system.rows(signals)._replace(skip=signals.rows(widest, widest.units()).skip)
    return np.flatnonzero(to_host(signals.label(rows, system.modes)[1]))


def _joined(times: np.ndarray, more: np.ndarray) -> np.ndarray:
    if len(more) > SAMPLE // 4:
        more = np.random.default_rng(0).choice(more, SAMPLE // 4, replace=False)
    return np.union1d(times, more)


def _refitted(signals: Signals, system: System) -> System:
    modes = system.modes
    if system.exact():
        return system
    if system.transitions is not None:
        columns = signals.columns(system.terms, signals.times(system.terms, CHAIN_SAMPLE))
        chain = follow(system.search(columns, system.terms), modes, system.transitions, 20)
        return system._replace(modes=chain.modes, transitions=chain.transitions)
    rows, least = system.rows(signals), max(system.least, modes.scales.min() / 2)
    for _ in range(12):
        sums = mode_sums(rows, modes)
        before, modes = modes, maximise(modes, sums, least)
        change = (modes.coefficients - before.coefficients) / modes.scales[:, None]
        # In squared standard errors; the step after this one would be several times smaller.
        if np.einsum("ki,kij,kj->k", change, sums.scatters[:, :-2, :-2], change).max() < 2:
            break
    return system._replace(modes=modes)


def identify(columns: np.ndarray, problem: Problem, start: System | None = None) -> System:
    """Return the system in raw, live ``columns`` of the widest orders; ``start`` is a guess.

    It has fewer than ``problem.n`` modes if the rows show no more.
    """
    units, step = _units(columns, problem.widest), _quantum(columns[-1])
    least = max(LEAST_NOISE, step * units[0, 0] / math.sqrt(12))
    columns = Search(Rows.of(columns, None, problem.widest.units(units))).columns
    guess = start and (start.terms, _converted(start, units))
    # Signals that grow or die away hide most rows below the rounding of the largest.
    sizes, trial = abs(columns).max(axis=0) + 1e-300, None
    if quantile(sizes, 0.2) < 1e-3 * sizes.max():
        trial = search_orders(columns / sizes, problem, LEAST_NOISE, guess)
    if trial is None or not trial.search.exact(trial.model):
        trial = search_orders(columns, problem, least, guess)
    terms, search, model = trial
    model, chain = _fewest(search, model, problem.n)
    if chain is None:
        return System(terms, units, model.modes, least)
    terms, chain = timed_orders(columns, problem, least, terms, chain)
    return System(terms, units, chain.modes, least, chain.transitions)


def _fewest(search: Search, model: Model, n: int | None) -> tuple[Model, Chain | None]:
    """Return the model without surplus modes, and its chain if it needs one."""

    def described(model: Model) -> tuple[Chain | None, float]:
        chain = needed_chain(search, model)
        timed = model.n * search.price - chain.likelihood if chain else math.inf
        return chain, min(model.length, timed)

    # Rounding grows with the signals, so two copies of one mode describe it better than one.
    while model.modes.scales.max() < ALIKE and search.gap(model.modes) < 1:
        model = search.shrink(model)
    # A mode that was asked for but has not shown would take rows and labels from the others.
    chain, length = described(model)
    best = model, chain
    while model.n > 1 and (n or chain):
        model, timed = search.shrink(model), chain is not None
        if model.length > length + search.size * math.log(model.n + 1):
            break  # more than any order in time could save
        chain, shorter = described(model)
        if timed and not chain:
            likelihood = chain_likelihood(search, model.modes)
            shorter = min(shorter, model.n * search.price - likelihood)
        if shorter <= length:
            best, length = (model, chain), shorter
        elif not chain:  # with one, several modes may yet be patches on the noise of a loud mode
            break
    return best


def _units(columns: np.ndarray, terms: Terms) -> np.ndarray:
    units = PLAIN.copy()
    for channel, entry in enumerate([-1, terms.na][: 1 + bool(terms.nc + terms.direct)]):
        values = columns[entry]
        centre = median(values) if terms.offset else 0.0
        size = quantile(abs(values - centre), 0.9) / 1.6
        size = max(size, 1e-6 * abs(values - centre).max(), 1e-12 * abs(centre))
        if size > 1 / MAX_MAGNITUDE:
            units[channel] = 1 / size, -centre / size
    return units


def _quantum(values: np.ndarray) -> float:
    """Return the step of a signal that a converter has rounded, or zero."""
    gaps = np.diff(np.unique(values))
    if not 32 <= len(gaps) < 0.9 * len(values):
        return 0.0
    steps = gaps / quantile(gaps, 0.1)
    regular = steps.min() > 0.9 and np.mean(abs(steps - steps.round()) < 0.01) > 0.9
    return float(gaps.min()) if regular and median(steps) < 8 else 0.0


def _converted(system: System, units: np.ndarray) -> Modes:
    """Return the system's modes in other units."""
    raw, (gains, shifts) = system.raw(), system.terms.units(units).T
    moved = slice(None, -1 if system.terms.offset else None)
    coefficients = raw * gains[-1]
    coefficients[:, moved] /= gains[:-1][moved]
    if system.terms.offset:
        coefficients[:, -1] += shifts[-1] - coefficients[:, moved] @ shifts[:-2]
    scales = (system.modes.scales * (units[0, 0] / system.units[0, 0])).clip(LEAST_NOISE, 1e6)
    return system.modes._replace(coefficients=coefficients, scales=scales)
