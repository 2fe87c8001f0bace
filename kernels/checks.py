"""Checks of the options and values that every driver takes."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from gramstream.kernels.dtypes import stored_type
from gramstream.kernels.places import as_array, to_host


def integer(value: Any, name: str, least: int = 1) -> int:
    """Return ``value`` as an int of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def positive(value: Any, name: str) -> float:
    """Return ``value`` as a finite float above zero."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}")
    return float(value)


def fault_in(values: np.ndarray) -> str:
    """Name what makes the sum of squares of ``values`` not finite."""
    if np.isnan(values).any():
        return "NaN"
    if np.isinf(values).any():
        return "infinity"
    return "values whose squares overflow float64"


def check_unchanged(
    shape: tuple[int, ...], stored: np.dtype, new_shape: Any, new_type: np.dtype
) -> None:
    """Refuse a snapshot that does not match a stream's ``shape`` and ``stored`` type."""
    if new_shape != shape:
        raise ValueError(f"the snapshot's shape changed from {shape} to {new_shape}")
    if stored_type(new_type) != stored:
        raise TypeError(f"the snapshot's type changed from {stored} to {new_type}")


def host_weights(weights: Any) -> np.ndarray | None:
    """Return a float64 host copy of the option ``weights``."""
    if weights is None:
        return None
    values = to_host(as_array(weights, "weights"))
    if values.dtype.kind == "c":
        raise TypeError(f"weights must be real numbers, not {values.dtype}")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError("weights must be finite and not negative, and not all zero")
    return values.astype(np.float64)


def point_weights(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `host_weights` broadcast to a snapshot's ``shape``."""
    # Without this, one weight a row of a square grid would pass for one a column.
    if values.ndim not in (0, len(shape)) or any(
        a not in (1, b) for a, b in zip(values.shape, shape, strict=False)
    ):
        raise ValueError(f"weights of shape {values.shape} do not fit snapshots of shape {shape}")
    return np.broadcast_to(values, shape)
