"""What one cell asks of its pixels: how much evidence they need, and how fast they learn."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.pixel_rules import (
    BOX,
    f32,
    forecast,
    lesser,
    relit,
    shared,
)

MEMORY = 50  # frames that a settled plate and its noise average over
SETTLED = 6  # frames without motion before a hidden cell can be a ghost
MOTION = 5  # levels by which a cell's brightness has to change to count as motion
FULL_SUPPORT = 600  # frames after which a plate gains no more authority
CONTEXT = 2  # radius in cells of the evidence that lowers a pixel's bar


@shared
def bar_of(around: Any, cover: Any) -> Any:
    """Return the summed evidence that a box of pixels needs to be foreground.

    It is less amid the summed mean evidence ``around`` of nearby cells, and under the last mask.
    """
    share = f32(0.6) - f32(0.3 / (2 * CONTEXT + 1) ** 2) * around - f32(0.1) * cover
    return share * f32(255 * (2 * BOX + 1) ** 2 / 0.7)


@shared
def frames_due(status: Any, i: int) -> int:
    """Return how many frames' worth row ``i`` of the cells learns now; 0 if it is not its turn."""
    clock = np.int32(status[at.CLOCK])
    return 1 if clock < at.YOUTH else at.TURNS if (clock + i) & (at.TURNS - 1) == 0 else 0


@shared
def rates_of(cells: Any, due: int, i: int, j: int) -> Any:
    """Return the learning rates of a cell's plate and noise: a running mean, that later forgets."""
    frames = f32(0 if cells[at.COVER, i, j] > f32(0) else due)
    plate = lesser(cells[at.SUPPORT, i, j] + f32(max(due, 1)), f32(MEMORY))
    return frames / plate, frames / lesser(cells[at.AGE, i, j] + f32(3 + max(due, 1)), f32(MEMORY))


@shared
def _votes(images: Any, cells: Any, exposure: Any, i: int, j: int) -> Any:
    """Return the sum and the weight of a cell's votes for being a ghost.

    Eight pairs of pixels span the cell's middle row and column. A pair that crosses the mask's
    outline votes for a ghost if the plate has the edge, and against if the frame has it. A cell
    that is brighter or darker but has kept its texture is only lit differently.
    """
    pixels, plate, mask = images
    cell = mask.shape[0] // cells.shape[1]
    half, total, weight, agreement, energy = cell // 2, f32(0), f32(0), f32(0), f32(0)
    lit = (cells[at.VALUE, i, j] + f32(at.PEDESTAL)) / (cells[at.LEVEL, i, j] + f32(at.PEDESTAL))
    for pair in range(8):
        along = pair // 2 * (cell // 4) - half
        y, x = i * cell + (along if pair % 2 else half), j * cell + (half if pair % 2 else along)
        v, u = (y + cell, x) if pair % 2 else (y, x + cell)
        if y < 0 or x < 0 or v >= mask.shape[0] or u >= mask.shape[1]:
            continue
        in_frame = in_plate = f32(0)
        for c in range(3):
            gain = cells[at.GAIN + c, i, j] * exposure
            seen = f32(pixels[c, y, x]) - f32(pixels[c, v, u])
            expected = forecast(plate[c, y, x], gain) - forecast(plate[c, v, u], gain)
            in_frame += abs(seen)
            in_plate += abs(expected)
            agreement += f32(2) * seen * expected * lit
            energy += seen * seen + expected * expected * lit * lit
        if mask[y, x] != mask[v, u]:
            total += f32(0.25) * (in_plate - in_frame) / (in_plate + in_frame + f32(20))
            weight += f32(0.25)
    if (
        weight == f32(0)
        and abs(lit - f32(1)) > f32(0.15)
        and agreement > f32(0.9) * energy + f32(50)
    ):
        return f32(1), f32(1)
    return total, weight


@shared
def _ghost_score(images: Any, cells: Any, exposure: Any, last: int, i: int, j: int) -> Any:
    """Return the mean of a cell's votes and its hidden neighbours' last scores.

    Frame by frame, this spreads the outline's verdict through a region without a flood fill.
    """
    total, weight = _votes(images, cells, exposure, i, j)
    for a in range(max(i - 1, 0), min(i + 2, cells.shape[1])):
        for b in range(max(j - 1, 0), min(j + 2, cells.shape[2])):
            if cells[at.COVER, a, b] > f32(0):
                total += cells[last, a, b]
                weight += f32(1.002)
    return total / weight


@shared
def judge_cell(
    images: Any, cells: Any, status: Any, parity: int, patience: Any, i: int, j: int
) -> None:
    """Count a cell's frame, and mark it for renewal if what it hides is not coming back."""
    exposure, value = status[at.EXPOSURE], cells[at.VALUE, i, j]
    level, anchor = relit(cells[at.LEVEL, i, j], exposure), relit(cells[at.ANCHOR, i, j], exposure)
    support, still, hidden, ghost = cells[at.SUPPORT, i, j], f32(0), f32(0), f32(0)
    if abs(value - anchor) > f32(MOTION) + cells[at.SLACK, i, j]:
        anchor = value
    else:
        still = cells[at.STILL, i, j] + f32(1)
    cells[at.LEVEL, i, j] = level
    cells[at.AGE, i, j] += f32(1)
    renew = status[at.CLOCK] == f32(0) or cells[at.RENEW, i, j] > f32(0)
    if renew:
        support = cells[at.AGE, i, j] = f32(0)
    elif cells[at.COVER, i, j] > f32(0):
        hidden = cells[at.HIDDEN, i, j] + f32(1)
        ghost = _ghost_score(images, cells, exposure, at.GHOST + 1 - parity, i, j)
        # The longer a cell has been at rest beside the time its plate was seen, the less it takes.
        rest = lesser(still, hidden)
        needed = f32(0.35) - f32(0.4) * lesser(rest / (support + f32(10)), f32(1))
        renew = hidden > patience or (rest >= f32(SETTLED) and ghost > needed)
        support = rest if renew else support
    else:
        support += f32(1)
    cells[at.SUPPORT, i, j] = lesser(support, f32(FULL_SUPPORT))
    rate = f32(1) if renew else rates_of(cells, frames_due(status, i), i, j)[0]
    cells[at.LEVEL, i, j] = level + rate * (value - level)
    cells[at.ANCHOR, i, j], cells[at.STILL, i, j], cells[at.HIDDEN, i, j] = anchor, still, hidden
    cells[at.GHOST + parity, i, j], cells[at.RENEW, i, j] = ghost, f32(renew)
