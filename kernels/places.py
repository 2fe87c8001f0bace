"""Where arrays live: in host memory, or on one GPU and in the order of one stream.

Drivers hold a `Place` and allocate through it, so that one piece of code serves both back ends.
Nothing here imports CUDA until a device array or a GPU is asked for.
"""

from __future__ import annotations

import ctypes
import functools
import math
import os
import sys
from typing import Any, Literal, Protocol, TypeAlias

import numba
import numpy as np

from gramstream.kernels.cpu.copy import copy
from gramstream.kernels.dtypes import stored_type

Device: TypeAlias = Literal["auto", "cpu", "cuda"]
#: A NumPy array or a `gramstream.kernels.cuda.array.DeviceArray`.
Array: TypeAlias = Any

#: Below this many bytes a step, launching costs more than the CPU's whole pass.
GPU_MIN_BYTES = 1 << 22


class Place(Protocol):
    """Allocates and moves arrays."""

    name: str  # "cpu" or "cuda"

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Return a new C-ordered array, or refuse one that does not fit in memory."""

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Return a new C-ordered array of zeros."""

    def put(self, array: Array) -> Array:
        """Return ``array`` if it is here, and otherwise a copy that is."""

    def copy(self, source: Array, target: Array) -> None:
        """Copy ``source``, from anywhere, into ``target``, converting its type and layout."""

    def result(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Return a new array that `export` can hand to the caller."""

    def export(self, array: Array) -> Any:
        """Return a `result` in the caller's array type."""


class _Host:
    name = "cpu"

    def empty(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return self._allocate(np.empty, shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return self._allocate(np.zeros, shape, dtype)

    result = empty

    @staticmethod
    def _allocate(make: Any, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        # The system hands out pages lazily, and kills the process once too many are touched.
        if math.prod(shape) * np.dtype(dtype).itemsize > _host_memory():
            raise too_large(shape, dtype, "this machine", _host_memory())
        try:
            return make(shape, dtype)
        except MemoryError:
            raise too_large(shape, dtype, "this process") from None

    def put(self, array: Array) -> np.ndarray:
        return to_host(array)

    def copy(self, source: Array, target: np.ndarray) -> None:
        copy(to_host(source), target)

    def export(self, array: np.ndarray) -> np.ndarray:
        return array

    def __reduce__(self) -> str:
        return "HOST"


HOST: Place = _Host()


@functools.cache
def _host_memory() -> float:
    """Return the bytes of physical memory, or of the container's limit if that is lower."""
    if not hasattr(os, "sysconf"):
        return math.inf
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    try:
        with open("/sys/fs/cgroup/memory.max") as limit:
            return min(physical, int(limit.read()))
    except (OSError, ValueError):
        return physical


def too_large(shape: tuple[int, ...], dtype: Any, where: str, has: float = 0) -> ValueError:
    """Return the error for an array that does not fit in memory."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    available = f" ({has / 1e9:,.1f} GB)" if has else ""
    return ValueError(
        f"{' x '.join(f'{n:,}' for n in shape)} values of {np.dtype(dtype)} need "
        f"{size / 1e9:,.1f} GB, more than the memory of {where}{available}"
    )


def as_array(value: Any, name: str) -> Array:
    """Return ``value`` as a NumPy array or a device array of numbers, without copying it."""
    if type(value) is np.ndarray or type(value).__module__ == "gramstream.kernels.cuda.array":
        array = value
    else:
        if getattr(value, "requires_grad", False):
            raise TypeError(f"{name} requires gradients, which kernels drop; pass {name}.detach()")
        if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
            raise ValueError(f"{name} has masked values; fill or remove them")
        if hasattr(value, "resolve_conj"):  # PyTorch: lazy conjugates, and types NumPy lacks
            value = value.resolve_conj()
            if value.is_floating_point() and str(value.dtype).startswith(
                ("torch.bf", "torch.float8")
            ):
                value = value.float()
        interface = getattr(value, "__cuda_array_interface__", None)
        if interface is None and hasattr(value, "__cuda_ndarray__"):  # numba's simulator
            interface = value.__array_interface__
        if interface is None:
            array = np.asarray(value)
        else:
            from gramstream.kernels.cuda.interop import borrow

            array = borrow(value, interface)
    if array.dtype.kind not in "buifc":
        raise TypeError(f"{name} must hold numbers, not {array.dtype}")
    return array


def on_gpu(array: Any) -> bool:
    """Tell whether an array from `as_array` is on a GPU."""
    return hasattr(array, "queue")


def as_stored(array: Array, dtype: Any = None) -> Array:
    """Return ``array`` in ``dtype``, by default the type that kernels read it in."""
    dtype = stored_type(array.dtype) if dtype is None else np.dtype(dtype)
    aligned = not isinstance(array, np.ndarray) or array.flags.aligned
    return array if array.dtype == dtype and aligned else copy_of(array, dtype)


def copy_of(array: Array, dtype: Any = None) -> Array:
    """Return a C-ordered copy of ``array`` in the same place."""
    place = place_of(array)
    result = place.empty(array.shape, array.dtype if dtype is None else dtype)
    place.copy(array, result)
    return result


def to_host(array: Array) -> np.ndarray:
    """Return a NumPy array as it is, and a device array as a copy, after waiting for it."""
    return array if isinstance(array, np.ndarray) else array.queue.get(array)


def place_of(*arrays: Array, stream: Any = None) -> Place:
    """Return the place that works on ``arrays``: the GPU of the first that is on one.

    Work there runs on ``stream``, by default that array's own, after all their producers.
    """
    queues = [array.queue for array in arrays if on_gpu(array)]
    if not queues:
        if stream is not None:
            raise ValueError("stream= needs an array on a GPU")
        return HOST
    queue = queues[0] if stream is None else queues[0].on_stream(stream)
    for producer in queues:
        queue.wait_for(producer)
    return queue


def output(place: Place, out: Array | None, shape: tuple[int, ...], dtype: Any) -> Array:
    """Return the checked ``out=`` argument of a kernel, or a new result."""
    if out is None:
        return place.result(shape, dtype)
    if isinstance(out, np.ndarray) != (place is HOST):
        raise TypeError("out must be on the same device as the input")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if out.dtype != dtype:
        raise TypeError(f"out must have type {np.dtype(dtype)}, not {out.dtype}")
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")
    return out


def as_out(out: Any) -> Array | None:
    """Return the ``out=`` argument of a kernel as an array that shares its memory."""
    if out is None:
        return None
    if isinstance(out, (list, tuple)):
        raise TypeError(f"out must be an array, not a {type(out).__name__}")
    return as_array(out, "out")


def check_device(device: str) -> None:
    """Refuse an unknown ``device``, and ``"cuda"`` without a usable GPU."""
    if device not in ("auto", "cpu", "cuda"):
        raise ValueError(f'device must be "auto", "cpu" or "cuda", not {device!r}')
    if device == "cuda" and (missing := cuda_problem()):
        raise ValueError(f'device="cuda" cannot be used: {missing}')


def choose_place(device: str, sample: Array, step_bytes: float = math.inf) -> Place:
    """Return where a driver works on arrays like ``sample``, reading ``step_bytes`` a step.

    ``"auto"`` keeps device arrays on their GPU, and sends host arrays to one when it pays.
    """
    check_device(device)
    if device != "cpu" and on_gpu(sample):
        return sample.queue
    if device == "cuda" or (
        device == "auto" and step_bytes >= GPU_MIN_BYTES and not cuda_problem()
    ):
        from gramstream.kernels.cuda.queue import Queue

        return Queue.default()
    return HOST


def cuda_problem() -> str | None:
    """Return what is missing for CUDA, or None if a GPU is usable."""
    return _cuda_problem(os.getpid())  # CUDA does not survive a fork


@functools.cache
def _cuda_problem(process: int) -> str | None:
    if not numba.config.ENABLE_CUDASIM:
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return "no NVIDIA driver is installed"
    try:
        from gramstream.kernels.cuda.toolkit import problem
    except ImportError as error:
        return f"numba-cuda is not installed ({error}); install the extra cuda12 or cuda13"
    return problem()
