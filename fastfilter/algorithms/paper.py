"""One regression by a method of the paper: check the request, filter, solve."""

from dataclasses import replace

import numpy as np

from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.validation import MAX_COLUMNS
from ..filter.laws import DEFAULT_EPS
from ..filter.streamed import Streamed, check_width
from ..filter.whitening import known_whitener
from . import covariance as covariance_filter
from . import fallback, residual, unknown_covariance, yx
from .fit import Fit
from .least_squares import REFINED_TWICE
from .regression import finish, fit_least_squares

# The nulls count rows, so a count is that many copies. Past this mean they would fill the memory.
LARGEST_MEAN_COUNT = 8
# The last step was long if it leaves rounding of this share of the noise.
LONG_STEP = 1e-5


def regress_paper(rows: MemoryRows, options: Options) -> Fit:
    (n, d), method, covariance = rows.shape, options.method, options.covariance
    whitener = None if covariance is None else known_whitener(covariance, d)
    eps = DEFAULT_EPS if options.eps is None else options.eps
    copies = np.repeat(np.arange(n), np.rint(rows.weight).astype(np.intp))
    X, y = (rows.X, rows.y) if (rows.weight == 1).all() else (rows.X[copies], rows.y[copies])

    kept = Streamed(X, y, eps, whitener, options.random_state)
    known = yx if method == "yx" else residual
    algorithm = unknown_covariance if covariance is None else known
    fallback.run_gaussian(kept, algorithm.filter_rows, residual.FOR_ANY_X)

    facts = kept.model.facts[0]
    if facts.floor > LONG_STEP * facts.noise or facts.inflation > REFINED_TWICE:
        kept.refit()  # a second step from the same rows has none of the first one's rounding
    rows.used = np.bincount(copies[kept.index], minlength=n).astype(np.float64)
    if method == "yx":
        yx.estimate(kept, options.fit_intercept)
        kept.model.facts["inflation"] = 1.0  # a mean has no aliased columns to solve for
        kept.model.fit_intercept = options.fit_intercept
    if method == "yx" or options.fit_intercept:
        fit = finish(kept.model, kept.source, [])
    else:  # the filters always fit an intercept
        fit = fit_least_squares(MemoryRows(rows.X, rows.y, rows.used, checked=True), options)
    rounds = [replace(cut, rows=copies[cut.rows]) for cut in kept.rounds]
    return fit._replace(rows=rows, rounds=rounds)


def check_request(rows: MemoryRows, options: Options) -> None:
    method, covariance = options.method, options.covariance
    if method == "yx" and covariance is None:
        raise ValueError("method='yx' needs the covariance of X; method='residual' can estimate it")
    if method == "yx" and rows.relative:
        raise ValueError("method='yx' takes sample_weight only with weight_kind='counts'")
    if rows.total > LARGEST_MEAN_COUNT * rows.present:
        raise ValueError(
            f"method={method!r} repeats each row as often as its count, so their mean must be at "
            f"most {LARGEST_MEAN_COUNT}; for larger ones, use method='auto'"
        )
    check_width(rows.shape[1], covariance_filter.MAX_COLUMNS if covariance is None else MAX_COLUMNS)
