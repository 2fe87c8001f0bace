"""The contrast of each pixel with the block around it."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

ROWS = 4  # of pixels in a block


@kernel
def local_contrast_kernel(frames: Any, out: Any) -> None:
    """One thread a pixel; neighbours share their 25 loads through the cache."""
    x, y = cuda.blockIdx.x * WARP + cuda.threadIdx.x, cuda.blockIdx.y * ROWS + cuda.threadIdx.y
    t = cuda.blockIdx.z
    if y < out.shape[1] and x < out.shape[2]:
        frame, gaps, spread = frames[np.uint32(t)], np.float32(0), np.float32(0)
        centre = frame[np.uint64(y + 2), np.uint64(x + 2)]
        for i in range(5):
            for j in range(5):
                gap = centre - frame[np.uint64(y + i), np.uint64(x + j)]
                gaps += gap
                spread += abs(gap)
        scale = abs(gaps) + np.float32(0.25) * spread
        contrast = gaps / scale if scale != np.float32(0) else np.float32(0)
        out[np.uint32(t), np.uint64(y), np.uint64(x)] = contrast


def local_contrast(queue: Queue, frames: DeviceArray, out: DeviceArray) -> None:
    """Do `gramstream.kernels.textures.local_contrast`."""
    grid = -(-out.shape[2] // WARP), -(-out.shape[1] // ROWS), len(out)
    queue.launch(local_contrast_kernel, grid, (WARP, ROWS), frames, out)
