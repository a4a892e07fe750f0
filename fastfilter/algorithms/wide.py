"""Designs with no more rows than coefficients."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..sources.memory import MemorySource, dense
from ..steps.model import NotFiniteError
from ..support.threads import interruptibly
from .regression import Settings, Solution, regress

# Up to this many columns a d x d matrix is cheap, and the columns keep their own meaning.
NARROW = 1000


def is_wide(n: int, d: int) -> bool:
    return d > max(n, NARROW)


def regress_in_row_space(
    source: MemorySource, rows: NDArray, total: float, whole: bool, settings: Settings
) -> Solution:
    """`regress` with ridge, whose coefficients are a mix of the rows: n columns say it all."""
    X = source.X[:].astype(np.float64, copy=False)
    kernel = interruptibly(lambda: dense(X @ X.T))
    if not np.isfinite(kernel).all():
        raise NotFiniteError
    values, vectors = interruptibly(lambda: np.linalg.eigh(kernel))
    live = values >= len(values) * np.finfo(float).eps * values[-1]
    root, vectors = np.sqrt(values[live]).clip(min=1e-150), vectors[:, live]
    rotated = MemorySource(vectors * root, source.y, source.weight)
    solution = regress(rotated, rows, total, whole, settings)
    source.used = rotated.used

    def back(direction: NDArray) -> NDArray:
        return X.T @ (vectors @ (direction / root))

    rounds = [replace(cut, direction=back(cut.direction)) for cut in solution.rounds]
    return solution._replace(coef=back(solution.coef), aliased=(), rounds=rounds)


def shortest_fit(
    X: NDArray, y: NDArray, weight: NDArray, fit_intercept: bool
) -> tuple[NDArray, float]:
    """The least-squares fit of least norm in standardised columns."""
    share = weight / weight.sum()
    size, y_size = np.abs(X).max(0).clip(min=1e-300), max(np.abs(y).max(), 1e-300)
    X, y = X / size, y / y_size  # so that squares cannot overflow
    # About the first row, a constant column is exactly 0.
    centre = (X[0] + share @ (X - X[0])) * fit_intercept
    level = share @ y * fit_intercept
    rows = (X - centre) * np.sqrt(share)[:, None]
    spread = np.linalg.norm(rows, axis=0)
    spread[spread == 0] = np.inf
    coef = np.linalg.lstsq(rows / spread, (y - level) * np.sqrt(share), rcond=1e-11)[0] / spread
    return coef * y_size / size, float(level - centre @ coef) * y_size
