"""What cutting a share of honest Gaussian rows looks like, for each kind of score."""

from functools import cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from ..kernels.scores import DISTANCE, NOTHING, PROJECTION, SLANT
from ..kernels.tails import EDGE, GAUSSIAN_PULL, HEAVY, REST_VARIANCE

# A tail is too heavy when honest rows would fill at most this part of it. The paper's filter
# needs a half, so that each cut removes more bad rows than good ones.
HONEST_PART = 0.6
# A dragged fit widens the honest residuals too, so scores with a residual in them are allowed more.
HONEST_PART_WITH_RESIDUAL = 0.7
# Honest Gaussian rows may pull this times share * log(1/share), the paper's rate. The constant
# is the smallest that left clean Gaussian data uncut.
GAUSSIAN_RATE = 0.2
# Distances concentrate, so a tail of them is heavy once it starts this far above their mean.
DISTANCE_RATIO = 1.3
# Past this share the ratio of any smooth law is near 2, so only a wide margin shows a group.
LARGE_SHARE, LARGE_SHARE_MARGIN = 0.28, 1.25
CELLS = 257


@cache
def tail_laws() -> NDArray:
    """Indexed by the score of x, whether |r| is a factor, the quantity, and sqrt(share)."""
    share = np.linspace(0, 1, CELLS).clip(1e-3, 0.9) ** 2
    normal = np.array([NormalDist().inv_cdf(0.5 + (k + 0.5) / 8192) for k in range(4096)])
    coarse = normal[16::32]
    product = np.sort(np.outer(coarse, coarse), axis=None)

    def heavy(scores: NDArray, honest: float) -> NDArray:
        """The threshold over the mean of the scores below it."""
        at = ((1 - honest * share) * len(scores)).astype(int)
        return scores[at] * (at + 1) / scores.cumsum()[at]

    at = ((1 - share) * len(normal)).astype(int)
    trimmed = (normal**2).cumsum()[at] / (at + 1) / (normal**2).mean()
    laws = np.ones((4, 2, 4, CELLS))
    laws[..., GAUSSIAN_PULL, :] = GAUSSIAN_RATE * share * np.log(1 / share)
    laws[:, 0, HEAVY] = heavy(normal, HONEST_PART)
    laws[:, 1, HEAVY] = heavy(normal, HONEST_PART_WITH_RESIDUAL)
    laws[PROJECTION, 1, HEAVY] = heavy(product, HONEST_PART_WITH_RESIDUAL)
    laws[:, :, HEAVY, share > LARGE_SHARE] *= LARGE_SHARE_MARGIN

    laws[DISTANCE, 0, HEAVY] = DISTANCE_RATIO
    laws[:, 1, REST_VARIANCE] = np.sqrt(trimmed)  # a product splits the trimming between x and r
    laws[NOTHING, 1, REST_VARIANCE] = trimmed
    laws[:, :, EDGE] = 0.0
    laws[[PROJECTION, SLANT], 0, EDGE] = normal[at]  # where a whitened Gaussian's tail starts
    return laws
