"""`fit`: validate once, dispatch, build the result."""

import math
import os
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import validation
from .algorithms import wide
from .algorithms.regression import Settings, Solution, regress
from .evidence import NO_EVIDENCE, Evidence, Findings, LiveEvidence
from .fitted import Fitted
from .inputs import Inputs, read, spread_out
from .result import NO_ROWS, Result
from .rounds import Round
from .schema import NO_NAMES, Schema
from .sources.memory import MemorySource
from .steps.model import NotFiniteError
from .steps.sampling import are_counts, sample_rows, sample_size, weight_unit
from .validation import library_of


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
        X: Shape (n, d), or (n,) for one column: an array, a sparse matrix or a frame of numbers.
            It is never modified, and the result refers to it for standard errors.
        y: Shape (n,). With several columns, the result is that of `fit_groups`, one fit a column.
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
    validation.check_missing(missing)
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
    if library_of(X) in ("dask", "dask_expr"):
        from .adapters.dask import fit_dask

        return fit_dask(X, y, **keywords)
    if _has_many_columns(y):
        from .groups import fit_targets

        return fit_targets(X, y, **keywords)  # type: ignore[return-value]
    # A formula has read its own input, and knows more about the columns than a frame would.
    given = X if isinstance(X, Inputs) else read(X, y, sample_weight, missing)
    X, y, names = given.X, given.y, given.schema.names
    n, d = X.shape
    if given.sample_weight is None:
        weight, unit, total, present = np.ones(n), 1.0, float(n), n
    else:
        weight = validation.as_weights(given.sample_weight, n)
        unit = weight_unit(weight)
        weight = weight / unit
        total, present = float(weight.sum()), int(np.count_nonzero(weight))
    source = MemorySource(X, y, weight)
    settings = Settings(eps, bool(fit_intercept), alpha / unit)
    try:
        # Overflow is caught below, as a result that is not finite.
        with _reporting(progress), np.errstate(all="ignore"):
            if method != "auto" or covariance is not None:
                from .algorithms.paper import regress_paper

                solution = regress_paper(source, method, covariance, settings, random_state)
            elif present <= d + fit_intercept and not alpha:
                solution = _interpolate(source, eps, fit_intercept, names)
            else:
                votes = None if given.sample_weight is None else weight
                rows = sample_rows(n, votes, sample_size(d), random_state)
                whole = len(rows) == total and (votes is None or are_counts(votes))
                solve = wide.regress_in_row_space if wide.is_wide(n, d) else regress
                solution = solve(source, rows, total, whole, settings)
        if not math.isfinite(solution.coef.sum() + solution.intercept + solution.scale):
            raise NotFiniteError
        inliers = source.used > 0 if present == n else (source.used > 0) | (weight == 0)
        if np.count_nonzero(inliers) <= (n - 1 if eps == 0 else n - present):
            raise NotFiniteError
    except NotFiniteError:
        validation.refuse_not_finite(X, y, names)
    schema = given.schema.with_settings(settings.fit_intercept, float(alpha), method, missing)
    fitted = Fitted(X, y, weight, source.used, inliers, *solution[:3], settings.alpha)
    evidence = LiveEvidence(fitted, schema, len(solution.aliased), eps != 0, given.index)
    weights = source.used if unit == 1 else source.used * unit
    return build_result(solution, inliers, weights, schema, evidence, given.complete)


def load(path: str | os.PathLike) -> Result:
    """Read a file that `Result.save` wrote. Nothing in it is executed."""
    from . import saving

    def build(schema: Schema, findings: Findings, **public: Any) -> Result:
        return Result(**public, _schema=schema, _evidence=Evidence(findings))

    return saving.read(path, build)


def _has_many_columns(y: Any) -> bool:
    if not hasattr(y, "shape") and library_of(y) not in validation.FRAME_LIBRARIES:
        y = validation.as_numbers(y, "y", allow_missing=True)
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1


def _reporting(progress: bool) -> AbstractContextManager:
    if not progress:
        return nullcontext()
    from .progress import reporting

    return reporting(progress)


def _interpolate(
    source: MemorySource, eps: float | None, fit_intercept: bool, names: Sequence[str] | None = None
) -> Solution:
    validation.check_finite(source.X, "X", names)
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


def build_result(
    solution: Solution,
    inliers: NDArray,
    weights: NDArray,
    schema: Schema = NO_NAMES,
    evidence: Evidence = NO_EVIDENCE,
    complete: NDArray | None = None,
) -> Result:
    """Credit each flagged row to the first round that dropped it, or to the final check.

    `complete` marks the input rows that the other arguments describe, if some were left out.
    """
    coef, intercept, scale, aliased, cuts, cutoff = solution
    rounds, unexplained = [], ~inliers
    for cut in cuts:
        rows = cut.rows[unexplained[cut.rows]]
        if len(rows):
            unexplained[rows] = False
            first = np.concatenate(([True], rows[1:] != rows[:-1]))  # counts repeat a row
            rounds.append(
                cut if len(cut.rows) == np.count_nonzero(first) else replace(cut, rows=rows[first])
            )
    rest = unexplained.nonzero()[0]
    if len(rest):
        rounds.append(Round("final check", len(rest), 0, cutoff, np.zeros(len(coef)), rest))
    dropped = NO_ROWS
    if complete is not None:
        positions, dropped = complete.nonzero()[0], (~complete).nonzero()[0]
        rounds = [replace(cut, rows=positions[cut.rows]) for cut in rounds]
        inliers, weights = spread_out(inliers, complete, False), spread_out(weights, complete, 0.0)
    named = tuple(schema.names[j] for j in aliased) if schema.names else aliased
    fit = (coef, intercept, scale, inliers, weights, tuple(rounds), named)
    return Result(*fit, dropped, schema, evidence)
