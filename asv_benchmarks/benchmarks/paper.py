"""The paper's methods: time, memory and error of each call."""

from functools import partial

import numpy as np

import fastfilter
from fastfilter.datasets import make_sq_hard

from .common import make_problem, peak_bytes, unit

SHAPES = ["200x5", "20000x20", "50000x100"]


class _Call:
    """Subclasses set `call`, `X` and `error` in their setup."""

    def time_call(self, *params):
        self.call()

    @unit("peak / X")
    def track_memory(self, *params):
        return peak_bytes(self.call) / self.X.nbytes

    @unit("error")
    def track_error(self, *params):
        return float(self.error(self.call()))


class PaperRegression(_Call):
    params = [SHAPES, ["yx", "residual", "unknown covariance"]]
    param_names = ["shape", "method"]

    def setup(self, shape, method):
        problem = make_problem(shape, leverage=6.0)
        known = {"method": method, "covariance": problem.covariance}
        options = {"method": "residual"} if method == "unknown covariance" else known
        self.X, self.call = problem.X, partial(fastfilter.fit, problem.X, problem.y, **options)
        self.error = lambda result: problem.error(result.coef, result.intercept)
        self.call()


class RobustMean(_Call):
    params = [SHAPES, ["known", "bounded"]]
    param_names = ["shape", "covariance"]

    def setup(self, shape, covariance):
        problem = make_problem(shape, leverage=30.0)
        given = problem.covariance if covariance == "known" else None
        self.X, self.call = problem.X, partial(fastfilter.robust_mean, problem.X, covariance=given)
        self.error = lambda result: np.linalg.norm(result.mean - problem.mean)
        self.call()


class RobustCovariance(_Call):
    params = [SHAPES]
    param_names = ["shape"]

    def setup(self, shape):
        problem = make_problem(shape, leverage=6.0)
        root = np.linalg.inv(np.linalg.cholesky(problem.covariance))
        self.X, self.call = problem.X, partial(fastfilter.robust_covariance, problem.X)
        self.error = lambda result: np.linalg.norm(
            root @ (result.covariance - problem.covariance) @ root.T
        )
        self.call()


class HardInstance:
    def time_make_sq_hard(self):
        make_sq_hard(100_000, 20)
