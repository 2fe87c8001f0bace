"""Instructions that plain numba source does not produce, each with a twin for the simulator."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from gramstream.kernels.cuda.toolkit import SIMULATED, WARP, cuda, inline

if SIMULATED and not TYPE_CHECKING:

    def load_pack(array, row, column, lanes):
        inside = column < array.shape[1]
        return tuple(
            array[row, column + e] if inside else array.dtype.type(0) for e in range(lanes)
        )

    def dot4(a, b, total):
        x, y = np.array([a, b], np.uint32).view(np.uint8).reshape(2, 4).astype(np.uint32)
        return total + x @ y

    def shuffle_xor(value, mask):
        thread = threading.current_thread()
        size, index = thread._manager._block_dim, thread.threadIdx
        warp, lane = divmod(index.x + size[0] * (index.y + size[1] * index.z), WARP)
        fresh = threading.Barrier(WARP), [None] * WARP
        barrier, values = vars(thread._manager).setdefault(f"warp{warp}", fresh)
        values[lane] = value
        barrier.wait(60)
        value = values[lane ^ mask]
        barrier.wait(60)
        return value

else:
    from llvmlite import ir
    from numba.cuda import cgutils, types  # noqa: TID251
    from numba.cuda.extending import intrinsic, overload  # noqa: TID251

    _I32, _I64 = ir.IntType(32), ir.IntType(64)

    @intrinsic
    def load_pack(typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
        """Return the tuple ``array[row, column:column + lanes]``, or zeros past the row's end.

        It is one read-only load, of up to 16 aligned bytes; ``lanes`` is a constant.
        """
        if not isinstance(lanes, types.IntegerLiteral):
            return None
        count = lanes.literal_value
        size = count * array.dtype.bitwidth // 8
        words = -(-size // 4)
        targets = ", ".join(f"${w}" for w in range(words))
        form = f"v{words}.u32 {{{targets}}}" if words > 1 else f"u{8 * size} $0"
        clear = " ".join(f"mov.u32 ${w}, 0;" for w in range(words))
        text = (
            f"{{ .reg .pred p; setp.ne.u32 p, ${words + 1}, 0; {clear} "
            f"@p ld.global.nc.{form}, [${words}]; }}"
        )
        result = types.UniTuple(array.dtype, count)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            view = context.make_array(array)(context, builder, values[0])
            pointer = cgutils.get_item_pointer(context, builder, array, view, values[1:3])
            inside = builder.icmp_signed("<", values[2], builder.extract_value(view.shape, 1))
            returns = ir.LiteralStructType([_I32] * words) if words > 1 else _I32
            loaded = builder.asm(
                ir.FunctionType(returns, [_I64, _I32]),
                text,
                "=r," * words + "l,r",
                [builder.ptrtoint(pointer, _I64), builder.zext(inside, _I32)],
                side_effect=False,
            )
            # The optimiser turns this trip through memory into moves between registers.
            slot = cgutils.alloca_once(builder, returns)
            slot.align = 16
            builder.store(loaded, slot)
            elements = builder.bitcast(slot, pointer.type)
            items = [
                context.unpack_value(builder, array.dtype, builder.gep(elements, [_I32(e)]))
                for e in range(count)
            ]
            return context.make_tuple(builder, result, items)

        return result(array, types.int64, types.int64, lanes), generate

    @intrinsic
    def dot4(typing: Any, a: Any, b: Any, total: Any) -> Any:
        """Return ``total`` plus the four products of the bytes of two uint32 words."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind = ir.FunctionType(_I32, [_I32] * 3)
            return builder.asm(kind, "dp4a.u32.u32 $0, $1, $2, $3;", "=r,r,r,r", values, False)

        return types.uint32(types.uint32, types.uint32, types.uint32), generate

    def shuffle_xor(value: Any, mask: int) -> Any:
        """Return the ``value`` of the lane whose number differs from this one's by ``mask``."""

    @overload(shuffle_xor)
    def _shuffle_xor(value, mask):  # type: ignore[no-untyped-def]
        if isinstance(value, types.Complex):
            return lambda value, mask: complex(
                cuda.shfl_xor_sync(0xFFFFFFFF, value.real, mask),
                cuda.shfl_xor_sync(0xFFFFFFFF, value.imag, mask),
            )
        return lambda value, mask: cuda.shfl_xor_sync(0xFFFFFFFF, value, mask)


@inline
def warp_sum(value: Any) -> Any:
    """Return the sum of ``value`` over the warp, in a fixed order. Every lane must call it."""
    for step in range(5):
        value += shuffle_xor(value, WARP // 2 >> step)
    return value
