"""SciPy's LAPACK for compiled code, where a call costs nothing and holds no GIL.

Routines are linked by name, so kernels that call them can be cached. Every argument is a
pointer: ``array.ctypes``, or `ref` of a constant. LAPACK sees a C-ordered matrix transposed.
"""

from __future__ import annotations

from typing import Any

from llvmlite import binding
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic


def _routine(name: str, arguments: int) -> Any:
    symbol = f"gramstream_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_lapack", name))
    return types.ExternalFunction(symbol, types.void(*[types.voidptr] * arguments))


dsytrd = _routine("dsytrd", 10)
dstein = _routine("dstein", 13)
dstedc = _routine("dstedc", 11)
dormtr = _routine("dormtr", 13)
dgeev = _routine("dgeev", 14)
zposv = _routine("zposv", 8)


@intrinsic
def ref(typing: Any, value: Any) -> Any:
    """Return a pointer to an integer, or to the code of a letter, that lasts for the call."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        slot = cgutils.alloca_once_value(builder, values[0])
        return builder.bitcast(slot, cgutils.voidptr_t)

    return types.voidptr(types.int32), generate
