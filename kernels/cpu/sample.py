"""The passes behind `gramstream.kernels.sampling`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gramstream.kernels import rowkeys
from gramstream.kernels.cpu.jit import inline, kernel
from gramstream.kernels.threads import map_spans

SPANS = 8  # each has a table of buckets

_row_key = inline(rowkeys.row_key)


@kernel
def _largest(values: Any) -> Any:
    """Floats without their signs are ordered as their bits are, with NaN last."""
    top: Any = 0
    for i in range(len(values)):
        top = max(top, np.float64(values[i]).view(np.int64) & 0x7FFF_FFFF_FFFF_FFFF)
    return np.int64(top).view(np.float64)


def magnitude(X: np.ndarray) -> float:
    """Return the largest absolute value, or NaN."""
    X = X.ravel("K") if X.flags.forc else X  # other layouts are copied, a span at a time
    parts = map_spans(lambda i, j: _largest(X[i:j].ravel("K")), len(X), X.nbytes)
    return math.nan if math.isnan(sum(parts)) else float(max(parts))


@kernel
def _minima(X: Any, only: Any, start: int, stop: int, projections: Any, table: Any) -> None:
    for row in range(start, stop):
        if not len(only) or only[row]:
            key = _row_key(X, row, projections)
            bucket = key & (table.shape[1] - 1)
            if key < table[0, bucket]:
                table[0, bucket], table[1, bucket] = key, row


def bucket_minima(
    X: np.ndarray, only: np.ndarray, projections: np.ndarray, buckets: int
) -> np.ndarray:
    """Return ``(2, buckets)``: the lowest key in each bucket, and the first row that has it."""

    def span(start: int, stop: int) -> np.ndarray:
        table = np.full((2, buckets), rowkeys.NO_KEY)
        _minima(X, only, start, stop, projections, table)
        return table

    best, *rest = map_spans(span, len(X), X.nbytes, most=SPANS)
    for table in rest:
        best = np.where(table[0] < best[0], table, best)
    return best


def take_rows(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return ``X[rows]`` in float64."""
    return np.ascontiguousarray(X[rows], np.float64)
