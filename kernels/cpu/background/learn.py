"""Taking a frame into the plate and its noise."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import pixel_rules as rules
from gramstream.kernels.background.cell_rules import frames_due, judge_cell, rates_of
from gramstream.kernels.background.layout import State
from gramstream.kernels.cpu.background.rows import bracket, mix, over_cell_rows, repeat, row_kernel
from gramstream.kernels.cpu.jit import kernel


@row_kernel
def _judge_row(images: Any, cells: Any, status: Any, parity: int, patience: Any, i: int) -> None:
    for j in range(cells.shape[2]):
        judge_cell(images, cells, status, parity, patience, max(i, 0), j)


@kernel
def _judge(
    images: Any, cells: Any, status: Any, parity: int, patience: Any, start: int, stop: int
) -> None:
    for i in range(start, stop):
        _judge_row(images, cells, status, parity, patience, i)


@row_kernel
def _learn_row(images: Any, y: int, ends: Any, weight: Any, exposure: Any, rates: Any) -> None:
    pixels, errors, plate, noise = images
    for c in range(3):
        for x in range(plate.shape[2]):
            gain, limit = mix(ends[0, c, x], ends[1, c, x], weight), rules.reach(noise[0, y, x])
            plate[c, y, x] = rules.learn_plate(
                plate[c, y, x], pixels[c, y, x], gain, exposure, limit, rates[0, x]
            )
    for c in range(3):
        for x in range(plate.shape[2]):
            noise[c, y, x] = rules.learn_noise(noise[c, y, x], errors[c, y, x], rates[1, x])


@row_kernel
def _renew_row(images: Any, y: int, ends: Any, weight: Any, chosen: Any, cell: int) -> None:
    pixels, _, plate, noise = images
    for j in range(len(chosen)):
        for x in range(j * cell, (j + 1) * cell if chosen[j] else 0):
            guess = rules.new_noise(pixels, y, x)
            for c in range(3):
                gain = mix(ends[0, c, x], ends[1, c, x], weight)
                plate[c, y, x], noise[c, y, x] = rules.new_plate(pixels[c, y, x], gain), guess


@kernel
def _learn(images: Any, cells: Any, status: Any, periodic: bool, start: int, stop: int) -> None:
    _, height, width = images[0].shape
    cell, exposure, weight = height // cells.shape[1], status[at.EXPOSURE], rules.f32(0)
    ends, gains = np.ones((2, 3, width), np.float32), cells[at.GAIN : at.GAIN + 3]
    rates, by_cell = np.empty((2, width), np.float32), np.empty((2, cells.shape[2]), np.float32)
    for i in range(start, stop):
        due, held, renewing = frames_due(status, i), np.int64(-1), False
        for j in range(cells.shape[2]):
            renewing |= cells[at.RENEW, i, j] != 0
        learning = due > 0 or exposure != 1
        if not (learning or renewing):
            continue
        for j in range(cells.shape[2]):
            by_cell[0, j], by_cell[1, j] = rates_of(cells, due, i, j)
        repeat(by_cell[0], rates[0])
        repeat(by_cell[1], rates[1])
        for y in range(i * cell, (i + 1) * cell):
            if periodic:
                held, weight = bracket(gains, y, cell, held, ends)
            if learning:
                _learn_row(images, y, ends, weight, exposure, rates)
            if renewing:
                _renew_row(images, y, ends, weight, cells[at.RENEW, i], cell)
        cells[at.RENEW, i] = 0


def learn(place: Any, state: State, parity: int, patience: Any, periodic: bool) -> None:
    """Judge every cell, then update or renew its pixels."""
    seen = state.pixels, state.plate, state.mask
    over_cell_rows(state, 5, _judge, seen, state.cells, state.status, parity, patience)
    images = state.pixels, state.errors, state.plate, state.noise
    over_cell_rows(state, 10, _learn, images, state.cells, state.status, periodic)
