"""DMD of a whole array."""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from gramstream.dmd.dataset import Dataset
from gramstream.dmd.decomposition import Decomposition, Rank
from gramstream.dmd.expansion import Expansion
from gramstream.dmd.history import SAMPLE, Window
from gramstream.dmd.layout import unmasked
from gramstream.dmd.options import AmplitudeMethod, Delays, Method, Options
from gramstream.dmd.oversampling import reconsider
from gramstream.dmd.record import Record
from gramstream.dmd.results import Results, Separation
from gramstream.kernels import combine
from gramstream.kernels.blocks import Progress, is_dask
from gramstream.kernels.checks import host_weights, integer, positive
from gramstream.kernels.places import Device, as_array, check_device, on_gpu, place_of
from gramstream.kernels.threads import serial_blas


class _Fit(NamedTuple):
    decomposition: Decomposition
    expansion: Expansion
    dt: float
    several: bool  # whether the input was a list of trajectories


class DMD(Results):
    """Dynamic mode decomposition of snapshots in memory, on a GPU, on disk or on a cluster.

    A fit reads the data once, or twice where weak modes or a large offset need it, and costs
    ``points * snapshots * min(points, snapshots)`` operations. See `Results` for what it gives.

    Parameters
    ----------
    rank : int, "auto" or None
        The most modes to return. None keeps the numerical rank, and "auto" cuts at the noise.
    dt : float, optional
        The time between snapshots: by default the usual step of ``times``, or else 1.
    delays : int or "auto"
        Snapshots to stack. "auto" stays at 1 unless plain DMD fails to explain the data.
    method : {"standard", "tls", "optimized"}
        Least squares on pairs of snapshots; total least squares; or the best fit of
        exponentials to all the snapshots.
    exact : bool
        Exact modes, or modes projected on the leading left singular vectors.
    amplitude_method : {"window", "first", "fast"}
        Least squares over all the snapshots, or over the first; or the first's coordinates.
    weights : array, optional
        A weight for each point, such as its cell's area, in every norm and inner product.
    center : bool
        Remove the mean snapshot first. Reconstructions and forecasts get it back.
    device : {"auto", "cpu", "cuda"}
        "auto" works where the data are.

    Examples
    --------
    >>> import numpy as np
    >>> t = 0.1 * np.arange(50)
    >>> fit = DMD(dt=0.1).fit(np.exp(-0.2 * t) * np.cos(2 * np.pi * 1.5 * t))
    >>> fit.frequency.round(6), fit.growth_rate.round(6)
    (array([ 1.5, -1.5]), array([-0.2, -0.2]))
    """

    def __init__(
        self,
        rank: Rank = None,
        dt: float | None = None,
        *,
        delays: Delays = "auto",
        method: Method = "standard",
        exact: bool = True,
        amplitude_method: AmplitudeMethod = "window",
        weights: Any = None,
        center: bool = False,
        device: Device = "auto",
    ) -> None:
        check_device(device)
        self.options = Options(rank, delays, method, exact, amplitude_method)
        self.weights, self.center, self.device = host_weights(weights), bool(center), device
        self._dt = None if dt is None else positive(dt, "dt")
        self._fitted: _Fit | None = None

    def fit(
        self,
        X: Any,
        time_axis: int | str | None = None,
        *,
        times: Any = None,
        progress: Progress | None = None,
    ) -> Self:
        """Fit ``X``: ``(space, time)``, one channel, or a list of such trajectories.

        Above two dimensions, ``time_axis`` must say which is time. ``times`` gives each
        snapshot's time where some were dropped; no pair or delay spans a gap. ``progress`` is
        called as ``progress(done, total)`` during each pass. A large ``X`` is not copied, and
        must stay unchanged until its modes and reconstructions have been read.
        """
        return self._fit_data(
            Dataset(X, time_axis, times, self._dt, self.weights, self.device, progress)
        )

    @serial_blas
    def _fit_data(self, data: Dataset) -> Self:
        self.options.check_length(len(data))
        self._fitted = _Fit(*self._decompose(data), data.dt, data.several)
        return self

    def _decompose(self, data: Dataset) -> tuple[Decomposition, Expansion]:
        """Decompose by the Gram matrix of the smaller side."""
        options, points, delays = self.options, data.layout.channels, None
        if len(data) > max(SAMPLE, 2 * points):
            record = Record(data, options.rank_limit, self.center)
            delays = options.delays_for(record, record.cheap_delays)
            if (delays + 1) * points < len(data):
                fit = options.decompose(record, delays)
                if options.allows_averaging and data.clock.unbroken:
                    fit = reconsider(fit, data, record, self._decompose)
                return fit, record.expansion(fit.weights)
        window: Window
        if points < min(len(data), SAMPLE) and not is_dask(data.array):
            window = data.stretch(0, len(data), self.center)
        else:
            window = data.measured(options.rank_limit, self.center)
        fit = options.decompose(window, delays or options.delays_for(window))
        return fit, Expansion.of(data.snapshots(), data.layout, fit.weights, self.center)

    @property
    def _fit(self) -> _Fit:
        if self._fitted is None:
            raise ValueError("this DMD has no results yet; call fit first")
        return self._fitted

    @property
    def _decomposition(self) -> Decomposition:
        return self._fit.decomposition

    @property
    def _expansion(self) -> Expansion:
        return self._fit.expansion

    @property
    def rank(self) -> Rank:
        """The option ``rank``."""
        return self.options.rank

    @property
    def dt(self) -> float:
        """The time between snapshots."""
        return self._fitted.dt if self._fitted else self._dt or 1.0

    @property
    def dynamics(self) -> Any:
        """The ``(r, snapshots)`` amplitudes in time; a list, for a list of trajectories."""
        fit = self._decomposition
        if not self._fit.several:
            return fit.courses()
        return [fit.courses(i) for i in range(len(fit.all_amplitudes))]

    @property
    def reconstructed_data(self) -> Any:
        """The model at the snapshots' times, in the input's layout; a list, for a list."""
        series, dynamics = self._expansion.series, self.dynamics
        return list(map(series, dynamics)) if isinstance(dynamics, list) else series(dynamics)

    def forecast(self, times: Any, trajectory: int = 0) -> Any:
        """Return the model of one trajectory at ``times``, counted from its first snapshot.

        Times may fall between snapshots or beyond them. One number gives one snapshot.
        """
        count = len(self._decomposition.all_amplitudes)
        if integer(trajectory, "trajectory", 0) >= count:
            raise ValueError(f"trajectory must be below {count}, not {trajectory}")
        return self._forecast(times, trajectory)


