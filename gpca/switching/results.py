"""What `SwitchedARX` reports about its system."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.gpca.switching.orders import Problem
from gramstream.gpca.switching.search import Search
from gramstream.gpca.switching.system import System
from gramstream.kernels.regression import GAUSSIAN_SCALE
from gramstream.kernels.threads import serial_blas


def described(system: System | None, problem: Problem) -> dict[str, Any]:
    """Return the estimator's results, in the signals' own units."""
    if system is None:
        terms, noise = problem.orders()[0], np.zeros(problem.n or 0)
        raw = np.zeros((len(noise), terms.width))
    else:
        system = filled(system, problem)
        terms, raw = system.terms, system.raw()
        noise = system.modes.scales / (GAUSSIAN_SCALE * system.units[0, 0])
    end = terms.na + terms.nc
    return {
        "a": raw[:, : terms.na].copy(),
        "c": raw[:, terms.na : end].copy(),
        "direct": raw[:, end].copy() if terms.direct else np.zeros(len(raw)),
        "offset": raw[:, -1].copy() if terms.offset else np.zeros(len(raw)),
        "noise": noise,
        "n_modes": len(raw),
        "na": terms.na,
        "nc": terms.nc,
    }


def filled(system: System, problem: Problem) -> System:
    """Repeat the first mode in place of those that were asked for but have not shown."""
    count = len(system.modes.scales)
    if count >= (problem.n or 0):
        return system
    return system.ordered(np.pad(np.arange(count), (0, (problem.n or 0) - count)))


@serial_blas
def excitation(system: System, pool: np.ndarray, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return how well the rows excite each mode, from 0 to 1, and whether that is too little.

    It is the inverse condition number of the mode's regressors, each scaled to unit length. Too
    little leaves some mixture of coefficients to rounding, or uncertain by a fifth of the output.
    """
    search, modes = system.search(pool, problem.widest), system.modes
    sizes = abs(search.columns).max(axis=0) + 1e-300
    if system.exact():  # without noise, faint rows tell as much as any
        search = Search(search.columns / sizes)
    sums = search.evaluate(modes).sums.scatters
    grams, counts = sums[:, :-2, :-2], sums[:, -1, -1]
    lengths = np.sqrt(np.einsum("kii->ki", grams)) + 1e-100
    energies = np.linalg.eigvalsh(grams / lengths[:, :, None] / lengths[:, None]).clip(0)
    levels = np.sqrt(energies[:, 0] / (energies[:, -1] + 1e-100)) * (counts > search.width - 0.5)
    uncertain = modes.scales > 0.2 * np.sqrt(energies[:, 0] * counts)
    unseen = [0] * ((problem.n or 0) - len(levels))
    return np.append(levels, unseen), np.append((levels < 1e-6) | uncertain, np.equal(unseen, 0))
