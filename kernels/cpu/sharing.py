"""Sharing out spans among threads inside a kernel, where a turn costs one atomic addition.

Each thread starts on a run of spans of its own, so that a repeated pass finds them in that core's
cache. It then helps the others. Every other pass runs backwards, to start on the freshest lines.
"""

from __future__ import annotations

import itertools
from typing import Any

import numba
import numpy as np

from gramstream.kernels.cpu.jit import inline
from gramstream.kernels.cpu.simd import next_ticket
from gramstream.kernels.threads import on_threads

_directions = itertools.cycle((1, -1))


def share_out(function: Any, spans: int, *arguments: Any) -> None:
    """Call the kernel ``function(claims, *arguments)`` on enough threads for ``spans`` spans."""
    if spans == 1:
        function((np.zeros(2, np.int64), 1, 1), *arguments)
    else:
        threads = min(spans, numba.config.NUMBA_NUM_THREADS)
        claims = np.zeros(spans + 1, np.int64), threads, next(_directions)
        on_threads(lambda: function(claims, *arguments), threads)


@inline
def next_span(claims: Any, last: int) -> int:
    """Claim and return this thread's span after ``last``. Both are -1 where there is none."""
    tickets, threads, direction = claims
    spans = len(tickets) - 1
    if last < 0:  # the spare ticket numbers the threads
        home = (next_ticket(tickets[spans:]) + (direction < 0)) * spans // threads
        last = home - (direction > 0)
    for step in range(1, spans + 1):
        span = (last + step * direction) % spans
        if not tickets[span] and not next_ticket(tickets[span:]):
            return span
    return -1
