"""The pass that forecasts every pixel, and weighs the frame's errors as evidence."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.cell_rules import frames_due
from gramstream.kernels.background.layout import State
from gramstream.kernels.background.light_rules import slack_of
from gramstream.kernels.background.pixel_rules import errors_at, rounded, weigh
from gramstream.kernels.background.shadow_rules import is_darkened, mark_solid, shadow_limit
from gramstream.kernels.cpu.background.rows import (
    bracket,
    mix,
    over_cell_rows,
    pool,
    repeat,
    row_kernel,
)
from gramstream.kernels.cpu.jit import inline, kernel


@row_kernel
def _static_row(pixels: Any, plate: Any, y: int, exposure: Any, rows: Any, r: int) -> None:
    """Put the `errors_at` of row ``y`` in ``rows[r]``, from its second column on."""
    for x in range(plate.shape[2]):
        errors = errors_at(pixels, plate, y, x, (exposure, exposure, exposure))
        rows[r, 0, x + 1], rows[r, 1, x + 1], rows[r, 2, x + 1] = errors


@row_kernel
def _periodic_row(pixels: Any, plate: Any, y: int, light: Any, rows: Any, r: int) -> None:
    """Like `_static_row`, with gains between two stretched rows of cells."""
    ends, weight, exposure = light
    for x in range(plate.shape[2]):
        gains = (
            exposure * mix(ends[0, 0, x], ends[1, 0, x], weight),
            exposure * mix(ends[0, 1, x], ends[1, 1, x], weight),
            exposure * mix(ends[0, 2, x], ends[1, 2, x], weight),
        )
        errors = errors_at(pixels, plate, y, x, gains)
        rows[r, 0, x + 1], rows[r, 1, x + 1], rows[r, 2, x + 1] = errors


@inline
def _edge(rows: Any, three: Any, x: int) -> Any:
    above, r, below = three
    return abs(rows[r, 0, x + 2] - rows[r, 0, x]) + abs(
        rows[below, 0, x + 1] - rows[above, 0, x + 1]
    )


@row_kernel
def _weigh_row(rows: Any, three: Any, y: int, noise: Any, terms: Any, scale: Any, out: Any) -> None:
    """Set the evidence of row ``y`` from the errors of the ``three`` rows around it.

    The two rows of ``terms`` hold each pixel's slack and its limit for shadows.
    """
    r = three[1]
    for x in range(terms.shape[1]):
        errors = rows[r, 0, x + 1], rows[r, 1, x + 1], rows[r, 2, x + 1]
        usual = noise[0, y, x], noise[1, y, x], noise[2, y, x]
        out[y, x] = weigh(errors, _edge(rows, three, x), usual, terms[0, x], (scale, terms[1, x]))


@row_kernel
def _keep_errors(rows: Any, three: Any, y: int, errors: Any) -> None:
    for x in range(errors.shape[2]):
        errors[0, y, x] = rounded(abs(rows[three[1], 0, x + 1]), 255)
        errors[1, y, x] = rounded(rows[three[1], 1, x + 1], 255)
        errors[2, y, x] = rounded(_edge(rows, three, x), 255)


@kernel
def _compare(
    images: Any, cells: Any, status: Any, tests: Any, periodic: bool, start: int, stop: int
) -> None:
    pixels, plate, noise, errors, evidence = images
    height, width = evidence.shape
    cell, exposure, held = height // cells.shape[1], status[at.EXPOSURE], np.int64(-1)
    rows, ends = np.empty((3, 3, width + 2), np.float32), np.empty((2, 3, width), np.float32)
    terms, by_cell = np.empty((2, width), np.float32), np.empty((2, cells.shape[2]), np.float32)
    sums, gains = np.empty(width, np.uint16), cells[at.GAIN : at.GAIN + 3]
    for ahead in range(start * cell - 1, stop * cell + 1):
        y, r = min(max(ahead, 0), height - 1), ahead % 3
        if periodic:
            held, weight = bracket(gains, y, cell, held, ends)
            _periodic_row(pixels, plate, y, (ends, weight, exposure), rows, r)
        else:
            _static_row(pixels, plate, y, exposure, rows, r)
        rows[r, 0, 0], rows[r, 0, -1] = rows[r, 0, 1], rows[r, 0, -2]
        y = ahead - 1
        if y < start * cell:
            continue
        i, three = y // cell, ((y - 1) % 3, y % 3, r)
        if y % cell == 0:
            for j in range(cells.shape[2]):
                by_cell[0, j] = slack_of(cells, status, i, j)
                by_cell[1, j] = shadow_limit(cells, tests[1], i, j)
            repeat(by_cell[0], terms[0])
            repeat(by_cell[1], terms[1])
        _weigh_row(rows, three, y, noise, terms, tests[0], evidence)
        if frames_due(status, i):
            _keep_errors(rows, three, y, errors)
        if ahead % cell == 0:
            pool(evidence, i, np.float32(255), sums, cells[at.EVIDENCE, i])


@row_kernel
def _mark_line(images: Any, cells: Any, exposure: Any, line: int) -> None:
    mark_solid(images, cells, exposure, line)


@kernel
def _mark(images: Any, cells: Any, status: Any) -> None:
    """Mark the solid runs. Most lines of cells have no darkened one, and are skipped."""
    (_, rows, columns), exposure = cells.shape, status[at.EXPOSURE]
    lines = np.zeros(rows + columns, np.uint8)
    upright = lines[rows:]
    for i in range(rows):
        found = np.uint8(0)
        for j in range(columns):
            darkened = np.uint8(is_darkened(cells, exposure, i, j))
            found, upright[j] = np.uint8(found | darkened), upright[j] | darkened
        lines[i] = found
    for line in range(len(lines)):
        if lines[line]:
            _mark_line(images, cells, exposure, line)


def compare(place: Any, state: State, tests: tuple[Any, Any], periodic: bool) -> None:
    """Set the errors, the evidence and its mean in each cell."""
    images = state.pixels, state.plate, state.noise, state.errors, state.evidence
    if tests[1] < 1:
        _mark(images[:2], state.cells, state.status)
    over_cell_rows(state, 30, _compare, images, state.cells, state.status, tests, periodic)
