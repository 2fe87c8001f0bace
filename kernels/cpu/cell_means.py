"""Means over the cells of frames."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.threads import map_spans


@inline
def _add_across(sums: Any, wide: int, scale: float, out: Any) -> None:
    for j in range(len(sums) // wide):
        total = np.float32(0)
        for x in range(wide):
            total += sums[np.uintp(j * wide + x)]
        out[j] = total * np.float32(scale)


@kernel
def _cell_means(frames: Any, high: int, wide: int, start: int, stop: int, out: Any) -> None:
    """Add a row of cells downwards in whole rows, which vectorises, and then across."""
    height, width = frames.shape[1:]
    sums = np.empty(width, np.float32)
    for index in range(start, stop):
        t, i = divmod(index, out.shape[1])
        rows = min(high, height - i * high)
        sums[:] = 0
        for y in range(i * high, i * high + rows):
            row = frames[t, y]
            for x in range(width):
                sums[x] += np.float32(row[x])
        scale = 1 / (rows * wide)
        # Constant widths unroll; these are grey and colour at full and half size.
        if wide == 1:
            _add_across(sums, 1, scale, out[t, i])
        elif wide == 2:
            _add_across(sums, 2, scale, out[t, i])
        elif wide == 3:
            _add_across(sums, 3, scale, out[t, i])
        elif wide == 6:
            _add_across(sums, 6, scale, out[t, i])
        else:
            _add_across(sums, wide, scale, out[t, i])
        rest = width % wide
        if rest:
            total = np.float32(0)
            for x in range(width - rest, width):
                total += sums[x]
            out[t, i, -1] = total / (rows * rest)


def cell_means(frames: np.ndarray, high: int, wide: int, out: np.ndarray) -> None:
    """Do `gramstream.kernels.textures.cell_means`, for cells of ``high`` by ``wide`` values."""
    map_spans(
        lambda start, stop: _cell_means(frames, high, wide, start, stop, out),
        len(out) * out.shape[1],
        frames.size / 2,
    )
