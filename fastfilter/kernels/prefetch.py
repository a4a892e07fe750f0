"""A hint to the processor to start reading memory that a kernel will soon need."""

from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic

# LLVM's arguments for a read of data, to be kept in the L2 cache.
_HINT = (0, 2, 1)


def _prefetch(typing_context, array, offset):  # type: ignore[no-untyped-def]
    """The line at this many bytes past the start of the array. It may lie outside: none faults."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(array)(context, builder, values[0]).data
        address = cgutils.pointer_add(builder, start, values[1], cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, _HINT)])
        return context.get_dummy_value()

    return types.void(array, types.intp), generate


prefetch: Any = (lambda *_: None) if config.DISABLE_JIT else intrinsic(_prefetch)  # type: ignore[attr-defined]
