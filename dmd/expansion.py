"""Large results: weighted sums of the snapshots, computed on demand where the snapshots are."""

from __future__ import annotations

import functools
import math
import zlib
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from gramstream.dmd.layout import Layout, as_rows, moved
from gramstream.kernels import launch
from gramstream.kernels.blocks import Blocks, in_memory, read
from gramstream.kernels.dtypes import double_type
from gramstream.kernels.places import Array, as_array, copy_of, place_of, to_host
from gramstream.kernels.ring import Rows
from gramstream.kernels.threads import serial_blas


class Snapshots(Protocol):
    """Stored snapshots that can be summed."""

    real: bool

    def check(self) -> None:
        """Raise ValueError if the snapshots are no longer there."""

    def sums(self, factors: Sequence[np.ndarray], axis: int) -> Any:
        """Return `sums` of the snapshots, in the caller's array type."""


def sums(
    place: Any, rows: Rows, shape: tuple[int, ...], factors: Sequence[np.ndarray], axis: int
) -> Array:
    """Return ``factors[-1] @ ... @ factors[0] @ rows`` as snapshots of ``shape`` along ``axis``."""
    channels = math.prod(shape)
    dtype = double_type(rows.array.dtype, *(factor.dtype for factor in factors))
    result = place.result((*shape[:axis], len(factors[-1]), *shape[axis:]), dtype)
    direct = axis in (0, len(shape))  # only then do the result's snapshots flatten in place
    for factor in factors:
        if direct and factor is factors[-1]:
            out = as_rows(result, axis)
        else:
            out = place.empty((len(factor), channels), double_type(rows.array.dtype, factor.dtype))
        launch.combine(place, factor, rows, out)
        rows = Rows.of(out)
    if not direct:
        place.copy(out.reshape((len(out), *shape)), moved(result, axis, 0))
    return result


class BlockSnapshots:
    """Snapshots along ``time_axis`` of an array that is split along its first other axis.

    An array that is ``shared`` with the caller is watched for changes.
    """

    def __init__(self, blocks: Blocks, time_axis: int, shared: bool = False) -> None:
        self._blocks, self._time_axis, self._shared = blocks, time_axis, shared
        self.real = blocks.dtype.kind != "c"
        self._probe = self._take_probe()

    def _take_probe(self) -> int:
        """Return a checksum of all of one snapshot, and of some points of all the snapshots."""
        array = points = self._blocks.array
        if not (in_memory(array) and self._shared):
            return 0
        for axis, length in enumerate(array.shape):
            if axis != self._time_axis:
                points = read(points, axis, slice(None, None, length // 16 + 1))
        first = copy_of(to_host(read(array, self._time_axis, slice(1))))
        return zlib.crc32(first, zlib.crc32(to_host(points).tobytes()))

    def check(self) -> None:
        if self._take_probe() != self._probe:
            raise ValueError("X has changed since fit; read modes first, or fit a copy of X")

    def sums(self, factors: Sequence[np.ndarray], axis: int) -> Any:
        blocks, count = self._blocks, len(factors[-1])
        tail = [n for i, n in enumerate(blocks.shape) if i != self._time_axis][1:]
        if axis:
            tail.insert(axis - 1, count)
        dtype = double_type(blocks.dtype, *(factor.dtype for factor in factors))
        function = functools.partial(_block_sums, self._time_axis, factors, axis)
        return blocks.map(function, tuple(tail), dtype, lead=() if axis else (count,))


def _block_sums(time_axis: int, factors: Sequence[np.ndarray], axis: int, block: Array) -> Array:
    shape = moved(block, time_axis, 0).shape[1:]
    return sums(place_of(block), Rows.of(as_rows(block, time_axis)), shape, factors, axis)


class Expansion:
    """The vectors ``snapshots.T @ weights``, and perhaps a ``mean`` given by weights too."""

    def __init__(
        self,
        snapshots: Snapshots,
        layout: Layout,
        weights: np.ndarray,
        mean: np.ndarray | None = None,
    ) -> None:
        self._snapshots, self.layout, self._weights, self._mean = snapshots, layout, weights, mean

    @classmethod
    def of(
        cls, snapshots: Snapshots, layout: Layout, weights: np.ndarray, center: bool
    ) -> Expansion:
        """Return the expansion for weights on the snapshots, which ``center`` takes centred."""
        if not center:
            return cls(snapshots, layout, weights)
        mean = np.full(len(weights), 1 / len(weights))
        return cls(snapshots, layout, weights - weights.mean(axis=0), mean)

    def columns(self) -> Any:
        """Return the vectors as flat columns."""
        layout, count = self.layout, self._weights.shape[1]
        values = self._sums([self._weights.T], max(len(layout.shape), 1))
        return layout.masked(values.reshape((layout.channels, count)), 1)

    @serial_blas
    def series(self, courses: np.ndarray, mean: bool = True) -> Any:
        """Return ``mean + columns @ courses`` as snapshots in the layout, real for real data.

        One-dimensional ``courses`` give one snapshot.
        """
        single, weights, layout = courses.ndim == 1, self._weights, self.layout
        courses = courses[:, None] if single else courses
        if mean and self._mean is not None:
            weights = np.column_stack([weights, self._mean])
            courses = np.vstack([courses, np.ones(courses.shape[1])])
        if self._snapshots.real:
            weights = np.hstack([weights.real, -weights.imag])
            courses = np.vstack([courses.real, courses.imag])
        (held, rank), count = weights.shape, courses.shape[1]
        through_modes = 0 < rank * (held + count) < held * count
        with np.errstate(all="ignore"):
            factors = [weights.T, courses.T] if through_modes else [(weights @ courses).T]
        values = self._sums(factors, layout.time_axis)
        if not layout.shape:
            values = values.reshape((count,))
        values = layout.masked(values, layout.time_axis)
        return values.reshape(layout.shape) if single else values

    def mean(self) -> Any:
        """Return the mean snapshot that was removed, or None."""
        return None if self._mean is None else self.series(np.zeros(self._weights.shape[1]))

    def _sums(self, factors: Sequence[np.ndarray], axis: int) -> Any:
        self._snapshots.check()
        return self._snapshots.sums(factors, axis)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the vectors themselves: the snapshots may be large, in a file or on a GPU."""
        count = self._weights.shape[1]
        weights = (
            self._weights if self._mean is None else np.column_stack([self._weights, self._mean])
        )
        mixing = np.eye(weights.shape[1])
        if self._snapshots.real:
            weights, mixing = (
                np.hstack([weights.real, weights.imag]),
                np.vstack([mixing, 1j * mixing]),
            )
        vectors = to_host(as_array(self._sums([weights.T], 0), "modes"))
        mean = None if self._mean is None else mixing[:, count]
        return _from_vectors, (vectors, self.layout, mixing[:, :count], mean)


def _from_vectors(vectors: np.ndarray, *others: Any) -> Expansion:
    return Expansion(BlockSnapshots(Blocks(vectors, 1), 0), *others)
