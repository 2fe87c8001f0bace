"""The pass that forecasts every pixel, and weighs the frame's errors as evidence."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.layout import State
from gramstream.kernels.background.light_rules import slack_of
from gramstream.kernels.background.pixel_rules import (
    f32,
    forecast,
    rounded,
    weigh_colour,
    weigh_edge,
)
from gramstream.kernels.cpu.background.rows import bracket, fill_cell, mix, over_cell_rows, pool
from gramstream.kernels.cpu.jit import kernel


@kernel
def _colour_row(images: Any, y: int, light: Any, slack: Any, tests: Any, out: Any) -> None:
    """Set ``out`` to the change, tint and evidence of row ``y``, from its second column on."""
    pixels, plate, noise = images
    ends, weight, exposure = light
    change, tint, evidence = out[0, 1:], out[1, 1:], out[2, 1:]
    for x in range(len(slack)):
        seen = f32(pixels[0, y, x]), f32(pixels[1, y, x]), f32(pixels[2, y, x])
        expected = (
            forecast(plate[0, y, x], exposure * mix(ends[0, 0, x], ends[1, 0, x], weight)),
            forecast(plate[1, y, x], exposure * mix(ends[0, 1, x], ends[1, 1, x], weight)),
            forecast(plate[2, y, x], exposure * mix(ends[0, 2, x], ends[1, 2, x], weight)),
        )
        usual = noise[0, y, x], noise[1, y, x]
        change[x], tint[x], evidence[x] = weigh_colour(seen, expected, usual, slack[x], tests)
    out[0, 0], out[0, -1] = out[0, 1], out[0, -2]


@kernel
def _edge_row(rows: Any, y: int, noise: Any, slack: Any, tests: Any, errors: Any, out: Any) -> None:
    """Finish row ``y`` from the results of `_colour_row` for the rows above, at and below it."""
    above, below, left, right = rows[0][0, 1:], rows[2][0, 1:], rows[1][0], rows[1][0, 2:]
    change, tint, evidence = rows[1][0, 1:], rows[1][1, 1:], rows[1][2, 1:]
    edges, changes, tints = errors[2, y], errors[0, y], errors[1, y]
    for x in range(len(slack)):
        edge = abs(right[x] - left[x]) + abs(below[x] - above[x])
        out[x] = weigh_edge(evidence[x], edge, (noise[0, y, x], noise[2, y, x]), slack[x], tests)
        edges[x] = rounded(edge, 255)
    for x in range(len(slack)):
        changes[x], tints[x] = rounded(abs(change[x]), 255), rounded(tint[x], 255)


@kernel
def _compare(
    images: Any,
    cells: Any,
    status: Any,
    tests: Any,
    periodic: bool,
    out: Any,
    start: int,
    stop: int,
) -> None:
    errors, evidence = out
    height, width = evidence.shape
    cell = height // cells.shape[1]
    rows, slacks = np.empty((3, 3, width + 2), np.float32), np.empty((2, width), np.float32)
    ends, held, weight = np.ones((2, 3, width), np.float32), -1, f32(0)
    sums, first, last = np.empty(width, np.int32), start * cell, stop * cell
    for ahead in range(first - 1, last + 1):
        y = min(max(ahead, 0), height - 1)
        i = y // cell
        if y % cell == 0 or ahead == first - 1:
            slack = slacks[i % 2]
            for j in range(cells.shape[2]):
                fill_cell(slack, j, cell, slack_of(cells, status, i, j))
        if periodic:
            held, weight = bracket(cells[at.GAIN : at.GAIN + 3], y, cell, held, ends)
        light = ends, weight, status[at.EXPOSURE]
        _colour_row(images, y, light, slacks[i % 2], tests, rows[ahead % 3])
        y = ahead - 1
        if y >= first:
            i, three = y // cell, (rows[(y - 1) % 3], rows[y % 3], rows[ahead % 3])
            _edge_row(three, y, images[2], slacks[i % 2], tests, errors, evidence[y])
            if ahead % cell == 0:
                pool(evidence, i, 255, sums, cells[at.EVIDENCE, i])


def compare(place: Any, state: State, tests: tuple[Any, Any], periodic: bool) -> None:
    """Set the errors, the evidence and its mean in each cell."""
    images, out = (state.pixels, state.plate, state.noise), (state.errors, state.evidence)
    over_cell_rows(state, 56, _compare, images, state.cells, state.status, tests, periodic, out)
