"""SciPy's BLAS and LAPACK, callable inside kernels with their Fortran argument lists.

`np.dot` in numba has no symmetric or triangular products, and compiles slowly. Fortran sees a
C-order matrix as its transpose. Flags are the integer constants below, and a real scalar takes
the routine's precision.
"""

import ctypes
from functools import partial
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

RIGHT, UPPER, PLAIN, TRANSPOSED = b"RUNT"


def _call_from_python(address: int, single: bool, flags: int, *arguments: Any) -> int:
    """The same call, for kernels that run uncompiled so that they can be debugged."""
    cells = [
        value
        if isinstance(value, np.ndarray)
        else np.array(value, np.float32 if single else np.float64)
        if isinstance(value, float | np.floating)
        else np.array(value, np.int8 if position < flags else np.int32)
        for position, value in enumerate(arguments)
    ]
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(cells))
    prototype(address)(*(cell.ctypes.data for cell in cells))
    return int(next(cell for cell in reversed(cells) if cell.dtype == np.int32))


def _routine(module: str, name: str, flags: int) -> Any:
    """`flags` counts the leading character arguments. A call returns its last integer."""
    address = get_cython_function_address(f"scipy.linalg.cython_{module}", name)
    if config.DISABLE_JIT:  # type: ignore[attr-defined]
        return partial(_call_from_python, address, name[0] == "s", flags)
    symbol = f"fastfilter_{name}"  # linked by name: an address would defeat the disk cache
    binding.add_symbol(symbol, address)
    real = types.float32 if name[0] == "s" else types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers, last_integer = [], None
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        for position, (kind, value) in enumerate(arguments):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                integer = types.int8 if position < flags else types.int32
                target = real if isinstance(kind, types.Float) else integer
                value = context.cast(builder, value, kind, target)
                pointer = cgutils.alloca_once_value(builder, value)
                last_integer = pointer if target is types.int32 else last_integer
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)
        return builder.load(last_integer)

    def call(typing_context, *arguments):  # type: ignore[no-untyped-def]
        return types.int32(types.StarArgTuple.from_types(arguments)), generate

    return intrinsic(call)


dgemm = _routine("blas", "dgemm", 2)
dsymv = _routine("blas", "dsymv", 1)
dsyrk = _routine("blas", "dsyrk", 2)
dtrmm = _routine("blas", "dtrmm", 4)
strmm = _routine("blas", "strmm", 4)
dpotrf = _routine("lapack", "dpotrf", 1)
dtrtri = _routine("lapack", "dtrtri", 2)
