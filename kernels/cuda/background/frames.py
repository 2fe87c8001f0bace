"""Frames in the caller's type and position: their range, their levels, and the results."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.levels import Levels
from gramstream.kernels.background.pixel_rules import clip, f32, forecast, rounded, shown
from gramstream.kernels.cuda.background.grids import THREADS, for_each, gains_at, position
from gramstream.kernels.cuda.intrinsics import shuffle_xor
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, inline, kernel

BLOCKS = 1024


@kernel
def extremes_kernel(values: Any, partials: Any) -> None:
    low, high = math.inf, -math.inf
    for k in range(cuda.grid(1), len(values), cuda.gridsize(1)):
        value = np.float64(values[k])
        low, high = min(low, value), max(high, math.inf if math.isnan(value) else value)
    for step in range(5):
        low, high = min(low, shuffle_xor(low, 1 << step)), max(high, shuffle_xor(high, 1 << step))
    if cuda.threadIdx.x % WARP == 0:
        partials[0, cuda.grid(1) // WARP], partials[1, cuda.grid(1) // WARP] = low, high


def extremes(queue: Queue, frame: Any) -> tuple[float, float]:
    """Return the least and the greatest value, after waiting for them. NaN counts as infinity."""
    blocks = min(-(-frame.size // (16 * THREADS)), BLOCKS)
    partials = queue.scratch((2, blocks * THREADS // WARP), np.float64)
    queue.launch(extremes_kernel, blocks, THREADS, frame.reshape((frame.size,)), partials)
    lows, highs = queue.get(partials)
    return float(lows.min()), float(highs.max())


@kernel
def quantize_kernel(values: Any, black: Any, scale: Any, out: Any) -> None:
    k = cuda.grid(1)
    if k < len(values):
        out[k] = rounded(f32((values[k] - black) * scale), 255)


def quantize(queue: Queue, frame: Any, levels: Levels, out: Any) -> None:
    """Set ``out`` to the frame in 8-bit levels."""
    (black, white), flat = levels, (frame.size,)
    arguments = frame.reshape(flat), black, 255 / (white - black), out.reshape(flat)
    queue.launch(quantize_kernel, -(-frame.size // THREADS), THREADS, *arguments)


@inline
def _unshifted(status: Any, shape: Any, y: int, x: int) -> Any:
    """Return the model's pixel that lies under a pixel of the frame."""
    v = clip(y - np.int32(status[at.SHIFT]), 0, shape[0] - 1)
    return v, clip(x - np.int32(status[at.SHIFT + 1]), 0, shape[1] - 1)


@kernel
def emit_kernel(mask: Any, status: Any, out: Any) -> None:
    y, x = position()
    if y < out.shape[0] and x < out.shape[1]:
        out[y, x] = mask[_unshifted(status, out.shape, y, x)]


def emit(queue: Queue, state: at.State, frame: Any, kept: Any, out: Any) -> None:
    """Set ``out`` to the mask, shifted back, and copy the frame to ``kept``."""
    queue.copy(frame.on(queue), kept)
    for_each(queue, emit_kernel, out.shape, state.mask, state.status, out)


@kernel
def render_kernel(plate: Any, cells: Any, status: Any, cell: int, tone: Any, out: Any) -> None:
    y, x = position()
    if y < out.shape[0] and x < out.shape[1]:
        v, u = _unshifted(status, out.shape, y, x)
        gains = gains_at(cells, cell, True, v, u)
        for c in range(out.shape[2]):
            out[y, x, c] = shown(forecast(plate[c, v, u], gains[c]), tone)


def render(queue: Queue, state: at.State, tone: tuple[float, float, float], out: Any) -> None:
    """Set ``out`` to the background of the last frame."""
    arguments = state.plate, state.cells, state.status, state.cell, tone, out
    for_each(queue, render_kernel, out.shape, *arguments)


@kernel
def cut_out_kernel(frame: Any, mask: Any, out: Any) -> None:
    y, x = position()
    if y < out.shape[0] and x < out.shape[1]:
        for c in range(out.shape[2]):
            out[y, x, c] = frame[y, x, c] if mask[y, x] else 0


def cut_out(queue: Queue, frame: Any, mask: Any, out: Any) -> None:
    """Set ``out`` to the frame under the mask, and to zero elsewhere."""
    for_each(queue, cut_out_kernel, out.shape, frame, mask, out)
