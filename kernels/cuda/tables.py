"""Constant index tables, kept on the GPU between calls."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gramstream.kernels.cuda.array import DeviceArray
from gramstream.kernels.cuda.queue import Queue


def resident(queue: Queue, make: Callable[..., Any], *args: Any) -> DeviceArray:
    """Return ``make(*args)`` on the GPU. Only the first call allocates and waits."""
    return _resident(queue.device, make, args).on(queue)


@functools.lru_cache(64)
def _resident(device: int, make: Callable[..., Any], args: tuple[Any, ...]) -> DeviceArray:
    return Queue(device).put(np.array(make(*args), order="C"))
