"""The switched ARX estimator."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.gpca.base import StreamingEstimator, not_fitted
from gramstream.gpca.switching import simulation
from gramstream.gpca.switching.identifier import Identifier, WeakExcitationWarning
from gramstream.gpca.switching.orders import Problem
from gramstream.gpca.switching.results import excitation, filled
from gramstream.gpca.switching.signals import Signals, Terms, trajectories
from gramstream.gpca.switching.system import System
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.places import Device, check_device
from gramstream.kernels.threads import serial_blas

__all__ = ["SwitchedARX", "WeakExcitationWarning"]

METHODS = ("auto", "gradient")
MAX_MODES = 16
MAX_ORDER = 32
_FIXED = "n_modes", "na", "nc", "offset", "direct", "max_order", "method", "mu", "memory"


def _result(name: str) -> Any:
    return property(lambda self: self._fed().results()[name])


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

    _model: Identifier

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
        model = Identifier(problem, self._fixed())
        model.fit(Signals(u, y, self.device, problem.widest.lag))
        self._model = model
        return self

    def update(self, u: Any, y: Any) -> SwitchedARX:
        """Take the next sample, or the next block of samples of each trajectory.

        Until there are enough samples, `ready` is False, coefficients are zero and labels are -1.
        """
        model = getattr(self, "_model", None)
        if model is None:
            model = Identifier(self._checked(u is not None), self._fixed())
        elif not model.options.items() <= vars(self).items():
            raise ValueError("the options changed during the stream; call reset or fit first")
        model.update(u, y, self.device)
        self._model = model
        return self

    @property
    def ready(self) -> bool:
        """Whether there have been enough samples for an estimate."""
        return hasattr(self, "_model") and self._model.stream.system is not None

    def predict(self, u: Any, y: Any) -> Any:
        """Return the mode of each sample of other trajectories, laid out as ``y``."""
        system = self._system()
        if (u is None) != (len(self._model.past) == 1):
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
        system, rule, problem = self._system(), None, self._model.problem
        if modes is None:
            search = system.search(self._model.catch_up().pool, problem.widest)
            rule = simulation.learn_rule(search, system)
        else:
            system = filled(system, problem)
        return simulation.simulate(system, rule, u, initial, modes)

    @property
    def excitation_(self) -> np.ndarray:
        return excitation(self._system(), self._model.catch_up().pool, self._model.problem)[0]

    @property
    def weak_(self) -> np.ndarray:
        return excitation(self._system(), self._model.catch_up().pool, self._model.problem)[1]

    def _system(self) -> System:
        if (system := self._model.system() if self.ready else None) is None:
            raise not_fitted("this SwitchedARX has seen too few samples; call fit or update")
        return system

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

    def _flags(self) -> tuple[Any, Any]:
        return self._fed().flags()

    def _learned(self) -> dict[str, Any]:
        return self._model.fields()

    def _resume(self, learned: dict[str, Any], flags: tuple[Any, Any]) -> None:
        self._model = Identifier.from_fields(learned, flags)


def _check_length(longest: int, lag: int) -> None:
    if longest <= lag:
        raise ValueError(
            f"trajectories of {longest} sample(s) are too few for these orders, which need "
            f"at least {lag + 1}; time runs along the last axis"
        )
