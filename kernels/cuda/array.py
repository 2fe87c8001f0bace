"""A light view of device memory."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

if TYPE_CHECKING:
    from gramstream.kernels.cuda.queue import Queue


@functools.lru_cache(1024)
def _layout(
    shape: tuple[int, ...], strides: tuple[int, ...] | None, itemsize: int
) -> tuple[tuple[int, ...], int, bool]:
    """Return the strides, by default of C order; the size; and whether the strides are those."""
    dense = tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    strides = dense if strides is None else strides
    same = all(n <= 1 or a == b for n, a, b in zip(shape, dense, strides, strict=True))
    return strides, math.prod(shape), same


class DeviceArray:
    """An address, a shape and strides, with the part of NumPy's interface that makes views.

    Views cost no driver call. ``owner`` keeps the memory alive, and ``queue`` orders work on it.
    """

    __slots__ = ("address", "contiguous", "dtype", "owner", "queue", "shape", "size", "strides")

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        dtype: np.dtype,
        queue: Queue,
        owner: Any,
    ) -> None:
        self.address, self.shape, self.dtype = address, shape, dtype
        self.strides, self.size, self.contiguous = _layout(shape, strides, dtype.itemsize)
        self.queue, self.owner = queue, owner

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def rows_aligned(self, size: int) -> bool:
        """Tell whether each row is a whole number of aligned, contiguous ``size``-byte packs."""
        outer = [s for n, s in zip(self.shape[:-1], self.strides[:-1], strict=True) if n > 1]
        return self.strides[-1] == self.itemsize and not any(
            offset % size for offset in (self.address, self.shape[-1] * self.itemsize, *outer)
        )

    def overlaps(self, other: DeviceArray) -> bool:
        """Tell whether the two arrays' ranges of addresses meet."""
        (low, high), (other_low, other_high) = self._bounds(), other._bounds()
        return bool(self.size and other.size) and low < other_high and other_low < high

    def _bounds(self) -> tuple[int, int]:
        reach = [(n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(min(r, 0) for r in reach)
        return low, low + sum(map(abs, reach)) + self.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> DeviceArray:
        """Index by integers, slices and None."""
        address, axis, shape, strides = self.address, 0, [], []
        for index in key if isinstance(key, tuple) else (key,):
            if index is None:
                shape.append(1)
                strides.append(self.dtype.itemsize)
                continue
            chosen, stride = range(self.shape[axis])[index], self.strides[axis]
            if isinstance(chosen, range):
                shape.append(len(chosen))
                strides.append(stride * chosen.step)
                chosen = chosen.start
            address, axis = address + chosen * stride, axis + 1
        return self._view((*shape, *self.shape[axis:]), (*strides, *self.strides[axis:]), address)

    def transpose(self, axes: Any) -> DeviceArray:
        return self._view(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes))

    @property
    def T(self) -> DeviceArray:
        return self._view(self.shape[::-1], self.strides[::-1])

    def reshape(self, shape: tuple[int, ...], *, copy: bool | None = None) -> DeviceArray:
        """Return a view where the strides allow one, and else a copy unless ``copy`` is False."""
        if self.contiguous and -1 not in shape and math.prod(shape) == self.size:
            return self._view(shape, None)
        # NumPy works out the strides, on an array whose memory is never read.
        outline = as_strided(np.empty(1, self.dtype), self.shape, self.strides)
        try:
            outline = outline.reshape(shape, copy=False)
        except ValueError:
            if copy is False or self.contiguous:
                raise
            dense = self.queue.empty(self.shape, self.dtype)
            self.queue.copy(self, dense)
            return dense.reshape(shape)
        return self._view(outline.shape, outline.strides)

    def view(self, dtype: Any) -> DeviceArray:
        """Read the bytes of the contiguous last axis as ``dtype``."""
        dtype = np.dtype(dtype)
        shape = (*self.shape[:-1], self.shape[-1] * self.itemsize // dtype.itemsize)
        strides = (*self.strides[:-1], dtype.itemsize)
        return DeviceArray(self.address, shape, strides, dtype, self.queue, self.owner)

    def on(self, queue: Queue) -> DeviceArray:
        """Return a view whose later work runs on ``queue``."""
        return DeviceArray(self.address, self.shape, self.strides, self.dtype, queue, self.owner)

    def _view(
        self, shape: tuple[int, ...], strides: tuple[int, ...] | None, address: int | None = None
    ) -> DeviceArray:
        address = self.address if address is None else address
        return DeviceArray(address, shape, strides, self.dtype, self.queue, self.owner)

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise TypeError("a device array does not convert implicitly; use to_host")
