"""How the caller's arrays are laid out: the time axis, a snapshot's shape, and masked points."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramstream.kernels.blocks import is_dask
from gramstream.kernels.places import Array


def find_time_axis(X: Any, ndim: int, time_axis: int | str | None, default: int | None) -> int:
    """Return the time axis, which is never guessed: without a ``default``, it must be given."""
    if not ndim:
        raise ValueError("a single number has no time axis")
    names = list(getattr(X, "dims", None) or ()) if hasattr(X, "variable") else []
    if isinstance(time_axis, str):
        if time_axis not in names:
            raise ValueError(f"time_axis={time_axis!r} is not among the dimensions {names}")
        return names.index(time_axis)
    if time_axis is None:
        if hasattr(X, "iloc") and X.index.dtype.kind in "mM":  # pandas, with dates down the rows
            names = ["time"]
        if default is None or ("time" in names and names.index("time") != default % ndim):
            raise ValueError(
                f"say which axis of this {ndim}-D array is time: time_axis=0 for the first, "
                "or time_axis=-1 for the last"
            )
        time_axis = default
    if isinstance(time_axis, bool) or not isinstance(time_axis, numbers.Integral):
        raise TypeError(f"time_axis must be an integer, not {time_axis!r}")
    if not -ndim <= int(time_axis) < ndim:
        raise ValueError(f"time_axis={time_axis} is not an axis of a {ndim}-D array")
    return int(time_axis) % ndim


def refuse_uneven_times(X: Any, axis: int, remedy: str) -> None:
    """Refuse a pandas or xarray object whose labels along the time axis show dropped samples."""
    if hasattr(X, "iloc"):
        labels = np.asarray(X.axes[axis])
    elif hasattr(X, "variable") and X.dims[axis] in X.coords:
        labels = np.asarray(X.coords[X.dims[axis]])
    else:
        return
    if labels.dtype.kind in "uifmM" and len(labels) > 2:
        steps = np.abs(np.diff(labels.astype(float)))
        if steps.max() > 1.5 * steps.min():  # months and rounded times are even enough
            raise ValueError(f"the labels along the time axis are not evenly spaced; {remedy}")


def moved(array: Array, source: int, target: int) -> Array:
    """Return a view with one axis moved, as by `numpy.moveaxis`, of any kind of array."""
    axes = [axis for axis in range(array.ndim) if axis != source]
    axes.insert(target, source)
    return array.transpose(axes)


def as_rows(array: Array, time_axis: int) -> Array:
    """Return ``array`` with one flat snapshot a row."""
    array = moved(array, time_axis, 0)
    return array.reshape((len(array), math.prod(array.shape[1:])))


def mask_of(snapshot: Any) -> np.ndarray | None:
    """Return the masked points of a snapshot, or None if it has none."""
    return np.ma.getmaskarray(snapshot).copy() if np.ma.is_masked(snapshot) else None


def unmasked(time_axis: int, block: Any, expected: Any = None) -> Any:
    """Return ``block`` with zeros at its masked points, which then add nothing to any product.

    The mask must be ``expected``, by default that of the block's first snapshot.
    """
    if np.ma.is_masked(block):
        mask = moved(block.mask, time_axis, 0)
        if np.ndim(expected) and mask.shape[1:] != expected.shape:
            raise ValueError(
                f"the snapshot's shape changed from {expected.shape} to {mask.shape[1:]}"
            )
        changed = (mask != (mask[:1] if expected is None else expected)).any()
    else:
        changed = np.any(expected)
    if changed:
        raise ValueError("the mask changes over time; mask each point in all snapshots or in none")
    return block.filled(0) if np.ma.isMaskedArray(block) else block


@dataclass(frozen=True)
class Layout:
    """The shape of one snapshot, where time goes among its axes, and its masked points."""

    shape: tuple[int, ...]
    time_axis: int = 0
    mask: np.ndarray | None = None

    @property
    def channels(self) -> int:
        return math.prod(self.shape)

    def active(self, weights: np.ndarray | None) -> int:
        """Return the number of points that count in inner products."""
        if weights is None:
            return self.channels - (0 if self.mask is None else int(self.mask.sum()))
        counted = np.broadcast_to(weights, self.shape) > 0
        return int(np.sum(counted if self.mask is None else counted & ~self.mask))

    def masked(self, values: Any, axis: int) -> Any:
        """Mask ``values``: snapshots along ``axis``, or flat ones as columns."""
        if self.mask is None or not (isinstance(values, np.ndarray) or is_dask(values)):
            return values
        mask = self.mask if values.ndim == len(self.shape) + 1 else self.mask.ravel()
        mask = np.broadcast_to(np.expand_dims(mask, axis), values.shape)
        if is_dask(values):
            import dask.array

            return dask.array.ma.masked_array(values, mask)
        return np.ma.MaskedArray(values, mask.copy())
