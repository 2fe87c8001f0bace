"""The Dynamic GPCA estimator."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from gramstream.gpca.base import StreamingEstimator, not_fitted
from gramstream.gpca.subspaces import recursion
from gramstream.gpca.subspaces.algebra import complement, unit_rows
from gramstream.gpca.tracking.scene import MAX_TRACKED, Scene, advance
from gramstream.kernels.checks import integer, positive
from gramstream.kernels.indexing import rename, take_rows
from gramstream.kernels.places import Array, Device, Place, as_array, choose_place
from gramstream.kernels.points import as_points
from gramstream.kernels.sampling import magnitude
from gramstream.kernels.subspaces import Flats, all_distances, nearest
from gramstream.kernels.threads import serial_blas, uninterrupted

METHODS = ("auto", "gradient")
MAX_DIMENSION = 1024
#: Products of four coordinates stay finite and normal for data of this size and of its inverse.
MAX_MAGNITUDE = 1e60


class _Polynomial(NamedTuple):
    """The state of the gradient method."""

    coefficients: np.ndarray
    normals: np.ndarray  # of its factors, in the order of their labels


class DynamicGPCA(StreamingEstimator):
    """Follow subspaces that move, from the points of one time step after another.

    A step may bring one point or millions, on the host or on a GPU, and takes time linear in
    their number. Memory does not grow with the steps. No result depends on chance or on the unit.

    Parameters
    ----------
    n_subspaces : int, optional
        By default subspaces may appear and disappear, up to 32 at a time. With a number, none is
        dropped, and a new one takes the label of one that has lost its points.
    dims : int or sequence of int, optional
        The dimensions that subspaces may have. By default each is found.
    method : {"auto", "gradient"}
        ``"gradient"`` takes one normalised-gradient step of size ``mu`` on the vanishing
        polynomial. It needs ``n_subspaces`` hyperplanes, none of which holds the last axis.
    device : {"auto", "cpu", "cuda"}
        Where the passes over all points run; by default, where ``X`` is.

    Attributes
    ----------
    labels_ : (N,) int32
        The label of each latest point's nearest subspace; -1 until one has been found.
    outliers_ : (N,) bool
        Whether the point is farther than ``limits_`` from every subspace.
    ids_ : (n,) int32
        The rising labels of the subspaces in the lists below: ``0 … n - 1`` until one disappears.
    n_subspaces_ : int
    dims_, limits_ : (n,)
    bases_, normals_ : list of (D, d) and of (D, D - d) arrays, with orthonormal columns
    n_steps_ : int

    Examples
    --------
    >>> import numpy as np
    >>> rng, tracker = np.random.default_rng(0), DynamicGPCA()
    >>> for angle in np.linspace(0, np.pi / 2, 80):  # two lines that trade places
    ...     lines = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    ...     X = rng.normal(size=(90, 1)) * lines[[0, 0, 1] * 30] + rng.normal(0, 0.01, (90, 2))
    ...     tracker = tracker.partial_fit(X)
    >>> tracker.predict([[0, 1], [1, 0]]).tolist()
    [0, 1]
    """

    _model: Any  # a `Scene` or a `_Polynomial`
    _options: dict[str, Any]

    def __init__(
        self,
        n_subspaces: int | None = None,
        dims: int | Sequence[int] | None = None,
        *,
        method: str = "auto",
        mu: float = 1.0,
        device: Device = "auto",
    ) -> None:
        self.n_subspaces, self.dims = n_subspaces, dims
        self.method, self.mu, self.device = method, mu, device

    @serial_blas
    def partial_fit(self, X: Any, y: Any = None) -> DynamicGPCA:
        """Take one time step: ``(N, D)`` points, possibly none, or one point. ``y`` is unused."""
        place, X, scale = self._points(X)
        n, dims = self._checked(X.shape[1])
        options = {"n_subspaces": n, "dims": dims, "method": self.method}
        if options != getattr(self, "_options", options):
            raise ValueError("the options changed during the stream; call reset first")
        model: Any = getattr(self, "_model", None)
        if self.method == "gradient":
            model, limits = _descended(model, X, n or 1, self.mu), np.full(n or 1, np.inf)
        else:
            scene = model or Scene.empty(X.shape[1])
            model, limits = advance(scene, X, scale, n, dims)
        bases, ids = _subspaces(model)
        results = _labelled(place, X, bases, ids, limits)
        with uninterrupted():
            self._model, self._options, self.n_features_in_ = model, options, X.shape[1]
            self._latest = results
            self.n_steps_: int = getattr(self, "n_steps_", 0) + 1
            self._publish(bases, ids, limits)
        return self

    def _publish(self, bases: list[np.ndarray], ids: np.ndarray, limits: np.ndarray) -> None:
        self.bases_, self.ids_, self.limits_, self.n_subspaces_ = bases, ids, limits, len(bases)
        self.dims_ = np.array([basis.shape[1] for basis in bases], int)

    @property
    def normals_(self) -> list[np.ndarray]:
        """Computed when read, since each has about ``D²`` entries."""
        return [complement(basis) for basis in self.bases_]

    def predict(self, X: Any) -> Any:
        """Return the ``(N,)`` label of each point's nearest subspace, without taking a step."""
        self._check_found()
        return _labelled(*self._points(X)[:2], self.bases_, self.ids_, self.limits_)[0]

    def transform(self, X: Any) -> Any:
        """Return the ``(N, n_subspaces_)`` distances from each point to each subspace."""
        self._check_found()
        place, X, _ = self._points(X)
        return place.export(all_distances(place, X, Flats.of(self.bases_, None, self.limits_)))

    def _check_found(self) -> None:
        if not getattr(self, "n_subspaces_", 0):
            raise not_fitted("this DynamicGPCA holds no subspace; call partial_fit with points")

    def _points(self, X: Any) -> tuple[Place, Array, float]:
        X = as_array(X, "X")
        place = choose_place(self.device, X, 0)
        X = as_points(place.put(X[None] if X.ndim == 1 else X))[1]
        if X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
            raise ValueError(f"X has {X.shape[1]} dimensions, but the stream {self.n_features_in_}")
        if not 2 <= X.shape[1] <= MAX_DIMENSION:
            raise ValueError(
                f"X must have from 2 to {MAX_DIMENSION:,} dimensions, not {X.shape[1]:,}; points "
                "are rows, and more dimensions need a projection first"
            )
        scale = magnitude(X)
        if not math.isfinite(scale):
            raise ValueError(f"X contains {'NaN' if math.isnan(scale) else 'infinity'}")
        if scale and not 1 / MAX_MAGNITUDE <= scale <= MAX_MAGNITUDE:
            raise ValueError(f"X has a size of {scale:.0e}, beyond 1e-60 to 1e60; rescale it")
        return place, X, scale

    def _checked(self, dimension: int) -> tuple[int | None, list[int] | None]:
        n = None if self.n_subspaces is None else integer(self.n_subspaces, "n_subspaces")
        positive(self.mu, "mu")
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {self.method!r}")
        if (n or 1) > MAX_TRACKED:
            raise ValueError(f"{n:,} subspaces are above the limit of {MAX_TRACKED}")
        dims = None
        if self.dims is not None:
            dims = [integer(d, "dims") for d in np.ravel(self.dims).tolist()]
            if not dims or max(dims) >= dimension:
                raise ValueError(f"dims must be from 1 to {dimension - 1}, not {self.dims}")
        if self.method == "gradient" and (n is None or min(dims or [dimension]) < dimension - 1):
            raise ValueError('method="gradient" needs n_subspaces, and follows only hyperplanes')
        return n, dims

    def _flags(self) -> tuple[Any, Any]:
        self._fed()
        return self._latest

    def _learned(self) -> dict[str, Any]:
        sizes = {"steps": self.n_steps_, "dimension": self.n_features_in_}
        return {"model": self._model, "options": self._options, "limits": self.limits_, **sizes}

    def _resume(self, learned: dict[str, Any], flags: tuple[Any, Any]) -> None:
        self._latest = flags
        fields, self._options = learned["model"], learned["options"]
        gradient = self._options["method"] == "gradient"
        self._model = _Polynomial(**fields) if gradient else Scene.from_fields(fields)
        self.n_steps_, self.n_features_in_ = learned["steps"], learned["dimension"]
        self._publish(*_subspaces(self._model), learned["limits"])


