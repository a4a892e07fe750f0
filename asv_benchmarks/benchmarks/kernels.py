"""The time that each kernel takes inside a real fit, on one thread."""

import sys
import time
from contextlib import ExitStack
from unittest import mock

from numba.extending import is_jitted
from threadpoolctl import threadpool_limits

from fastfilter import fit

from .common import make_problem, unit

DEFAULT = ["pick_pilot", "measure_units", "load_samples", "sweep", "solve", "whiten_rows"]
DEFAULT += ["score_rows", "search_tails", "cut_tails", "write_fences", "review_fences"]
DEFAULT += ["look_gaussian"]
# Only a table that is not Gaussian reaches these.
JUDGE = ["pick_rows", "survey_lines", "make_starts", "make_readings", "weigh_readings"]
JUDGE += ["run_network", "choose", "adopt"]
CENTRING = ["count_cells", "pull_back"]
PAPER = ["score_forms", "weighted_gram", "extend_basis", *CENTRING]
REPEATS = 7


def seconds_inside(name, call):
    """The total over every call of the kernel, wherever it has been imported."""
    spent = []

    def timed(kernel):
        def wrapper(*arguments):
            start = time.perf_counter()
            result = kernel(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        wrapper.direct = wrapper
        return wrapper

    with ExitStack() as patches:
        for title, module in list(sys.modules.items()):
            if title.startswith("fastfilter.") and is_jitted(kernel := vars(module).get(name)):
                patches.enter_context(mock.patch.object(module, name, timed(kernel)))
        call()
    if not spent:
        raise LookupError(f"the fit never called {name}")
    return sum(spent)


class Kernels:
    params = [["200x5", "100000x50"], DEFAULT + JUDGE + PAPER]
    param_names = ["shape", "kernel"]

    def setup(self, shape, name):
        if name in CENTRING and shape == "200x5":
            raise NotImplementedError("too few rows for the centring step")  # asv skips it
        if name == "solve" and shape == "200x5":
            raise NotImplementedError("a table that is its own sample is solved inside the sweep")

    @unit("seconds")
    def track_time(self, shape, name):
        covariates = "skewed" if name in JUDGE else "gaussian"
        problem = make_problem(shape, attack="cloud", covariates=covariates)
        method = "residual" if name in PAPER else "auto"

        def call():
            fit(problem.X, problem.y, method=method)

        call()  # imports and compiles
        with threadpool_limits(1):
            return min(seconds_inside(name, call) for _ in range(REPEATS))
