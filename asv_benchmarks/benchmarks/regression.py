"""Time, memory and error of `fit` and `predict`."""

import numpy as np

from fastfilter import fit
from fastfilter.datasets import ATTACKS

from .common import SHAPES, make_problem, peak_bytes, unit


class FitBenchmark:
    """Subclasses call `prepare` from `setup`, which also compiles the kernels."""

    def prepare(self, problem, X=None, **options):
        self.problem, self.X, self.options = problem, problem.X if X is None else X, options
        self.result = self.fit()

    def fit(self):
        return fit(self.X, self.problem.y, **self.options)


class Fit(FitBenchmark):
    params = [SHAPES, [0.0, 0.1]]
    param_names = ["shape", "corrupted"]

    def setup(self, shape, corrupted):
        self.prepare(make_problem(shape, corrupted))

    def time_fit(self, *_):
        self.fit()

    def peakmem_fit(self, *_):
        self.fit()

    @unit("bytes")
    def track_extra_memory(self, *_):
        return peak_bytes(self.fit)

    @unit("sigma")
    def track_error(self, *_):
        return self.problem.error(self.result.coef, self.result.intercept)


class Inputs(FitBenchmark):
    """Input that takes another path than plain float64 Gaussian rows."""

    params = [
        ["200x5", "100000x20"],
        ["float32", "fortran", "weighted", "heavy tails", "factors", "40% bad", "eps=0"],
    ]
    param_names = ["shape", "kind"]

    def setup(self, shape, kind):
        recipes = {
            "heavy tails": {"noise": "student", "covariates": "student"},
            "factors": {"attack": "label_shift", "covariates": "factors"},
            "40% bad": {"eps": 0.4, "pull": 50},
        }
        problem = make_problem(shape, **recipes.get(kind, {}))
        options = {
            "float32": {"X": problem.X.astype(np.float32)},
            "fortran": {"X": np.asfortranarray(problem.X)},
            "weighted": {"sample_weight": np.linspace(0.5, 2, len(problem.y))},
            "eps=0": {"eps": 0},
        }
        self.prepare(problem, **options.get(kind, {}))

    def time_fit(self, *_):
        self.fit()

    @unit("bytes")
    def track_extra_memory(self, *_):
        return peak_bytes(self.fit)


class Predict(FitBenchmark):
    params = [["200x5", "1000000x20"], ["float64", "float32"]]
    param_names = ["shape", "dtype"]

    def setup(self, shape, dtype):
        problem = make_problem(shape)
        self.prepare(problem, problem.X.astype(dtype, copy=False))

    def time_predict(self, *_):
        self.result.predict(self.X)

    @unit("bytes")
    def track_extra_memory(self, *_):
        return peak_bytes(lambda: self.result.predict(self.X))


class Attacks:
    params = [["5000x10", "4000x100"], list(ATTACKS)]
    param_names = ["shape", "attack"]

    @unit("sigma")
    def track_worst_error(self, shape, attack):
        errors = []
        for leverage in (1, 3, 10):
            for pull in (1, 2, 3, 5, 30):
                problem = make_problem(shape, attack=attack, leverage=leverage, pull=pull)
                result = fit(problem.X, problem.y)
                errors.append(problem.error(result.coef, result.intercept))
        return max(errors)
