"""Recursive identification in constant memory: a pool of recent rows, and the system that fits it.

Each mode keeps its own latest rows, so a mode that rests is not forgotten. The modes are refitted
to the pool every few rows, and searched for anew when rows arrive that none explains.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gramstream.gpca.subspaces import recursion
from gramstream.gpca.switching.markov import follow
from gramstream.gpca.switching.orders import Problem
from gramstream.gpca.switching.search import LEAST_NOISE, MAX_FOUND, Search
from gramstream.gpca.switching.signals import Signals
from gramstream.gpca.switching.system import SAMPLE, System, identify, live, unexplained
from gramstream.kernels.regression import Modes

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


def advance(stream: Stream, signals: Signals, problem: Problem, memory: int) -> Stream:
    """Return the state after ``signals``, of which a long block gives only a sample."""
    widest, system = problem.widest, stream.system
    times = signals.times(widest, SAMPLE)
    if system is not None and len(times) == SAMPLE < signals.counts(widest).sum():
        odd = unexplained(signals, system, widest)
        times = np.union1d(times, odd[:: len(odd) // memory + 1])
    rows = signals.columns(widest, times)
    rows = rows[:, live(rows)]
    pool, seen = np.concatenate([stream.pool, rows], axis=1), stream.seen + rows.shape[1]
    stream = stream._replace(pool=pool, seen=seen)
    if system is None:
        return _searched(stream, problem, memory) if seen >= problem.needed() else stream
    fresh = seen - stream.refitted
    if fresh < min(seen // 16 + 1, REFIT):
        return stream
    search = system.search(pool, widest)
    shares = search.shares(system.modes)
    stream = stream._replace(surprises=stream.surprises + int(_odd(shares[:, -fresh:]).sum()))
    settled = system.exact() and not _odd(shares).any()
    due = seen - stream.searched >= min(stream.searched // 2, 16 * memory) and not settled
    if due or stream.surprises >= stream.patience:
        return _searched(stream, problem, memory)
    steps = 1 + min(fresh // REFIT, 8)
    if system.transitions is not None:
        chain = follow(search, system.modes, system.transitions, steps)
        system = system._replace(modes=chain.modes, transitions=chain.transitions)
    elif not system.exact():
        system = system._replace(modes=search.polish(search.evaluate(system.modes), steps).modes)
    return stream._replace(
        pool=_trimmed(pool, system, shares, memory), system=system, refitted=seen
    )


def _odd(shares: np.ndarray) -> np.ndarray:
    return np.asarray(shares.sum(axis=0) < 0.5)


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
    pool = _trimmed(pool, system, shares, memory)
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
    oldest = np.argsort(ends)[: model.count - most]
    replaced = oldest[ends[oldest] < begins.max()]
    if not len(replaced):
        return pool
    last = ends[replaced].max()
    stale = np.isin(shares.argmax(axis=0), replaced) | _odd(shares) & (
        np.arange(search.size) < last
    )
    return pool[:, ~stale]


def _matched(system: System, before: System, pool: np.ndarray, problem: Problem) -> System:
    """Give each mode the place of the earlier one that predicts most like it."""
    recent = pool[:, -256:]
    old, new = (s.raw() @ recent[s.terms.within(problem.widest)[:-1]] for s in (before, system))
    kept = linear_sum_assignment(np.sqrt(abs(old[:, None] - new).mean(axis=2)))[1]
    return system.ordered(np.concatenate([kept, np.setdiff1d(np.arange(len(new)), kept)]))


def _trimmed(pool: np.ndarray, system: System, shares: np.ndarray, memory: int) -> np.ndarray:
    """Keep the latest ``memory`` rows of each mode, and as many outliers."""
    groups, keep = np.where(_odd(shares), -1, shares.argmax(axis=0)), np.ones(pool.shape[1], bool)
    for group in range(-1, len(shares)):
        keep[np.flatnonzero(groups == group)[:-memory]] = False
    if system.transitions is not None:  # labels are unsure, and the order in time matters
        keep &= shares.max(axis=0) > 0.99
        keep[-memory * len(shares) :] = True
    # Outliers older than every mode's rows would otherwise pile up until they outnumber them.
    keep[: np.argmax(keep & (groups >= 0))] = False
    return pool[:, keep]


def descend(stream: Stream, signals: Signals, problem: Problem, memory: int, mu: float) -> Stream:
    """Return the state after a step of the normalised-gradient recursion for each time."""
    terms, degree, counts = problem.widest, problem.n or 1, signals.counts(problem.widest)
    polynomial = stream.polynomial
    if polynomial is None:
        polynomial = recursion.first_coefficients(terms.width + 1, degree)
    # Trajectories of one length advance together; others take turns.
    times = signals.times(terms).reshape(1 if np.ptp(counts) else len(counts), -1).T
    pool, step = stream.pool, math.ceil(CHUNK / times.shape[1])
    for start in range(0, len(times), step):
        rows = signals.columns(terms, times[start : start + step].ravel())
        pool = np.concatenate([pool, rows], axis=1)[:, -memory * degree :]
        rows[-1] *= -1
        points = rows.T.reshape(-1, times.shape[1], len(rows))
        with np.errstate(over="ignore", invalid="ignore"):
            polynomial = recursion.gradient_steps(polynomial, points, degree, mu)
    if not np.isfinite(polynomial).all():
        raise ValueError(f"the signals overflow a polynomial of degree {degree}; rescale them")
    stream = stream._replace(pool=pool, polynomial=polynomial, seen=stream.seen + times.size)
    if not pool.size:
        return stream
    coefficients = recursion.factor_normals(polynomial, degree, pool[:, -16:].T)[:, :-1]
    residuals = abs(pool[-1, -256:] - coefficients @ pool[:-1, -256:])
    scale = np.clip(1.48 * np.median(residuals.min(axis=0)), LEAST_NOISE, 1e12)
    priors = np.bincount(residuals.argmin(axis=0), minlength=degree) + 0.1
    modes = Modes(coefficients, np.full(degree, scale), priors / priors.sum(), 1e-4 / max(scale, 1))
    system = System(terms, np.eye(2)[[0, 0]], modes, LEAST_NOISE)
    return stream._replace(
        system=_matched(system, stream.system, pool, problem) if stream.system else system
    )
