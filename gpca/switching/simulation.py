"""Free runs of a switched system, and the rule by which it seems to switch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gramstream.gpca.switching.markov import follow
from gramstream.gpca.switching.search import Search
from gramstream.gpca.switching.system import System
from gramstream.kernels.cpu import switching
from gramstream.kernels.places import as_array, to_host
from gramstream.kernels.regression import Rows

PENALTY = 1e-3  # on the rule's squared weights, which perfectly separated modes would not bound


class Rule(NamedTuple):
    """A logistic regression of the mode on the whitened regressors, their sizes and signs."""

    mean: np.ndarray
    whitening: np.ndarray
    weights: np.ndarray


def learn_rule(search: Search, system: System) -> Rule:
    """Return the rule that fits the rows of ``search``; only the modes' shares if none helps."""
    if system.transitions is None:
        shares = search.shares(system.modes)
    else:
        shares = follow(search, system.modes, system.transitions, 0).shares
    mean = search.x.mean(axis=1)
    centred = search.x - mean[:, None]
    energies, axes = np.linalg.eigh(centred @ centred.T / search.size)
    kept = energies > 1e-12 * energies[-1] + 1e-200
    whitening = np.ascontiguousarray((axes[:, kept] / np.sqrt(energies[kept])).T)
    white = whitening @ centred
    features = np.vstack(
        [white, abs(white), white / (abs(white) + switching.SOFTNESS), np.ones(search.size)]
    )
    fits = []
    for used in (slice(-1, None), np.r_[: len(white), -1], slice(None)):
        weights = np.zeros((len(shares), len(features)))
        weights[:, used], loss = _logistic(features[used], shares)
        price = (len(shares) - 1) * len(features[used]) * np.log(search.size) / 2
        fits.append((loss + price, weights))
    weights = min(fits, key=lambda each: each[0])[1]
    return Rule(mean, whitening, weights)


def _logistic(features: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit soft labels, which scikit-learn's classifier does not take."""
    from scipy.optimize import minimize  # slow to import
    from scipy.special import log_softmax

    totals = shares.sum(axis=0)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(flat.reshape(len(shares), -1) @ features, axis=0)
        slope = ((np.exp(logs) * totals - shares) @ features.T).ravel()
        return PENALTY * flat @ flat - np.vdot(shares, logs), slope + 2 * PENALTY * flat

    start = np.zeros(len(shares) * len(features))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200})
    return found.x.reshape(len(shares), -1), found.fun


def simulate(system: System, rule: Rule | None, u: Any, initial: Any, modes: Any) -> np.ndarray:
    """Check the arguments of `SwitchedARX.simulate`, and run it; ``rule`` stands in for modes."""
    terms, count = system.terms, len(system.modes.scales)
    if isinstance(u, (int, np.integer)) or u is None:
        if terms.nc or terms.direct:
            raise ValueError("the system has an input, so u must hold one for each step")
        if u is None and modes is None:
            raise ValueError("give modes, or the number of steps in place of u")
        u = np.zeros(len(modes) if u is None else max(u, 0))
    u = _vector(u, "u")
    initial = np.zeros(0) if initial is None else _vector(initial, "initial")
    if len(initial) > len(u) or 0 < len(initial) < terms.lag:
        raise ValueError(f"initial needs from {terms.lag} to {len(u)} outputs, not {len(initial)}")
    signals, given = np.zeros((2, terms.lag + len(u))), np.full(terms.lag + len(u), -1)
    signals[0, terms.lag : terms.lag + len(initial)], signals[1, terms.lag :] = initial, u
    first = terms.lag + len(initial)
    if rule is None:
        modes = _vector(modes, "modes")
        if len(modes) != len(u) or not np.isin(modes[len(initial) :], range(count)).all():
            raise ValueError(
                f"modes needs {len(u)} entries, from 0 to {count - 1} after the initial outputs"
            )
        given[terms.lag :], empty = modes, np.zeros((0, 0))
        rule = Rule(np.zeros(0), empty, empty)
    rows = Rows(signals, terms.taps(), terms.units(system.units), np.zeros(0, bool), first)
    switching.simulate(rows, np.ascontiguousarray(system.modes.coefficients), given, tuple(rule))
    output = signals[0, terms.lag :].copy()
    if not np.isfinite(output).all():
        step = np.argmin(np.isfinite(output))
        raise ValueError(f"the system is unstable under this switching: step {step} overflows")
    return output


def _vector(value: Any, name: str) -> np.ndarray:
    array = to_host(as_array(value, name))
    if array.ndim != 1 or array.dtype.kind == "c" or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a real vector without NaN or infinity")
    return array
