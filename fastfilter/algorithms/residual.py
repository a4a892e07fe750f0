"""The paper's main algorithm, for a known covariance.

Fit least squares, and take the residuals r and their robust scale. Filter x against the known
covariance. Filter r. Then filter r x, whose sample mean is 0, leaving rows with a large |r| out of
its covariance. If any filter drops rows, refit and start again. If none does, least squares is the
answer, and its error does not depend on the size of beta. For the intercept, x leads with a 1.

Ours: last, where the signs of r and x agree too often, trim until the slope is the median slope.
"""

import math

import numpy as np

from ..kernels.moments import FLOOR
from ..steps import laws, pursuit
from ..steps.balance import Gap, median_gap
from ..steps.kept import Kept
from ..steps.loop import Suspicion
from ..steps.pruning import distance, gaussian_tail
from . import mean

# A residual is large this many scales past sqrt(2 log(1/eps)). The margin leaves out under
# eps / 50 of the honest rows, so a group cannot hide among them from the filter of r.
LARGE_MARGIN = 1.0


def residual(kept: Kept) -> Suspicion:
    floor, freedom = kept.model.fit[0, FLOOR], len(kept) - kept.rank - 1
    return gaussian_tail("residual", kept.residuals(), floor, freedom)


def residual_times_x(kept: Kept) -> Suspicion | None:
    r = kept.residuals()
    scale = laws.robust_scale(laws.centred(r))
    if scale <= kept.model.fit[0, FLOOR]:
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
    scores = laws.centred(r * (level + kept.project(slopes))) / math.sqrt(limit)
    null, direction = laws.shifted_product(level), kept.user_direction(slopes)
    return Suspicion("residual times x", scores, null, direction, (value, limit))


def gap(kept: Kept) -> Gap | None:
    """The sign of an honest residual says nothing about the sign of any t = level + z.slopes."""
    r = kept.residuals()
    scale = math.sqrt(r @ r / len(r))
    if scale <= kept.model.fit[0, FLOOR]:
        return None  # the fit is exact
    r = r / scale
    if (v := pursuit.direction(kept, pursuit.TILTED, r)) is None:
        return None
    level, slopes = v[0], v[1:]
    t = kept.project(slopes)
    plane = (r, t / t.std()) if t.any() else None
    return median_gap(r, level + t, kept.user_direction(slopes), plane)


# x goes first: a far group that has dragged the fit onto itself makes honest residuals look large.
PROPOSALS = (distance, mean.variance, residual, residual_times_x)
