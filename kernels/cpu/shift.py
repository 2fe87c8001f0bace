"""Sliding a Gram matrix along its diagonal, in place."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel


@kernel
def shift(grams: Any, columns: Any, guard: bool) -> None:
    """Drop the first ``k`` rows and columns of each matrix in ``grams``, and append ``columns``.

    ``columns`` is ``(matrices, k, covered)``: each new column's last ``covered`` entries. The
    new rows are their conjugates, and the rest is zero. With ``guard``, nothing changes if a new
    diagonal entry of the first matrix is not finite.
    """
    size, by, covered = grams.shape[1], columns.shape[1], columns.shape[2]
    if guard:
        for v in range(by):
            if not abs(columns[0, v, covered - by + v]) < np.inf:
                return
    for plane in range(len(grams)):
        gram = grams[plane]
        for i in range(size - by):
            source, target = gram[i + by, by:], gram[i]
            for j in range(size - by):
                target[j] = source[j]
        for v in range(by):
            j = size - by + v
            for i in range(j + 1):
                early = i - (size - covered)
                value = columns[plane, v, early] if early >= 0 else 0
                gram[j, i] = np.conj(value)
                gram[i, j] = value
