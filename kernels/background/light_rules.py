"""What happens to the light of one cell, and to the whole frame's shift and exposure."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.layout import BINS, LOG_UNIT, REGIONS, SAMPLES, TILE
from gramstream.kernels.background.pixel_rules import (
    clip,
    f32,
    greater,
    lesser,
    relit,
    rounded,
    shared,
)

ROBUST_PASSES = 4  # after one of least squares
HUBER = 1.5  # errors are clipped at this multiple of their last clipped mean
DEEP = 0.35  # the swing from which light counts as switching, not flickering
BIN_WIDTH = LOG_UNIT // 64
WORST_MATCH = 32  # levels; larger mismatches come from objects, not from shake
BLIND = 1e6  # a slack that no error passes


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
def shift_cost(costs: Any, row: int, column: int) -> int:
    total = 0
    for region in range(len(costs)):
        total += costs[region, row, column]
    return total


@shared
def at_rest(costs: Any) -> bool:
    """Tell whether staying put is clearly cheaper than a shift of one pixel in any direction."""
    shake = costs.shape[1] // 2
    still = shift_cost(costs, shake, shake)
    for k in range(9):
        if k != 4 and 8 * shift_cost(costs, shake + k // 3 - 1, shake + k % 3 - 1) < 9 * still:
            return False
    return True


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
    shaken = 4 * votes > len(costs) and not at_rest(costs)
    status[at.SHIFT] = row - shake if shaken else 0
    status[at.SHIFT + 1] = column - shake if shaken else 0


@shared
def cell_of(tile: int, lane: int, columns: int) -> Any:
    """Return the channel, row and column of a value in a tile. It may lie outside the grid."""
    across = (columns + TILE - 1) // TILE
    i = tile // across * TILE + lane // TILE % TILE
    return lane // (TILE * TILE), i, tile % across * TILE + lane % TILE


@shared
def log_of(level: Any, table: Any) -> Any:
    return np.int32(table[np.uint32(rounded(level * f32(at.MEAN_UNIT), 255 * at.MEAN_UNIT))])


@shared
def lane_of(c: int, i: int, j: int, columns: int) -> Any:
    """Return the tile and the lane of a cell's channel: the inverse of `cell_of`."""
    tile = (i >> 3) * ((columns + TILE - 1) >> 3) + (j >> 3)
    return np.uint64(tile), np.uint64((c * TILE + (i & 7)) * TILE + (j & 7))


@shared
def weigh_fit(cells: Any, c: int, i: int, j: int, sums: Any, sizes: Any) -> Any:
    """Return the share of a new fit to keep, and update the cell's misfit and doubt.

    ``sums`` holds the absolute sums over the window of the fit's change, its error and its clipped
    error. This is a Kalman step: under a passing object, the last fit runs on. Only a change that
    the terms could not have drawn from the error by chance overrides it.
    """
    held, terms, old_terms = sizes
    unit, freedom = f32(1) / f32(held * LOG_UNIT), f32(terms) / f32(held - terms)
    change, misfit, scatter = sums[0] * unit, sums[1] * unit, sums[2] * unit
    noise = freedom * misfit * scatter + f32(1e-9)
    doubt = (
        f32(2) * cells[at.DOUBT + c, i, j] + f32(1e-5)
        if old_terms
        else f32(0.04) / f32(terms * terms)
    )
    doubt = greater(doubt, change * change - f32(3) * freedom * misfit * misfit)
    share = doubt / (doubt + noise)
    cells[at.MISFIT + c, i, j], cells[at.DOUBT + c, i, j] = misfit, share * noise
    return share


@shared
def jitter_of(power: Any, energy: Any, left: Any, held: int, terms: int) -> Any:
    """Return the error of a least-squares fit to a light that switches, and 0 for all else.

    ``power`` is the fit's squared size; ``energy`` and ``left`` are the squared sums of the steps
    and of their errors. A switch between frames has harmonics that no few modes can hold.
    """
    explained = f32(2 * held) * left < f32(held - terms) * energy
    if not (terms >= 8 and explained and swing_of(power) > f32(DEEP)):
        return f32(0)
    return f32(math.sqrt(greater(left - f32(0.01) * energy, f32(0)) / f32(held * LOG_UNIT**2)))


@shared
def swing_of(power: Any) -> Any:
    """Return the amplitude in log units of terms whose squares sum to ``power``."""
    return f32(math.sqrt(power)) * f32(1 / LOG_UNIT)


@shared
def _largest(cells: Any, field: int, i: int, j: int) -> Any:
    """Return the largest of a field's three channels."""
    return greater(greater(cells[field, i, j], cells[field + 1, i, j]), cells[field + 2, i, j])


