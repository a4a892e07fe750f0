"""The last step, which is ours: trim until the kept rows have the moments of a central Gaussian.

A filter looks for rows that were added. An adversary also removes rows, and the hole moves a mean
by eps times the depth of a tail while no tail is too heavy.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .rounds import Round
from .streamed import Streamed

# Each trim closes the gap in one direction, and opens a far smaller one across it.
TRIMS = 4


class Gap(NamedTuple):
    """How far the kept rows lie from the central Gaussian, in one plane."""

    pulls: NDArray  # (moments, kept rows); each has variance 1, and mean 0 once the gap is closed
    direction: NDArray


def trim(kept: Streamed, gaps: Sequence[Gap], room: int) -> Round | None:
    """The rows that pull hardest: as many as close the gaps, and at most `room`."""
    if not gaps:
        return None
    pulls, stays = np.vstack([gap.pulls for gap in gaps]), np.ones(len(kept), bool)
    size, limit = float(np.linalg.norm(pulls.mean(1))), math.sqrt(len(pulls) / len(kept))
    least = math.inf
    for _ in range(TRIMS):
        total = pulls @ stays / len(kept)
        if np.linalg.norm(total) <= limit:
            break
        along = total / np.linalg.norm(total) @ pulls
        ordered = np.sort(along[stays])
        # The sum of the pulls falls as the largest go. Stop before it passes 0.
        count = min(int((ordered.cumsum() > 0).sum()), room - int((~stays).sum()) + 1)
        threshold = float(ordered[-max(count, 1)])
        stays &= along <= threshold
        least = min(least, threshold)
    rows = kept.index[~stays]
    return Round("centre", size, limit, least, gaps[0].direction, rows) if len(rows) else None
