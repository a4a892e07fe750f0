"""`fit`: validate once, dispatch, build the result."""

import math
import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import validation
from .algorithms import auto, wide
from .algorithms.regression import Settings, Solution, regress
from .result import Result
from .rounds import Round
from .sources.memory import MemorySource
from .steps.model import NotFiniteError
from .steps.sampling import sample_rows, sample_size, weight_unit


def fit(
    X: Any,
    y: Any,
    *,
    eps: float | None = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    alpha: float = 0.0,
    method: str = "auto",
    covariance: Any = None,
    missing: str = "raise",
    progress: bool = False,
    random_state: int | np.random.Generator | None = 0,
) -> Result:
    """Fit y on X when some rows may be wrong in both.

    Args:
        X: Shape (n, d), or (n,) for one column. It is never modified.
        y: Shape (n,).
        eps: An upper bound on the share of bad rows, below 0.5. None needs no tuning, and 0 is
            plain least squares.
        fit_intercept: Whether the model has a constant term.
        sample_weight: Shape (n,), at least 0. Small whole numbers count repeated rows.
        alpha: The ridge penalty on the squared coefficients, as in scikit-learn's Ridge.
        method: "auto", or one of the paper's algorithms.
        covariance: What is known of the covariance of X, for the paper's algorithms.
        missing: "raise", or "drop" to leave out the rows that have a missing value.
        progress: Whether to show a progress bar.
        random_state: Seeds the sample that is searched when there are many rows.
    """
    validation.check_eps(eps)
    validation.check_alpha(alpha)
    keywords: dict[str, Any] = {
        "eps": eps,
        "fit_intercept": fit_intercept,
        "sample_weight": sample_weight,
        "alpha": alpha,
        "method": method,
        "covariance": covariance,
        "missing": missing,
        "progress": progress,
        "random_state": random_state,
    }
    if type(X).__module__.partition(".")[0] in ("dask", "dask_expr"):
        from .adapters.dask import fit_dask

        return fit_dask(X, y, **keywords)
    y = y if hasattr(y, "shape") else validation.as_numbers(y, "y")
    if len(y.shape) == 2 and y.shape[1] > 1:
        from .groups import fit_targets

        return fit_targets(X, y, **keywords)
    X = validation.as_matrix(X)
    n, d = X.shape
    validation.check_shape(n, d)
    y = validation.as_vector(y, "y", n)
    if sample_weight is None:
        weight, unit, total, present = np.ones(n), 1.0, float(n), n
    else:
        weight = validation.as_weights(sample_weight, n)
        unit = weight_unit(weight)
        weight = weight / unit
        total, present = float(weight.sum()), int(np.count_nonzero(weight))
    source = MemorySource(X, y, weight)
    try:
        if present <= d + fit_intercept and not alpha:
            solution = _interpolate(source, eps, fit_intercept)
        else:
            votes = None if sample_weight is None else weight
            rows = sample_rows(n, votes, sample_size(d), random_state)
            whole = sample_weight is None and len(rows) == n
            settings = Settings(eps, bool(fit_intercept), alpha / unit)
            with _reporting(progress):
                if method != "auto" or covariance is not None:
                    from .algorithms.paper import regress_paper

                    solution = regress_paper(source, method, covariance, settings, random_state)
                else:
                    solution = regress(source, rows, total, whole, settings)
        if not math.isfinite(solution.coef.sum() + solution.intercept + solution.scale):
            raise NotFiniteError
        inliers = source.used > 0 if present == n else (source.used > 0) | (weight == 0)
        if eps == 0 and not inliers.all():
            raise NotFiniteError
    except NotFiniteError:
        validation.refuse_not_finite(X, y)
    if unit != 1:
        source.used *= unit
    return build_result(solution, inliers, source.used)


def _reporting(progress: bool) -> AbstractContextManager:
    if not progress:
        return nullcontext()
    from .progress import reporting

    return reporting(progress)


def _interpolate(source: MemorySource, eps: float | None, fit_intercept: bool) -> Solution:
    validation.check_finite(source.X, "X")
    validation.check_finite(source.y, "y")
    rows = source.weight.nonzero()[0]
    if eps != 0:
        warnings.warn(
            f"{len(rows)} rows cannot check {source.shape[1] + fit_intercept} coefficients, so "
            "outliers cannot be told from the rest. This is the minimum-norm fit of all rows; "
            "set alpha for a robust ridge fit.",
            stacklevel=3,
        )
    source.used[:] = source.weight
    coef, intercept = wide.shortest_fit(*source.take(rows), source.weight[rows], fit_intercept)
    return Solution(coef, intercept, 0.0, (), [])


def build_result(solution: Solution, inliers: NDArray, weights: NDArray) -> Result:
    """Credit each flagged row to the first round that dropped it, or to the final check."""
    coef, intercept, scale, aliased, cuts = solution
    rounds, unexplained = [], ~inliers
    for cut in cuts:
        rows = cut.rows[unexplained[cut.rows]]
        if len(rows):
            unexplained[rows] = False
            first = np.concatenate(([True], rows[1:] != rows[:-1]))  # counts repeat a row
            rounds.append(replace(cut, rows=rows[first]))
    rest = unexplained.nonzero()[0]
    if len(rest):
        rounds.append(Round("final check", len(rest), 0, auto.CUTOFF, np.zeros(len(coef)), rest))
    return Result(coef, intercept, scale, inliers, weights, tuple(rounds), aliased)
