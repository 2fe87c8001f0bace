"""Calls into the CUDA driver, on plain addresses and stream handles.

A launch through numba's dispatcher types and wraps every array again, which costs more than a
pass over a 1080p window. Here a kernel is compiled by numba once a signature, and then launched
with its arguments already flat.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda import core
from cuda.bindings import driver as api

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.toolkit import cuda

from numba.cuda import types  # isort: skip  # noqa: TID251
from numba.cuda.np import numpy_support  # isort: skip  # noqa: TID251


def _call(function: Any, *args: Any) -> Any:
    """Return the value that follows a driver function's status."""
    returned = function(*args)
    if returned[0]:
        raise RuntimeError(f"{function.__name__} failed: {returned[0].name}")
    return returned[-1]


def current_device() -> int:
    return int(cuda.get_current_device().id)


def device_of(address: int) -> int:
    """Return the GPU that holds ``address``."""
    if address == 0 or _device_count() == 1:
        return current_device() if _device_count() > 1 else 0
    ordinal = api.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(_call(api.cuPointerGetAttribute, ordinal, address))


@functools.cache
def _device_count() -> int:
    return len(cuda.gpus)


@functools.cache
def _context(device: int) -> Any:
    with cuda.gpus[device]:
        return _call(api.cuCtxGetCurrent)


def push(device: int) -> None:
    """Make ``device`` current for this thread, until `pop`."""
    _call(api.cuCtxPushCurrent, _context(device))


def pop() -> None:
    _call(api.cuCtxPopCurrent)


def free_memory() -> int:
    cuda.current_context().deallocations.clear()
    return int(cuda.current_context().get_memory_info().free)


def allocate(size: int) -> tuple[int, Any]:
    """Return the address and the owner of ``size`` bytes."""
    memory = cuda.current_context().memalloc(size)
    return int(memory.device_pointer_value), memory


def clear(address: int, size: int, stream: int) -> None:
    _call(api.cuMemsetD8Async, address, 0, size, stream)


def upload(target: int, source: int, size: int, stream: int) -> None:
    _call(api.cuMemcpyHtoDAsync, target, source, size, stream)


def download(target: int, source: int, size: int, stream: int) -> None:
    _call(api.cuMemcpyDtoHAsync, target, source, size, stream)


def move(target: int, source: int, size: int, stream: int) -> None:
    _call(api.cuMemcpyDtoDAsync, target, source, size, stream)


def synchronize(stream: int) -> None:
    _call(api.cuStreamSynchronize, stream)


def order(first: int, then: int) -> None:
    """Make the stream ``then`` wait for the work that is now in the stream ``first``."""
    event = _call(api.cuEventCreate, api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
    _call(api.cuEventRecord, event, first)
    _call(api.cuStreamWaitEvent, then, event, 0)
    _call(api.cuEventDestroy, event)


_PYTHON_TYPES = {bool: np.bool_, int: np.int64, float: np.float64}


def launch(
    kernel: Any, grid: Any, block: Any, device: int, stream: int, args: Sequence[Any]
) -> None:
    """Launch ``kernel`` on device arrays, Python numbers, real NumPy scalars and tuples of them."""
    flat: list[Any] = []
    function = _compile(kernel, tuple([_flatten(arg, flat) for arg in args]), device)
    core.launch(_core_stream(device, stream), _configuration(grid, block), function, *flat)


def _flatten(arg: Any, flat: list[Any]) -> Any:
    """Append the fields of ``arg`` to ``flat``, and return a cheap key for its type."""
    if type(arg) is DeviceArray:
        # numba's array structure: two unused pointers, then the fields below.
        flat += (0, 0, arg.size, arg.dtype.itemsize, arg.address, *arg.shape, *arg.strides)
        return ("C" if arg.contiguous else "A"), arg.dtype, len(arg.shape)
    if isinstance(arg, tuple):
        return type(arg), *[_flatten(item, flat) for item in arg]
    flat.append(arg)
    return _PYTHON_TYPES.get(type(arg)) or arg.dtype.type


def _numba_type(key: Any) -> Any:
    if not isinstance(key, tuple):
        return numpy_support.from_dtype(np.dtype(key))
    if isinstance(key[0], str):
        return types.Array(numpy_support.from_dtype(key[1]), key[2], key[0])
    return types.BaseTuple.from_types([_numba_type(item) for item in key[1:]], key[0])


def signature_of(args: Sequence[Any]) -> tuple[Any, ...]:
    """Return the numba types that `launch` compiles a kernel for. It needs no GPU."""
    return tuple(_numba_type(_flatten(arg, [])) for arg in args)


@functools.cache
def _compile(kernel: Any, keys: tuple[Any, ...], device: int) -> Any:
    return kernel.compile(tuple(map(_numba_type, keys))).library.get_cufunc().kernel


@functools.lru_cache(256)
def _core_stream(device: int, stream: int) -> Any:
    return core.Stream.from_handle(stream)


@functools.lru_cache(256)
def _configuration(grid: Any, block: Any) -> Any:
    return core.LaunchConfig(grid=grid, block=block)
