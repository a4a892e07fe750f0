"""Frames, formulas, the estimator, inference, explanations, plots and files, small and large."""

import io
import tempfile
from pathlib import Path

import fastfilter
from fastfilter import fit

from .common import make_problem

SHAPES = ["200x5", "100000x20"]


class Interfaces:
    params = [SHAPES, ["pandas", "polars", "pyarrow", "formula", "estimator", "missing"]]
    param_names = ["shape", "interface"]

    def setup(self, shape, interface):
        import pandas as pd
        import polars as pl

        problem = make_problem(shape)
        X, y = problem.X, problem.y
        frame = pl.DataFrame(X)
        if interface == "formula":
            table = frame.with_columns(y=y)
            self.call = lambda: fastfilter.fit_formula("y ~ .", table)
        elif interface == "estimator":
            self.call = lambda: fastfilter.FilterRegressor().fit(X, y)
        elif interface == "missing":
            gappy = y.copy()
            gappy[::50] = float("nan")
            self.call = lambda: fit(X, gappy, missing="drop")
        else:
            tables = {"pandas": pd.DataFrame(X), "polars": frame, "pyarrow": frame.to_arrow()}
            self.call = lambda: fit(tables[interface], y)
        self.call()

    def time_fit(self, *_):
        self.call()


class FirstUse:
    """A result keeps what it works out, so each sample starts from a new fit."""

    params = [[*SHAPES, "1000000x5"]]
    param_names = ["shape"]
    number, warmup_time = 1, 0

    def setup(self, shape):
        problem = make_problem(shape)
        fit(problem.X[:200], problem.y[:200]).summary()
        self.result = fit(problem.X, problem.y)

    def time_conf_int(self, _):
        self.result.conf_int()

    def time_summary(self, _):
        self.result.summary()

    def time_outliers(self, _):
        self.result.outliers()

    def time_tidy(self, _):
        self.result.tidy()


class LaterUse:
    params = FirstUse.params
    param_names = ["shape"]

    def setup(self, shape):
        import matplotlib

        matplotlib.use("Agg")
        problem = make_problem(shape)
        self.X, self.y, self.result = problem.X, problem.y, fit(problem.X, problem.y)
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "model"
        self.result.save(self.path)

    def teardown(self, _):
        self.folder.cleanup()

    def time_predict_interval(self, _):
        self.result.predict_interval(self.X)

    def time_screen_new_rows(self, _):
        self.result.outliers(self.X, self.y)

    def time_contrast(self, _):
        self.result.contrast("x0 - x1")

    def time_save(self, _):
        self.result.save(self.path)

    def time_load(self, _):
        fastfilter.load(self.path)

    def time_plot(self, _):
        import matplotlib.pyplot as plt

        self.result.plot().savefig(io.BytesIO())
        plt.close()
