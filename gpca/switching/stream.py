"""Recursive identification in constant memory: a pool of recent rows, and the system that fits it.

Each mode keeps its own latest rows, so a mode that rests is not forgotten. The modes are refitted
to the pool every few rows, and searched for anew when rows arrive that none explains.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gramstream.gpca.subspaces import recursion
from gramstream.gpca.subspaces.algebra import median
from gramstream.gpca.switching.markov import follow
from gramstream.gpca.switching.orders import Problem
from gramstream.gpca.switching.search import LEAST_NOISE, MAX_FOUND, Search, maximise
from gramstream.gpca.switching.signals import PLAIN, Signals, Terms
from gramstream.gpca.switching.system import SAMPLE, System, identify, live, unexplained
from gramstream.kernels.cpu.modes import latest_columns
from gramstream.kernels.regression import Modes
from gramstream.kernels.threads import serial_blas

REFIT = 32  # rows between refits, at most
MAX_PATIENCE = 256
CHUNK = 1 << 14  # rows that the gradient recursion fetches at once


class Stream(NamedTuple):
    """The state. Counts are of rows."""

    pool: np.ndarray  # (width + 1, S) raw rows of the widest orders, the oldest first
    system: System | None = None
    seen: int = 0
    refitted: int = 0  # `seen` at the last refit
    searched: int = 0  # and at the last search
    surprises: int = 0  # outliers since the last search
    patience: int = 0  # the surprises that start one
    polynomial: np.ndarray | None = None  # of the gradient recursion

    def room(self) -> int:
        """Return how many more rows can come before a refit is due."""
        return min(self.seen // 16, REFIT - 1) - (self.seen - self.refitted)


def sampled(stream: Stream, signals: Signals, widest: Terms, memory: int) -> np.ndarray:
    """Return the rows of ``signals`` for `advance`; of a long block, only a sample."""
    times = signals.times(widest, SAMPLE)
    if stream.system is not None and len(times) == SAMPLE < signals.counts(widest).sum():
        odd = unexplained(signals, stream.system, widest)
        times = np.union1d(times, odd[:: len(odd) // memory + 1])
    return signals.columns(widest, times)


def advance(stream: Stream, rows: np.ndarray, problem: Problem, memory: int) -> Stream:
    """Return the state after more raw rows of the widest orders."""
    if np.count_nonzero(alive := live(rows)) < len(alive):
        rows = rows[:, alive]
    pool = np.ascontiguousarray(np.concatenate([stream.pool, rows], axis=1))
    seen = stream.seen + rows.shape[1]
    stream, system = Stream(pool, stream.system, seen, *stream[3:]), stream.system
    if system is None:
        return _searched(stream, problem, memory) if seen >= problem.needed() else stream
    if stream.room() >= 0:
        return stream
    search, fresh = system.search(pool, problem.widest), seen - stream.refitted
    shares = search.shares(system.modes)
    surprises = stream.surprises + int(np.count_nonzero(_odd(shares[:, -fresh:])))
    due = seen - stream.searched >= min(stream.searched // 2, 16 * memory)
    if (due and (not system.exact() or _odd(shares).any())) or surprises >= stream.patience:
        return _searched(stream._replace(surprises=surprises), problem, memory)
    if system.transitions is not None:
        with serial_blas:
            chain = follow(search, system.modes, system.transitions, 1 + min(fresh // REFIT, 8))
        system = system._replace(modes=chain.modes, transitions=chain.transitions)
    elif not system.exact():
        model = search.polish(search.evaluate(system.modes), min((fresh - 1) // REFIT, 8))
        system = System(*system[:2], maximise(model.modes, model.sums, search.least), system.least)
    pool = latest_columns(pool, shares, memory, system.transitions is not None)
    return Stream(pool, system, seen, seen, stream.searched, surprises, stream.patience)


def _odd(shares: np.ndarray) -> np.ndarray:
    return np.asarray(shares.sum(axis=0) < 0.5)


@serial_blas
def _searched(stream: Stream, problem: Problem, memory: int) -> Stream:
    pool, before, widest = stream.pool, stream.system, problem.widest
    surprised = before is not None and stream.surprises >= stream.patience
    if before is not None and surprised:
        pool = _without_replaced(pool, before.search(pool, widest), before.modes, problem.n)
    system = identify(pool, problem, before)
    if before is None:
        system = system.ordered(np.argsort(-system.modes.priors, kind="stable"))
    else:
        system = _matched(system, before, pool, problem)
    shares = system.search(pool, widest).shares(system.modes)
    patience = 2 * system.terms.width + 4
    if surprised and _odd(shares[:, stream.searched - stream.seen :]).sum() > stream.surprises / 2:
        patience = min(2 * stream.patience, MAX_PATIENCE)  # they were plain outliers
    pool = latest_columns(pool, shares, memory, system.transitions is not None)
    return Stream(pool, system, stream.seen, stream.seen, stream.seen, 0, patience)


def _without_replaced(pool: np.ndarray, search: Search, modes: Modes, n: int | None) -> np.ndarray:
    """If there are too many modes, drop the rows of those that ended before another began."""
    most = n or MAX_FOUND - 1
    if len(modes.scales) < most:
        return pool
    model = search.evaluate(modes)
    for _ in range(most):
        grown = search.grow(model)
        if not (search.improves(grown, model) and search.sound(grown)):
            break
        model = grown
    shares = search.shares(model.modes)
    # Rows where modes cross belong to any of them, so leave a margin at both ends.
    passed = np.cumsum(shares > 0.9, axis=1) / np.maximum((shares > 0.9).sum(axis=1), 1)[:, None]
    begins, ends = (passed < 0.25).sum(axis=1), (passed < 0.97).sum(axis=1)
    oldest = np.argsort(ends)[: model.n - most]
    replaced = oldest[ends[oldest] < begins.max()]
    if not len(replaced):
        return pool
    last = ends[replaced].max()
    stale = np.isin(shares.argmax(axis=0), replaced) | _odd(shares) & (
        np.arange(search.size) < last
    )
    return pool.compress(~stale, axis=1)


def _matched(system: System, before: System, pool: np.ndarray, problem: Problem) -> System:
    """Give each mode the place of the earlier one that predicts most like it."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    recent = pool[:, -256:]
    old, new = (s.raw() @ recent[s.terms.within(problem.widest)[:-1]] for s in (before, system))
    kept = linear_sum_assignment(np.sqrt(abs(old[:, None] - new).mean(axis=2)))[1]
    return system.ordered(np.array([*kept, *sorted({*range(len(new))} - {*kept})]))


