"""The middle of the Gaussians that an adversary could have started from, on a line or a plane.

Replacing eps n rows moves a histogram by at most eps in total variation. So the honest law is
among the Gaussians that lie that near, and the middle of them has the least worst error. Where the
attack is plain to see, they are few, and the middle is close to the truth.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

# The first score t has this MEAN and log SD. The second is LEVEL + SLOPE t, with a log sd of NOISE.
PARAMETERS = MEAN, SD, LEVEL, SLOPE, NOISE = range(5)
# The edges of the cells, in sd, for one score and for two. Each cell adds sampling noise.
EDGES = {1: np.linspace(-3.0, 3.0, 25), 2: np.linspace(-3.0, 3.0, 13)}
# The set is sought in a ball of this radius about the kept rows' moments, in units of eps.
REACH = 8.0
# Each round tries this many Gaussians in an ellipsoid, and fits the next to those in the set.
TRIES, ROUNDS_PER_PARAMETER = 256, 2
# The next ellipsoid is this much wider than the one with their covariance, to hold the corners.
WIDENING = 1.15
# Until the set holds this share of the tries, the nearest stand in for it.
NEAREST = 0.1
# Sampling noise adds to the distance only in the cells that the adversary has left alone.
NOISE_SHARE = 0.5
# eps is only a bound. An adversary is taken to have spent at most this many times what shows.
HIDDEN_FACTOR = 2.5
# Rows that are this many times eps from every Gaussian are not the model's, and have no centre.
MISFIT = 1.5


def central_gaussian(scores: NDArray, free: Sequence[int], eps: float) -> NDArray | None:
    """Its `PARAMETERS`, of which all but the `free` ones are 0. None if no Gaussian is near.

    `scores` has shape (1, n) or (2, n), is about standard, and includes the rows that were cut.
    """
    width, n = scores.shape
    edges, theta = EDGES[width], np.zeros(len(PARAMETERS))
    free = [j for j in free if width == 2 or j in (MEAN, SD)]
    seen = _histogram(scores, edges) / n
    noise = np.sqrt(_chances(theta[None], edges, width) / (2 * math.pi * n)).sum()
    slack = NOISE_SHARE * noise
    ball, shape = _ball(len(free)), REACH * (eps + noise) * np.eye(len(free))
    for _ in range(1 + ROUNDS_PER_PARAMETER * len(free)):
        tried = np.zeros((TRIES, len(theta)))
        tried[:, free] = theta[free] + ball @ shape.T
        distance = np.abs(_chances(tried, edges, width) - seen).sum(1) / 2
        budget = min(eps, HIDDEN_FACTOR * (distance.min() - slack))
        inside = distance <= max(budget + slack, np.quantile(distance, NEAREST))
        theta = tried[inside].mean(0)
        spread = np.atleast_2d(np.cov(ball[inside].T))
        shape = shape @ np.linalg.cholesky(spread) * (WIDENING * math.sqrt(len(free) + 2))
    # The error of a variance is relative to the truth, so the smaller ones weigh more.
    precision = np.exp(-2 * tried[inside][:, [SD, NOISE]])
    theta[[SD, NOISE]] = np.log(precision.sum(0) / (precision**2).sum(0)) / 2
    return theta if distance.min() < MISFIT * eps + noise else None


def moments(theta: NDArray, width: int) -> tuple[NDArray, NDArray]:
    """The mean of the first `width` scores, and a root of their covariance."""
    sd, noise = np.exp(theta[[SD, NOISE]])
    mean = np.array([theta[MEAN], theta[LEVEL] + theta[SLOPE] * theta[MEAN]])
    return mean[:width], np.array([[sd, 0.0], [theta[SLOPE] * sd, noise]])[:width, :width]


@cache
def _ball(p: int) -> NDArray:
    """Points that fill the unit ball evenly: a lattice on a sphere, less two coordinates."""
    steps = np.sqrt([2, 3, 5, 7, 11, 13, 17][: p + 2])
    normal = ndtri(np.outer(np.arange(1, TRIES // 2 + 1), steps) % 1)
    half = normal[:, :p] / np.linalg.norm(normal, axis=1, keepdims=True)
    return np.vstack([half, -half])


def _histogram(scores: NDArray, edges: NDArray) -> NDArray:
    # The far scores of rows that were cut may have overflowed, even to NaN.
    places = np.nan_to_num((scores - edges[0]) / (edges[1] - edges[0]) + 1).clip(0, len(edges))
    shape = (len(edges) + 1,) * len(scores)
    cells = np.ravel_multi_index(tuple(places.astype(np.intp)), shape)
    return np.bincount(cells, minlength=math.prod(shape))


def _chances(theta: NDArray, edges: NDArray, width: int) -> NDArray:
    """The chance of each cell, for each row of parameters."""

    def between(z: NDArray) -> NDArray:
        return np.diff(ndtr(z), prepend=0.0, append=1.0)

    mean, sd, level, slope, noise = theta.T[:, :, None]
    first = between((edges - mean) / np.exp(sd))
    if width == 1:
        return first
    density = np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
    middles = -np.diff(density, prepend=0.0, append=0.0) / between(edges)
    second = between((edges - (level + slope * middles)[..., None]) / np.exp(noise)[..., None])
    return (first[..., None] * second).reshape(len(theta), -1)
