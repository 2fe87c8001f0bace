"""The usual case of a stream: plain DMD at a fixed rank, of windows that have more to give."""

from __future__ import annotations

from contextlib import nullcontext

import numpy as np

from gramstream.dmd.decomposition import TINY, Decomposition
from gramstream.dmd.factor import RESOLVED
from gramstream.dmd.geometry import round_off
from gramstream.dmd.operator import Modes
from gramstream.dmd.options import Options
from gramstream.dmd.view import View
from gramstream.kernels.cpu import windows
from gramstream.kernels.threads import cached, serial_blas, span_length


class _Solved(Decomposition):
    """A `Decomposition` that reads a table of `windows.solve_windows`."""

    delays, _own_modes, _unscaled = 1, True, None

    def __init__(self, view: View, exact: bool, table: np.ndarray) -> None:
        self._view, self._exact, self._table, self.clock = view, exact, table, view.clock
        self.eigs, self._factors = table[windows.EIGS], table[windows.FACTORS]
        self.all_amplitudes = table[windows.AMPLITUDES, None]

    @cached
    def _order(self) -> np.ndarray:
        return self._table[windows.ORDER].real.astype(int)

    @cached
    def _modes(self) -> Modes:
        table, pairs = self._table, self._view.history.pairs(1)
        modes = Modes(pairs, table[windows.UNSORTED], table[windows.MIXTURES :], self._exact)
        modes.singular_values = table[windows.VALUES].real
        return modes


def is_plain(view: View, options: Options, delays: int) -> bool:
    """Tell whether `solve_plain` takes a window."""
    return (
        (delays, options.method, options.amplitude_method) == (1, "standard", "window")
        and view.products.ndim == 3
        and view.rank is not None
        and view.rank + 1 < len(view.clock) <= view.channels
        and view.clock.unbroken
        and not view.center
    )


def solve_plain(views: list[View], products: np.ndarray, exact: bool) -> list[Decomposition | None]:
    """Decompose successive windows from all their ``products``; None is for one that needs more."""
    view, size = views[0], len(views[0].clock)
    assert view.rank is not None
    block = products[0].astype(np.result_type(products, float), copy=False)
    options = view.channels, round_off(size, view.rounding), RESOLVED, exact
    step = span_length(len(views), len(views) * view.work)
    with nullcontext() if size * size <= TINY else serial_blas:
        tables = windows.solve_windows(block, size, view.rank, step, options)
    return [
        None if table is None else _Solved(view, exact, table)
        for view, table in zip(views, tables, strict=True)
    ]
