"""Algebra on small float64 matrices, for kernels. numba's own takes seconds to compile.

The operations work in place on any views, and are compiled once for all of them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gramstream.kernels.cpu.jit import in_order, inline, kernel
from gramstream.kernels.cpu.lapack import ADJOINT, LOWER, NO, VECTORS, gemm, syevd

BY_LOOPS = 128  # multiply-adds that take less time than a call of BLAS
_E10, _E11 = 1 / math.factorial(10), 1 / math.factorial(11)


def _for_any_layout(function: Callable[..., Any]) -> Any:
    compiled = kernel(function)

    @intrinsic
    def call(typing: Any, *arguments: Any) -> Any:
        kinds = [k.copy(layout="A") if isinstance(k, types.Array) else k for k in arguments]
        callee = types.Dispatcher(compiled)
        inner = callee.get_call_type(typing, tuple(map(types.unliteral, kinds)), {})

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])  # layouts differ only in the type
            return context.get_function(callee, inner)(builder, given)

        return inner.return_type(types.StarArgTuple.from_types(arguments)), generate

    return call


@_for_any_layout
def copy(out: Any, a: Any, factor: float) -> None:
    """Set ``out`` to ``factor * a``."""
    for i in range(len(out)):
        for j in range(out.shape[1]):
            out[i, j] = factor * a[i, j]


@_for_any_layout
def inner(a: Any, b: Any) -> float:
    """Return ``(a * b).sum()``."""
    total = 0.0
    for i in range(len(a)):
        for j in range(a.shape[1]):
            total += a[i, j] * b[i, j]
    return total


@_for_any_layout
def multiply(out: Any, a: Any, b: Any, factor: float, keep: float) -> None:
    """Set ``out``, whose rows are contiguous, to ``factor * a @ b + keep * out``."""
    (rows, columns), depth = out.shape, len(b)
    if rows * columns * depth <= BY_LOOPS:
        for i in range(rows):
            for j in range(columns):
                total = 0.0
                for k in range(depth):
                    total += a[i, k] * b[k, j]
                out[i, j] = factor * total + (keep * out[i, j] if keep else 0.0)
        return
    turn_a, turn_b = int(a.strides[1] != 8), int(b.strides[1] != 8)
    gemm(
        ADJOINT if turn_b else NO, ADJOINT if turn_a else NO, columns, rows, depth, factor,
        b, max(b.strides[turn_b] // 8, b.shape[1 - turn_b]),
        a, max(a.strides[turn_a] // 8, a.shape[1 - turn_a]),
        keep, out, max(out.strides[0] // 8, columns),
    )  # fmt: skip


@kernel
def solve(system: Any, size: int) -> float:
    """Reduce ``[A B]`` to ``[? A⁻¹B]`` by elimination, and return ``log |det A|``."""
    volume, width = 0.0, system.shape[1]
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            pivot = i if abs(system[i, k]) > abs(system[pivot, k]) else pivot
        value = system[pivot, k]
        volume += math.log(abs(value))
        for j in range(k, width):
            system[pivot, j], system[k, j] = system[k, j], system[pivot, j] / value
        for i in range(k + 1, size):
            factor = system[i, k]
            for j in range(k, width):
                system[i, np.uintp(j)] -= factor * system[k, np.uintp(j)]
    for k in range(size - 1, 0, -1):
        for i in range(k):
            factor = system[i, k]
            for j in range(size, width):
                system[i, np.uintp(j)] -= factor * system[k, np.uintp(j)]
    return volume


@kernel
def eigh(matrix: Any) -> Any:
    """Return a symmetric matrix's rising eigenvalues, and replace its rows by the vectors."""
    n = len(matrix)
    values, work = np.empty(n), np.empty(1 + (40 + 2 * n) * n)
    whole = np.empty(3 + 5 * n, np.int32)
    if syevd(VECTORS, LOWER, n, matrix, n, values, work, len(work), whole, len(whole)):
        raise ValueError("the eigenvalues of a scatter matrix did not converge")
    return values


@in_order
def exp(x: float) -> float:
    """Return ``eˣ`` for ``x`` clipped to ±700, in a form that vectorises."""
    x = -700.0 if x < -700.0 else (700.0 if x > 700.0 else x)
    halvings = np.floor(x * 1.4426950408889634 + 0.5)
    r = x - halvings * 0.6931471803691238 - halvings * 1.9082149292705877e-10
    r2 = r * r
    even = 1 + r2 * (1 / 2 + r2 * (1 / 24 + r2 * (1 / 720 + r2 * (1 / 40320 + r2 * _E10))))
    odd = 1 + r2 * (1 / 6 + r2 * (1 / 120 + r2 * (1 / 5040 + r2 * (1 / 362880 + r2 * _E11))))
    power = np.int64(np.int64(np.int32(halvings) + 1023) << 52).view(np.float64)
    return (even + r * odd) * power


@inline
def log(x: float) -> float:
    """Return the logarithm of a positive, finite ``x``, in a form that vectorises."""
    bits = np.float64(x).view(np.int64)
    halvings = np.int32((bits - 0x3FE6A09E667F3BCD) >> 32) >> 20  # that leave it near one
    near = np.int64(bits - (np.int64(halvings) << 52)).view(np.float64)
    s = (near - 1) / (near + 1)
    q = s * s
    tail = 1 / 9 + q * (1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17))))
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * tail)))
    return np.int32(halvings) * 0.6931471805599453 + 2 * s * series
