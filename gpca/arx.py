"""The switched ARX estimator."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from gramstream.gpca.base import StreamingEstimator, not_fitted
from gramstream.gpca.switching import simulation
from gramstream.gpca.switching.backlog import MAX_BLOCK, Backlog
from gramstream.gpca.switching.orders import Problem
from gramstream.gpca.switching.results import described, excitation, filled
from gramstream.gpca.switching.signals import MAX_MAGNITUDE, Signals, Terms, trajectories
from gramstream.gpca.switching.stream import Stream, advance, descend, in_turn, sampled
from gramstream.gpca.switching.system import System, fit_system
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.places import HOST, Device, check_device
from gramstream.kernels.regression import Modes
from gramstream.kernels.threads import serial_blas, uninterrupted

METHODS = ("auto", "gradient")
MAX_MODES = 16
MAX_ORDER = 32
_FIXED = "n_modes", "na", "nc", "offset", "direct", "max_order", "method", "mu", "memory"
_LEARNED = "stream", "problem", "options", "past", "known"
_NO_OVERFLOW = 1e4  # a size of signal that the gradient recursion takes at any degree
_CHECKED_AT = 500  # rows after which a stream first judges its excitation


class WeakExcitationWarning(UserWarning):
    """The data leave some coefficients of a `SwitchedARX` mode undetermined."""


def _result(name: str) -> Any:
    return property(lambda self: self._results()[name])


class SwitchedARX(StreamingEstimator):
    """Identify a system that switches among linear modes, without knowing when it switches.

    In mode ``i``, ``y[t] = Σⱼ a_[i, j] y[t-1-j] + Σⱼ c_[i, j] u[t-1-j] + direct_[i] u[t] +
    offset_[i] + noise``. Signals have shape ``(samples,)`` or ``(trajectories, samples)``, or are
    lists of trajectories, on the host or on a GPU; ``u`` is None if there is no input. `fit` takes
    time and memory linear in the samples, and `update` constant memory.

    Parameters
    ----------
    n_modes : int, optional
        By default it is found, up to 10.
    na, nc : int, optional
        The numbers of past outputs and inputs. By default each is found, up to ``max_order``.
    offset, direct : bool
        Whether modes have a constant term, and a term in ``u[t]``.
    method : {"auto", "gradient"}
        ``"gradient"`` is the normalised-gradient recursion on the vanishing polynomial, with step
        ``mu``. It needs ``n_modes`` and the orders, and signals of a size near one.
    memory : int
        The latest samples of each mode that `update` fits. Fewer follow changes sooner.
    device : {"auto", "cpu", "cuda"}
        Where the passes over all samples run; by default, where ``y`` is.

    Attributes
    ----------
    a_, c_ : (n, na) and (n, nc)
    direct_, offset_, noise_ : (n,)
        ``noise_`` is a robust standard deviation of each mode's residuals.
    labels_, outliers_ : int32 and bool, laid out as the latest ``y``
        The mode with the smallest residual, or -1 where the past is unknown; and whether no mode
        explains the sample. `fit` puts common modes first, and `update` keeps their numbers.
    n_modes_, na_, nc_ : int
    excitation_ : (n,)
        The inverse condition number of each mode's regressors; zero if they leave it undetermined.
    weak_ : (n,) bool
        The modes for which `WeakExcitationWarning` is given. One that never showed repeats mode 0.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> u, y = rng.normal(size=300), np.zeros(300)
    >>> for t in range(1, 300):
    ...     a, c = (-0.9, 0.8) if rng.random() < 0.7 else (0.7, -1.0)
    ...     y[t] = a * y[t - 1] + c * u[t - 1]
    >>> model = SwitchedARX().fit(u, y)
    >>> np.hstack([model.a_, model.c_]).round(8).tolist()
    [[-0.9, 0.8], [0.7, -1.0]]
    """

    _stream: Stream
    _backlog: Backlog | None = None
    _flagged: Backlog | None = None  # when the labels and outliers in ``_flags`` were found
    _published: tuple[System | None, dict[str, Any]] | None = None

    a_, c_, direct_, offset_, noise_ = map(_result, ("a", "c", "direct", "offset", "noise"))
    n_modes_, na_, nc_ = map(_result, ("n_modes", "na", "nc"))

    def __init__(
        self,
        n_modes: int | None = None,
        na: int | None = None,
        nc: int | None = None,
        *,
        offset: bool = False,
        direct: bool = False,
        max_order: int = 6,
        method: str = "auto",
        mu: float = 1.0,
        memory: int = 1000,
        device: Device = "auto",
    ) -> None:
        self.n_modes, self.na, self.nc = n_modes, na, nc
        self.offset, self.direct, self.max_order = offset, direct, max_order
        self.method, self.mu, self.memory, self.device = method, mu, memory, device

    @serial_blas
    def fit(self, u: Any, y: Any) -> SwitchedARX:
        """Identify the system from whole trajectories. `update` then continues from their ends."""
        parts = trajectories(u, y)[0]
        longest = max((1, *part[0].shape)[-1] for part in parts)
        problem = self._checked(u is not None, longest // 5 or 1)
        _check_length(longest, problem.widest.lag)
        signals = Signals(u, y, self.device, problem.widest.lag)
        if self.method == "gradient":
            chunks = in_turn(signals, problem.widest)
            stream = descend(self._empty(problem), chunks, problem, self.memory, self.mu)
        else:
            system, pool = fit_system(signals, problem)
            size = pool.shape[1]
            stream = Stream(pool, system, size, size, size, 0, 2 * system.terms.width + 4)
        _warn_if_weak(stream, problem, 2)
        return self._commit(stream, signals, problem)

    def update(self, u: Any, y: Any) -> SwitchedARX:
        """Take the next sample, or the next block of samples of each trajectory.

        Until there are enough samples, `ready` is False, coefficients are zero and labels are -1.
        """
        if hasattr(self, "_stream") and not self._options.items() <= vars(self).items():
            raise ValueError("the options changed during the stream; call reset or fit first")
        backlog = self._backlog and self.device in ("auto", "cpu") and self._backlog.extended(u, y)
        if not backlog:
            return self._take(u, y)
        if backlog.waiting > backlog.room:
            self._clear(backlog)
        else:
            self._backlog = backlog
        return self

    @property
    def ready(self) -> bool:
        """Whether there have been enough samples for an estimate."""
        return hasattr(self, "_stream") and self._stream.system is not None

    def predict(self, u: Any, y: Any) -> Any:
        """Return the mode of each sample of other trajectories, laid out as ``y``."""
        system = self._system()
        if (u is None) != (len(self._past) == 1):
            raise ValueError(f"the system was fitted {'with' if u is None else 'without'} an input")
        signals = Signals(u, y, self.device, system.terms.lag)
        _check_length(int(signals.lengths.max()), signals.lag)
        return signals.export(signals.label(system.rows(signals), system.modes)[0])

    @serial_blas
    def simulate(self, u: Any, initial: Any = None, modes: Any = None) -> np.ndarray:
        """Return the ``(T,)`` noise-free output for ``(T,)`` inputs, computed on the host.

        It begins with the ``initial`` outputs, at least ``max(na, nc)`` of them, or else from
        rest. Step ``t`` follows ``modes[t]``. Without ``modes``, it blends the modes by how likely
        each was at such regressors in the fitted data. With no input, ``u`` is the number of steps.
        """
        self._catch_up()
        system, rule = self._system(), None
        if modes is None:
            search = system.search(self._stream.pool, self._problem.widest)
            rule = simulation.learn_rule(search, system)
        else:
            system = filled(system, self._problem)
        return simulation.simulate(system, rule, u, initial, modes)

    @property
    def excitation_(self) -> np.ndarray:
        self._catch_up()
        return excitation(self._system(), self._stream.pool, self._problem)[0]

    @property
    def weak_(self) -> np.ndarray:
        self._catch_up()
        return excitation(self._system(), self._stream.pool, self._problem)[1]

    def _system(self) -> System:
        if not self.ready:
            raise not_fitted("this SwitchedARX has seen too few samples; call fit or update")
        self._renew()
        assert self._stream.system is not None
        return self._stream.system

    def _fixed(self) -> dict[str, Any]:
        """Return the options that a stream cannot change."""
        return {name: getattr(self, name) for name in _FIXED}

    def _checked(self, has_input: bool, most: int = MAX_ORDER) -> Problem:
        check_device(self.device)
        positive(self.mu, "mu")
        integer(self.memory, "memory", 20)
        for name in ("offset", "direct"):
            if not isinstance(getattr(self, name), (bool, np.bool_)):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r}")
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {self.method!r}")
        limit = integer(self.max_order, "max_order")
        n = None if self.n_modes is None else integer(self.n_modes, "n_modes")
        na = min(limit, most) if self.na is None else integer(self.na, "na", 0)
        nc = min(limit, most) * has_input if self.nc is None else integer(self.nc, "nc", 0)
        if (n or 1) > MAX_MODES or max(na, nc, limit) > MAX_ORDER:
            raise ValueError(f"the limits are {MAX_MODES} modes and orders of {MAX_ORDER}")
        if not has_input and (nc or self.direct):
            raise ValueError("u is None, so nc must be 0 or None, and direct False")
        widest = Terms(na, nc, bool(self.direct), bool(self.offset))
        if not widest.width:
            raise ValueError("the modes have no terms: na or nc must be at least 1")
        problem = Problem(n, widest, (self.na is None, self.nc is None and has_input))
        if self.method == "gradient" and (n is None or any(problem.free)):
            raise ValueError('method="gradient" needs n_modes, na and nc')
        return problem

    @staticmethod
    def _empty(problem: Problem) -> Stream:
        return Stream(np.zeros((problem.widest.width + 1, 0)))

    def _take(self, u: Any, y: Any) -> SwitchedARX:
        """Update by samples in any form."""
        if hasattr(self, "_stream"):
            self._catch_up()
            stream, problem = self._stream, self._problem
            signals = Signals(u, y, self.device, problem.widest.lag, self._past, self._known)
        else:
            problem = self._checked(u is not None)
            stream, signals = self._empty(problem), Signals(u, y, self.device, problem.widest.lag)
        if self.method == "gradient":
            rows: Any = in_turn(signals, problem.widest)
        else:
            rows = sampled(stream, signals, problem.widest, self.memory)
        return self._commit(self._advanced(stream, rows, problem, self._fixed()), signals, problem)

    @staticmethod
    def _advanced(before: Stream, rows: Any, problem: Problem, options: dict[str, Any]) -> Stream:
        if options["method"] == "gradient":
            stream = descend(before, rows, problem, options["memory"], options["mu"])
        else:
            stream = advance(before, rows, problem, int(options["memory"]))
        if stream.seen >= _next_check(before):
            _warn_if_weak(stream, problem, 3)
        return stream

    def _commit(self, stream: Stream, signals: Signals, problem: Problem) -> SwitchedARX:
        system, past, backlog = stream.system, signals.past(), None
        if system is None:
            size = signals.values.shape[1]
            flags = [signals.place.put(np.full(size, x)) for x in (np.int32(-1), False)]
        else:
            flags = [*signals.label(system.rows(signals), system.modes)]
        labels, outliers = map(signals.export, flags)
        known = min(signals.known + int(signals.lengths.min()), signals.lag)
        if system and signals.place is HOST and past.shape[1:] == (1, known):
            backlog = Backlog.after(past[:, 0], *_allowance(stream))
        with uninterrupted():
            self._stream, self._problem, self._options = stream, problem, self._fixed()
            self._past, self._known, self._backlog = past, known, backlog
            self._flags, self._flagged, self._published = (labels, outliers), backlog, None
        return self

    def _clear(self, backlog: Backlog) -> None:
        """Let the waiting samples join the stream."""
        widest = self._problem.widest
        rows: Any = backlog.columns(widest)
        if self._stream.polynomial is not None:
            rows = [rows[..., None]]
        stream = self._advanced(self._stream, rows, self._problem, self._options)
        with uninterrupted():
            self._stream, self._past = stream, backlog.values(widest.lag)[:, None]
            self._backlog = backlog.cleared(widest.lag, _allowance(stream)[0])

    def _catch_up(self) -> None:
        if self._backlog and self._backlog.waiting:
            self._clear(self._backlog)

    def _renew(self) -> None:
        """Bring the system up to date; only the gradient recursion changes it between refits."""
        if self._stream.polynomial is not None:
            self._catch_up()

    def _latest_flags(self) -> tuple[Any, Any]:
        if self._backlog is not self._flagged:
            system, backlog = self._system(), self._backlog
            assert backlog is not None
            self._flags, self._flagged = backlog.label(system), backlog
        return super()._latest_flags()

    def _results(self) -> dict[str, Any]:
        self._check_fed()
        self._renew()
        system = self._stream.system
        if self._published is None or self._published[0] is not system:
            self._published = system, described(system, self._problem)
        return self._published[1]

    def _learned(self) -> dict[str, Any]:
        self._catch_up()
        return {name: getattr(self, f"_{name}") for name in _LEARNED}

    def _resume(self, learned: dict[str, Any]) -> None:
        stream, problem = learned["stream"], learned["problem"]
        if system := stream["system"]:
            parts = {"terms": Terms(**system["terms"]), "modes": Modes(**system["modes"])}
            system = System(**system | parts)
        self._stream = Stream(**stream | {"system": system})
        self._problem = Problem(problem["n"], Terms(**problem["widest"]), tuple(problem["free"]))
        self._options, self._past = learned["options"], learned["past"]
        self._known = learned["known"]


def _next_check(stream: Stream) -> int:
    """Return the number of rows at which excitation is next judged."""
    return _CHECKED_AT << (stream.seen // _CHECKED_AT).bit_length()


def _allowance(stream: Stream) -> tuple[int, float]:
    """Return how many samples may wait, and how large: then nothing can be refused or warned of."""
    gradient = stream.polynomial is not None
    room, largest = (MAX_BLOCK, _NO_OVERFLOW) if gradient else (stream.room(), MAX_MAGNITUDE)
    return min(room, _next_check(stream) - stream.seen - 1), largest


def _warn_if_weak(stream: Stream, problem: Problem, depth: int) -> None:
    """Warn from ``depth`` calls inside the estimator; before any change, in case that raises."""
    if stream.system and (weak := excitation(stream.system, stream.pool, problem)[1]).any():
        message = (
            f"weak excitation leaves mode(s) {np.flatnonzero(weak).tolist()} undetermined; "
            "use a richer input, more samples, lower orders or fewer modes"
        )
        warnings.warn(message, WeakExcitationWarning, stacklevel=depth + 2)


def _check_length(longest: int, lag: int) -> None:
    if longest <= lag:
        raise ValueError(
            f"trajectories of {longest} sample(s) are too few for these orders, which need "
            f"at least {lag + 1}; time runs along the last axis"
        )
