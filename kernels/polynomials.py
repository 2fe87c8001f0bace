"""The Veronese map, its Gram matrix, and homogeneous polynomials.

``X`` is ``(N, D)``, one point a row, and there are ``M = C(D + degree - 1, degree)`` monomials.
With ``scaled=True`` each is multiplied by the square root of its multinomial coefficient, so that
``veronese(x) @ veronese(y)`` is ``(x @ y) ** degree``. Back ends, ``out=`` and ``stream=`` are
those of `gramstream.kernels.matrices`; the first call for a shape puts its tables on the GPU.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gramstream.kernels.monomials import MAX_GRAM_MONOMIALS, checked_count
from gramstream.kernels.places import as_array, as_out, output
from gramstream.kernels.points import as_points, finish, per_point, run, unpack


def veronese(
    X: Any, degree: int, *, scaled: bool = False, out: Any = None, stream: Any = None
) -> Any:
    """Return the ``(N, M)`` monomials of ``degree``, in float32 for float32 and else in float64.

    They are ordered as by ``PolynomialFeatures((degree, degree), include_bias=False)``. The cost
    is one write of the result, which is in Fortran order on the host; ``out`` may have any order.

    >>> veronese([[2.0, 3.0]], 2)
    array([[4., 6., 9.]])
    """
    place, X = as_points(X, (out,), stream)
    shape = len(X), checked_count(X.shape[1], degree)
    if out is None and isinstance(X, np.ndarray):
        target = place.result(shape[::-1], X.dtype).T
    else:
        target = output(place, as_out(out), shape, X.dtype)
    run(place, "veronese", "veronese", X, int(degree), bool(scaled), target)
    return finish(place, target, out)


def veronese_gram(
    X: Any,
    degree: int,
    weights: Any = None,
    *,
    scaled: bool = False,
    out: Any = None,
    stream: Any = None,
) -> Any:
    """Return the ``(M, M)`` float64 matrix ``V.T @ (weights[:, None] * V)`` without forming ``V``.

    Its entries are moments of twice the degree, and each distinct one is summed once, in double
    precision: ``C(D + 2 degree - 1, 2 degree)`` multiply-adds a point.

    >>> veronese_gram([[1.0, 2.0]], 2)
    array([[ 1.,  2.,  4.],
           [ 2.,  4.,  8.],
           [ 4.,  8., 16.]])
    """
    place, X = as_points(X, (out,), stream)
    count = checked_count(X.shape[1], degree, MAX_GRAM_MONOMIALS)
    weights = per_point(place, weights, "weights", X, np.float64)
    target = output(place, as_out(out), (count, count), np.float64)
    run(place, "moments", "veronese_gram", X, int(degree), weights, bool(scaled), target)
    return finish(place, target, out)


def polynomial(
    X: Any,
    coefficients: Any,
    degree: int,
    *,
    scaled: bool = False,
    out: Any = None,
    stream: Any = None,
) -> tuple[Any, Any]:
    """Return the values and gradients of homogeneous polynomials at each point.

    ``(M,)`` coefficients give ``(N,)`` values and ``(N, D)`` gradients. ``(M, k)`` coefficients,
    one polynomial a column, give ``(N, k)`` and ``(N, k, D)``. Results have the type of
    `veronese`, and ``out`` is a pair. The coefficients may be a NumPy array wherever ``X`` is.
    The cost is ``k D C(D + degree - 2, degree - 1)`` multiply-adds a point, in double precision.

    >>> polynomial([[2.0, 3.0]], [0.0, 1.0, 0.0], 2)  # x y
    (array([6.]), array([[3., 2.]]))
    """
    outs = unpack(out, ("values", "gradients"))
    place, X = as_points(X, outs, stream)
    count, c = checked_count(X.shape[1], degree), as_array(coefficients, "coefficients")
    if c.ndim not in (1, 2) or len(c) != count:
        raise ValueError(
            f"coefficients must have shape ({count},) or ({count}, k) for degree {degree} in "
            f"{X.shape[1]} dimensions, not {c.shape}"
        )
    if c.dtype.kind == "c":
        raise TypeError(f"coefficients must be real, not {c.dtype}")
    shape = (len(X), *c.shape[1:])
    values = output(place, as_out(outs[0]), shape, X.dtype)
    gradients = output(place, as_out(outs[1]), (*shape, X.shape[1]), X.dtype)
    columns = (slice(None), None)[: 3 - c.ndim]
    targets = values[columns], gradients[columns]
    if values.size:
        run(place, "polynomial", "polynomial", X, c[columns], int(degree), bool(scaled), *targets)
    return finish(place, values, outs[0]), finish(place, gradients, outs[1])
