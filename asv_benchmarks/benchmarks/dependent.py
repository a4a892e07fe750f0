"""Generated panels, series and surveys, and how often intervals cover on them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

from fastfilter import fit

type Draw = tuple[NDArray, NDArray, dict[str, Any]]


def make_panel(
    n: int, firms: int, months: int, rng: Generator
) -> tuple[NDArray, NDArray, list[NDArray], NDArray]:
    """X, y, the factors and the bad rows. Five slopes are 1, and the effects move X too."""
    factors = [rng.integers(count, size=n) for count in (firms, months)]
    effects = rng.normal(size=firms)[factors[0]] + rng.normal(size=months)[factors[1]]
    X = rng.normal(size=(n, 5)) + effects[:, None] / 2
    y, bad = X.sum(1) + effects + rng.normal(size=n), rng.random(n) < 0.1
    X[bad] += 5
    y[bad] -= 10
    return X, y, factors, bad


def clusters(count: int, shared: float, absorbed: bool, rng: Generator) -> Draw:
    """Sizes are lognormal. One column varies within clusters, one between them, and one both."""
    labels = np.repeat(np.arange(count), (30 * rng.lognormal(0, 0.8, count) + 3).astype(int))
    between, within = rng.normal(size=(3, count))[:, labels], rng.normal(size=(3, len(labels)))
    X = np.column_stack([within[0], within[1] + between[0], between[1]])[:, : 3 - absorbed]
    y = X.sum(1) + shared**0.5 * between[2] + (1 - shared) ** 0.5 * within[2]
    return X, y, {"cluster": labels, "absorb": labels if absorbed else None}


def series(n: int, memory: float, lags: int, rng: Generator) -> Draw:
    lines = lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=(3, n + 100)))[:, 100:]
    return lines[:2].T.copy(), lines.sum(0), {"lags": lags}


def weighted(power: float, rng: Generator) -> Draw:
    X, weight = rng.normal(size=(500, 2)), rng.lognormal(size=500)
    return X, X.sum(1) + rng.normal(size=500) / weight ** (power / 2), {"sample_weight": weight}


CASES: dict[str, Callable[[Generator], Draw]] = {
    "20 clusters that share 30% of the variance": partial(clusters, 20, 0.3, False),
    "20 clusters that share 70%": partial(clusters, 20, 0.7, False),
    "50 clusters that share 30%": partial(clusters, 50, 0.3, False),
    "20 clusters, absorbed": partial(clusters, 20, 0.7, True),
    "200 rows, autocorrelation 0.5, 4 lags": partial(series, 200, 0.5, 4),
    "2,000 rows, autocorrelation 0.8, 25 lags": partial(series, 2000, 0.8, 25),
    "500 rows, lognormal survey weights": partial(weighted, 0),
    "500 rows, lognormal precision weights": partial(weighted, 1),
}


def coverage_of(case: str, seed: int, repeats: int) -> NDArray:
    """Of each slope's 95% interval, with a tenth of the rows bad. Last, the honest rows flagged."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(repeats):
        X, y, keywords = CASES[case](rng)
        bad = rng.random(len(y)) < 0.1
        X[bad, :2] += 5
        y[bad] += 40
        result = fit(X, y, **keywords)
        low, high = result.conf_int().T
        found.append([*(low < 1) & (high > 1), 1 - result.inliers[~bad].mean()])
    return np.mean(found, axis=0)
