"""The wait before a first result, in a new process."""

import os
import subprocess
import sys
import tempfile

from .common import best_seconds, unit

FIRST_FIT = """
import fastfilter
problem = fastfilter.datasets.make_regression(200, 5, eps=0.1)
fastfilter.fit(problem.X, problem.y)
"""


def run(script, **env):
    subprocess.run([sys.executable, "-c", script], env=os.environ | env, check=True)


@unit("seconds")
def track_import():
    return best_seconds(lambda: run("import fastfilter"), repeat=3)


@unit("seconds")
def track_first_fit_with_a_warm_cache():
    run(FIRST_FIT)
    return best_seconds(lambda: run(FIRST_FIT), repeat=3)


@unit("seconds")
def track_first_fit_with_no_cache():
    with tempfile.TemporaryDirectory() as empty:
        return best_seconds(lambda: run(FIRST_FIT, NUMBA_CACHE_DIR=empty), repeat=1)
