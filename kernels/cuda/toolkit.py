"""The one module that imports ``numba.cuda``."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from gramstream.kernels.caching import cache_on_disk

# Without the package, numba falls back on a built-in CUDA target that lacks what is used here.
VERSION = importlib.metadata.version("numba-cuda")

# numba-cuda 0.30 names this alias, which NumPy 2.5 removed.
if not hasattr(np, "row_stack"):
    np.row_stack = np.vstack  # type: ignore[attr-defined, unused-ignore]  # noqa: NPY201

from numba import cuda  # noqa: E402, TID251

#: Whether kernels run as Python under ``NUMBA_ENABLE_CUDASIM=1``.
SIMULATED = bool(numba.config.ENABLE_CUDASIM)
WARP = 32


def kernel(function: Callable[..., Any]) -> Any:
    """Declare a kernel, compiled at its first `Queue.launch` and cached on disk where possible."""
    compiled = cuda.jit(function)
    return compiled if SIMULATED else cache_on_disk(compiled)


def inline(function: Callable[..., Any]) -> Any:
    """Declare a device function."""
    return cuda.jit(function, device=True)


def problem() -> str | None:
    """Return why no GPU can be used, or None."""
    try:
        if not SIMULATED:
            cuda.cudadrv.driver.driver.get_device_count()  # raises with the driver's own reason
            if not len(cuda.gpus):
                return "no CUDA device is visible"
            cuda.cudadrv.nvvm.NVVM()
    except Exception as error:
        return " ".join(str(error).split())
    return None


def device_name() -> str:
    """Return the name of the current GPU."""
    if SIMULATED:
        return "numba's simulator (not a GPU)"
    name = cuda.get_current_device().name
    return name.decode() if isinstance(name, bytes) else str(name)
