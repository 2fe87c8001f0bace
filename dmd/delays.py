"""Deciding whether DMD needs time delays.

A standing wave has two eigenvalues but one shape, and a few channels can hold more frequencies
than channels. Plain DMD then returns wrong eigenvalues with tiny residuals. Clean data give that
away by their ranks. Noisy data do because plain modes fail to rebuild the signal, while those of
the delayed snapshots succeed.
"""

from __future__ import annotations

import enum

import numpy as np

from gramstream.dmd.clock import Clock
from gramstream.dmd.decomposition import Decomposition
from gramstream.dmd.geometry import CoordinateGeometry, Geometry, coordinates_of
from gramstream.dmd.history import Window
from gramstream.dmd.linalg import product
from gramstream.dmd.noise import effective_channels, noise_edge, noise_level
from gramstream.dmd.view import View
from gramstream.kernels.threads import serial_blas

MAX_DELAYS = 128
#: The signal's rank times the delays, at most; two delays are always allowed.
MAX_ROWS = 1024
#: The share of the variance that plain DMD may miss, unless two delays make the fit exact.
EXPLAINED = 1e-4


class Verdict(enum.Enum):
    """Why no count of delays was found."""

    QUIET = "no signal varies clearly above the noise"
    UNEXPLAINED = "no count explains the signal"


@serial_blas
def choose_delays(
    sample: Window, rank: int | None, method: str, cheap: int = MAX_DELAYS
) -> int | Verdict:
    """Return 1 if plain DMD explains the signal, or else a count of delays that does.

    A count above ``cheap`` is returned only if none up to it serves.
    """
    geometry, clock = sample.geometry, sample.clock
    if not clock.pair_count(2) or not len(values := geometry.singular_values()):
        return Verdict.QUIET
    channels, level = effective_channels(geometry, values), noise_level(geometry, clock, values)
    # With few channels, noise and signal share every direction. With many, keep the signal's.
    few, edge = channels <= len(clock) / 4, level * noise_edge(channels, len(clock))
    kept = len(values) if few or not level else len(values[values > edge][:rank])
    left_out = values[kept] if kept < len(values) else geometry.cut
    if not kept:
        return Verdict.QUIET
    coordinates = _leading(geometry, kept)
    signal = Window(CoordinateGeometry(coordinates, kept, geometry.cut), clock)
    noise = level**2 * coordinates.size if few else 0.0
    variance = np.linalg.norm(coordinates - coordinates.mean(axis=1, keepdims=True)) ** 2
    quiet = variance <= (3 * noise if few else edge**2) + geometry.cut**2
    if quiet and not (few and level):
        return Verdict.QUIET
    if kept == len(values) and _recurs(signal, 1):
        return 1

    plain = _misfit(signal, kept, 1, "tls" if method == "tls" else "standard")
    if plain < EXPLAINED * variance:
        weak_standing_wave = not level and plain > kept * (1000 * geometry.cut) ** 2
        return 2 if weak_standing_wave and _recurs(signal, 2) else 1
    counts = _counts(clock, max(min(MAX_DELAYS, MAX_ROWS // kept), 2), max(cheap, 2))
    if not level:
        for delays in counts:
            if _recurs(signal, delays):
                return delays
    # Total least squares is the user's own remedy for noise, so noise alone adds no delays.
    tolerated = min(10 * noise, 0.3 * variance) if method == "tls" else 0.0
    if plain <= max(1.2 * noise, 2 * kept * left_out**2, tolerated):
        return Verdict.QUIET if quiet else 1

    enough = noise + (plain - noise) / (3 if few else 10)
    for delays in counts:
        delayed = signal.pairs(delays).geometry
        edge = level * noise_edge(kept, len(delayed), delays) if few else left_out * delays**0.5
        modes = int(np.sum(delayed.singular_values() > edge))
        modes = modes if few else min(modes, max(2 * kept, len(delayed) // 5))
        # As many modes as pairs would fit anything, and one mode may be only the noise's mean.
        needed = enough if modes > 1 else min(enough, variance / 2)
        if 0 < modes < clock.pair_count(delays) and _misfit(signal, modes, delays) <= needed:
            return delays
    return Verdict.QUIET if quiet else Verdict.UNEXPLAINED


def _counts(clock: Clock, most: int, cheap: int) -> list[int]:
    """Return the counts to try. A third of the snapshots averages noise best; half holds most."""
    largest = max(min(clock.most_delays(1), most), 2)
    counts = [max(min(clock.most_delays(2, share=0.5), largest, cheap), 2)]
    while counts[-1] < largest:
        counts.append(min(2 * counts[-1], largest))
    return list(dict.fromkeys([*counts, 2]))


def _recurs(signal: Window, delays: int) -> bool:
    """Tell whether each snapshot follows exactly from those before, with a pair left to check."""
    geometry, parts = signal.geometry, signal.clock.columns(delays + 1).parts
    rank = len(geometry.stacked(parts).singular_values())
    if rank >= signal.clock.pair_count(delays) or rank > delays * geometry.channels:
        return False
    return rank == len(geometry.stacked(parts[:-1]).singular_values())


def _leading(geometry: Geometry, count: int) -> np.ndarray:
    """Return coordinates of the snapshots' parts in their ``count`` leading directions."""
    if isinstance(geometry, CoordinateGeometry) and len(geometry.coordinates) == count:
        return geometry.coordinates
    return coordinates_of(geometry, count)


def _misfit(signal: Window, rank: int, delays: int, method: str = "standard") -> float:
    """Return the squared error with which DMD rebuilds the signal."""
    fit = Decomposition(signal, rank, delays, method=method)
    assert isinstance(signal.geometry, CoordinateGeometry)
    coordinates = signal.geometry.coordinates
    courses = np.hstack([fit.courses(i) for i in range(len(signal.clock.trajectories))])
    with np.errstate(all="ignore"):
        return float(np.linalg.norm(coordinates - product(coordinates, fit.weights) @ courses) ** 2)


class StreamDelays:
    """Decides a stream's delays once, at its first full window with a signal.

    A window that holds the signal's onset fits no model, so it cannot speak against delays:
    that takes one which starts after ``onset``.
    """

    def __init__(
        self, count: int | None = None, next_look: int = 0, onset: int | None = None
    ) -> None:
        self.count, self.next_look, self.onset = count, next_look, onset

    def look(self, view: View, method: str) -> None:
        """Consider the next window."""
        size = len(view.clock)
        if self.count is not None:
            return
        if size < 5:  # no pair is left to check a count with
            self.count = 1
        elif view.begins_still:  # and so does the next window, with the second of the two
            self.next_look, self.onset = view.stop + 2, None
        elif view.stop >= self.next_look:
            found = choose_delays(view.history, view.rank, method)
            self.next_look = view.stop + size // 2
            if found is Verdict.QUIET:
                self.onset = self.next_look
            elif found is Verdict.UNEXPLAINED and self.onset is None:
                self.onset = view.stop
            elif isinstance(found, int) and found > 1:
                self.count = found
            elif view.stop - size >= (self.onset or 0):
                self.count = 1
