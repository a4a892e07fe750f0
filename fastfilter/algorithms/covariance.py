"""The covariance filter of Diakonikolas, Kamath, Kane, Li, Moitra and Stewart.

Whiten by the current estimate. The top eigenvector of Cov(z (x) z), read as a symmetric matrix M
of unit Frobenius norm, gives the score z'Mz, whose variance is 2 on Gaussian rows. If it is
larger, cut the tail of that score and repeat. The d^2 x d^2 matrix is applied, never formed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..steps import laws
from ..steps.eigen import top_eigenpair
from ..steps.kept import Kept
from ..steps.loop import Suspicion
from ..steps.pruning import distance, extreme_cell

# The iteration holds about twenty d x d matrices, 0.6 GB at this width.
MAX_COLUMNS = 2000
# The variance of z'Mz on Gaussian rows.
GAUSSIAN_VARIANCE = 2.0
# Squares of z'Mz have heavy tails, so the edge is allowed twice the usual noise.
EDGE_SD = 2 * laws.EDGE_SD


def top_form(kept: Kept) -> tuple[float, NDArray]:
    """The largest variance of z'Mz, and its M."""

    def apply(M: NDArray) -> NDArray:
        # z has covariance I, so the mean of z'Mz is the trace of M.
        image = kept.moment(kept.quadratic(M) - M.trace())
        return (image + image.T) / 2

    start = kept.rng.standard_normal((kept.rank, kept.rank))
    return top_eigenpair(apply, start + start.T)


def fourth_moment(kept: Kept) -> Suspicion | None:
    value, M = top_form(kept)
    d = kept.rank
    inflation = laws.edge(len(kept), d * (d + 1) / 2, noise_sd=EDGE_SD)
    limit = GAUSSIAN_VARIANCE * inflation
    if value <= limit:
        return None
    eigenvalues, axes = np.linalg.eigh(M)
    scores = laws.deviations(kept.quadratic(M)) / math.sqrt(inflation)
    direction = kept.user_direction(axes[:, np.abs(eigenvalues).argmax()])
    return Suspicion(
        "fourth moment", scores, laws.quadratic(eigenvalues), direction, (value, limit)
    )


PROPOSALS = (extreme_cell, distance, fourth_moment)
