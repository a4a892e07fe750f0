"""The starts of the readings: each suspects some of the rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .directions import CLIP, DISTANCE
from .fences import square_distances
from .jit import kernel, subkernel
from .state import record
from .summaries import ONE, ZERO, ranked
from .survey import (
    GAP,
    HIGH_TAIL,
    LARGEST_GROUP,
    LOW_TAIL,
    PROJECTIONS,
    SECOND_TIE,
    TIE,
    Survey,
    one_survey,
    trimmed_rows,
)
from .units import spaced_row

# These name a group by what its rows share, so that a fence can keep all of it out.
TIED_Y, TWO_TIES_IN_Y, GAP_IN_Y, TIED_X, GAP_IN_X, GAP_IN_RESIDUAL, GAP_ALONG = range(7)
LUMP, FILTERED = range(7, 9)
NAMED = 9
# These only get a fit going, and any row that agrees with it returns.
NOBODY, ONE_COLUMN = range(9, 11)
FAR_Y, ENDS_OF_Y, FAR_FITTED, FAR_RESIDUAL, FAR_CELL, FAR_ROW, AGAINST_TREND = range(11, 18)
STARTS = 18

START = record(
    rows=float,  # how many it suspects
    merit=float,  # how sharply a named group stands out
    line=np.intp,  # of the survey, where it has one
    low=float,
    high=float,
)

# So many rows are tried as the centre of a lump, against so many others. A lump of a fifth is then
# missed once in 200 times.
TRIALS, PROBES = 24, 128
# Squared radii shrink by this factor, and each row in the shell around a lump counts this much
# against it.
SHELL, SHELL_COST = 0.4, 4.0


class Starts(NamedTuple):
    facts: NDArray  # (STARTS,) START
    suspects: NDArray  # (STARTS, m), float32, 1 or 0
    lump: NDArray  # (2, q): the forms of its BALL


@subkernel
def suspect_group(survey: Survey, line: int, group: Any, start: Any, suspects: NDArray) -> None:
    start.line, start.low, start.high, start.merit = line, group.low, group.high, group.merit
    values, low, high = survey.lines[line], group.low, group.high if group.rows else -np.inf
    for i in range(survey.sizes):
        suspects[i] = ONE if (low <= values[i]) & (values[i] <= high) else ZERO


@subkernel
def suspect_top(trim: int, scores: NDArray) -> None:
    """Replace scores of at least 0 by whether they are among the `trim` largest."""
    bound = np.float32(ranked(scores, len(scores) - trim - 1.0))
    for i in range(len(scores)):
        scores[i] = ONE if scores[i] > bound else ZERO


@subkernel
def gain_without(values: NDArray, group: Any, pull: NDArray) -> float:
    """The mean square of the residuals' pull that a line in this column explains, less a group."""
    n = sx = sxx = sr = sxr = 1e-30
    low, high = group.low, group.high
    for i in range(len(pull)):
        weight = 0.0 if (low <= values[i]) & (values[i] <= high) else 1.0
        x, r = weight * values[i], weight * pull[i]
        n, sx, sxx, sr, sxr = n + weight, sx + x, sxx + x * x, sr + r, sxr + x * r
    spread, tilt = sxx - sx * sx / n, sxr - sx * sr / n
    gain = sr * sr / n + (tilt * tilt / spread if spread > 1e-9 * sxx + 1e-20 else 0.0)
    return gain / n if group.rows and n < len(pull) else 0.0


