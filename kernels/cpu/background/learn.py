"""Taking a frame into the plate and its noise."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import pixel_rules as rules
from gramstream.kernels.background.cell_rules import judge_cell, rates_of
from gramstream.kernels.background.layout import State
from gramstream.kernels.cpu.background.rows import bracket, fill_cell, mix, over_cell_rows
from gramstream.kernels.cpu.jit import kernel


@kernel
def _judge(images: Any, cells: Any, status: Any, parity: int, patience: Any) -> None:
    for i in range(cells.shape[1]):
        for j in range(cells.shape[2]):
            judge_cell(images, cells, status, parity, patience, i, j)


@kernel
def _learn_row(images: Any, y: int, light: Any, rates: Any) -> None:
    pixels, errors, plate, noise = images
    ends, weight, exposure = light
    for c in range(3):
        stored, seen, usual = plate[c, y], pixels[c, y], noise[0, y]
        upper, lower, rate = ends[0, c], ends[1, c], rates[0]
        for x in range(len(stored)):
            gain, limit = mix(upper[x], lower[x], weight), rules.reach(usual[x])
            stored[x] = rules.learn_plate(stored[x], seen[x], gain, exposure, limit, rate[x])
    for c in range(3):
        stored, seen, rate = noise[c, y], errors[c, y], rates[1]
        for x in range(len(stored)):
            stored[x] = rules.learn_noise(stored[x], seen[x], rate[x])


@kernel
def _renew_row(images: Any, y: int, light: Any, renew: Any) -> None:
    pixels, _, plate, noise = images
    ends, weight, _ = light
    cell = plate.shape[2] // len(renew)
    for j in range(len(renew)):
        if renew[j]:
            for x in range(j * cell, (j + 1) * cell):
                guess = rules.new_noise(pixels, y, x)
                for c in range(3):
                    gain = mix(ends[0, c, x], ends[1, c, x], weight)
                    plate[c, y, x], noise[c, y, x] = rules.new_plate(pixels[c, y, x], gain), guess


@kernel
def _learn(images: Any, cells: Any, status: Any, periodic: bool, start: int, stop: int) -> None:
    _, height, width = images[0].shape
    cell = height // cells.shape[1]
    ends, held, weight = np.ones((2, 3, width), np.float32), -1, rules.f32(0)
    rates = np.empty((2, width), np.float32)
    plate_rates, noise_rates = rates[0], rates[1]
    for i in range(start, stop):
        renew = cells[at.RENEW, i]
        for j in range(len(renew)):
            plate_rate, noise_rate = rates_of(cells, i, j)
            fill_cell(plate_rates, j, cell, plate_rate)
            fill_cell(noise_rates, j, cell, noise_rate)
        renewing = renew.any()
        for y in range(i * cell, (i + 1) * cell):
            if periodic:
                held, weight = bracket(cells[at.GAIN : at.GAIN + 3], y, cell, held, ends)
            light = ends, weight, status[at.EXPOSURE]
            _learn_row(images, y, light, rates)
            if renewing:
                _renew_row(images, y, light, renew)
        renew[:] = 0


def learn(place: Any, state: State, parity: int, patience: Any, periodic: bool) -> None:
    """Judge every cell, then update or renew its pixels."""
    _judge((state.pixels, state.plate, state.mask), state.cells, state.status, parity, patience)
    images = state.pixels, state.errors, state.plate, state.noise
    over_cell_rows(state, 36, _learn, images, state.cells, state.status, periodic)
