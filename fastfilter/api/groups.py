"""`fit_groups` and `fit_targets`: validate once, run many fits, build one result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import grouping, validation
from ..data.options import Options, read_options
from ..data.reading import complete_rows, empty_columns, origin, read_matrix, read_vector
from ..data.schema import Schema
from ..data.validation import FRAME_LIBRARIES, library_of
from ..data.views import Columns
from ..fits.many.batches import STATUSES, fit_all
from ..fits.many.problems import Problems
from ..fits.many.result import GroupResult
from ..runtime.progress import reporting


def fit_groups(
    X: Any,
    y: Any,
    groups: Any,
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
) -> GroupResult:
    """Fit one model for each group of rows, on every core. Each equals `fit` on its own rows.

    A group that is too small or degenerate gets a status, and does not stop the rest.

    Args:
        X: Shape (n, d), as for `fit`, which also explains the keywords.
        y: Shape (n,).
        groups: One hashable label a row, in any order; several columns of them; or the name, or a
            list of the names, of the columns of X that hold them. With `missing="drop"`, a row
            without a label is left out.
    """
    options = read_options(eps, fit_intercept, alpha, method, covariance, missing, random_state)
    _refuse_dask(X=X, y=y, groups=groups, sample_weight=sample_weight)
    keys, others = grouping.key_columns(X, groups), None
    if keys:
        groups, others = grouping.split_off(X, keys)
    library, index = origin(X=X, y=y, groups=groups, sample_weight=sample_weight)
    X, names = read_matrix(X, missing == "drop", others)
    validation.check_shape(*X.shape)
    X = np.asarray(X) if isinstance(X, Columns) else X  # groups pick their rows one by one
    y, target = read_vector(y, "y", X.shape[0], missing == "drop")
    labels, codes = grouping.encode(grouping.read_labels(groups, len(y)), missing == "drop")
    validation.check_some_complete(codes != grouping.NO_GROUP)
    members, schema = grouping.members(codes, len(labels)), Schema(names, target, library)
    problems = _problems(X, y, sample_weight, members, (target,), schema, index, options)
    return _solve(problems, labels, progress, keys)


def fit_targets(
    X: Any, Y: Any, sample_weight: Any, options: Options, progress: bool
) -> GroupResult:
    """What `fit` does with a 2-D y. X is read and checked once."""
    drop = options.missing == "drop"
    _refuse_dask(X=X, y=Y, sample_weight=sample_weight)
    library, index = origin(X=X, y=Y, sample_weight=sample_weight)
    X, names = read_matrix(X, drop)
    validation.check_shape(*X.shape)
    if library_of(Y) in FRAME_LIBRARIES:
        from ..data import frames

        Y, targets = frames.to_matrix(Y, "y")
        Y = np.asarray(Y)
    else:
        Y, targets = (
            validation.as_numbers(Y.toarray() if hasattr(Y, "tocsr") else Y, "y", drop),
            None,
        )
    if len(Y) != X.shape[0]:
        raise ValueError(f"X has {X.shape[0]} rows but y has {len(Y)}")
    labels = np.array(targets) if targets else np.arange(Y.shape[1])
    titles = targets or tuple(f"y{j}" for j in labels)
    schema = Schema(names, library=library)
    validation.check_finite(Y, "y", targets, allow_missing=drop)
    problems = _problems(X, Y, sample_weight, None, titles, schema, index, options)
    return _solve(problems, labels, progress)


def _refuse_dask(**inputs: Any) -> None:
    for name, values in inputs.items():
        if validation.is_dask(values):
            raise TypeError(f"many fits need their rows in memory; call .compute() on {name}")


def _problems(
    X: Any,
    y: NDArray,
    weight: Any,
    members: list[NDArray] | None,
    targets: tuple[str, ...],
    schema: Schema,
    index: Any,
    options: Options,
) -> Problems:
    """Bad cells are found here, while rows still have their numbers in the input."""
    n, drop = len(y), options.missing == "drop"
    cells = {"X": X, "y": y}
    if weight is not None:
        weight = cells["sample_weight"] = read_vector(weight, "sample_weight", n, drop)[0]
        validation.check_not_negative(weight)
    Y = y.reshape(n, -1)
    complete = ~np.isnan(Y) if drop else None
    for name, values in cells.items():
        names = schema.names if name == "X" else None
        if complete is None or name == "y":
            validation.check_finite(values, name, names, allow_missing=drop)
        else:
            complete &= complete_rows(values, name, names)[:, None]
    if complete is not None:
        validation.check_some_complete(complete.any(1), empty_columns(X, y, weight, schema))
    if weight is not None:
        validation.as_weights(np.nan_to_num(weight), n)  # refuses weights that are all zero
    seed = options.random_state
    if not isinstance(seed, int | np.integer):  # indexing must draw the same sample again
        options = options._replace(random_state=int(np.random.default_rng(seed).integers(1 << 63)))
    schema = schema._replace(
        fit_intercept=options.fit_intercept,
        alpha=options.alpha,
        missing=options.missing,
    )
    return Problems(X, Y, weight, complete, members, targets, schema, index, options)


def _solve(
    problems: Problems, labels: NDArray, progress: bool, keys: list[str] | None = None
) -> GroupResult:
    with reporting(progress):
        fits = fit_all(problems)
    inliers = fits.inliers if problems.members is None else fits.inliers[:, 0]
    estimates = fits.coef, fits.intercept, fits.scale
    counts = fits.sizes, fits.flagged, fits.rival
    return GroupResult(labels, *estimates, inliers, STATUSES[fits.status], *counts, problems, keys)
