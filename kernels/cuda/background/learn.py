"""Taking a frame into the plate and its noise."""

from __future__ import annotations

from typing import Any

from gramstream.kernels.background import layout as at
from gramstream.kernels.background import pixel_rules as rules
from gramstream.kernels.background.cell_rules import frames_due, judge_cell, rates_of
from gramstream.kernels.cuda.background.grids import for_each, gains_at, position, split
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, kernel

THREADS = 128  # for one cell


@kernel
def judge_kernel(images: Any, cells: Any, status: Any, parity: int, patience: Any) -> None:
    i, j = position()
    if i < cells.shape[1] and j < cells.shape[2]:
        judge_cell(images, cells, status, parity, patience, i, j)


@kernel
def learn_kernel(images: Any, cells: Any, status: Any, periodic: bool, cell: int) -> None:
    pixels, errors, plate, noise = images
    i, j, exposure = cuda.blockIdx.y, cuda.blockIdx.x, status[at.EXPOSURE]
    due, renew = frames_due(status, i), cells[at.RENEW, i, j] > rules.f32(0)
    cuda.syncthreads()
    if not (due or renew or exposure != rules.f32(1)):
        return
    if cuda.threadIdx.x == 0:
        cells[at.RENEW, i, j] = 0
    plate_rate, noise_rate = rates_of(cells, due, i, j)
    for k in range(cuda.threadIdx.x, cell * cell, THREADS):
        y, x = split(k, cell)
        y, x = i * cell + y, j * cell + x
        gains = gains_at(cells, cell, periodic, y, x)
        if renew:
            guess = rules.new_noise(pixels, y, x)
            for c in range(3):
                plate[c, y, x], noise[c, y, x] = rules.new_plate(pixels[c, y, x], gains[c]), guess
        else:
            limit = rules.reach(noise[0, y, x])
            for c in range(3):
                plate[c, y, x] = rules.learn_plate(
                    plate[c, y, x], pixels[c, y, x], gains[c], exposure, limit, plate_rate
                )
                noise[c, y, x] = rules.learn_noise(noise[c, y, x], errors[c, y, x], noise_rate)


def learn(queue: Queue, state: at.State, parity: int, patience: Any, periodic: bool) -> None:
    """Judge every cell, then update or renew its pixels."""
    cells, status, (_, rows, columns) = state.cells, state.status, state.cells.shape
    seen = state.pixels, state.plate, state.mask
    for_each(queue, judge_kernel, (rows, columns), seen, cells, status, parity, patience)
    images = state.pixels, state.errors, state.plate, state.noise
    queue.launch(
        learn_kernel, (columns, rows), THREADS, images, cells, status, periodic, state.cell
    )
