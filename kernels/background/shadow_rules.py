"""What tells a plain dark object from a shadow.

A shadow fades out, keeps the texture under it, or borders on what casts it. An area that is even,
and ends at once in unchanged background on all sides, is an object.
"""

from __future__ import annotations

from typing import Any

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.pixel_rules import (
    clip,
    f32,
    forecast,
    greater,
    lesser,
    relit,
    shared,
)

DARKENED = 0.92  # a cell below this share of its plate's brightness holds a shadow or an object
EVEN = 0.04  # the share by which the brightness of an even area's cells may differ
TEXTURED = 0.9  # the ratio of darkest to brightest below which the plate is not even
SHARP = 0.8  # the share of its whole step that an object's outline makes within two pixels
UNCHANGED = 0.3  # the share of that step that may remain outside


@shared
def is_darkened(cells: Any, exposure: Any, i: int, j: int) -> Any:
    return cells[at.VALUE, i, j] < relit(cells[at.LEVEL, i, j], f32(DARKENED) * exposure)


@shared
def _change(images: Any, gain: Any, line: Any, along: int) -> Any:
    """Return the change of brightness at a pixel in the middle of a line of cells."""
    (pixels, plate), (upright, middle) = images, line
    along = clip(along, 0, pixels.shape[1 if upright else 2] - 1)
    y, x = (along, middle) if upright else (middle, along)
    total = f32(0)
    for c in range(3):
        total += f32(pixels[c, y, x]) - forecast(plate[c, y, x], gain)
    return total


@shared
def _ends_sharply(images: Any, gain: Any, line: Any, last: int, cell: int, way: int) -> bool:
    """Tell whether a change ends at once, within a cell of the pixel ``last``, going ``way``."""
    before = here = _change(images, gain, line, last - way)
    inside, outside = before, _change(images, gain, line, last + way * (cell + 2))
    if abs(outside) >= f32(UNCHANGED) * abs(inside):
        return False
    steepest = f32(0)
    for k in range(cell + 2):
        after = _change(images, gain, line, last + way * k)
        steepest, before, here = greater(steepest, abs(after - before)), here, after
    return steepest > f32(SHARP) * abs(inside - outside)


@shared
def _is_solid(images: Any, cells: Any, exposure: Any, upright: bool, index: int, run: Any) -> bool:
    """Tell whether an even run of cells hides texture or has sharp ends."""
    (start, stop), cell = run, images[0].shape[1] // cells.shape[1]
    darkest, brightest, gain = f32(512), f32(0), f32(0)
    for k in range(start, stop):
        i, j = (k, index) if upright else (index, k)
        level, gain = cells[at.LEVEL, i, j], exposure * cells[at.GAIN + 1, i, j]
        darkest, brightest = lesser(darkest, level), greater(brightest, level)
    if stop - start > 2 and darkest < f32(TEXTURED) * brightest:
        return True
    line, length = (upright, index * cell + cell // 2), cells.shape[1 if upright else 2]
    return (start == 0 or _ends_sharply(images, gain, line, start * cell, cell, -1)) and (
        stop == length or _ends_sharply(images, gain, line, stop * cell - 1, cell, 1)
    )


@shared
def mark_solid(images: Any, cells: Any, exposure: Any, number: int) -> None:
    """Mark the solid runs of a line of cells, with a rim. Columns are numbered after rows."""
    _, rows, columns = cells.shape
    upright, start, first = number >= rows, 0, f32(-1)
    index, length, lines = (number - rows, rows, columns) if upright else (number, columns, rows)
    darkened = False
    for k in range(length + 1):
        i, j = (min(k, rows - 1), index) if upright else (index, min(k, columns - 1))
        value = cells[at.VALUE, i, j]
        if k == length or abs(value - first) > f32(EVEN) * first:
            if darkened and _is_solid(images, cells, exposure, upright, index, (start, k)):
                for a in range(max(start - 1, 0), min(k + 1, length)):
                    for b in range(max(index - 1, 0), min(index + 2, lines)):
                        cells[(at.SOLID + 1, a, b) if upright else (at.SOLID, b, a)] = 1
            start, first, darkened = k, value, False
        darkened |= is_darkened(cells, exposure, i, j)


@shared
def shadow_limit(cells: Any, shadow: Any, i: int, j: int) -> Any:
    """Return the most evidence that darkening can give in a cell: ``shadow``, or 1 in an object."""
    return f32(1) if cells[at.SOLID, i, j] * cells[at.SOLID + 1, i, j] > f32(0) else shadow
