"""Designs with no more rows than coefficients."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.layouts import dense
from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.rows import Rows
from ..filter.model import NotFiniteError
from ..runtime.extras import PACKAGE
from ..runtime.threads import interruptibly
from .fit import Fit, Method, new_facts, restore

# Up to this many columns a d x d matrix is cheap, and the columns keep their own meaning.
NARROW = 1000
# A column this many times the size of a typical one would cost X X' half of its digits.
DROWNING = 1e4
# Rows whose medians centre the columns. Any centre near the bulk will do.
CENTRE_ROWS = 32


def is_wide(n: int, d: int) -> bool:
    return d > max(n, NARROW)


def _back(own: NDArray, mixed: NDArray, rest: Any, mixes: NDArray, rotated: NDArray) -> NDArray:
    of_rest = rotated[..., len(own) :] @ mixes.T
    of_rest = (of_rest.reshape(-1, len(mixes)) @ rest).reshape(*rotated.shape[:-1], -1)
    if not len(own):
        return of_rest
    return np.concatenate([rotated[..., : len(own)], of_rest], -1)[
        ..., np.append(own, mixed).argsort()
    ]


def regress_in_row_space(source: MemoryRows, options: Options, regress: Method) -> Fit:
    """With ridge, the coefficients are a mix of the rows: n columns say it all."""
    left_out = source.weight == 0
    X, centre = source.X[:].astype(np.float64, copy=False), np.zeros(source.shape[1])
    if isinstance(X, np.ndarray):
        if options.fit_intercept:
            centre = np.median(X[source.draw(CENTRE_ROWS, 0)], axis=0)
        X = X - centre
        X[left_out] = 0.0
    elif left_out.any():
        X = X.copy()
        X.data[left_out.repeat(np.diff(X.indptr))] = 0.0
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
    rotated = source.using(None)
    rotated.X, rotated.shape = columns, columns.shape
    back = partial(_back, own, mixed, rest, vectors / length / root)
    return restore(regress(rotated, options), source, back, centre)


def _split_by_size(X: Any) -> tuple[NDArray, NDArray]:
    """The columns that would drown the others in X X', at most one for each row, and the rest."""
    size = dense(abs(X).max(0)).ravel()
    typical = np.median(size[size > 0]) if size.any() else 0.0
    order = np.argsort(-size)
    count = min(np.count_nonzero(size > DROWNING * typical), X.shape[0])
    return np.sort(order[:count]), np.sort(order[count:])


def interpolate(rows: Rows, options: Options) -> Fit:
    """For no more rows than coefficients, and no penalty. Nothing can be flagged."""
    numbers = rows.weighted()
    X, y, weight, _ = rows.take(numbers)
    if not (np.isfinite(X).all() and np.isfinite(y).all()):
        raise NotFiniteError
    if options.eps != 0:
        warnings.warn(
            f"{len(numbers)} rows cannot check {rows.shape[1] + options.fit_intercept} "
            "coefficients, so outliers cannot be told from the rest. This is the minimum-norm fit "
            "of all rows; set alpha for a robust ridge fit.",
            skip_file_prefixes=(PACKAGE,),
        )
    rows.resume(numbers, weight.copy(), whole=True)
    coef, intercept = _shortest_fit(X[0], y[0], weight[0], options.fit_intercept)
    if not np.isfinite(coef.sum() + intercept):
        raise NotFiniteError
    return Fit(coef[None], np.array([intercept]), np.zeros(1), rows, new_facts(1), [], {})


def _shortest_fit(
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
