"""Running blocks of work on every core, within the limits that the user has set."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any

import numba
from threadpoolctl import OpenBLASController, ThreadpoolController

# Items queued for each thread: enough to keep it busy, and a bound on the results held in memory.
ITEMS_AHEAD = 4


@cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


# threadpoolctl ignores all threads but the first to set OpenBLAS's limit, until this is called.
_free_openblas = OpenBLASController.clear_controlling_thread


class _BlasLoan:
    """BLAS limits are global, so concurrent fits share one loan and the last one returns it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.first_holder = 0
        self.limits: dict[Any, int] = {}
        self.threads = 1

    def __enter__(self) -> int:
        with self.lock:
            if not self.holders:
                _free_openblas(force=True)
                self.first_holder = threading.get_ident()
                self.threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
                for library in _blas():
                    self.limits[library] = library.get_num_threads()
                    self.threads = min(self.threads, self.limits[library])
                for library in self.limits:
                    library.set_num_threads(1)
            self.holders += 1
            return self.threads

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.restore()

    def restore(self) -> None:
        if threading.get_ident() != self.first_holder:
            _free_openblas(force=True)
        for library, limit in self.limits.items():
            library.set_num_threads(limit)
        _free_openblas(force=True)

    def after_fork(self) -> None:
        """The threads that held the loan do not exist in a child."""
        if self.holders:
            self.restore()
        self.holders = 0
        self.lock.release()


_loan = _BlasLoan()
if hasattr(os, "register_at_fork"):
    # A fork in the middle of a change would leave threadpoolctl's own lock held in the child.
    os.register_at_fork(
        before=_loan.lock.acquire,
        after_in_parent=_loan.lock.release,
        after_in_child=_loan.after_fork,
    )


def serial_blas() -> AbstractContextManager[int]:
    """Hold BLAS to one thread, and yield how many threads the caller may run in its place."""
    return _loan


class _Worker(threading.local):
    stop: threading.Event | None = None  # in a pool's threads: set once its caller has left


_worker = _Worker()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Kept between passes: a new thread takes milliseconds to reach a core of its own."""
    return ThreadPoolExecutor(threads, "fastfilter")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _run[Item, Out](stop: threading.Event, function: Callable[[Item], Out], item: Item) -> Out:
    _worker.stop = stop
    try:
        return function(item)
    finally:
        _worker.stop = None


def stop_if_abandoned() -> None:
    """End this thread's work if its caller has left."""
    if _worker.stop and _worker.stop.is_set():
        raise CancelledError


def interruptibly[Out](function: Callable[[], Out]) -> Out:
    """Call it on another thread, so that Ctrl-C need not wait for compiled code to return."""
    if _worker.stop:
        return function()
    stop, thread = threading.Event(), ThreadPoolExecutor(1, "fastfilter")
    try:
        return thread.submit(_run, stop, copy_context().run, function).result()
    finally:
        stop.set()
        thread.shutdown(wait=False)


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task of another scheduler, which has its own threads on the other cores."""
    outer, _worker.stop = _worker.stop, _worker.stop or threading.Event()
    try:
        with serial_blas():
            yield
    finally:
        _worker.stop = outer


def halves(n: int) -> list[slice]:
    """For work that is too short for more threads, and must not depend on their number."""
    return [slice(0, n // 2), slice(n // 2, n)]


def parallel_map[Item, Out](
    function: Callable[[Item], Out], items: Sequence[Item]
) -> Iterator[Out]:
    """Results in order. Ctrl-C waits only for the items that are running.

    A map inside another runs on its own thread, and ends early if the outer one does.
    """
    if len(items) <= 1 or _worker.stop:
        for item in items:
            stop_if_abandoned()
            yield function(item)
        return
    with serial_blas() as threads:
        if threads == 1:
            yield from map(function, items)
            return
        stop, pool = threading.Event(), _pool(threads - 1)
        pending: deque[tuple[Item, Future[Out]]] = deque()
        try:
            for item in items:
                pending.append((item, pool.submit(_run, stop, function, item)))
                if len(pending) > ITEMS_AHEAD * threads:
                    yield _first_result(stop, function, pending)
            while pending:
                yield _first_result(stop, function, pending)
        finally:
            stop.set()
            wait([future for _, future in pending if not future.cancel()])


def _first_result[Item, Out](
    stop: threading.Event, function: Callable[[Item], Out], pending: deque[tuple[Item, Future[Out]]]
) -> Out:
    """Until it is ready, take over items that no thread has begun: to sleep and wake is slow."""
    for k, (item, future) in enumerate(list(pending)):
        if pending[0][1].done():
            break
        if future.cancel():
            pending[k] = item, Future()
            pending[k][1].set_result(_run(stop, function, item))
    return pending.popleft()[1].result()
