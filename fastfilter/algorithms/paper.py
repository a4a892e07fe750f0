"""One regression by a method of the paper: check the request, filter, solve."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.memory import MemoryRows
from ..data.validation import MAX_COLUMNS
from ..filter.laws import DEFAULT_EPS
from ..filter.sampling import LARGEST_MEAN_COUNT, are_counts, sample_rows, sample_size
from ..filter.streamed import Streamed, check_width
from ..filter.whitening import known_whitener
from . import covariance as covariance_filter
from . import fallback, residual, unknown_covariance, yx
from .regression import Fit, Settings, finish, regress

METHODS = ("auto", "residual", "yx")


def regress_paper(
    source: MemoryRows, method: str, covariance: Any, settings: Settings, random_state: Any
) -> Fit:
    """Fit by `method`, and leave weight times trust in `source.used`."""
    _check_request(source, method, covariance, settings)
    n, d = source.shape
    whitener = None if covariance is None else known_whitener(covariance, d)
    eps = DEFAULT_EPS if settings.eps is None else settings.eps
    # The nulls count rows, so a weight is read as that many copies.
    rows = np.repeat(np.arange(n), source.weight.astype(np.intp))
    X, y = (source.X, source.y) if (source.weight == 1).all() else (source.X[rows], source.y[rows])

    kept = Streamed(X, y, eps, whitener, random_state)
    known = yx if method == "yx" else residual
    algorithm = unknown_covariance if covariance is None else known
    fallback.run_gaussian(kept, algorithm.filter_rows, residual.FOR_ANY_X)

    kept.refit()  # a second step from the same rows has none of the first one's rounding
    if method == "yx":
        solution = _mean_of_yx(kept, settings.fit_intercept)
    elif settings.fit_intercept:
        solution = finish(kept.model, 0, kept.source, [])
    else:  # the filters always fit an intercept
        sample = kept.index[sample_rows(len(kept), None, sample_size(d), kept.rng)]
        solution = regress(kept.source, sample, len(kept), False, Settings(0.0, False, 0.0))
    source.used = np.bincount(rows[kept.index], minlength=n).astype(np.float64)
    return solution._replace(rounds=[replace(cut, rows=rows[cut.rows]) for cut in kept.rounds])


def _mean_of_yx(kept: Streamed, fit_intercept: bool) -> Fit:
    yx.estimate(kept, fit_intercept)
    coef, intercept = kept.model.coefficients()
    scale = kept.model.scales()[0]
    return Fit(coef[0], float(intercept[0]) if fit_intercept else 0.0, float(scale), (), [])


def _check_request(source: MemoryRows, method: str, covariance: Any, settings: Settings) -> None:
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}; got {method!r}")
    if method == "auto":
        raise ValueError("covariance is for method='residual' or 'yx'; the default needs none")
    if method == "yx" and covariance is None:
        raise ValueError("method='yx' needs the covariance of X; method='residual' can estimate it")
    if settings.alpha:
        raise ValueError(f"method={method!r} has no ridge penalty; for alpha, use method='auto'")
    if not are_counts(source.weight):
        raise ValueError(
            f"method={method!r} reads sample_weight as repeated rows, so it needs whole numbers "
            f"with a mean of at most {LARGEST_MEAN_COUNT:g}; for other weights, use method='auto'"
        )
    limit = covariance_filter.MAX_COLUMNS if covariance is None else MAX_COLUMNS
    check_width(source.shape[1], limit)
