"""How faults choose their rows, their columns and their wrong values."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.chance import log_uniform, pick, sign, weighted
from calibration.line import Line

type Fault = Callable[[NDArray, NDArray, int, Line, Generator], NDArray]

UNITS = (1.609, 2.2, 2.54, 3.28, 10, 10, 10, 12, 60, 100, 100, 1000, 1000)
NINES = (9, 99, 999, 9999, 99999, 999999, 9999999, 99999999)


def some(y: NDArray, count: int, rng: Generator) -> NDArray:
    # Not the first rows, or a second fault would always land on the first one's.
    return rng.permutation(len(y))[:count]


def top(values: NDArray, count: int, rng: Generator) -> NDArray:
    """Rows among the highest values: the very highest, or a part of a wider band."""
    band = count if rng.random() < 0.4 else int(count * rng.uniform(1, 3))
    return rng.permutation(np.argsort(-values, kind="stable")[:band])[:count]


def measured(line: Line) -> NDArray:
    """A mask of the continuous columns, or of all when there are only dummies."""
    return line.two_valued if line.two_valued.all() else ~line.two_valued


def column(line: Line, rng: Generator, among: NDArray | None = None) -> int:
    """A column, usually one that matters to the fit."""
    weights = np.abs(line.coef) * line.sds + 1e-9 * line.spread
    weights = weights ** pick(rng, (0, 1, 1, 2, 2))
    return weighted(rng, weights * among if among is not None and among.any() else weights)


def factor(rng: Generator) -> float:
    return pick(rng, UNITS) ** (1 if rng.random() < 0.65 else -1)


def shift(line: Line, rng: Generator) -> float:
    """How far y is moved, with most of the odds on the near distances that are hard to judge."""
    if rng.random() < 0.25:
        return line.spread * log_uniform(rng, 0.7, 10)
    return line.unit * log_uniform(rng, 2, pick(rng, (10, 30, 1000)))


def code(values: NDArray, rng: Generator) -> float:
    """A missing-value code, often the first that lies outside the real range."""
    low, high, chance = values.min(), values.max(), rng.random()
    if chance < 0.35:
        return next((nines for nines in NINES if nines > high), 2 * high)
    if chance < 0.55:
        return next((-nines for nines in (1, *NINES) if -nines < low), 2 * low)
    if chance < 0.65:
        beyond = (high - low) * rng.uniform(0.05, 0.6)
        return high + beyond if sign(rng) > 0 else low - beyond
    return pick(rng, (-1, -9, -99, -999, -999, -999, -9999, 99, 999, 9999))


def quantile(values: NDArray, share: float) -> float:
    place = round(share * (len(values) - 1))
    return np.partition(values, place)[place]


def real_value(values: NDArray, rng: Generator) -> float:
    """A value that the column does take, usually an extreme one."""
    return quantile(values, pick(rng, (0, 0.02, 0.1, rng.random(), 0.9, 0.95, 0.98, 1)))
