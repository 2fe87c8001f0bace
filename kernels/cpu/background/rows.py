"""Moving between a row of cells and rows of pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from gramstream.kernels.background.pixel_rules import between, f32
from gramstream.kernels.cpu.jit import inline
from gramstream.kernels.threads import map_spans


def row_kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop that kernels call. It allocates nothing, and so counts no references.

    Those counts are atomic and shared among threads, and the rule for one cell would take a dozen.
    """
    options = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz"}, "_nrt": False}
    return numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)


def over_cell_rows(state: Any, work: int, function: Any, *args: Any) -> list[Any]:
    """Return ``function(*args, start, stop)`` for spans of cell rows, at ``work`` steps a pixel."""
    rows, work = state.cells.shape[1], work * state.mask.size // 2
    # Results do not depend on these spans, and each one costs a halo and a wait for the GIL.
    most = min(2 * numba.config.NUMBA_NUM_THREADS, -(-rows // 4))
    return map_spans(lambda *span: function(*args, *span), rows, work, most=most)


@row_kernel
def stretch(values: Any, out: Any) -> None:
    """Interpolate a row of cells to a row of pixels, linearly between the cells' centres."""
    cell = len(out) // len(values)
    half, per_pixel = cell // 2, f32(1) / f32(cell)
    out[:half], out[len(out) - half :] = values[0], values[-1]
    for part in range(0, cell, 4):
        offset = half + part
        for j in range(len(values) - 1):
            slope = (values[j + 1] - values[j]) * per_pixel
            for k in range(4):
                out[np.uint64(offset + j * cell + k)] = values[j] + slope * (
                    f32(part + k) + f32(0.5)
                )


@row_kernel
def repeat(values: Any, out: Any) -> None:
    """Give each pixel of a row its cell's value."""
    cell = len(out) // len(values)
    for part in range(0, cell, 4):
        for j in range(len(values)):
            value = values[j]
            for k in range(4):
                out[np.uint64(part + j * cell + k)] = value


@row_kernel
def bracket(fields: Any, y: int, cell: int, held: int, ends: Any) -> Any:
    """Stretch the cell rows above and below pixel row ``y`` into ``ends``, ``(2, fields, W)``.

    Rows come in order. ``held`` is the upper row in ``ends``, at first -1. Return the new one, and
    the lower one's weight.
    """
    upper, lower, weight = between(y, f32(1) / f32(cell), fields.shape[1])
    if upper != held:
        for field in range(len(fields)):
            if held < 0:
                stretch(fields[field, upper], ends[0, field])
            else:
                for x in range(ends.shape[2]):
                    ends[0, field, x] = ends[1, field, x]
            stretch(fields[field, lower], ends[1, field])
    return np.int64(upper), weight


@inline
def mix(upper: Any, lower: Any, weight: Any) -> Any:
    return upper + weight * (lower - upper)


@row_kernel
def pool(plane: Any, i: int, unit: Any, sums: Any, out: Any) -> None:
    """Set ``out`` to the means of cell row ``i`` of a uint8 plane, over ``unit``.

    ``sums`` is uint16 scratch, as long as a row.
    """
    cell = len(sums) // len(out)
    for x in range(len(sums)):
        sums[x] = 0
    for top in range(i * cell, (i + 1) * cell, 4):
        y = np.uint64(top)
        for x in range(len(sums)):
            total = sums[x]
            for k in range(4):
                total = np.uint16(total + plane[y + np.uint64(k), x])
            sums[x] = total
    for j in range(len(out)):
        out[j] = 0
    for part in range(0, cell, 4):
        for j in range(len(out)):
            quad = np.int32(0)
            for k in range(4):
                quad = np.int32(quad + sums[np.uint64(part + j * cell + k)])
            out[j] += f32(quad)
    for j in range(len(out)):
        out[j] /= unit * f32(cell * cell)
