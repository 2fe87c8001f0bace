"""The element types that kernels read, and the types of their results."""

from __future__ import annotations

import functools

import numpy as np

STORED = tuple(
    np.dtype(name)
    for name in ("uint8", "uint16", "int16", "float32", "float64", "complex64", "complex128")
)


@functools.cache
def stored_type(dtype: np.dtype) -> np.dtype:
    """Return the smallest type in `STORED` that holds ``dtype``, or else the widest."""
    if dtype.kind not in "buifc":
        raise TypeError(f"expected an array of numbers, got type {dtype}")
    fitting = [stored for stored in STORED if np.can_cast(dtype, stored)]
    return fitting[0] if fitting else np.dtype(complex if dtype.kind == "c" else float)


@functools.cache
def sum_type(*dtypes: np.dtype) -> np.dtype:
    """Return the type of inner products: int64 for stored integers, else double precision."""
    if all(stored_type(dtype).kind in "ui" for dtype in dtypes):
        return np.dtype(np.int64)
    return double_type(*dtypes)


def double_type(*dtypes: np.dtype) -> np.dtype:
    """Return complex128 if any of ``dtypes`` is complex, and float64 otherwise."""
    return np.dtype(complex if any(dtype.kind == "c" for dtype in dtypes) else float)


def rounding(dtype: np.dtype) -> float:
    """Return the relative spacing of ``dtype``'s values; integers count as exact."""
    return float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0