def _subspaces(model: Scene | _Polynomial) -> tuple[list[np.ndarray], np.ndarray]:
    """Return the bases and their labels."""
    if isinstance(model, Scene):
        return model.filters.columns(), model.records["id"].copy()
    bases = [complement(normal[:, None]) for normal in model.normals]
    return bases, np.arange(len(bases), dtype=np.int32)


def _labelled(
    place: Place, X: Array, bases: list[np.ndarray], ids: np.ndarray, limits: np.ndarray
) -> tuple[Any, Any]:
    """Return labels and outlier flags in the caller's array type."""
    if bases and len(X):
        labels, _, outliers = nearest(place, X, Flats.of(bases, None, limits))
        if ids[-1] >= len(ids):
            rename(labels, ids)
    else:
        labels, outliers = (place.result((len(X),), dtype) for dtype in (np.int32, np.bool_))
        place.copy(np.full(len(X), -1, np.int32), labels)
        place.copy(np.ones(len(X), bool), outliers)
    return place.export(labels), place.export(outliers)


def _descended(state: _Polynomial | None, X: Array, n: int, mu: float) -> _Polynomial:
    """Return the polynomial after a gradient step, and its factors' normals in their old order."""
    dimension = X.shape[1]
    polynomial, before = state or (
        recursion.first_coefficients(dimension, n),
        np.eye(dimension)[[-1] * n],
    )
    if not len(X):
        return _Polynomial(polynomial, before)
    with np.errstate(over="ignore", invalid="ignore"):
        polynomial = recursion.gradient_step(polynomial, recursion.embedded_gram(X, n), mu)
    if not np.isfinite(polynomial).all():
        raise ValueError(f"X overflows a polynomial of degree {n}; rescale it")
    some = unit_rows(take_rows(X, np.arange(0, len(X), len(X) // 16 + 1)))
    normals = unit_rows(recursion.factor_normals(polynomial, n, some))
    return _Polynomial(polynomial, normals[linear_sum_assignment(-abs(before @ normals.T))[1]])
