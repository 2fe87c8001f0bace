"""Values and gradients of frames on moved lattices."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import WARP, cuda, kernel

ROWS = 4  # of the lattice in a block


@kernel
def shifted_gradients_kernel(frames: Any, taps: Any, stride: int, out: Any) -> None:
    """One thread a sample, which reads its 16 pixels once for all three results."""
    j, i = cuda.blockIdx.x * WARP + cuda.threadIdx.x, cuda.blockIdx.y * ROWS + cuda.threadIdx.y
    t = np.uint32(cuda.blockIdx.z)
    if i < out.shape[2] and j < out.shape[3]:
        left, top = np.int32(taps[t, 0, 0]) + j * stride, np.int32(taps[t, 1, 0]) + i * stride
        value, along, down = np.float32(0), np.float32(0), np.float32(0)
        for p in range(4):
            level, slope = np.float32(0), np.float32(0)
            for q in range(4):
                if 0 <= top + p < frames.shape[1] and 0 <= left + q < frames.shape[2]:
                    pixel = frames[t, np.uint64(top + p), np.uint64(left + q)]
                    level += taps[t, 0, 1 + q] * pixel
                    slope += taps[t, 0, 5 + q] * pixel
            value += taps[t, 1, 1 + p] * level
            along += taps[t, 1, 1 + p] * slope
            down += taps[t, 1, 5 + p] * level
        out[0, t, i, j], out[1, t, i, j], out[2, t, i, j] = value, along, down


def shifted_gradients(
    queue: Queue, frames: DeviceArray, taps: DeviceArray, stride: int, out: DeviceArray
) -> None:
    """Do `gramstream.kernels.textures.shifted_gradients`, with the spline's ``taps`` at hand."""
    grid = -(-out.shape[3] // WARP), -(-out.shape[2] // ROWS), len(frames)
    queue.launch(shifted_gradients_kernel, grid, (WARP, ROWS), frames, taps, stride, out)
