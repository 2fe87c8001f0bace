"""Frames in the caller's type and position: their range, their levels, and the results."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.background import layout as at
from gramstream.kernels.background.layout import State
from gramstream.kernels.background.levels import Levels
from gramstream.kernels.background.pixel_rules import f32, forecast, rounded, shown
from gramstream.kernels.cpu.background.rows import bracket, mix, row_kernel
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.threads import map_spans


def extremes(place: Any, frame: np.ndarray) -> tuple[float, float]:
    """Return the least and the greatest value; NaN if there is one."""
    parts = map_spans(lambda a, b: (frame[a:b].min(), frame[a:b].max()), len(frame), frame.nbytes)
    return float(np.min(parts)), float(np.max(parts))


@kernel
def _quantize(values: Any, black: Any, scale: Any, out: Any) -> None:
    for k in range(len(values)):
        out[k] = rounded(f32((values[k] - black) * scale), 255)


def quantize(place: Any, frame: np.ndarray, levels: Levels, out: np.ndarray) -> None:
    """Set ``out`` to the frame in 8-bit levels."""
    black, white = levels
    values, flat, scale = frame.reshape(-1), out.reshape(-1), 255 / (white - black)
    map_spans(lambda a, b: _quantize(values[a:b], black, scale, flat[a:b]), out.size, frame.nbytes)


@kernel
def _emit(mask: Any, status: Any, frame: Any, kept: Any, out: Any, start: int, stop: int) -> None:
    height, width = out.shape
    down, across = int(status[at.SHIFT]), int(status[at.SHIFT + 1])
    first, last = max(across, 0), min(width + across, width)
    for y in range(start, stop):
        source, target = mask[min(max(y - down, 0), height - 1), first - across :], out[y, first:]
        found = np.uint8(0)
        for x in range(last - first):
            found = np.uint8(found | source[x])
        for x in range(frame.shape[1] if found else 0):
            kept[y, x] = frame[y, x]
        for x in range(last - first):
            target[x] = source[x]
        for x in range(first):
            out[y, x] = out[y, first]
        for x in range(last, width):
            out[y, x] = out[y, last - 1]


def emit(place: Any, state: State, frame: np.ndarray, kept: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to the mask, shifted back, and copy the frame to ``kept`` at least under it."""
    rows = [array.reshape(len(out), -1).view(np.uint8) for array in (frame, kept)]
    map_spans(
        lambda *span: _emit(state.mask, state.status, *rows, out, *span), len(out), 5 * out.size
    )


@row_kernel
def _show_row(stored: Any, upper: Any, lower: Any, weight: Any, tone: Any, levels: Any) -> None:
    for x in range(len(levels)):
        levels[x] = shown(forecast(stored[x], mix(upper[x], lower[x], weight)), tone)


@row_kernel
def _interleave(planes: Any, start: int, out: Any) -> None:
    """Set a flat row of pixels from its ``planes``, from their column ``start`` on."""
    first, middle, last = planes[0, start:], planes[len(planes) // 2, start:], planes[-1, start:]
    if len(planes) == 3:
        for x in range(len(out) // 3):
            out[3 * x], out[3 * x + 1], out[3 * x + 2] = first[x], middle[x], last[x]
    else:
        for x in range(len(out)):
            out[x] = first[x]


@kernel
def _render(
    plate: Any, cells: Any, status: Any, tone: Any, out: Any, start: int, stop: int
) -> None:
    height, width, channels = out.shape
    down, across = int(status[at.SHIFT]), int(status[at.SHIFT + 1])
    cell, held, rim = plate.shape[1] // cells.shape[1], np.int64(-1), abs(across)
    ends, rows = np.empty((2, 3, plate.shape[2]), np.float32), out.reshape(height, -1)
    planes = np.empty((channels, width + 2 * rim), out.dtype)
    for y in range(start, stop):
        v = min(max(y - down, 0), height - 1)
        held, weight = bracket(cells[at.GAIN : at.GAIN + channels], v, cell, held, ends)
        for c in range(channels):
            levels = planes[c, rim : rim + width]
            _show_row(plate[c, v], ends[0, c], ends[1, c], weight, tone, levels)
            for x in range(rim):
                planes[c, x], planes[c, rim + width + x] = levels[0], levels[-1]
        _interleave(planes, rim - across, rows[y])


def render(place: Any, state: State, tone: tuple[float, float, float], out: np.ndarray) -> None:
    """Set ``out`` to the background of the last frame."""
    arguments = state.plate, state.cells, state.status, tone, out
    map_spans(lambda *span: _render(*arguments, *span), len(out), 4 * out.size)


@kernel
def _cut_out(frame: Any, mask: Any, out: Any) -> None:
    channels = len(frame) // len(mask)
    if channels == 3:
        for k in range(len(mask)):
            for c in range(3):
                out[3 * k + c] = frame[3 * k + c] * (mask[k] != 0)
    else:
        for k in range(len(mask)):
            out[k] = frame[k] * (mask[k] != 0)


def cut_out(place: Any, frame: np.ndarray, mask: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to the frame under the mask, and to zero elsewhere."""
    _cut_out(frame.reshape(-1), mask.reshape(-1), out.reshape(-1))
