"""Values and gradients of frames on moved lattices."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.threads import map_spans


@inline
def _filter(line: Any, taps: Any, stride: int, out: Any) -> None:
    a, b, c, d = taps[0], taps[1], taps[2], taps[3]
    one, two, three = line[1:], line[2:], line[3:]
    for j in range(len(out)):
        x = np.uintp(j * stride)
        out[j] = a * line[x] + b * one[x] + c * two[x] + d * three[x]


@kernel
def _shifted_gradients(
    frames: Any, taps: Any, stride: int, start: int, stop: int, out: Any
) -> None:
    """Filter down the columns into two lines padded with zeros, and then along those."""
    height, width = frames.shape[1:]
    length = (out.shape[3] - 1) * stride + 4
    level, slope = np.empty(length, np.float32), np.empty(length, np.float32)
    for index in range(start, stop):
        t, i = divmod(index, out.shape[2])
        left, top = int(taps[t, 0, 0]), int(taps[t, 1, 0]) + i * stride
        first, last = max(left, 0), min(left + length, width)
        level[:] = 0
        slope[:] = 0
        levels, slopes = level[first - left :], slope[first - left :]
        for y in range(max(top, 0), min(top + 4, height)):
            row, weight, rate = (
                frames[t, y, first:],
                taps[t, 1, 1 + y - top],
                taps[t, 1, 5 + y - top],
            )
            for x in range(last - first):
                levels[x] += weight * row[x]
                slopes[x] += rate * row[x]
        _filter(level, taps[t, 0, 1:5], stride, out[0, t, i])
        _filter(level, taps[t, 0, 5:9], stride, out[1, t, i])
        _filter(slope, taps[t, 0, 1:5], stride, out[2, t, i])


def shifted_gradients(frames: np.ndarray, taps: np.ndarray, stride: int, out: np.ndarray) -> None:
    """Do `gramstream.kernels.textures.shifted_gradients`, with the spline's ``taps`` at hand."""
    map_spans(
        lambda start, stop: _shifted_gradients(frames, taps, stride, start, stop, out),
        len(frames) * out.shape[2],
        4 * stride * out.size,
    )
