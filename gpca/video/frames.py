"""Reading video for the texture, flow and shot drivers: time first, grey or colour."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

from gramstream.kernels.places import Array, as_array

BLOCK_VALUES = 1 << 24  # in one block of frames


def as_frame(frame: Any, least: int, shape: tuple[int, ...] | None = None) -> Array:
    """Return one checked frame, at least ``least`` pixels a side, and of ``shape`` if given."""
    array = as_array(frame, "a frame")
    _check(array.shape, array.dtype, least, shape)
    return array


def frame_blocks(frames: Any, least: int) -> Iterator[Array]:
    """Yield consecutive blocks of checked frames, from a time-first array or any iterable."""
    if hasattr(frames, "shape"):
        shape = tuple(frames.shape)
        if len(shape) not in (3, 4):
            raise ValueError(
                f"frames must have shape (time, height, width) or (time, height, width, channels), "
                f"not {shape}"
            )
        if hasattr(frames, "__cuda_array_interface__"):
            frames = as_array(frames, "frames")
        step = max(BLOCK_VALUES // max(math.prod(shape[1:]), 1), 1)
        for start in range(0, shape[0], step):
            block = as_array(frames[start : start + step], "frames")
            _check(shape[1:], block.dtype, least, None)
            yield block
    elif isinstance(frames, Iterable) and not isinstance(frames, (str, bytes)):
        first = None
        for frame in frames:
            array = as_frame(frame, least, first)
            first = array.shape
            yield array[None]
    else:
        raise TypeError(f"frames must be an array or yield frames, not {type(frames).__name__}")


def each_frame(frames: Any, least: int) -> Iterator[Array]:
    """Yield the frames of `frame_blocks` one by one."""
    for block in frame_blocks(frames, least):
        for index in range(len(block)):
            yield block[index]


def cell_for(shape: tuple[int, ...], cells: int, least: int) -> int:
    """Return the cell size that covers a frame with about ``cells``, and ``least`` each way."""
    return max(min(round(math.sqrt(shape[0] * shape[1] / cells)), min(shape[:2]) // least), 1)


def not_finite(what: str) -> ValueError:
    """Return the error for frames whose single-precision sums are not finite."""
    return ValueError(f"{what} holds NaN, infinity or values too large for float32")


def _check(shape: tuple[int, ...], dtype: Any, least: int, first: tuple[int, ...] | None) -> None:
    if dtype.kind == "c":
        raise TypeError(f"frames must be real, not {dtype}")
    if len(shape) < 2 or shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(
            f"a frame must have shape (height, width), or 1, 3 or 4 channels last, not {shape}"
        )
    if min(shape[:2]) < least:
        raise ValueError(f"frames must be at least {least} pixels each way, not {shape[:2]}")
    if first is not None and shape != first:
        raise ValueError(f"the frame's shape changed from {first} to {shape}")
