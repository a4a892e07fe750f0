"""New rows, read the way that the fit's own rows were, and their fitted values."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import records
from ..data.memory import dense, readable, row_blocks
from ..data.reading import read_matrix
from ..data.schema import Schema
from ..data.validation import check_finite, library_of
from ..runtime.threads import parallel_map
from .inference import Inference, fitted_errors, interval


def read_rows(X: Any, schema: Schema, d: int) -> Any:
    """A matrix of d columns. One number is one row, and so are d numbers if d is not 1."""
    allow_missing = schema.missing == "drop"
    if schema.recipe:
        from ..data.design import encode

        X = records.unpack_row(X, [each.name for each in schema.variables])
        rows = encode(schema.recipe, X, allow_missing)
    else:
        if type(X) is not np.ndarray:
            X = [X] if isinstance(X, Real) else records.unpack_row(X, schema.names or ())
        rows = read_matrix(X, allow_missing, schema.names)[0]
        if d > 1 and rows.shape == (d, 1) and np.ndim(X) == 1:
            rows = dense(rows).T
    if rows.shape[1] != d:
        raise ValueError(f"X has {rows.shape[1]} columns but the fit has {d}")
    return rows


def predict(X: Any, coef: NDArray, intercept: float, schema: Schema) -> NDArray:
    n, d = X.shape
    with np.errstate(invalid="ignore", over="ignore"):
        if getattr(X, "dtype", None) == np.float64 or n == 0:
            fitted = X @ coef
        else:  # matmul would convert all of X at once
            parts = parallel_map(lambda rows: readable(X[rows]) @ coef, row_blocks(n, d))
            fitted = np.concatenate(list(parts))
    fitted += intercept
    if not np.isfinite(fitted).all():
        check_finite(X, "X", schema.names, allow_missing=schema.missing == "drop")
    return fitted


def _predict_chunk(X: Any, coef: NDArray, intercept: float, schema: Schema) -> Any:
    fitted = predict(read_rows(X, schema, len(coef)), coef, intercept, schema)
    if library_of(X) != "pandas":
        return fitted
    import pandas as pd

    return pd.Series(fitted, X.index, name=schema.target)


def predict_lazily(X: Any, coef: NDArray, intercept: float, schema: Schema) -> Any:
    """A Dask array for a Dask array, and a series for a frame. Wrong columns are refused now."""
    chunk = partial(_predict_chunk, coef=coef, intercept=intercept, schema=schema)
    if hasattr(X, "map_partitions"):
        from dask.dataframe.utils import make_meta

        return X.map_partitions(chunk, meta=chunk(make_meta(X)))
    X = (X if X.ndim == 2 else X[:, None]).rechunk({1: -1})
    chunk(np.empty((0, X.shape[1])))
    return X.map_blocks(chunk, drop_axis=1, meta=np.empty(0))


def predict_interval(
    X: Any, fitted: NDArray, noise: float, law: Inference, fit_intercept: bool, level: float
) -> NDArray:
    """`noise` is the sd that a new row adds to the error of its fitted value."""
    parts = [fitted_errors(law, dense(X[rows]), fit_intercept) for rows in row_blocks(*X.shape)]
    error = np.hypot(np.concatenate([np.empty(0), *parts]), noise)
    freedom = law.spare if noise else float(np.median(law.freedom))
    return interval(fitted, error, freedom, level)
