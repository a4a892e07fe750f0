"""Which algorithm fits these rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.dummies import LEAST_DUMMIES
from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.rows import Rows
from ..filter.sharing import SharedGram
from . import wide
from .fit import Fit, Method, restore
from .regression import regress
lazy from . import absorbed, cellwise, one_hot, paper, penalised, weighted


def has_too_few(present: NDArray, d: int, options: Options) -> NDArray:
    return (present <= d + options.fit_intercept) & (not options.is_penalised)


def solve(rows: Rows, options: Options, shared: SharedGram | None = None) -> Fit:
    """Raises `NotFiniteError` if a pass meets a bad cell, or the fit overflows."""
    with np.errstate(all="ignore"):
        fit = _choose(rows, options, shared)
        if rows.is_batch or not fit.facts["speckled"][0]:
            return fit
        return cellwise.repair(fit, options, _choose)


def _choose(rows: Rows, options: Options, shared: SharedGram | None = None) -> Fit:
    n, d = rows.shape
    method: Method = partial(regress, shared=shared) if shared else regress
    if not d and options.by_paper:
        raise ValueError("the paper's methods need a predictor; for a mean, use robust_mean")
    if d and (options.l1 or options.alpha == "auto"):
        assert isinstance(rows, MemoryRows)
        return penalised.regress_penalised(rows, options, _choose)
    if rows.factors:
        assert isinstance(rows, MemoryRows)
        return absorbed.regress_absorbed(rows, options, _choose)
    if not d:  # the intercept alone, which the engine fits beside a column of zeros
        padded = rows.derive(_zero_column, columns=1)
        padded.relative = rows.relative
        return restore(
            solve(padded, options._replace(alpha=1.0, l1=0.0)), rows, _no_columns, np.empty(0)
        )
    if options.by_paper:
        assert isinstance(rows, MemoryRows)
        paper.check_request(rows, options)
        method = paper.regress_paper
    elif not rows.is_batch and has_too_few(rows.present.item(), d, options):
        return wide.interpolate(rows, options)
    elif d >= LEAST_DUMMIES and n > d and isinstance(rows, MemoryRows) and not rows.is_batch:
        method = partial(one_hot.regress_one_hot, method=method)
    if rows.relative:
        method = partial(weighted.regress_weighted, method=method)
    if wide.is_wide(n, d) and options.alpha:
        if not isinstance(rows, MemoryRows):
            raise TypeError(f"{d:,} columns of only {n:,} rows must be in memory; call .compute()")
        return wide.regress_in_row_space(rows, options, method)
    return method(rows, options)


def _zero_column(rows: MemoryRows) -> tuple[Any, NDArray, NDArray]:
    return np.zeros((*rows.y.shape, 1)), rows.y, rows.weight


def _no_columns(coef: NDArray) -> NDArray:
    return coef[..., :0]
