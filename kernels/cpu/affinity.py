"""The pairwise step of motion segmentation, on a bounded sample in host memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.jit import kernel

LANES = 32  # running minima in a row


@kernel
def _local_scales(distances: Any, least: Any, kept: Any, out: Any) -> None:
    """Set ``out[i]`` to the ``len(kept)``-th smallest value of row ``i``."""
    last = len(kept) - 1
    for i in range(len(distances)):
        row, whole = distances[i], distances.shape[1] // LANES * LANES
        least[:] = np.inf
        for start in range(0, whole, LANES):
            part = row[start:]
            for j in range(LANES):
                least[j] = part[j] if part[j] < least[j] else least[j]
        # The answer is no larger than the same rank among the minima, so few values remain.
        bound = np.float32(np.inf)
        for j in range(LANES):
            below = np.int32(0)
            for k in range(LANES):
                below += np.int32(least[k] <= least[j])
            bound = least[j] if below > last and least[j] < bound else bound
        kept[:] = bound
        for value in row:
            if value < kept[last]:
                k = last
                while k > 0 and kept[k - 1] > value:
                    kept[k] = kept[k - 1]
                    k -= 1
                kept[k] = value
        out[i] = kept[last]


@kernel
def _symmetrise(one_way: Any, out: Any) -> None:
    for top in range(0, len(out), 8):
        for j in range(len(out)):
            for i in range(top, min(top + 8, len(out))):
                out[np.uintp(i), j] = abs(one_way[np.uintp(i), j] + one_way[j, np.uintp(i)])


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
        least, kept, scales = (np.empty(n, "f4") for n in (LANES, self._neighbour, len(one_way)))
        _symmetrise(one_way, self._distances)
        _local_scales(self._distances, least, kept, scales)
        # The gain centres the factors on one, so that their product stays within float32.
        floor, gain = np.float32(self._floor), np.float32(self._floor**-0.5)
        _multiply(self._distances, 1 / np.sqrt(scales + 1e-10), floor, gain, self._product)
        self._count += 1

    def logarithm(self) -> np.ndarray:
        """Return the logarithm of the mean, in float32."""
        return np.log(self._product) / self._count + float(np.log(self._floor) / 2)
