"""Small random draws that the tables and the faults share."""

import math
from collections.abc import Sequence

from numpy.random import Generator
from numpy.typing import NDArray


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * math.pow(high / low, rng.random())


def whole(rng: Generator, low: int, high: int) -> int:
    """A log-uniform integer from low to high, both included."""
    return int(log_uniform(rng, low, max(low, high) + 1))


def sign(rng: Generator) -> float:
    return 1.0 if rng.random() < 0.5 else -1.0


def pick[T](rng: Generator, options: Sequence[T]) -> T:
    # Generator.choice costs ten times as much, and makes an array of the options.
    return options[int(rng.random() * len(options))]


def weighted(rng: Generator, weights: NDArray) -> int:
    total = weights.cumsum()
    return int(total.searchsorted(rng.random() * total[-1]))
