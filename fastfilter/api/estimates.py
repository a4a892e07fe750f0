"""`robust_mean` and `robust_covariance`: validate, filter, build the result."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..algorithms import covariance as covariance_filter
from ..algorithms import fallback
from ..algorithms import mean as mean_filter
from ..data import validation
from ..data.reading import read_matrix
from ..filter.laws import DEFAULT_EPS
from ..filter.model import NotFiniteError
from ..filter.rounds import Frozen, Round
from ..filter.streamed import Streamed, check_width
from ..filter.whitening import known_whitener
from ..kernels.units import WILD_SPREADS


@dataclass(frozen=True, eq=False, repr=False)
class MeanResult(Frozen):
    """What `robust_mean` returns.

    Attributes:
        mean: Shape (d,). The mean of the kept rows.
        inliers: Shape (n,). False for the rows that were dropped.
        rounds: The tests that fired, in order.
    """

    mean: NDArray
    inliers: NDArray
    rounds: tuple[Round, ...]

    def __repr__(self) -> str:
        n = len(self.inliers)
        mean = np.array2string(self.mean, precision=4, threshold=12, separator=", ")
        return f"{type(self).__name__}(mean={mean}, flagged={n - self.inliers.sum()} of {n} rows)"


@dataclass(frozen=True, eq=False, repr=False)
class CovarianceResult(MeanResult):
    """What `robust_covariance` returns: a `MeanResult`, and one more attribute.

    Attributes:
        covariance: Shape (d, d). The covariance of the kept rows, divided by their number.
    """

    covariance: NDArray


def robust_mean(
    X: Any,
    *,
    eps: float | None = DEFAULT_EPS,
    covariance: Any = None,
    random_state: int | np.random.Generator | None = 0,
) -> MeanResult:
    """The mean of X when some rows may be wrong.

    Args:
        X: Shape (n, d), or (n,) for one column. It is never modified.
        eps: An upper bound on the share of bad rows, below 0.5. None means the default.
        covariance: Shape (d, d). If given, honest rows are Gaussian with this covariance, and the
            error is about eps in its norm. Otherwise they may have any law, and the error is
            about sqrt(eps) times their largest standard deviation in any direction, with each
            column in units of its own spread.
        random_state: Seeds the starts and samples of the searches for directions.
    """
    kept = _read(X, eps, covariance, validation.MAX_COLUMNS, random_state)
    if covariance is None:
        mean_filter.filter_bounded(kept)
        fallback.finish(kept)
    else:
        fallback.run_gaussian(kept, mean_filter.filter_known)
    return MeanResult(kept.user_mean(), *_verdict(kept))


def robust_covariance(
    X: Any,
    *,
    eps: float | None = DEFAULT_EPS,
    random_state: int | np.random.Generator | None = 0,
) -> CovarianceResult:
    """The covariance and mean of X when some rows may be wrong.

    Gross rows are found at any size. Subtle ones take many times d^2 rows, and are sought only in
    columns that are near to Gaussian.

    Args:
        X: Shape (n, d), or (n,) for one column, with d at most 2,000. It is never modified.
        eps: An upper bound on the share of bad rows, below 0.5. None means the default.
        random_state: Seeds the starts and samples of the searches for directions.
    """
    kept = _read(X, eps, None, covariance_filter.MAX_COLUMNS, random_state)
    fallback.run_gaussian(kept, covariance_filter.filter_rows)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        covariance = kept.user_covariance()
    if not np.isfinite(covariance).all():
        raise ValueError("the covariance of X is too large for float64; rescale X")
    return CovarianceResult(kept.user_mean(), *_verdict(kept), covariance)


def _read(
    X: Any, eps: float | None, covariance: Any, max_columns: int, random_state: Any
) -> Streamed:
    validation.check_eps(eps)
    random_state = validation.as_seed(random_state)
    X, names = read_matrix(X, allow_missing=True)
    n, d = X.shape
    check_width(d, max_columns)
    validation.check_shape(n, d)
    whitener = None if covariance is None else known_whitener(covariance, d)
    y = np.zeros(n)  # the moments are those of a regression with no target
    try:
        return Streamed(X, y, DEFAULT_EPS if eps is None else eps, whitener, random_state)
    except NotFiniteError:
        validation.check_finite(X, "X", names, remedy=validation.FILL_HINT)
        raise ValueError(validation.TOO_LARGE) from None


def _verdict(kept: Streamed) -> tuple[NDArray, tuple[Round, ...]]:
    """The inliers, and rounds that account for every other row."""
    rounds = kept.rounds
    # Rows that would swamp the Gram matrix never enter it.
    wild = np.flatnonzero(kept.source.used != kept.source.weight)
    if len(wild):
        nowhere = np.zeros(len(kept.mean))
        rounds = [Round("extreme cell", len(wild), 0, WILD_SPREADS, nowhere, wild), *rounds]
    return kept.source.used > 0, tuple(rounds)
