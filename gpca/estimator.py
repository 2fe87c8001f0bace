"""The GPCA estimator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from gramstream.gpca.subspaces import passes
from gramstream.gpca.subspaces.algebra import complement
from gramstream.gpca.subspaces.sample import Arrangement, Options
from gramstream.kernels.blocks import Blocks, Progress
from gramstream.kernels.checks import integer
from gramstream.kernels.threads import serial_blas

METHODS = ("auto", "differentiation", "spectral")
#: Subspaces that can be asked for, at most.
MAX_SUBSPACES = 64


class GPCA(ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, BaseEstimator):
    """Generalized PCA: cluster points that lie near a union of subspaces, and fit the subspaces.

    The subspaces are found in a sample of about 2,000 points, then refitted to all of them, so
    time and memory are linear in ``N``. ``X`` is ``(N, D)``, in memory, on a GPU, in a memory map,
    h5py or Zarr array, or a Dask array; results for each point come back in its type, and stay
    lazy for Dask. No result depends on chance, on the order of the rows, or on their unit.

    Parameters
    ----------
    n_subspaces : int, optional
        By default it is found, up to 32.
    dims : int or sequence of int, optional
        The dimension of all subspaces, or of each in the order of the labels. By default found.
    affine : bool
        Whether subspaces may miss the origin.
    method : {"auto", "differentiation", "spectral"}
        The last two are the textbook algorithms. They need ``n_subspaces``, and no outliers.
    device : {"auto", "cpu", "cuda"}
        Where the passes over all points run; by default, where ``X`` is.

    Attributes
    ----------
    labels_ : (N,) int32
        The nearest subspace of each point. Unless ``dims`` sets the order, large groups are first.
    outliers_ : (N,) bool
        Whether the point is farther than ``limits_`` from every subspace.
    n_subspaces_ : int
    dims_ : (n,) int
    bases_, normals_ : list of (D, d) and of (D, D - d) arrays, with orthonormal columns
    offsets_ : (n, D)
        The centre of each affine subspace's points; zero otherwise.
    limits_ : (n,)
    method_ : str
        The route taken: ``"mixture"``, ``"affinity"`` when the spectrum has no noise floor, as for
        images of faces, or the named method.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> plane = rng.normal(size=(200, 3)) * [1, 1, 0.01]
    >>> line = rng.normal(size=(100, 3)) * [0.01, 0.01, 1]
    >>> model = GPCA().fit(np.vstack([plane, line]))
    >>> model.dims_.tolist(), model.predict([[0, 0, 2], [1, 1, 0]]).tolist()
    ([2, 1], [1, 0])
    """

    def __init__(
        self,
        n_subspaces: int | None = None,
        dims: int | Sequence[int] | None = None,
        affine: bool = False,
        *,
        method: str = "auto",
        device: str = "auto",
    ) -> None:
        self.n_subspaces = n_subspaces
        self.dims = dims
        self.affine = affine
        self.method = method
        self.device = device

    def fit(self, X: Any, y: Any = None, *, progress: Progress | None = None) -> GPCA:
        """Fit the subspaces to ``X``, calling ``progress(rows_done, rows)`` during each pass."""
        blocks = self._blocks(X, progress)
        options = self._options(blocks.shape[1])
        with serial_blas:
            found = passes.fit(blocks, options)
        labels, outliers = passes.labels(blocks, found, check=False), passes.outliers(blocks, found)
        validate_data(self, X if hasattr(X, "columns") else _outline(blocks), skip_check_array=True)
        self.labels_, self.outliers_ = labels, outliers
        self.bases_ = [_signed(basis) for basis in found.bases]
        self.offsets_, self.limits_, self.method_ = found.offsets, found.limits, found.route
        self.dims_ = np.array([basis.shape[1] for basis in found.bases])
        self.n_subspaces_ = self._n_features_out = len(found.bases)
        return self

    @property
    def normals_(self) -> list[np.ndarray]:
        """Computed when read, since each has about ``D²`` entries."""
        return [_signed(complement(basis)) for basis in self.bases_]

    def predict(self, X: Any) -> Any:
        """Return the ``(N,)`` number of each point's nearest subspace."""
        return passes.labels(*self._fitted(X), check=True)

    def transform(self, X: Any) -> Any:
        """Return the ``(N, n_subspaces_)`` distances from each point to each subspace."""
        return passes.distances(*self._fitted(X))

    def _fitted(self, X: Any) -> tuple[Blocks, Arrangement]:
        if not hasattr(self, "bases_"):
            check_is_fitted(self)
        blocks = self._blocks(X)
        if hasattr(X, "columns"):
            validate_data(self, X, reset=False, skip_check_array=True)
        elif blocks.shape[1] != self.n_features_in_ or hasattr(self, "feature_names_in_"):
            validate_data(self, _outline(blocks), reset=False, skip_check_array=True)
        return blocks, Arrangement(self.bases_, self.offsets_, self.limits_, self.method_)

    def _blocks(self, X: Any, progress: Progress | None = None) -> Blocks:
        if not _stays_in_place(X):
            X = check_array(
                X, dtype=(np.float64, np.float32), ensure_all_finite=False, estimator=self
            )
        blocks = Blocks(X, device=self.device, progress=progress)
        if len(blocks.shape) != 2 or not all(blocks.shape):
            raise ValueError(f"X must have shape (points, dimensions), not {blocks.shape}")
        if blocks.dtype.kind == "c":
            raise ValueError(f"X must be real, not {blocks.dtype}")
        return blocks

    def _options(self, dimension: int) -> Options:
        n = None if self.n_subspaces is None else integer(self.n_subspaces, "n_subspaces")
        if not isinstance(self.affine, (bool, np.bool_)):
            raise TypeError(f"affine must be True or False, not {self.affine!r}")
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {self.method!r}")
        if dimension < 2:
            raise ValueError("subspaces need at least 2 dimensions, but X has 1 feature(s)")
        dims = None
        if isinstance(self.dims, (Sequence, np.ndarray)) and np.ndim(self.dims):
            dims = [integer(d, "each of dims") for d in self.dims]
            if not dims or n not in (None, len(dims)):
                raise ValueError(f"dims needs one entry for each of {n or 'the'} subspaces: {dims}")
            n = len(dims)
        if n is not None and n > MAX_SUBSPACES:
            raise ValueError(f"{n:,} subspaces are above the limit of {MAX_SUBSPACES}")
        if dims is None and self.dims is not None:
            dims = [integer(self.dims, "dims")] * (n or 1)
        if dims and max(dims) >= dimension:
            raise ValueError(
                f"dims must be from 1 to {dimension - 1} for points in {dimension} dimensions, "
                f"not {max(dims)}"
            )
        if n is None and self.method != "auto":
            raise ValueError(f"method={self.method!r} needs n_subspaces")
        return Options(n, dims, bool(self.affine), self.method)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _stays_in_place(X: Any) -> bool:
    """Tell whether ``X`` needs no conversion, or is a stored, masked or device array."""
    if type(X) is np.ndarray:
        return X.ndim == 2 and X.size > 0 and X.dtype.char in "df"
    marks = ("chunks", "requires_grad", "__cuda_array_interface__", "__cuda_ndarray__")
    special = not hasattr(X, "columns") and any(hasattr(X, mark) for mark in marks)
    return special or isinstance(X, (np.memmap, np.ma.MaskedArray))


def _outline(blocks: Blocks) -> np.ndarray:
    """Return a stand-in that shows scikit-learn the number of features."""
    return np.empty((0, blocks.shape[1]))


def _signed(columns: np.ndarray) -> np.ndarray:
    """Make each column's largest entry positive."""
    largest = columns[np.abs(columns).argmax(axis=0), np.arange(columns.shape[1])]
    return columns * np.where(largest < 0, -1, 1)
