"""Proposals that need no direction. They take gross rows from all directions in one round."""

import math

import numpy as np
from numpy.typing import NDArray

from . import laws
from .loop import Suspicion
from .model import PILOT_ROWS
from .streamed import Streamed

# Cells are pruned only this many times further out than Gaussian ones reach. Nearer rows are
# left to the tests that see all columns at once.
CELL_MARGIN = 1.5
# A scale is raised by this many standard errors: one that is low by chance makes every tail heavy.
SCALE_MARGIN = 2.0


def extreme_cell(kept: Streamed) -> Suspicion | None:
    """A far group inflates the covariance that would whiten it, but no column's MAD."""
    if kept.aside is not None:
        return None  # it reads every column, and far groups have gone
    n, d = kept.source.shape
    scores = kept.largest_cells() * (laws.GAUSSIAN_MAD / CELL_MARGIN)
    null = laws.changed(laws.studentised(min(n, PILOT_ROWS), 2 * d), about_median=False)
    return Suspicion("extreme cell", scores, null)


def lengths(kept: Streamed) -> NDArray:
    """|z|"""
    return np.sqrt(kept.quadratic(np.diag([0.0] + [1.0] * kept.rank)).clip(min=0.0))


def distance(kept: Streamed) -> Suspicion:
    """In any dimension, |z| is as concentrated as one Gaussian value."""
    return Suspicion("distance", lengths(kept), laws.gaussian())


def gaussian_tail(test: str, values: NDArray, floor: float, freedom: int) -> Suspicion:
    """Values that should be Gaussian, with an unknown scale of at least `floor`."""
    deviations = laws.centred(values)
    margin = 1 + SCALE_MARGIN / math.sqrt(laws.MAD_EFFICIENCY * 2 * max(freedom, 1))
    scale = max(laws.robust_scale(deviations) * margin, floor)
    return Suspicion(test, deviations / scale, laws.studentised(freedom))
