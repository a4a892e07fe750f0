"""Hundreds of dummies. The rows are judged with their factors absorbed, which needs no d x d step.

Then least squares on the trusted rows gives a coefficient for each column. Absorbing trusts the
majority of each level, so the fit stands only if no level shows that it should not.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..data.dummies import compressed, find_factors
from ..data.layouts import dense
from ..data.memory import MemoryRows
from ..data.options import Options
from ..filter.panel import draw_rows
from ..runtime.threads import serial_blas
from .absorbed import regress_absorbed
from .fit import Fit, Method
from .regression import fit_least_squares

# Residuals fall into this many equally full bins.
BINS = 16
# A majority of a level must have this many rows to spare before it is more than chance.
MARGIN = 2


def _may_be_outvoted(factors: tuple[NDArray, ...], residuals: NDArray, kept: NDArray) -> bool:
    """Whether most rows of some level were flagged, or crowd into two bins as copies do."""
    edges = np.quantile(residuals[draw_rows(kept)], np.arange(1, BINS) / BINS)
    bins = np.where(kept, edges.searchsorted(residuals), BINS)
    for codes in factors:
        cells, size = codes * (BINS + 1) + bins, (codes.max() + 1) * (BINS + 1)
        counts = np.bincount(cells, minlength=size).reshape(-1, BINS + 1)
        crowd = (counts[:, :-2] + counts[:, 1:-1]).max(1) - MARGIN
        if (2 * np.maximum(crowd, counts[:, -1]) > counts.sum(1)).any():
            return True
    return False


def regress_one_hot(rows: MemoryRows, options: Options, method: Method) -> Fit:
    """By `method` itself, unless most columns are dummies."""
    if options.eps == 0 or (X := compressed(rows.X)) is None:
        return method(rows, options)
    at = slice(None) if rows.votes is None else rows.weighted()
    present = X if rows.votes is None else X[at]
    factors = find_factors(present)
    # Absorbed effects span a constant, so the columns must too.
    if not factors or not (options.fit_intercept or any(each.all() for each in factors.codes)):
        return method(rows, options)
    others, y = factors.others, rows.y[at]
    columns = dense(present[:, others]) if len(others) else np.zeros((len(y), 1))
    within = MemoryRows(columns, y, None if rows.votes is None else rows.weight[at])
    within.factors = factors.codes

    def on_all_columns(direction: NDArray) -> NDArray:
        return np.bincount(others, direction[: len(others)], X.shape[1]).astype(float)

    def solved(trusting: Fit) -> Fit:
        weight = np.zeros(len(rows.y))
        weight[at] = trusting.rows.used
        fit = fit_least_squares(rows.derive(lambda _: (X, rows.y, weight)), options)
        rounds = [
            replace(cut, direction=on_all_columns(cut.direction), rows=rows.weighted()[cut.rows])
            for cut in trusting.rounds
        ]
        rival = trusting.rival and solved(trusting.rival)
        assert isinstance(fit.rows, MemoryRows)
        return fit._replace(
            rows=rows.using(fit.rows), facts=trusting.facts, rounds=rounds, rival=rival
        )

    # A penalty keeps a stand-in column of zeros from being solved for as an aliased one.
    judging, trusting = options._replace(alpha=float(not len(others)), lags=None), None
    with suppress(ValueError):  # what is too sparse to absorb may still be fitted
        trusting = regress_absorbed(within, judging, method)
    if trusting:
        residuals = y - columns @ trusting.coef[0] - np.ravel(trusting.rows.offset_at(slice(None)))
        if not _may_be_outvoted(factors.codes, residuals, trusting.rows.used > 0):
            with serial_blas():
                return solved(trusting)
    return method(rows, options)
