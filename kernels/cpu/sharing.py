"""Sharing out spans among threads inside a kernel, where a turn costs one atomic addition.

Each thread starts on a run of spans of its own, so that a repeated pass finds them in that core's
cache. It then helps the others. Every other pass runs backwards, to start on the freshest lines.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Hashable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from gramstream.kernels.cpu.jit import inline
from gramstream.kernels.threads import on_threads

PARTIAL_BYTES = 1 << 26  # for the partial sums of all spans

_directions = itertools.cycle((1, -1))
_compiled: dict[tuple[Any, Hashable], Any] = {}


def share_out(function: Any, variant: Hashable, spans: int, *arguments: Any) -> None:
    """Call the kernel ``function(claims, *arguments)`` on enough threads for ``spans`` spans.

    It is compiled once a ``variant``, for arrays of any layout. The variant must therefore fix
    everything else about the arguments' types.
    """
    threads = min(spans, numba.config.NUMBA_NUM_THREADS)
    arguments = (np.zeros(spans + 1, np.int64), threads, next(_directions)), *arguments
    if (compiled := _compiled.get((function, variant))) is None:
        signature = tuple(_any_layout(numba.typeof(argument)) for argument in arguments)
        compiled = _compiled[function, variant] = function.compile(signature)
    if threads == 1:
        compiled(*arguments)
    else:
        on_threads(lambda: compiled(*arguments), threads)


def _any_layout(kind: Any) -> Any:
    if isinstance(kind, numba.types.BaseTuple):
        return numba.types.Tuple([_any_layout(item) for item in kind])
    if isinstance(kind, numba.types.Array):
        return numba.types.Array(kind.dtype, kind.ndim, "A")
    return kind


@intrinsic
def _next_ticket(typing: Any, counter: Any) -> Any:
    """Add one to ``counter[0]`` atomically, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(counter)(context, builder, values[0])
        return builder.atomic_rmw("add", view.data, view.data.type.pointee(1), "monotonic")

    return counter.dtype(counter), generate


@inline
def next_span(claims: Any, last: int) -> int:
    """Claim and return this thread's span after ``last``. Both are -1 where there is none."""
    tickets, threads, direction = claims
    spans = len(tickets) - 1
    if last < 0:  # the spare ticket numbers the threads
        home = (_next_ticket(tickets[spans:]) + (direction < 0)) * spans // threads
        last = home - (direction > 0)
    for step in range(1, spans + 1):
        span = (last + step * direction) % spans
        if not tickets[span] and not _next_ticket(tickets[span:]):
            return span
    return -1


def total(partials: Any) -> np.ndarray:
    """Add the spans' sums in order. They are an array, or a list whose first item is changed."""
    if len(partials) == 1:
        return partials[0]
    with np.errstate(all="ignore"):
        if isinstance(partials, list):  # large matrices, which are not worth stacking
            return functools.reduce(operator.iadd, partials)
        return np.add.reduce(partials)
