"""The paper's main algorithm, for a known covariance.

Fit least squares, and take the residuals r and their robust scale. Filter x against the known
covariance. Filter r. Then filter r x, whose sample mean is 0, leaving rows with a large |r| out of
its covariance. If any filter drops rows, refit and start again. If none does, least squares is the
answer, and its error does not depend on the size of beta. For the intercept, x leads with a 1.

Ours: last, where r given x is not Gaussian, trim to the central line.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..filter import laws, pursuit
from ..filter.balance import Gap
from ..filter.centre import LEVEL, MEAN, NOISE, SD, SLOPE, central_gaussian
from ..filter.complete import run_method
from ..filter.loop import Suspicion
from ..filter.pruning import distance, gaussian_tail
from ..filter.streamed import Streamed
from . import mean

# A residual is large this many scales past sqrt(2 log(1/eps)). The margin leaves out under
# eps / 50 of the honest rows, so a group cannot hide among them from the filter of r.
LARGE_MARGIN = 1.0
# Gross residuals are judged in at least this share of the sd of all of them. Rows that make up
# most of the variance are still cut, and the rows of a group whose fit they dragged are not.
LEAST_SCALE = 1 / 3


def residual(kept: Streamed) -> Suspicion:
    floor, freedom = kept.model.facts[0].floor, len(kept) - round(kept.model.facts[0].terms)
    return gaussian_tail("residual", kept.residuals(), floor, freedom)


def gross_residual(kept: Streamed) -> Suspicion:
    """Gross rows drag the fit of a small group, whose honest rows a Gaussian null would cut too."""
    deviations = laws.centred(kept.residuals())
    robust = math.sqrt(laws.robust_variance(deviations, kept.eps))
    scale = max(robust, LEAST_SCALE * deviations.std(), kept.model.facts[0].floor)
    return Suspicion("residual", deviations / scale, laws.chebyshev())


def residual_times_x(kept: Streamed) -> Suspicion | None:
    r = kept.residuals()
    scale = laws.robust_scale(laws.centred(r))
    if scale <= kept.model.facts[0].floor:
        return None  # the fit is exact
    r = r / scale
    large = math.sqrt(2 * math.log(1 / kept.eps)) + LARGE_MARGIN
    weight = np.where(np.abs(r) < large, r * r, 0.0)
    if not weight.any():
        return None
    weight /= weight.mean()
    value, v = kept.top_direction(kept.moment(weight))
    limit = laws.edge(len(kept), len(v), weight)
    if value <= limit:
        return None
    level, slopes = v[0], v[1:]
    scores = r * (level + kept.project(slopes)) / math.sqrt(limit)
    null, direction = laws.shifted_product(level), kept.user_direction(slopes)
    return Suspicion("residual times x", scores, null, direction, (value, limit))


def gaps(kept: Streamed) -> list[Gap]:
    """In the plane of r and each t = z.v, least squares has a level and a slope of 0."""
    r = kept.residuals()
    scale = math.sqrt(r @ r / len(r))
    if scale <= kept.model.facts[0].floor:
        return []  # the fit is exact
    if not len(directions := pursuit.directions(kept, r / scale)):
        return []
    r = kept.linear(-kept.model.beta[0] / scale, cut_too=True)

    def line(v: NDArray) -> tuple[NDArray, float, float]:
        t = kept.project(v, cut_too=True)
        theta = central_gaussian(np.array([t, r]), kept.eps, [LEVEL, SLOPE], [MEAN, SD, NOISE])
        return (t, 0.0, 0.0) if theta is None else (t, theta[LEVEL], theta[SLOPE])

    v = directions[0]
    # The errors of several planes would add up, so they only choose the plane of the move.
    if len(directions) > 1 and (move := np.array([line(u)[2] for u in directions])).any():
        v = move @ directions / np.linalg.norm(move)
    t, level, slope = line(v)
    errors = r - level - slope * t
    return [Gap(np.array([errors, errors * t])[:, kept.index], kept.user_direction(v))]


def filter_rows(kept: Streamed) -> None:
    run_method(kept, PROPOSALS, gaps)


# x goes first: a far group that has dragged the fit onto itself makes honest residuals look large.
PROPOSALS = (distance, mean.variance, residual, residual_times_x)
# These assume nothing of x.
FOR_ANY_X = (gross_residual, residual)
