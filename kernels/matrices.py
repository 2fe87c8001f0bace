"""Gram columns, Gram matrices and weighted sums of a window that the caller holds.

NumPy arrays run on the CPU. CuPy, PyTorch and Numba device arrays run on their GPU, on ``stream``
or else on their producer's, and the result stays there. With ``out=``, a call on stored types
neither allocates on the GPU nor waits for it. Results repeat bit for bit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels import launch
from gramstream.kernels.dtypes import double_type, sum_type
from gramstream.kernels.places import (
    Array,
    Place,
    as_array,
    as_out,
    as_stored,
    copy_of,
    output,
    place_of,
)
from gramstream.kernels.points import finish, overlap
from gramstream.kernels.ring import Rows


def gram_column(window: Any, x: Any, *, out: Any = None, stream: Any = None) -> Any:
    """Return ``window.conj() @ x`` for an ``(n, m)`` window and ``m`` values ``x``.

    The ``n`` sums are exact int64 for 8- and 16-bit integers, and otherwise float64 or
    complex128. The cost is one read of the window.

    >>> import numpy as np
    >>> gram_column(np.full((2, 3), 255, np.uint8), np.full(3, 255, np.uint8))
    array([195075, 195075])
    """
    window, x = _matrix(window, "window"), as_array(x, "x")
    if x.shape != window.shape[1:]:
        raise ValueError(f"x must have shape {window.shape[1:]}, like a row, not {x.shape}")
    place, target = _prepare(
        window, x, out, stream, window.shape[:1], sum_type(window.dtype, x.dtype)
    )
    _products(place, window, x[None], target[None])
    return finish(place, target, out)


def gram(window: Any, other: Any = None, *, out: Any = None, stream: Any = None) -> Any:
    """Return the ``(n, n)`` Gram matrix of an ``(n, m)`` window, or ``window.conj() @ other.T``.

    The types are those of `gram_column`, and the cost is ``n * n * m`` multiply-adds.

    >>> gram([[1.0, 2.0], [3.0, 4.0]])
    array([[ 5., 11.],
           [11., 25.]])
    """
    window = _matrix(window, "window")
    other = window if other is None else _matrix(other, "other")
    if other.shape[1] != window.shape[1]:
        raise ValueError(f"other has rows of {other.shape[1]} values, window of {window.shape[1]}")
    shape, dtype = (len(window), len(other)), sum_type(window.dtype, other.dtype)
    place, target = _prepare(window, other, out, stream, shape, dtype)
    _products(place, window, other, target.T)
    return finish(place, target, out)


def gram_shift(gram: Any, column: Any = None, *, out: Any = None, stream: Any = None) -> Any:
    """Drop the first row and column of ``gram`` in place, or into ``out``, and return it.

    ``column``, taken against the new window, becomes the last column, and its conjugate the last
    row. Without it, both are zero.

    >>> import numpy as np
    >>> gram_shift(np.array([[1, 2], [2, 3]]), [4, 5])
    array([[3, 4],
           [4, 5]])
    """
    if isinstance(gram, (list, tuple)) and out is None:
        raise TypeError("gram must be an array, since it is changed in place")
    matrix = _matrix(gram, "gram")
    size, dtype = len(matrix), matrix.dtype
    if matrix.shape != (size, size) or not size:
        raise ValueError(f"gram must be square and not empty, not {matrix.shape}")
    if not dtype.isnative or dtype.char in "?egG":
        raise TypeError(f"gram cannot be shifted as {dtype}; use int64, float64 or complex128")
    column = np.zeros(size, dtype) if column is None else as_array(column, "column")
    if column.shape != (size,):
        raise ValueError(f"column must have shape {(size,)}, not {column.shape}")
    if not np.can_cast(column.dtype, dtype, "safe" if dtype.kind in "ui" else "same_kind"):
        raise TypeError(f"a column of {column.dtype} does not fit a gram of {dtype}")
    place, target = _prepare(
        matrix, column, gram if out is None else out, stream, matrix.shape, dtype
    )
    if isinstance(column, np.ndarray):
        column = launch.operand(place, np.array(column, dtype))  # it may be a view of gram
    elif column.dtype != dtype or overlap(column, target):
        column = copy_of(place.put(column), dtype)
    if out is not None:
        place.copy(matrix, target)
    launch.shift(place, target[None], column[None, None])
    return gram if out is None else out


def combine(weights: Any, window: Any, *, out: Any = None, stream: Any = None) -> Any:
    """Return ``weights @ window`` in float64 or complex128, for ``(n,)`` or ``(k, n)`` weights.

    The weights may be a NumPy array wherever the ``(n, m)`` window is.

    >>> combine([0.5, 0.5], [[1, 2], [3, 4]])
    array([2., 3.])
    """
    window, weights = _matrix(window, "window"), as_array(weights, "weights")
    check_weights(weights, len(window))
    shape, dtype = (*weights.shape[:-1], window.shape[1]), double_type(weights.dtype, window.dtype)
    place, target = _prepare(window, weights, out, stream, shape, dtype)
    if out is not None and (overlap(target, window) or overlap(target, weights)):
        raise ValueError("out must not share memory with the inputs")
    as_rows = (None,) * (2 - weights.ndim)
    rows = Rows.of(_stored(place, window))
    launch.combine(place, _stored(place, weights)[as_rows], rows, target[as_rows])
    return finish(place, target, out)


def check_weights(weights: Array, count: int) -> None:
    """Refuse weights that are not one or more rows of ``count`` values."""
    if weights.ndim not in (1, 2) or weights.shape[-1] != count:
        raise ValueError(f"weights must have shape ({count},) or (k, {count}), not {weights.shape}")


def _matrix(value: Any, name: str) -> Array:
    array = as_array(value, name)
    if array.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, not shape {array.shape}")
    return array


def _prepare(
    large: Array, small: Array, out: Any, stream: Any, shape: tuple[int, ...], dtype: np.dtype
) -> tuple[Place, Array]:
    """Return the place of the work, and the array that takes its result."""
    target = as_out(out)
    if not isinstance(large, np.ndarray):
        place = place_of(large, small, target, stream=stream)
    elif isinstance(small, np.ndarray):
        place = place_of(stream=stream)
    else:
        raise TypeError("the window is on the host and another argument on a GPU; move one")
    return place, output(place, target, shape, dtype)


def _stored(place: Place, array: Array) -> Array:
    """Return ``array`` in a stored type; a device array is converted on ``place``'s stream."""
    return as_stored(array if isinstance(array, np.ndarray) else array.on(place))


def _products(place: Place, window: Array, other: Array, out: Array) -> None:
    rows = Rows.of(_stored(place, window))
    vectors = rows if other is window else Rows.of(launch.operand(place, _stored(place, other)))
    launch.products(place, rows, vectors, out)
