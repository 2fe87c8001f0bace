"""Labels for pixels from scores for cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.threads import map_spans


@inline
def _best(line: Any, left: int, right: int, part: float) -> int:
    best, top = 0, -np.inf
    for k in range(len(line)):
        score = line[k, left] + part * (line[k, right] - line[k, left])
        if score > top:
            best, top = k, score
    return best


@kernel
def _paint_labels(table: Any, cell: int, start: int, stop: int, out: Any) -> None:
    """Fill whole runs: a label that leads at two neighbouring centres leads between them."""
    count, rows, columns = len(table), table.shape[1] - 1, table.shape[2]
    line = np.empty((count, columns), np.float32)
    for y in range(start, stop):
        position = min(max((y + 0.5) / cell - 0.5, 0.0), rows - 1.0)
        i = int(position)
        down = np.float32(position - i)
        for k in range(count):
            upper, lower = table[k, i], table[k, min(i + 1, rows - 1)]
            for j in range(columns):
                line[k, j] = upper[j] + down * (lower[j] - upper[j])
        row, leader, filled = out[y], _best(line, 0, 0, 0.0), 0
        for j in range(1, columns + 1):
            following = _best(line, j, j, 0.0) if j < columns else -1
            if following != leader:
                centre = (j - 1) * cell + cell // 2 if j < columns else len(row)
                row[filled:centre] = np.int32(table[leader, rows, 0])
                filled, leader = min(centre + cell, len(row)), following
                for x in range(centre, filled):
                    best = _best(line, j - 1, j, (x + 0.5) / cell + 0.5 - j)
                    row[x] = np.int32(table[best, rows, 0])


def paint_labels(table: np.ndarray, cell: int, out: np.ndarray) -> None:
    """Do `gramstream.kernels.textures.paint_labels`; ``table[k, -1]`` holds label ``k``."""
    map_spans(
        lambda start, stop: _paint_labels(table, cell, start, stop, out), len(out), out.nbytes
    )


@kernel
def tint(grey: Any, labels: Any, table: Any) -> Any:
    """Return the picture ``table[labels % len(table), grey]``."""
    out = np.empty((*grey.shape, 3), np.uint8)
    for y in range(len(grey)):
        label, row = 0, np.uintp(0)
        for x in range(grey.shape[1]):
            if labels[y, x] != label:
                label, row = labels[y, x], np.uintp(labels[y, x] % len(table))
            for c in range(3):
                out[y, x, c] = table[row, grey[y, x], c]
    return out
