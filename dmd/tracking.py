"""Following modes from window to window."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gramstream.dmd.streaming import Spectrum
from gramstream.kernels.checks import integer, positive


@dataclass(frozen=True)
class Tracks:
    """Arrays of ``(windows, tracks)``, NaN where a mode is absent; the strongest track is first.

    ``strength`` is a mode's root-mean-square amplitude over its window.
    """

    time: np.ndarray
    eigs: np.ndarray
    amplitudes: np.ndarray
    strength: np.ndarray
    frequency: np.ndarray
    growth_rate: np.ndarray


def track(
    spectra: Iterable[Spectrum], *, jump: float | None = None, min_windows: int = 3
) -> Tracks:
    """Give the modes of successive windows identities that last, whatever their order in each.

    A mode continues the track whose eigenvalue and strength were nearest, even after an absence.
    Its eigenvalue may move by at most ``jump``: by default ``π / window``, half of what a Fourier
    transform of the window resolves. Tracks seen in fewer than ``min_windows`` are dropped.

    >>> import numpy as np
    >>> from gramstream.dmd import StreamingDMD
    >>> tracks = track(StreamingDMD(20).scan(np.sin(0.5 * np.arange(50))))
    >>> tracks.frequency.shape, (2 * np.pi * tracks.frequency[-1]).round(6)
    ((31, 2), array([ 0.5, -0.5]))
    """
    integer(min_windows, "min_windows")
    jump = None if jump is None else positive(jump, "jump")
    matcher = _Matcher()
    times: list[float] = []
    seen = [np.empty((7, 0), complex)]
    for spectrum in spectra:
        if not isinstance(spectrum, Spectrum):
            raise TypeError(
                f"track takes scan() or each stream.spectrum, not {type(spectrum).__name__}"
            )
        if times and spectrum.time <= times[-1]:
            raise ValueError("the spectra must be in the order of their times")
        eigs, dynamics = spectrum.eigs, spectrum.dynamics
        strength = np.linalg.norm(dynamics, axis=1) / dynamics.shape[1] ** 0.5
        ids = matcher.match(eigs, strength, jump or np.pi / dynamics.shape[1])
        values = eigs, spectrum.amplitudes, strength, spectrum.frequency, spectrum.growth_rate
        seen.append(np.array([np.full(len(ids), len(times)), ids, *values]))
        times.append(spectrum.time)
    return _tabulate(np.array(times), np.hstack(seen), min(min_windows, len(times)))


class _Matcher:
    """Remembers where each track was last seen, and how much of the signal it has carried."""

    def __init__(self) -> None:
        self._eigs = np.empty(0, complex)
        self._level, self._standing = np.empty(0), np.empty(0)
        self._present = np.empty(0, int)

    def match(self, eigs: np.ndarray, strength: np.ndarray, jump: float) -> np.ndarray:
        """Return each mode's track. Established tracks choose first, so noise never breaks them."""
        level, known = np.log(strength + np.finfo(float).tiny), len(self._eigs)
        distance = np.abs(self._eigs[:, None] - eigs) / jump
        cost = np.where(distance <= 1, distance + np.abs(self._level[:, None] - level), np.inf)
        near = np.flatnonzero((distance <= 1).any(axis=1))
        ids = np.full(len(eigs), -1)
        for old in near[np.lexsort((-self._standing[near], ~np.isin(near, self._present)))]:
            mode = np.argmin(cost[old])
            if np.isfinite(cost[old, mode]):
                ids[mode], cost[:, mode] = old, np.inf
        fresh = np.count_nonzero(ids < 0)
        ids[ids < 0] = known + np.arange(fresh)
        self._eigs, self._level, self._standing = (
            np.append(values, np.zeros(fresh))
            for values in (self._eigs, self._level, self._standing)
        )
        self._eigs[ids], self._level[ids], self._present = eigs, level, ids
        self._standing[ids] += np.exp(level - level.max(initial=-np.inf))
        return ids


def _tabulate(times: np.ndarray, seen: np.ndarray, min_windows: int) -> Tracks:
    """Spread rows of window, track and values into tables."""
    windows, ids = seen[:2].real.astype(int)
    total = np.bincount(ids, seen[4].real)
    # Rounded, so that conjugate tracks tie and keep their order.
    order = np.argsort(-np.round(total / (total.max(initial=0) or 1), 12), kind="stable")
    order = order[np.bincount(ids)[order] >= min_windows]
    column = np.full(len(total), -1)
    column[order] = np.arange(len(order))
    kept = column[ids] >= 0
    tables = np.full((5, len(times), len(order)), complex(np.nan, np.nan))
    tables[:, windows[kept], column[ids[kept]]] = seen[2:, kept]
    return Tracks(times, tables[0].copy(), *tables[1:].real.copy())
