"""Map and reduce over blocks of an array, wherever it is: in memory, on disk, or on a cluster.

Gram matrices and moments add across blocks of rows. A driver that touches its data only through
`Blocks` therefore runs unchanged on NumPy, device, memory-mapped, h5py, Zarr and Dask arrays.
"""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from gramstream.kernels.places import (
    HOST,
    Array,
    as_array,
    as_stored,
    check_device,
    choose_place,
    on_gpu,
    place_of,
    to_host,
)

#: Bytes of a stored array that are read at a time.
BLOCK_BYTES = 1 << 26
#: Called as ``progress(done, total)``, in rows, after each block of each pass.
Progress: TypeAlias = Callable[[int, int], object]


def is_dask(array: Any) -> bool:
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def open_array(value: Any, name: str) -> Any:
    """Return a stored, masked or Dask array unread, and anything else as by `as_array`."""
    if hasattr(value, "dims") and hasattr(value, "variable"):  # xarray
        value = value.data
    stored = isinstance(value, (np.memmap, np.ma.MaskedArray)) or (
        hasattr(value, "chunks") and isinstance(getattr(value, "dtype", None), np.dtype)
    )
    if not stored:
        return as_array(value, name)
    if value.dtype.kind not in "buifc":
        raise TypeError(f"{name} must hold numbers, not {value.dtype}")
    if is_dask(value) and any(map(math.isnan, value.shape)):
        raise ValueError(f"{name} has unknown chunk sizes; call {name}.compute_chunk_sizes()")
    return value


def in_memory(array: Any) -> bool:
    """Tell whether an `open_array` is a plain host or device array."""
    return type(array) is np.ndarray or on_gpu(array)


def read(array: Any, axis: int, rows: Any) -> Any:
    """Return the ``rows`` along ``axis`` of an `open_array`, in memory."""
    block = array[(slice(None),) * axis + (rows,)]
    return block.compute() if is_dask(block) else block


