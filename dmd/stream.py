"""What the streaming SVD and DMD share: a result for each position of a sliding window."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, Self, TypeVar

import numpy as np

from gramstream.dmd.clock import Gaps
from gramstream.dmd.decomposition import Rank
from gramstream.dmd.intake import Intake
from gramstream.dmd.layout import Layout
from gramstream.dmd.options import check_rank
from gramstream.dmd.view import RingSnapshots, View
from gramstream.kernels import GramWindow
from gramstream.kernels.blocks import Progress
from gramstream.kernels.checkpoint import Checkpointed
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.places import Device

Result = TypeVar("Result")


class Stream(Intake, Checkpointed, Generic[Result]):
    """A sliding window that makes one ``Result`` for each position."""

    _products: np.ndarray  # of the snapshots in all the views that are `_live`

    def __init__(
        self, window: int, rank: Rank, dt: float, weights: Any, center: bool, device: Device
    ) -> None:
        self._rank = check_rank(rank)
        self._dt, self.center = positive(dt, "dt"), bool(center)
        self._window = GramWindow(window, device, weights=weights, steps=True)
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
    def ready(self) -> bool:
        """Whether the window is full, so that there are results."""
        return self.count >= self.window

    def update(self, snapshot: Any) -> Self:
        """Take one snapshot, of any fixed shape and type. A refused one changes nothing."""
        self._take(snapshot)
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
        to a block ahead of the last result, and `count` tells how far. If the loop ends early or
        fails, every snapshot drawn stays in the stream, but the block's other results are dropped.
        Call `skip` from the source, not from the loop. Time is the first axis, except that a 2-D
        array needs ``time_axis``. ``progress(done, total)`` is called for arrays.
        """
        return self._yield_all(self._blocks(snapshots, time_axis, progress))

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
        self._products = products = window.products(size + window.count - first)
        found = []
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
