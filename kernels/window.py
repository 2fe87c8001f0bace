"""A sliding window of snapshots with its Gram matrix."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gramstream.kernels import launch
from gramstream.kernels.checkpoint import Checkpointed
from gramstream.kernels.checks import (
    check_unchanged,
    fault_in,
    host_weights,
    integer,
    point_weights,
)
from gramstream.kernels.dtypes import double_type, stored_type
from gramstream.kernels.matrices import check_weights
from gramstream.kernels.places import (
    HOST,
    Array,
    Device,
    as_array,
    as_stored,
    check_device,
    choose_place,
    copy_of,
    place_of,
)
from gramstream.kernels.storage import FEW_CHANNELS, SMALL_WINDOW, SmallStorage, Storage, has_steps
from gramstream.kernels.threads import uninterrupted


class NotFiniteError(ValueError):
    """A snapshot holds NaN or infinity."""


class GramWindow(Checkpointed):
    """The last ``size`` snapshots and their Gram matrix, at one read of the window a snapshot.

    Snapshots have any one shape, and stay in the type they arrive in. A refused snapshot leaves
    the window as it was. Results are copies, in time order and in the snapshots' array type.

    Parameters
    ----------
    size : int
        Snapshots in the window. Memory holds a tenth and up to four more.
    device : {"auto", "cpu", "cuda"}
        ``"auto"`` keeps device snapshots on their GPU, and sends large host ones to a GPU.
    weights : array, optional
        A weight for each point of a snapshot, in every inner product.
    steps : bool
        Also keep products with the steps between double-precision snapshots, which hold what a
        large offset rounds out of the Gram matrix. See `recent`.

    Examples
    --------
    >>> window = GramWindow(2)
    >>> window.extend([[9.0, 9.0], [1.0, 0.0], [1.0, 2.0]])
    >>> window.gram
    array([[1., 1.],
           [1., 5.]])
    """

    def __init__(
        self, size: int, device: Device = "auto", *, weights: Any = None, steps: bool = False
    ) -> None:
        self.size = integer(size, "size")
        check_device(device)
        self.device, self.steps = device, steps
        self.weights = host_weights(weights)
        self.reset()

    def reset(self) -> None:
        """Forget every snapshot, and their shape and type."""
        #: Snapshots taken in so far.
        self.count = 0
        #: Snapshots that wait for `commit`.
        self.staged = 0
        self._storage: Storage | None = None

    def __len__(self) -> int:
        return min(self.count, self.size)

    @property
    def storage(self) -> Storage:
        """The window's memory, for kernels that work on it."""
        if self._storage is None:
            raise ValueError("the window is empty")
        return self._storage

    def push(self, x: Any) -> None:
        """Add one snapshot, and drop the oldest if the window is full."""
        self.add(as_array(x, "snapshot")[None])

    def extend(self, xs: Any) -> None:
        """Add all the snapshots in ``xs``, time first, in one pass; or none, if one is refused."""
        if hasattr(xs, "shape") or not isinstance(xs, Iterable):
            snapshots = as_array(xs, "snapshots")
            if not snapshots.ndim:
                raise ValueError("extend needs a sequence of snapshots; use push for one")
        else:
            snapshots = _stack(xs)
        if len(snapshots):
            self.add(snapshots)

    @property
    def room(self) -> int:
        """How many more snapshots `stage` takes while all their windows stay whole."""
        return 1 if self._storage is None else self._storage.spare - self.staged

    def stage(self, snapshots: Array) -> None:
        """Check and store a block of one snapshot for the next `commit`, and free its buffer."""
        storage = self._storage_for(snapshots)
        if not self.room:
            self.commit()
        self._check_finite(storage, snapshots, 0)
        self._storage, self.staged = storage, self.staged + 1

    def commit(self) -> int:
        """Add the staged snapshots in one pass, and return their number."""
        new = self.staged
        if new:
            with uninterrupted():
                self.staged = 0
                self._advance(self.storage, new)
        return new

    def resume(self, count: int, snapshots: Array, grams: np.ndarray) -> None:
        """Take up a stream of ``count`` snapshots, from the last ones and their `recent`."""
        self.reset()
        self._storage = storage = self._storage_for(snapshots)
        storage.store(count - len(snapshots), snapshots)
        storage.set_grams(count, grams)
        self.count = count

    @property
    def gram(self) -> Any:
        """The ``(n, n)`` Gram matrix: exact int64 for integers, else float64 or complex128."""
        if not self.count:
            return np.zeros((0, 0))
        storage, held = self.storage, len(self)
        if not self._returns_device_arrays:
            return self.recent(held)[0]
        result = storage.place.result((held, held), storage.grams.dtype)
        storage.place.copy(storage.grams[0, -held:, -held:], result)
        return storage.place.export(result)

    def recent(self, count: int) -> np.ndarray:
        """Return a host copy of `Storage.grams` for the last ``count`` snapshots."""
        return self.storage.recent(self.count, count)

    def products(self, count: int) -> np.ndarray:
        """Return `recent`, or where that is much the larger, `SmallStorage.factor`."""
        storage = self.storage
        if isinstance(storage, SmallStorage) and storage.length <= min(FEW_CHANNELS, self.size / 2):
            return storage.factor(self.count, count)
        return storage.recent(self.count, count)

    @property
    def snapshots(self) -> Any:
        """The ``(n, *shape)`` snapshots."""
        if not self.count:
            return np.zeros((0, 0))
        place = self.storage.place if self._returns_device_arrays else HOST
        return place.export(self._read(place))

    def combine(self, weights: Any) -> Any:
        """Return ``weights @ snapshots`` for ``(n,)`` or ``(k, n)`` weights, as doubles."""
        storage, weights = self.storage, as_array(weights, "weights")
        check_weights(weights, len(self))
        place, dtype = storage.place, double_type(weights.dtype, storage.dtype)
        result = place.result((*weights.shape[:-1], *storage.shape), dtype)
        if place is HOST or not isinstance(weights, np.ndarray):
            weights = place.put(weights)
        weights = weights[(None,) * (2 - weights.ndim)]
        rows = storage.rows(self.count - len(self), len(self))
        launch.combine(place, weights, rows, result.reshape((len(weights), storage.length)))
        return place.export(result)

    @property
    def _returns_device_arrays(self) -> bool:
        return getattr(self.storage.place, "library", None) is not None

    def _read(self, place: Any) -> Array:
        storage, held = self.storage, len(self)
        result = place.result((held, *storage.shape), storage.dtype)
        return storage.read(self.count - held, held, result)

    def _storage_for(self, snapshots: Array) -> Storage:
        """Return the storage that ``snapshots`` fit, which is new for the first."""
        shape, dtype, storage = snapshots.shape[1:], stored_type(snapshots.dtype), self._storage
        if storage is None:
            if 0 in shape:
                raise ValueError(f"a snapshot of shape {shape} is empty")
            weights = None if self.weights is None else point_weights(self.weights, shape)
            values = self.size * math.prod(shape)
            place = choose_place(self.device, snapshots, values * snapshots.itemsize)
            small = values <= max(SMALL_WINDOW, self.size * FEW_CHANNELS)
            kind = SmallStorage if place is HOST and small else Storage
            return kind(place, self.size, shape, dtype, self.steps and has_steps(dtype), weights)
        check_unchanged(storage.shape, storage.dtype, shape, snapshots.dtype)
        return storage

    def add(self, snapshots: Array) -> None:
        """Do `extend` for one or more snapshots that `as_array` has returned."""
        self.commit()
        storage, new = self._storage_for(snapshots), len(snapshots)
        if storage.lazy and new <= storage.spare:  # only spare rows change, so Ctrl-C may come
            self._advance(storage, new, snapshots)
            return
        if new > storage.spare and storage.dtype.kind in "fc":
            # These will overwrite the window, so no fault may turn up afterwards.
            for start in range(0, new, storage.spare):
                self._check_finite(storage, snapshots[start : start + storage.spare], start)
        with uninterrupted():
            self._advance(storage, new, snapshots[-storage.capacity :])

    def _advance(self, storage: Storage, new: int, arriving: Array = None) -> None:
        stop = self.count + new
        if (bad := storage.advance(stop, min(new, storage.capacity), arriving)) >= 0:
            raise _refusal(storage, self.count + bad, 0)
        self._storage, self.count = storage, stop

    def _check_finite(self, storage: Storage, snapshots: Array, offset: int) -> None:
        """Store ``snapshots`` in the spare rows, and refuse them if one is not finite."""
        start = self.count + self.staged
        if (bad := storage.store_checking(start, snapshots)) >= 0:
            raise _refusal(storage, start + bad, offset)

    def _state(self) -> dict[str, Any]:
        self.commit()
        state = {
            name: getattr(self, name) for name in ("size", "device", "weights", "steps", "count")
        }
        if self.count:
            state |= {"snapshots": self._read(HOST), "grams": self.recent(len(self))}
            if self.device == "auto":  # resume on the same back end where there is one
                state["resume"] = {"device": self.storage.place.name}
        return state

    def _restore(self, state: dict[str, Any]) -> None:
        device = state.get("resume", state)["device"]
        GramWindow.__init__(
            self, state["size"], device, weights=state["weights"], steps=state["steps"]
        )
        if state["count"]:
            self.resume(state["count"], state["snapshots"], state["grams"])
        self.device = state["device"]


def _refusal(storage: Storage, stored_as: int, offset: int) -> NotFiniteError:
    values = storage.read(stored_as, 1, np.empty((1, *storage.shape), storage.dtype))
    return NotFiniteError(f"snapshot {stored_as + offset} holds {fault_in(values)}")


def _stack(xs: Iterable[Any]) -> Array:
    """Return the snapshots of an iterable, which may reuse its buffer, as one array."""
    items = [copy_of(as_stored(as_array(x, "snapshot"))) for x in xs]
    if not items:
        return np.empty(0)
    first, place = items[0], place_of(*items)
    stacked = place.empty((len(items), *first.shape), first.dtype)
    for number, item in enumerate(items):
        check_unchanged(first.shape, first.dtype, item.shape, item.dtype)
        place.copy(item[None], stacked[number : number + 1])
    return stacked