class Blocks:
    """The array ``X``, split along ``axis`` into blocks that are whole along every other axis.

    A function on blocks gets a host or device array in a stored type, then the matching rows of
    each ``aligned`` host array. For Dask it must pickle, and it runs on the workers. ``prepare``
    is applied first, to each block as it was read.
    """

    def __init__(
        self,
        X: Any,
        axis: int = 0,
        *,
        name: str = "X",
        device: str = "auto",
        progress: Progress | None = None,
        prepare: Callable[[Any], Any] | None = None,
    ) -> None:
        check_device(device)
        self.array, self.axis, self._progress = open_array(X, name), axis, progress
        self.shape: tuple[int, ...] = tuple(self.array.shape)
        self.dtype: np.dtype = self.array.dtype
        self.lazy = is_dask(self.array)
        self._load = functools.partial(_load, name, device, prepare)

    def sum(self, function: Callable[..., Any], *aligned: np.ndarray, halo: int = 0) -> Any:
        """Return the sum over blocks of a small host array, or tuple of them, in a fixed order.

        Each block, but not its ``aligned`` rows, also has up to ``halo`` rows of the next.
        """
        if not self.lazy:
            return functools.reduce(
                add, (result for _, result in self._each(function, aligned, halo))
            )
        import dask

        terms = [task for _, task in self._tasks(function, aligned, halo)]
        while len(terms) > 1:
            reduce = dask.delayed(functools.reduce)
            terms = [reduce(add, terms[i : i + 8]) for i in range(0, len(terms), 8)]
        total = terms[0].compute()
        self._report(self.shape[self.axis])
        return total

    def map(
        self,
        function: Callable[..., Array],
        tail: tuple[int, ...],
        dtype: Any,
        *aligned: np.ndarray,
        lead: tuple[int, ...] = (),
    ) -> Any:
        """Join the blocks' results, each ``(*lead, rows, *tail)``, in the caller's array type.

        ``function`` allocates with ``place_of(block).result``. A Dask result is lazy.
        """
        if self.lazy:
            import dask.array

            meta = np.zeros_like(self.array._meta, dtype, shape=(0,) * (len(lead) + 1 + len(tail)))
            meta = np.ma.getdata(meta) if np.ma.isMaskedArray(meta) else meta
            return dask.array.concatenate(
                [
                    dask.array.from_delayed(
                        task, (*lead, rows.stop - rows.start, *tail), dtype, meta
                    )
                    for rows, task in self._tasks(functools.partial(_exported, function), aligned)
                ],
                len(lead),
            )
        length, joined = self.shape[self.axis], None
        for rows, result in self._each(function, aligned):
            if rows.stop - rows.start == length:
                return place_of(result).export(result)
            if joined is None:
                joined = HOST.empty((*lead, length, *tail), dtype)
            joined[(slice(None),) * len(lead) + (rows,)] = to_host(result)
        return joined

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return the rows at the increasing ``indices``, on the host, with ``axis`` kept."""
        if type(self.array) is np.ndarray or self.lazy:
            return to_host(self._load(read(self.array, self.axis, indices)))
        parts = []
        for rows in self._spans(BLOCK_BYTES):
            inside = indices[slice(*np.searchsorted(indices, (rows.start, rows.stop)))]
            if len(inside):
                low, high = int(inside[0]), int(inside[-1]) + 1
                block = to_host(self._load(read(self.array, self.axis, slice(low, high))))
                parts.append(block.take(inside - low, self.axis))
        return np.concatenate(parts, self.axis)

    def _spans(self, size: float) -> list[slice]:
        length = self.shape[self.axis]
        row_bytes = math.prod(self.shape) * self.dtype.itemsize // max(length, 1)
        step = max(int(min(size / max(row_bytes, 1), length)), 1)
        chunks = getattr(self.array, "chunks", None)
        if chunks and isinstance(chunks[self.axis], int) and chunks[self.axis] < step < length:
            step -= step % chunks[self.axis]  # decompress each chunk once
        return [slice(i, min(i + step, length)) for i in range(0, max(length, 1), step)]

    def _each(
        self, function: Callable[..., Any], aligned: Any, halo: int = 0
    ) -> Iterator[tuple[slice, Any]]:
        for rows in self._spans(math.inf if in_memory(self.array) else BLOCK_BYTES):
            parts = (values[rows] for values in aligned)
            block = read(self.array, self.axis, slice(rows.start, rows.stop + halo))
            yield rows, _apply(self._load, function, block, *parts)
            self._report(rows.stop)

    def _tasks(
        self, function: Callable[..., Any], aligned: Any, halo: int = 0
    ) -> Iterator[tuple[slice, Any]]:
        import dask.array

        array, start = self.array, 0
        if 0 in array.chunks[self.axis]:
            array = array.rechunk({self.axis: tuple(filter(None, array.chunks[self.axis]))})
        if math.prod(array.numblocks) > array.numblocks[self.axis]:
            chunks = dict.fromkeys(range(array.ndim), -1) | {self.axis: "auto"}
            array = array.rechunk(chunks, block_size_limit=BLOCK_BYTES)
        sizes = array.chunks[self.axis]
        if halo and len(sizes) > 1:
            whole, stops = (slice(None),) * self.axis, itertools.accumulate(sizes)
            wide = [
                (*whole, slice(stop - n, stop + halo)) for n, stop in zip(sizes, stops, strict=True)
            ]
            array = dask.array.concatenate([array[key].rechunk(-1) for key in wide], self.axis)
        apply = dask.delayed(functools.partial(_apply, self._load, function))
        for block, size in zip(array.to_delayed().ravel(), sizes, strict=True):
            rows, start = slice(start, start + size), start + size
            yield rows, apply(block, *(values[rows] for values in aligned))

    def _report(self, done: int) -> None:
        if self._progress is not None:
            self._progress(done, self.shape[self.axis])


def _load(name: str, device: str, prepare: Callable[[Any], Any] | None, block: Any) -> Array:
    block = as_array(block if prepare is None else prepare(block), name)
    # A batch reads its data only a few times, so uploading pays only where it is asked for.
    return as_stored(choose_place(device, block, 0).put(block))


def _apply(
    load: Callable[[Any], Array], function: Callable[..., Any], block: Any, *parts: Any
) -> Any:
    return function(load(block), *parts)


def _exported(function: Callable[..., Array], *args: Any) -> Any:
    result = function(*args)
    return place_of(result).export(result)


def add(a: Any, b: Any) -> Any:
    """Return the sum of two arrays, or of two tuples of them; the caller reports overflow."""
    with np.errstate(all="ignore"):
        return tuple(map(add, a, b)) if isinstance(a, tuple) else a + b
