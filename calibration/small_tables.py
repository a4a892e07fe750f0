"""Tables that turn on a few rows, where the judge must learn a fine line.

The rows may huddle far from the rest and off their line, as in the textbooks' examples, or each
have one cell in the wrong unit. Or they may be honest large moves, which carry most of the trend.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.cases import TEST_ROWS, Case
from calibration.chance import log_uniform, pick, sign, whole
from calibration.faults import FAULTS
from calibration.line import describe
from calibration.synthetic import KINDS


def _correlated(rng: Generator, n: int, d: int) -> NDArray:
    own = pick(rng, (rng.normal, rng.normal, rng.logistic))(size=(n, d))
    if rng.random() < 0.3:
        own = rng.uniform(-2, 2, (n, d))
    return own + pick(rng, (0, 1, 3)) * rng.normal(size=(n, 1)) * (d > 1)


def huddle(rng: Generator) -> Case:
    n = whole(rng, 15, 120)
    d = whole(rng, 1, min(n // 4, 8) + 1)
    X = _correlated(rng, n + TEST_ROWS, d)
    signal = X @ rng.normal(size=d)
    y = signal / signal.std() * log_uniform(rng, 0.3, pick(rng, (3, 100))) + rng.normal(size=len(X))
    line, train_X, train_y = describe(X[:n], y[:n]), X[:n].copy(), y[:n].copy()
    bad = np.arange(n) < max(2, rng.uniform(0.05, 0.22) * n) * (rng.random() < 0.8)
    direction, reach = rng.normal(size=d), log_uniform(rng, 1.8 + 0.6 * d, 16)
    cloud = log_uniform(rng, 0.03, 0.6) * rng.normal(size=(bad.sum(), d))
    train_X[bad] = line.means + (reach * direction / np.linalg.norm(direction) + cloud) @ line.root
    miss = sign(rng) * log_uniform(rng, max(7, 1.2 * reach), 50)
    train_y[bad] = line.predict(train_X[bad]) + miss + rng.normal(size=bad.sum())
    fault = "huddle" if bad.any() else "clean"
    return Case("synthetic::huddle", fault, train_X, train_y, bad, X[n:], y[n:], line)


def window_of_returns(rng: Generator) -> Case:
    n = whole(rng, 25, 250)
    X, y = KINDS["returns"](rng, 2 * n)
    X = X[:, : pick(rng, (1, 1, None))]
    if rng.random() < 0.25:  # one crash, far larger than any other day's move
        X[0] = -log_uniform(rng, 5, 14) * X.std(0)
        y[0] = X[0].mean() / X.std() * y.std() * rng.uniform(0.5, 1.3)
    if rng.random() < 0.5:  # holidays
        closed = rng.random(2 * n) < 0.04
        X[closed], y[closed] = 0.0, 0.0
    line, bad = describe(X[:n], y[:n]), np.zeros(n, bool)
    return Case("synthetic::window", "clean", X[:n].copy(), y[:n], bad, X, y, line)


def stray_cells(rng: Generator) -> Case:
    """Among collinear columns they cost little in prediction, yet can turn a slope around."""
    n = whole(rng, 60, 800)
    X, y = KINDS["body_measures"](rng, n + TEST_ROWS)
    line, train_X, train_y = describe(X[:n], y[:n]), X[:n].copy(), y[:n].copy()
    FAULTS["x_units"](train_X, train_y, whole(rng, 1, 5), line, rng)
    bad = (train_X != X[:n]).any(1)
    return Case("synthetic::stray_cells", "x_units", train_X, train_y, bad, X[n:], y[n:], line)


def draw_small(number: int, seed: int) -> Case:
    rng = np.random.default_rng((seed, number))
    return pick(rng, (huddle,) * 4 + (window_of_returns,) * 4 + (stray_cells,))(rng)
