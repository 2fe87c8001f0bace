"""Arguments that the operations on points share. Points are the rows of a real matrix."""

from __future__ import annotations

import functools
import importlib
from typing import Any

import numpy as np

from gramstream.kernels.places import HOST, Array, Place, as_array, as_out, as_stored, place_of


def as_points(X: Any, outs: tuple[Any, ...] = (), stream: Any = None) -> tuple[Place, Array]:
    """Return the place of the work, and ``X`` there as float32 or float64."""
    X = as_array(X, "X")
    if X.ndim != 2 or not X.shape[1]:
        raise ValueError(f"X must have shape (points, dimensions), not {X.shape}")
    if X.dtype.kind == "c":
        raise TypeError(f"X must be real, not {X.dtype}")
    targets = [as_out(out) for out in outs if out is not None]
    place = place_of(X, *([] if isinstance(X, np.ndarray) else targets), stream=stream)
    if any(overlap(target, X) for target in targets):
        raise ValueError("out must not share memory with X")
    single = X.dtype.kind == "f" and X.dtype.itemsize <= 4
    return place, as_stored(place.put(X), np.float32 if single else np.float64)


def overlap(a: Array, b: Array) -> bool:
    """Tell whether two arrays, anywhere, may share memory."""
    if isinstance(a, np.ndarray) != isinstance(b, np.ndarray):
        return False
    return bool(np.may_share_memory(a, b) if isinstance(a, np.ndarray) else a.overlaps(b))


def per_point(place: Place, value: Any, name: str, X: Array, dtype: Any) -> Array:
    """Return one ``value`` a point in ``place``; None becomes an empty array."""
    if value is None:
        return nothing(X, dtype)
    array = as_array(value, name)
    if array.shape != X.shape[:1]:
        raise ValueError(f"{name} must have shape {X.shape[:1]}, one a point, not {array.shape}")
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"{name} must convert to {np.dtype(dtype)}, but is {array.dtype}")
    if place is HOST:
        return np.require(place.put(array), dtype, ["C", "A"])
    array = place.put(array)
    return array if array.dtype.kind == np.dtype(dtype).kind else as_stored(array, dtype)


def nothing(X: Array, dtype: Any, ndim: int = 1) -> Array:
    """Return the empty array, beside ``X``, that tells a kernel that an argument is absent."""
    if isinstance(X, np.ndarray):
        return np.empty((0,) * ndim, dtype)
    return type(X)(0, (0,) * ndim, None, np.dtype(dtype), X.queue, None)


def unpack(out: Any, names: tuple[str, ...]) -> tuple[Any, ...]:
    """Return the ``out=`` argument of an operation with several results, one item a name."""
    if out is None:
        return (None,) * len(names)
    if not isinstance(out, tuple) or len(out) != len(names):
        raise TypeError(f"out must be a tuple ({', '.join(names)})")
    return out


def finish(place: Place, target: Array, out: Any) -> Any:
    """Return ``out`` if the caller gave it, and otherwise ``target`` in the caller's type."""
    return place.export(target) if out is None else out


def run(place: Place, module: str, function: str, *args: Any) -> Any:
    """Call ``function`` of the back end of ``place``; those for CUDA take the queue first."""
    call = getattr(_back_end(place.name, module), function)
    return call(*args) if place is HOST else call(place, *args)


@functools.cache
def _back_end(name: str, module: str) -> Any:
    return importlib.import_module(f"gramstream.kernels.{name}.{module}")
