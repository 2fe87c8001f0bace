"""The input of a batch fit: an array of any kind, or a list of them, with times and weights."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from gramstream.dmd.clock import Clock, clock_from_times
from gramstream.dmd.expansion import BlockSnapshots
from gramstream.dmd.geometry import CoordinateGeometry, coordinate_floor
from gramstream.dmd.history import SAMPLE, Window
from gramstream.dmd.layout import (
    Layout,
    as_rows,
    find_time_axis,
    mask_of,
    moved,
    refuse_uneven_times,
    unmasked,
)
from gramstream.dmd.measure import measure, turned_gram
from gramstream.kernels.blocks import Blocks, Progress, in_memory, is_dask, open_array, read
from gramstream.kernels.checks import fault_in, point_weights
from gramstream.kernels.dtypes import double_type, rounding
from gramstream.kernels.places import Array, as_array, copy_of, place_of, to_host
from gramstream.kernels.threads import cached

#: Smaller arrays are copied, so that the caller may reuse them while modes are yet to be read.
COPY_BYTES = 1 << 23
#: The side of the Gram matrix, at most. Its eigenproblem then takes minutes.
MAX_SIDE = 20_000


class Dataset:
    """Checked snapshots, in place, with their layout and clock."""

    def __init__(
        self,
        X: Any,
        time_axis: int | str | None = None,
        times: Any = None,
        dt: float | None = None,
        weights: Any = None,
        device: str = "auto",
        progress: Progress | None = None,
    ) -> None:
        self.several = _is_list_of_trajectories(X)
        given = list(X) if self.several else [X]
        arrays = [open_array(part, "X") for part in given]
        ndim = len(arrays[0].shape)
        self.axis = find_time_axis(given[0], ndim, time_axis, -1 if ndim <= 2 else None)
        shapes = {tuple(a.shape[: self.axis] + a.shape[self.axis + 1 :]) for a in arrays}
        if len(shapes) > 1 or any(len(a.shape) != ndim for a in arrays):
            raise ValueError(f"the trajectories' shapes differ: {[tuple(a.shape) for a in arrays]}")
        if any(0 in a.shape for a in arrays):
            raise ValueError(
                f"X is empty, with shape {next(a.shape for a in arrays if 0 in a.shape)}"
            )
        lengths = [a.shape[self.axis] for a in arrays]
        if times is None:
            for part in given:
                refuse_uneven_times(part, self.axis, "pass them as times=")
            self.clock, self.dt = _even_clock(lengths), dt or 1.0
        elif self.several and len(times) != len(arrays):
            raise ValueError(f"times must hold one array for each of {len(arrays)} trajectories")
        else:
            self.clock, self.dt = clock_from_times(times if self.several else [times], lengths, dt)
        self.rounding = max(rounding(a.dtype) for a in arrays)
        self.array = _joined(arrays, self.axis)
        self._shared = self.array is arrays[0]
        self.layout = Layout(shapes.pop(), self.axis, self._first_mask())
        self.weights = None if weights is None else point_weights(weights, self.layout.shape)
        self.channels = self.layout.active(self.weights)
        if not self.channels:
            raise ValueError("every point of X is masked or has zero weight")
        self._device, self._progress = device, progress

    def __len__(self) -> int:
        return len(self.clock)

    def _first_mask(self) -> np.ndarray | None:
        if not np.ma.isMaskedArray(getattr(self.array, "_meta", self.array)):
            return None
        first = moved(read(self.array, self.axis, slice(1)), self.axis, 0)
        return mask_of(first.reshape(first.shape[1:]))

    def in_space(self, progress: bool = False) -> Blocks:
        """Return blocks of points, each with all its snapshots."""
        array, axis = self.array, self.axis
        if not self.layout.shape:
            array = read(array, 0, slice(None))[:, None]
        report = self._progress if progress else None
        prepare = None if in_memory(array) else functools.partial(unmasked, axis)
        return Blocks(array, int(axis == 0), device=self._device, progress=report, prepare=prepare)

    def in_time(self, part: slice | None = None) -> Blocks:
        """Return blocks of snapshots: all of them, or one trajectory's."""
        array = self.array
        if part is not None and self.several:
            array = array[(slice(None),) * self.axis + (part,)]
        prepare = functools.partial(unmasked, self.axis, expected=self._expected_mask)
        return Blocks(
            array, self.axis, device=self._device, progress=self._progress, prepare=prepare
        )

    @property
    def _expected_mask(self) -> Any:
        return False if self.layout.mask is None else self.layout.mask

    def snapshots(self) -> BlockSnapshots:
        return BlockSnapshots(self.in_space(), self.axis, self._shared)

    def read(self, start: int, stop: int) -> np.ndarray:
        """Return snapshots as the columns of a double-precision host array."""
        block = unmasked(
            self.axis, read(self.array, self.axis, slice(start, stop)), self._expected_mask
        )
        rows = as_rows(to_host(as_array(block, "X")), self.axis)
        return rows.T.astype(double_type(rows.dtype))

    def averaged(self, run: int) -> Dataset:
        """Return the means of each ``run`` of snapshots. Those of a Dask array stay lazy."""
        if is_dask(self.array):
            import dask.array

            filled = self.array.map_blocks(functools.partial(unmasked, self.axis))
            double = filled.astype(double_type(filled.dtype))
            means = dask.array.coarsen(np.mean, double, {self.axis: run}, trim_excess=True)
            return Dataset(means, self.axis, weights=self.weights, device=self._device)
        whole, step = len(self) - len(self) % run, run << 12
        parts = (self.read(start, min(start + step, whole)) for start in range(0, whole, step))
        means = np.hstack([part.reshape(len(part), -1, run).mean(axis=2) for part in parts])
        return Dataset(means.reshape(*self.layout.shape, -1), -1, weights=self.weights)

    @cached
    def root_weights(self) -> np.ndarray:
        """A column that scales snapshots so that plain inner products are the weighted ones."""
        flat = np.ones(self.layout.channels) if self.weights is None else self.weights.ravel()
        return np.sqrt(flat)[:, None]

    def stretch(
        self, start: int, stop: int, center: bool, mean: np.ndarray | None = None
    ) -> Window:
        """Return some snapshots, as their own coordinates. It suits a few channels."""
        columns, whole = self.read(start, stop), stop - start == len(self)
        energies = self.energies(columns, start)
        if self._progress is not None and whole:
            self._progress(stop, stop)
        if center:
            columns -= columns.mean(axis=1, keepdims=True) if mean is None else mean
        if self.weights is not None:
            columns *= self.root_weights
        floor = coordinate_floor(float(np.linalg.norm(np.sqrt(energies))), self.rounding)
        geometry = CoordinateGeometry(columns, self.channels, floor)
        return Window(geometry, self.clock if whole else self.clock.part(start, stop))

    def measured(self, rank: int | None, center: bool) -> Window:
        """Return all the snapshots, known by their Gram matrix. It suits many channels."""
        check_side(len(self), "snapshots")
        blocks = self.in_space(progress=True)
        aligned = () if self.weights is None else (np.atleast_1d(self.weights),)

        def gram_of(turn: np.ndarray | None) -> np.ndarray:
            gram = blocks.sum(functools.partial(_block_gram, self.axis, turn), *aligned)
            self.refuse_faults(gram.diagonal())
            return gram

        return Window(measure(gram_of, self.channels, self.rounding, rank, center), self.clock)

    def energies(self, columns: np.ndarray, start: int = 0) -> np.ndarray:
        """Return the weighted squared norms of what `read` gave, and refuse faults in it."""
        with np.errstate(all="ignore"):
            energies = self.root_weights[:, 0] ** 2 @ (columns * columns.conj()).real
        self.refuse_faults(energies, start)
        return energies

    def refuse_faults(self, energies: np.ndarray, start: int = 0) -> None:
        """Name the first snapshot whose entry in ``energies`` is not finite."""
        if not np.isfinite(energies).all():
            bad = start + int(np.argmin(np.isfinite(energies)))
            raise ValueError(
                f"snapshot {bad} of X holds {fault_in(self.read(bad, bad + 1))}; drop it and pass "
                "times=, or mask points that are never valid with numpy.ma"
            )


