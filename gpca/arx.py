"""The switched ARX estimator."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from gramstream.gpca.base import StreamingEstimator, not_fitted
from gramstream.gpca.switching import simulation
from gramstream.gpca.switching.orders import Problem
from gramstream.gpca.switching.signals import Signals, Terms, trajectories
from gramstream.gpca.switching.stream import Stream, advance, descend
from gramstream.gpca.switching.system import System, excitation, fit_system
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.places import Device, check_device
from gramstream.kernels.regression import GAUSSIAN_SCALE, Modes
from gramstream.kernels.threads import serial_blas, uninterrupted

METHODS = ("auto", "gradient")
MAX_MODES = 16
MAX_ORDER = 32
_FIXED = "n_modes", "na", "nc", "offset", "direct", "max_order", "method", "mu", "memory"
_LEARNED = "stream", "problem", "options", "past", "known"
_CHECKED_AT = 500  # rows after which a stream first judges its excitation


class WeakExcitationWarning(UserWarning):
    """The data leave some coefficients of a `SwitchedARX` mode undetermined."""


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
            stream = self._advanced(self._empty(problem), signals, problem)
        else:
            system, pool = fit_system(signals, problem)
            size = pool.shape[1]
            stream = Stream(pool, system, size, size, size, 0, 2 * system.terms.width + 4)
        return self._commit(stream, signals, problem, check=True)

    @serial_blas
    def update(self, u: Any, y: Any) -> SwitchedARX:
        """Take the next sample, or the next block of samples of each trajectory.

        Until there are enough samples, `ready` is False, coefficients are zero and labels are -1.
        """
        if not hasattr(self, "_stream"):
            problem = self._checked(u is not None)
            stream, signals = self._empty(problem), Signals(u, y, self.device, problem.widest.lag)
        else:
            stream, problem = self._stream, self._problem
            if self._options != self._fixed():
                raise ValueError("the options changed during the stream; call reset or fit first")
            signals = Signals(u, y, self.device, problem.widest.lag, self._past, self._known)
        before, stream = stream.seen, self._advanced(stream, signals, problem)
        due = (before // _CHECKED_AT).bit_length() < (stream.seen // _CHECKED_AT).bit_length()
        return self._commit(stream, signals, problem, check=due)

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
        system, rule = self._system(), None
        if modes is None:
            search = system.search(self._stream.pool, self._problem.widest)
            rule = simulation.learn_rule(search, system)
        else:
            system = _filled(system, self._problem)
        return simulation.simulate(system, rule, u, initial, modes)

    @property
    def excitation_(self) -> np.ndarray:
        return _excitation(self._system(), self._stream, self._problem)[0]

    @property
    def weak_(self) -> np.ndarray:
        return _excitation(self._system(), self._stream, self._problem)[1]

    def _system(self) -> System:
        if not self.ready:
            raise not_fitted("this SwitchedARX has seen too few samples; call fit or update")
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

    def _advanced(self, stream: Stream, signals: Signals, problem: Problem) -> Stream:
        if self.method == "gradient":
            return descend(stream, signals, problem, self.memory, self.mu)
        return advance(stream, signals, problem, self.memory)

    def _commit(
        self, stream: Stream, signals: Signals, problem: Problem, check: bool
    ) -> SwitchedARX:
        system, past = stream.system, signals.past()
        if system is None:
            size = signals.values.shape[1]
            flags = [signals.place.put(np.full(size, x)) for x in (np.int32(-1), False)]
        else:
            flags = [*signals.label(system.rows(signals), system.modes)]
        labels, outliers = map(signals.export, flags)
        # Before the change, so that a warning turned into an error leaves the state as it was.
        if check and system and (weak := _excitation(system, stream, problem)[1]).any():
            message = (
                f"weak excitation leaves mode(s) {np.flatnonzero(weak).tolist()} undetermined; "
                "use a richer input, more samples, lower orders or fewer modes"
            )
            warnings.warn(message, WeakExcitationWarning, stacklevel=4)
        changed = not self.ready or system is not self._stream.system
        with uninterrupted():
            self._known = min(signals.known + int(signals.lengths.min()), signals.lag)
            self._stream, self._problem, self._options = stream, problem, self._fixed()
            self._past, self.labels_, self.outliers_ = past, labels, outliers
            if changed:
                self._publish()
        return self

    def _publish(self) -> None:
        system = self._stream.system
        if system is None:
            terms, count = self._problem.orders()[0], self._problem.n or 0
            raw, self.noise_ = np.zeros((count, terms.width)), np.zeros(count)
        else:
            system = _filled(system, self._problem)
            terms, raw = system.terms, system.raw()
            self.noise_ = system.modes.scales / (GAUSSIAN_SCALE * system.units[0, 0])
        self.n_modes_, self.na_, self.nc_, end = len(raw), terms.na, terms.nc, terms.na + terms.nc
        self.a_, self.c_ = raw[:, : terms.na].copy(), raw[:, terms.na : end].copy()
        self.direct_ = raw[:, end].copy() if terms.direct else np.zeros(len(raw))
        self.offset_ = raw[:, -1].copy() if terms.offset else np.zeros(len(raw))

    def _learned(self) -> dict[str, Any]:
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
        self._publish()


def _check_length(longest: int, lag: int) -> None:
    if longest <= lag:
        raise ValueError(
            f"trajectories of {longest} sample(s) are too few for these orders, which need "
            f"at least {lag + 1}; time runs along the last axis"
        )


@serial_blas
def _excitation(system: System, stream: Stream, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    levels, weak = excitation(system.search(stream.pool, problem.widest), system.modes)
    unseen = 0, max((problem.n or 0) - len(weak), 0)
    return np.pad(levels, unseen), np.pad(weak, unseen, constant_values=True)


def _filled(system: System, problem: Problem) -> System:
    """Repeat the first mode in place of those that were asked for but have not shown."""
    count = len(system.modes.scales)
    if count >= (problem.n or 0):
        return system
    return system.ordered(np.pad(np.arange(count), (0, (problem.n or 0) - count)))
