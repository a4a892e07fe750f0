"""Memory by its address: reading a column where it lies, and asking for one ahead of time."""

import ctypes
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

# LLVM's arguments for a read of data, to be kept in the L2 cache.
_HINT = (0, 2, 1)


def _prefetch(typing_context, address):  # type: ignore[no-untyped-def]
    """A hint to start reading there. It may lie outside any array: none faults."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        pointer = builder.inttoptr(values[0], cgutils.voidptr_t)
        builder.call(function, [pointer, *map(cgutils.int32_t, _HINT)])
        return context.get_dummy_value()

    return types.void(types.intp), generate


def _address_of(typing_context, array):  # type: ignore[no-untyped-def]
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        return builder.ptrtoint(start, cgutils.intp_t)

    return types.intp(array), generate


def _cell_at(typing_context, address, i):  # type: ignore[no-untyped-def]
    """Cell i of the float64 cells from this address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.inttoptr(values[0], ir.DoubleType().as_pointer())
        return builder.load(builder.gep(start, [values[1]]))

    return types.float64(types.intp, types.intp), generate


prefetch: Any = intrinsic(_prefetch)
address_of: Any = intrinsic(_address_of)
cell_at: Any = intrinsic(_cell_at)
if config.DISABLE_JIT:  # type: ignore[attr-defined]
    prefetch, address_of, cell_at = (
        lambda address: None,
        lambda array: array.ctypes.data,
        lambda address, i: ctypes.c_double.from_address(int(address) + 8 * i).value,
    )
