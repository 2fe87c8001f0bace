"""The passes behind `gramstream.kernels.regression`. A thread has one row, so lags coalesce.

The sums come from `veronese_gram`, on chunks of rows that `weigh_kernel` writes out.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.moments import veronese_gram
from gramstream.kernels.cuda.queue import SCRATCH_BYTES, Queue
from gramstream.kernels.cuda.toolkit import cuda, inline, kernel
from gramstream.kernels.regression import FARTHEST, FREEDOM, Rows

THREADS = 128


@inline
def _entry(signals: Any, taps: Any, d: int, t: int) -> Any:
    offsets, units = taps
    tap = np.uint64(d)
    return signals[np.uint64(t + offsets[tap])] * units[tap, 0] + units[tap, 1]


@inline
def _weigh(signals: Any, taps: Any, table: Any, k: int, t: int) -> Any:
    """Return the residual, density and trust of row ``t`` in mode ``k``."""
    last, mode = len(taps[0]) - 1, table[np.uint64(k)]
    residual = _entry(signals, taps, last, t)
    for d in range(last):
        residual -= mode[np.uint64(d)] * _entry(signals, taps, d, t)
    z = min(abs(residual) * mode[np.uint64(last)], FARTHEST)
    trust = FREEDOM / (FREEDOM + z * z)
    fourth = (trust * trust) * (trust * trust)
    return residual, mode[np.uint64(last + 1)] * (fourth * fourth), trust


@kernel
def weigh_kernel(
    signals: Any, taps: Any, skip: Any, start: int, table: Any, floor: float, out: Any
) -> None:
    """Write the regressors, a gap, 1, the share of outliers, log density, residuals and weights."""
    j = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    if j >= out.shape[1]:
        return
    t, last, count, total = start + j, len(taps[0]) - 1, len(table), floor
    column = out[:, np.uint64(j)]
    for d in range(last):
        column[d] = _entry(signals, taps, d, t)
    for k in range(count):
        residual, density, trust = _weigh(signals, taps, table, k, t)
        column[last + 4 + k], column[last + 4 + count + k] = residual, density * trust
        total += density
    inverse = 1.0 / total
    if len(skip) and skip[t]:
        inverse, total = 0.0, 1.0
    column[last + 1], column[last + 2], column[last + 3] = 1.0, floor * inverse, math.log(total)
    for k in range(count):
        column[last + 4 + count + k] *= inverse * (1 + 1 / FREEDOM)


@kernel
def label_kernel(
    signals: Any, taps: Any, skip: Any, start: int, table: Any, floor: float, labels: Any, far: Any
) -> None:
    """Write each row's nearest mode, and whether it is far from all."""
    j = np.int64(cuda.blockIdx.x) * THREADS + cuda.threadIdx.x
    if j >= len(labels):
        return
    least, nearest, total = math.inf, 0, floor
    for k in range(len(table)):
        residual, density, _ = _weigh(signals, taps, table, k, start + j)
        total += density
        if abs(residual) < least:
            least, nearest = abs(residual), k
    used = not (len(skip) and skip[start + j])
    labels[j], far[j] = nearest if used else -1, used and total < 2 * floor


def _operands(queue: Queue, rows: Rows, table: np.ndarray) -> tuple[DeviceArray, Any, DeviceArray]:
    """Return the flat signals, each tap's offset in them and its units, and the table."""
    count, signals = len(rows.taps), rows.signals.reshape((rows.signals.size,))
    offsets = np.asarray(rows.taps @ (rows.signals.shape[1], -1), np.int64)
    parts = offsets.view(np.float64), rows.units.ravel(), table.ravel()
    flat = queue.put(np.concatenate(parts), use="operand")  # one upload carries all
    taps = flat[:count].view(np.int64), flat[count : 3 * count].reshape((count, 2))
    return signals, taps, flat[3 * count :].reshape(table.shape)


def mode_sums(
    queue: Queue, rows: Rows, table: np.ndarray, floor: float
) -> tuple[np.ndarray, float, float]:
    """Return the scatter matrices, the expected number of outliers, and the log likelihood."""
    count, last, length = len(table), len(rows.taps) - 1, rows.signals.shape[1]
    height, side = last + 4 + 2 * count, last + 2
    width = SCRATCH_BYTES // (8 * height) // THREADS * THREADS
    starts = range(rows.first, length, width)
    sums = queue.zeros((len(starts), count + 1, side, side), np.float64)
    memory = queue.scratch((height, width), np.float64, "rows")
    signals, taps, modes = _operands(queue, rows, table)
    for chunk, start in enumerate(starts):
        out = memory[:, : min(width, length - start)]
        arguments = signals, taps, rows.skip, start, modes, floor, out
        queue.launch(weigh_kernel, -(-out.shape[1] // THREADS), THREADS, *arguments)
        for k in range(count):
            queue.copy(out[last + 4 + k], out[last])
            veronese_gram(queue, out[:side].T, 1, out[last + 4 + count + k], False, sums[chunk, k])
        totals = out[last + 1 : last + 4].T
        veronese_gram(queue, totals, 1, out[0, :0], False, sums[chunk, count, :3, :3])
    total = queue.get(sums).sum(axis=0)
    return total[:-1], float(total[-1, 0, 1]), float(total[-1, 0, 2])


def label_modes(
    queue: Queue,
    rows: Rows,
    table: np.ndarray,
    floor: float,
    labels: DeviceArray,
    outliers: DeviceArray,
) -> None:
    """Fill ``labels`` and ``outliers``."""
    signals, taps, modes = _operands(queue, rows, table)
    arguments = signals, taps, rows.skip, rows.first, modes, floor, labels, outliers
    queue.launch(label_kernel, -(-len(labels) // THREADS), THREADS, *arguments)
