"""The steps of `fit`, with the rows and their weights left in Dask chunks."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from ...algorithms.regression import Fit, Settings, regress
from ...data import validation
from ...data.chunked import ChunkedRows
from ...data.options import Options
from ...data.reading import Inputs
from ...data.rows import Block
from ...data.schema import Schema
from ...filter.model import NotFiniteError
from ...filter.sampling import positions, sample_size, votes, weight_unit
from ...results.result import Result
from ..single import fit_inputs
from .evidence import ChunkedEvidence
from .parts import Census, Tally, align, is_frame, joined, read_chunk, take_census
from .result import build_lazy_result


def _describe(X: Any, y: Any) -> tuple[int, Schema]:
    """The number of columns, and the names."""
    name = getattr(y, "name", None) if hasattr(y, "index") else None
    target = "y" if name is None else str(name)
    if is_frame(X):
        columns = X.columns if X.ndim == 2 else [X.name]
        names = None if X.ndim == 1 and X.name is None else tuple(map(str, columns))
        return len(columns), Schema(names, target, "pandas")
    if getattr(X, "ndim", 0) not in (1, 2):
        raise ValueError(f"X must be a Dask array or frame with rows and columns; got {X!r}")
    return X.shape[1] if X.ndim == 2 else 1, Schema(None, target)


def _sample_rows(n: int, weight: Any, size: int, random_state: Any) -> NDArray:
    """As `filter.sampling.sample_rows`, for weights that stay in their chunks."""
    if weight is None:
        return positions(n, size, random_state)
    ends = votes(weight).cumsum(0)
    wanted = positions(float(ends[-1]), size, random_state) + 0.5
    return da.searchsorted(ends, da.from_array(wanted)).compute().clip(max=n - 1)


def _trust_all(block: Block) -> int:
    block.used[:] = block.weight
    return 0


def _interpolate(source: ChunkedRows, weight: Any, options: Options) -> Fit:
    """No more rows have weight than there are coefficients, so they can all come here."""
    rows = np.arange(source.shape[0]) if weight is None else weight.nonzero()[0].compute()
    own = None if weight is None else weight[rows].compute()
    result = fit_inputs(Inputs(*source.take(rows), own, Schema()), options)
    source.sweep(_trust_all, max)
    return Fit(result.coef, result.intercept, result.scale, (), [])


def fit_chunks(X: Any, y: Any, sample_weight: Any, options: Options) -> Result:
    """Runs on whatever scheduler or client is active, and draws the sample that memory would."""
    if options.by_paper:
        raise ValueError(
            'Dask input needs method="auto" and no covariance: the paper\'s methods keep every '
            "row in memory, so call .compute() on X and y for them"
        )
    eps, fit_intercept, alpha, _, _, missing, random_state = options
    (d, schema), drop = _describe(X, y), missing == "drop"
    schema = schema._replace(fit_intercept=fit_intercept, alpha=alpha, missing=missing)
    parts, lengths = align(X, y, sample_weight)
    # Plain arrays need no census: the passes notice a bad cell.
    plain = schema.library is None and X.dtype.kind in "fiub" and sample_weight is None
    if lengths is not None and plain and not drop and sum(lengths) > d + 1:
        census = Census(np.array(lengths), np.array(lengths), [Tally()] * len(parts))
    else:
        census = take_census(parts, drop)
    n = int(census.sizes.sum())
    validation.check_shape(int(census.lengths.sum()), d)
    if not n:
        validation.check_some_complete(np.broadcast_to(False, census.lengths.sum()))

    weight, unit, total, present = None, 1.0, float(n), n
    if sample_weight is not None:
        weight = joined(census.tallies, "weight", census.sizes, np.float64)
        present = int(np.count_nonzero(weight))
        if not present:
            validation.as_weights([0.0], 1)  # raises as it does in memory
        unit = weight_unit(weight)
        weight = weight / unit
        total = float(weight.sum())
    live = census.sizes.nonzero()[0]
    read = partial(read_chunk, drop, unit)
    source = ChunkedRows(read, [parts[k] for k in live], census.sizes[live], d)
    settings = Settings(eps, schema.fit_intercept, alpha / unit)
    rows = _sample_rows(n, weight, sample_size(d), random_state)

    def result_of(solution: Fit, source: Any) -> Result:
        evidence = ChunkedEvidence(source, weight, rows, total, solution, settings)
        result = build_lazy_result(solution, source, census, unit, schema, evidence)
        return replace(result, rival=result_of(*solution.rival)) if solution.rival else result

    try:
        if present <= d + schema.fit_intercept and not alpha:
            solution = _interpolate(source, weight, options)
        else:
            solution = regress(source, rows, total, weight is None and len(rows) == n, settings)
        result = result_of(solution, source)
        finite = math.isfinite(solution.coef.sum() + solution.intercept + solution.scale)
        if not finite or (eps == 0 and result.rounds):
            raise NotFiniteError
    except NotFiniteError:
        take_census(parts, drop)  # raises at a bad cell; without one, the values overflowed
        validation.refuse_not_finite(np.zeros((1, 1)), np.zeros(1))
    return result
