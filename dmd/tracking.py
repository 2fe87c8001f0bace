"""Following modes from window to window."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gramstream.dmd.streaming import Spectrum
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.cpu.matching import match_tracks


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
    times: list[float] = []
    jumps, seen = [], [np.empty((5, 0), complex)]
    for spectrum in spectra:
        if not isinstance(spectrum, Spectrum):
            raise TypeError(
                f"track takes scan() or each stream.spectrum, not {type(spectrum).__name__}"
            )
        if times and spectrum.time <= times[-1]:
            raise ValueError("the spectra must be in the order of their times")
        dynamics = spectrum.dynamics
        strength = np.sqrt(np.vecdot(dynamics, dynamics).real / dynamics.shape[1])
        rates = spectrum.frequency, spectrum.growth_rate
        seen.append(np.array([spectrum.eigs, spectrum.amplitudes, strength, *rates]))
        jumps.append(jump or np.pi / dynamics.shape[1])
        times.append(spectrum.time)
    values, bounds = np.hstack(seen), np.cumsum([modes.shape[1] for modes in seen])
    ids = match_tracks(values[0], values[2].real.copy(), bounds, np.array(jumps, float))
    windows = np.repeat(np.arange(len(times)), np.diff(bounds))
    return _tabulate(np.array(times), windows, ids, values, min(min_windows, len(times)))


def _tabulate(
    times: np.ndarray, windows: np.ndarray, ids: np.ndarray, values: np.ndarray, min_windows: int
) -> Tracks:
    """Spread the modes' five rows of ``values`` into tables, by their windows and tracks."""
    total = np.bincount(ids, values[2].real)
    # Rounded, so that conjugate tracks tie and keep their order.
    order = np.argsort(-np.round(total / (total.max(initial=0) or 1), 12), kind="stable")
    order = order[np.bincount(ids)[order] >= min_windows]
    column = np.full(len(total), -1)
    column[order] = np.arange(len(order))
    kept, shape = column[ids] >= 0, (len(times), len(order))
    places = windows[kept], column[ids[kept]]
    tables = [np.full(shape, complex(np.nan, np.nan)), *np.full((4, *shape), np.nan)]
    for table, row in zip(tables, (values[0], *values[1:].real), strict=True):
        table[places] = row[kept]
    return Tracks(times, *tables)
