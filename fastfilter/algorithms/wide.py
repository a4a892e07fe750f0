"""Designs with no more rows than coefficients."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.memory import MemoryRows, dense
from ..data.rows import Rows
from ..filter.model import NotFiniteError
from ..runtime.threads import interruptibly
from .regression import Fit, Settings, regress

# Up to this many columns a d x d matrix is cheap, and the columns keep their own meaning.
NARROW = 1000
# A column this many times the size of a typical one would cost X X' half of its digits.
DROWNING = 1e4
# Rows whose medians centre the columns. Any centre near the bulk will do.
CENTRE_ROWS = 32


def is_wide(n: int, d: int) -> bool:
    return d > max(n, NARROW)


def regress_in_row_space(
    source: MemoryRows, rows: NDArray, total: float, whole: bool, settings: Settings
) -> Fit:
    """`regress` with ridge, whose coefficients are a mix of the rows: n columns say it all."""
    X, centre = source.X[:].astype(np.float64, copy=False), np.zeros(source.shape[1])
    if settings.fit_intercept and isinstance(X, np.ndarray):
        centre = np.median(X[:: len(X) // CENTRE_ROWS + 1], axis=0)
        X = X - centre
    own, mixed = _split_by_size(X)
    rest = X[:, mixed] if len(own) else X
    kernel = interruptibly(lambda: dense(rest @ rest.T))
    if not np.isfinite(kernel).all():
        raise NotFiniteError
    # At unit length, a wild row takes no digits from the others.
    length = np.sqrt(kernel.diagonal()).clip(min=1e-150)[:, None]
    values, vectors = interruptibly(lambda: np.linalg.eigh(kernel / length / length.T))
    live = values >= len(values) * np.finfo(float).eps * values[-1]
    root, vectors = np.sqrt(values[live]).clip(min=1e-150), vectors[:, live]
    columns = np.hstack([dense(X[:, own]), length * vectors * root])
    rotated = MemoryRows(columns, source.y, source.weight)
    solution = regress(rotated, rows, total, whole, settings)

    def back(direction: NDArray) -> NDArray:
        full = np.empty(len(centre))
        full[own] = direction[: len(own)]
        full[mixed] = rest.T @ (vectors / length @ (direction[len(own) :] / root))
        return full

    def restored(solution: Fit, rotated: Rows, source: Rows) -> Fit:
        source.used, coef, rival = rotated.used, back(solution.coef), solution.rival
        rounds = [replace(cut, direction=back(cut.direction)) for cut in solution.rounds]
        if rival:
            other = source.unused()
            rival = restored(*rival, other), other
        intercept = float(solution.intercept - centre @ coef)
        return Fit(coef, intercept, solution.scale, (), rounds, solution.cutoff, rival)

    return restored(solution, rotated, source)


def _split_by_size(X: Any) -> tuple[NDArray, NDArray]:
    """The columns that would drown the others in X X', at most one for each row, and the rest."""
    size = dense(abs(X).max(0)).ravel()
    typical = np.median(size[size > 0]) if size.any() else 0.0
    order = np.argsort(-size)
    count = min(np.count_nonzero(size > DROWNING * typical), X.shape[0])
    return np.sort(order[:count]), np.sort(order[count:])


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
