"""The thread pool of the CPU kernels, and guards for BLAS threads and Ctrl-C.

numba's own ``parallel=True`` aborts under concurrent calls on one threading layer and after a
fork on another, and its sums change with the thread count. Kernels therefore release the GIL and
run here, over spans that depend on the problem alone.
"""

from __future__ import annotations

import _signal as signal  # the public wrappers spend ten times as long on enums
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from types import FrameType
from typing import Any, Generic, TypeVar

import numba
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

#: Bytes or multiply-adds that make a span worth the tens of microseconds of waking a thread.
SPAN_WORK = 1 << 20
#: Spans in one call at most, which bounds the memory of partial sums.
MAX_SPANS = 64


def span_length(length: int, work: float, align: int = 1, most: int = MAX_SPANS) -> int:
    """Return the length of the spans that share out ``range(length)``.

    ``work`` is the cost of the whole range in bytes or multiply-adds; a small job is one span.
    Spans start at multiples of ``align``, and never depend on the thread count.
    """
    count = min(most, int(work // SPAN_WORK))
    return max(length if count <= 1 else min(-(-length // (count * align)) * align, length), 1)


def on_threads(worker: Callable[[], object], most: int) -> None:
    """Call ``worker`` here and on idle threads, up to ``most`` in all; each takes what is left."""
    others = min(most, numba.config.NUMBA_NUM_THREADS) - 1
    helpers = [_pool.submit(worker) for _ in range(others)]
    try:
        worker()
    finally:
        # Cancelling helpers that never started keeps nested and concurrent calls from waiting.
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error


def map_spans(
    task: Callable[[int, int], T], length: int, work: float, align: int = 1, most: int = MAX_SPANS
) -> list[T]:
    """Return ``task(start, stop)`` for the spans of `span_length`, in order."""
    step = span_length(length, work, align, most)
    if step >= length:
        return [task(0, length)]
    results: dict[int, T] = {}
    starts = iter(range(0, length, step))

    def drain() -> None:
        try:
            for start in starts:
                results[start] = task(start, min(start + step, length))
        finally:
            for _ in starts:  # after an error, leave nothing for the other threads
                pass

    on_threads(drain, -(-length // step))
    return [results[start] for start in sorted(results)]


class _SerialBlas(ContextDecorator):
    """Keeps BLAS on one thread while any caller is inside, then restores the user's setting.

    BLAS workers spin after a call and slow the next kernel, and their sums change with their
    number. Overlapping ``threadpool_limits`` calls would restore each other's limit.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._libraries: list[Any] | None = None
        self._saved: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._libraries is None:
                import scipy.linalg  # noqa: F401  (SciPy loads a BLAS of its own)

                self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            if self._depth == 0:
                for blas in self._libraries:
                    if (threads := blas.get_num_threads()) != 1:
                        self._saved.append((blas, threads))
                        blas.set_num_threads(1)
            self._depth += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._depth = max(self._depth - 1, 0)
            if self._depth == 0:
                self._restore()

    def _restore(self) -> None:
        while self._saved:
            blas, threads = self._saved.pop()
            blas.set_num_threads(threads)

    def after_fork(self) -> None:
        """Forget the parent's callers, whose threads do not exist in the child."""
        self._lock, self._depth = threading.Lock(), 0
        self._restore()


#: Use as ``with serial_blas:`` or ``@serial_blas`` around small dense algebra.
serial_blas = _SerialBlas()


class uninterrupted:
    """Holds Ctrl-C back until the end of a ``with`` block that changes a stream's state."""

    def __enter__(self) -> None:
        self._pending: tuple[int, FrameType | None] | None = None
        self._handler = None
        if threading.current_thread() is threading.main_thread():
            handler = signal.getsignal(signal.SIGINT)
            nested = isinstance(getattr(handler, "__self__", None), uninterrupted)
            if callable(handler) and not nested:
                self._handler = handler
                signal.signal(signal.SIGINT, self._hold)

    def _hold(self, number: int, frame: FrameType | None) -> None:
        self._pending = number, frame

    def __exit__(self, *error: object) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            if self._pending is not None:
                self._handler(*self._pending)


class cached(Generic[T]):
    """`functools.cached_property` without the lock that Python 3.11 shares among all instances.

    That lock makes separate objects wait for each other, and hangs a child forked while it is held.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = vars(instance)[self._name] = self._compute(instance)
        return value


def _new_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(numba.config.NUMBA_NUM_THREADS - 1, 1), "gramstream")


def _after_fork() -> None:
    global _pool
    _pool = _new_pool()
    serial_blas.after_fork()


_pool = _new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