def in_turn(signals: Signals, terms: Terms) -> Iterator[np.ndarray]:
    """Yield the rows of ``signals`` for `descend`, as ``(width + 1, times, trajectories)``."""
    counts = signals.counts(terms)
    # Trajectories of one length advance together; others take turns.
    times = signals.times(terms).reshape(1 if np.ptp(counts) else len(counts), -1).T
    step = math.ceil(CHUNK / times.shape[1])
    for start in range(0, len(times), step):
        some = times[start : start + step]
        yield signals.columns(terms, some.ravel()).reshape(-1, *some.shape)


@serial_blas
def descend(
    stream: Stream, chunks: Iterable[np.ndarray], problem: Problem, memory: int, mu: float
) -> Stream:
    """Return the state after a step of the normalised-gradient recursion for each time."""
    terms, degree = problem.widest, problem.n or 1
    pool, seen, polynomial = stream.pool, stream.seen, stream.polynomial
    if polynomial is None:
        polynomial = recursion.first_coefficients(terms.width + 1, degree)
    for rows in chunks:
        pool = np.concatenate([pool, rows.reshape(len(rows), -1)], axis=1)[:, -memory * degree :]
        rows[-1] *= -1
        with np.errstate(over="ignore", invalid="ignore"):
            polynomial = recursion.gradient_steps(polynomial, rows.transpose(1, 2, 0), degree, mu)
        seen += rows[0].size
    if not np.isfinite(polynomial).all():
        raise ValueError(f"the signals overflow a polynomial of degree {degree}; rescale them")
    stream = stream._replace(pool=pool, polynomial=polynomial, seen=seen)
    if not pool.size:
        return stream
    coefficients = recursion.factor_normals(polynomial, degree, pool[:, -16:].T)[:, :-1].copy()
    residuals = abs(pool[-1, -256:] - coefficients @ pool[:-1, -256:])
    scale = np.clip(1.48 * median(residuals.min(axis=0)), LEAST_NOISE, 1e12)
    priors = np.bincount(residuals.argmin(axis=0), minlength=degree) + 0.1
    modes = Modes(coefficients, np.full(degree, scale), priors / priors.sum(), 1e-4 / max(scale, 1))
    system = System(terms, PLAIN, modes, LEAST_NOISE)
    return stream._replace(
        system=_matched(system, stream.system, pool, problem) if stream.system else system
    )
