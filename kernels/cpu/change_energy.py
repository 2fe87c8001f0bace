"""Energies of filters in time and space, by cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.threads import map_spans


@inline
def _mirror(i: int, size: int) -> int:
    return min(abs(i), 2 * size - 2 - i)


@inline
def _add_in_time(y0: Any, y1: Any, y2: Any, y3: Any, y4: Any, sums: Any) -> None:
    for k, past in enumerate((y1, y2, y3, y4)):
        total = sums[k]
        for x in range(len(total)):
            total[x] += abs(y0[x] - past[x])
    bend, zigzag = sums[4], sums[5]
    for x in range(len(bend)):
        bend[x] += abs((y0[x] - y1[x]) - (y1[x] - y2[x]))
    for x in range(len(zigzag)):
        zigzag[x] += abs((y0[x] - y1[x]) + (y2[x] - y3[x]))


@inline
def _add_in_space(a: Any, b: Any, c: Any, d: Any, e: Any, first: Any, second: Any) -> None:
    """Add the smaller one-sided differences at ``c``, of five lines in order."""
    for x in range(len(first)):
        first[x] += min(abs(c[x] - b[x]), abs(c[x] - d[x]))
    for x in range(len(second)):
        second[x] += min(abs(c[x] - b[x] - b[x] + a[x]), abs(c[x] - d[x] - d[x] + e[x]))


@kernel
def _change_energy(ring: Any, slots: Any, cell: int, start: int, stop: int, out: Any) -> None:
    """Work on one row of cells at a time, whose changes and column sums stay in cache."""
    height, width = ring.shape[1:]
    s0, s1, s2, s3, s4 = slots
    change = np.empty((cell + 4, width + 4), np.float32)
    sums = np.empty((len(out), width), np.float32)
    for i in range(start, stop):
        rows = min(cell, height - i * cell)
        for r in range(rows + 4):
            y = _mirror(i * cell + r - 2, height)
            line, now, before = change[r, 2:], ring[s0, y], ring[s1, y]
            for x in range(width):
                line[x] = now[x] - before[x]
            for x in (-2, -1, width, width + 1):
                change[r, x + 2] = line[_mirror(x, width)]
        sums[:] = 0
        for r in range(rows):
            y = i * cell + r
            _add_in_time(ring[s0, y], ring[s1, y], ring[s2, y], ring[s3, y], ring[s4, y], sums)
            d = change[r + 2]
            _add_in_space(d[0:], d[1:], d[2:], d[3:], d[4:], sums[6], sums[8])
            above, below = (
                (change[r, 2:], change[r + 1, 2:]),
                (change[r + 3, 2:], change[r + 4, 2:]),
            )
            _add_in_space(above[0], above[1], d[2:], below[0], below[1], sums[7], sums[9])
        for k in range(len(out)):
            for j in range(out.shape[2]):
                columns = min(cell, width - j * cell)
                total = np.float32(0)
                for x in range(columns):
                    total += sums[k, np.uintp(j * cell + x)]
                out[k, i, j] = total / np.float32(rows * columns)


def change_energy(ring: np.ndarray, slots: tuple[int, ...], cell: int, out: np.ndarray) -> None:
    """Do `gramstream.kernels.textures.change_energy`; ``slots`` go from the newest frame back."""
    map_spans(
        lambda start, stop: _change_energy(ring, slots, cell, start, stop, out),
        out.shape[1],
        2 * ring.nbytes,
    )
