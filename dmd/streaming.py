"""DMD of a sliding window."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from gramstream.dmd.decomposition import Decomposition, Rank
from gramstream.dmd.delays import StreamDelays
from gramstream.dmd.expansion import Expansion
from gramstream.dmd.options import AmplitudeMethod, Delays, Method, Options
from gramstream.dmd.plain import is_plain, solve_plain
from gramstream.dmd.results import Results, Separation
from gramstream.dmd.stream import Stream
from gramstream.dmd.view import View
from gramstream.kernels.checks import integer
from gramstream.kernels.places import Device
from gramstream.kernels.threads import cached, map_spans, serial_blas


class Spectrum(Results):
    """The DMD of one window, computed when first read.

    Small results last. Large ones raise ValueError once the stream has moved on.
    """

    def __init__(self, view: View, options: Options, delays: int, dt: float) -> None:
        self._view, self._options, self._delays, self._dt = view, options, delays, dt

    @property
    def time(self) -> float:
        """The time of the newest snapshot, counted from the stream's start."""
        return self._view.time

    @property
    def start_time(self) -> float:
        """The time of the oldest snapshot, from which `amplitudes` and `forecast` count."""
        return self.time - float(self._view.clock.steps[-1]) * self._dt

    @property
    def dt(self) -> float:
        """The time between snapshots."""
        return self._dt

    @property
    def delays_used(self) -> int:
        """The number of snapshots that were stacked; 1 is plain DMD."""
        return self._delays

    @cached
    def _decomposition(self) -> Decomposition:
        view, options, delays = self._view, self._options, self._delays
        return self._plain or options.decompose(view.history_for(delays), delays)

    @cached
    def _plain(self) -> Decomposition | None:
        if not is_plain(self._view, self._options, self._delays):
            return None
        return solve_plain([self._view], self._view.products, self._options.exact)[0]

    @property
    def _expansion(self) -> Expansion:
        return self._view.expansion(self._decomposition.weights)

    def separate(self, threshold: float | None = None) -> Separation:
        """Return the newest snapshot's background and foreground, as `separate` splits them."""
        view = self._view
        view.snapshots.check()
        plain = self
        if self._options.delays == "auto" and self._delays > 1:
            plain = Spectrum(view, self._options, 1, self._dt)
        weights = plain._decomposition.weights @ plain._background(threshold)[:, -1]
        if view.center:
            weights += 1 / len(weights) - weights.mean()
        newest = np.eye(len(weights))[-1]
        parts = Expansion(view.snapshots, view.layout, np.column_stack([weights, newest - weights]))
        return Separation(*map(parts.series, np.eye(2)))


class StreamingDMD(Stream[Spectrum], Results):
    """DMD of the last ``window`` snapshots, at one read of the window a snapshot.

    Results are computed when asked for, and kept until the next update. The other parameters are
    those of `DMD`, with two differences. ``delays="auto"`` decides once, at the first full window
    with a signal. ``device="auto"`` also sends large host snapshots to a GPU.

    Examples
    --------
    >>> import numpy as np
    >>> x = np.linspace(0, 6, 100)
    >>> stream = StreamingDMD(window=20, dt=0.1)
    >>> for t in 0.1 * np.arange(30):
    ...     stream = stream.update(np.sin(x - 2 * np.pi * t))
    >>> stream.frequency.round(6)
    array([ 1., -1.])
    """

    def __init__(
        self,
        window: int,
        rank: Rank = None,
        dt: float = 1.0,
        *,
        delays: Delays = "auto",
        method: Method = "standard",
        exact: bool = True,
        amplitude_method: AmplitudeMethod = "window",
        weights: Any = None,
        center: bool = False,
        device: Device = "auto",
    ) -> None:
        self.options = Options(rank, delays, method, exact, amplitude_method)
        self.options.check_length(integer(window, "window", 2))
        super().__init__(window, rank, dt, weights, center, device)

    def reset(self) -> None:
        """Forget every snapshot and the automatic delays, and start the clock again."""
        super().reset()
        self._delays = StreamDelays()

    def _result(self, view: View) -> Spectrum:
        delays = self.options.delays
        if delays == "auto":
            self._delays.look(view, self.options.method)
            delays = self._delays.count or 1
            if not view.clock.unbroken:
                delays = min(delays, view.clock.most_delays(1))
        return Spectrum(view, self.options, delays, self._dt)

    @property
    def _watching(self) -> bool:
        return self.options.delays == "auto" and self._delays.count is None

    def _anticipate(self, earlier: list[Spectrum], coming: list[Spectrum]) -> None:
        """Solve a block's windows on all threads, if the caller read every one of the last."""
        if not (earlier and coming and all("_decomposition" in vars(s) for s in earlier)):
            return
        if all(is_plain(s._view, self.options, s._delays) for s in coming):
            with suppress(ValueError):  # it is raised again if that spectrum is read
                found = solve_plain([s._view for s in coming], self._products, self.options.exact)
                for spectrum, plain in zip(coming, found, strict=True):
                    spectrum._plain = plain
                coming = [spectrum for spectrum in coming if not spectrum._plain]

        def solve(start: int, stop: int) -> None:
            for spectrum in coming[start:stop]:
                with suppress(ValueError):
                    _ = spectrum._decomposition

        if coming:
            with serial_blas:
                map_spans(solve, len(coming), sum(spectrum._view.work for spectrum in coming))

    @property
    def spectrum(self) -> Spectrum:
        """The current window's results, as an object that outlasts the next update."""
        return self._current[1]

    @property
    def delays_used(self) -> int:
        """The number of snapshots that are stacked; 1 until the stream has decided."""
        return self.spectrum.delays_used

    @property
    def _decomposition(self) -> Decomposition:
        return self.spectrum._decomposition

    @property
    def _expansion(self) -> Expansion:
        return self.spectrum._expansion

    def separate(self, threshold: float | None = None) -> Separation:
        """Return the newest snapshot's background and foreground, as `separate` splits them."""
        return self.spectrum.separate(threshold)

    def _state(self) -> dict[str, Any]:
        own = {"options": vars(self.options), "delays": vars(self._delays)}
        return super()._state() | own

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.options = Options(**state["options"])
        self._delays = StreamDelays(**state["delays"])
