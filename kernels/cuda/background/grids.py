"""How threads are laid over pixels and cells."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.pixel_rules import between, f32, interpolate
from gramstream.kernels.cuda.intrinsics import warp_sum
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, inline, kernel

WARPS = 8
THREADS = WARP * WARPS
BLOCK = WARP, WARPS


def for_each(queue: Queue, function: Any, shape: tuple[int, ...], *args: Any) -> None:
    """Launch a thread for each row and column of ``shape``, which `position` gives it."""
    queue.launch(function, (-(-shape[0] // WARPS), -(-shape[1] // WARP)), BLOCK, *args)


@inline
def position() -> Any:
    row = cuda.blockIdx.x * WARPS + cuda.threadIdx.y
    return row, cuda.blockIdx.y * WARP + cuda.threadIdx.x


def for_each_cell(queue: Queue, function: Any, cells: Any, *args: Any) -> None:
    """Launch a warp for each cell, which `warp_cell` gives it."""
    queue.launch(function, (-(-cells.shape[2] // WARPS), cells.shape[1]), BLOCK, *args)


@inline
def warp_cell() -> Any:
    return cuda.blockIdx.y, cuda.blockIdx.x * WARPS + cuda.threadIdx.y


@inline
def split(index: int, width: int) -> Any:
    """Return ``divmod(index, width)`` in 32 bits, which is several times cheaper than in 64."""
    row = np.uint32(np.uint32(index) // np.uint32(width))
    return np.int64(row), np.int64(np.uint32(index - row * width))


@inline
def around(cells: Any, cell: int, y: int, x: int) -> Any:
    """Return the rows and the columns of the cells that a pixel is interpolated from."""
    per_cell = f32(1) / f32(cell)
    return between(y, per_cell, cells.shape[1]), between(x, per_cell, cells.shape[2])


@inline
def gains_at(cells: Any, cell: int, periodic: bool, y: int, x: int) -> Any:
    """Return the three gains of the periodic modes at a pixel."""
    if not periodic:
        return f32(1), f32(1), f32(1)
    rows, columns = around(cells, cell, y, x)
    return (
        interpolate(cells, at.GAIN, rows, columns),
        interpolate(cells, at.GAIN + 1, rows, columns),
        interpolate(cells, at.GAIN + 2, rows, columns),
    )


@kernel
def pool_kernel(plane: Any, cell: int, out: Any) -> None:
    i, j = warp_cell()
    if j >= out.shape[1]:
        return
    total = np.int32(0)
    for k in range(cuda.threadIdx.x, cell * cell, WARP):
        y, x = split(k, cell)
        total = np.int32(total + plane[i * cell + y, j * cell + x])
    total = warp_sum(total)
    if cuda.threadIdx.x == 0:
        out[i, j] = f32(total) / f32(255 * cell * cell)


def pool(queue: Queue, state: at.State, plane: Any, field: int) -> None:
    """Set a field of the cells to the means of a uint8 plane, over 255."""
    for_each_cell(queue, pool_kernel, state.cells, plane, state.cell, state.cells[field])
