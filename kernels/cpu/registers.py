"""Inner loops that keep a block of sums in SIMD registers, in portable LLVM IR.

The loop vectoriser neither holds such a block nor pairs short integer products at full width, so
these loops spell their vectors out. They read rows of adjacent values, check no bounds, and take
a complex value as two real ones. The lengths of their tuples fix the shape of the block.
``ahead`` is empty, or some rows and a column to prefetch from meanwhile, which need not exist.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

REGISTER_BYTES = 32
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _parts(array: Any) -> int:
    return 2 if isinstance(array.dtype, types.Complex) else 1


class _Emitter:
    """Emits vector instructions for one call of an intrinsic."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def items(self, value: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, value)

    def address(self, array: Any, value: Any, row: Any, column: Any) -> Any:
        """Return a pointer to the real part of ``array[row, column]``."""
        builder = self.builder
        view = self.context.make_array(array)(self.context, builder, value)
        start = builder.mul(builder.sext(row, _I64), builder.extract_value(view.strides, 0))
        offset = builder.add(start, builder.mul(column, _I64(array.dtype.bitwidth // 8)))
        pointer = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [offset])
        real = getattr(array.dtype, "underlying_float", array.dtype)
        return builder.bitcast(pointer, self.context.get_value_type(real).as_pointer())

    def addresses(self, array: Any, value: Any, rows: Any, column: Any) -> list[Any]:
        return [self.address(array, value, row, column) for row in self.items(rows)]

    def at(self, pointer: Any, j: Any, lanes: int) -> Any:
        kind = ir.VectorType(pointer.type.pointee, lanes)
        return self.builder.bitcast(self.builder.gep(pointer, [j]), kind.as_pointer())

    def load(self, pointer: Any, j: Any, lanes: int) -> Any:
        return self.builder.load(self.at(pointer, j, lanes), align=1)

    def store(self, value: Any, pointer: Any, j: Any) -> None:
        self.builder.store(value, self.at(pointer, j, value.type.count), align=1)

    def widen(self, value: Any, stored: Any, lane: Any) -> Any:
        """Convert to float or int16 lanes; uint16 fits the latter after losing 32,768."""
        builder, wide = self.builder, ir.VectorType(lane, value.type.count)
        if not isinstance(stored, types.Integer):
            return value if value.type == wide else builder.fpext(value, wide)
        if value.type == wide:
            return value if stored.signed else builder.xor(value, wide([-32768] * wide.count))
        extend = builder.sext if stored.signed else builder.zext
        if isinstance(lane, ir.IntType):
            return extend(value, wide)
        return builder.sitofp(extend(value, ir.VectorType(_I32, wide.count)), wide)

    def shuffle(self, a: Any, b: Any, lanes: Any) -> Any:
        lanes = list(lanes)
        return self.builder.shuffle_vector(a, b, ir.VectorType(_I32, len(lanes))(lanes))

    def add(self, a: Any, b: Any) -> Any:
        if isinstance(a.type.element, ir.IntType):
            return self.builder.add(a, b)
        return self.builder.fadd(a, b, flags=["contract"])

    def multiply(self, a: Any, b: Any) -> Any:
        """Multiply floats; or int16 into int32, adding neighbouring products."""
        builder, count = self.builder, a.type.count
        if not isinstance(a.type.element, ir.IntType):
            return builder.fmul(a, b, flags=["contract"])
        both = builder.mul(*(builder.sext(x, ir.VectorType(_I32, count)) for x in (a, b)))
        if count == 1:
            return both
        return builder.add(*(self.shuffle(both, both, range(first, count, 2)) for first in (0, 1)))

    def lane_sum(self, value: Any) -> Any:
        """Return a one-lane vector; the sum of int32 lanes needs int64."""
        if isinstance(value.type.element, ir.IntType):
            value = self.builder.sext(value, ir.VectorType(_I64, value.type.count))
        while (half := value.type.count // 2) > 0:
            value = self.add(*(self.shuffle(value, value, range(i, i + half)) for i in (0, half)))
        return value

    def prefetch(self, pointer: Any, j: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        line = self.builder.bitcast(self.builder.gep(pointer, [j]), cgutils.voidptr_t)
        self.builder.call(function, [line, _I32(0), _I32(2), _I32(1)])  # read, to L2, data

    def sweep(self, size: Any, step: int, body: Callable[[Any, bool], None]) -> None:
        """Emit ``body(j, True)`` for whole steps, and ``body(j, False)`` for each value left."""
        whole = self.builder.sub(size, self.builder.urem(size, _I64(step)))
        with cgutils.for_range_slice(self.builder, _I64(0), whole, _I64(step)) as (j, _):
            body(j, True)
        with cgutils.for_range_slice(self.builder, whole, size, _I64(1)) as (j, _):
            body(j, False)


@intrinsic
def run_at(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """Return a pointer to ``array[row, column]``. Loops over it vectorise, whatever the layout."""
    result = types.CPointer(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _Emitter(context, builder).address(array, *values)
        return builder.bitcast(pointer, context.get_value_type(result))

    return result(array, types.intp, types.intp), generate


@intrinsic
def dots(
    typing: Any, rows: Any, slots: Any, left: Any, staged: Any, picks: Any, size: Any, ahead: Any
) -> Any:
    """Return ``[v][i]``: ``staged[picks[v], :size] @ rows[slots[i], left:left + size]``.

    Floats in ``staged`` give float64 sums. int16 gives int64 sums, from eight int32 lanes that
    must not overflow.
    """
    exact = staged.dtype == types.int16
    lane, total = (ir.IntType(16), _I32) if exact else (ir.DoubleType(), ir.DoubleType())
    lanes = REGISTER_BYTES // (2 if exact else 8)
    row_type = types.UniTuple(types.int64 if exact else types.float64, len(slots))
    result = types.UniTuple(row_type, len(picks))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit = _Emitter(context, builder)
        a = emit.addresses(rows, values[0], values[1], values[2])
        b = emit.addresses(staged, values[3], values[4], _I64(0))
        coming = emit.addresses(rows, values[0], *emit.items(values[6])) if len(ahead) else []
        zeros = ir.VectorType(total, 1)(None), ir.VectorType(total, lanes >> exact)(None)
        sums = [
            [[cgutils.alloca_once_value(builder, zero) for zero in zeros] for _ in a] for _ in b
        ]

        def body(j: Any, whole: bool) -> None:
            width = lanes if whole else 1
            for pointer in coming if whole else ():
                emit.prefetch(pointer, j)
            xs = [emit.load(pointer, j, width) for pointer in b]
            for i, pointer in enumerate(a):
                row = emit.widen(emit.load(pointer, j, width), rows.dtype, lane)
                for v, x in enumerate(xs):
                    cell = sums[v][i][whole]
                    builder.store(emit.add(builder.load(cell), emit.multiply(row, x)), cell)

        def finish(cells: Any) -> Any:
            both = emit.add(*(emit.lane_sum(builder.load(cell)) for cell in cells))
            return builder.extract_element(both, _I32(0))

        emit.sweep(builder.mul(values[5], _I64(_parts(rows))), lanes, body)
        lines = [context.make_tuple(builder, row_type, list(map(finish, line))) for line in sums]
        return context.make_tuple(builder, result, lines)

    return result(rows, slots, types.intp, staged, picks, types.intp, ahead), generate


#: Real columns in one step of `add_multiples`.
STEP = 3 * REGISTER_BYTES // 8
#: Bytes of its sums that stay in L1.
SUM_BYTES = 24 << 10


@intrinsic
def add_multiples(
    typing: Any,
    rows: Any,
    slots: Any,
    left: Any,
    weights: Any,
    sums: Any,
    size: Any,
    ahead: Any,
    present: Any,
) -> Any:
    """Add ``weights @ rows[slots, left:left + size]`` to ``sums[:-1]``, widening each value once.

    ``sums[-1]`` holds zeros, and stands in for all but the first ``present`` slots.
    """
    lanes = REGISTER_BYTES // 8

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, zero = _Emitter(context, builder), _I64(0)
        count = builder.extract_value(
            context.make_array(weights)(context, builder, values[3]).shape, 0
        )
        a = emit.addresses(rows, values[0], values[1], values[2])
        blank = builder.bitcast(emit.address(sums, values[4], count, zero), a[0].type)
        for i, row in enumerate(a):
            a[i] = builder.select(builder.icmp_signed("<", _I64(i), values[7]), row, blank)
        coming = emit.addresses(rows, values[0], *emit.items(values[6])) if len(ahead) else []
        in_a_line = 64 * 8 * _parts(rows) // rows.dtype.bitwidth

        def body(j: Any, whole: bool) -> None:
            width, offsets = (lanes, range(0, STEP, lanes)) if whole else (1, range(1))
            columns = [builder.add(j, _I64(offset)) for offset in offsets]
            for pointer in coming if whole else ():
                for offset in range(0, STEP, in_a_line):
                    emit.prefetch(pointer, builder.add(j, _I64(offset)))
            held = [
                [emit.widen(emit.load(row, c, width), rows.dtype, ir.DoubleType()) for c in columns]
                for row in a
            ]
            with cgutils.for_range(builder, count) as loop:
                target = emit.address(sums, values[4], loop.index, zero)
                factors = emit.address(weights, values[3], loop.index, zero)
                totals = [emit.load(target, c, width) for c in columns]
                for i, row in enumerate(held):
                    factor = emit.load(factors, _I64(i), 1)
                    factor = emit.shuffle(factor, factor, [0] * width)
                    products = map(functools.partial(emit.multiply, factor), row)
                    totals = list(map(emit.add, totals, products))
                for c, total in zip(columns, totals, strict=True):
                    emit.store(total, target, c)

        emit.sweep(builder.mul(values[5], _I64(_parts(rows))), STEP, body)
        return context.get_dummy_value()

    return types.none(rows, slots, types.intp, weights, sums, types.intp, ahead, present), generate


@intrinsic
def transpose_block(
    typing: Any, source: Any, row: Any, column: Any, target: Any, to: Any, ahead: Any
) -> Any:
    """Set ``target[column:column + L, to:to + 2 L]`` to ``source[row:, column:]`` transposed.

    ``L`` values fill 16 bytes. Each half of a register transposes one square.
    """
    size = source.dtype.bitwidth // 8
    side, word = 16 // size, ir.IntType(min(8 * size, 64))
    lanes = 128 // word.width

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, zero = _Emitter(context, builder), _I64(0)

        def line(array: Any, value: Any, first: Any, i: int, left: Any) -> Any:
            pointer = emit.address(array, value, builder.add(first, _I64(i)), left)
            return builder.bitcast(pointer, word.as_pointer())

        for pointer in emit.addresses(source, values[0], *emit.items(values[5])):
            emit.prefetch(pointer, zero)
        halves = [
            emit.load(line(source, values[0], values[1], i, values[2]), zero, lanes)
            for i in range(2 * side)
        ]
        held = [emit.shuffle(halves[i], halves[i + side], range(2 * lanes)) for i in range(side)]
        low = [
            half + i + other
            for half in (0, lanes)
            for i in range(lanes // 2)
            for other in (0, 2 * lanes)
        ]
        for _ in range(side.bit_length() - 1):  # perfect shuffles
            held = [
                emit.shuffle(held[i], held[i + side // 2], [lane + skip for lane in low])
                for i in range(side // 2)
                for skip in (0, lanes // 2)
            ]
        for i, value in enumerate(held):
            emit.store(value, line(target, values[3], values[2], i, values[4]), zero)
        return context.get_dummy_value()

    return types.none(source, types.intp, types.intp, target, types.intp, ahead), generate


@intrinsic
def update_and_multiply(typing: Any, matrix: Any, top: Any, vectors: Any) -> Any:
    """Subtract ``vwᵀ + wvᵀ`` from four rows of a symmetric matrix, and add their part of ``Au``.

    ``vectors`` has the rows ``v, w, u, Au``. The matrix is read from column ``top`` on, and stands
    for its mirror image too. Its side is a multiple of four, as is ``top``.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit, start, four = _Emitter(context, builder), values[1], range(4)
        size = context.make_array(matrix)(context, builder, values[0]).shape
        rows = [emit.address(matrix, values[0], builder.add(start, _I64(i)), _I64(0)) for i in four]
        *given, product = (emit.address(vectors, values[2], _I64(i), _I64(0)) for i in four)
        own = [emit.load(pointer, start, 4) for pointer in given]
        v, w, u = ([emit.shuffle(x, x, [i] * 4) for i in four] for x in own)
        sums = [cgutils.alloca_once_value(builder, own[0].type(None)) for _ in four]

        def square(j: Any, mirrored: bool) -> None:
            v_j, w_j, u_j = (emit.load(pointer, j, 4) for pointer in given)
            total = emit.load(product, j, 4)
            for i in four:
                entries = emit.load(rows[i], j, 4)
                for a, b in (v[i], w_j), (w[i], v_j):
                    entries = builder.fsub(entries, emit.multiply(a, b), flags=["contract"])
                emit.store(entries, rows[i], j)
                total = emit.add(total, emit.multiply(entries, u[i]))
                if mirrored:
                    along = emit.add(builder.load(sums[i]), emit.multiply(entries, u_j))
                    builder.store(along, sums[i])
            emit.store(total, product, j)

        square(start, False)
        after, end = builder.add(start, _I64(4)), builder.extract_value(size, 1)
        with cgutils.for_range_slice(builder, after, end, _I64(4)) as (j, _):
            square(j, True)
        totals = [builder.load(cell) for cell in sums]
        while len(totals) > 1:  # leaves each row's sum in a lane of its own
            totals = [
                emit.add(*(emit.shuffle(a, b, range(first, 8, 2)) for first in (0, 1)))
                for a, b in zip(totals[::2], totals[1::2], strict=True)
            ]
        emit.store(emit.add(emit.load(product, start, 4), totals[0]), product, start)
        return context.get_dummy_value()

    return types.none(matrix, types.intp, vectors), generate
