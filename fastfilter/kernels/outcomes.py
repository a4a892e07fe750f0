"""Targets with a commonest value or only a few: 0/1, ratings, counts, amounts that are mostly 0.

A line can fit most of their rows exactly, which no statistic of the residuals outweighs. But the
other rows are what such a regression is about, so the judge is not offered readings that drop them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .settle import Readings
from .starts import GAP_ALONG, GAP_IN_RESIDUAL
from .summaries import total
from .survey import Survey

# A repeated value is a code, and no outcome, if it lies this many steps from the usual one.
CODE_STEPS = 9.0
# So many rows that differ from each other may be strays.
STRAYS = 3
# A y with no more values than this is an answer on a scale.
FEW_VALUES = 8
# Residuals below this share of the range of such a y are those of an exact fit.
EXACT = 0.01


class Outcomes(NamedTuple):
    """Which values of y, other than its mode, are honest."""

    repeated: float  # those that repeat, up to this far from it
    single: bool  # those that do not
    reach: float  # no other lies further than this


@subkernel
def hides_noise(y: NDArray, kept: NDArray, scale: float, start: int) -> bool:
    """Whether a reading drops values like those that it keeps, for an exact fit or a gap.

    The steps of a y with few values put gaps in any residuals.
    """
    low, high, hidden = np.inf, -np.inf, False
    for i in range(len(y)):
        if kept[i] > 0.0:
            low, high = min(low, y[i]), max(high, y[i])
    for i in range(len(y)):
        hidden |= (kept[i] == 0.0) & (low <= y[i]) & (y[i] <= high)
    return hidden and (start in (GAP_IN_RESIDUAL, GAP_ALONG) or scale < EXACT * (high - low))


@kernel
def spare_steps(plans: NDArray, survey: Survey, readings: Readings, mostly: NDArray) -> int:
    """Bar the readings that hide noise. Mark and count the problems whose y is mostly one value."""
    line, count = survey.ranks.shape[1] // 3 - 1, 0
    for a in range(len(mostly)):
        profile, y = survey.profiles[a, line], survey.lines[a, line, : survey.sizes[a]]
        for k in range(readings.counts[a]):
            facts = readings.facts[a, k]
            facts.barred = profile.levels <= FEW_VALUES and hides_noise(
                y, readings.kept[a, k], facts.scale, plans[facts.plan].start
            )
        mostly[a] = 2 * profile.mode_rows > len(y)
        count += mostly[a]
    return count


@subkernel
def repeats(ordered: NDArray, at: int) -> bool:
    return (at > 0 and ordered[at - 1] == ordered[at]) or (
        at + 1 < len(ordered) and ordered[at + 1] == ordered[at]
    )


@subkernel
def is_outcome(gaps: NDArray, at: int, outcomes: Outcomes) -> bool:
    near = abs(gaps[at]) <= outcomes.repeated if repeats(gaps, at) else outcomes.single
    return near and gaps[at] != 0.0


@subkernel
def find_outcomes(gaps: NDArray, usual: float, whole: bool) -> Outcomes:
    """From the sorted gaps between a sample's y and its mode, whose own size is `usual`.

    A step is the mode itself, or if that is 0, the least other value. Unless the sample is the
    `whole` table, a y that is all 0 there may have outcomes of any size elsewhere.
    """
    least, summed, others, above, below = np.inf, 0.0, 0, 0, 0
    for at, gap in enumerate(gaps):
        if gap:
            least, others = min(least, abs(gap)), others + 1
        if gap and not repeats(gaps, at):
            summed, above, below = summed + gap, above + (gap > 0.0), below + (gap < 0.0)
    # At a floor or a cap, the other values lie on one side, and begin right beside it.
    bounded = not (above and below) and CODE_STEPS * least < abs(summed / (above + below))
    amounts = (bounded or not usual) and (others > STRAYS or not whole)
    found, furthest = Outcomes(CODE_STEPS * (usual if usual else least), amounts, 0.0), 0.0
    for at in range(len(gaps)):
        furthest = max(furthest, abs(gaps[at]) * is_outcome(gaps, at, found))
    reach = np.inf if amounts and not others else CODE_STEPS * furthest
    return Outcomes(found.repeated, amounts, reach)


@subkernel
def place_of(ordered: NDArray, value: float) -> int:
    low, high = 0, len(ordered) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@kernel
def spare_outcomes(
    mostly: NDArray, sample: Any, survey: Survey, readings: Readings, scratch: NDArray
) -> None:
    """Bar the readings that lose every outcome, or widen the limits for those not surveyed.

    `sample` has the units, the sorted gaps of each surveyed problem, and whether it is whole.
    """
    units, gaps, whole = sample
    for a in range(len(mostly)):
        if not mostly[a]:
            continue
        n, line, facts, kept = survey.sizes[a], units.shape[1] - 1, readings.facts[a], readings.kept
        unit, mode = units[survey.problems[a], line], survey.profiles[a, line].mode
        outcomes = find_outcomes(gaps[a], abs(mode + unit.centre * unit.inverse_spread), whole)
        honest, codes, seen, any_clean = scratch[0, :n], scratch[1, :n], False, False
        for i in range(n):
            gap = survey.lines[a, line, i] - mode
            honest[i] = gap != 0.0 and is_outcome(gaps[a], place_of(gaps[a], gap), outcomes)
            codes[i], seen = abs(gap) > outcomes.reach, seen or honest[i] > 0.0
        for k in range(readings.counts[a]):
            if seen:
                facts[k].barred |= not total(kept[a, k], honest)
                any_clean |= not (facts[k].barred or total(kept[a, k], codes) > 0.0)
            elif outcomes.reach:
                facts[k].limit, facts[k].knee = outcomes.reach, np.inf
        # The judge knows little of the readings that are left, so it must not be offered a code.
        for k in range(readings.counts[a] if any_clean else 0):
            facts[k].barred |= total(kept[a, k], codes) > 0.0
