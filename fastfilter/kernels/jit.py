"""The options that every kernel is compiled with."""

from collections.abc import Callable
from typing import Any

import numba

_OPTIONS: dict[str, Any] = {
    # Serial kernels in a thread pool survive fork and concurrent callers; parallel=True does not.
    "nogil": True,
    # These flags vectorise sums. The full set would also make isfinite(nan) true.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    # Kernels are bare loops: no array expressions to rewrite, and no C callers.
    "no_rewrites": True,
    "no_cfunc_wrapper": True,
    # Kernels allocate nothing, and without reference counts they compile much sooner.
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on the first call from Python, and cache on disk where a folder is writable."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba found no writable cache folder
        return numba.njit(**_OPTIONS)(function)


def subkernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel. It has no Python wrapper, so only compiled code may call it."""
    return numba.extending.register_jitable(**_OPTIONS)(function)
