"""The mean filter.

Take the sample mean and covariance. If the top eigenvalue is no larger than honest rows make it,
return the mean. Otherwise project on the top eigenvector, drop the tail that is too heavy to be
honest, and repeat.

Ours, for a known covariance: last, where the rows are not Gaussian, trim to the central mean.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ..filter import laws, pursuit
from ..filter.balance import Gap
from ..filter.centre import LEVEL, MEAN, central_gaussian
from ..filter.complete import run_method
from ..filter.loop import Suspicion
from ..filter.pruning import distance, lengths
from ..filter.streamed import Streamed

# The least variance that counts, relative to the largest: below it, deviations are rounding.
LEAST_VARIANCE = 1e-24


def _top_variance(kept: Streamed) -> tuple[float, NDArray]:
    return kept.top_direction(kept.whitener.T @ kept.scatter @ kept.whitener)


def variance(kept: Streamed) -> Suspicion | None:
    """Gaussian rows, whitened by their known covariance, have variance 1 in every direction."""
    value, v = _top_variance(kept)
    limit = laws.edge(len(kept), kept.rank)
    if value <= limit:
        return None
    # v was chosen for its variance, so honest rows too are this much wider along it.
    scores = kept.project(v) / math.sqrt(limit)
    return Suspicion(
        "variance of x", scores, laws.gaussian(), kept.user_direction(v), (value, limit)
    )


def _shift(kept: Streamed, plane: NDArray) -> tuple[NDArray, NDArray]:
    """The scores in a plane, and their central mean."""
    scores = np.array([kept.project(v, cut_too=True) for v in plane])
    theta = central_gaussian(scores, kept.eps, [MEAN, LEVEL])
    return scores, np.zeros(len(plane)) if theta is None else theta[[MEAN, LEVEL]][: len(plane)]


def gaps(kept: Streamed) -> list[Gap]:
    """The errors of several planes would add up, so they only choose the plane of the move."""
    planes = pursuit.planes(kept)
    if len(planes) > 1:
        moves = [move for plane in planes if (move := _shift(kept, plane)[1] @ plane).any()]
        planes = [np.array([move / np.linalg.norm(move) for move in moves])] if moves else []
    if not planes:
        return []
    scores, mean = _shift(kept, planes[0])
    return [Gap(scores[:, kept.index] - mean[:, None], kept.user_direction(planes[0][0]))]


def bounded_distance(kept: Streamed) -> Suspicion | None:
    """Takes gross rows from all directions at once."""
    deviations = lengths(kept)
    bound = laws.robust_variance(deviations, kept.eps) + kept.hidden @ kept.hidden
    null = laws.changed(laws.chebyshev(), about_median=False)
    return Suspicion("distance", deviations / math.sqrt(bound), null) if bound else None


def bounded_variance(kept: Streamed) -> Suspicion | None:
    """Rows of any law obey Chebyshev's inequality. The bound on their variance is read robustly."""
    value, v = _top_variance(kept)
    deviations = laws.centred(kept.project(v))
    # What trimming hides may lie in the same rows of every column, so the sds add.
    sd = math.sqrt(laws.robust_variance(deviations, kept.eps)) + np.abs(v) @ kept.hidden
    bound = max(sd * sd, LEAST_VARIANCE * value)
    limit = bound * laws.edge(len(kept), kept.rank)
    if not 0 < limit < value:
        return None
    scores, direction = deviations / math.sqrt(limit), kept.user_direction(v)
    return Suspicion("variance of x", scores, laws.chebyshev(), direction, (value / limit, 1.0))


def filter_known(kept: Streamed) -> None:
    run_method(kept, KNOWN_COVARIANCE, gaps)


def filter_bounded(kept: Streamed) -> None:
    if kept.eps:
        kept.use_column_units(np.array([margin.core_variance for margin in kept.margins]))
        run_method(kept, BOUNDED_COVARIANCE)


KNOWN_COVARIANCE = (distance, variance)
BOUNDED_COVARIANCE = (bounded_distance, bounded_variance)
