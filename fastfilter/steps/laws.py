"""What honest rows give, at a finite n, for the scores and eigenvalues of the paper's filters."""

import math
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr

# The median of |N(0, 1)|.
GAUSSIAN_MAD = 0.6744897501960817
# The MAD of n Gaussian rows is as precise as the standard deviation of this share of them.
MAD_EFFICIENCY = 0.37
# A tail must have this log likelihood ratio. Clean data then fire a test about once in 1,000.
EVIDENCE = 7.0
# Sampling noise allowed to the root of an eigenvalue, in sd.
EDGE_SD = 2.0
# Where survival functions are tabulated, in sd: densely while they curve, then out to any cell.
GRID = np.concatenate([np.linspace(0.0, 8.0, 65), np.geomspace(9.0, 1e13, 96)])
# Saddlepoints, as shares of the way to the pole: from the mean to a probability of exp(-200).
TILTS = -np.expm1(-np.geomspace(1e-4, 6.0, 96))
# A form with no eigenvalue of one sign has no pole on that side. This stands in for one.
LEAST_EIGENVALUE = 2e-3


class Law(NamedTuple):
    """The chance that an honest row scores above each point of a grid."""

    grid: NDArray
    log_survival: NDArray
    evidence: float = EVIDENCE


def _tabulated(survival: NDArray, evidence: float = EVIDENCE) -> Law:
    return Law(GRID, np.log(survival.clip(1e-300, 1.0)), evidence)


@cache
def gaussian() -> Law:
    """Of |N(0, 1)|."""
    return _tabulated(2 * ndtr(-GRID))


@lru_cache(maxsize=64)
def studentised(rows: int, columns: int = 1) -> Law:
    """Of the largest of `columns` Gaussian values, each in a scale from the MAD of `rows` rows."""
    return _tabulated(2 * columns * stdtr(max(MAD_EFFICIENCY * rows, 1.0), -GRID))


@cache
def chebyshev() -> Law:
    """Of any values with variance at most 1. It binds the sample itself, so needs no evidence."""
    return _tabulated(1 / GRID.clip(min=1.0) ** 2, evidence=0.0)


def quadratic(eigenvalues: NDArray) -> Law:
    """Of |z'Mz - its median| for Gaussian z, by the saddlepoint approximation. |M| is about 1."""
    low, high = max(-eigenvalues.min(), LEAST_EIGENVALUE), max(eigenvalues.max(), LEAST_EIGENVALUE)
    tilt = np.concatenate([-TILTS[::-1] / low, TILTS / high]) / 2
    shrink = 1 - 2 * np.outer(tilt, eigenvalues)
    tilted = eigenvalues / shrink
    value = tilted.sum(1)
    root = np.sign(tilt) * np.sqrt(2 * tilt * value + np.log(shrink).sum(1))
    normal = root + np.log(tilt * np.sqrt(2 * (tilted**2).sum(1)) / root) / root
    median = np.interp(0.0, normal, value)
    above = np.interp(median + GRID, value, normal, right=np.inf)
    below = np.interp(median - GRID, value, normal, left=-np.inf)
    return _tabulated(ndtr(-above) + ndtr(below))


def product(correlation: float) -> Law:
    """Of the product of two standard Gaussian values, about its median. Its tail is exponential."""
    return quadratic(np.array([correlation - 1, correlation + 1]) / 2)


def edge(n: int, d: float, weight: NDArray | None = None, noise_sd: float = EDGE_SD) -> float:
    """A bound on the top eigenvalue of mean(weight z z'), for n Gaussian rows in d dimensions.

    Weights have mean 1 and are independent of z. Without them this is Marchenko and Pastur's
    (1 + sqrt(d / n))^2, plus noise; with them, its expansion in their moments.
    """
    second = third = 1.0
    if weight is not None:
        second, third = weight @ weight / n, (weight * weight) @ weight / n
    ratio = (math.sqrt(d) + noise_sd) ** 2 / n
    return 1 + 2 * math.sqrt(ratio * second) + ratio * third / second


def median(values: NDArray) -> float:
    """The upper median, which takes one partition."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def deviations(values: NDArray) -> NDArray:
    """Distances from the median."""
    return np.abs(values - median(values))


def robust_scale(distances: NDArray) -> float:
    """The standard deviation of the Gaussian that has the median of these deviations."""
    return median(distances) / GAUSSIAN_MAD
