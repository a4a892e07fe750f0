"""What each way in and each report costs, in multiples of the plain call that it wraps."""

from functools import partial

import numpy as np

from fastfilter import fit, fit_formula, fit_groups

from .common import best_seconds, make_problem, unit
from .scale import make_groups, make_one_hot

SEED = 2028
REPORTED_SHAPES = "300x6", "5000x10", "100000x20", "15000x300"
TALL_SHAPES = "100000x5", "100000x20", "1000000x20"


def _plain(shape):
    problem = make_problem(shape, random_state=SEED)
    return partial(fit, problem.X, problem.y)


def stderr(shape):
    plain = _plain(shape)
    return lambda: plain().stderr, plain


def summary(shape):
    plain = _plain(shape)
    return lambda: str(plain().summary()), plain


def _frame(library, shape, formula=False):
    import pandas as pd
    import polars as pl

    plain = _plain(shape)
    X, y = plain.args
    columns = {f"x{j}": X[:, j].copy() for j in range(X.shape[1])}
    if library == "mixed pandas":
        X[:, 0] = columns["x0"] = (1000 * X[:, 0]).astype(int)
        X[:, 1] = columns["x1"] = X[:, 1].astype(np.float32)
    columns |= {"y": y} if formula else {}
    frame = pd.DataFrame(columns) if "pandas" in library else pl.DataFrame(columns)
    frame = frame.to_arrow() if library == "Arrow" else frame
    return partial(fit_formula, "y ~ .", frame) if formula else partial(fit, frame, y), plain


def _groups(count):
    return partial(fit_groups, *make_groups(int(count)))


def weighted_groups(count):
    plain = _groups(count)
    weight = np.random.default_rng(0).lognormal(size=len(plain.args[1]))
    return partial(plain, sample_weight=weight), plain


def groups_with_errors(count):
    plain = _groups(count)
    return lambda: plain().stderr, plain


def one_hot(shape):
    """Over a sparse `X.T @ X`."""
    X, y, _ = make_one_hot(*map(int, shape.split("x")), factors=3)
    return partial(fit, X, y), lambda: X.T @ X


def _paper(known, shape):
    problem = make_problem(shape, random_state=SEED)
    plain = partial(fit, problem.X, problem.y)
    return partial(
        plain, method="residual", covariance=problem.covariance if known else None
    ), plain


DOORS = {
    "stderr": (stderr, REPORTED_SHAPES),
    "summary": (summary, REPORTED_SHAPES),
    "formula": (partial(_frame, "pandas", formula=True), TALL_SHAPES),
    "polars": (partial(_frame, "polars"), TALL_SHAPES),
    "Arrow": (partial(_frame, "Arrow"), TALL_SHAPES),
    "mixed pandas": (partial(_frame, "mixed pandas"), TALL_SHAPES),
    "weighted groups": (weighted_groups, ["10000"]),
    "groups with errors": (groups_with_errors, ["10000"]),
    "one-hot": (one_hot, ["500000x900"]),
    "known covariance": (partial(_paper, True), ["100000x20"]),
    "unknown covariance": (partial(_paper, False), ["100000x20"]),
}


def measure(door, size, rounds=3):
    """The seconds of the call and of the plain one. They take turns, so that both meet any load."""
    calls = DOORS[door][0](size)
    repeat = int(np.clip(0.1 / min(best_seconds(calls[0], 2), 1), 1, 100))
    return np.min([[best_seconds(call, repeat) for call in calls] for _ in range(rounds)], 0)


class Doors:
    params = [f"{door}, {size}" for door, (_, sizes) in DOORS.items() for size in sizes]
    param_names = ["door"]
    timeout = 600

    @unit("ratio")
    def track_time_over_the_plain_call(self, case):
        return float(np.divide(*measure(*case.split(", "))))
