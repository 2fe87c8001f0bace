"""A dynamic texture as a linear system: identification and synthesis."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import linalg

from gramstream.gpca.base import Estimator, not_fitted
from gramstream.gpca.video.basis import principal_images
from gramstream.kernels import launch
from gramstream.kernels.checks import integer
from gramstream.kernels.cpu.switching import run_linear
from gramstream.kernels.places import (
    HOST,
    Array,
    Device,
    as_array,
    as_stored,
    choose_place,
    to_host,
)
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import serial_blas

_SWELL = 4.0  # times the clip's variance, which new frames may reach


class DynamicTexture(Estimator):
    """The system ``z[t+1] = A z[t] + b + v[t]``, ``frame[t] = mean + C z[t]`` behind a video.

    For ``T`` frames of ``P`` values, `fit` costs ``T P min(T, P)`` and keeps ``order + 1`` frames.

    Parameters
    ----------
    order : int
        The most states to use. Directions that are only round-off are left out.
    device : {"auto", "cpu", "cuda"}

    Attributes
    ----------
    order_ : int
    transition_ : array of shape (order_, order_)
        ``A``, by least squares.
    eigenvalues_ : complex array of shape (order_,)
        Those of ``A``, by falling magnitude.
    offset_ : array of shape (order_,)
        ``b``, which makes up for the clip's mean not being the system's point of rest.
    noise_covariance_ : array of shape (order_, order_)
        That of ``v``.
    states_ : array of shape (T, order_)
    explained_variance_ratio_ : array of shape (order_,)
    mean_, components_ : arrays of a frame's shape, and of ``order_`` frames
        The mean and the orthonormal columns of ``C``, where the frames were.

    Examples
    --------
    >>> import numpy as np
    >>> t, x = np.ogrid[:40, :64]
    >>> texture = DynamicTexture(2).fit(5 + 0.99**t * np.sin(0.3 * t - 0.2 * x))
    >>> abs(texture.eigenvalues_).round(6), np.angle(texture.eigenvalues_).round(6)
    (array([0.99, 0.99]), array([ 0.3, -0.3]))
    >>> texture.synthesize(100).shape
    (100, 64)
    """

    def __init__(self, order: int, *, device: Device = "auto") -> None:
        self.order = order
        self.device = device

    @serial_blas
    def fit(self, frames: Any, y: None = None) -> Self:
        """Identify the system from at least ``order + 2`` real frames of any shape, time first."""
        if isinstance(frames, Iterator):
            raise TypeError("frames are read more than once, so they must be an array or a list")
        order, frames = integer(self.order, "order"), as_array(frames, "frames")
        _check_frames(frames, order)
        place = choose_place(self.device, frames, frames.nbytes)
        data = as_stored(place.put(frames)).reshape((len(frames), math.prod(frames.shape[1:])))
        images, states, shares = principal_images(place, data, order)
        self.order_, self.states_, self.explained_variance_ratio_ = len(shares), states, shares
        self._fit_dynamics(states)
        self._place, self._images, self._shape = place, images, frames.shape[1:]
        return self

    def _fit_dynamics(self, states: np.ndarray) -> None:
        before, after = states[:-1] - states[:-1].mean(axis=0), states[1:] - states[1:].mean(axis=0)
        self.transition_ = np.linalg.lstsq(before, after)[0].T
        self.offset_ = _offset(states, self.transition_)
        misfit = after - before @ self.transition_.T
        self.noise_covariance_ = misfit.T @ misfit / len(misfit)
        values = np.linalg.eigvals(self.transition_).astype(complex)
        self.eigenvalues_ = values[np.lexsort((-values.imag, -abs(values)))]

    @property
    def mean_(self) -> Any:
        self._check_fitted()
        return self._render(np.eye(self.order_ + 1)[0])

    @property
    def components_(self) -> Any:
        self._check_fitted()
        return self._render(np.eye(self.order_ + 1)[1:])

    @serial_blas
    def synthesize(self, n_frames: int, *, noise: bool = True, random_state: Any = 0) -> Any:
        """Return ``n_frames`` float64 frames that carry on from the last one fitted.

        They stay bounded however many there are: modes that would grow or drift are damped. With
        ``noise=False`` they are the expected frames. Values are not clipped to the input's range.
        """
        self._check_fitted()
        n_frames = integer(n_frames, "n_frames", 0)
        out = self._place.result((n_frames, *self._shape), np.float64)
        transition, covariance = self._tame_system()
        drive = np.tile(_offset(self.states_, transition), (n_frames, 1))
        if noise:
            values, vectors = np.linalg.eigh(covariance)
            root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
            drive += np.random.default_rng(random_state).standard_normal(drive.shape) @ root
        weights = np.column_stack([np.ones(n_frames), drive])
        run_linear(np.ascontiguousarray(transition, float), self.states_[-1].copy(), weights)
        return self._render(weights, out)

    def _check_fitted(self) -> None:
        if not hasattr(self, "order_"):
            raise not_fitted("this DynamicTexture is not fitted yet; call fit")

    def _tame_system(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a transition and a noise covariance under which frames keep the clip's contrast.

        With nearly as many states as frames, even a stable fit can swell manyfold. The estimate
        of Yule and Walker then stands in, whose steady covariance is that of the states.
        """
        states, transition = self.states_, self._stable_transition()
        spread = states.T @ states / len(states)
        power, noise, most = transition, self.noise_covariance_, _SWELL * spread.trace()
        for _ in range(16):  # the variance after 1, 2, 4 … steps
            if not np.vdot(power @ spread, power) + noise.trace() <= most:
                transition = np.linalg.lstsq(states, np.vstack([states[1:], 0 * states[0]]))[0].T
                return transition, spread - transition @ spread @ transition.T
            power, noise = power @ power, noise + power @ noise @ power.T
        return transition, self.noise_covariance_

    def _stable_transition(self) -> np.ndarray:
        """Shrink the eigenvalues that would grow or drift, and leave the others as they are."""
        if not self.order_:
            return self.transition_
        slowest = 1 / len(self.states_)  # a clip cannot show a longer memory than its length
        unexplained = np.trace(self.noise_covariance_) / self.states_.var(axis=0).sum()
        form, basis = linalg.schur(self.transition_)
        starts = [0, *(1 + np.flatnonzero(form.diagonal(-1) == 0))]
        for start, stop in zip(starts, [*starts[1:], self.order_], strict=True):
            block = form[start:stop, start:stop]
            value = np.linalg.eigvals(block)[0]
            steady = abs(value) < 1 + unexplained + 1e-7 and abs(value - 1) > slowest
            limit = 1 - (min(unexplained / 2, slowest) if steady else slowest)
            block *= limit / max(abs(value), limit)
        return basis @ form @ basis.T

    def _render(self, weights: np.ndarray, out: Array = None) -> Any:
        place, rows = self._place, np.atleast_2d(weights)
        if out is None:
            out = place.result((*weights.shape[:-1], *self._shape), np.float64)
        flat = out.reshape((len(rows), self._images.shape[1]))
        launch.combine(place, rows, Rows.of(self._images), flat)
        return place.export(out)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        if "_images" in state:  # a copy synthesises on the CPU
            state |= {"_images": to_host(self._images), "_place": HOST}
        return state


def _check_frames(frames: Array, order: int) -> None:
    if frames.dtype.kind == "c":
        raise TypeError(f"frames must be real, not {frames.dtype}")
    if frames.ndim < 2 or 0 in frames.shape[1:]:
        raise ValueError(f"frames must have shape (time, ...) and hold values, not {frames.shape}")
    if len(frames) < order + 2:
        raise ValueError(f"order {order} needs at least {order + 2} frames, not {len(frames)}")


def _offset(states: np.ndarray, transition: np.ndarray) -> np.ndarray:
    return states[1:].mean(axis=0) - transition @ states[:-1].mean(axis=0)
