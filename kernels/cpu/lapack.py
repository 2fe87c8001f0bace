"""SciPy's LAPACK and BLAS for compiled code, where a call costs nothing and holds no GIL.

Routines are linked by name, so kernels that call them can be cached. They take Fortran's
arguments as arrays and numbers, with a letter as its code, and return ``INFO`` rather than take
it. They see a C-ordered matrix transposed.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from gramstream.kernels.cpu.jit import inline

NO, VECTORS, LOWER, LEFT, ADJOINT, IDENTITY = map(ord, "NVLLCI")


def routine(real: str, complex_: str = "", library: str = "lapack") -> Any:
    """Return a routine, which is ``complex_`` where its first floating-point argument is."""
    for name in filter(None, (real, complex_)):
        address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
        binding.add_symbol(f"gramstream_{name}", address)

    @intrinsic
    def call(typing: Any, *arguments: Any) -> Any:
        scalars = (getattr(argument, "dtype", argument) for argument in arguments)
        first = next(kind for kind in scalars if not isinstance(kind, types.Integer))
        name = complex_ if complex_ and isinstance(first, types.Complex) else real

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
            pointers = [_pointer(context, builder, *argument) for argument in given]
            status = cgutils.alloca_once_value(builder, cgutils.int32_t(0))
            pointers += [status] if library == "lapack" else []
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            function = cgutils.get_or_insert_function(builder.module, kind, f"gramstream_{name}")
            builder.call(function, [builder.bitcast(p, cgutils.voidptr_t) for p in pointers])
            return builder.load(status)

        return types.int32(types.StarArgTuple.from_types(arguments)), generate

    return call


def _pointer(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        value = context.cast(builder, value, kind, types.int32)
    return cgutils.alloca_once_value(builder, value)


zhetrd = routine("zhetrd")
stedc = routine("dstedc")
ormtr = routine("dormtr", "zunmtr")
dgeev = routine("dgeev")
zgeev = routine("zgeev")
potrf = routine("dpotrf", "zpotrf")
posv = routine("dposv", "zposv")
syevd = routine("dsyevd")
geqrf = routine("dgeqrf")
ormqr = routine("dormqr")
gemm = routine("dgemm", "zgemm", "blas")


@inline
def times(a: Any, b: Any, adjoint: bool) -> Any:
    """Return ``a @ b``, or ``aᴴ @ b``. Rows are contiguous, and ``b`` is complex if ``a`` is."""
    rows, inner = a.shape[::-1] if adjoint else a.shape
    result, size = np.empty((rows, b.shape[1]), b.dtype), a.itemsize
    width = b.shape[1] * b.itemsize // size  # to a real ``a``, a complex column is two real ones
    if result.size:
        gemm(
            NO, ADJOINT if adjoint else NO, width, rows, inner, a.dtype.type(1),
            b, b.strides[0] // size, a, a.strides[0] // size, a.dtype.type(0), result, width,
        )  # fmt: skip
    return result
