"""New rows, read the way that the fit's own rows were, and their fitted values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..inputs.reading import read_matrix
from ..inputs.schema import Schema
from ..inputs.validation import check_finite
from ..sources.memory import dense, row_blocks
from ..support.threads import parallel_map
from .inference import Inference, fitted_errors, interval


def read_rows(X: Any, schema: Schema, d: int) -> Any:
    allow_missing = schema.missing == "drop"
    if schema.recipe:
        from ..inputs.design import encode

        X = encode(schema.recipe, X, allow_missing)
    else:
        X = read_matrix(X, allow_missing, schema.names)[0]
    if X.shape[1] != d:
        raise ValueError(f"X has {X.shape[1]} columns but the fit has {d}")
    return X


def predict(X: Any, coef: NDArray, intercept: float, schema: Schema) -> NDArray:
    n, d = X.shape
    with np.errstate(invalid="ignore", over="ignore"):
        if X.dtype == np.float64 or n == 0:
            fitted = X @ coef
        else:  # matmul would convert all of X at once
            parts = parallel_map(lambda rows: dense(X[rows]) @ coef, row_blocks(n, d))
            fitted = np.concatenate(list(parts))
    fitted += intercept
    if not np.isfinite(fitted).all():
        check_finite(X, "X", schema.names, allow_missing=schema.missing == "drop")
    return fitted


def predict_interval(
    X: Any, fitted: NDArray, noise: float, law: Inference, fit_intercept: bool, level: float
) -> NDArray:
    """`noise` is the sd that a new row adds to the error of its fitted value."""
    parts = [fitted_errors(law, dense(X[rows]), fit_intercept) for rows in row_blocks(*X.shape)]
    error = np.hypot(np.concatenate([np.empty(0), *parts]), noise)
    freedom = law.spare if noise else float(np.median(law.freedom))
    return interval(fitted, error, freedom, level)
