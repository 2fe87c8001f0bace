"""Plain DMD of every window along a Gram matrix's diagonal, in one call for each thread.

A GPU passes over a window in less time than the interpreter takes to solve it, and threads that
return to the interpreter between steps wait for each other.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cpu.eigen import cholesky
from gramstream.kernels.cpu.jit import kernel
from gramstream.kernels.cpu.sharing import next_span, share_out
from gramstream.kernels.cpu.spectrum import leading_modes, traces, window_amplitudes

# Rows of a window's table, which has a column for each mode. The first four are what
# `spectrum.arrange` returns, and the rest what `spectrum.leading_modes` does.
ORDER, EIGS, AMPLITUDES, FACTORS, UNSORTED, VALUES, MIXTURES = range(7)


@kernel
def _solve(claims: Any, block: Any, step: int, options: Any, tables: Any, solved: Any) -> None:
    channels, round_off, resolved, exact = options
    size, rank = len(block) - len(tables) + 1, tables.shape[2]
    gram, span = np.empty((size, size), block.dtype), next_span(claims, np.intp(-1))
    while span >= 0:
        for first in range(span * step, min((span + 1) * step, len(tables))):
            for i in range(size):
                for j in range(size):
                    gram[i, j] = block[np.uintp(first + i), np.uintp(first + j)]
            energy, before, _ = traces(gram)
            if len(cholesky(gram, size, rank + 1, resolved * energy)) <= rank:
                continue
            eigs, mixtures, values = leading_modes(gram, channels, rank, round_off * before)
            found = window_amplitudes(gram, np.bool_(False), eigs, mixtures, exact)
            if found is None:
                continue
            order, ordered, amplitudes, factors = found
            table, solved[first] = tables[first], len(order) == rank
            for k in range(len(order)):
                table[ORDER, k], table[EIGS, k] = order[k], ordered[k]
                table[AMPLITUDES, k], table[FACTORS, k] = amplitudes[0, k], factors[k]
                table[UNSORTED, k], table[VALUES, k] = eigs[k], values[k]
                for i in range(size - 1):
                    table[MIXTURES + i, k] = mixtures[i, k]
        span = next_span(claims, span)


def solve_windows(
    block: np.ndarray, size: int, rank: int, step: int, options: tuple[int, float, float, bool]
) -> list[np.ndarray | None]:
    """Return a table for each window of ``size`` snapshots, of which threads take ``step`` a turn.

    ``options`` are the channels; the shares of the energy below which a direction is round-off,
    and is not resolved; and whether modes are exact. A window has no table unless it resolves more
    than ``rank`` directions, so that `gramstream.dmd.geometry.window_geometry` would also keep to
    its Gram matrix, and `spectrum.window_amplitudes` fits it.
    """
    count = len(block) - size + 1
    tables, solved = np.empty((count, MIXTURES + size - 1, rank), complex), np.zeros(count, bool)
    share_out(_solve, block.dtype, -(-count // step), block, step, options, tables, solved)
    return [tables[i] if good else None for i, good in enumerate(solved.tolist())]
