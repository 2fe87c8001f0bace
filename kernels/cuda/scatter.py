"""Scatter matrices of groups, as second moments with a constant coordinate."""

from __future__ import annotations

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.moments import moment_matrices
from gramstream.kernels.cuda.queue import Queue


def scatter(
    queue: Queue,
    X: DeviceArray,
    labels: DeviceArray,
    skip: DeviceArray,
    weights: DeviceArray,
    centres: np.ndarray,
    out: DeviceArray,
) -> None:
    """Set ``out`` to each group's scatter matrix; ``skip`` and ``weights`` may be empty."""
    grouping = labels, skip, queue.put(centres, use="operand")
    moment_matrices(queue, X, weights, (X.shape[1] + 1, 1, False), grouping, out)
