"""What the streaming SVD and DMD share: taking snapshots in, one or many at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

import numpy as np

from gramstream.dmd.clock import Gaps
from gramstream.dmd.decomposition import Rank
from gramstream.dmd.layout import (
    Layout,
    find_time_axis,
    mask_of,
    moved,
    refuse_uneven_times,
    unmasked,
)
from gramstream.dmd.options import check_rank
from gramstream.dmd.remote import RemoteWindow
from gramstream.dmd.view import RingSnapshots, View
from gramstream.kernels import GramWindow
from gramstream.kernels.blocks import BLOCK_BYTES, Progress, in_memory, is_dask, open_array, read
from gramstream.kernels.checkpoint import Checkpointed
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.dtypes import rounding
from gramstream.kernels.places import Array, Device, as_array
from gramstream.kernels.window import NotFiniteError

Result = TypeVar("Result")
_SKIP = "; the stream is unchanged, and skip() marks the lost sample"


class Stream(Checkpointed, Generic[Result]):
    """A sliding window that makes one ``Result`` for each position."""

    def __init__(
        self, window: int, rank: Rank, dt: float, weights: Any, center: bool, device: Device
    ) -> None:
        self._rank = check_rank(rank)
        self._dt, self.center = positive(dt, "dt"), bool(center)
        self._window: GramWindow | RemoteWindow = GramWindow(
            window, device, weights=weights, steps=True
        )
        self._live: list[View] = []
        self.reset()

    def reset(self) -> None:
        """Forget every snapshot, and start the clock again."""
        old = self._window
        self._window = GramWindow(old.size, old.device, weights=old.weights, steps=True)
        self._layout, self._rounding = Layout(()), 0.0
        self._gaps = Gaps([(0, 0)])
        self._release()
        self._latest: tuple[View, Result] | None = None

    @property
    def window(self) -> int:
        """The number of snapshots in a full window."""
        return self._window.size

    @property
    def dt(self) -> float:
        """The time between snapshots."""
        return self._dt

    @property
    def rank(self) -> Rank:
        """The option ``rank``."""
        return self._rank

    @property
    def time(self) -> float:
        """The time of the newest snapshot of a full window, counted from the stream's start."""
        return self._current[0].time

    @property
    def count(self) -> int:
        """The number of snapshots taken in so far."""
        return self._window.count

    @property
    def ready(self) -> bool:
        """Whether the window is full, so that there are results."""
        return self.count >= self.window

    @property
    def device(self) -> str:
        """Where the work runs: ``"cpu"`` or ``"cuda"``, or ``"auto"`` until that is known."""
        window = self._window
        if isinstance(window, GramWindow) and window.count:
            return window.storage.place.name
        return window.device

    def update(self, snapshot: Any) -> Self:
        """Take one snapshot, of any fixed shape and type. A refused one changes nothing."""
        window = self._local()
        snapshots = self._admit(snapshot, None)
        try:
            window.add(snapshots)
        except NotFiniteError as error:
            raise ValueError(f"{error}{_SKIP}") from None
        if self._watching:
            self._advanced(1)
        else:  # the result is made if it is asked for
            self._release()
        return self

    def skip(self, count: int = 1) -> None:
        """Mark ``count`` dropped samples. Time goes on, and no pair or delay spans the gap."""
        number = self.count + self._window.staged
        self._gaps = self._gaps.after(number, integer(count, "count", 0), self.count - self.window)

    def scan(
        self,
        snapshots: Any,
        time_axis: int | str | None = None,
        *,
        progress: Progress | None = None,
    ) -> Iterator[Result]:
        """Continue the stream with an array or any iterable, and yield each full window's result.

        Snapshots go in by blocks, which share one read of the window. The stream is therefore up
        to a block ahead of the last result, and `count` tells how far. Nothing drawn from the
        source is lost when the loop ends early or fails. Time is the first axis, except that a
        2-D array needs ``time_axis``. ``progress(done, total)`` is called for arrays.
        """
        if not hasattr(snapshots, "shape"):
            if time_axis not in (None, 0):
                raise ValueError("an iterable yields one snapshot at a time; leave out time_axis")
            return self._yield_all(self._draw(iter(snapshots), 0))
        array = open_array(snapshots, "snapshots")
        ndim = len(array.shape)
        axis = find_time_axis(snapshots, ndim, time_axis, None if ndim == 2 else 0)
        refuse_uneven_times(snapshots, axis, "scan each run, and call skip() between them")
        feed = self._feed_remote if is_dask(array) else self._feed
        return self._yield_all(feed(array, axis, progress or (lambda done, total: None)))

    def _result(self, view: View) -> Result:
        """Return the result for a full window."""
        raise NotImplementedError

    @property
    def _watching(self) -> bool:
        """Whether `_result` must see every window, read or not."""
        return False

    def _anticipate(self, earlier: list[Result], coming: list[Result]) -> None:
        """Get a block's results ready before a scan yields them, knowing the last block's."""

    @property
    def _current(self) -> tuple[View, Result]:
        if not self.ready:
            raise ValueError(f"the window holds {self.count} of {self.window} snapshots; see ready")
        if self._latest is None or self._latest[0].stop != self.count:
            self._advanced(1)
        assert self._latest is not None
        return self._latest

    def _local(self) -> GramWindow:
        if isinstance(self._window, RemoteWindow):
            self._window = self._window.fetch()
        self._window.commit()
        return self._window

    def _admit(self, values: Any, time_axis: int | None, layout_axis: int = 0) -> Array:
        """Return one snapshot, or a block along ``time_axis``, unmasked and with time first."""
        masked, first = np.ma.isMaskedArray(values), not self.count + self._window.staged
        block = values if masked else as_array(values, "snapshot")
        block = block[None] if time_axis is None else moved(block, time_axis, 0)
        if first:
            mask = mask_of(block[:1].reshape(block.shape[1:])) if masked else None
            self._layout = Layout(tuple(block.shape[1:]), layout_axis, mask)
            self._rounding = rounding(block.dtype)
        elif self._layout.time_axis != layout_axis and time_axis is not None:
            self._layout = Layout(self._layout.shape, layout_axis, self._layout.mask)
        if masked or self._layout.mask is not None:
            expected = False if self._layout.mask is None else self._layout.mask
            block = as_array(unmasked(0, block, expected), "snapshot")
        return block

    def _draw(self, source: Iterable[Any], layout_axis: int) -> Iterator[int]:
        """Store snapshots as they come, and yield the size of each block once it is in."""
        window = self._local()
        try:
            for snapshot in source:
                window.stage(self._admit(snapshot, None, layout_axis)[0])
                if not window.room:
                    yield window.commit()
                    window = self._local()
        except BaseException as error:
            new = window.commit()
            if isinstance(error, Exception):
                yield new
            else:
                self._advanced(new)
            if isinstance(error, NotFiniteError):
                raise ValueError(f"{error}{_SKIP}") from None
            raise
        yield window.commit()

    def _feed(self, array: Any, axis: int, progress: Progress) -> Iterator[int]:
        """Take an array in by blocks, and yield the size of each."""
        total = array.shape[axis]
        size = np.prod(array.shape, dtype=float) * array.dtype.itemsize
        held = max(total if in_memory(array) else int(BLOCK_BYTES * total / max(size, 1)), 4)
        for start in range(0, total, held):
            part, done = read(array, axis, slice(start, start + held)), 0
            part = part if np.ma.isMaskedArray(part) else as_array(part, "snapshots")
            while done < part.shape[axis]:
                window = self._local()
                block = read(part, axis, slice(done, done + window.room))
                try:
                    window.add(self._admit(block, axis, axis))
                except ValueError:  # keep the snapshots before the one at fault
                    block = moved(block, axis, 0)
                    yield from self._draw((block[i] for i in range(len(block))), axis)
                    raise
                done += block.shape[axis]
                progress(start + done, total)
                yield block.shape[axis]

    def _feed_remote(self, array: Any, axis: int, progress: Progress) -> Iterator[int]:
        total, step = array.shape[axis], max(self.window, 128)
        if total and not self.count:
            masked = np.ma.isMaskedArray(array._meta)
            first = read(array, axis, slice(1)) if masked else None
            shape = moved(array, axis, 0).shape[1:]
            mask = None if first is None else mask_of(moved(first, axis, 0).reshape(shape))
            self._layout, self._rounding = Layout(shape, axis, mask), rounding(array.dtype)
        self._layout = Layout(self._layout.shape, axis, self._layout.mask)
        for start in range(0, total, step):
            block = moved(array, axis, 0)[start : start + step]
            window, fault = RemoteWindow.after(self._window, block, self._layout)
            new, self._window = window.count - self.count, window
            progress(start + new, total)
            yield new
            if fault:
                raise ValueError(f"{fault}{_SKIP}")

    def _yield_all(self, blocks: Iterator[int]) -> Iterator[Result]:
        earlier: list[Result] = []
        for new in blocks:
            found = self._advanced(new)
            coming = [result for _, result in found]
            self._anticipate(earlier, coming)
            earlier = coming
            for view, result in found:
                yield result
                if view.stop != self.count:
                    view.release()

    def _advanced(self, new: int) -> list[tuple[View, Result]]:
        """Return the views and results of the windows that end in the last ``new`` snapshots."""
        window, size = self._window, self.window
        first = max(window.count - new + 1, size)
        if first > window.count:
            return []
        self._release()
        products, found = window.products(size + window.count - first), []
        channels = self._latest[0].channels if self._latest else self._layout.active(window.weights)
        for offset, stop in enumerate(range(first, window.count + 1)):
            part = slice(offset, offset + size)
            clock, step = self._gaps.clock(stop - size, stop)
            held = (
                RingSnapshots(window, stop) if isinstance(window, GramWindow) else window.held(stop)
            )
            view = View(
                products[part] if products.ndim == 2 else products[:, part, part],
                held,
                self._layout,
                clock,
                stop,
                step * self._dt,
                channels,
                self._rounding,
                self.center,
                self.rank if isinstance(self.rank, int) else None,
            )
            found.append((view, self._result(view)))
        self._live, self._latest = [view for view, _ in found], found[-1]
        return found

    def _release(self) -> None:
        """Cut earlier results off from the ring, whose rows are about to be reused."""
        for view in self._live:
            view.release()
        self._live = []

    def _state(self) -> dict[str, Any]:
        layout = self._layout
        return {
            "window": self._local()._state(),
            "rank": self.rank,
            "dt": self._dt,
            "center": self.center,
            "layout": [layout.shape, layout.time_axis, layout.mask],
            "rounding": self._rounding,
            "gaps": self._gaps.marks,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self._window = GramWindow.__new__(GramWindow)
        self._window._restore(state["window"])
        self._dt, self.center, self._rounding = state["dt"], state["center"], state["rounding"]
        self._rank = state["rank"]
        shape, time_axis, mask = state["layout"]
        self._layout = Layout(tuple(shape), time_axis, mask)
        self._gaps, self._live, self._latest = Gaps(state["gaps"]), [], None
