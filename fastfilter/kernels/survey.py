"""What each column of a small sample shows by itself: its ranks, its ties and its widest gap."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .directions import AXIS, FAR_ROWS, FITTED, RESIDUAL, SPLIT
from .jit import inlined, kernel, subkernel
from .products import apply_form
from .state import record
from .units import spaced_row

# The filter's first projections follow the columns of a row, and are surveyed like them.
PROJECTIONS = (RESIDUAL, FITTED, AXIS, SPLIT, FAR_ROWS)
# A group of bad rows is a minority, by a margin.
LARGEST_GROUP = 0.45
# A trim suspects this share of the spare rows. Fewer would leave part of a large group in.
TRIM = 0.43

ROW, MAGNITUDE = (1 << 16) - 1, (1 << 63) - 1

# A group is the rows whose value is from low to high.
GROUP = record(low=float, high=float, rows=float, merit=float)
TIE, HIGH_TAIL, LOW_TAIL, GAP, SECOND_TIE = range(5)
GROUPS = 5
PROFILE = record(
    median=float,
    spread=float,  # half the range of the middle two thirds, or else of all rows
    sd=float,
    step=float,  # what a far cell is measured in; infinite for a dummy, whose rare level is not far
    levels=float,
    mode=float,
    mode_rows=float,
)


class Survey(NamedTuple):
    """A few rows of each problem, none of them wild."""

    problems: Any  # which problem of the sample each is
    sizes: Any
    rows: NDArray  # (m,): their places in the sample
    lines: NDArray  # (q + len(PROJECTIONS), m): standardised rows, padded with infinity
    ranks: NDArray  # (3 q, m), float32: by column, standard ranks, their squares, and `company`
    profiles: NDArray  # (lines,) PROFILE
    groups: NDArray  # (lines, GROUPS) GROUP


@inlined
def one_survey(survey: Survey, a: int) -> Survey:
    rows, lines, ranks = survey.rows[a], survey.lines[a], survey.ranks[a]
    g, n = survey.problems[a], survey.sizes[a]
    return Survey(g, n, rows, lines, ranks, survey.profiles[a], survey.groups[a])


@kernel
def pick_rows(
    columns: NDArray, sizes: NDArray, forms: NDArray, survey: Survey, keys: NDArray
) -> None:
    """Fill the survey's lines, and for each but the first its keys.

    A key is a cell's bits, with its row in place of the last 16. To sort them is an argsort, at a
    quarter of the cost.
    """
    q, most = columns.shape[1], survey.rows.shape[1]
    for a in range(len(survey.problems)):
        g, rows, lines, n = survey.problems[a], survey.rows[a], survey.lines[a], 0
        for k in range(min(most, sizes[g])):
            rows[n] = spaced_row(k, most, sizes[g])
            n += columns[g, 0, rows[n]] > 0.0
        for j in range(q):
            for k in range(n):
                lines[j, k] = columns[g, j, np.uintp(rows[k])]
        for k, line in enumerate(PROJECTIONS):
            apply_form(forms[g, line], lines, np.intp(0), 1.0, lines[q + k, :n])
        for j in range(len(lines)):
            for k in range(n, most):
                lines[j, k] = np.inf
        for j in range(1, len(lines)):
            for k in range(most):
                bits = np.float64(lines[j, k]).view(np.int64)
                keys[a, j - 1, k] = (-(bits & MAGNITUDE) if bits < 0 else bits) & ~ROW | k
        survey.sizes[a] = n


@subkernel
def set_group(group: Any, low: float, high: float, rows: float, merit: float) -> None:
    group.low, group.high, group.rows, group.merit = low, high, rows, merit


@subkernel
def scan_values(ordered: NDArray, profile: Any, groups: NDArray, scratch: NDArray) -> None:
    """Walk the distinct values. A tie counts by its size and distance, a gap by its width.

    Lines 1 and 2 of `scratch` get each cell's rank, and the log of the size of its tie.
    """
    n, start, tie, gap = len(ordered), 0, groups[TIE], groups[GAP]
    median, least, most = profile.median, ordered[0], ordered[n - 1]
    levels = mode_rows = best_tie = second_tie = best_gap = 0.0
    for stop in range(1, n + 1):
        value, following = ordered[start], ordered[min(stop, n - 1)]
        if following <= value and stop < n:
            continue
        rows, levels = stop - start, levels + 1.0
        rank, company = float(start + stop - n), math.log(rows) if rows > 1 else 0.0
        for k in range(start, stop):
            scratch[1, np.uintp(k)], scratch[2, np.uintp(k)] = rank, company
        if rows > mode_rows:
            profile.mode, mode_rows = value, rows
        merit = (rows - 1) * (value - median) * (value - median)
        if merit > second_tie and rows < LARGEST_GROUP * n:
            first = merit > best_tie
            if first:
                set_group(groups[SECOND_TIE], tie.low, tie.high, tie.rows, tie.merit)
            size = math.sqrt(merit / n) / profile.spread
            set_group(groups[TIE if first else SECOND_TIE], value, value, rows, size)
            best_tie, second_tie = max(best_tie, merit), min(best_tie, merit)
        above, rows, width = 2 * stop > n, min(stop, n - stop), following - value
        rest = value - least if above else most - following
        if width * width * rows > best_gap * rest * rest and rest > 0 and rows < LARGEST_GROUP * n:
            best_gap, middle = width * width * rows / (rest * rest), value + 0.5 * width
            low, high = (middle, np.inf) if above else (-np.inf, middle)
            set_group(gap, low, high, rows, math.sqrt(best_gap / n))
        start = stop
    profile.levels, profile.mode_rows = levels, mode_rows


@subkernel
def trimmed_rows(n: int, terms: int) -> int:
    return int(TRIM * max(n - terms, 0) + 0.5)


@kernel
def survey_lines(order: NDArray, survey: Survey, scratch: NDArray) -> None:
    """`order` has the sorted keys."""
    q = survey.ranks.shape[1] // 3
    for a in range(len(order)):
        n = survey.sizes[a]
        ordered, sorted_ranks, trim = scratch[0, :n], scratch[1, :n], trimmed_rows(n, q - 1)
        for j in range(1, survey.lines.shape[1] if n else 0):
            line, places = survey.lines[a, j], order[a, j - 1]
            profile, groups = survey.profiles[a, j], survey.groups[a, j]
            for k in range(n):
                ordered[k] = line[np.uintp(places[k] & ROW)]
            profile.median = median = 0.5 * (ordered[n // 2] + ordered[(n - 1) // 2])
            middle, whole = ordered[n - 1 - n // 6] - ordered[n // 6], ordered[n - 1] - ordered[0]
            profile.spread = 0.5 * (middle if middle else whole if whole else 1.0)
            scan_values(ordered, profile, groups, scratch)
            high, low = ordered[n - 1 - trim], ordered[trim]
            set_group(groups[HIGH_TAIL], np.nextafter(high, np.inf), np.inf, trim, 0.0)
            set_group(groups[LOW_TAIL], -np.inf, np.nextafter(low, -np.inf), trim, 0.0)
            mean = squares = rank_squares = company = 0.0
            for k in range(n):
                step = ordered[k] - median
                mean, squares = mean + step / n, squares + step * step / n
                company += scratch[2, k] / n
                rank_squares += sorted_ranks[k] * sorted_ranks[k] / n
            profile.sd = math.sqrt(max(squares - mean * mean, 0.0))
            profile.step = (profile.spread if middle else 1.0) if profile.levels > 2 else np.inf
            if j < q:
                ranks, unit = survey.ranks[a, j], 1.0 / math.sqrt(rank_squares + 1e-30)
                for k in range(n):
                    ranks[np.uintp(places[k] & ROW)] = sorted_ranks[k] * unit
                    survey.ranks[a, 2 * q + j, np.uintp(places[k] & ROW)] = scratch[2, k] - company
                for k in range(n):
                    survey.ranks[a, q + j, k] = ranks[k] * ranks[k]
