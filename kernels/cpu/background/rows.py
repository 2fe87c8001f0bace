"""Moving between a row of cells and rows of pixels."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background.pixel_rules import between, f32
from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.threads import map_spans


def over_cell_rows(state: Any, work: int, function: Any, *args: Any) -> None:
    """Call ``function(*args, start, stop)`` on spans of cell rows, at ``work`` bytes a pixel."""
    rows = state.cells.shape[1]
    map_spans(lambda *span: function(*args, *span), rows, work * state.mask.size // 2, align=8)


@kernel
def stretch(values: Any, out: Any) -> None:
    """Interpolate a row of cells to a row of pixels, linearly between the cells' centres."""
    cell = len(out) // len(values)
    half = cell // 2
    out[:half], out[len(out) - half :] = values[0], values[-1]
    inner = out[half:]
    for j in range(len(values) - 1):
        slope = (values[j + 1] - values[j]) / f32(cell)
        for part in range(cell // 4):
            first = values[j] + slope * (f32(4 * part) + f32(0.5))
            for k in range(4):
                inner[np.uint64(j * cell + 4 * part + k)] = first + slope * f32(k)


@inline
def fill_cell(out: Any, j: int, cell: int, value: Any) -> None:
    """Give the pixels of cell ``j`` in a row one value."""
    for part in range(cell // 4):
        for k in range(4):
            out[np.uint64(j * cell + 4 * part + k)] = value


@kernel
def bracket(fields: Any, y: int, cell: int, held: int, ends: Any) -> Any:
    """Stretch the cell rows above and below pixel row ``y`` into ``ends``, ``(2, fields, W)``.

    ``held`` is the upper row that ``ends`` has now. Return the new one, and the lower's weight.
    """
    upper, lower, weight = between(y, f32(1) / f32(cell), fields.shape[1])
    if upper != held:
        for field in range(len(fields)):
            stretch(fields[field, upper], ends[0, field])
            stretch(fields[field, lower], ends[1, field])
    return np.int64(upper), weight


@inline
def mix(upper: Any, lower: Any, weight: Any) -> Any:
    return upper + weight * (lower - upper)


@kernel
def pool(plane: Any, i: int, unit: int, sums: Any, out: Any) -> None:
    """Set ``out`` to the means of cell row ``i`` of a uint8 plane, over ``unit``."""
    cell = plane.shape[1] // len(out)
    sums[:] = 0
    for y in range(i * cell, (i + 1) * cell):
        row = plane[y]
        for x in range(len(row)):
            sums[x] += row[x]
    for j in range(len(out)):
        total = 0
        for part in range(cell // 4):
            for k in range(4):
                total += sums[np.uint64(j * cell + 4 * part + k)]
        out[j] = f32(total) / f32(unit * cell * cell)