@shared
def review_cell(cells: Any, i: int, j: int) -> None:
    """After a fit, set a cell's slack, and learn afresh if a light began or ceased to vary."""
    swing, misfit = _largest(cells, at.SWING, i, j), _largest(cells, at.MISFIT, i, j)
    slack = f32(0)
    for a in range(max(i - 1, 0), min(i + 2, cells.shape[1])):
        for b in range(max(j - 1, 0), min(j + 2, cells.shape[2])):
            # Cells cannot follow the outline of a light, nor modes the jitter of a hard switch.
            other, its_misfit = _largest(cells, at.SWING, a, b), _largest(cells, at.MISFIT, a, b)
            outline = abs(other - swing) - f32(0.06) - f32(2) * (misfit + its_misfit)
            slack = greater(slack, greater(outline, f32(4) * _largest(cells, at.JITTER, a, b)))
    cells[at.SLACK, i, j], known = f32(500) * slack, cells[at.KNOWN, i, j]
    if greater(swing, known) > f32(2) * lesser(swing, known) + f32(0.06):
        # Under flicker a settled plate is near the mean already; under a switch it is not.
        young = cells[at.SUPPORT, i, j] < f32(20)
        cells[at.RENEW, i, j] = f32(young or greater(swing, known) > f32(DEEP))
        cells[at.KNOWN, i, j], cells[at.SUPPORT, i, j], cells[at.AGE, i, j] = swing, 0, 0
    else:
        cells[at.KNOWN, i, j] = known + f32(0.25) * (swing - known)


@shared
def observe_cell(cells: Any, window: Any, table: Any, slot: int, i: int, j: int) -> None:
    """Put the change of a cell's log means in a slot of the window."""
    logs, steps = window
    for c in range(3):
        tile, lane = lane_of(c, i, j, cells.shape[2])
        log = log_of(cells[at.MEAN + c, i, j], table)
        logs[tile, lane], steps[tile, slot, lane] = log, log - logs[tile, lane]


@shared
def clipped(step: Any) -> Any:
    return clip(np.int16(step), np.int16(-at.LARGEST_STEP), np.int16(at.LARGEST_STEP))


@shared
def light_cell(cells: Any, modes: Any, waves: Any, table: Any, i: int, j: int) -> int:
    """Forecast a cell's gains from the values ``waves`` of the terms, and set its brightness.

    Return the bin of that brightness over the plate's. The outer two bins take all beyond.
    """
    value = f32(0)
    for c in range(3):
        mean, gain = cells[at.MEAN + c, i, j], f32(1)
        if len(waves):
            tile, lane = lane_of(c, i, j, cells.shape[2])
            log = f32(0)
            for term in range(len(waves)):
                log += waves[term] * modes[tile, term, lane]
            gain = f32(math.exp(clip(log * f32(1 / LOG_UNIT), f32(-4), f32(4))))
            mean = relit(mean, f32(1) / gain)
        cells[at.GAIN + c, i, j] = gain
        value += mean * f32(1 / 3)
    cells[at.VALUE, i, j] = value
    cells[at.SOLID, i, j] = cells[at.SOLID + 1, i, j] = 0
    ratio = (
        0 if cells[at.RENEW, i, j] else log_of(value, table) - log_of(cells[at.LEVEL, i, j], table)
    )
    return clip((ratio + BIN_WIDTH // 2) // BIN_WIDTH + BINS // 2, 0, BINS - 1)


@shared
def set_exposure(counts: Any, total: int, covered: int, first: bool, status: Any) -> None:
    """Follow a change of light that most cells share, and restart if little else fits.

    ``counts`` is the histogram of `light_cell` over all ``total`` cells, of which the last mask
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
    status[at.EXPOSURE] = (
        f32(math.exp(f32(offset) * f32(BIN_WIDTH / LOG_UNIT))) if changed else f32(1)
    )
    fits = 5 * near > 2 * total and (changed or abs(offset) <= 8) and 10 * covered < 7 * total
    upset = f32(0) if fits else status[at.UPSET] + f32(1)
    restart = first or upset >= f32(3)
    clock = status[at.CLOCK] + f32(1)
    status[at.UPSET] = f32(0) if restart else upset
    status[at.CLOCK] = (
        f32(0) if restart else clock if clock < f32(at.YOUTH + at.TURNS) else f32(at.YOUTH)
    )


@shared
def slack_of(cells: Any, status: Any, i: int, j: int) -> Any:
    """Return the levels to add to a cell's thresholds. One about to be renewed sees nothing."""
    return (
        f32(BLIND) if status[at.CLOCK] == f32(0) or cells[at.RENEW, i, j] else cells[at.SLACK, i, j]
    )
