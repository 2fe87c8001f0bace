"""The contrast of each pixel with the block around it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.threads import map_spans


@kernel
def _local_contrast(frames: Any, start: int, stop: int, out: Any) -> None:
    width = out.shape[2]
    gaps, spreads = np.empty(width, np.float32), np.empty(width, np.float32)
    for index in range(start, stop):
        t, y = divmod(index, out.shape[1])
        centre, target = frames[t, y + 2, 2:], out[t, y]
        gaps[:] = 0
        spreads[:] = 0
        for i in range(5):
            for j in range(5):
                row = frames[t, y + i, j:]
                for x in range(width):
                    gap = centre[x] - row[x]
                    gaps[x] += gap
                    spreads[x] += abs(gap)
        for x in range(width):
            scale = abs(gaps[x]) + np.float32(0.25) * spreads[x]
            target[x] = gaps[x] / scale if scale != 0 else np.float32(0)


def local_contrast(frames: np.ndarray, out: np.ndarray) -> None:
    """Do `gramstream.kernels.textures.local_contrast`."""
    map_spans(
        lambda start, stop: _local_contrast(frames, start, stop, out),
        len(out) * out.shape[1],
        25 * out.size,
    )
