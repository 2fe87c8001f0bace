"""Many small ridge regressions on parts of one Gram matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.lapack import LOWER, posv


@kernel
def ridge_rows(gram: Any, targets: Any, used: Any, ridge: float) -> Any:
    """Return rows ``w`` with ``(gram + ridge) w = targets[t]`` on the entries in ``used[t]``.

    The other entries are zero.
    """
    size = len(gram)
    weights, system, right = np.zeros(targets.shape), np.empty((size, size)), np.empty(size)
    chosen = np.empty(size, np.uintp)
    for t in range(len(targets)):
        count = 0
        for i in range(size):
            chosen[count] = i
            count += used[t, i]
        for i in range(count):
            right[i] = targets[t, chosen[i]]
            for j in range(i, count):
                system[i, j] = gram[chosen[i], chosen[j]] + ridge * (i == j)
        failed = posv(LOWER, count, 1, system, size, right, size)
        for i in range(count):
            weights[t, chosen[i]] = np.nan if failed else right[i]
    return weights
