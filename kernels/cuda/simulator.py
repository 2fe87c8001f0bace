"""The functions of `driver` for numba's simulator, where device memory is host memory."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.toolkit import cuda


def _nothing(*args: Any) -> None:
    """There is one device, and all work runs at once."""


push = pop = synchronize = order = _nothing


def current_device() -> int:
    return 0


def device_of(address: int) -> int:
    return 0


def free_memory() -> int:
    return sys.maxsize


def allocate(size: int) -> tuple[int, Any]:
    memory = np.empty(size, np.uint8)
    return memory.ctypes.data, memory


def clear(address: int, size: int, stream: int) -> None:
    ctypes.memset(address, 0, size)


def move(target: int, source: int, size: int, stream: int) -> None:
    ctypes.memmove(target, source, size)


upload = download = move


def _argument(arg: Any) -> Any:
    if isinstance(arg, tuple):
        return getattr(arg, "_make", tuple)(map(_argument, arg))
    if not isinstance(arg, DeviceArray):
        return arg
    interface = {
        "version": 3,
        "data": (arg.address or 1, False),
        "shape": arg.shape,
        "strides": arg.strides,
        "typestr": arg.dtype.str,
    }
    view = np.asarray(SimpleNamespace(__array_interface__=interface))
    return cuda.devicearray.FakeCUDAArray(view)


def launch(
    kernel: Any, grid: Any, block: Any, device: int, stream: int, args: Sequence[Any]
) -> None:
    kernel[grid, block](*map(_argument, args))
