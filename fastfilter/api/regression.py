"""`fit` and `load`."""

import os
from typing import Any

import numpy as np

from ..data import validation
from ..data.options import read_options
from ..data.reading import Inputs, read
from ..data.schema import Schema
from ..data.validation import library_of
from ..fits.single import fit_inputs
from ..results.evidence import AllFindings, Evidence
from ..results.result import Result
from ..runtime.extras import require
from ..runtime.progress import reporting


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
    options = read_options(eps, fit_intercept, alpha, method, covariance, missing, random_state)
    if library_of(X) in ("dask", "dask_expr"):
        require("dask.array", "dask")
        from ..fits.dask.fit import fit_chunks

        with reporting(progress):
            return fit_chunks(X, y, sample_weight, options)
    if _has_many_columns(y):
        from .groups import fit_targets

        return fit_targets(X, y, sample_weight, options, progress)  # type: ignore[return-value]
    # A formula has read its own input, and knows more about the columns than a frame would.
    given = X if isinstance(X, Inputs) else read(X, y, sample_weight, missing)
    with reporting(progress):
        return fit_inputs(given, options)


def load(path: str | os.PathLike) -> Result:
    """Read a file that `Result.save` wrote. Nothing in it is executed."""
    from ..results import saving

    def build(schema: Schema, findings: AllFindings, **public: Any) -> Result:
        return Result(**public, _schema=schema, _evidence=Evidence(findings))

    return saving.read(path, build)


def _has_many_columns(y: Any) -> bool:
    if not hasattr(y, "shape") and library_of(y) not in validation.FRAME_LIBRARIES:
        y = validation.as_numbers(y, "y", allow_missing=True)
    shape: tuple[int, ...] = getattr(y, "shape", ())
    return len(shape) == 2 and shape[1] > 1
