"""The paper's basic algorithm, for a known covariance.

With whitened rows z, E[y z] = beta, so filter the mean of y z. Its tails are exponential, and its
covariance depends on the answer: Var(y) I + beta beta'. The error is in the scale of y, so it
grows with beta. The filters of y and of x come first, and make their means and scales robust.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..filter import laws
from ..filter.complete import run_method
from ..filter.loop import Suspicion
from ..filter.pruning import distance, gaussian_tail
from ..filter.streamed import Streamed
from . import mean

# Along beta, y z is a square, whose variance is three times as noisy as a product's.
EDGE_SD = 3 * laws.EDGE_SD


def _mean_of_yz(kept: Streamed) -> NDArray:
    """By the normal equations, Cov(x, y) is Cov(x) times the least-squares slopes."""
    return kept.whitener.T @ (kept.scatter @ kept.model.beta[0, 1:-1])


def target(kept: Streamed) -> Suspicion:
    return gaussian_tail("y", kept.targets(), kept.model.facts[0].floor, len(kept))


def y_times_x(kept: Streamed) -> Suspicion | None:
    y = kept.targets()
    y -= y.mean()
    scale = y.std()
    if scale <= kept.model.facts[0].floor:
        return None  # y is constant
    y /= scale
    beta = _mean_of_yz(kept) / scale
    # The covariance of y z, less the part that beta explains, should be I.
    excess = kept.moment(y * y)[1:, 1:] - 2 * np.outer(beta, beta)
    value, v = kept.top_direction(excess)
    limit = laws.edge(len(kept), kept.rank, y * y, EDGE_SD)
    if value <= limit:
        return None
    scores = y * kept.project(v) / math.sqrt(limit)
    null = laws.product(float(np.clip(beta @ v, -1.0, 1.0)))
    return Suspicion("y times x", scores, null, kept.user_direction(v), (value, limit))


PROPOSALS = (target, distance, mean.variance, y_times_x)


def filter_rows(kept: Streamed) -> None:
    run_method(kept, PROPOSALS)


def estimate(kept: Streamed, fit_intercept: bool) -> None:
    """Replace the model's least-squares fit by the mean of y z."""
    beta = kept.model.beta[0]
    level = beta[0] + kept.mean @ beta[1:-1]
    slopes = _mean_of_yz(kept)
    if not fit_intercept:  # moments about 0: solve (I + m m') b = Cov(z, y) + m mean(y)
        m = kept.whitener.T @ (kept.user_mean() * kept.inverse_spread)
        slopes += m * (level + kept.units[-1].centre * kept.units[-1].inverse_spread)
        slopes -= m * (m @ slopes) / (1 + m @ m)
    beta[1:-1] = kept.whitener @ slopes
    beta[0] = level - kept.mean @ beta[1:-1]
