"""Accidents that spoil whole records, or bring in records from elsewhere."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.chance import log_uniform, pick, sign, whole
from calibration.faults.common import (
    Fault,
    code,
    column,
    factor,
    measured,
    quantile,
    shift,
    some,
    top,
)
from calibration.line import Line


def rows_blank(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    if rng.random() < 0.3:
        X[rows], y[rows] = line.means, line.y_mean
    else:
        X[rows] = y[rows] = pick(rng, (0, 0, 0, -1, -999, 9999))
    return rows


def code_in_x_and_y(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    X[rows, column(line, rng)] = y[rows] = pick(rng, (code(y, rng), 0))
    return rows


def rows_units(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, times = some(y, count, rng), factor(rng)
    X[rows] *= np.where(measured(line), times, 1)
    y[rows] *= pick(rng, (times, factor(rng)))
    return rows


def y_swapped_with_x(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, j = some(y, count, rng), column(line, rng, measured(line))
    X[rows, j], y[rows] = y[rows], X[rows, j]
    return rows


def cells_shifted(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, width = some(y, count, rng), X.shape[1]
    place = pick(rng, (0, width))  # y is the first or the last field of the record
    cells = np.insert(X[rows], place, y[rows], axis=1)
    start = pick(rng, (0, rng.integers(width)))
    stop = width if place and width - start > 1 and rng.random() < 0.5 else width + 1
    cells[:, start:stop] = np.roll(cells[:, start:stop], int(sign(rng)), axis=1)
    X[rows], y[rows] = np.delete(cells, place, axis=1), cells[:, place]
    return rows


def record_copied(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    fitted = line.predict(X) - line.y_mean
    extremes = (np.abs(fitted), np.abs(fitted), X[:, column(line, rng)], rng.random(len(y)))
    source = top(pick(rng, extremes), 1, rng)[0]
    against = -1 if fitted[source] > 0 else 1
    wrong = (
        y[source] + against * shift(line, rng),
        y[source] + sign(rng) * shift(line, rng),
        y[source] * factor(rng),
        quantile(y, 0.5 + against * pick(rng, (0.4, 0.5))),
    )
    jitter = pick(rng, (0, log_uniform(rng, 0.001, 0.3)))
    noise = rng.normal(size=(count, X.shape[1])) * line.sds * ~line.two_valued
    X[rows] = X[source] + jitter * noise
    y[rows] = pick(rng, wrong) + jitter * line.unit * rng.normal(size=count)
    return rows


def worst_record_copied(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, max(count, 3), rng)
    source = np.abs(y - line.predict(X)).argmax()
    X[rows], y[rows] = X[source], y[source]
    return rows


def rows_of_noise(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, width = some(y, count, rng), log_uniform(rng, 1, 20)
    shape = (count, X.shape[1] + 1)
    noise = rng.normal(size=shape) if rng.random() < 0.5 else rng.uniform(-2, 2, shape)
    keep = ~measured(line) & (rng.random() < 0.6)
    X[rows] = np.where(keep, X[rows], line.means + width * line.sds * noise[:, 1:])
    y[rows] = line.y_mean + pick(rng, (1, width)) * line.spread * noise[:, 0]
    return rows


def rows_in_range(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    low, high, shares = X.min(axis=0), X.max(axis=0), rng.random((count, X.shape[1]))
    X[rows] = low + (high - low) * np.where(line.two_valued, shares.round(), shares)
    y[rows] = y.min() + np.ptp(y) * rng.random(count)
    return rows


def rows_scrambled(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows, width = some(y, count, rng), X.shape[1]
    X[rows] = X[rng.integers(len(y), size=(count, width)), np.arange(width)]
    y[rows] = y[rng.integers(len(y), size=count)]
    return rows


def other_slopes(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    if rng.random() < 0.5:
        change = line.coef * pick(rng, (-3, -2, -2, -1, 1, 2))
    else:
        change = rng.normal(size=X.shape[1]) / np.where(line.sds > 0, line.sds, np.inf)
        change *= shift(line, rng) / np.sqrt(X.shape[1])
    y[rows] += (X[rows] - line.means) @ change + pick(rng, (0, 0, sign(rng) * shift(line, rng)))
    return rows


def other_population(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    residuals = y[rows] - line.predict(X[rows])
    offset = pick(rng, (0, 1, 3)) * line.sds * rng.normal(size=X.shape[1])
    moved = line.means + offset + log_uniform(rng, 0.3, 10) * (X[rows] - line.means)
    X[rows] = np.where(measured(line), moved, X[rows])
    slopes = line.coef * pick(rng, (-1, 0, 0.3, 2, 1.5 * rng.normal(size=X.shape[1])))
    level = line.y_mean + pick(rng, (0, line.spread * 2 * rng.normal()))
    y[rows] = level + (X[rows] - line.means) @ slopes + log_uniform(rng, 0.3, 2) * residuals
    return rows


def totals_rows(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, min(count, 1 + len(y) // 10), rng)
    # Subtotals left in a sheet: off the line by the intercept, counted once for each part.
    parts = rng.integers(len(y), size=(len(rows), whole(rng, 4, 20)))
    X[rows], y[rows] = np.where(measured(line), X[parts].sum(axis=1), X[rows]), y[parts].sum(axis=1)
    return rows


WEIGHTS: dict[Fault, float] = {
    rows_blank: 2,
    code_in_x_and_y: 1,
    rows_units: 1,
    y_swapped_with_x: 2,
    cells_shifted: 2,
    record_copied: 4,
    worst_record_copied: 0.7,
    rows_of_noise: 2,
    rows_in_range: 1,
    rows_scrambled: 1,
    other_slopes: 3,
    other_population: 3,
    totals_rows: 0.5,
}
