"""Taking a stream's snapshots in: one at a time, or in blocks from an array or an iterable."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gramstream.dmd.layout import (
    Layout,
    find_time_axis,
    mask_of,
    moved,
    refuse_uneven_times,
    unmasked,
)
from gramstream.dmd.remote import RemoteWindow
from gramstream.kernels import GramWindow
from gramstream.kernels.blocks import BLOCK_BYTES, Progress, in_memory, is_dask, open_array, read
from gramstream.kernels.dtypes import rounding
from gramstream.kernels.places import Array, as_array
from gramstream.kernels.window import NotFiniteError

_SKIP = "; the stream is unchanged, and skip() marks the lost sample"


class Intake:
    """Fills a window, and loses no snapshot that it has drawn from a source."""

    _window: GramWindow | RemoteWindow
    _layout: Layout
    _rounding: float  # of the snapshots' type

    @property
    def count(self) -> int:
        """The number of snapshots taken in so far."""
        return self._window.count

    @property
    def device(self) -> str:
        """Where the work runs: ``"cpu"`` or ``"cuda"``, or ``"auto"`` until that is known."""
        window = self._window
        if isinstance(window, GramWindow) and window.count:
            return window.storage.place.name
        return window.device

    def _advanced(self, new: int) -> object:
        """Note ``new`` snapshots, whose block an interruption kept from being yielded."""
        raise NotImplementedError

    def _take(self, snapshot: Any) -> None:
        try:
            self._local().add(self._admit(snapshot, None))
        except NotFiniteError as error:
            raise ValueError(f"{error}{_SKIP}") from None

    def _blocks(
        self, snapshots: Any, time_axis: int | str | None, progress: Progress | None
    ) -> Iterator[int]:
        """Check a source, and return an iterator that takes a block in and gives its size."""
        if not hasattr(snapshots, "shape"):
            if time_axis not in (None, 0):
                raise ValueError("an iterable yields one snapshot at a time; leave out time_axis")
            return self._draw(iter(snapshots), 0)
        array = open_array(snapshots, "snapshots")
        ndim = len(array.shape)
        axis = find_time_axis(snapshots, ndim, time_axis, None if ndim == 2 else 0)
        refuse_uneven_times(snapshots, axis, "scan each run, and call skip() between them")
        feed = self._feed_remote if is_dask(array) else self._feed
        return feed(array, axis, progress or (lambda done, total: None))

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
                window.stage(self._admit(snapshot, None, layout_axis))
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
        total, step = array.shape[axis], max(self._window.size, 128)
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
