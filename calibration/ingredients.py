"""Columns, signals and noises from which the synthetic tables are made."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.chance import log_uniform, pick, sign, whole


def width(rng: Generator, n: int, most: int = 20) -> int:
    return whole(rng, 1, min(most, n // 4))


def gaussian(rng: Generator, n: int, d: int) -> NDArray:
    """Columns of about unit variance: independent, or sharing a few factors."""
    X = rng.normal(size=(n, d))
    if rng.random() < 0.3:
        return X
    shared, k = rng.uniform(0.1, 0.95), whole(rng, 1, 4)
    factors = rng.normal(size=(n, k)) @ rng.normal(size=(k, d)) / np.sqrt(k)
    return np.sqrt(1 - shared) * X + np.sqrt(shared) * factors


def mixed(rng: Generator, n: int, most: int = 20) -> NDArray:
    """Columns as in a survey: some symmetric, some skewed, some dummies, some counts."""
    X = gaussian(rng, n, width(rng, n, most))
    if rng.random() < 0.35:
        return X
    shapes = rng.integers(5, size=X.shape[1])
    X[:, shapes == 0] = np.exp(rng.uniform(0.3, 1) * X[:, shapes == 0])
    X[:, shapes == 1] = X[:, shapes == 1] > rng.uniform(0, 1.3)
    X[:, shapes == 2] = np.maximum(1.5 * X[:, shapes == 2] + 1, 0).round()
    return X


def dummies(levels: NDArray, count: int) -> NDArray:
    return (levels[:, None] == np.arange(1, count)).astype(float)


def standard(values: NDArray) -> NDArray:
    return (values - values.mean()) / (values.std() or 1)


def signal(rng: Generator, X: NDArray) -> NDArray:
    """A linear function of X with unit variance, in which some columns may play no part."""
    coef = rng.normal(size=X.shape[1])
    if rng.random() < 0.4:
        coef[rng.permutation(len(coef))[whole(rng, 1, len(coef)) :]] = 0
    return standard(X @ coef)


def skewed(rng: Generator, n: int, skew: float) -> NDArray:
    return (rng.lognormal(0, skew, n) - np.exp(skew**2 / 2)) / skew * pick(rng, (1, 1, 1, -1))


def noise(rng: Generator, n: int) -> NDArray:
    """Mostly Gaussian, so that a kind's own trait is seen both alone and with others."""
    match rng.integers(10):
        case 0:
            return rng.standard_t(rng.uniform(3, 8), n)
        case 1:
            return skewed(rng, n, rng.uniform(0.2, 0.7))
        case _:
            return rng.normal(size=n)


def autoregressive(shocks: NDArray, memory: float, lags: int = 150) -> NDArray:
    return np.convolve(shocks, memory ** np.arange(min(len(shocks), lags)))[: len(shocks)]


def respond(rng: Generator, X: NDArray, errors: NDArray) -> tuple[NDArray, NDArray]:
    return X, log_uniform(rng, 0.5, 15) * signal(rng, X) + errors


def in_units(rng: Generator, X: NDArray, y: NDArray) -> tuple[NDArray, NDArray]:
    """Gives measurements a scale and an origin: what a code or a wrong unit does hangs on both."""
    if rng.random() < 0.35:
        return X, y
    d, low = X.shape[1], X.min(axis=0)
    origins = (low < 0) * rng.uniform(0, 10, d) * (rng.random() < 0.7)
    scales = np.where((low == 0) & (X.max(axis=0) == 1), 1, 10 ** rng.uniform(-1, 2.5, d))
    origin = pick(rng, (0, sign(rng), 3, 5, 10)) * rng.uniform(0.7, 1.5) * y.std()
    return (X + origins) * scales, (y + origin) * log_uniform(rng, 0.03, 1000)
