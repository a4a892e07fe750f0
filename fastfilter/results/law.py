"""The sampling law of fitted coefficients: standard errors, intervals and tests."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy import special

from ..algorithms.least_squares import ALIASED

# A combination of coefficients is determined if the null space holds less of it than this.
UNDETERMINED = 1e-6
# About the square of the statistic at which a test at 5% rejects.
SQUARED_T = 5.0


class Law(NamedTuple):
    """Of the coefficients on [1, (x - centre) / spread], with a leading axis of models."""

    centre: NDArray  # (d,)
    spread: NDArray  # (d,)
    unit: NDArray  # of y, so that variances neither overflow nor underflow
    root: NDArray  # (d + 1, any): the covariance is unit^2 root root'
    null: NDArray  # (d + 1, any), orthonormal or 0: the directions that the rows do not determine
    freedom: NDArray  # (d + 1,): the degrees of freedom of the intercept and of each slope
    spare: NDArray  # rows kept, less coefficients
    r_squared: NDArray


class WaldTest(NamedTuple):
    """An F test of several linear constraints on the coefficients."""

    statistic: float
    p_value: float
    df: int
    df_denominator: float


def count_parts(once: NDArray, twice: NDArray, thrice: NDArray) -> NDArray:
    """The degrees of freedom of a sum of squared Gaussians, from the power sums of their variances.

    It is taken for some equal parts and a constant, and matched to a chi-square where a t test
    rejects. Satterthwaite's match of two moments gives too few if one part stands out.
    """
    part = np.maximum(np.fmin(thrice / twice / once, 1.0), 1e-9)
    share = np.maximum(np.fmin(twice / once / once / part, 1.0), 0.0)
    return 1 / np.exp(np.interp(np.log(share * _shortfall(part)), *_log_table()))


@cache
def _log_table() -> tuple[NDArray, NDArray]:
    parts = np.geomspace(1e-12, 1.0, 400)
    return np.log(_shortfall(parts)), np.log(parts)


def _shortfall(part: NDArray) -> NDArray:
    """Of minus the log of the Laplace transform of equal parts, from a constant's."""
    x = SQUARED_T * part
    return np.where(x < 1e-4, x / 2, 1 - np.log1p(x) / x)


def _standard(law: Law, combinations: NDArray) -> NDArray:
    """Combinations of the intercept and the slopes, as ones of the standard coefficients."""
    level = np.broadcast_to(combinations[..., :1], (len(law.unit), combinations.shape[-2], 1))
    slopes = (combinations[..., 1:] - level * law.centre[:, None]) / law.spread[:, None]
    return np.concatenate([level, slopes], axis=-1)


def _length(lines: NDArray) -> NDArray:
    return np.sqrt(np.vecdot(lines, lines))


def errors_of(law: Law, combinations: NDArray) -> NDArray:
    """Shape (models, combinations). NaN for one that the rows do not determine."""
    rows = _standard(law, combinations)
    size = np.abs(rows).max(-1).clip(min=1e-300)
    rows /= size[..., None]
    free = _length(rows @ law.null) > UNDETERMINED * _length(rows)
    return np.where(free, np.nan, law.unit[:, None] * size * _length(rows @ law.root))


def slope_errors(law: Law) -> NDArray:
    slopes = _length(law.root[:, 1:]) * (law.unit[:, None] / law.spread)
    slopes[_length(law.null[:, 1:]) > UNDETERMINED] = np.nan
    return slopes


def standard_errors(law: Law) -> NDArray:
    """Of the intercept, then of each slope."""
    return np.hstack([errors_of(law, np.eye(1, law.root.shape[1])), slope_errors(law)])


def covariance(law: Law) -> NDArray:
    """Of the slopes."""
    root = law.root[:, 1:] * (law.unit[:, None] / law.spread)[..., None]
    root[np.isnan(slope_errors(law))] = np.nan
    return root @ root.mT


def freedom_of(law: Law, combinations: NDArray) -> NDArray:
    """Each coefficient's own, averaged by its part in each combination."""
    parts = np.abs(combinations) * np.nan_to_num(standard_errors(law), nan=1e-150)[:, None]
    parts = (parts / parts.max(-1, keepdims=True).clip(min=1e-300)) ** 2 + 1e-300
    return parts.sum(-1) / np.matvec(parts, 1 / law.freedom)


def half_width(error: NDArray, freedom: NDArray | float, level: float) -> NDArray:
    return special.stdtrit(freedom, (1 + level) / 2) * error


def p_values(estimate: NDArray, error: NDArray, freedom: NDArray) -> NDArray:
    with np.errstate(all="ignore"):
        return 2 * special.stdtr(freedom, -np.abs(estimate / error))


def tidy(estimate: NDArray, error: NDArray, freedom: NDArray, level: float) -> dict[str, NDArray]:
    half = half_width(error, freedom, level)
    with np.errstate(all="ignore"):
        statistic = estimate / error
    return {
        "estimate": estimate,
        "std_error": error,
        "statistic": statistic,
        "p_value": p_values(estimate, error, freedom),
        "conf_low": estimate - half,
        "conf_high": estimate + half,
    }


def wald_test(law: Law, combinations: NDArray, departures: NDArray) -> WaldTest:
    """Test whatever the rows determine of these combinations, in a lone model."""
    rows = _standard(law, combinations)[0]
    size = np.abs(rows).max(1).clip(min=1e-300)
    left, singular, axes = np.linalg.svd(rows / size[:, None], full_matrices=False)
    live = singular > ALIASED * singular[0]
    along = departures / size @ left[:, live]
    if not np.allclose(left[:, live] @ along, departures / size, 0, 1e-6 * np.abs(along).max()):
        raise ValueError("these constraints contradict each other")
    departures, axes = along / singular[live], axes[live]
    left, singular, _ = np.linalg.svd(axes @ law.null[0])
    tested = left[:, int((singular > UNDETERMINED).sum()) :].T
    count, root = len(tested), tested @ axes @ law.root[0]
    if not count:
        raise ValueError("these terms are aliased with other columns, so they cannot be tested")
    if not np.isfinite(root).all() or not root.any():
        raise ValueError("the fit leaves no noise to test these terms against")
    whitened, _, rank, _ = np.linalg.lstsq(root, tested @ departures / law.unit[0], rcond=1e-7)
    if rank < count:
        raise ValueError(f"the rows or clusters can test only {rank} of these {count} at once")
    # Hotelling's correction for an estimated covariance, at the terms' mean degrees of freedom.
    freedom = float(min(1 / np.mean(1 / freedom_of(law, combinations)), law.spare[0]))
    statistic = float(whitened @ whitened / count * freedom / (freedom + count - 1))
    return WaldTest(statistic, float(special.fdtrc(count, freedom, statistic)), count, freedom)
