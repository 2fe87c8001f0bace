"""Affinities of all pairs of points, on a bounded sample in host memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel

LANES = 32  # running minima in a row


@kernel
def _smallest(values: Any, size: int, rank: int) -> Any:
    """Return the ``rank``-th smallest of ``values[:size]``, by counting, which has no branches."""
    best = np.float32(np.inf)
    for j in range(size):
        value, below = values[j], np.int32(0)
        for start in range(0, size, LANES):  # whole vectors: infinity follows the values
            for k in range(LANES):
                below = np.int32(below + np.int32(values[np.uintp(start + k)] <= value))
        value = value if below >= rank else best
        best = value if value < best else best
    return best


@kernel
def _local_scales(distances: Any, rank: int, kept: Any, out: Any) -> None:
    """Set ``out[i]`` to the ``rank``-th smallest value of row ``i``."""
    for i in range(len(distances)):
        row = distances[i]
        for j in range(LANES):
            kept[j] = np.inf
        for start in range(0, len(row) - LANES + 1, LANES):
            for j in range(LANES):
                value, least = row[np.uintp(start + j)], kept[j]
                kept[j] = value if value < least else least
        # The answer is no larger than the same rank among these minima, so few values remain.
        bound, size = _smallest(kept, LANES, rank), 0
        for j in range(len(row)):
            kept[np.uintp(size)] = row[j]
            size += row[j] < bound
        for j in range(LANES):
            kept[np.uintp(size + j)] = np.inf
        out[i] = min(_smallest(kept, size, rank), bound)


@kernel
def _symmetrise(one_way: Any, out: Any) -> None:
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] = abs(one_way[i, j] + one_way[j, i])


@kernel
def _multiply(distances: Any, inverses: Any, floor: Any, gain: Any, product: Any) -> None:
    one, cap = np.float32(1), np.float32(30 / 64)
    for i in range(len(distances)):
        row, target, inverse = distances[i], product[i], inverses[i] * np.float32(1 / 128)
        for j in range(len(row)):
            x = row[j] * inverse * inverses[j]
            x = x if x < cap else cap
            x = one - x * (one - x * (np.float32(1 / 2) - x * np.float32(1 / 6)))
            for _ in range(6):  # exp(-64 x), in a form that vectorises
                x *= x
            target[j] *= (x + floor) * gain


@kernel
def add_powers(cosines: Any, total: Any) -> None:
    """Add the sizes of ``cosines``, which are spoilt, to the power 3.5 and scaled to a sum of one.

    The diagonal counts as zero.
    """
    scale = 1e-300
    for i in range(len(total)):
        cosines[i, i] = 0.0
        for j in range(len(total)):
            size = abs(cosines[i, j])
            cosines[i, j] = size * size * size * np.sqrt(size)
            scale += cosines[i, j]
    scale = 1 / scale
    for i in range(len(total)):
        for j in range(len(total)):
            total[i, j] += scale * cosines[i, j]


class AffinityMean:
    """The geometric mean of up to 18 locally scaled affinities of ``size`` points.

    Each is ``exp(-d[i, j] / (2 √(s[i] s[j]))) + floor``, where ``s[i]`` is the distance from
    point ``i`` to its ``neighbour``-th nearest, itself included.
    """

    def __init__(self, size: int, neighbour: int, floor: float) -> None:
        self._product = np.ones((size, size), np.float32)
        self._distances = np.empty_like(self._product)
        self._neighbour, self._floor, self._count = min(neighbour, size), floor, 0

    def include(self, one_way: np.ndarray) -> None:
        """Include the affinity of the distances ``one_way + one_way.T``."""
        kept, scales = np.empty(len(one_way) + LANES, "f4"), np.empty(len(one_way), "f4")
        _symmetrise(one_way.astype(np.float32), self._distances)
        _local_scales(self._distances, self._neighbour, kept, scales)
        # The gain centres the factors on one, so that their product stays within float32.
        floor, gain = np.float32(self._floor), np.float32(self._floor**-0.5)
        _multiply(self._distances, 1 / np.sqrt(scales + 1e-10), floor, gain, self._product)
        self._count += 1

    def logarithm(self) -> np.ndarray:
        """Return the logarithm of the mean, in float32."""
        return np.log(self._product) / self._count + float(np.log(self._floor) / 2)
