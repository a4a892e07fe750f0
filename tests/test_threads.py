"""The thread pool: order, nesting, interruption, and the limits that it borrows."""

import signal
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from fastfilter.runtime import threads
from fastfilter.runtime.threads import parallel_map, serial_blas

# Only a broken pool waits this long.
PATIENCE = 30


def thread_of(_):
    return threading.get_ident()


def test_results_come_in_order():
    assert list(parallel_map(str, range(100))) == list(map(str, range(100)))
    assert list(parallel_map(str, [])) == []


def test_a_limit_of_one_thread_is_respected():
    with threadpool_limits(1):
        assert set(parallel_map(thread_of, range(20))) == {thread_of(None)}


def blas_limits() -> set[int]:
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_the_last_thread_to_leave_restores_blas_whichever_came_first():
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as last:
        before = blas_limits()
        OpenBLASController.clear_controlling_thread(force=True)
        early, late = serial_blas(), serial_blas()
        first.submit(early.__enter__).result()
        last.submit(late.__enter__).result()
        first.submit(early.__exit__, None, None, None).result()
        assert blas_limits() <= {1}
        last.submit(late.__exit__, None, None, None).result()
        assert blas_limits() == before


def test_blas_is_borrowed_inside_the_limit_of_another_thread():
    def limits_inside() -> set[int]:
        with serial_blas():
            return blas_limits()

    with threadpool_limits(2), ThreadPoolExecutor(1) as pool:
        assert pool.submit(limits_inside).result() <= {1}
        assert blas_limits() <= {2}


def test_other_threads_can_limit_blas_after_a_fit():
    def limits_inside() -> set[int]:
        with threadpool_limits(1):
            return blas_limits()

    with serial_blas():
        pass
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limits_inside).result() <= {1}


def test_an_inner_map_starts_no_threads():
    def is_serial(_):
        return set(parallel_map(thread_of, range(5))) == {thread_of(None)}

    assert all(parallel_map(is_serial, range(4)))


def test_ctrl_c_leaves_a_long_step_behind_and_ends_its_work():
    if not hasattr(signal, "pthread_kill"):
        pytest.skip("needs POSIX signals")
    returned, cancelled = threading.Event(), threading.Event()

    def work():
        while not returned.wait(0.2):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        try:
            threads.stop_if_abandoned()
        except CancelledError:
            cancelled.set()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.interruptibly(work)
    finally:
        returned.set()
        signal.signal(signal.SIGINT, handler)
    assert cancelled.wait(PATIENCE)


def test_ctrl_c_drops_the_queue_and_restores_the_limits():
    with serial_blas() as count:
        if count == 1 or not hasattr(signal, "pthread_kill"):
            pytest.skip("needs two threads and POSIX signals")
    before, started, interrupted, cancelled = threadpool_info(), [], [], threading.Event()

    def work(item):
        started.append(item)
        if threading.current_thread() is threading.main_thread():  # it takes items too
            cancelled.wait(PATIENCE)
        if not interrupted:
            interrupted.append(item)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        threads._worker.stop.wait(PATIENCE)
        try:
            list(parallel_map(str, range(10)))
        except CancelledError:
            cancelled.set()

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(parallel_map(work, range(10_000)))
    finally:
        signal.signal(signal.SIGINT, handler)
    assert len(started) <= threads.ITEMS_AHEAD * count + 1
    assert cancelled.wait(PATIENCE)
    assert threadpool_info() == before
