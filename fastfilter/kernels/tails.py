"""The search of sorted scores for a tail that is too heavy to be honest, and its cut."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .state import Progress, record

# The paper's invariant: honest rows fill at most half of a tail that is cut.
HONEST_PART = 0.5
# Where survival functions are tabulated, in sd: densely while they curve, then out to any cell.
DENSE = 64
GRID = np.concatenate([np.linspace(0.0, 8.0, DENSE + 1), np.geomspace(9.0, 1e13, 96)])
# Gaussian values have this share of their number beyond each end of their middle, and the middle
# is this many sd wide. The quartiles would let a tight group shrink it much more.
END_SHARE, MIDDLE_WIDTH = 0.2, 1.6832

LAW = record(
    log_survival=(float, (2, len(GRID))),  # of scoring above t and below -t, for each t in GRID
    evidence=float,  # the log likelihood ratio that a tail needs
    symmetric=bool,  # cut both sides at once, which leaves the honest rows' mean where it was
    about_median=bool,  # or else about 0
    rescaled=bool,  # the scores' sd of 1 may be the work of bad rows, so their middle sets it
)

TAIL = record(
    line=np.intp,  # of scores, or -1 if no tail is too heavy
    rows=np.intp,  # on the heavier side
    honest=float,  # what the law expects there
    threshold=float,  # from the centre
    low=float,  # scores outside low to high are cut
    high=float,
)


@subkernel
def gain_of(tail: Any) -> float:
    """By how many its bad rows outnumber its honest ones."""
    return tail.rows - tail.honest / HONEST_PART


@subkernel
def scan_side(ordered: NDArray, law: Any, side: int, growth: float, best: Any) -> bool:
    """Replace `best` by a tail with more gain, if the upper (0) or lower (1) side has one.

    A tail counts if it holds at most half of the rows, splits no tie, and has a Poisson log
    likelihood ratio above the law's evidence. Once there is a lead, sizes go up by `growth`.
    """
    n, sign, unit, log_survival = len(ordered), 1 - 2 * side, 1.0, law.log_survival[side]
    centre = 0.5 * (float(ordered[n // 2]) + ordered[(n - 1) // 2]) if law.about_median else 0.0
    if law.rescaled:
        end = int(END_SHARE * n)
        width = (float(ordered[n - 1 - end]) - ordered[end]) / MIDDLE_WIDTH
        unit = min(width * (1.0 + 2.0 / math.sqrt(n)), 1.0) + 1e-30  # two standard errors more
    count, cell, lead, found = 0, len(GRID) - 2, gain_of(best), False
    while True:
        count = max(int(growth * count) if lead else count, int(lead)) + 1
        at = count - 1 if side else n - count
        if count > n // 2 or not sign * (ordered[at] - centre) > 0.0:
            return found
        if ordered[at] == ordered[at - sign]:
            continue
        outer = sign * (ordered[at] - centre)
        score = outer / unit
        cell = int(score / GRID[1]) if score < GRID[DENSE] else cell
        while GRID[cell] > score:
            cell -= 1
        along = min((score - GRID[cell]) / (GRID[cell + 1] - GRID[cell]), 1.0)
        log_share = log_survival[cell] + along * (log_survival[cell + 1] - log_survival[cell])
        honest = n * math.exp(log_share)
        gain = count - honest / HONEST_PART
        if gain > lead and count * (math.log(count / n) - log_share - 1.0) + honest > law.evidence:
            # Mid-gap spares honest rows on the other side. Rounding must not reach the tail.
            inner = max(sign * (ordered[at - sign] - centre), 0.0)
            reach = min(0.5 * (inner + outer), outer - 1e-15 * (outer + abs(centre)))
            best.rows, best.honest, best.threshold, lead, found = (
                count,
                honest,
                reach / unit,
                gain,
                True,
            )
            best.low = centre - reach if side or law.symmetric else -np.inf
            best.high = centre + reach if law.symmetric or not side else np.inf
        # The honest count only grows from here, so no smaller tail can take the lead.
        enough = honest + math.sqrt(2.0 * honest * law.evidence)  # for a Gaussian's ratio
        count = max(count, int(max(lead + honest / HONEST_PART, enough)))


@kernel
def search_tails(
    active: NDArray, ordered: NDArray, facts: NDArray, laws: NDArray, tails: NDArray
) -> int:
    """Find each problem's best tail over all its lines, and count the problems that have one.

    `ordered` has the sorted scores of the active problems alone, those of the kept rows first.
    """
    seen = found = 0
    for g in range(len(active)):
        tail, n = tails[g], max(int(facts[g].rows), 1)
        tail.line, tail.rows, tail.honest = -1, 0, 0.0
        for growth in (1.5, 1.0):  # a coarse scan finds a lead that lets the exact one skip
            for k in range(2 * len(laws) if active[g] else 0):
                if scan_side(ordered[seen, k // 2, :n], laws[k // 2], k % 2, growth, tail):
                    tail.line = k // 2
            if tail.line < 0:
                break
        seen, found = seen + active[g], found + (tail.line >= 0)
    return found


@kernel
def cut_tails(scores: NDArray, tails: NDArray, number: int, state: Progress) -> None:
    """Drop each problem's best tail if it has room, or else end its filter."""
    for g in range(len(tails)):
        if not state.active[g]:
            continue
        state.passed[g], state.active[g] = tails[g].line < 0, False
        if tails[g].line < 0:
            continue
        line, kept, cut_in, count = scores[g, tails[g].line], state.kept[g], state.cut_in[g], 0
        low, high = tails[g].low, tails[g].high
        for i in range(len(kept)):
            count += (kept[i] > 0.0) & ((line[i] < low) | (line[i] > high))
        if count > state.room[g]:
            continue
        for i in range(len(kept)):
            goes = (kept[i] > 0.0) & ((line[i] < low) | (line[i] > high))
            kept[i], cut_in[i] = 0.0 if goes else kept[i], number if goes else cut_in[i]
        state.room[g], state.active[g] = state.room[g] - count, True
