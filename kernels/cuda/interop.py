"""Borrowing CuPy, PyTorch and Numba arrays, and making results of the same kind."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue, driver
from gramstream.kernels.cuda.toolkit import cuda
from gramstream.kernels.places import as_array


class _Numba:
    """Numba's arrays remember their stream. They also serve for libraries not known here."""

    def current(self, queue: Queue) -> Queue:
        return queue

    def empty(self, queue: Queue, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        stream = cuda.external_stream(queue.stream) if queue.stream else 0
        array = cuda.device_array(shape, dtype, stream=stream)
        array.stream_owner = queue  # an external stream does not keep the real one alive
        return as_array(array, "result")


class _CuPy:
    def current(self, queue: Queue) -> Queue:
        return queue.on_stream(sys.modules["cupy"].cuda.get_current_stream(queue.device))

    def empty(self, queue: Queue, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(queue.device):
            return as_array(cupy.empty(shape, dtype), "result")


class _Torch:
    def current(self, queue: Queue) -> Queue:
        return queue.on_stream(sys.modules["torch"].cuda.current_stream(queue.device))

    def empty(self, queue: Queue, shape: tuple[int, ...], dtype: np.dtype) -> DeviceArray:
        torch = sys.modules["torch"]
        kind = getattr(torch, dtype.name)
        return as_array(torch.empty(shape, dtype=kind, device=f"cuda:{queue.device}"), "result")


_NUMBA = _Numba()
_LIBRARIES: list[tuple[str, str, Any]] = [
    ("cupy", "ndarray", _CuPy()),
    ("torch", "Tensor", _Torch()),
]


def borrow(value: Any, interface: dict[str, Any]) -> DeviceArray:
    """Return a view of a device array, on the GPU that holds it and on its producer's stream."""
    if interface.get("mask") is not None:
        raise ValueError("masked device arrays are not supported")
    address, strides = interface["data"][0] or 0, interface.get("strides")
    dtype = np.dtype(interface["typestr"])
    if not dtype.isnative or address % dtype.alignment:
        raise TypeError(f"device arrays must be little-endian, with aligned {dtype.name} values")
    device = driver.device_of(address)
    for module, name, library in _LIBRARIES:
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            queue = library.current(Queue(device, 0, library))
            break
    else:
        queue = Queue(device, interface.get("stream") or 0, _NUMBA, getattr(value, "stream", None))
    shape = tuple(map(int, interface["shape"]))
    return DeviceArray(address, shape, strides and tuple(strides), dtype, queue, value)
