"""Weighted least squares, for `eps=0` and for the designs that a Gram matrix cannot solve."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..data.rows import Piece, Rows
from ..filter.model import Model
from ..kernels.moments import ROUNDING

# Each pass after the first refines the solution by a factor of the jitter times the inflation.
# Past this inflation, one of them is not enough.
REFINED_TWICE = 1e4
# Past this variance inflation, refinement is too slow, and columns may be aliased.
ILL_CONDITIONED = 1e8
# Singular values below this share of the largest are rounding. NIST's full-rank Filip has 3e-10.
ALIASED = 2e-12


def fit_all_rows(model: Model, source: Rows) -> None:
    """Trust every row, however far out."""
    model.refit_source(source, afresh=True)
    for _ in range(1 + (model.facts["inflation"].max() > REFINED_TWICE)):
        model.refit_source(source)


def _standard_rows(units: NDArray, block: Piece) -> tuple[NDArray, NDArray]:
    """The cells of X in the rows that are in use, and those rows' weights."""
    X, used = block.X[0], block.used[0]
    if np.count_nonzero(used) < len(used):
        X, used = X.compress(use := used > 0, 0), used[use]
    rows = X - units["centre"][1:-1]
    rows *= units["inverse_spread"][1:-1]
    return rows, used


def _squares_along(units: NDArray, mean: NDArray, V: NDArray, block: Piece) -> NDArray:
    rows, used = _standard_rows(units, block)
    along = rows @ V - mean @ V
    return used @ (along * along)


def _triangle(units: NDArray, block: Piece) -> NDArray:
    (X, used), y = _standard_rows(units, block), block.y[0, block.used[0] > 0]
    rows = np.column_stack(
        [np.ones(len(y)), X, (y - units["centre"][-1]) * units["inverse_spread"][-1]]
    )
    return np.asarray(np.linalg.qr(rows * np.sqrt(used)[:, None], mode="r"))


def _merge_triangles(left: NDArray, right: NDArray) -> NDArray:
    return np.asarray(np.linalg.qr(np.vstack([left, right]), mode="r"))


def triangle(source: Rows, units: NDArray) -> NDArray:
    """R of the QR factors of one problem's weighted rows [1, x, y]."""
    return source.fold(partial(_triangle, units), _merge_triangles)


def _later_columns(null: NDArray) -> tuple[int, ...]:
    """For each null vector, the last column that the ones before it determine."""
    found: list[int] = []
    while len(live := (np.vecdot(null, null) > 1e-12).nonzero()[0]):
        found.append(int(live[-1]))
        last = null[found[-1]]
        null = null - (null @ last)[:, None] * (last / (last @ last))
    return tuple(sorted(found))


def solve_aliased(model: Model, g: int, source: Rows) -> tuple[int, ...]:
    """Make fit g exact though its Gram matrix is near singular, and return the aliased columns.

    Of all least-squares fits it keeps the shortest in standardised columns, which does not
    depend on their order. `source` holds that problem's rows.
    """
    if not (model.gram[g, 0, 0] > 0 and np.isfinite(model.gram[g]).all()):
        model.beta[g] = np.nan  # every row has overflowed, which the caller reports
        return ()
    units, beta = model.units[g], model.beta[g, :-1]
    gram = model.gram[g]  # only its lower triangle is read
    # Slopes are solved for alone, on columns that are centred if there is an intercept.
    mean = gram[1:, 0] / gram[0, 0] * model.fit_intercept
    scatter = gram[1:, 1:] - gram[0, 0] * mean * mean[:, None]
    scatter.flat[:: len(mean) + 1] += units["penalty"][1:-1]
    varies = scatter.diagonal() > 1e-13 * gram.diagonal()[1:]
    unit = np.sqrt(np.where(varies, scatter.diagonal(), np.inf))
    values, vectors = np.linalg.eigh(scatter / unit / unit[:, None])
    null = vectors[:, values <= values[-1] / ILL_CONDITIONED]
    slopes = null / unit[:, None]
    along = partial(_squares_along, units, mean, slopes)
    # Cells far from 0 carry rounding that is large beside their spread.
    offset = np.abs(units["centre"] * units["inverse_spread"])[1:-1] * np.sqrt(gram[0, 0]) / unit
    tolerance = ALIASED * np.sqrt(values[-1]) + ROUNDING * offset.max()
    level = beta[0] + mean @ beta[1:]
    if not units["penalty"][1:].any() and (source.fold(along, np.add) <= tolerance**2).all():
        solution = beta[1:] * np.where(varies, unit, 0.0)
        solution -= null @ (null.T @ solution)
        facts = model.facts[g]  # whose count of the terms carries the jitter's rounding
        spare = facts.rows - (len(solution) - null.shape[1] + model.fit_intercept)
        facts.noise *= np.sqrt(max(facts.rows - facts.terms, 1.0) / max(spare, 1.0))
    else:  # ill-conditioned rather than aliased: only QR has the digits
        R = triangle(source, units)
        if model.fit_intercept:
            mean, level, R = R[0, 1:-1] / R[0, 0], R[0, -1] / R[0, 0], R[1:]
        R = np.vstack([R, np.diag(np.sqrt(units["penalty"]))[1:]])
        left, singular, right = np.linalg.svd(R[:, 1:-1] / unit, full_matrices=False)
        live = singular > tolerance
        solution = right[live].T @ (left[:, live].T @ R[:, -1] / singular[live])
        null = right[~live].T
        miss = (R[:, -1] - R[:, 1:-1] @ (solution / unit))[: -len(units) + 1]
        spare = model.facts[g].rows - live.sum() - model.fit_intercept
        noise = np.linalg.norm(miss) / np.sqrt(max(spare, 1.0))
        model.facts[g].noise = noise * (noise > ROUNDING * (1 + np.abs(solution / unit).sum()))
    beta[1:] = solution / unit
    beta[0] = (level - mean @ beta[1:]) * model.fit_intercept
    return _later_columns(null)
