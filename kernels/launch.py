"""The Gram operations on checked arrays, each sent to the back end of its place."""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.dtypes import double_type
from gramstream.kernels.places import HOST, Array, as_stored
from gramstream.kernels.points import run
from gramstream.kernels.ring import Rows


def products(
    place: Any, rows: Rows, vectors: Rows, out: Array, *, steps: bool = False, weights: Array = None
) -> None:
    """Set ``out[v, i]`` to ``conj(rows[i]) @ (weights * vectors[v])``.

    With ``steps``, ``out`` has a second half for each vector less the row before it. ``weights``
    are float64, one for each column, and in ``place``.
    """
    if out.size:
        run(place, "products", "products", rows, vectors, out, steps, weights)


def shift(place: Any, grams: Array, columns: Array, guard: bool = False) -> None:
    """Slide each of ``grams`` along its diagonal, and append its ``columns``."""
    run(place, "shift", "shift", grams, columns, guard)


def combine(place: Any, weights: Array, rows: Rows, out: Array) -> None:
    """Set ``out`` to ``weights @ rows``; ``weights`` may be on the host."""
    if out.size:
        run(place, "combine", "combine", as_stored(weights, double_type(weights.dtype)), rows, out)


def operand(place: Any, array: Array) -> Array:
    """Return the small ``array`` in ``place``, without allocating or waiting there."""
    if place is not HOST and isinstance(array, np.ndarray):
        return place.put(array, use="operand")
    return array
