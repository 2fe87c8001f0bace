"""Distances from points to subspaces, and the scatter matrices of groups of points.

``X`` is ``(N, D)``. Subspace ``i`` is ``offsets[i]``, by default the origin, plus the span of the
orthonormal columns of the ``(D, d)`` host array ``bases[i]``; dimensions may differ. Back ends,
``out=`` and ``stream=`` are those of `gramstream.kernels.matrices`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gramstream.kernels.checks import integer
from gramstream.kernels.cpu.flats import fill_table
from gramstream.kernels.monomials import MAX_GRAM_MONOMIALS
from gramstream.kernels.places import Array, Place, as_array, as_out, output, to_host
from gramstream.kernels.points import as_points, finish, nothing, per_point, run, unpack

#: Up to this many normals, or as many as it has dimensions, a subspace is measured along them,
#: which is exact to rounding. Beyond, Pythagoras is cheaper, and good to 1e-7 of the point's norm.
MAX_NORMALS = 32


class Assignment(NamedTuple):
    """For each point: its nearest subspace, the distance to it, and whether it is far from all."""

    labels: Any
    distances: Any
    outliers: Any


class Flats(NamedTuple):
    """Subspaces as the kernels read them.

    Row ``i`` of ``layout`` is ``(start, stop, spans, rank)``: ``table[start]`` is the offset, and
    the rows from there to ``stop`` are a basis if ``spans``, and else normals. The last column of
    the offset's row holds the squared limit.
    """

    table: np.ndarray
    layout: np.ndarray

    @classmethod
    def of(
        cls, bases: Sequence[np.ndarray], offsets: np.ndarray | None, limits: np.ndarray
    ) -> Flats:
        """Return the table of host arrays that have the right shapes."""
        dimension, layout, start = len(bases[0]), [], 0
        for basis in bases:
            rank = basis.shape[1]
            spans = dimension - rank > max(rank, MAX_NORMALS)
            stop = start + 1 + (rank if spans else max(dimension - rank, 0))
            layout.append((start, stop, spans, rank))
            start = stop
        flats = cls(np.zeros((start, dimension + 1)), np.array(layout, np.int32))
        vectors = np.ascontiguousarray(np.concatenate(bases, axis=1).T, np.float64)
        offsets = np.zeros((len(bases), dimension)) if offsets is None else offsets
        if (faulty := fill_table(vectors, offsets, limits, *flats)) >= 0:
            raise ValueError(f"bases[{faulty}] must have orthonormal columns")
        return flats


def assign(
    X: Any,
    bases: Sequence[Any],
    offsets: Any = None,
    limits: Any = None,
    *,
    out: Any = None,
    stream: Any = None,
) -> Assignment:
    """Return ``(N,)`` int32 labels, distances in the type of `veronese`, and outlier flags.

    Ties go to the first subspace. An outlier is farther than ``limits[i]`` from every subspace
    ``i``, or holds NaN. ``out`` is a triple. The cost is one read of ``X``.

    >>> found = assign([[3.0, 1.0], [0.5, 2.0]], [[[1], [0]], [[0], [1]]], limits=[0.8, 0.8])
    >>> [result.tolist() for result in found]
    [[0, 1], [1.0, 0.5], [True, False]]
    """
    outs = unpack(out, Assignment._fields)
    place, X = as_points(X, outs, stream)
    flats = _flats(X.shape[1], bases, offsets, limits)
    targets = [
        output(place, as_out(given), (len(X),), dtype)
        for given, dtype in zip(outs, (np.int32, X.dtype, np.bool_), strict=True)
    ]
    run(place, "assign", "assign", X, flats, *targets, nothing(X, X.dtype, 2))
    return Assignment(*(finish(place, *pair) for pair in zip(targets, outs, strict=True)))


def nearest(place: Place, X: Array, flats: Flats) -> Assignment:
    """Do `assign` for the results of `as_points`, and leave its own for ``place.export``."""
    shape, result = X.shape[:1], place.result
    found = Assignment(result(shape, np.int32), result(shape, X.dtype), result(shape, np.bool_))
    run(place, "assign", "assign", X, flats, *found, nothing(X, X.dtype, 2))
    return found


def all_distances(place: Place, X: Array, flats: Flats, out: Array = None) -> Array:
    """Do `subspace_distances` likewise."""
    target = output(place, out, (len(X), len(flats.layout)), X.dtype)
    unused = [nothing(X, dtype) for dtype in (np.int32, X.dtype, np.bool_)]
    run(place, "assign", "assign", X, flats, *unused, target)
    return target


def subspace_distances(
    X: Any, bases: Sequence[Any], offsets: Any = None, *, out: Any = None, stream: Any = None
) -> Any:
    """Return the ``(N, n)`` distances from each point to each of ``n`` subspaces.

    >>> subspace_distances([[3.0, 1.0]], [[[1], [0]], [[0], [1]]])
    array([[1., 3.]])
    """
    place, X = as_points(X, (out,), stream)
    flats = _flats(X.shape[1], bases, offsets, None)
    return finish(place, all_distances(place, X, flats, as_out(out)), out)


def scatter(
    X: Any,
    labels: Any,
    n_groups: int,
    weights: Any = None,
    *,
    offsets: Any = None,
    skip: Any = None,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return the ``(n_groups, D + 1, D + 1)`` float64 scatter matrices of labelled points.

    Matrix ``g`` is the weighted sum of ``z zᵀ`` over group ``g``, for ``z = (x - offsets[g], 1)``:
    ``[g, :D, :D]`` is the scatter, ``[g, :D, D]`` the sum, and ``[g, D, D]`` the count. Points
    flagged in ``skip``, or labelled outside ``range(n_groups)``, are left out. The cost is
    ``(D + 1)(D + 2) / 2`` multiply-adds a point.

    >>> scatter([[1.0], [2.0], [5.0]], [0, 0, -1], 1)
    array([[[5., 3.],
            [3., 2.]]])
    """
    place, X = as_points(X, (out,), stream)
    n_groups, size = integer(n_groups, "n_groups"), X.shape[1] + 1
    if size > MAX_GRAM_MONOMIALS:
        raise ValueError(
            f"X has {size - 1:,} dimensions, above the limit of {MAX_GRAM_MONOMIALS - 1:,} for "
            "scatter matrices; project the points first, for example by PCA"
        )
    labels = as_array(labels, "labels")
    labels = per_point(place, labels, "labels", X, np.int32 if labels.dtype == np.int32 else int)
    weights = per_point(place, weights, "weights", X, np.float64)
    skip = per_point(place, skip, "skip", X, np.bool_)
    target = output(place, as_out(out), (n_groups, size, size), np.float64)
    centres = _small(offsets, "offsets", (n_groups, size - 1), 0.0)
    run(place, "scatter", "scatter", X, labels, skip, weights, centres, target)
    return finish(place, target, out)


def _small(value: Any, name: str, shape: tuple[int, ...], default: float) -> np.ndarray:
    small = np.empty(shape)
    small[...] = default if value is None else _real(value, name, shape)
    return small


def _real(value: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    array = to_host(as_array(value, name))
    if array.shape != shape or array.dtype.kind == "c":
        raise ValueError(f"{name} must be real with shape {shape}, not {array.dtype} {array.shape}")
    return array


def _flats(dimension: int, bases: Sequence[Any], offsets: Any, limits: Any) -> Flats:
    if not len(bases):
        raise ValueError("bases must hold at least one subspace")
    offsets = _small(offsets, "offsets", (len(bases), dimension), 0.0)
    limits = _small(limits, "limits", (len(bases),), np.inf)
    if not all(limit >= 0 for limit in limits.tolist()):
        raise ValueError(f"limits must not be negative or NaN, but are {limits}")
    vectors = [
        _real(basis, f"bases[{i}]", (dimension, (0, *np.shape(basis))[-1]))
        for i, basis in enumerate(bases)
    ]
    return Flats.of(vectors, offsets, limits)
