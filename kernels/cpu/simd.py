"""SIMD registers for CPU kernels, in portable LLVM IR.

The loop vectoriser neither keeps a block of sums in registers nor pairs 8-bit products at full
width, so the dot-product kernel spells its vectors out. A *staged* array fixes the arithmetic:
int16 gives exact sums of 8-bit products in int32 lanes, and float64 gives float64 lanes.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

REGISTER_BITS = 256
_I32 = ir.IntType(32)


class Vector(types.Type):
    """The numba type of one register of ``dtype`` lanes."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, REGISTER_BITS // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _address(context: Any, builder: Any, array: Any, values: Any) -> Any:
    """Return a pointer to ``array[row, column]``, whose rows are contiguous."""
    view = context.make_array(array)(context, builder, values[0])
    start = builder.mul(values[1], builder.extract_value(view.strides, 0))
    return builder.gep(cgutils.pointer_add(builder, view.data, start), [values[2]])


@intrinsic
def zeros(typing: Any, staged: Any) -> Any:
    """Return an empty accumulator for products with ``staged``."""
    result = Vector(types.int32 if staged.dtype == types.int16 else staged.dtype)
    return result(staged), lambda context, *_: context.get_constant_null(result)


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any, staged: Any) -> Any:
    """Return the register that starts at ``array[row, column]``, widened to ``staged``'s type."""
    result = Vector(staged.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), result.lanes)
        pointer = builder.bitcast(_address(context, builder, array, values), stored.as_pointer())
        value, wide = builder.load(pointer, align=1), context.get_value_type(result)
        if array.dtype == result.dtype:
            return value
        if isinstance(array.dtype, types.Float):
            return builder.fpext(value, wide)
        extend = builder.sext if array.dtype.signed else builder.zext
        if isinstance(result.dtype, types.Integer):
            return extend(value, wide)
        return builder.sitofp(extend(value, ir.VectorType(_I32, result.lanes)), wide)

    return result(array, types.intp, types.intp, staged), generate


@intrinsic
def multiply_add(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """Return ``total + a * b``; int16 products are added in neighbouring pairs."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        before, x, y = values
        if isinstance(a.dtype, types.Float):
            return builder.fadd(before, builder.fmul(x, y, flags=["contract"]), flags=["contract"])
        wide = ir.VectorType(_I32, a.lanes)
        products = builder.mul(builder.sext(x, wide), builder.sext(y, wide))
        lanes = ir.VectorType(_I32, total.lanes)
        even, odd = (
            builder.shuffle_vector(products, products, lanes(list(range(first, a.lanes, 2))))
            for first in (0, 1)
        )
        return builder.add(before, builder.add(even, odd))

    return total(total, a, b), generate


@intrinsic
def lane_sum(typing: Any, total: Any) -> Any:
    """Return the sum of a register's lanes; that of int32 lanes needs int64."""
    exact = isinstance(total.dtype, types.Integer)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        add = builder.add if exact else builder.fadd
        (value,), lanes = values, total.lanes
        if exact:
            value = builder.sext(value, ir.VectorType(ir.IntType(64), lanes))
        while lanes > 1:
            lanes //= 2
            low, high = (
                builder.shuffle_vector(
                    value, value, ir.VectorType(_I32, lanes)(list(range(first, first + lanes)))
                )
                for first in (0, lanes)
            )
            value = add(low, high)
        return builder.extract_element(value, _I32(0))

    return (types.int64 if exact else total.dtype)(total), generate


@intrinsic
def prefetch(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Start loading the cache line of ``array[row, column]``, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, array, values), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(2), _I32(1)])  # read, to L2, data
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp), generate


@intrinsic
def copy_run(
    typing: Any, target: Any, to: Any, source: Any, row: Any, column: Any, count: Any
) -> Any:
    """Copy ``count`` values from ``source[row, column:]`` to ``target[to, column:]``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ends = [
            _address(context, builder, array, (values[i], values[i + 1], values[4]))
            for array, i in ((target, 0), (source, 2))
        ]
        cgutils.raw_memcpy(builder, *ends, values[5], target.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(target, types.intp, source, *[types.intp] * 3), generate


@intrinsic
def next_ticket(typing: Any, counter: Any) -> Any:
    """Add one to ``counter[0]`` atomically, and return what it held: threads share out work so."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        view = context.make_array(counter)(context, builder, values[0])
        return builder.atomic_rmw("add", view.data, view.data.type.pointee(1), "monotonic")

    return counter.dtype(counter), generate
