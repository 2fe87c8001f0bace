"""Reading the rows and vectors of the Gram kernels, which may wrap around a ring."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.cuda.toolkit import inline


@inline
def slot_of(array: Any, first: int, i: int) -> Any:
    """Return the slot of a ring's row ``i``. It is unsigned, so indexing needs no check."""
    slot = first + i
    return np.uint64(slot - len(array) if slot >= len(array) else slot)


@inline
def operand(source: Any, v: int, j: int, zero: Any) -> Any:
    """Return element ``j`` of vector ``v``, weighted. After the vectors come their steps."""
    vectors, first, count, weights = source
    slot = slot_of(vectors, first, v if v < count else v - count)
    column = np.uint64(j)
    value = zero + vectors[slot, column]
    if v >= count:
        value -= vectors[slot_of(vectors, np.int64(slot), len(vectors) - 1), column]
    return value * weights[column] if len(weights) else value
