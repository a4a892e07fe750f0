"""One fit of rows that can be sliced: choose the algorithm, run it, and build the result."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..algorithms import wide
from ..algorithms.regression import Fit, Settings, regress
from ..data import validation
from ..data.memory import MemoryRows, unit_weights
from ..data.options import Options
from ..data.reading import Inputs, spread_out
from ..data.schema import NO_NAMES, Schema
from ..filter.model import NotFiniteError
from ..filter.rounds import Round
from ..filter.sampling import are_counts, sample_rows, sample_size, weight_unit
from ..filter.sharing import SharedGram
from ..results.evidence import NO_EVIDENCE, Evidence, LiveEvidence
from ..results.fitted import Fitted
from ..results.result import NO_ROWS, Result


def fit_inputs(given: Inputs, options: Options, shared: SharedGram | None = None) -> Result:
    eps, fit_intercept, alpha, method, covariance, missing, random_state = options
    X, y, names = given.X, given.y, given.schema.names
    n, d = X.shape
    if given.sample_weight is None:
        weight, unit, total, present = unit_weights(n), 1.0, float(n), n
    else:
        weight = validation.as_weights(given.sample_weight, n)
        unit = weight_unit(weight)
        weight = weight / unit
        total, present = float(weight.sum()), int(np.count_nonzero(weight))
    source = MemoryRows(X, y, weight)
    settings = Settings(eps, fit_intercept, alpha / unit)
    try:
        # Overflow is caught below, as a result that is not finite.
        with np.errstate(all="ignore"):
            if options.by_paper:
                from ..algorithms.paper import regress_paper

                solution = regress_paper(source, method, covariance, settings, random_state)
            elif present <= d + fit_intercept and not alpha:
                solution = _interpolate(source, eps, fit_intercept, names)
            else:
                votes = None if given.sample_weight is None else weight
                rows = sample_rows(n, votes, sample_size(d), random_state)
                whole = len(rows) == total and (votes is None or are_counts(votes))
                if wide.is_wide(n, d):
                    solution = wide.regress_in_row_space(source, rows, total, whole, settings)
                else:
                    solution = regress(source, rows, total, whole, settings, shared)
            if not math.isfinite(solution.coef.sum() + solution.intercept + solution.scale):
                raise NotFiniteError
        inliers = source.used > 0 if present == n else (source.used > 0) | (weight == 0)
        if np.count_nonzero(inliers) <= (n - 1 if eps == 0 else n - present):
            raise NotFiniteError
    except NotFiniteError:
        validation.refuse_not_finite(X, y, names)
    schema = given.schema.with_settings(settings.fit_intercept, alpha, method, missing)

    def result_of(solution: Fit, used: NDArray, inliers: NDArray) -> Result:
        fitted = Fitted(X, y, weight, used, inliers, *solution[:3], settings.alpha)
        evidence = LiveEvidence(fitted, schema, len(solution.aliased), eps != 0, given.index)
        weights = used if unit == 1 else used * unit
        return build_result(solution, inliers, weights, schema, evidence, given.complete)

    result = result_of(solution, source.used, inliers)
    if solution.rival is None:
        return result
    rival, used = solution.rival[0], solution.rival[1].used
    return replace(result, rival=result_of(rival, used, (used > 0) | (weight == 0)))


def _interpolate(
    source: MemoryRows, eps: float | None, fit_intercept: bool, names: Sequence[str] | None = None
) -> Fit:
    validation.check_finite(source.X, "X", names)
    validation.check_finite(source.y, "y")
    rows = source.weight.nonzero()[0]
    if eps != 0:
        warnings.warn(
            f"{len(rows)} rows cannot check {source.shape[1] + fit_intercept} coefficients, so "
            "outliers cannot be told from the rest. This is the minimum-norm fit of all rows; "
            "set alpha for a robust ridge fit.",
            stacklevel=4,
        )
    source.used[:] = source.weight
    coef, intercept = wide.shortest_fit(*source.take(rows), source.weight[rows], fit_intercept)
    return Fit(coef, intercept, 0.0, (), [])


def build_result(
    solution: Fit,
    inliers: NDArray,
    weights: NDArray,
    schema: Schema = NO_NAMES,
    evidence: Evidence = NO_EVIDENCE,
    complete: NDArray | None = None,
) -> Result:
    """Credit each flagged row to the first round that dropped it, or to the final check.

    `complete` marks the input rows that the other arguments describe, if some were left out.
    """
    coef, intercept, scale, aliased, cuts, cutoff, _ = solution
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
