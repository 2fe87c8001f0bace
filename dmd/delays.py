"""Deciding whether DMD needs time delays.

A standing wave has two eigenvalues but one shape, and a few channels can hold more frequencies
than channels. Plain DMD then returns wrong eigenvalues with tiny residuals. What gives it away is
that its modes fail to rebuild the signal, while those of the delayed snapshots succeed.
"""

from __future__ import annotations

import numpy as np

from gramstream.dmd.decomposition import Decomposition
from gramstream.dmd.geometry import CoordinateGeometry
from gramstream.dmd.history import History, Window
from gramstream.dmd.linalg import adjoint
from gramstream.dmd.noise import effective_channels, noise_edge, noise_level
from gramstream.dmd.view import View
from gramstream.kernels.threads import serial_blas

MAX_DELAYS = 128
#: The signal's rank times the delays, at most; two delays are always allowed.
MAX_ROWS = 1024
#: The share of the variance that plain DMD may miss, unless delays would make the fit exact.
EXPLAINED = 1e-4


@serial_blas
def choose_delays(
    history: History, rank: int | None, method: str, most: int = MAX_DELAYS
) -> int | None:
    """Return 1 if plain DMD explains the signal or delays do no better, and else their number.

    Return None if there is nothing to explain: no signal varies clearly above the noise.
    """
    sample = history.sample()
    geometry, clock = sample.geometry, sample.clock
    values, vectors = geometry.svd()
    if not len(values) or clock.most_delays(1) < 2:
        return None
    channels, level = effective_channels(geometry, values), noise_level(geometry, clock, values)
    # With few channels, noise and signal share every direction. With many, keep the signal's.
    few, edge = channels <= len(clock) / 4, level * noise_edge(channels, len(clock))
    kept = len(values) if few else len(values[values > edge][:rank])
    cut = geometry.cut
    left_out = values[kept] if kept < len(values) else cut
    coordinates = adjoint(vectors[:, :kept] * values[:kept])
    signal = Window(CoordinateGeometry(coordinates, kept, cut), clock)
    noise = level**2 * coordinates.size if few else 0.0
    variance = np.linalg.norm(coordinates - coordinates.mean(axis=1, keepdims=True)) ** 2
    plain_verdict = 1 if variance > (3 * noise if few else edge**2) + cut**2 else None
    if not (few or plain_verdict):
        return None

    plain = _misfit(signal, kept, 1, "tls" if method == "tls" else "standard")
    # Total least squares is the user's own remedy for noise, so noise alone adds no delays.
    tolerated = min(10 * noise, 0.3 * variance) if method == "tls" else 0.0
    if plain <= max(1.2 * noise, 2 * kept * left_out**2, tolerated):
        return plain_verdict
    enough = noise + (plain - noise) / (3 if few else 10)
    if plain < EXPLAINED * variance:
        enough = min(enough, 2 * kept * cut**2)

    most = max(min(most, MAX_DELAYS, MAX_ROWS // kept), 2)
    for delays in dict.fromkeys(
        min(d, most) for d in (clock.most_delays(2), clock.most_delays(1), 2)
    ):
        delayed = signal.pairs(delays).geometry
        edge = level * noise_edge(kept, len(delayed), delays) if few else left_out * delays**0.5
        modes = int(np.sum(delayed.singular_values() > edge))
        modes = modes if few else min(modes, 2 * kept)
        # As many modes as pairs would fit anything, and one mode may be only the noise's mean.
        needed = enough if modes > 1 else min(enough, variance / 2)
        if 0 < modes < clock.pair_count(delays) and _misfit(signal, modes, delays) <= needed:
            return delays
    return plain_verdict


class StreamDelays:
    """Decides a stream's delays once, at its first full window with a signal.

    A window that holds the signal's onset fits no model, so it cannot speak against delays.
    """

    def __init__(self, count: int | None = None, next_look: int = 0, quiet_until: int = 0) -> None:
        self.count, self.next_look, self.quiet_until = count, next_look, quiet_until

    def look(self, view: View, method: str) -> None:
        """Consider the next window."""
        size = len(view.clock)
        if self.count is not None or size < 4:
            return
        if view.begins_still:  # and so does the next window, with the second of the two
            self.next_look, self.quiet_until = view.stop + 2, 0
        elif view.stop >= self.next_look:
            found = choose_delays(view.history, view.rank, method)
            self.next_look = view.stop + size // 2
            if found is None:
                self.quiet_until = self.next_look
            elif found > 1 or view.stop - size >= self.quiet_until:
                self.count = found


def _misfit(signal: Window, rank: int, delays: int, method: str = "standard") -> float:
    """Return the squared error with which DMD rebuilds the signal."""
    fit = Decomposition(signal, rank, delays, method=method)
    assert isinstance(signal.geometry, CoordinateGeometry)
    coordinates, clock = signal.geometry.coordinates, signal.clock
    dynamics = [fit.courses(i) for i in range(len(clock.trajectories))]
    with np.errstate(all="ignore"):
        return float(
            np.linalg.norm(coordinates - coordinates @ fit.weights @ np.hstack(dynamics)) ** 2
        )
