"""Labels replaced through a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue
from gramstream.kernels.cuda.toolkit import cuda, kernel

THREADS = 256


@kernel
def rename_kernel(labels: Any, names: Any) -> None:
    point = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    if point < len(labels):
        labels[point] = names[labels[point]]


def rename(queue: Queue, labels: DeviceArray, names: np.ndarray) -> None:
    """Set ``labels[...] = names[labels]``."""
    table = queue.put(names, use="operand")
    queue.launch(rename_kernel, -(-len(labels) // THREADS), THREADS, labels, table)
