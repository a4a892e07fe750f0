"""Distributions of honest rows. The continuous ones have mean 0 and variance 1."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Shape = tuple[int, ...]

# The fewest whole degrees of freedom that leave Student's t a variance.
STUDENT_DEGREES = 3
# The largest factor: with levels in equal shares, each dummy is 1 in at least a fifth of rows.
MAX_LEVELS = 5


def gaussian(rng: Generator, shape: Shape) -> NDArray:
    return rng.standard_normal(shape)


def student(rng: Generator, shape: Shape) -> NDArray:
    sd = math.sqrt(STUDENT_DEGREES / (STUDENT_DEGREES - 2))
    return rng.standard_t(STUDENT_DEGREES, shape) / sd


def skewed(rng: Generator, shape: Shape) -> NDArray:
    """The standard lognormal, centred and scaled."""
    return (rng.lognormal(size=shape) - math.sqrt(math.e)) / math.sqrt(math.e * (math.e - 1))


def dummies(rng: Generator, n: int, d: int) -> tuple[NDArray, NDArray, NDArray]:
    """Independent factors in 0/1 columns, baselines left out, with their mean and covariance."""
    X, mean, covariance = np.empty((n, d)), np.empty(d), np.zeros((d, d))
    for start in range(0, d, MAX_LEVELS - 1):
        width = min(MAX_LEVELS - 1, d - start)
        columns, share = slice(start, start + width), 1 / (width + 1)
        X[:, columns] = rng.integers(width + 1, size=(n, 1)) == np.arange(width)
        mean[columns] = share
        covariance[columns, columns] = share * np.eye(width) - share**2
    return X, mean, covariance


DRAWS: dict[str, Callable[[Generator, Shape], NDArray]] = {
    "gaussian": gaussian,
    "student": student,
    "skewed": skewed,
}
NOISES = tuple(DRAWS)
COVARIATES = (*DRAWS, "factors")


def draw_covariates(rng: Generator, n: int, d: int, kind: str) -> tuple[NDArray, NDArray, NDArray]:
    """X, with the mean and covariance of its distribution.

    Continuous columns are correlated, off centre and in unequal units, so that a method gains
    nothing by assuming standard ones.
    """
    if kind == "factors":
        return dummies(rng, n, d)
    units = rng.uniform(0.5, 2, d)
    mixing = (np.eye(d) + np.triu(rng.standard_normal((d, d)), 1) / (2 * math.sqrt(d))) * units
    mean = rng.standard_normal(d)
    X = DRAWS[kind](rng, (n, d)) @ mixing
    X += mean
    return X, mean, mixing.T @ mixing
