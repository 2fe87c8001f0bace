"""The `Place` for CUDA: one GPU, one stream, and the array library that results go back to."""

from __future__ import annotations

import math
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from gramstream.kernels.cuda import copy as strided
from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.toolkit import SIMULATED, cuda
from gramstream.kernels.dtypes import stored_type
from gramstream.kernels.places import HOST, as_stored, too_large

if SIMULATED and not TYPE_CHECKING:
    from gramstream.kernels.cuda import simulator as driver
else:
    from gramstream.kernels.cuda import driver

#: Bytes of `Queue.scratch` that are set aside once, so that calls with ``out=`` never allocate.
SCRATCH_BYTES = 1 << 24
_LEGACY_STREAM = 1  # another name for stream 0
_thread = threading.local()


class Queue:
    """Runs work in order on ``stream`` of GPU ``device``; ``with queue:`` makes that GPU current.

    ``library`` allocates results in the caller's array type; None returns them as NumPy arrays.
    """

    name = "cuda"

    def __init__(
        self, device: int, stream: int = 0, library: Any = None, owner: Any = None
    ) -> None:
        self.device, self.library = device, library
        self.stream = 0 if stream == _LEGACY_STREAM else stream
        self._owner = owner  # keeps the stream alive

    @classmethod
    def default(cls) -> Queue:
        """Return the default stream of the current GPU."""
        return cls(driver.current_device())

    def on_stream(self, stream: Any) -> Queue:
        """Return this queue on a Numba, CuPy or PyTorch stream, or on a stream's handle."""
        handle = 0 if SIMULATED else getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
        try:
            return Queue(self.device, int(handle), self.library, stream)
        except (TypeError, ValueError):
            raise TypeError(f"stream must be a CUDA stream, not {type(stream).__name__}") from None

    def __enter__(self) -> None:
        driver.push(self.device)

    def __exit__(self, *error: object) -> None:
        driver.pop()

    def wait_for(self, producer: Queue) -> None:
        """Order later work here after the work that is now in ``producer``, without blocking."""
        if producer.device != self.device:
            raise ValueError(f"the arrays are on GPUs {self.device} and {producer.device}")
        if producer.stream != self.stream:
            with self:
                driver.order(producer.stream, self.stream)

    def synchronize(self) -> None:
        with self:
            driver.synchronize(self.stream)

    def launch(self, kernel: Any, grid: Any, block: Any, *args: Any) -> None:
        """Launch ``kernel``. An empty grid does nothing, and a small one raises no warning."""
        if min(grid) if isinstance(grid, tuple) else grid:
            with self:
                driver.launch(kernel, grid, block, self.device, self.stream, args)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        dtype = np.dtype(dtype)
        size = math.prod(shape) * dtype.itemsize
        with self:
            if size > SCRATCH_BYTES and size > (free := driver.free_memory()):
                raise too_large(shape, dtype, "the GPU that is free", free)
            address, owner = driver.allocate(max(size, 1))
        return DeviceArray(address, tuple(map(int, shape)), None, dtype, self, owner)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        array = self.empty(shape, dtype)
        with self:
            driver.clear(array.address, array.nbytes, self.stream)
        return array

    def pinned(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        """Return a page-locked host array, for `upload` and `download` at the bus's speed."""
        with self:
            return cuda.pinned_array(shape, dtype)

    def scratch(self, shape: tuple[int, ...], dtype: Any, use: str = "sums") -> DeviceArray:
        """Return memory that is this thread's until it next asks this stream for the same use."""
        dtype = np.dtype(dtype)
        size, key = math.prod(shape) * dtype.itemsize, (self.device, self.stream, use)
        if size > SCRATCH_BYTES:
            return self.empty(shape, dtype)
        held = _thread.__dict__.setdefault("scratch", {})
        if key not in held:
            if len(held) >= 16:  # programs that keep making streams
                del held[next(iter(held))]
            held[key] = self.empty((SCRATCH_BYTES,), np.uint8)
        return DeviceArray(held[key].address, shape, None, dtype, self, held[key].owner)

    def upload(self, source: np.ndarray, target: DeviceArray) -> None:
        """Copy between dense arrays. A pinned ``source`` must not change until `synchronize`."""
        with self:
            driver.upload(target.address, source.ctypes.data, source.nbytes, self.stream)

    def download(self, source: DeviceArray, target: np.ndarray) -> None:
        """Copy between dense arrays; ``target`` is ready after `synchronize`."""
        with self:
            driver.download(target.ctypes.data, source.address, target.nbytes, self.stream)

    def put(self, array: Any, use: str | None = None) -> DeviceArray:
        """Return ``array`` on this queue. A host array goes to new memory, or to `scratch`."""
        if isinstance(array, DeviceArray):
            self.wait_for(array.queue)
            return array.on(self)
        if array.ndim > 1 and array.flags.f_contiguous and not array.flags.c_contiguous:
            return self.put(array.T, use).T
        layout = array.shape, stored_type(array.dtype) if _foreign(array.dtype) else array.dtype
        result = self.empty(*layout) if use is None else self.scratch(*layout, use)
        # Scratch takes small operands, and must not wait. The driver stages pageable memory
        # before it returns, which a private copy is sure to be.
        if use is None:
            self.copy(array, result)
        else:
            self.upload(np.array(array, result.dtype, order="C"), result)
        return result

    def get(self, array: DeviceArray) -> np.ndarray:
        """Return a host copy of ``array``."""
        if not array.contiguous:
            if array.T.contiguous:
                return self.get(array.T).T
            source, array = array, self.empty(array.shape, array.dtype)
            self.copy(source, array)
        result = HOST.empty(array.shape, array.dtype)
        self.download(array, result)
        self.synchronize()
        return result

    def copy(self, source: Any, target: DeviceArray) -> None:
        if not target.size:
            return None
        if isinstance(source, np.ndarray):
            if not target.contiguous:
                return self.copy(self.put(source), target)
            dense = np.ascontiguousarray(as_stored(source, target.dtype))
            self.upload(dense, target)
            return self.synchronize()
        self.wait_for(source.queue)
        if source.dtype == target.dtype and source.contiguous and target.contiguous:
            with self:
                return driver.move(target.address, source.address, source.nbytes, self.stream)
        return strided.copy(self, source, target)

    def result(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        if self.library is None:
            return self.empty(shape, dtype)
        with self:
            array: DeviceArray = self.library.empty(self, shape, np.dtype(dtype))
        self.wait_for(array.queue)
        return array.on(self)

    def export(self, array: DeviceArray) -> Any:
        if self.library is None:
            return self.get(array)
        self.library.current(self).wait_for(self)
        return array.owner


def _foreign(dtype: np.dtype) -> bool:
    """Tell whether kernels cannot read ``dtype``: big-endian, or extended precision."""
    return not dtype.isnative or dtype.char in "gG"
