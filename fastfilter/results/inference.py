"""Standard errors, intervals and tests: a sandwich for a loss that caps and skips residuals."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.least_squares import ALIASED
from ..kernels.moments import ROUNDING
from .fitted import Fold, Line, Piece, Survey, add, centre_and_spread

# Rows within this share of the cutoff estimate the density there. Narrower is noisier, and wider
# reaches into the bulk of Gaussian noise.
WINDOW = 0.2
# Capping and skipping may take at most this share of the curvature in any direction. More is an
# accident of a few rows.
MAX_FLATTENING = 0.5
# A row with more leverage than this is fitted exactly, so its residual says nothing of its noise.
FULL_LEVERAGE = 0.99
# A combination of coefficients is determined if the null space holds less of it than this.
UNDETERMINED = 1e-6


class Inference(NamedTuple):
    """The sampling law of the fit, as that of its coefficients on `standard_rows`."""

    centre: NDArray  # (d,)
    spread: NDArray  # (d,)
    unit: float  # of y, so that variances neither overflow nor underflow
    root: NDArray  # (d + 1, rank): the covariance is unit^2 root root'
    null: NDArray  # (d + 1, k), orthonormal: the directions that the rows do not determine
    freedom: NDArray  # (d + 1,): the degrees of freedom of the intercept and of each slope
    spare: float  # rows kept, less coefficients
    r_squared: float
    weighting: str  # "none", "counts" or "relative"
    step: float  # from the fit to least squares with its weights, in standard errors past rounding


class WaldTest(NamedTuple):
    """An F test that several coefficients are all 0."""

    statistic: float
    p_value: float
    df: int
    df_denominator: float


def standard_rows(X: NDArray, centre: NDArray, spread: NDArray) -> NDArray:
    return np.column_stack([np.ones(len(X)), (X - centre) / spread])


def _contrasts(centre: NDArray, spread: NDArray) -> NDArray:
    """Rows that read the intercept, then spread * coef, off the standard coefficients."""
    contrasts = np.eye(len(centre) + 1)
    contrasts[0, 1:] = -centre / spread
    return contrasts


def _triangle(rows: NDArray) -> NDArray:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _stack(upper: NDArray, lower: NDArray) -> NDArray:
    return _triangle(np.vstack([upper, lower]))


def _whitener(
    fold: Fold, alpha: float, centre: NDArray, spread: NDArray, fit_intercept: bool, aliased: int
) -> tuple[NDArray, NDArray]:
    """W such that W W' inverts the penalised Gram matrix, and that matrix's null space.

    It comes from QR, because a Gram matrix has no digits left on ill-conditioned designs.
    """

    def triangle(piece: Piece) -> NDArray:
        X, used = piece.X, piece.used
        Z = standard_rows(X[used > 0], centre, spread) * np.sqrt(used[used > 0, None])
        Z[:, 0] *= fit_intercept
        return _triangle(Z)

    penalty = np.diag(np.sqrt(alpha) / np.append(np.inf, spread))
    R = _stack(penalty, fold(triangle, _stack))
    size = np.hypot.reduce(R, axis=0)
    size[size == 0] = 1.0
    _, singular, right = np.linalg.svd(R / size)
    rank = min(int((singular > ALIASED).sum()), len(centre) + fit_intercept - aliased)
    right = right.T / size[:, None]
    return right[:, :rank] / singular[:rank], np.linalg.qr(right[:, rank:])[0]


def infer(
    fold: Fold, line: Line, survey: Survey, fit_intercept: bool, aliased: int, filtered: bool
) -> Inference:
    """The sandwich of a fit. `filtered` says that rows were judged by their residuals."""
    centre, spread = centre_and_spread(fold, survey.total, survey.origin, fit_intercept)
    W, null = _whitener(fold, line.alpha, centre, spread, fit_intercept, aliased)
    rank, contrasts = W.shape[1], _contrasts(centre, spread)
    readers = (contrasts @ W).T
    readers /= np.abs(readers).max(0, initial=1e-300)
    counts, unit = survey.weighting != "relative", line.scale or 1.0
    cutoff, jump = survey.cutoff, survey.jump

    def flattening(piece: Piece, residuals: NDArray) -> NDArray:
        """The part of the Gram matrix that is not curvature of the loss.

        A capped row's pull does not grow as the fit moves, and a row at the cutoff leaves.
        """
        (X, _, weight, used), size = piece, np.abs(residuals)
        edge = (np.abs(size / cutoff - 1) < WINDOW) & ((used > 0) | (size > cutoff))
        lost = used * (used < weight) + edge * weight * jump / (2 * WINDOW)
        at = (filtered & (lost > 0)).nonzero()[0]
        Z = standard_rows(X[at], centre, spread) @ W
        # Rows that were cut for lying far out in X would not come back by crossing the cutoff.
        return (Z.T * (lost[at] * ((used[at] > 0) | ((Z * Z).sum(1) < FULL_LEVERAGE)))) @ Z

    def part(piece: Piece) -> tuple:
        use, residuals = piece.used > 0, line.residuals(piece)
        used, weight, r = piece.used[use], piece.weight[use], residuals[use]
        Z = standard_rows(piece.X[use], centre, spread) @ W
        copies = weight if counts else np.ones(len(r))
        each = used / copies
        leverage = each * (Z * Z).sum(1)
        variance = np.where(leverage < FULL_LEVERAGE, r * r / (1 - leverage), 1.0)
        scores = Z * (each * np.sqrt(copies * variance))[:, None]
        shares = (Z @ readers * each[:, None]) ** 2
        moments = copies @ shares, copies @ shares**2, copies @ (1 - leverage)
        y = (piece.y[use] - survey.origin_y * fit_intercept) / unit
        sums = np.array([weight.sum(), weight @ y, weight @ y**2, weight @ r**2, y.any()])
        return scores.T @ scores, flattening(piece, residuals), (used * r) @ Z, *moments, sums

    meat, flat, gradient, second, fourth, spare, sums = fold(part, add)
    lost, axes = np.linalg.eigh(flat)
    bread = (axes / (1 - lost.clip(0, MAX_FLATTENING))) @ axes.T
    values, vectors = np.linalg.eigh(meat)
    root = W @ bread @ (vectors * np.sqrt(values.clip(0))) * (line.scale > 0)
    if spare < 0.5:
        root, spare = np.full((len(W), max(rank, 1)), np.nan), 1.0
    # Satterthwaite's count of the rows that inform each coefficient. A rare level has few.
    freedom = (second**2 / fourth.clip(min=1e-300)).clip(1.0, max(spare, 1.0))
    gradient -= np.append(0.0, line.alpha / spread * (line.coef / unit)) @ W
    terms = abs(line.intercept) + (np.abs(centre) + spread) @ np.abs(line.coef)
    rounding = ROUNDING * terms / unit * np.sqrt(survey.total)
    step = float(np.linalg.norm(gradient) - rounding) if line.scale else 0.0
    r_squared, weighting = _r_squared(sums, fit_intercept, exact=not line.scale), survey.weighting
    return Inference(
        centre, spread, unit, root, null, freedom, float(spare), r_squared, weighting, step
    )


def _r_squared(sums: NDArray, centred: bool, exact: bool) -> float:
    """From weighted sums over the kept rows, with y measured from one of them if `centred`."""
    weight, y, squares, unexplained, varies = sums
    if not varies:
        return np.nan
    return 1.0 if exact else float(1 - unexplained / (squares - centred * y * (y / weight)))


def errors_along(law: Inference, rows: NDArray) -> NDArray:
    """The standard error of each combination of standard coefficients, or NaN if it has none."""
    errors = law.unit * np.linalg.norm(rows @ law.root, axis=1)
    free = np.linalg.norm(rows @ law.null, axis=1) > UNDETERMINED * np.linalg.norm(rows, axis=1)
    return np.where(free, np.nan, errors)


def standard_errors(law: Inference) -> NDArray:
    """Of the intercept, then of each slope."""
    return errors_along(law, _contrasts(law.centre, law.spread)) / np.append(1.0, law.spread)


def fitted_errors(law: Inference, X: NDArray, fit_intercept: bool) -> NDArray:
    rows = standard_rows(X, law.centre, law.spread)
    rows[:, 0] *= fit_intercept
    return errors_along(law, rows)


def interval(estimate: NDArray, error: NDArray, freedom: NDArray | float, level: float) -> NDArray:
    from scipy.special import stdtrit

    half = stdtrit(freedom, (1 + level) / 2) * error
    return np.column_stack([estimate - half, estimate + half])


def p_values(estimate: NDArray, error: NDArray, freedom: NDArray) -> NDArray:
    from scipy.special import stdtr

    with np.errstate(all="ignore"):
        return 2 * stdtr(freedom, -np.abs(estimate / error))


def wald_test(law: Inference, coef: NDArray, columns: list[int]) -> WaldTest:
    """Test whatever the rows determine of these slopes."""
    from scipy.special import fdtrc

    at = np.array(columns) + 1
    left, singular, _ = np.linalg.svd(law.null[at])
    tested = left[:, int((singular > UNDETERMINED).sum()) :].T
    count, root = len(tested), tested @ law.root[at]
    if not count:
        raise ValueError("these terms are aliased with other columns, so they cannot be tested")
    if not np.isfinite(root).all() or not root.any():
        raise ValueError("the fit is exact, so there is no noise to test these terms against")
    estimate = tested @ (coef * law.spread)[columns] / law.unit
    distance = (np.linalg.lstsq(root, estimate, rcond=ALIASED)[0] ** 2).sum()
    # Hotelling's correction for an estimated covariance, at the terms' mean degrees of freedom.
    freedom = float(min(len(at) / (1 / law.freedom[at]).sum(), law.spare))
    statistic = float(distance / count * freedom / (freedom + count - 1))
    return WaldTest(statistic, float(fdtrc(count, freedom, statistic)), count, freedom)
