"""The options that every kernel is compiled with, and the disk cache."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    InTreeCacheLocator,
    UserProvidedCacheLocator,
)

from .pipeline import KernelCompiler, PartCompiler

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
_DEBUGGING = numba.config.DISABLE_JIT or numba.config.BOUNDSCHECK  # type: ignore[attr-defined]
_VARIANTS: dict[tuple[Any, type], Callable[..., Any]] = {}


def _digest_of_sources() -> str:
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(hashlib.sha256(source.read_bytes()).digest())
    return digest.hexdigest()[:16]


_SOURCES_DIGEST = _digest_of_sources()


class _NamedBySources(CompileResultCacheImpl):
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{_SOURCES_DIGEST}-{super().get_filename_base(fullname, abiflags)}"


class _Unwritten:
    def ensure_cache_path(self) -> None:
        """numba would pass over a folder that it cannot write to."""


class _Provided(_Unwritten, UserProvidedCacheLocator): ...


class _Beside(_Unwritten, InTreeCacheLocator): ...


class _NamedAsInstalled(_NamedBySources):
    _locator_classes = [_Provided, _Beside]  # noqa: RUF012


class _InstalledCache(FunctionCache):
    """Reads what was compiled into numba's first choice of folder, before that became read-only."""

    _impl_class = _NamedAsInstalled

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        pass


class _KernelCache(FunctionCache):
    """numba watches only a kernel's own file, but compiles in callees and constants from others."""

    _impl_class = _NamedBySources

    def __init__(self, function: Callable[..., Any], installed: _InstalledCache) -> None:
        super().__init__(function)
        self.installed = installed

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context)
        return found or self.installed.load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        super().save_overload(sig, data)
        # numba gives each source folder its own cache folder, so these are all kernels.
        for entry in Path(self.cache_path).glob("*.nb[ic]"):
            if not entry.name.startswith(_SOURCES_DIGEST):
                entry.unlink(missing_ok=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on the first call from Python, and cache on disk where a folder is writable.

    numba takes ten times as long to work out the types of a call as to make it. The kernel's
    `direct` keeps to those of its first call, and checks none. So it is only for a search's own
    arrays, which no input can give another type or layout.
    """
    dispatcher: Any = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    with suppress(RuntimeError):  # numba found no writable cache folder
        dispatcher._cache = _InstalledCache(function)
        dispatcher._cache = _KernelCache(function, dispatcher._cache)

    def bind(*arguments: Any) -> Any:
        dispatcher.direct = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        return dispatcher.direct(*arguments)

    dispatcher.direct = dispatcher if _DEBUGGING else bind
    return dispatcher


def subkernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of a kernel. It is compiled only into the code that calls it."""

    def choose(kinds: Iterable[Any]) -> Callable[..., Any]:
        return next((_VARIANTS[part, k] for k in kinds if (part, k) in _VARIANTS), function)

    @wraps(function)
    def part(*arguments: Any) -> Any:
        return choose(map(type, arguments))(*arguments)

    options: Any = _OPTIONS | {"pipeline_class": PartCompiler}
    numba.extending.overload(part, jit_options=options, strict=False)(
        lambda *types: choose(getattr(each, "instance_class", None) for each in types)
    )
    return part


def variant(part: Callable[..., Any], kind: type) -> Callable[[Callable[..., Any]], Any]:
    """Stand in for a subkernel wherever one of its arguments is this kind of named tuple."""
    return partial(_VARIANTS.setdefault, (part, kind))


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A subkernel that is pasted into its callers, so that it can return a tuple with a record."""
    return numba.njit(inline="always", **_OPTIONS)(function)
