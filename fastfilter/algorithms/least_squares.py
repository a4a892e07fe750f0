"""Weighted least squares, for `eps=0` and for the designs that a Gram matrix cannot solve."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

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
    model.refit_source(source)
    refine(model, source)


def refine(model: Model, source: Rows) -> None:
    if model.facts["inflation"].max() > REFINED_TWICE:
        model.refit_source(source)


def _triangle(units: NDArray, block: Piece) -> NDArray:
    X, y, used = (each[block.used > 0] for each in (block.X, block.y, block.used))
    rows = (np.column_stack([np.ones(len(y)), X, y]) - units["centre"]) * units["inverse_spread"]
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


def _null_space(scatter: NDArray, floor: float) -> NDArray:
    """An orthonormal basis, by Cholesky's method with pivots. It reads the lower triangle."""
    L, order, rank, _ = lapack.dpstrf(scatter, floor, lower=True)
    null = np.eye(len(L), len(L) - rank, -rank)
    if 0 < rank < len(L):
        null[:rank] = lapack.dtrtrs(L[:rank, :rank], -L[rank:, :rank].T, lower=True, trans=1)[0]
    return lapack.dorgqr(*lapack.dgeqrf(null[order.argsort()])[:2])[0] if null.size else null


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
    scatter /= unit * unit[:, None]
    null = _null_space(scatter, len(unit) / ILL_CONDITIONED)
    # If the rows are 0 along an arbitrary mix of its vectors, they are along each.
    form = np.zeros(len(units))
    form[1:-1] = null @ np.cos(np.arange(null.shape[1])) / unit
    form[0] = -mean @ form[1:-1]
    # Cells far from 0 carry rounding that is large beside their spread.
    offset = np.abs(units["centre"] * units["inverse_spread"])[1:-1] * np.sqrt(gram[0, 0]) / unit
    tolerance = ALIASED * np.sqrt(len(unit)) + ROUNDING * offset.max()
    level = beta[0] + mean @ beta[1:]
    may_be_aliased = null.size and not units["penalty"][1:].any()
    if may_be_aliased and model.squares_along(g, form, source) <= tolerance**2 * null.shape[1]:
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
