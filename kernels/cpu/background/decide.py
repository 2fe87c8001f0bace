"""From evidence to a clean mask."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.cell_rules import CONTEXT, bar_of
from gramstream.kernels.background.layout import State
from gramstream.kernels.background.pixel_rules import BOX, CLOSING, f32, head_start
from gramstream.kernels.cpu.background.rows import bracket, mix, over_cell_rows, pool, row_kernel
from gramstream.kernels.cpu.jit import kernel

SIDE = 2 * CLOSING + 1


@kernel
def _set_bars(cells: Any) -> None:
    _, rows, columns = cells.shape
    sums = np.empty(columns + 2 * CONTEXT, np.float32)
    for i in range(rows):
        sums[:] = 0
        for a in range(i - CONTEXT, i + CONTEXT + 1):
            row = np.uint64(min(max(a, 0), rows - 1))
            for j in range(columns):
                sums[j + CONTEXT] += cells[at.EVIDENCE, row, j]
        for k in range(CONTEXT):
            sums[k], sums[-1 - k] = sums[CONTEXT], sums[-1 - CONTEXT]
        for j in range(columns):
            around = f32(0)
            for k in range(2 * CONTEXT + 1):
                around += sums[j + k]
            cells[at.BAR, i, j] = bar_of(around, cells[at.COVER, i, j])


@row_kernel
def _threshold_row(evidence: Any, y: int, sums: Any, bars: Any, weight: Any, ring: Any) -> bool:
    """Put row ``y`` of the rough mask in the ring, and tell whether any of it is set."""
    height, width = evidence.shape
    r, found = np.uint64(y % SIDE), np.uint8(0)
    for x in range(width):
        total = np.uint16(0)
        for k in range(-BOX, BOX + 1):
            total = np.uint16(total + evidence[np.uint64(min(max(y + k, 0), height - 1)), x])
        sums[x + BOX] = total
    for k in range(BOX):
        sums[k], sums[-1 - k] = sums[BOX], sums[-1 - BOX]
    for x in range(width):
        total = np.uint16(head_start(evidence[np.uint64(y), x]))
        for k in range(2 * BOX + 1):
            total = np.uint16(total + sums[x + k])
        bit = np.uint8(255 if f32(total) > mix(bars[0, 0, x], bars[1, 0, x], weight) else 0)
        ring[r, x + 2 * CLOSING] = bit
    for x in range(width):
        found = np.uint8(found | ring[r, x + 2 * CLOSING])
    return found != 0


@row_kernel
def _sweep(ring: Any, line: Any, out: Any, row: int) -> None:
    """Set a row of ``out`` to 255 where a square over the ``SIDE`` rows of ``ring`` is all 0."""
    for x in range(ring.shape[1]):
        bits = np.uint8(0)
        for k in range(SIDE):
            bits = np.uint8(bits | ring[k, x])
        line[x] = bits
    for x in range(out.shape[1]):
        bits = np.uint8(0)
        for k in range(SIDE):
            bits = np.uint8(bits | line[x + k])
        out[row, x] = ~bits


@kernel
def _decide(evidence: Any, cells: Any, mask: Any, start: int, stop: int) -> None:
    """Closing is two rounds of dilating and inverting, on a plane that is empty beyond its edge."""
    height, width = mask.shape
    cell, held, field = height // cells.shape[1], np.int64(-1), cells[at.BAR : at.BAR + 1]
    bars, sums = np.empty((2, 1, width), np.float32), np.empty(width + 2 * BOX, np.uint16)
    rough = np.zeros((SIDE, width + 4 * CLOSING), np.uint8)
    gaps = np.empty((SIDE, width + 2 * CLOSING), np.uint8)
    line, empty_rows = np.empty(rough.shape[1], np.uint8), SIDE
    for y in range(start * cell - 2 * CLOSING, stop * cell + 2 * CLOSING):
        empty_rows += 1
        if 0 <= y < height:
            held, weight = bracket(field, y, cell, held, bars)
            if _threshold_row(evidence, y, sums, bars, weight, rough):
                empty_rows = 0
        else:
            rough[y % SIDE] = 0
        if empty_rows >= SIDE:
            gaps[y % SIDE] = 255
        else:
            _sweep(rough, line, gaps, y % SIDE)
        if y - 2 * CLOSING >= start * cell:
            if empty_rows >= SIDE:
                mask[y - 2 * CLOSING] = 0
            else:
                _sweep(gaps, line, mask, y - 2 * CLOSING)
    for i in range(start, stop):
        pool(mask, i, f32(255), sums[:width], cells[at.COVER, i])


def decide(place: Any, state: State) -> None:
    """Set the mask, and the share of each cell that it covers."""
    _set_bars(state.cells)
    over_cell_rows(state, 10, _decide, state.evidence, state.cells, state.mask)
