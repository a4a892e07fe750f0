"""Memory by its address: reading cells where they lie, and asking for them ahead of time."""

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


def _transpose(typing_context, X, rows, j, columns, i):  # type: ignore[no-untyped-def]
    """Copy four cells from j of four rows of X into `columns`, in vectors, which LLVM would not."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def four_at(argument: int, *place: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, values[argument])
            start = cgutils.get_item_pointer(context, builder, kind, array, place)
            return builder.bitcast(start, ir.VectorType(ir.DoubleType(), 4).as_pointer())

        def pick(left: Any, right: Any, *order: int) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(cgutils.int32_t, 4)(order))

        numbers = cgutils.unpack_tuple(builder, values[1])
        a, b, c, d = (builder.load(four_at(0, row, values[2]), align=8) for row in numbers)
        for k in range(4):
            first, second = (
                pick(*pair, k % 2, k % 2 + 4, k % 2 + 2, k % 2 + 6) for pair in ((a, b), (c, d))
            )
            line = pick(first, second, *(k // 2 * 2 + each for each in (0, 1, 4, 5)))
            column = builder.add(values[2], cgutils.intp_t(k + 1))
            builder.store(line, four_at(3, column, values[4]), align=8)
        return context.get_dummy_value()

    assert X.layout == columns.layout == "C" and X.dtype == columns.dtype == types.float64
    return types.void(X, types.UniTuple(types.intp, 4), types.intp, columns, types.intp), generate


def _transpose_uncompiled(X: Any, rows: Any, j: int, columns: Any, i: int) -> None:
    columns[j + 1 : j + 5, i : i + 4] = X[list(rows), j : j + 4].T


prefetch: Any = intrinsic(_prefetch)
address_of: Any = intrinsic(_address_of)
cell_at: Any = intrinsic(_cell_at)
transpose: Any = intrinsic(_transpose)
if config.DISABLE_JIT:  # type: ignore[attr-defined]
    transpose = _transpose_uncompiled
    prefetch, address_of, cell_at = (
        lambda address: None,
        lambda array: array.ctypes.data,
        lambda address, i: ctypes.c_double.from_address(int(address) + 8 * i).value,
    )
