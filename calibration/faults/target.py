"""Accidents that change y alone."""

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
    quantile,
    real_value,
    shift,
    some,
    top,
)
from calibration.line import Line


def y_shifted(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] += sign(rng) * shift(line, rng)
    return rows


def y_scattered(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] += 1.5 * shift(line, rng) * rng.standard_t(pick(rng, (2, 30, 30)), count)
    return rows


def y_spikes(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    signs = sign(rng) if rng.random() < 0.6 else np.sign(rng.normal(size=count))
    y[rows] += signs * shift(line, rng) * rng.uniform(1, rng.uniform(1.5, 5), count)
    return rows


def y_units(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] *= factor(rng)
    return rows


def y_decimal_point(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] *= rng.choice((0.01, 0.1, 10, 10, 100), count)
    return rows


def y_sign(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] *= -1
    return rows


def y_logged(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] = np.sign(y[rows]) * np.log1p(np.abs(y[rows])) / pick(rng, (1, np.log(10)))
    return rows


def y_squared(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] **= 2
    return rows


def y_code(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] = code(y, rng)
    return rows


def y_two_codes(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] = np.where(rng.random(count) < rng.uniform(0.2, 0.8), code(y, rng), code(y, rng))
    return rows


def y_zero(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] = 0
    return rows


def y_mean(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] = pick(rng, (line.y_mean, quantile(y, 0.5)))
    return rows


def y_stuck(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] = real_value(y, rng)
    return rows


def y_clipped(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    side = sign(rng)
    order = np.argsort(-side * y, kind="stable")
    y[order[:count]] = y[order[count]]
    return order[:count]


def y_shuffled(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, max(count, 2), rng)
    y[rows] = y[np.roll(rows, 1)]
    return rows


def y_sorted_alone(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, max(count, 2), rng)
    rows = rows[np.argsort(-line.predict(X[rows]), kind="stable")]
    y[rows] = np.sort(y[rows])
    return rows


def y_opposite_extreme(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    fitted = line.predict(X) - line.y_mean
    rows = top(pick(rng, (fitted, -fitted, np.abs(fitted), np.abs(fitted))), count, rng)
    tail = pick(rng, (0, 0.02, 0.1))
    y[rows] = np.where(fitted[rows] > 0, quantile(y, tail), quantile(y, 1 - tail))
    y[rows] += pick(rng, (0, 0, 0.3, 1)) * line.unit * rng.normal(size=count)
    return rows


def y_reversed_scale(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    y[rows] = pick(rng, (y.min() + y.max(), 2 * line.y_mean)) - y[rows]
    return rows


def y_uniform(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    margin = line.spread * pick(rng, (0.1, 1, log_uniform(rng, 1, 30)))
    y[rows] = rng.uniform(y.min() - margin, y.max() + margin, count)
    return rows


def y_drift(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    ramp = np.arange(1, count + 1) / count
    y[rows] += sign(rng) * 2 * shift(line, rng) * ramp ** pick(rng, (1, 1, 2))
    return rows


def y_wrapped(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    """A counter overflows, so the largest values start again from the bottom."""
    rows = np.argsort(-y, kind="stable")[:count]
    y[rows] -= (y[rows].min() - min(y.min(), 0)) * pick(rng, (1, 2))
    return rows


def y_mistyped_digit(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count, rng)
    place = 10 ** np.floor(np.log10(np.abs(y[rows]) + 0.1 * line.spread))
    y[rows] += place * (rng.integers(1, 10, count) - np.trunc(y[rows] / place))
    return rows


def y_running_total(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    rows = some(y, count + 1, rng)
    y[rows] = y[rows].cumsum()
    return rows


def y_in_one_level(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    values = X[:, column(line, rng, line.two_valued)]
    level = np.flatnonzero(values == pick(rng, (values.max(), values[rng.integers(len(y))])))
    if len(level) < 3:
        return y_at_one_end(X, y, count, line, rng)
    # Most of the level stays honest: otherwise no reading could tell the fault from its effect.
    rows = rng.permutation(level)[: min(count, max(1, int(len(level) * rng.uniform(0.2, 0.45))))]
    return _spoil(y, rows, line, rng)


def y_at_one_end(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    values = X[:, column(line, rng, measured(line))]
    return _spoil(y, top(sign(rng) * values, count, rng), line, rng)


def y_at_high_leverage(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    distances = np.square((X - line.means) / np.where(line.sds > 0, line.sds, 1)).sum(axis=1)
    return _spoil(y, top(distances, count, rng), line, rng)


def y_where_large(X: NDArray, y: NDArray, count: int, line: Line, rng: Generator) -> NDArray:
    return _spoil(y, top(y, count, rng), line, rng)


def _spoil(y: NDArray, rows: NDArray, line: Line, rng: Generator) -> NDArray:
    match rng.integers(5):
        case 0:
            y[rows] *= factor(rng)
        case 1:
            y[rows] = code(y, rng)
        case 2:
            y[rows] = 0
        case _:
            y[rows] += sign(rng) * shift(line, rng)
    return rows


WEIGHTS: dict[Fault, float] = {
    y_shifted: 5,
    y_scattered: 3,
    y_spikes: 2,
    y_units: 5,
    y_decimal_point: 1.5,
    y_sign: 2,
    y_logged: 1,
    y_squared: 0.5,
    y_code: 4,
    y_two_codes: 1,
    y_zero: 3,
    y_mean: 1.5,
    y_stuck: 3,
    y_clipped: 1,
    y_shuffled: 3,
    y_sorted_alone: 0.5,
    y_opposite_extreme: 4,
    y_reversed_scale: 1,
    y_uniform: 1,
    y_drift: 1.5,
    y_wrapped: 0.7,
    y_mistyped_digit: 1,
    y_running_total: 0.5,
    y_in_one_level: 1.5,
    y_at_one_end: 2,
    y_at_high_leverage: 1,
    y_where_large: 0.7,
}
