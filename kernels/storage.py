"""The memory of a `GramWindow`: a ring of snapshots and their Gram matrices, in one place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels import launch
from gramstream.kernels.cpu import products as cpu_products
from gramstream.kernels.cpu import small_ring
from gramstream.kernels.cpu.copy import copy_measuring
from gramstream.kernels.dtypes import double_type, sum_type
from gramstream.kernels.places import HOST, Array, to_host
from gramstream.kernels.ring import Rows

#: A window on the host gets a `SmallStorage` up to this many values,
SMALL_WINDOW = 1 << 16
#: or this many in each snapshot.
FEW_CHANNELS = 32


def has_steps(dtype: np.dtype) -> bool:
    """Tell whether snapshots of this type are finer than their Gram matrix, yet not exact in it."""
    return dtype in (np.float64, np.complex128)


def spare_rows(size: int, snapshot_bytes: int) -> int:
    """Return the rows beyond the window, which take new snapshots before old ones are dropped."""
    return 32 if snapshot_bytes <= 1 << 12 else min(size // 40 * 4 + 4, 32)


class Storage:
    """Snapshot number ``t`` lives in row ``t % capacity`` and never moves.

    ``grams[0]`` is the Gram matrix of the last ``capacity`` snapshots in time order, valid for
    pairs that share a window. With ``steps``, ``grams[1][i, j]`` is the product of snapshot ``i``
    with the step from ``j - 1`` to ``j``, for ``i <= j``.
    """

    #: Whether storing a snapshot is all that taking it in needs.
    lazy = False

    def __init__(
        self,
        place: Any,
        size: int,
        shape: tuple[int, ...],
        dtype: np.dtype,
        steps: bool,
        weights: np.ndarray | None,
    ) -> None:
        self.place, self.size, self.shape, self.dtype, self.steps = place, size, shape, dtype, steps
        self.length = math.prod(shape)
        self.spare = spare_rows(size, self.length * dtype.itemsize)
        self.capacity = size + self.spare
        padded = self.length + -self.length % (16 // dtype.itemsize)
        sums = sum_type(dtype) if weights is None else double_type(dtype)
        self.ring = place.zeros((self.capacity, padded), dtype)
        self.grams = place.zeros((1 + steps, self.capacity, self.capacity), sums)
        self._columns = place.empty((math.prod(self.grams.shape),), sums)
        self._slots = self.ring[:, : self.length].reshape((self.capacity, *shape), copy=False)
        self._slot = [self._slots[i : i + 1] for i in range(self.capacity)]
        self._weights = None
        if weights is not None:
            self._weights = place.put(np.pad(weights.ravel(), (0, padded - self.length)))
        self._host_grams = self.grams
        if place is not HOST:
            self._host_grams = place.pinned(self.grams.shape, sums)
            self._host_columns = place.pinned(self._columns.shape, sums)
            self._inbox = place.pinned((1, *shape), dtype)
        self._uploading = False
        #: Calls of `store` so far. Each may overwrite the rows before the window.
        self.stores = 0

    def rows(self, start: int, count: int) -> Rows:
        """Return ``count`` snapshots from number ``start`` on."""
        return Rows(self.ring, start % self.capacity, count)

    def store(self, start: int, snapshots: Array) -> None:
        """Copy ``snapshots`` into the rows of the numbers from ``start`` on."""
        place, self.stores = self.place, self.stores + 1
        if place is not HOST and isinstance(snapshots, np.ndarray):
            for i in range(len(snapshots)):
                if self._uploading:
                    place.synchronize()
                HOST.copy(snapshots[i : i + 1], self._inbox)
                place.upload(self._inbox, self._slots[(start + i) % self.capacity])
                self._uploading = True
            return
        if place is not HOST:
            # On its producer's stream, a snapshot is copied before the producer can overwrite it.
            snapshots.queue.wait_for(place)
            self.place = snapshots.queue
        if len(snapshots) == 1:  # making a view of a device array costs as much as the copy
            self.place.copy(snapshots, self._slot[start % self.capacity])
            return
        for positions, slots in Rows(self._slots, start % self.capacity, len(snapshots)).pieces():
            self.place.copy(snapshots[positions], slots)

    def read(self, start: int, count: int, out: Array) -> Array:
        """Copy ``count`` snapshots from number ``start`` on into ``out``."""
        for positions, slots in Rows(self._slots, start % self.capacity, count).pieces():
            if isinstance(out, np.ndarray):
                out[positions] = to_host(self._current(slots))
            else:
                self.place.copy(self._current(slots), out[positions])
        return out

    def _current(self, array: Array) -> Array:
        return array if self.place is HOST else array.on(self.place)

    def store_checking(self, start: int, snapshots: Array) -> int:
        """Store snapshots, and return the position of the first that is not finite, or -1."""
        count = len(snapshots)
        if self.dtype.kind not in "fc":
            self.store(start, snapshots)
            return -1
        if count == 1 and self._stores_in_passing(snapshots):
            self.stores += 1
            return _first_fault([copy_measuring(snapshots, self._slots[start % self.capacity])])
        self.store(start, snapshots)
        rows, out = self.rows(start, count), self._columns[: count * count].reshape((count, count))
        launch.products(self.place, rows, rows, out)
        return _first_fault(self._fetch(out).diagonal())

    def advance(self, stop: int, new: int, arriving: Array = None) -> int:
        """Take in the ``new`` snapshots before number ``stop``, which are at most a ring's worth.

        ``arriving`` holds them, unless they are stored already. The result is that of
        `store_checking`, and the Gram matrices slide only if it is -1.
        """
        planes, covered = 1 + self.steps, min(stop, self.size - 1 + new, self.capacity)
        columns = self._columns[: planes * new * covered].reshape((planes * new, covered))
        rows, vectors = self.rows(stop - covered, covered), self.rows(stop - new, new)
        if self._stores_in_passing(arriving):
            self.stores += 1
            flat = arriving.reshape(new, -1)
            cpu_products.products(rows, vectors, columns, self.steps, self._weights, flat)
        else:
            if arriving is not None:
                self.store(stop - new, arriving)
            launch.products(
                self.place, rows, vectors, columns, steps=self.steps, weights=self._weights
            )
        launch.shift(self.place, self.grams, columns.reshape((planes, new, covered)), guard=True)
        if self.place is not HOST:
            self.place.download(self.grams, self._host_grams)
        if self.dtype.kind in "fc":
            return _first_fault(self._fetch(columns)[:new].diagonal(covered - new))
        self._wait()
        return -1

    def recent(self, stop: int, count: int) -> np.ndarray:
        """Return a host copy of ``grams`` for the last ``count`` of all ``stop`` snapshots."""
        return self._host_grams[:, -count:, -count:].copy()

    def _stores_in_passing(self, snapshots: Array) -> bool:
        """Tell whether the CPU's pass can store ``snapshots`` itself, while they are in cache."""
        return (
            self.place is HOST
            and isinstance(snapshots, np.ndarray)
            and snapshots.dtype == self.dtype
            and snapshots.flags.carray
            and len(snapshots) <= self.spare
            and self.length >= 1 << 16
        )

    def _fetch(self, columns: Array) -> np.ndarray:
        if self.place is HOST:
            return columns
        fetched = self._host_columns[: columns.size].reshape(columns.shape)
        self.place.download(columns, fetched)
        self._wait()
        return fetched

    def _wait(self) -> None:
        if self.place is not HOST:
            self.place.synchronize()
            self._uploading = False

    def set_grams(self, stop: int, grams: np.ndarray) -> None:
        """Set what `recent` returns."""
        kept = self.capacity - grams.shape[1]
        self._host_grams[...] = np.pad(grams, ((0, 0), (kept, 0), (kept, 0)))
        if self.place is not HOST:
            self.place.copy(self._host_grams, self.grams)


