"""What happens to the light of one cell, and to the whole frame's shift and exposure."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.layout import LOG_UNIT, PEDESTAL, REGIONS, SAMPLES, TILE
from gramstream.kernels.background.pixel_rules import (
    clip,
    f32,
    greater,
    lesser,
    relit,
    rounded,
    shared,
)

FIT_PASSES = 6  # one of least squares, then robust ones
HUBER = 1.5  # errors are clipped at this multiple of their last clipped mean
BINS = 257  # of log exposure, with 1 in the middle
BINS_PER_LOG = 64
WORST_MATCH = 32  # levels; larger mismatches come from objects, not from shake
BLIND = 1e4  # a slack that no error passes


@shared
def sample_point(region: int, sample: int, height: int, width: int, shake: int) -> Any:
    """Return a pixel that stays inside the frame, with its neighbours, under every shift."""
    count, margin = REGIONS * SAMPLES, shake + 1
    i = region // REGIONS * SAMPLES + sample // SAMPLES
    j = region % REGIONS * SAMPLES + sample % SAMPLES
    # Each row and column of samples is slanted, so that none runs along an edge of the scene.
    y = (i * count + j * 7 % count) * (height - 2 * margin) // (count * count)
    x = (j * count + i * 7 % count) * (width - 2 * margin) // (count * count)
    return margin + y, margin + x


@shared
def plate_slopes(plate: Any, y: int, x: int) -> Any:
    """Return the middle channel's differences across and down, in levels."""
    across = np.int32(plate[1, y, x + 1]) - np.int32(plate[1, y, x - 1])
    down = np.int32(plate[1, y + 1, x]) - np.int32(plate[1, y - 1, x])
    return np.int32(across // at.PLATE_UNIT), np.int32(down // at.PLATE_UNIT)


@shared
def mismatch(left: Any, right: Any, above: Any, below: Any, slopes: Any) -> Any:
    """Return how far a pixel's gradient is from the plate's ``slopes``."""
    across = abs(np.int32(np.int32(right) - np.int32(left) - slopes[0]))
    down = abs(np.int32(np.int32(below) - np.int32(above) - slopes[1]))
    return lesser(np.int32(across + down), np.int32(WORST_MATCH))


@shared
def accept_shift(costs: Any, best: int, status: Any) -> None:
    """Take the cheapest shift if regions all over the frame prefer it, as one object's do not."""
    side = costs.shape[1]
    shake, row, column, votes = side // 2, best // side, best % side, 0
    for region in range(len(costs)):
        still, moved = costs[region, shake, shake], costs[region, row, column]
        if 8 * (still - moved) > still + 4 * SAMPLES * SAMPLES:
            votes += 1
        elif 8 * (moved - still) > moved + 4 * SAMPLES * SAMPLES:
            votes -= 1
    shaken = 4 * votes > len(costs)
    status[at.SHIFT] = row - shake if shaken else 0
    status[at.SHIFT + 1] = column - shake if shaken else 0


@shared
def cell_of(tile: int, lane: int, columns: int) -> Any:
    """Return the channel, row and column of a value in a tile. It may lie outside the grid."""
    across = (columns + TILE - 1) // TILE
    i = tile // across * TILE + lane // TILE % TILE
    return lane // (TILE * TILE), i, tile % across * TILE + lane % TILE


@shared
def log_step(mean: Any, last: Any, table: Any) -> Any:
    """Return the log of a cell's mean, and its change since ``last``."""
    log = table[rounded(mean * f32(at.MEAN_UNIT), 255 * at.MEAN_UNIT)]
    return log, clip(np.int64(log) - np.int64(last), -at.LARGEST_STEP, at.LARGEST_STEP)


@shared
def trust(change: Any, misfit: Any, terms: int, held: int) -> Any:
    """Return the share of a new fit to keep, from the mean sizes of its change and its error.

    This is James-Stein shrinkage towards the last fit: a change that the terms could have drawn
    from the error by chance is dropped, so the modes run on under passing objects.
    """
    chance = f32(3 * terms) / f32(held - terms + 1) * misfit * misfit
    return greater(f32(1) - chance / (change * change + f32(1e-6)), f32(0))


@shared
def _swing(cells: Any, i: int, j: int) -> Any:
    red, green, blue = cells[at.SWING, i, j], cells[at.SWING + 1, i, j], cells[at.SWING + 2, i, j]
    return greater(greater(red, green), blue)


@shared
def review_cell(cells: Any, i: int, j: int) -> None:
    """After a fit, set a cell's slack, and renew its plate if a light began or ceased to vary."""
    swing, known = _swing(cells, i, j), cells[at.KNOWN, i, j]
    low = high = swing
    for a in range(max(i - 1, 0), min(i + 2, cells.shape[1])):
        for b in range(max(j - 1, 0), min(j + 2, cells.shape[2])):
            low, high = lesser(low, _swing(cells, a, b)), greater(high, _swing(cells, a, b))
    # Cells cannot follow the outline of a light, nor modes the jitter of a hard switch.
    outline = greater(high - low - f32(0.06), f32(0))
    misfit = cells[at.MISFIT, i, j] + cells[at.MISFIT + 1, i, j] + cells[at.MISFIT + 2, i, j]
    jitter = clip(swing - f32(0.3), f32(0), f32(3) * misfit)
    cells[at.SLACK, i, j] = f32(500) * (outline + jitter)
    if greater(swing, known) > f32(2) * lesser(swing, known) + f32(0.06):
        cells[at.RENEW, i, j], cells[at.KNOWN, i, j] = 1, swing
    else:
        cells[at.KNOWN, i, j] = known + f32(0.25) * (swing - known)


@shared
def light_cell(cells: Any, modes: Any, waves: Any, terms: int, i: int, j: int) -> None:
    """Forecast a cell's gains from the periodic modes, and take them out of its brightness."""
    tile = i // TILE * ((cells.shape[2] + TILE - 1) // TILE) + j // TILE
    value = f32(0)
    for c in range(3):
        lane, log = (c * TILE + i % TILE) * TILE + j % TILE, f32(0)
        for term in range(terms):
            log += waves[term] * modes[tile, term, lane]
        gain = f32(math.exp(clip(log * f32(1 / LOG_UNIT), f32(-4), f32(4)))) if terms else f32(1)
        cells[at.GAIN + c, i, j] = gain
        value += relit(cells[at.MEAN + c, i, j], f32(1) / gain)
    cells[at.VALUE, i, j] = value * f32(1 / 3)


@shared
def exposure_bin(cells: Any, i: int, j: int) -> int:
    """Return the bin of a cell's brightness over its plate's. The outer two take all beyond."""
    ratio = (cells[at.VALUE, i, j] + f32(PEDESTAL)) / (cells[at.LEVEL, i, j] + f32(PEDESTAL))
    log = f32(0) if cells[at.RENEW, i, j] else f32(math.log(ratio))
    return rounded(log * f32(BINS_PER_LOG) + f32(BINS // 2), BINS - 1)


@shared
def set_exposure(counts: Any, total: int, covered: int, first: bool, status: Any) -> None:
    """Follow a change of light that most cells share, and restart if little else fits.

    ``counts`` is the histogram of `exposure_bin` over all ``total`` cells, of which the last mask
    ``covered`` some.
    """
    median, below = 0, counts[0]
    while 2 * below < total:
        median += 1
        below += counts[median]
    close = near = 0
    for k in range(max(median - 8, 1), min(median + 9, BINS - 1)):
        near += counts[k]
        close += counts[k] if abs(k - median) <= 4 else 0
    offset = median - BINS // 2
    changed = abs(offset) >= 2 and 2 * close > total
    status[at.EXPOSURE] = f32(math.exp(f32(offset) * f32(1 / BINS_PER_LOG))) if changed else f32(1)
    fits = 5 * near > 2 * total and (changed or abs(offset) <= 8) and 10 * covered < 7 * total
    upset = f32(0) if fits else status[at.UPSET] + f32(1)
    restart = first or upset >= f32(3)
    status[at.UPSET], status[at.RESTART] = f32(0) if restart else upset, f32(restart)


@shared
def slack_of(cells: Any, status: Any, i: int, j: int) -> Any:
    """Return the levels to add to a cell's thresholds. A plate about to be replaced sees nothing."""
    return f32(BLIND) if status[at.RESTART] or cells[at.RENEW, i, j] else cells[at.SLACK, i, j]
