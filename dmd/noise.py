"""Telling signal from white noise by the singular values."""

from __future__ import annotations

import math

import numpy as np

from gramstream.dmd.clock import Clock
from gramstream.dmd.geometry import Geometry
from gramstream.dmd.history import History

#: Rows of the delayed matrix that is searched for noise, at most.
NOISE_ROWS = 128


def effective_channels(geometry: Geometry, values: np.ndarray) -> int:
    """Return the channels that vary independently: copies and constants add no noise."""
    return len(values) if len(values) < len(geometry) - 1 else geometry.channels


def noise_level(geometry: Geometry, clock: Clock, values: np.ndarray) -> float:
    """Return the deviation of the noise in one channel, or 0 for clean data.

    ``values`` are the singular values. The noise shows in the smaller ones. A few channels may
    all carry signal, and then delays, which add noise but no new signal, bring it out.
    """
    rows, columns = effective_channels(geometry, values), len(geometry)
    if 0 < rows < columns - 1 and clock.pair_count(1):
        most = min(clock.most_delays(rows), max(NOISE_ROWS // rows, 1)) + 1
        for delays in (2, most) if most > 4 else (most,):  # most clean data show it cheaply
            delayed = geometry.stacked(clock.columns(delays).parts)
            values = delayed.singular_values()
            # Noise fills every direction, though the faintest of many may sink below round-off.
            side = min(rows * delays, len(delayed))
            sunk = len(values) > max(side / 2, 16) and values[-1] < 30 * delayed.cut
            if len(values) < side and not sunk:
                return 0.0
        rows, columns = rows * most, len(delayed)
    level, signal = 0.0, 0
    while signal < len(values):
        # The median of the Marchenko-Pastur law is close to 1 - ratio / 3.
        short, long = sorted((rows - signal, columns - signal))
        middle = signal + len(values) - 1  # twice the place of the median
        median = float(values[middle // 2] + values[(middle + 1) // 2]) / 2
        level = median / math.sqrt(long - short / 3)
        found = int(np.count_nonzero(values > level * noise_edge(rows, columns)))
        if found <= signal:
            break
        signal = found
    return level


def noise_edge(channels: int, columns: int, delays: int = 1) -> float:
    """Return the singular value that unit noise stays safely below.

    This is Gavish and Donoho's threshold. Delayed noise of a few channels reaches further, to
    the tallest peak of its periodogram, which a tail bound for the gamma law covers.
    """
    short, long = sorted((max(channels, 1) * delays, columns))
    ratio = short / long
    square = long * (
        2 * (ratio + 1) + 8 * ratio / (ratio + 1 + math.sqrt(ratio**2 + 14 * ratio + 1))
    )
    if delays > 1:
        odds = math.log(1000 * (columns + delays))
        square = max(
            square, min(delays, columns) * (channels + math.sqrt(2 * channels * odds) + odds)
        )
    return math.sqrt(square)


def signal_rank(history: History, matrix: Geometry, columns: int, delays: int = 1) -> int:
    """Return how many singular values of a ``matrix`` of the history stand above the noise.

    The matrix stands for ``columns`` columns of ``delays`` snapshots each.
    """
    edge = 0.0
    for sample in history.samples():
        values = sample.geometry.singular_values()
        level = noise_level(sample.geometry, sample.clock, values)
        channels = effective_channels(sample.geometry, values)
        edge = max(edge, level * noise_edge(channels, columns, delays))
    return int(np.count_nonzero(matrix.singular_values() > edge))
