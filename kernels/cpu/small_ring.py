"""The passes over a ring so small that planning a threaded one would take longer than the work."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import brief, kernel
from gramstream.kernels.cpu.shift import shift


@brief
def first_fault(ring: Any, weights: Any, start: int, count: int) -> int:
    """Return which of ``count`` snapshots from number ``start`` has no finite energy, or -1."""
    for v in range(count):
        row, energy = ring[(start + v) % len(ring)], 0.0
        for j in range(len(row)):
            energy += weights[j] * (np.float64(row[j].real) ** 2 + np.float64(row[j].imag) ** 2)
        if not energy < np.inf:
            return v
    return -1


@brief
def gather(ring: Any, weights: Any, stop: int, factor: Any) -> None:
    """Fill ``factor`` with the last snapshots, as a `SmallStorage.factor`."""
    for j in range(factor.shape[1]):
        scale, slot = np.sqrt(weights[j]), (stop - len(factor)) % len(ring)
        for i in range(len(factor)):
            factor[i, j] = scale * ring[slot, j].conjugate()
            slot = slot + 1 if slot + 1 < len(ring) else 0


@kernel
def catch_up(ring: Any, weights: Any, size: int, grams: Any, known: Any, stop: int) -> None:
    """Slide ``grams`` from the first ``known[0]`` snapshots to the first ``stop``, and note that.

    Each product is one loop, so its value does not depend on how many are made at a time.
    """
    capacity, planes = len(ring), len(grams)
    new = min(stop - known[0], capacity)
    if not new:
        return
    covered = min(stop, size - 1 + new, capacity)
    columns = np.zeros((planes, new, covered), grams.dtype)
    vector = np.empty(ring.shape[1], grams.dtype)
    for v in range(new):
        slot, own = (stop - new + v) % capacity, covered - new + v
        for plane in range(planes):
            for j in range(len(vector)):
                vector[j] = ring[slot, j]
                vector[j] = weights[j] * (vector[j] - ring[slot - 1, j] if plane else vector[j])
            for back in range(min(size, own + 1)):
                row, total = ring[slot - back], grams.dtype.type(0)
                for j in range(len(vector)):
                    total += row[j].conjugate() * vector[j]
                columns[plane, v, own - back] = total
    shift(grams, columns, False)
    known[0] = stop
