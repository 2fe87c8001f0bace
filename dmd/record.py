"""Long records of few channels, known by the Gram matrix of the channels.

DMD depends on its pairs of snapshots only through their sum of outer products. A factor of that
sum is a small set of stand-in pairs with the same decomposition, however long the record.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gramstream.dmd.dataset import Dataset, check_side
from gramstream.dmd.expansion import BlockSnapshots, Expansion
from gramstream.dmd.geometry import CoordinateGeometry, Geometry, coordinate_floor
from gramstream.dmd.history import SAMPLE, Window, sample_starts
from gramstream.dmd.layout import as_rows
from gramstream.dmd.linalg import adjoint, product
from gramstream.dmd.measure import CHUNK_BYTES, any_coordinates, measure, turned_gram
from gramstream.dmd.operator import Pairs
from gramstream.kernels import combine
from gramstream.kernels.blocks import Blocks, add, is_dask
from gramstream.kernels.dtypes import double_type
from gramstream.kernels.places import Array, as_array, on_gpu, place_of, to_host
from gramstream.kernels.threads import map_spans

#: Snapshots whose courses in time are held at once.
WAVE_CHUNK = 1 << 13
#: Runs of up to this many values in all are quicker to decompose than to find stand-ins for.
FEW_VALUES = 1 << 14


class Record:
    """A `History` whose weights are the vectors themselves, a row for each channel."""

    def __init__(self, data: Dataset, rank: int | None, center: bool) -> None:
        self._data, self._center, self.clock = data, center, data.clock
        self._rank = None if center else rank
        self._size, self._dtype = data.layout.channels, double_type(data.array.dtype)
        check_side(2 * self._size, "rows of paired channels")
        metric = np.diag(data.root_weights[:, 0]).astype(self._dtype)
        self.geometry: Geometry = CoordinateGeometry(metric, data.channels, 0.0)
        self.mean = np.zeros((self._size, 1), self._dtype)
        if center:
            total = self._correlate(_ones, None)[0]
            self._refuse_faults(total)
            self.mean = total / len(data)

    @property
    def cheap_delays(self) -> int:
        """The automatic delays that keep a pass within about 10¹⁰ operations."""
        return int(min((1e10 / len(self.clock)) ** 0.5, 400)) // self._size

    def samples(self) -> Iterator[Window]:
        for start in sample_starts(len(self.clock)):
            yield self._data.stretch(start, start + SAMPLE, self._center, self.mean)

    def pairs(self, delays: int) -> Pairs:
        rows, floor = self._runs(delays + 1)
        firsts = [first for first in self.clock.first_columns(delays) if first is not None]
        starts = [(self._data.read(i, i + delays) - self.mean).T.ravel() for i in firsts]
        count, size = rows.shape[1], self._size
        stand_ins = np.column_stack([rows[:-size], rows[size:], *starts])
        scaled = stand_ins * np.tile(self._data.root_weights, (delays, 1))
        return Pairs(
            CoordinateGeometry(scaled, self._data.channels * delays, floor),
            slice(count),
            slice(count, 2 * count),
            functools.partial(product, stand_ins[:size].copy()),
            dict(zip(firsts, itertools.count(2 * count))).__getitem__,
        )

    def _runs(self, depth: int) -> tuple[np.ndarray, float]:
        """Return the runs of ``depth`` snapshots, or stand-ins for them, and their round-off."""
        data, side = self._data, depth * self._size
        check_side(side + self._center, "rows of delayed channels")
        if not is_dask(data.array) and side * len(data) <= max(4 * side**2, FEW_VALUES):
            columns, starts = data.read(0, len(data)), self.clock.columns(depth).starts
            data.energies(columns)
            rows = np.vstack([columns[:, starts + shift] for shift in range(depth)])
            ones: Any = 1.0
        else:
            rows, ones = self._stand_ins(depth)
        size = float(np.linalg.norm(rows * np.tile(data.root_weights, (depth, 1))))
        centred = rows - np.tile(self.mean, (depth, 1)) * ones if self._center else rows
        return centred, coordinate_floor(size, data.rounding)

    def _stand_ins(self, depth: int) -> tuple[np.ndarray, Any]:
        """Return the runs' stand-ins, and with a mean, what a channel of ones is in them."""
        data, blocks, valid = self._data, self._data.in_time(), self.clock.reach >= depth
        constant = 0.0
        if self._center:  # of the data's own size, so that neither rounds the other away
            constant = float(np.abs(data.read(0, 1)).max() + np.abs(self.mean).max())

        def gram_of(turn: np.ndarray | None) -> np.ndarray:
            function = functools.partial(_stacked_gram, data.axis, depth, constant, turn)
            total = blocks.sum(function, valid, halo=depth - 1)
            self._refuse_faults(total)
            return total

        rank = self._rank if data.weights is None else None
        rows = any_coordinates(measure(gram_of, len(data), data.rounding, rank)).T
        return (rows[:-1], rows[-1] / constant) if constant else (rows, 0.0)

    def correlate(
        self, waves: Callable[[np.ndarray], np.ndarray], trajectory: slice
    ) -> tuple[np.ndarray, np.ndarray]:
        correlations, overlaps, totals = self._correlate(waves, trajectory)
        return correlations - self.mean * totals.conj(), overlaps

    def _correlate(self, waves: Callable[[np.ndarray], np.ndarray], part: slice | None) -> Any:
        function = functools.partial(_correlations, self._data.axis, waves)
        return self._data.in_time(part).sum(function, self.clock.steps[part or slice(None)])

    def principal(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        data, (rows, floor) = self._data, self._runs(1)
        values, vectors = CoordinateGeometry(rows * data.root_weights, data.channels, floor).svd(
            rank
        )
        basis = rows @ (vectors / values)
        dual = adjoint(basis * data.root_weights**2)
        function = functools.partial(_projections, data.axis, dual)
        coordinates = to_host(
            as_array(data.in_time().map(function, (len(dual),), self._dtype), "X")
        )
        return basis, coordinates.T - dual @ self.mean

    def expansion(self, weights: np.ndarray) -> Expansion:
        """Return the vectors ``weights`` as sums of unit snapshots, in the data's kind of array."""
        data = self._data
        units: Any = np.eye(self._size, dtype=self._dtype).reshape(-1, *data.layout.shape or (1,))
        if is_dask(data.array):
            import dask.array

            units = dask.array.from_array(units)
        elif on_gpu(data.array):
            units = data.array.queue.put(units)
        mean = self.mean[:, 0] if self._center else None
        return Expansion(BlockSnapshots(Blocks(units, 1), 0), data.layout, weights, mean)

    def _refuse_faults(self, sums: np.ndarray) -> None:
        if not np.isfinite(sums).all():
            function = functools.partial(_energies, self._data.axis)
            self._data.refuse_faults(np.asarray(self._data.in_time().map(function, (), float)))
            raise ValueError("X holds values whose squares overflow float64")


def _ones(steps: np.ndarray) -> np.ndarray:
    return np.ones((1, len(steps)))


def _stacked_gram(
    time_axis: int,
    depth: int,
    constant: float,
    turn: np.ndarray | None,
    block: Array,
    valid: np.ndarray,
) -> np.ndarray:
    """Return the Gram matrix of the channels at ``depth`` shifts, and of a ``constant`` if any."""
    channels, place = as_rows(block, time_axis).T, place_of(block)
    size, count = len(channels), min(len(valid), channels.shape[1] - depth + 1)
    side, dtype = depth * size + bool(constant), double_type(block.dtype)
    step = max(CHUNK_BYTES[place.name] // (side * dtype.itemsize), 1024)
    # The copies below are fastest when they keep the order of the source.
    order = slice(None, None, 1 if abs(channels.strides[1]) <= abs(channels.strides[0]) else -1)
    shape = [side, max(min(step, count), 0)]
    stacked = place.empty(tuple(shape[order]), dtype).transpose((0, 1)[order])
    if constant:
        place.copy(np.full(stacked.shape[1], constant, dtype), stacked[-1])
    total = np.zeros((side, side), dtype)
    for start in range(0, count, step):
        width = min(step, count - start)
        for shift in range(depth):
            shifted = channels[:, start + shift : start + shift + width]
            place.copy(shifted, stacked[shift * size : (shift + 1) * size, :width])
        counted = valid[start : start + width]
        with np.errstate(all="ignore"):
            total += turned_gram(stacked[:, :width], turn, None if counted.all() else counted)
    return total


def _correlations(
    time_axis: int, waves: Callable[[np.ndarray], np.ndarray], block: Array, steps: np.ndarray
) -> tuple[Any, Any, Any]:
    """Return ``XEᴴ``, ``EEᴴ`` and the sums of the rows of ``E``."""
    snapshots = as_rows(block, time_axis)

    def chunk(start: int) -> tuple[np.ndarray, ...]:
        rows = waves(steps[start : start + WAVE_CHUNK])
        conjugates = rows.conj()
        part = to_host(as_array(combine(conjugates, snapshots[start : start + WAVE_CHUNK]), "X"))
        with np.errstate(all="ignore"):
            return part.T, rows @ conjugates.T, rows.sum(axis=1)

    def span(start: int, stop: int) -> Any:
        return functools.reduce(add, map(chunk, range(start, stop, WAVE_CHUNK)))

    work = 0 if on_gpu(block) else 128 * len(steps)
    return functools.reduce(add, map_spans(span, len(steps), work, WAVE_CHUNK))


def _projections(time_axis: int, dual: np.ndarray, block: Array) -> Array:
    snapshots = as_rows(block, time_axis)
    result = place_of(block).result((len(snapshots), len(dual)), double_type(block.dtype))
    combine(dual, snapshots.T, out=result.T)
    return result


def _energies(time_axis: int, block: Array) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.linalg.norm(as_rows(to_host(block), time_axis).astype(complex), axis=1)
