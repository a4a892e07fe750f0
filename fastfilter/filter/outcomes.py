"""Targets with a commonest value or only a few: 0/1, ratings, counts, amounts that are mostly 0.

A line can fit most of their rows exactly, which no statistic of the residuals outweighs. But the
other rows are what such a regression is about, so readings that drop them are ruled out.
"""

import numpy as np
from numpy.typing import NDArray

from ..kernels.settle import Readings
from ..kernels.starts import GAP_ALONG, GAP_IN_RESIDUAL
from ..kernels.survey import Survey
from .readings import PLANS
from .sample import Sample

# A repeated value is a code, and no outcome, if it lies this many steps from the usual one.
CODE_STEPS = 9.0
# So many rows that differ from each other may be strays.
STRAYS = 3
# A y with no more values than this is an answer on a scale.
FEW_VALUES = 8
# Residuals below this share of the range of such a y are those of an exact fit.
EXACT = 0.01

_BY_GAP = np.isin(PLANS["start"], (GAP_IN_RESIDUAL, GAP_ALONG))


def _outcomes(sample: Sample, problems: NDArray, mode: NDArray, whole: bool) -> tuple[NDArray, ...]:
    """Which rows have an outcome other than the mode, and how far from it any may lie.

    A step is the mode itself, or if that is 0, the least other value. Unless the sample is the
    `whole` table, a y that is all 0 there may have outcomes of any size elsewhere.
    """
    units = sample.model.units[problems, -1, None]
    gaps = (sample.columns[problems, -1] - mode) * sample.columns[problems, 0]
    order, repeated = gaps.argsort(), np.empty(gaps.shape, bool)
    steps = np.diff(np.take_along_axis(gaps, order, 1), prepend=np.nan, append=np.nan)
    np.put_along_axis(repeated, order, (steps[:, :-1] == 0) | (steps[:, 1:] == 0), 1)
    single = np.where(repeated, 0.0, gaps)
    gaps, usual = np.abs(gaps), np.abs(mode + units["centre"] * units["inverse_spread"])
    differs, zeros = gaps > 0, usual == 0
    least = gaps.min(1, where=differs, initial=np.inf, keepdims=True)
    step, mean = np.where(zeros, least, usual), single.sum(1) / (single != 0).sum(1)
    # At a floor or a cap, the other values lie on one side, and begin right beside it.
    bounded = (single.min(1) * single.max(1) == 0) & (CODE_STEPS * least[:, 0] < np.abs(mean))
    amounts = (zeros | bounded[:, None]) & ((differs.sum(1, keepdims=True) > STRAYS) | (not whole))
    found = differs & np.where(repeated, gaps <= CODE_STEPS * step, amounts)
    reach = CODE_STEPS * gaps.max(1, where=found, initial=0.0)
    return found, np.where(amounts[:, 0] & ~differs.any(1), np.inf, reach)


def _hide_noise(y: NDArray, kept: NDArray, facts: NDArray) -> NDArray:
    """Which readings drop values like those that they keep, for an exact fit or a gap.

    The steps of such a y put gaps in any residuals.
    """
    low = np.where(kept, y, np.inf).min(2, keepdims=True)
    high = np.where(kept, y, -np.inf).max(2, keepdims=True)
    by_steps = _BY_GAP.take(facts["plan"], mode="clip")
    by_steps |= facts["scale"] < EXACT * (high - low)[..., 0]
    return by_steps & (~kept & (low <= y) & (y <= high)).any(2)


def spare_outcomes(
    sample: Sample, survey: Survey, readings: Readings, scores: NDArray, whole: bool
) -> None:
    """Lower the `scores`, and widen the limits to let in outcomes that the survey missed."""
    line, facts = sample.columns.shape[1] - 1, readings.facts
    profiles = survey.profiles[:, line]
    mostly, few = 2 * profiles["mode_rows"] > survey.sizes, profiles["levels"] <= FEW_VALUES
    if not np.count_nonzero(mostly | few):
        return
    surveyed = np.arange(survey.rows.shape[1]) < survey.sizes[:, None]
    made, kept = np.arange(facts.shape[1]) < readings.counts[:, None], readings.kept > 0
    kept &= surveyed[:, None]
    y, mode = survey.lines[:, None, line], profiles["mode"][:, None]
    found, reach = _outcomes(sample, survey.problems, mode, whole)
    found = np.take_along_axis(found, survey.rows * surveyed, 1) & surveyed & mostly[:, None]
    seen = found.any(1, keepdims=True)
    lose_all = seen & ~(kept & found[:, None]).any(2)
    hide = few[:, None] & _hide_noise(y, kept, facts)
    allowed = made & ~(lose_all | hide)
    # The judge knows little of the readings that are left, so it must not be offered a code.
    codes = seen & (np.abs(y[:, 0] - mode) > reach[:, None])
    clean = allowed & ~(kept & codes[:, None]).any(2)
    scores[~np.where(clean.any(1, keepdims=True), clean, allowed)[made]] = -np.inf
    unseen = made & ~seen & (mostly & (reach > 0))[:, None]
    facts["limit"][unseen], facts["knee"][unseen] = reach[unseen.nonzero()[0]], np.inf