@subkernel
def best_column(survey: Survey, kinds: tuple[int, int], pull: NDArray) -> tuple[int, int]:
    """The column of x, and the kind of group in it, whose absence would move the fit most."""
    most, column, best = 0.0, 0, TIE
    for j in range(1, len(survey.ranks) // 3 - 1):
        for kind in range(kinds[0], kinds[1] + 1 if survey.profiles[j].levels > 2 else 0):
            gain = gain_without(survey.lines[j], survey.groups[j, kind], pull)
            if gain > most:
                most, column, best = gain, j, kind
    return column, best


@subkernel
def widest_gap(survey: Survey, first: int, stop: int) -> int:
    best = first
    for j in range(first, stop):
        if survey.groups[j, GAP].merit > survey.groups[best, GAP].merit:
            best = j
    return best


@subkernel
def find_lump(survey: Survey, starts: Starts, probes: NDArray, line: NDArray) -> None:
    """A ball of many rows with few around it. No tail shows one: beside it, all rows are tails."""
    n, q, forms, start = survey.sizes, starts.lump.shape[1], starts.lump, starts.facts[LUMP]
    m, centre, most, radius = min(n, PROBES), 0, 0.0, 0.0
    for j in range(1, q):
        sd = survey.profiles[j].sd
        forms[1, j] = 1.0 / (sd * sd * (q - 1)) if sd > 0.0 else 0.0
        for k in range(m):
            step = survey.lines[j, spaced_row(k, m, n)] - survey.profiles[j].median
            probes[j, k] = step * math.sqrt(forms[1, j])
    squares = probes[0]
    for trial in range(min(m, TRIALS)):
        row = spaced_row(trial, min(m, TRIALS), m)
        for k in range(m):
            squares[k] = ZERO
        for j in range(1, q):
            own = probes[j, row]
            for k in range(m):
                squares[k] += (probes[j, k] - own) * (probes[j, k] - own)
        # Two rows are 2 apart in mean square. A lump counts once more for each empty shell.
        bound, outer, clear = 4.0, ZERO, 0.0
        for shell in range(10):
            inner, limit = ZERO, np.float32(bound)
            for k in range(m):
                inner += ONE if squares[k] < limit else ZERO
            clear = clear + 1.0 if inner == outer else 0.0
            merit = (float(inner) - 1.0 - SHELL_COST * float(outer - inner)) * (1.0 + clear)
            if shell and inner < LARGEST_GROUP * m and merit > most:
                most, centre = merit, spaced_row(row, m, n)
                radius = bound * SHELL ** (-0.5 * max(clear, 1.0))  # the middle of the empty space
            bound, outer = bound * SHELL, inner
    for j in range(1, q):
        forms[0, j] = survey.lines[j, centre]
    start.low, start.high, start.merit = 0.0, radius, most / max(m, 1)
    square_distances(survey.lines[:q], np.intp(0), forms, line[:n])
    for i in range(n):
        starts.suspects[LUMP, i] = ONE if line[i] < radius else ZERO


@subkernel
def suspect_far(survey: Survey, distances: NDArray, suspects: NDArray) -> None:
    """The trims by a score."""
    n, q, lines, profiles = survey.sizes, len(survey.ranks) // 3, survey.lines, survey.profiles
    y, r, fitted = profiles[q - 1].median, profiles[q].median, profiles[q + 1].median
    for i in range(n):
        suspects[FAR_Y, i] = abs(lines[q - 1, i] - y)
        suspects[ENDS_OF_Y, i] = abs(survey.ranks[q - 1, i])
        suspects[FAR_RESIDUAL, i] = abs(lines[q, i] - r)
        suspects[FAR_FITTED, i] = abs(lines[q + 1, i] - fitted)
        suspects[AGAINST_TREND, i] = max((r - lines[q, i]) * (lines[q + 1, i] - fitted), 0.0)
        suspects[FAR_CELL, i], suspects[FAR_ROW, i] = ZERO, distances[np.uintp(survey.rows[i])]
    for j in range(1, q - 1):
        median, inverse = profiles[j].median, 1.0 / profiles[j].step
        for i in range(n):
            cell = np.float32(abs(lines[j, i] - median) * inverse)
            suspects[FAR_CELL, i] = cell if cell > suspects[FAR_CELL, i] else suspects[FAR_CELL, i]
    for start in range(FAR_Y, STARTS):
        suspect_top(trimmed_rows(n, q - 1), suspects[start, :n])


@kernel
def make_starts(
    surveys: Survey, scores: NDArray, kept: NDArray, all_starts: Starts, scratch: Any
) -> None:
    """`scores` are those of the filter's first round, and `kept` its rows after the last."""
    line, probes = scratch
    for a in range(len(surveys.problems)):
        survey = one_survey(surveys, a)
        starts = Starts(all_starts.facts[a], all_starts.suspects[a], all_starts.lump[a])
        n, q, suspects = survey.sizes, starts.lump.shape[1], starts.suspects
        y, r = q - 1, q
        centre, bound, pull = survey.profiles[r].median, CLIP * survey.profiles[r].spread, line[:n]
        for i in range(n):
            pull[i] = centre + min(max(survey.lines[r, i] - centre, -bound), bound)
        for start, (j, kind) in (
            (TIED_Y, (y, TIE)),
            (TWO_TIES_IN_Y, (y, SECOND_TIE)),
            (GAP_IN_Y, (y, GAP)),
            (TIED_X, best_column(survey, (np.intp(TIE), np.intp(TIE)), pull)),
            (GAP_IN_X, (widest_gap(survey, np.intp(1), y), GAP)),
            (GAP_IN_RESIDUAL, (r, GAP)),
            (GAP_ALONG, (widest_gap(survey, r + 1, r + len(PROJECTIONS)), GAP)),
            (ONE_COLUMN, best_column(survey, (np.intp(HIGH_TAIL), np.intp(LOW_TAIL)), pull)),
        ):
            suspect_group(survey, j, survey.groups[j, kind], starts.facts[start], suspects[start])
        for i in range(n):
            suspects[NOBODY, i] = ZERO
            suspects[FILTERED, i] = 1.0 - kept[survey.problems, np.uintp(survey.rows[i])]
            suspects[TWO_TIES_IN_Y, i] += suspects[TIED_Y, i]
        find_lump(survey, starts, probes, line)
        suspect_far(survey, scores[survey.problems, DISTANCE], suspects)
        for start in range(STARTS):
            count = ZERO
            for i in range(n):
                count += suspects[start, i]
            starts.facts[start].rows = count
