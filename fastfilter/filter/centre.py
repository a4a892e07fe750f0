"""The middle of the Gaussians that an adversary could have started from, on a line or a plane.

Replacing eps n rows moves a histogram by at most eps in total variation. So the honest law is
among the Gaussians that lie that near, and the middle of them has the least worst error. Where the
attack is plain to see, they are few, and the middle is close to the truth.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from .laws import cell_chances

# The first score t has this MEAN and log SD. The second is LEVEL + SLOPE t, with a log sd of NOISE.
PARAMETERS = MEAN, SD, LEVEL, SLOPE, NOISE = range(5)
# The total variation between two Gaussians, for each unit by which one parameter differs.
VARIATION = np.array([0.399, 0.484, 0.399, 0.318, 0.484])
# The shares of the way from the kept rows' moments to the middle that are tried.
PATH = np.linspace(0.0, 1.0, 33)
# One of the set is safe if all the others are within this many times eps. The floor is 1, but
# the tries miss the set's corners. Going further would only hurt clean data that are not Gaussian.
SAFE = 0.8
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


def central_gaussian(
    scores: NDArray, eps: float, wanted: Sequence[int], unknown: Sequence[int] = ()
) -> NDArray | None:
    """The `PARAMETERS` of a safe Gaussian, or None if no Gaussian is near.

    `scores` has shape (1, n) or (2, n), and includes the rows that were cut. The kept rows'
    parameters are 0. The `wanted` ones move towards the middle only as far as safety needs, the
    `unknown` ones are the middle's, and the rest stay at 0.
    """
    width, n = scores.shape
    edges = EDGES[width]
    seen = _histogram(scores, edges) / n

    def distance(theta: NDArray) -> NDArray:
        return np.abs(_chances(theta, edges, width) - seen).sum(1) / 2

    noise = np.sqrt(_chances(np.zeros((1, len(PARAMETERS))), edges, width) / (2 * np.pi * n)).sum()
    free = [j for j in (*wanted, *unknown) if width == 2 or j in (MEAN, SD)]
    near, radius, least = _near_gaussians(distance, free, eps, noise)
    if least >= MISFIT * eps + noise:
        return None
    middle = near.mean(0)
    # The error of a variance is relative to the truth, so the smaller ones weigh more.
    precision = np.exp(-2 * near[:, [SD, NOISE]])
    middle[[SD, NOISE]] = np.log(precision.sum(0) / (precision**2).sum(0)) / 2
    moves = np.isin(PARAMETERS, wanted)
    path = np.where(moves, PATH[:, None], 1.0) * middle
    worst = np.linalg.norm((path[:, None] - near) * (VARIATION * moves), axis=2).max(1)
    safe = (distance(path) <= radius) & (worst <= SAFE * eps)
    return path[safe.argmax() if safe.any() else -1]


def _near_gaussians(
    distance: Callable[[NDArray], NDArray], free: list[int], eps: float, noise: float
) -> tuple[NDArray, float, float]:
    """Parameters that fill the set evenly, the distance that bounds it, and the least in it."""
    theta, slack = np.zeros(len(PARAMETERS)), NOISE_SHARE * noise
    ball, shape = _ball(len(free)), REACH * (eps + noise) * np.eye(len(free))
    for _ in range(1 + ROUNDS_PER_PARAMETER * len(free)):
        tried = np.zeros((TRIES, len(theta)))
        tried[:, free] = theta[free] + ball @ shape.T
        distances = distance(tried)
        budget = min(eps, HIDDEN_FACTOR * (distances.min() - slack))
        radius = max(budget + slack, np.quantile(distances, NEAREST))
        inside = distances <= radius
        theta = tried[inside].mean(0)
        spread = np.atleast_2d(np.cov(ball[inside].T))
        shape = shape @ np.linalg.cholesky(spread) * (WIDENING * math.sqrt(len(free) + 2))
    return tried[inside], radius, distances.min()


def covariance_root(theta: NDArray, width: int) -> NDArray:
    """A triangular root of the covariance of the first `width` scores."""
    sd, noise = np.exp(theta[[SD, NOISE]])
    return np.array([[sd, 0.0], [theta[SLOPE] * sd, noise]])[:width, :width]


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
    mean, sd, level, slope, noise = theta.T[:, :, None]
    first = cell_chances((edges - mean) / np.exp(sd))
    if width == 1:
        return first
    density = np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
    middles = -np.diff(density, prepend=0.0, append=0.0) / cell_chances(edges)
    second = cell_chances((edges - (level + slope * middles)[..., None]) / np.exp(noise)[..., None])
    return (first[..., None] * second).reshape(len(theta), -1)
