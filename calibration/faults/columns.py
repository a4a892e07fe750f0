"""Accidents that change cells of X and leave y as it was."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.chance import log_uniform, pick, sign
from calibration.faults.common import (
    Fault,
    code,
    column,
    factor,
    measured,
    real_value,
    some,
    top,
)
from calibration.line import Line


def x_units(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    X[rows, column(line, rng, measured(line))] *= factor(rng)
    return rows


def x_offset(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng, measured(line))
    if rng.random() < 0.35:
        slope, offset = pick(rng, ((1, 273.15), (1.8, 32), (1, -1900), (1, 100)))
    else:
        slope, offset = 1, sign(rng) * log_uniform(rng, 1.5, 50) * line.sds[j]
    X[rows, j] = slope * X[rows, j] + offset
    return rows


def x_sign(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    X[rows, column(line, rng, measured(line))] *= -1
    return rows


def x_logged(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng, measured(line))
    X[rows, j] = np.sign(X[rows, j]) * np.log1p(np.abs(X[rows, j]))
    return rows


def x_inverted(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    """A rate is given the other way up."""
    rows, j = some(y, count, rng), column(line, rng, measured(line))
    X[rows, j] = pick(rng, (1, 100)) / np.where(X[rows, j], X[rows, j], np.inf)
    return rows


def x_wrapped(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    j = column(line, rng, measured(line))
    rows = np.argsort(-X[:, j], kind="stable")[:count]
    X[rows, j] -= X[rows, j].min() - min(X[:, j].min(), 0)
    return rows


def x_code(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng)
    X[rows, j] = code(X[:, j], rng)
    return rows


def x_two_codes(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng)
    X[rows, j] = np.where(rng.random(count) < 0.5, code(X[:, j], rng), code(X[:, j], rng))
    return rows


def x_codes_in_several(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    shared = pick(rng, (None, None, -1, -99, -999, 9999))
    for part in np.array_split(rows, rng.integers(2, 6)):
        j = column(line, rng)
        X[part, j] = shared or code(X[:, j], rng)
    return rows


def x_zero(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    X[rows, column(line, rng)] = 0
    return rows


def x_mean(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng)
    X[rows, j] = line.means[j]
    return rows


def x_stuck(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng)
    X[rows, j] = real_value(X[:, j], rng)
    return rows


def x_shuffled(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, max(count, 2), rng), column(line, rng)
    X[rows, j] = X[np.roll(rows, 1), j]
    return rows


def x_noisy(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    sds = line.sds * measured(line)
    if rng.random() < 0.5:
        sds = sds * (np.arange(len(sds)) == column(line, rng, measured(line)))
    X[rows] += log_uniform(rng, 1, 30) * sds * rng.normal(size=(count, len(sds)))
    return rows


def x_drift(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng, measured(line))
    reach = sign(rng) * log_uniform(rng, 2, 50) * line.sds[j]
    X[rows, j] += reach * np.arange(1, count + 1) / count
    return rows


def x_at_one_end(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    j = column(line, rng, measured(line))
    rows = top(sign(rng) * pick(rng, (X[:, j], y)), count, rng)
    X[rows, j] = pick(rng, (X[rows, j] * factor(rng), code(X[:, j], rng), 0))
    return rows


def all_x_units(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    X[rows] *= np.where(measured(line), factor(rng), 1)
    return rows


def all_x_blank(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    X[rows] = pick(rng, (0, 0, line.means, -1, -999))
    return rows


def cell_scaled(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    factors = pick(rng, ((10,), (100,), (10, 100), (0.1, 10), (0.01, 0.1, 10, 100, 1000)))
    X[rows, rng.choice(np.flatnonzero(measured(line)), count)] *= rng.choice(factors, count)
    return rows


def cell_moved(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    among = measured(line) | (rng.random() < 0.3)
    where = rng.choice(np.flatnonzero(among), count)
    signs = sign(rng) if rng.random() < 0.4 else np.sign(rng.normal(size=count))
    sizes = log_uniform(rng, 4, 50) * rng.uniform(1, pick(rng, (1, 2)), count)
    X[rows, where] += signs * sizes * line.sds[where]
    return rows


def neighbours_swapped(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    j = column(line, rng)
    return _swap(X, some(y, count, rng), j, j + 1 if j + 1 < X.shape[1] else j - 1)


def columns_swapped(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    j = column(line, rng)
    other = column(line, rng, np.arange(X.shape[1]) != j)
    return _swap(X, some(y, count, rng), j, other)


def dummy_flipped(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count if line.two_valued.any() else 0, rng)
    j = column(line, rng, line.two_valued)
    X[rows, j] = X[:, j].min() + X[:, j].max() - X[rows, j]
    return rows


def dummy_miscoded(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count if line.two_valued.any() else 0, rng)
    X[rows, column(line, rng, line.two_valued)] = pick(rng, (2, 2, 9, 9, 99, -1))
    return rows


def _swap(X: NDArray, rows: NDArray, j: int, k: int) -> NDArray:
    X[rows, j], X[rows, k] = X[rows, k], X[rows, j]
    return rows


WEIGHTS: dict[Fault, float] = {
    x_units: 6,
    x_offset: 2,
    x_sign: 1.5,
    x_logged: 0.5,
    x_inverted: 0.5,
    x_wrapped: 0.5,
    x_code: 5,
    x_two_codes: 1,
    x_codes_in_several: 1.5,
    x_zero: 3,
    x_mean: 1,
    x_stuck: 1,
    x_shuffled: 1,
    x_noisy: 1,
    x_drift: 0.7,
    x_at_one_end: 1,
    all_x_units: 2,
    all_x_blank: 1,
    cell_scaled: 3,
    cell_moved: 2.5,
    neighbours_swapped: 2,
    columns_swapped: 2,
    dummy_flipped: 2,
    dummy_miscoded: 4,
}
