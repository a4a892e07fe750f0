"""What honest rows give, at a finite n, for the scores and eigenvalues of the paper's filters."""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtr

from ..kernels.summaries import GAUSSIAN_MAD
from ..kernels.tails import GRID, LAW

# The share of bad rows allowed for when none is given: the largest that is measured to the rate.
DEFAULT_EPS = 0.1
# The MAD of n Gaussian rows is as precise as the standard deviation of this share of them.
MAD_EFFICIENCY = 0.37
# A tail must have this log likelihood ratio. One threshold passes by chance once in 1,100.
EVIDENCE = 7.0
# Sampling noise allowed to the root of an eigenvalue, in sd.
EDGE_SD = 2.0
# Saddlepoints, as shares of the way to the pole: from the mean to a probability of exp(-200).
TILTS = -np.expm1(-np.geomspace(1e-4, 6.0, 96))
# A form with no eigenvalue of one sign has no pole on that side. This stands in for one.
LEAST_EIGENVALUE = 2e-3


def _tabulated(above: NDArray, below: NDArray | None = None, evidence: float = EVIDENCE) -> NDArray:
    """One `LAW`, about the median. It is symmetric unless `below` is given."""
    sides = np.array([above, above if below is None else below])
    return np.array([(np.log(sides.clip(1e-300, 1.0)), evidence, below is None, True, False)], LAW)


def changed(law: NDArray, **fields: bool) -> NDArray:
    law = law.copy()
    for name, value in fields.items():
        law[name] = value
    return law


@cache
def gaussian() -> NDArray:
    return _tabulated(ndtr(-GRID))


@lru_cache(maxsize=64)
def studentised(rows: int, tries: int = 1) -> NDArray:
    """Of the largest of `tries` Gaussian values, each in a scale from the MAD of `rows` rows."""
    return _tabulated(tries * stdtr(max(MAD_EFFICIENCY * rows, 1.0), -GRID))


@cache
def chebyshev() -> NDArray:
    """Of any values with variance at most 1. It binds the sample itself, so needs no evidence."""
    return _tabulated(1 / GRID.clip(min=1.0) ** 2, evidence=0.0)


def quadratic(squares: NDArray, linear: NDArray | float = 0.0) -> NDArray:
    """Of sum(squares z^2 + linear z) about its median, for Gaussian z and a variance near 1.

    This is the saddlepoint approximation, in Barndorff-Nielsen's form.
    """
    low, high = max(-squares.min(), LEAST_EIGENVALUE), max(squares.max(), LEAST_EIGENVALUE)
    tilt = np.concatenate([-TILTS[::-1] / low, TILTS / high]) / 2
    shrink = 1 - 2 * np.outer(tilt, squares)
    shifted = linear**2 / shrink
    cumulant = (tilt**2 * shifted.sum(1) - np.log(shrink).sum(1)) / 2
    value = (squares / shrink).sum(1) + tilt * (shifted + shifted / shrink).sum(1) / 2
    curvature = ((2 * squares**2 + shifted) / shrink**2).sum(1)
    root = np.sign(tilt) * np.sqrt(2 * (tilt * value - cumulant))
    normal = root + np.log(tilt * np.sqrt(curvature) / root) / root
    middle = np.interp(0.0, normal, value)
    above = np.interp(middle + GRID, value, normal, right=np.inf)
    below = np.interp(middle - GRID, value, normal, left=-np.inf)
    return _tabulated(ndtr(-above), ndtr(below))


def product(correlation: float) -> NDArray:
    """Of the product of two standard Gaussian values, about its median. Its tail is exponential."""
    return quadratic(np.array([correlation - 1, correlation + 1]) / 2)


def shifted_product(level: float) -> NDArray:
    """Of r t, for a standard Gaussian r and an independent t with mean `level` and E[t^2] = 1."""
    sd = math.sqrt(max(1 - level**2, 0.0))
    return changed(quadratic(np.array([-sd, sd]) / 2, level / math.sqrt(2)), symmetric=True)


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


def cell_chances(edges: NDArray) -> NDArray:
    """Of a standard Gaussian value: below, between and above the edges along the last axis."""
    return np.diff(ndtr(edges), prepend=0.0, append=1.0)


def median(values: NDArray) -> float:
    """The upper median, which takes one partition."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def centred(values: NDArray) -> NDArray:
    return values - median(values)


def robust_scale(deviations: NDArray) -> float:
    """The standard deviation of the Gaussian whose deviations have the same median size."""
    return median(np.abs(deviations)) / GAUSSIAN_MAD


def robust_variance(deviations: NDArray, eps: float) -> float:
    """Trimming suits values with ties, such as dummies, and the MAD suits a large eps."""
    count = math.ceil((1 - eps) * len(deviations))
    core = np.partition(np.abs(deviations), count - 1)[:count]
    return max(core @ core / count, robust_scale(deviations) ** 2)