def separate(
    X: Any,
    time_axis: int | str | None = None,
    *,
    rank: Rank = None,
    threshold: float | None = None,
    delays: int = 1,
    device: Device = "auto",
) -> Separation:
    """Split ``X`` into a low-rank background and a sparse foreground, which add up to it.

    The background is the modes with ``abs(log(eigs))`` below ``threshold``. By default that is
    ``1 / snapshots``: they turn less than a radian in the whole record. The rest is as in `DMD`.

    >>> import numpy as np
    >>> X = 10 + np.tile(np.eye(4), 5)  # a bright point that circles over a steady level
    >>> low_rank, sparse = separate(X)
    >>> low_rank[:, 0].round(6), sparse[:, 0].round(6)
    (array([10.25, 10.25, 10.25, 10.25]), array([ 0.75, -0.25, -0.25, -0.25]))
    """
    if threshold is not None:
        positive(threshold, "threshold")
    fit, data = DMD(rank, delays=delays, device=device), Dataset(X, time_axis, device=device)
    if data.several:
        raise TypeError("separate takes one array; stack the frames, and pass time_axis")
    fit._fit_data(data)
    low_rank = fit._expansion.series(fit._background(threshold))
    if isinstance(low_rank, np.ndarray) and not on_gpu(data.array):
        return Separation(low_rank, np.asarray(unmasked(data.axis, data.array)) - low_rank)
    if is_dask(low_rank):
        return Separation(low_rank, data.array - low_rank)
    background = as_array(low_rank, "X")
    place = place_of(background)
    both = place.empty((2, *background.shape), background.dtype)
    sparse = place.result(background.shape, background.dtype)
    place.copy(data.array, both[0])
    place.copy(background, both[1])
    combine([1, -1], both.reshape((2, sparse.size)), out=sparse.reshape((sparse.size,)))
    return Separation(low_rank, place.export(sparse))
