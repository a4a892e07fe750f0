"""The covariance filter of Diakonikolas, Kamath, Kane, Li, Moitra and Stewart.

Whiten by the current estimate. The top eigenvector of Cov(z (x) z), read as a symmetric matrix M
of unit Frobenius norm, gives the score z'Mz, whose variance is 2 on Gaussian rows. If it is
larger, cut the tail of that score and repeat. The d^2 x d^2 matrix is applied, never formed.

The mean is unknown too, so each z leads with a 1. The score then has a linear term, and sees a
group on one side by its skew.

Ours: last, where the rows are not Gaussian, trim to the central covariance.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..filter import laws, pursuit
from ..filter.balance import Gap
from ..filter.centre import LEVEL, MEAN, NOISE, SD, SLOPE, central_gaussian, covariance_root
from ..filter.complete import run_method
from ..filter.eigen import top_eigenpair
from ..filter.loop import Suspicion
from ..filter.pruning import distance, extreme_cell
from ..filter.streamed import Streamed

# The iteration holds about twenty d x d matrices, 0.6 GB at this width.
MAX_COLUMNS = 2000
# The variance of z'Mz on Gaussian rows.
GAUSSIAN_VARIANCE = 2.0
# Squares of z'Mz have heavy tails, so the edge is allowed twice the usual noise.
EDGE_SD = 2 * laws.EDGE_SD


def top_form(kept: Streamed) -> tuple[float, NDArray]:
    """The largest variance of z'Mz, and its M."""

    def without_constant(M: NDArray) -> NDArray:
        M = (M + M.T) / 2
        M[0, 0] = 0.0
        return M

    def apply(M: NDArray) -> NDArray:
        centred = M.copy()
        centred[0, 0] = -M.trace()  # z is white, so that is the mean of z'Mz
        return without_constant(kept.quadratic_moment(centred))

    start = kept.rng.standard_normal((kept.rank + 1, kept.rank + 1))
    return top_eigenpair(apply, without_constant(start))


def fourth_moment(kept: Streamed) -> Suspicion | None:
    if not kept.rank:
        return None  # every row is the same
    value, M = top_form(kept)
    inflation = laws.edge(len(kept), kept.rank * (kept.rank + 3) / 2, noise_sd=EDGE_SD)
    limit = GAUSSIAN_VARIANCE * inflation
    if value <= limit:
        return None
    squares, axes = np.linalg.eigh(M[1:, 1:])
    null = laws.quadratic(squares, 2 * M[0, 1:] @ axes)
    scores = kept.quadratic(M) / math.sqrt(inflation)
    direction = kept.user_direction(axes[:, np.abs(squares).argmax()])
    return Suspicion("fourth moment", scores, null, direction, (value, limit))


def gaps(kept: Streamed) -> list[Gap]:
    """Variances are only lowered: to raise one by eps would cost more than eps n honest rows."""
    found = []
    for plane in pursuit.planes(kept):
        scores = np.array([kept.project(v, cut_too=True) for v in plane])
        theta = central_gaussian(scores, kept.eps, [SD, NOISE, SLOPE], [MEAN, LEVEL])
        if theta is None:
            continue
        axes, sd, _ = np.linalg.svd(covariance_root(theta, len(plane)))
        if (sd < 1).any():
            white = (axes / sd).T[sd < 1] @ scores[:, kept.index]
            found.append(Gap((white**2 - 1) / math.sqrt(2), kept.user_direction(plane[0])))
    return found


def filter_rows(kept: Streamed) -> None:
    run_method(kept, PROPOSALS, gaps)


PROPOSALS = (extreme_cell, distance, fourth_moment)
