"""The last step, which is ours: where a mean and a median disagree, trim until they agree.

A filter looks for rows that were added. An adversary also removes rows, and the hole moves a mean
by eps times the depth of a tail while no tail is too heavy. It moves a median by under 3 eps.

A median has its own weakness: one lump of rows moves it in many directions at once. But a lump is
far denser than honest rows, so it is cut first.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from ..support.rounds import Round
from .kept import Kept
from .pursuit import STEEPNESS, TILTED

# The name of the final cut in `rounds`.
MEDIAN = "median"
# A gap counts past this many standard errors, which a fixed direction passes under once in 10,000.
GAP_SD = 4.0
# The mean slope of tanh(STEEPNESS t) on Gaussian values, by quadrature.
MEAN_SLOPE = 0.729
# Newton steps with that slope. The true one is close, so a few pass sampling error.
STEPS = 4
# The sd of a slope less its median version, times sqrt(n). A mean's is smaller.
GAP_NOISE = TILTED.noise / MEAN_SLOPE**2
# Lumps are sought on this grid, in sd. Past its ends they are tails, which the filters cut.
EDGES = np.linspace(-3.0, 3.0, 25)
# A lump is a box of up to this many cells a side. A wider one does not saturate the median's signs.
LUMP_CELLS = 3
# Honest rows fill half of a tail that is cut. A box gets more room, as its centre is biased.
LUMP_DENSITY = 2.5
# A lump with under this share of eps moves a median too little to matter.
LEAST_LUMP = 0.2


# Two scores that are independent and standard on honest rows, in which a lump may show.
Plane = tuple[NDArray, NDArray]


class Gap(NamedTuple):
    """How far a mean lies from its median along one direction."""

    size: float  # over the sd that one row gives it
    pulls: NDArray  # one for each kept row; they sum to 0 over rows whose mean is that median
    direction: NDArray
    plane: Plane | None = None


def median_gap(r: NDArray, t: NDArray | float, direction: NDArray, plane: Plane | None) -> Gap:
    """Between 0, the least-squares slope of r on t, and the slope at which their signs balance."""
    lever, slope = np.tanh(STEEPNESS * t), 0.0
    step = 1 / (MEAN_SLOPE * np.mean(t * lever))
    for _ in range(STEPS):
        slope += step * np.mean(np.tanh(STEEPNESS * (r - slope * t)) * lever)
    pulls = -math.copysign(1.0, slope) * (r - slope * t) * t
    return Gap(abs(slope) / GAP_NOISE, pulls, direction, plane)


def crowded_plane(kept: Kept, v: NDArray, t: NDArray) -> Plane | None:
    """t = z.v, and the score across v that points at the rows of t's most crowded cell."""
    cell = np.searchsorted(EDGES, t)
    honest = len(t) * np.diff(ndtr(EDGES), prepend=0.0, append=1.0)
    crowded = cell == (np.bincount(cell, minlength=len(honest)) - honest).argmax()
    centre = kept.moment(crowded)[0, 1:]
    across = centre - v * (v @ centre)
    if len(v) == 1 or not across.any():
        return None
    return t, kept.project(across / np.linalg.norm(across))


def lump(kept: Kept, gap: Gap) -> Round | None:
    """The box in the gap's plane whose rows most outnumber a Gaussian's, if any does."""
    if gap.plane is None:
        return None
    size = len(EDGES) + 1
    across, up = (np.searchsorted(EDGES, scores) for scores in gap.plane)
    cells = np.bincount(across * size + up, minlength=size**2).reshape(size, size)
    spans = [(a, a + k) for k in range(1, LUMP_CELLS + 1) for a in range(len(EDGES) - k)]
    low, high = np.array(spans).T
    windows = (low[:, None] < np.arange(size)) & (np.arange(size) <= high[:, None])
    counts = windows @ cells.astype(float) @ windows.T
    chance = ndtr(EDGES[high]) - ndtr(EDGES[low])
    honest = len(kept) * np.outer(chance, chance)
    limits = np.maximum(LUMP_DENSITY * honest, honest + LEAST_LUMP * kept.eps * len(kept))
    limits += GAP_SD * np.sqrt(limits)
    i, j = divmod(int((counts - limits).argmax()), len(counts))
    if counts[i, j] <= limits[i, j]:
        return None
    rows = kept.index[windows[i, across] & windows[j, up]]
    return Round("lump", len(rows), float(limits[i, j]), LUMP_DENSITY, gap.direction, rows)


def trim(kept: Kept, gap: Gap) -> Round | None:
    """The rows that pull hardest, as many as close the gap."""
    limit = GAP_SD / math.sqrt(len(kept))
    if gap.size <= limit:
        return None
    ordered = np.sort(gap.pulls)
    # The sum of the pulls falls as the largest go. Stop before it passes 0.
    count = int(np.count_nonzero(ordered.cumsum() > 0))
    threshold = float(ordered[-max(count, 1)])
    rows = kept.index[gap.pulls > threshold]
    return Round(MEDIAN, gap.size, limit, threshold, gap.direction, rows) if len(rows) else None