def check_side(side: int, what: str) -> None:
    if side > MAX_SIDE:
        raise ValueError(
            f"{side:,} {what} exceed the limit of {MAX_SIDE:,} on the Gram matrix's side; "
            "fit a shorter record or fewer delays, or use StreamingDMD"
        )


def _block_gram(
    time_axis: int, turn: np.ndarray | None, block: Array, weights: Any = None
) -> np.ndarray:
    return turned_gram(
        as_rows(block, time_axis), turn, None if weights is None else weights.ravel()
    )


def _is_list_of_trajectories(X: Any) -> bool:
    if not isinstance(X, (list, tuple)) or not X or not all(getattr(x, "shape", ()) for x in X):
        return False
    if len(X) > 1 and len(X[0].shape) == 1 and len({x.shape for x in X}) == 1:
        raise ValueError(
            "a list of equally long vectors could be snapshots, channels or trajectories; stack "
            "them as (space, time), or give each trajectory the shape (1, time)"
        )
    return True


def _even_clock(lengths: list[int]) -> Clock:
    if len(lengths) == 1 and lengths[0] <= 2 * SAMPLE:  # longer ones are not worth keeping
        return Clock.regular(lengths[0])
    return Clock([np.arange(n) for n in lengths])


def _joined(arrays: list[Any], axis: int) -> Any:
    """Return the trajectories as one array."""
    first = arrays[0]
    if len(arrays) == 1:
        return copy_of(first) if in_memory(first) and first.nbytes <= COPY_BYTES else first
    if any(map(is_dask, arrays)):
        import dask.array

        return dask.array.concatenate(arrays, axis)
    if any(map(np.ma.isMaskedArray, arrays)):
        return np.ma.concatenate(arrays, axis)
    arrays = [as_array(array, "X") for array in arrays]
    shape, start, place = list(first.shape), 0, place_of(*arrays)
    shape[axis] = sum(array.shape[axis] for array in arrays)
    joined = place.empty(tuple(shape), np.result_type(*(array.dtype for array in arrays)))
    for array in arrays:
        place.copy(array, read(joined, axis, slice(start, start := start + array.shape[axis])))
    return joined
