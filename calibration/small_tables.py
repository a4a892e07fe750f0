"""Tables that turn on a few rows, where the judge must learn a fine line.

The rows may huddle far from the rest and off their line, as in the textbooks' examples, or each
have one cell in the wrong unit. Or they may be honest large moves, which carry most of the trend.
Or they may be all that the table has.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.cases import TEST_ROWS, Case, clean_case, from_public, pick_table
from calibration.chance import log_uniform, pick, sign, whole
from calibration.faults import FAULTS
from calibration.gross import add_gross_fault
from calibration.ingredients import in_units, mixed, noise, signal, skewed, standard
from calibration.line import describe
from calibration.public import Table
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
    if rng.random() < 0.4:  # as measured: skewed, with stragglers, and rounded
        X[:, 0] = standard(skewed(rng, len(X), rng.uniform(0.1, 0.5))) * X[:, 0].std()
        X[:, 0] = (X[:, 0] * log_uniform(rng, 3, 20)).round() / 10
    trend = standard(X @ rng.normal(size=d))
    errors = noise(rng, len(X)) + pick(rng, (0, 0, 0.25)) * (trend * trend).clip(max=9)
    y = trend * log_uniform(rng, 0.3, pick(rng, (3, 100))) + errors / errors.std()
    line, train_X, train_y = describe(X[:n], y[:n]), X[:n].copy(), y[:n].copy()
    bad = np.arange(n) < max(2, rng.uniform(0.05, 0.22) * n) * (rng.random() < 0.8)
    direction, reach = rng.normal(size=d), log_uniform(rng, 1.8 + 0.6 * d, 16)
    cloud = log_uniform(rng, 0.03, 0.6) * rng.normal(size=(bad.sum(), d))
    train_X[bad] = line.means + (reach * direction / np.linalg.norm(direction) + cloud) @ line.root
    miss = sign(rng) * log_uniform(rng, max(6, reach), pick(rng, (20, 50)))
    train_y[bad] = line.predict(train_X[bad]) + miss + rng.normal(size=bad.sum())
    fault = "huddle" if bad.any() else "clean"
    return Case("synthetic::huddle", fault, train_X, train_y, bad, X[n:], y[n:], line)


def far_both_ways(rng: Generator) -> Case:
    """A far huddle lies off a weak trend, and a few honest rows as far out lie on it."""
    n, d = whole(rng, 35, 200), whole(rng, 1, 5)
    X, centre = _correlated(rng, n + TEST_ROWS, d), rng.normal(size=d)
    count = max(3, round(rng.uniform(0.06, 0.18) * n))
    far = count + whole(rng, 1, count // 2 + 1)
    centre *= log_uniform(rng, 10, 50) * X.std() / np.linalg.norm(centre)
    X[:far] = centre + log_uniform(rng, 0.3, 1) * X[:far]
    X[count:far] += np.abs(centre).mean() * rng.normal(0.15, 0.2, (far - count, d))
    y = X @ rng.normal(0, log_uniform(rng, 0.003, 1), d) + noise(rng, len(X))
    case, bad = clean_case("far_both_ways", X, y, n), np.arange(n) < count
    moved = case.y + bad * sign(rng) * log_uniform(rng, 9, 60)
    return case._replace(fault="huddle", y=moved, bad=bad)


def block_at_an_end(rng: Generator) -> Case:
    """In a short series or an even spread, the last rows, or nearly those, leave a strong trend."""
    n = whole(rng, 18, 80)
    x = np.append(
        np.sort(rng.random(n)) if rng.random() < 0.5 else np.arange(n) / n, rng.random(200)
    )
    bad = np.roll(
        np.arange(n) < rng.uniform(0.08, 0.28) * n, pick(rng, (0, 0, whole(rng, 1, n // 6)))
    )
    x[:n] -= bad * bad[0] * rng.uniform(0, 0.15)
    y = sign(rng) * log_uniform(rng, 5, 60) * x + noise(rng, len(x))
    case, miss = clean_case("block", x[:, None] * sign(rng), y, n), log_uniform(rng, 7, 200)
    moved = case.y + bad * sign(rng) * miss * (1 + rng.uniform(0, 0.25) * rng.normal(size=n))
    return case._replace(fault="block", y=moved, bad=bad) if rng.random() < 0.8 else case


def giants(rng: Generator, public: list[Table]) -> Case:
    """A far huddle that reverses the trend of a published table, stragglers and all."""
    while True:
        name, X, y, n = from_public(pick_table(public, rng), rng)
        n, X = min(n, whole(rng, 25, 120)), X[:, rng.permutation(X.shape[1])[: whole(rng, 1, 2)]]
        if n >= 25 and len(np.unique(X[:n, 0])) > n // 3 and len(np.unique(y[:n])) > n // 3:
            break
    line, train_X, train_y = describe(X[:n], y[:n]), X[:n].copy(), y[:n].copy()
    count, side = max(2, round(rng.uniform(0.04, 0.15) * n)), sign(rng)
    reach = log_uniform(rng, 4, 14) + log_uniform(rng, 0.02, 0.4) * rng.normal(size=count)
    train_X[:count, 0] = line.means[0] + side * reach * line.sds[0]
    against = -side * np.sign(line.coef[0])
    height = rng.uniform(0.5, 3) + log_uniform(rng, 0.1, 0.6) * rng.normal(size=count)
    train_y[:count] = line.y_mean + against * height * line.spread
    if np.abs(train_y - line.predict(train_X))[:count].mean() < 5 * line.unit:
        return giants(rng, public)  # with no trend to reverse, they could be honest
    return Case(name, "giants", train_X, train_y, np.arange(n) < count, X, y, line)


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


def _few_columns(rng: Generator, n: int, d: int) -> NDArray:
    """As in a laboratory: measured, set on a grid, or marking a treatment."""
    X = _correlated(rng, n + TEST_ROWS, d)
    match rng.integers(8):
        case 0 | 1:
            X[:, 0] = np.arange(len(X)) % n < max(2, n // pick(rng, (2, 2, 3)))
        case 2:
            X[:, 0] = np.arange(len(X)) % pick(rng, (n, n, max(3, n // 2), 3))
    return X


def handful(rng: Generator) -> Case:
    """Some of so few rows always line up by chance. Only a gross miss is evidence."""
    n = whole(rng, 5, pick(rng, (12, 30)))
    X = _few_columns(rng, n, whole(rng, 1, min(n - 4, 4)))
    trend = standard(X @ rng.normal(size=X.shape[1]))
    if rng.random() < 0.1:
        trend = np.tanh(trend + rng.uniform(-1, 1))
    is_clean = rng.random() < 0.7
    strength = log_uniform(rng, 0.6, pick(rng, (3, 3, 30))) * (rng.random() < 0.85)
    y = strength * trend + rng.normal(size=len(X))
    case = clean_case("handful", *in_units(rng, X, y), n)
    return case if is_clean or n < 7 else add_gross_fault(case, whole(rng, 1, n // 8), rng)


def rare_amounts(rng: Generator) -> Case:
    """Most of y is 0, and the few largest of the rest carry its mean."""
    n = whole(rng, 150, 3000)
    X = mixed(rng, n + TEST_ROWS, 4)
    X[:, 0] = rng.random(len(X)) < rng.uniform(0.2, 0.6) if rng.random() < 0.6 else X[:, 0]
    is_paid = rng.random(len(X)) < rng.uniform(0.08, 0.45) + 0.05 * signal(rng, X)
    y = is_paid * rng.lognormal(rng.uniform(0, 6), rng.uniform(0.6, 1.4), len(X))
    return clean_case("rare_amounts", X, y, n)
