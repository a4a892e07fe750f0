"""Print the figures of docs/performance.md: `python -m asv_benchmarks.scale_report [PART ...]`.

Each part runs in a new process, so that its peak memory is its own. Memory figures need Linux,
and "memmap" writes a 6 GB file to the temporary folder (TMPDIR) and deletes it.
"""

import argparse
import multiprocessing
import os
import signal
import tempfile
import threading
import time
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

import fastfilter
from fastfilter import fit
from fastfilter.data.memory import MemoryRows

from .benchmarks import peers
from .benchmarks.common import best_seconds, make_problem
from .benchmarks.scale import in_chunks, make_file, make_groups, make_one_hot, noise

# Groups that each peer is timed on. A loop's time is proportional to their number.
PEER_GROUPS = 200
# Seconds between readings of the memory in use: less than any large array lives.
POLL = 0.005
# Moments at which each fit is interrupted, as shares of its time.
MOMENTS = (0.1, 0.3, 0.5, 0.7)


def show(what, value, target=""):
    print(f"  {what:<52}{value:>12}   {target and 'target: ' + target}".rstrip(), flush=True)


def anonymous_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].split()[0])


def watch(X, y, limit):
    """Fit, and show the time, the passes and the peak anonymous memory of the whole process."""
    readings, done = [anonymous_bytes()], threading.Event()

    def poll():
        while not done.wait(POLL):
            readings.append(anonymous_bytes())

    watcher = threading.Thread(target=poll, daemon=True)
    watcher.start()
    with mock.patch.object(
        MemoryRows, "sweep", autospec=True, side_effect=MemoryRows.sweep
    ) as sweep:
        start = time.perf_counter()
        result = fit(X, y)
        seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    show("time", f"{seconds:.1f} s")
    passes = sum(call.args[0].shape == X.shape for call in sweep.call_args_list)
    show("passes over X", str(passes), "at most 12")
    show("anonymous memory before the fit", f"{readings[0] / 1e9:.2f} GB")
    show("peak anonymous memory", f"{max(readings) / 1e9:.2f} GB", limit)
    return result


def groups():
    """10,000 groups of 200 x 5, with shuffled labels"""
    count = 10_000
    X, y, labels = make_groups(count)
    ours = best_seconds(lambda: fastfilter.fit_groups(X, y, labels), 3)
    show("fit_groups", f"{ours:.2f} s")
    tables = [(X[labels == g], y[labels == g]) for g in range(PEER_GROUPS)]

    def loop(method):
        method(*tables[0])  # loads its libraries, so that the limit reaches them
        # BLAS threads only slow problems this small, and by a lot on a busy machine.
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            seconds = best_seconds(lambda: [method(*table) for table in tables], 2)
        seconds *= count / PEER_GROUPS
        show(f"loop over {method.__name__}, scaled from {PEER_GROUPS} groups", f"{seconds:.1f} s")
        return seconds

    loop(fit)
    fastest = min(map(loop, (peers.huber, peers.rlm, peers.ransac)))
    show("lead over the fastest peer", f"{fastest / ours:.1f} x", "at least 20")
    coef = fastfilter.fit_groups(X, y, labels).coef
    gap = max(np.abs(coef[g] - fit(*table).coef).max() for g, table in enumerate(tables))
    show("largest gap to a group's own fit", f"{gap:.0e}", "rounding")


def targets():
    """Many targets on one X, against a loop over fit"""
    for shape, count in (("200x5", 1000), ("100000x20", 32), ("100000x100", 16)):
        X, rng = make_problem(shape, eps=0).X, np.random.default_rng(1)
        Y = X @ rng.standard_normal((X.shape[1], count)) + noise(rng, (len(X), count))
        together = best_seconds(partial(fit, X, Y), 3)
        apart = best_seconds(lambda X=X, Y=Y: [fit(X, y) for y in Y.T], 3)
        show(f"{shape}, {count} targets: {together:.2f} s", f"{apart / together:.1f} x")


def sparse(layout):
    X, y, mean = make_one_hot(1_000_000, 500)
    X = X.asformat(layout)
    result = watch(X, y, "under 1 GB")
    show("error of the fitted values", f"{np.std(result.predict(X) - mean):.3f} sigma")


def csr():
    """1,000,000 x 500 one-hot rows (10 factors), CSR"""
    sparse("csr")


def csc():
    """The same, CSC"""
    sparse("csc")


def memmap():
    """A 6 GB file of 15,000,000 x 50"""
    with tempfile.TemporaryDirectory() as folder:
        X, y, coef = make_file(Path(folder) / "X", 15_000_000, 50)
        result = watch(X, y, "under 1.5 GB")
        show("error of the slopes", f"{np.linalg.norm(result.coef - coef):.4f} sigma")


def dask():
    """5,000,000 x 20 in 16 Dask chunks, on the threaded scheduler"""
    problem = make_problem("5000000x20")
    calls = [partial(fit, problem.X, problem.y), partial(fit, *in_chunks(problem.X, problem.y, 16))]
    memory, chunked = (best_seconds(call, 4) for call in calls)
    show("in memory", f"{memory:.2f} s")
    show("Dask", f"{chunked:.2f} s")
    show("ratio", f"{chunked / memory:.2f} x", "at most 3")
    exact, result = (call() for call in calls)
    gap = np.abs(result.coef - exact.coef).max() * np.sqrt(exact.inliers.sum()) / exact.scale
    show("largest gap to the fit in memory, in standard errors", f"{gap:.0e}", "below 1")


def interruption_delay(call, after):
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    start, threads = time.perf_counter(), threading.active_count()
    timer.start()
    try:
        call()
        timer.join()
    except KeyboardInterrupt:
        pass
    delay = time.perf_counter() - start - after
    while threading.active_count() > threads:  # an abandoned step is still running
        time.sleep(POLL)
    return delay


def interrupt():
    """The longest wait after Ctrl-C"""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tall, wide, wider = map(make_problem, ("5000000x20", "20000x500", "8000x4000"))
    calls = {
        "5,000,000 x 20": partial(fit, tall.X, tall.y),
        "the same in Dask": partial(fit, *in_chunks(tall.X, tall.y, 16)),
        "20,000 x 500": partial(fit, wide.X, wide.y),
        "8,000 x 4,000": partial(fit, wider.X, wider.y),
        "10,000 groups": partial(fastfilter.fit_groups, *make_groups(10_000)),
    }
    for name, call in calls.items():
        seconds = best_seconds(call, 1)
        delay = max(interruption_delay(call, share * seconds) for share in MOMENTS)
        show(name, f"{delay:.2f} s", "under 1 s")


PARTS = {part.__name__: part for part in (groups, targets, csr, csc, memmap, dask, interrupt)}


def run(name):
    print(PARTS[name].__doc__, flush=True)
    warm = make_problem("5000x10")
    fit(warm.X, warm.y)
    PARTS[name]()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in names:
        process = multiprocessing.get_context("spawn").Process(target=run, args=(name,))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed")


if __name__ == "__main__":
    main()
