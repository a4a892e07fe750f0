"""New rows, read the way that the fit's own rows were, and their fitted values."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy from dask.dataframe.utils import make_meta

from ..data import labels, records
from ..data.labels import NO_GROUP
from ..data.layouts import dense, readable
from ..data.memory import row_blocks
from ..data.reading import in_memory, origin, read_matrix
from ..data.schema import Schema
from ..data.validation import check_choice, check_finite, library_of
from ..runtime.threads import parallel_map
from .law import Law, errors_of, half_width
from .noise import Noise
lazy from ..data import design


def refuses(unseen: str) -> bool:
    check_choice(unseen, "unseen", ("raise", "nan"))
    return unseen == "raise"


def as_rows(X: Any, schema: Schema) -> Any:
    """One number is one row, and so is a row of a frame."""
    if type(X) is np.ndarray:
        return X
    names = [each.name for each in schema.variables] if schema.recipe else schema.names or ()
    return (
        [X]
        if isinstance(X, Real)
        else records.unpack_row(in_memory(X), [*names, *schema.groups, *schema.absorbed])
    )


def read_rows(X: Any, schema: Schema, d: int, unseen: str, models: NDArray | int = 0) -> Any:
    """A matrix of d columns, or of one row if X is d numbers. Rows that may be unfit are NaN."""
    X, allow_missing, refuse = as_rows(X, schema), schema.missing == "drop", refuses(unseen)
    if schema.recipe:
        return design.encode(schema.recipe, X, allow_missing, refuse, models)
    rows = read_matrix(X, allow_missing, schema.names)[0]
    if d > 1 and rows.shape == (d, 1) and np.ndim(X) == 1:
        rows = dense(rows).T
    if rows.shape[1] != d:
        raise ValueError(f"X has {rows.shape[1]} columns but the fit has {d}")
    return rows


def check_rows(X: Any, schema: Schema) -> None:
    if not schema.recipe:
        check_finite(X, "X", schema.names, allow_missing=schema.missing == "drop")


def read_grouped(
    X: Any, groups: Any, known: NDArray, fitted: NDArray, schema: Schema, d: int, unseen: str
) -> tuple[Any, NDArray]:
    """The rows, and the place of each one's group among the `known`, or NO_GROUP."""
    X, groups = as_rows(X, schema), in_memory(groups)
    single = isinstance(groups, str | bytes | tuple) or not hasattr(groups, "__len__")
    single = single and groups is not None and not labels.names_columns(X, groups)
    keys = () if single else schema.groups if groups is None else labels.key_columns(X, groups)
    groups = labels.pick(X, keys, "groups") if keys else groups
    origin(X=X, groups=groups)
    rows = None if schema.recipe else read_rows(X, schema, d, unseen)
    n = design.count_rows(X) if rows is None else rows.shape[0]
    given = np.fromiter([groups], object) if single else groups
    (coded,) = labels.read_labels(given, 1 if single else n, "groups", schema.missing == "drop")
    models = labels.locate(coded, known)
    if schema.missing != "drop":  # then a group with no rows had no weight, and counts as unseen
        models[~fitted[models]] = NO_GROUP
    if refuses(unseen):
        labels.refuse_unseen(coded, models, "is in group")
    models = np.broadcast_to(models, n)
    return read_rows(X, schema, d, unseen, models) if rows is None else rows, models


def predict_grouped(X: Any, coef: NDArray, intercept: NDArray, models: NDArray) -> NDArray:
    fitted = np.where(models == NO_GROUP, np.nan, intercept[models])
    for rows in row_blocks(*X.shape):
        fitted[rows] += np.vecdot(dense(X[rows]), coef[models[rows]])
    return fitted


def predict(X: Any, coef: NDArray, intercept: Any, schema: Schema) -> NDArray:
    """`coef` has shape (d,), or (d, targets)."""
    n, d = X.shape
    with np.errstate(invalid="ignore", over="ignore"):
        if getattr(X, "dtype", None) == np.float64 or n == 0:
            fitted = X @ coef
        else:  # matmul would convert all of X at once
            parts = parallel_map(lambda rows: readable(X[rows]) @ coef, row_blocks(n, d))
            fitted = np.concatenate(list(parts))
    fitted += intercept
    if not np.isfinite(fitted).all():
        check_rows(X, schema)
    return fitted


def _predict_chunk(predict: Callable[[Any], NDArray], target: str, X: Any) -> Any:
    return pd.Series(predict(X), X.index, name=target) if library_of(X) == "pandas" else predict(X)


def predict_lazily(X: Any, predict: Callable[[Any], NDArray], target: str) -> Any:
    """A Dask array for a Dask array, and a series for a frame. Wrong columns are refused now."""
    chunk = partial(_predict_chunk, predict, target)
    if hasattr(X, "map_partitions"):
        return X.map_partitions(chunk, meta=chunk(make_meta(X)))
    X = (X if X.ndim == 2 else X[:, None]).rechunk({1: -1})
    chunk(np.empty((0, X.shape[1])))
    return X.map_blocks(chunk, drop_axis=1, meta=np.empty(0))


def predict_interval(
    X: Any, fitted: NDArray, noise: Noise | None, law: Law, fit_intercept: bool, level: float
) -> NDArray:
    """`noise` is what a new row adds to the error of its fitted value."""
    error = np.empty(len(fitted))
    for rows in row_blocks(*X.shape):
        cells = dense(X[rows])
        error[rows] = errors_of(law, np.column_stack([np.full(len(cells), fit_intercept), cells]))
    if noise is None or not noise.sizes.any():
        below = above = half_width(error, float(np.median(law.freedom)), level)
    else:
        below, above = half_width(np.hypot(error, noise.sides(fitted, level)), law.spare, level)
    return np.column_stack([fitted - below, fitted + above])
