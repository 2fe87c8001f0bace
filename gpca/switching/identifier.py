"""The state of a `SwitchedARX` that has had data, and the order in which it changes."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from gramstream.gpca.switching import results
from gramstream.gpca.switching.backlog import MAX_BLOCK, Backlog
from gramstream.gpca.switching.orders import Problem
from gramstream.gpca.switching.signals import MAX_MAGNITUDE, Signals, Terms
from gramstream.gpca.switching.stream import Stream, advance, descend, in_turn, sampled
from gramstream.gpca.switching.system import System, fit_system
from gramstream.kernels.places import HOST
from gramstream.kernels.regression import Modes
from gramstream.kernels.threads import uninterrupted

NO_OVERFLOW = 1e4  # a size of signal that the gradient recursion takes at any degree
CHECKED_AT = 500  # rows after which a stream first judges its excitation


class WeakExcitationWarning(UserWarning):
    """The data leave some coefficients of a `SwitchedARX` mode undetermined."""


class Identifier:
    """A `Stream`, the ends of its trajectories, and its `Backlog`. Results are found when read.

    ``options`` are the estimator's. Nothing changes if a call raises, even from a warning.
    """

    def __init__(self, problem: Problem, options: dict[str, Any]) -> None:
        self.problem, self.options = problem, options
        self.stream = Stream(np.zeros((problem.widest.width + 1, 0)))
        self.past: Any = None  # and ``known``, as `Signals` takes them
        self.known, self._gradient = 0, options["method"] == "gradient"
        self._backlog: Backlog | None = None
        self._flags: tuple[Backlog | None, Any] = None, None  # and the backlog they were found at
        self._results: tuple[System | None, dict[str, Any]] = None, {}

    def fit(self, signals: Signals) -> None:
        """Begin with whole trajectories."""
        if self._gradient:
            stream = self._advanced(in_turn(signals, self.problem.widest))
        else:
            system, pool = fit_system(signals, self.problem)
            size = pool.shape[1]
            stream = Stream(pool, system, size, size, size, 0, 2 * system.terms.width + 4)
        self._warn_if_weak(stream, 5)
        self._commit(stream, signals)

    def update(self, u: Any, y: Any, device: str) -> None:
        """Go on by samples in any form."""
        backlog = self._backlog and device in ("auto", "cpu") and self._backlog.extended(u, y)
        if backlog and backlog.waiting <= backlog.room:
            self._backlog = backlog
            return
        if backlog:
            stream = self._advanced(self._waiting(backlog))
        else:
            self.catch_up()
            widest, memory = self.problem.widest, self.options["memory"]
            signals = Signals(u, y, device, widest.lag, self.past, self.known)
            if self._gradient:
                stream = self._advanced(in_turn(signals, widest))
            else:
                stream = self._advanced(sampled(self.stream, signals, widest, memory))
        if stream.seen >= _next_check(self.stream):
            self._warn_if_weak(stream, 4)
        self._clear(stream, backlog) if backlog else self._commit(stream, signals)

    def catch_up(self) -> Stream:
        """Return the stream once the waiting samples have joined it."""
        if self._backlog and self._backlog.waiting:
            self._clear(self._advanced(self._waiting(self._backlog)), self._backlog)
        return self.stream

    def system(self) -> System | None:
        """Return the latest estimate; only the gradient recursion changes it between refits."""
        return (self.catch_up() if self._gradient else self.stream).system

    def flags(self) -> tuple[Any, Any]:
        """Return the labels and outliers of the latest call's samples."""
        if self._backlog is not self._flags[0]:
            system, backlog = self.system(), self._backlog
            assert system is not None
            assert backlog is not None
            self._flags = backlog, backlog.label(system)
        return self._flags[1]

    def results(self) -> dict[str, Any]:
        """Return the estimate, as `results.described` does."""
        if (system := self.system()) is not self._results[0] or not self._results[1]:
            self._results = system, results.described(system, self.problem)
        return self._results[1]

    def _waiting(self, backlog: Backlog) -> Any:
        rows = backlog.columns(self.problem.widest)
        return [rows[..., None]] if self._gradient else rows

    def _advanced(self, rows: Any) -> Stream:
        memory = int(self.options["memory"])
        if self._gradient:
            return descend(self.stream, rows, self.problem, memory, self.options["mu"])
        return advance(self.stream, rows, self.problem, memory)

    def _commit(self, stream: Stream, signals: Signals) -> None:
        system, past, backlog = stream.system, signals.past(), None
        if system is None:
            size = signals.values.shape[1]
            flags = [signals.place.put(np.full(size, x)) for x in (np.int32(-1), False)]
        else:
            flags = [*signals.label(system.rows(signals), system.modes)]
        exported = tuple(map(signals.export, flags))
        known = min(signals.known + int(signals.lengths.min()), signals.lag)
        if system and signals.place is HOST and past.shape[1:] == (1, known):
            largest = NO_OVERFLOW if self._gradient else MAX_MAGNITUDE
            backlog = Backlog.after(past[:, 0], self._room(stream), largest)
        with uninterrupted():
            self.stream, self.past, self.known = stream, past, known
            self._backlog, self._flags = backlog, (backlog, exported)

    def _clear(self, stream: Stream, backlog: Backlog) -> None:
        lag = self.problem.widest.lag
        past, backlog = backlog.values(lag)[:, None], backlog.cleared(lag, self._room(stream))
        with uninterrupted():
            self.stream, self.past, self._backlog = stream, past, backlog

    def _room(self, stream: Stream) -> int:
        """Return how many samples can wait without delaying a refit or a warning."""
        room = MAX_BLOCK if self._gradient else stream.room()
        return min(room, _next_check(stream) - stream.seen - 1)

    def _warn_if_weak(self, stream: Stream, stacklevel: int) -> None:
        system = stream.system
        if system and (weak := results.excitation(system, stream.pool, self.problem)[1]).any():
            message = (
                f"weak excitation leaves mode(s) {np.flatnonzero(weak).tolist()} undetermined; "
                "use a richer input, more samples, lower orders or fewer modes"
            )
            warnings.warn(message, WeakExcitationWarning, stacklevel=stacklevel)

    def fields(self) -> dict[str, Any]:
        """Return what a checkpoint holds."""
        self.catch_up()
        names = "stream", "problem", "options", "past", "known"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_fields(cls, fields: dict[str, Any], flags: tuple[Any, Any]) -> Identifier:
        """Undo `fields`, whose named tuples have become dicts."""
        stream, given = fields["stream"], fields["problem"]
        if system := stream["system"]:
            parts = {"terms": Terms(**system["terms"]), "modes": Modes(**system["modes"])}
            system = System(**system | parts)
        problem = Problem(given["n"], Terms(**given["widest"]), tuple(given["free"]))
        self = cls(problem, fields["options"])
        self.stream, self._flags = Stream(**stream | {"system": system}), (None, flags)
        self.past, self.known = fields["past"], fields["known"]
        return self


def _next_check(stream: Stream) -> int:
    """Return the number of rows at which excitation is next judged."""
    return CHECKED_AT << (stream.seen // CHECKED_AT).bit_length()
