"""How CPU kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba

from gramstream.kernels.caching import cache_on_disk

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile ``function`` on first use, without the GIL, and cache it on disk where possible.

    Sums may be reordered and fused, so that loops vectorise. NaN and infinity keep their meaning,
    but test for them with ``abs(x) < inf``: numba's ``isfinite`` takes ``x - x``, which may cancel.
    """
    return cache_on_disk(numba.njit(nogil=True, **_OPTIONS)(function))


def brief(function: Callable[..., Any]) -> Any:
    """Do `kernel` for work of microseconds. It keeps the GIL, which can take longer to get back."""
    return cache_on_disk(numba.njit(**_OPTIONS)(function))


def inline(function: Callable[..., Any], **options: Any) -> Any:
    """Compile ``function`` as a part of the kernels that call it."""
    unwrapped = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(function, forceinline=True, error_model="numpy", **unwrapped, **options)


def in_order(function: Callable[..., Any]) -> Any:
    """Do `inline` for arithmetic that must not be reordered, as its caller's may be."""
    return inline(function, fastmath={"contract"})
