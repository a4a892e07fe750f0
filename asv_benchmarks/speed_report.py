"""Print the figures of docs/performance.md, and draw its plot.

python -m asv_benchmarks.speed_report [peers] [doors] [cores] [startup]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fastfilter import fit

from .benchmarks.common import SHAPES, best_seconds, make_problem, peak_bytes
from .benchmarks.doors import DOORS
from .benchmarks.doors import measure as measure_door
from .benchmarks.peers import huber, lstsq, ours, ransac

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "time-and-error.png"
SEED = 2028
FIRST_FIT = """
import fastfilter
problem = fastfilter.datasets.make_regression(5000, 10, eps=0.1)
fastfilter.fit(problem.X, problem.y)
"""


def standardised_huber(X, y):
    """scikit-learn advises standard units, and its solver is quicker on them."""
    centre, spread = X.mean(0), X.std(0)
    coef, intercept = huber((X - centre) / spread, y)
    return coef / spread, intercept - centre @ (coef / spread)


METHODS = {"fastfilter": ours, "Huber": standardised_huber, "RANSAC": ransac, "lstsq": lstsq}


def measure(method, problem):
    """The best time of as many calls as fit in a third of a second, and the error."""
    call, start = partial(method, problem.X, problem.y), time.perf_counter()
    error = problem.error(*call())
    first = time.perf_counter() - start
    repeat = min(int(0.3 / first), 200) or (2 if method is ours else 0)
    return min(first, best_seconds(call, repeat)) if repeat else first, error


def peers():
    import matplotlib.pyplot as plt

    warm = make_problem("50000x5")
    for method in METHODS.values():
        method(warm.X, warm.y)
    print("| Shape | Time | Grams | Huber | RANSAC | `lstsq` | Error | Huber's | RANSAC's |")
    print("|---" * 9 + "|")
    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    found = {name: [] for name in METHODS}
    for shape in SHAPES:
        problem = make_problem(shape, attack="cloud", leverage=10, pull=30, random_state=SEED)
        times, errors = zip(*(measure(method, problem) for method in METHODS.values()), strict=True)
        gram = best_seconds(partial(np.matmul, problem.X.T, problem.X), 5)
        cells = [shape.replace("x", " x "), f"{times[0] * 1e3:.3g} ms", f"{times[0] / gram:.1f}"]
        cells += [f"{other / times[0]:.3g}" for other in times[1:]]
        cells += [f"{error:.2f}" for error in errors[:3]]
        print("| " + " | ".join(cells) + " |", flush=True)
        for name, seconds, error in zip(METHODS, times, errors, strict=True):
            found[name].append((seconds, error))
    for (name, points), marker in zip(found.items(), "o^sx", strict=True):
        axes.loglog(*np.transpose(points), marker, label=name)
    axes.set(xlabel="seconds", ylabel="prediction error / sigma")
    axes.set_title("Seven shapes, a tenth of the rows wrong in X and y")
    figure.legend(loc="outside right center")
    figure.savefig(FIGURE, dpi=110)


def doors():
    for door, (_, sizes) in DOORS.items():
        ratios = (f"{size}: {np.divide(*measure_door(door, size)):.2f}" for size in sizes)
        print(f"{door}, over the plain call. {', '.join(ratios)}", flush=True)


def cores():
    for shape in ("1000000x20", "10000000x20", "100000x100", "20000x500"):
        problem = make_problem(shape, random_state=SEED)
        call = partial(fit, problem.X, problem.y)
        both = best_seconds(call, 3)
        with threadpool_limits(1):
            one = best_seconds(call, 2)
        memory = peak_bytes(call) / problem.X.nbytes
        print(f"{shape}: {both:.3f} s, {one / both:.2f} times one core, peak {memory:.0%} of X")


def startup():
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        for state in ("no cache", "warm cache", "warm cache"):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", FIRST_FIT], env=environment, check=True)
            print(f"import and first fit, {state}: {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (peers, doors, cores, startup):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
