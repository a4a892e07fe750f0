"""`fit`, `fit_formula`, `fit_groups`, `fit_rolling` and `load`: read, solve, and wrap the fit."""

import os
from typing import Any

import numpy as np

from ..algorithms.choice import solve
from ..data.options import NO_PENALTY, Options
from ..data.table import Table, read_table
from ..data.validation import check_count, is_dask
from ..filter.model import NotFiniteError
from ..results.result import Result, result_of
from ..runtime.extras import require
from ..runtime.progress import reporting
lazy from ..data.chunked_table import read_chunked_formula, read_chunks
lazy from ..data.formula import read_formula
lazy from ..data.problems import Problems
lazy from ..data.terms import split_absorbed
lazy from ..data.windows import Windows
lazy from ..results import saving
lazy from ..results.group_result import GroupResult, fit_many


def fit(
    X: Any,
    y: Any,
    *,
    eps: float | None = None,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    weight_kind: str = "relative",
    cluster: Any = None,
    lags: int | None = None,
    absorb: Any = None,
    alpha: float | str = NO_PENALTY,
    l1: float | str = NO_PENALTY,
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
        sample_weight: Shape (n,) and at least 0, or the name of a column of X that holds them.
        weight_kind: "relative" for survey or precision weights, or "counts" for repeated rows.
        cluster: Labels, or the names of columns of X that hold them, in one way or two. Rows with
            the same label may share their errors.
        lags: For rows in time order: how far apart they may be and still share their errors.
        absorb: Labels, or the names of columns of X that hold them, of one or more factors. Each
            level gets its own intercept, and no dummies are built.
        alpha: The ridge penalty on the squared coefficients, as in scikit-learn's Ridge.
        l1: The penalty on their sizes, as in its Lasso. Either can be "auto", to be validated.
        method: "auto", or one of the paper's algorithms.
        covariance: What is known of the covariance of X, for the paper's algorithms.
        missing: "raise", or "drop" to leave out the rows that have a missing value.
        progress: Whether to show a progress bar.
        random_state: Seeds the sample that is searched when there are many rows.
    """
    options = Options(
        eps, fit_intercept, alpha, method, covariance, missing, random_state, weight_kind, lags, l1
    )
    return _fit(
        X,
        y,
        sample_weight,
        {} if cluster is absorb is None else _keys(cluster=cluster, absorb=absorb),
        options.checked(),
        progress,
    )


def fit_groups(X: Any, y: Any, groups: Any, **keywords: Any) -> GroupResult:
    """Fit one model for each group of rows, on every core. Each equals `fit` on its own rows.

    A group that is too small or degenerate gets a status, and does not stop the rest.

    Args:
        X, y, keywords: As for `fit`.
        groups: One hashable label a row, in any order; several columns of them; or the name, or a
            list of the names, of the columns of X that hold them. With `missing="drop"`, a row
            without a label is left out.
    """
    if groups is None:
        raise ValueError("groups must have one label for each row; got None")
    return _fit(X, y, *_request(groups=groups, **keywords))


def fit_rolling(X: Any, y: Any, window: int, step: int = 1, **keywords: Any) -> GroupResult:
    """Fit one model for each full window of rows, labelled by its last. None uses a later row.

    Args:
        X, y, keywords: As for `fit`, with the rows in time order; or else a formula and its data.
        window: The number of rows in each.
        step: The number of rows from one to the next.
    """
    if isinstance(X, str):
        check_count(window, "window", 1)
        return fit_formula(X, y, window=window, step=step, **keywords)  # type: ignore[return-value]
    weight, keys, options, progress = _request(**keywords)
    with reporting(progress):
        return _solve(read_table(_in_memory(X), y, weight, keys, options), options, (window, step))


def fit_formula(
    formula: str, data: Any, *, window: int | None = None, step: int = 1, **keywords: Any
) -> Result:
    """Fit a formula such as "price ~ area + C(zone)".

    Args:
        formula: In formulaic's grammar. Text and categorical columns are factors, and a name that
            is not an identifier goes in backticks. Factors to absorb follow a bar: "y ~ x | firm".
        data: A pandas, polars, Arrow or Dask frame, or a dict of columns.
        keywords: Those of `fit`. `fit_intercept=False` is the same as "- 1". With `groups`, the
            result is that of `fit_groups`.
        window, step: With these, it is that of `fit_rolling`.
    """
    if not isinstance(formula, str):
        raise TypeError(f'the formula comes first, as text such as "y ~ x"; got {type(formula)}')
    if window is None and step != 1:
        raise ValueError("step is the distance between windows, so it needs a window")
    weight, keys, options, progress = _request(**keywords)
    formula, factors = split_absorbed(formula)
    if factors and "absorb" in keys:
        raise ValueError("name the factors to absorb either after | or in absorb=, and not in both")
    keys |= {"absorb": tuple(factors)} if factors else {}
    if "absorb" in keys:  # the effects stand in for an intercept
        options = options._replace(fit_intercept=False)
    elif not options.fit_intercept:
        formula = f"{formula} - 1"
    with reporting(progress):
        read = read_chunked_formula if _is_chunked(data) else read_formula
        table = read(formula, data if window is None else _in_memory(data), weight, keys, options)
        schema = table.schema
        options = options._replace(
            fit_intercept=schema.fit_intercept, alpha=schema.alpha, l1=schema.l1
        )
        return _solve(table, options, None if window is None else (window, step))


def load(path: str | os.PathLike) -> Result | GroupResult:
    """Read a file that `save` wrote. Nothing in it is executed."""
    return saving.read(path)


def _keys(**given: Any) -> dict[str, Any]:
    return {role: labels for role, labels in given.items() if labels is not None}


def _request(
    sample_weight: Any = None,
    groups: Any = None,
    cluster: Any = None,
    absorb: Any = None,
    progress: bool = False,
    **options: Any,
) -> tuple[Any, dict[str, Any], Options, bool]:
    for name in options.keys() - Options._fields:
        raise TypeError(f"a fit has no keyword {name!r}")
    return (
        sample_weight,
        _keys(groups=groups, cluster=cluster, absorb=absorb),
        Options(**options).checked(),
        progress,
    )


def _in_memory(X: Any) -> Any:
    if is_dask(X):
        raise TypeError("window needs the rows in memory; call .compute() on the Dask data")
    return X


def _is_chunked(X: Any) -> bool:
    return is_dask(X) and bool(require("dask.array", "dask"))


def _fit(
    X: Any, y: Any, weight: Any, keys: dict[str, Any], options: Options, progress: bool
) -> Any:
    options = options._replace(fit_intercept=False) if "absorb" in keys else options
    read = read_chunks if _is_chunked(X) else read_table
    if not progress:
        return _solve(read(X, y, weight, keys, options), options)
    with reporting(progress):
        return _solve(read(X, y, weight, keys, options), options)


def _solve(table: Any, options: Options, windows: tuple[int, int] | None = None) -> Any:
    try:
        if isinstance(table, Table):
            table.check_some_left()
            if table.clusters or table.factors or options.lags is not None:
                table.check_request()
            if table.groups or table.y.ndim == 2 or windows:
                table.check_cells()  # while rows still have their numbers in the input
                return fit_many(Windows(table, *windows) if windows else Problems(table), options)
        return result_of(table, solve(table.rows(), options), options)
    except NotFiniteError:
        table.refuse_not_finite()
