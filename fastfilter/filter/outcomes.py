"""Targets that are mostly one value, such as 0/1, counts and amounts that are seldom above 0.

A constant fits most of their rows exactly, which no statistic of the residuals can outweigh. But
the other values are what such a regression is about, so no reading may drop them all.
"""

import numpy as np
from numpy.typing import NDArray

from ..kernels.survey import Survey
from .sample import Sample

# A repeated value is a code, and no outcome, if it lies this many steps from the usual one.
CODE_STEPS = 9.0
# So many rows that differ from each other may be strays.
STRAYS = 3


def find_outcomes(sample: Sample, survey: Survey, whole: bool) -> tuple[NDArray, NDArray] | None:
    """Which surveyed rows have an outcome, and how far from the usual value any may lie.

    The step is the usual value itself, or if that is 0, the least other. Unless the sample is the
    `whole` table, a y that is all 0 there may have outcomes of any size elsewhere.
    """
    profiles = survey.profiles[:, sample.columns.shape[1] - 1]
    if not np.count_nonzero(mostly := 2 * profiles["mode_rows"] > survey.sizes):
        return None
    units, mode = sample.model.units[survey.problems, -1, None], profiles["mode"][:, None]
    gaps = (sample.columns[survey.problems, -1] - mode) * sample.columns[survey.problems, 0]
    gaps[~mostly] = 0.0
    order, repeated = gaps.argsort(), np.empty(gaps.shape, bool)
    steps = np.diff(np.take_along_axis(gaps, order, 1), prepend=np.nan, append=np.nan)
    np.put_along_axis(repeated, order, (steps[:, :-1] == 0) | (steps[:, 1:] == 0), 1)
    single = np.where(repeated, 0.0, gaps)
    gaps, usual = np.abs(gaps), np.abs(mode + units["centre"] * units["inverse_spread"])
    differs, zeros = gaps > 0, (usual == 0) & mostly[:, None]
    least = gaps.min(1, where=differs, initial=np.inf, keepdims=True)
    step, mean = np.where(zeros, least, usual), single.sum(1) / (single != 0).sum(1)
    # At a floor or a cap, the other values lie on one side, and begin right beside it.
    bounded = (single.min(1) * single.max(1) == 0) & (CODE_STEPS * least[:, 0] < np.abs(mean))
    amounts = (zeros | bounded[:, None]) & ((differs.sum(1, keepdims=True) > STRAYS) | (not whole))
    found = differs & np.where(repeated, gaps <= CODE_STEPS * step, amounts)
    reach = CODE_STEPS * gaps.max(1, where=found, initial=0.0)
    reach[amounts[:, 0] & ~differs.any(1)] = np.inf
    surveyed = np.arange(survey.rows.shape[1]) < survey.sizes[:, None]
    return np.take_along_axis(found, np.where(surveyed, survey.rows, 0), 1) & surveyed, reach
