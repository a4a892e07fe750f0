"""Weights, shared errors and absorbed factors, alone and by groups."""

import tempfile
from pathlib import Path

import numpy as np

from fastfilter import fit, fit_groups

from .common import best_seconds, make_problem, peak_bytes, unit
from .dependent import CASES, coverage_of, make_panel


class Absorbed:
    params = [["1000x50x10", "1000000x50000x100"]]
    param_names = ["rows x firms x months"]
    timeout = 300

    def setup(self, shape):
        rng = np.random.default_rng(0)
        self.X, self.y, self.factors, self.bad = make_panel(*map(int, shape.split("x")), rng)
        self.call().conf_int()

    def call(self):
        return fit(self.X, self.y, absorb=self.factors, cluster=self.factors[0])

    def time_fit_and_errors(self, _):
        self.call().conf_int()

    @unit("ratio")
    def track_time_over_lstsq(self, _):
        ours = best_seconds(lambda: self.call().stderr, 5)
        return ours / best_seconds(lambda: np.linalg.lstsq(self.X, self.y), 5)

    @unit("slope")
    def track_largest_error(self, _):
        return float(np.abs(self.call().coef - 1).max())

    @unit("share")
    def track_honest_rows_flagged(self, _):
        return float(1 - self.call().inliers[~self.bad].mean())

    @unit("of X")
    def track_peak_memory(self, _):
        return peak_bytes(self.call) / self.X.nbytes


class Errors:
    """A fit with its standard errors, as one model or as one for each 200 rows."""

    params = [["one model", "groups"], ["plain", "survey", "precision", "cluster", "lags"]]
    param_names = ["models", "errors"]

    def setup(self, models, errors):
        problem, rng = make_problem("200000x5"), np.random.default_rng(0)
        X, y, rows = problem.X, problem.y, np.arange(200_000)
        weight = rng.lognormal(size=len(y))
        if errors == "precision":
            y = y + 3 * rng.normal(size=len(y)) / weight**0.5
        keywords = {"plain": {}, "cluster": {"cluster": rows // 10}, "lags": {"lags": 5}}
        keywords = keywords.get(errors, {"sample_weight": weight})
        if models == "groups":
            self.call = lambda: fit_groups(X, y, rows // 200, **keywords).tidy()
        else:
            self.call = lambda: fit(X, y, **keywords).tidy()
        self.call()

    def time_tidy(self, *_):
        self.call()


class Coverage:
    params = [list(CASES)]
    param_names = ["case"]
    timeout = 300

    @unit("share")
    def track_coverage(self, case):
        return float(coverage_of(case, 0, 300)[:-1].mean())


class Saving:
    """Each sample starts from a new fit, whose findings the first save works out."""

    params = [["groups", "wide ridge"]]
    param_names = ["fit"]
    number, warmup_time = 1, 0

    def setup(self, kind):
        problem = make_problem("200000x5" if kind == "groups" else "200x5000")
        self.folder = tempfile.TemporaryDirectory()
        for _ in range(2):
            if kind == "groups":
                self.result = fit_groups(problem.X, problem.y, np.arange(200_000) // 200)
            else:
                self.result = fit(problem.X, problem.y, alpha=5000.0)
            if not any(Path(self.folder.name).iterdir()):
                self.time_save(kind)

    def teardown(self, _):
        self.folder.cleanup()

    def time_save(self, _):
        self.result.save(Path(self.folder.name) / "model")