class SmallStorage(Storage):
    """A small window on the host, whose Gram matrices catch up when they are read."""

    lazy = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._known = np.zeros(1, np.int64)  # an array, so that one call updates it and ``grams``
        if self._weights is None:
            self._weights = np.ones(self.ring.shape[1], self.grams.real.dtype)

    def store_checking(self, start: int, snapshots: Array) -> int:
        if len(snapshots) == 1:
            self.stores += 1
            self._slot[start % self.capacity][...] = to_host(snapshots)
        else:
            self.store(start, snapshots)
        if self.dtype.kind not in "fc":
            return -1
        return int(small_ring.first_fault(self.ring, self._weights, start, len(snapshots)))

    def advance(self, stop: int, new: int, arriving: Array = None) -> int:
        return -1 if arriving is None else self.store_checking(stop - new, arriving)

    def recent(self, stop: int, count: int) -> np.ndarray:
        small_ring.catch_up(self.ring, self._weights, self.size, self.grams, self._known, stop)
        return super().recent(stop, count)

    def factor(self, stop: int, count: int) -> np.ndarray:
        """Return the last snapshots as weighted conjugates ``Z``: their Gram matrix is ``ZZᴴ``."""
        result = np.empty((count, self.length), complex if self.dtype.kind == "c" else float)
        small_ring.gather(self.ring, self._weights, stop, result)
        return result

    def set_grams(self, stop: int, grams: np.ndarray) -> None:
        super().set_grams(stop, grams)
        self._known[0] = stop


def _first_fault(energies: Any) -> int:
    finite = np.isfinite(energies)
    return -1 if finite.all() else int(np.argmin(finite))
