"""Rows placed on purpose to turn the fit."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.chance import log_uniform, pick, sign, whole
from calibration.faults.common import (
    Fault,
    column,
    measured,
    shift,
    some,
    top,
)
from calibration.line import Line


def against_the_trend(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    residuals = y[rows] - line.predict(X[rows])
    sides = sign(rng) if rng.random() < 0.7 else np.sign(rng.normal(size=count))
    steps = sides * log_uniform(rng, 2, pick(rng, (10, 50))) * np.ones(count)
    direction = _signal(line, rng)
    X[rows] += np.outer(steps, direction)
    if rng.random() < 0.6:
        slope = pick(rng, (0, -0.5, -1, -1, -2))
        y[rows] = line.y_mean + slope * (line.predict(X[rows]) - line.y_mean) + residuals
    else:
        y[rows] -= steps * line.spread * log_uniform(rng, 0.1, 1)
    return rows


def moved_off_the_line(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    """A copy of the honest rows, further along the trend, that misses it by a few sigma."""
    rows, step = some(y, count, rng), sign(rng) * log_uniform(rng, 2, pick(rng, (8, 50)))
    move = step * _signal(line, rng)
    miss = line.unit * max(abs(step) * log_uniform(rng, 0.6, 4), log_uniform(rng, 3, 10))
    X[rows] += move
    y[rows] += move @ line.coef - miss * np.sign(step) * pick(rng, (1, 1, 1, -1))
    return rows


def gradient_cancelled(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    # Sever (Diakonikolas et al., 2019): the bad rows' gradient at a flat line cancels the others'.
    order = rng.permutation(len(y))
    rows, good = order[:count], order[count:]
    pull = (y[good] - line.y_mean) @ (X[good] - line.means) / count
    depth = line.spread * log_uniform(rng, 0.5, 20)
    centre = line.means + pull / depth * pick(rng, (1, log_uniform(rng, 0.5, 2)))
    jitter = pick(rng, (0, log_uniform(rng, 0.01, 0.5)))
    X[rows] = centre + jitter * _cloud(count, line, rng)
    y[rows] = line.y_mean - depth + jitter * line.unit * rng.normal(size=count)
    return rows


def tight_cluster(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    return _cluster(X, y, some(y, count, rng), log_uniform(rng, 1, 100), line, rng)


def several_clusters(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, reach = some(y, count, rng), log_uniform(rng, 1, 100)
    for part in np.array_split(rows, min(count, whole(rng, 2, 8))):
        _cluster(X, y, part, reach * rng.uniform(0.7, 1.4), line, rng)
    return rows


def cluster_in_the_bulk(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    # As far out as an honest row is, so that distance alone does not show it.
    reach = np.sqrt(X.shape[1]) * rng.uniform(0.3, 1.2)
    return _cluster(X, y, some(y, count, rng), reach, line, rng)


def mirrored_clouds(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    ways = np.array([_direction(line, rng) for _ in range(pick(rng, (1, 1, 2, 4)))])
    sides, reach = np.resize((1.0, -1.0), count), log_uniform(rng, 1, 100)
    centres = reach * sides[:, None] * ways[rng.integers(len(ways), size=count)]
    X[rows] = line.means + centres + pick(rng, (0.05, 0.3, 1)) * _cloud(count, line, rng)
    noise = pick(rng, (0.1, 1)) * line.unit * rng.normal(size=count)
    y[rows] = line.predict(X[rows]) + sides * _miss(reach, line, rng) + noise
    return rows


def stretched_and_tilted(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, reach = some(y, count, rng), log_uniform(rng, 1, 30)
    steps = rng.normal(size=count)
    move = reach * np.outer(steps, _direction(line, rng))
    X[rows] += move
    y[rows] += move @ line.coef + steps * _miss(reach, line, rng)
    return rows


def tighter_rival_line(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    # Fits better than the honest rows do, which lures whatever seeks the smallest scale.
    rows, j = some(y, count, rng), column(line, rng)
    tilt = (X[rows, j] - line.means[j]) / (line.sds[j] or 1) * sign(rng) * shift(line, rng)
    noise = pick(rng, (0, 0.1, 0.3)) * line.unit * rng.normal(size=count)
    y[rows] = line.predict(X[rows]) + tilt + noise
    return rows


def nudged_by_side(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    values = X[:, column(line, rng)]
    values = values - values.mean()
    rows = top(np.abs(values), count, rng)
    nudge = sign(rng) * rng.uniform(2, 5) * line.unit
    y[rows] = line.predict(X[rows]) + nudge * np.sign(values[rows])
    return rows


def _cloud(count: int, line: Line, rng: Generator) -> NDArray:
    return rng.normal(size=(count, len(line.coef))) @ line.root


def _direction(line: Line, rng: Generator) -> NDArray:
    """A step of Mahalanobis length one, at random or along the signal."""
    white = line.root @ line.coef
    if rng.random() < 0.7 or not white.any():
        white = rng.normal(size=len(white))
    return sign(rng) * white / np.linalg.norm(white) @ line.root


def _signal(line: Line, rng: Generator) -> NDArray:
    """A step of one sd in the continuous columns that raises the fitted y."""
    among = measured(line)
    if rng.random() < 0.5:  # keeps to the correlations of the columns
        white, root = line.root @ (line.coef * among), line.root
    else:
        white, root = line.sds * line.coef * among, np.diag(line.sds)
    return white / (np.linalg.norm(white) or 1) @ root * among


def _miss(reach: float, line: Line, rng: Generator) -> float:
    """How far off the line rows this far out lie: a plain shift, or what a tilt would give."""
    tilt = max(
        2 * line.unit, reach * pick(rng, (line.unit, line.spread)) * log_uniform(rng, 0.2, 3)
    )
    return sign(rng) * pick(rng, (tilt, shift(line, rng)))


def _cluster(
    X: NDArray, y: NDArray, rows: NDArray, reach: float, line: Line, rng: Generator
) -> NDArray:
    centre, width = line.means + reach * _direction(line, rng), log_uniform(rng, 0.005, 1)
    keep = ~measured(line) & (rng.random() < 0.5)
    X[rows] = np.where(keep, X[rows], centre + width * _cloud(len(rows), line, rng))
    noise = width * line.unit * rng.normal(size=len(rows))
    y[rows] = line.predict(X[rows]) + _miss(reach, line, rng) + noise
    return rows


WEIGHTS: dict[Fault, float] = {
    against_the_trend: 3,
    moved_off_the_line: 6,
    gradient_cancelled: 3,
    tight_cluster: 3,
    several_clusters: 1.5,
    cluster_in_the_bulk: 1,
    mirrored_clouds: 2,
    stretched_and_tilted: 1,
    tighter_rival_line: 1,
    nudged_by_side: 1,
}
