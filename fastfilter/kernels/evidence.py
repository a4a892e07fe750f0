"""What can be said for and against each reading: one record of statistics for the judge."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .settle import Readings
from .starts import FILTERED, NAMED, TIED_X, TIED_Y
from .state import record
from .statistics import (
    LEAST,
    Lines,
    face_upwards,
    log_size,
    of_all_rows,
    of_columns,
    of_dropped,
    of_kept,
    of_pairs,
    pair_rows,
    view_reading,
)
from .summaries import TINY, ZERO, log_ratio, total
from .survey import Survey, one_survey

_NAMED = "tied_y two_ties gap_in_y tied_x gap_in_x gap_in_residual gap_along lump filtered"
_OF_TABLE = """rows rows_per_term terms dummies levels_in_y mode_of_y mode_is_zero all_explained
    tied_y_is_zero tied_y_inside tied_x_is_zero tied_x_levels"""
_OF_READING = """cutoff fenced merit dropped_share dropped_rows lost_terms kept_at_mode knee_matters
    support moved scale_over_least scale_over_all surprise surprise_by_row"""
# `kernels.statistics` works out these five kinds.
_OF_PAIRS = "shared_noise dropped_together all_shared_noise"
_OF_ALL_ROWS = "upper_miss near_cutoff past_cutoff trend_in_all"
_OF_KEPT = """trend signal explained noise noise_skew noise_tails bend fan
    noise_at_ends fitted_sd fitted_skew fitted_tails y_sd y_skew y_tails leverage_tails"""
_OF_DROPPED = """least_miss most_miss side with_trend place at_ends far_in_x nearest_in_x
    trend_in_dropped dropped_y dropped_y_sd dropped_fit_sd dropped_noise among_kept
    among_dropped"""
_OF_COLUMNS = """shift_in_y spread_in_y shift_in_x second_shift typical_shift shift_in_dummy
    shift_by_chance least_spread least_kept_spread column_slope column_bend column_fan
    fan_to_dropped company company_in_y least_company most_company"""
STATISTICS = (
    # Of each named group: how much of it is kept, and that times how sharply it stands out.
    *(f"{group}_{what}" for group in _NAMED.split() for what in ("kept", "left")),
    *f"{_OF_TABLE} {_OF_READING} {_OF_PAIRS} {_OF_ALL_ROWS}".split(),
    *f"{_OF_KEPT} {_OF_DROPPED} {_OF_COLUMNS}".split(),
)
EVIDENCE = record(**dict.fromkeys(STATISTICS, np.float32))
# Lines of float32 scratch that `weigh_readings` needs.
SCRATCH_LINES = len(Lines._fields) + 2


@subkernel
def is_zero(value: float, unit: Any) -> bool:
    """Whether a standardised cell was 0, which blanks and honest amounts often are."""
    return value == -unit.centre * unit.inverse_spread


@subkernel
def of_table(survey: Survey, units: NDArray, starts: NDArray, e: Any) -> None:
    n, y, dummies, below = survey.sizes, len(units) - 1, 0, 0
    profile, tie, x_tie = survey.profiles[y], starts[TIED_Y], starts[TIED_X]
    for j in range(1, y):
        dummies += survey.profiles[j].levels <= 2
    for i in range(n):
        below += survey.lines[y, i] < tie.low
    e.rows, e.rows_per_term, e.terms = math.log(n), math.log(n / y), math.log(y)
    e.dummies, e.levels_in_y = dummies / (y - 1), math.log(profile.levels)
    e.mode_of_y = (profile.mode_rows - 1.0) / n
    e.mode_is_zero = e.mode_of_y * is_zero(profile.mode, units[y])
    if tie.rows:
        e.tied_y_is_zero = is_zero(tie.low, units[y])
        e.tied_y_inside = math.sqrt(min(below, n - below - tie.rows) / n)
    if x_tie.rows:
        e.tied_x_is_zero = is_zero(x_tie.low, units[x_tie.line])
        e.tied_x_levels = math.log(survey.profiles[x_tie.line].levels)


@subkernel
def surprise(left: float, spare: float, dropped: float, n: int) -> float:
    """About -log of the chance that some such drop leaves this share of Gaussian rows' squares.

    Among a few rows, some always look far from a fit of the rest.
    """
    a, b = 0.5 * max(spare, 0.01), 0.5 * dropped
    ways = math.lgamma(n + 1.0) - math.lgamma(dropped + 1.0) - math.lgamma(n - dropped + 1.0)
    left = min(left, 0.999, a / (a + b))  # the tail's formula holds below the mean
    tail = a * math.log(left) + (b - 1.0) * math.log1p(-left)
    return math.lgamma(a + 1.0) + math.lgamma(b) - math.lgamma(a + b) - tail - ways


@subkernel
def of_reading(survey: Survey, readings: Readings, k: int, plans: NDArray, e: Any) -> None:
    n, y = survey.sizes, len(survey.ranks) // 3 - 1
    facts, whole, kept = readings.facts[k], readings.facts[0], readings.kept[k]
    support, moved, at_mode, mode = 0, ZERO, ZERO, survey.profiles[y].mode
    for number in range(len(plans)):
        support += facts.plans >> number & 1
    own = squares = np.float32(TINY)
    for i in range(n):
        r, plain = readings.residuals[k, i], readings.residuals[0, i]
        moved += kept[i] * abs(r - plain)
        own, squares = own + kept[i] * r * r, squares + plain * plain
        at_mode += kept[i] if survey.lines[y, i] == mode else ZERO
    e.cutoff, e.fenced = plans[facts.plan].cutoff, plans[facts.plan].start < NAMED
    e.dropped_share, e.dropped_rows = 1.0 - facts.rows / n, math.log1p(n - facts.rows)
    e.lost_terms, e.kept_at_mode = whole.terms - facts.terms, max(at_mode - 1.0, 0.0) / facts.rows
    e.support, e.moved = math.log(support), log_size(moved / facts.rows / facts.scale)
    e.knee_matters, e.scale_over_all = facts.knee_matters, log_ratio(facts.scale, whole.scale)
    if facts.rows < n:
        left = (float(own) + (LEAST * facts.scale) ** 2) / float(squares)
        found = surprise(left, facts.rows - facts.terms, n - facts.rows, n)
        e.surprise, e.surprise_by_row = math.asinh(found), math.asinh(found / (n - facts.rows))


@subkernel
def compare_readings(evidence: NDArray) -> None:
    """Measure the sizes of the residuals from the least that any reading has."""
    upper = scale = np.inf
    for e in evidence:
        upper, scale = min(upper, e.upper_miss), min(scale, e.scale_over_all)
    for k in range(len(evidence)):
        e = evidence[k]
        e.upper_miss, e.scale_over_least = e.upper_miss - upper, e.scale_over_all - scale
        e.all_explained, e.all_shared_noise = evidence[0].explained, evidence[0].shared_noise


@kernel
def weigh_readings(
    plans: NDArray, units: NDArray, found: Any, every: Readings, evidence: Any, scratch: Any
) -> None:
    """Fill a record for each reading in turn. `evidence` has them as records, then as a matrix."""
    (surveys, starts), (records, cells), (lines, sums, pairs), first = found, evidence, scratch, 0
    for a in range(len(every.counts)):
        survey, count = one_survey(surveys, a), every.counts[a]
        n, y, rows = survey.sizes, units.shape[1] - 1, (every.kept[a], every.residuals[a])
        readings = Readings(count, every.facts[a], every.beta[a], *rows, every.leverages[a])
        pair_rows(survey.ranks, n, lines[0], pairs)
        for k in range(count if n else 0):
            facts, e, w, y_ranks = readings.facts[k], records[first + k], lines, survey.ranks[y]
            v = Lines(
                readings.kept[k, :n], w[3, :n], w[4, :n], w[5, :n], w[6, :n], w[7, :n],
                w[8, :n], w[9, :n], w[10, :n], w[11, :n], w[12, :n],
            )  # fmt: skip
            signal = view_reading(
                survey.lines[y], readings.residuals[k], readings.leverages[k], facts, v
            )
            of_table(survey, units[survey.problems], starts.facts[a], e)
            of_reading(survey, readings, k, plans, e)
            of_all_rows(v, facts.scale, y_ranks, e)
            of_kept(v, facts.rows, signal, y_ranks, e)
            of_pairs(v, pairs, e)
            of_columns(v, facts.rows, survey, (lines, sums), e)
            if facts.rows < n:
                of_dropped(v, facts.rows, y_ranks, e)
            face_upwards(e)
            for start in range(NAMED):
                group = starts.facts[a, start]
                kept = total(starts.suspects[a, start], v.kept) / group.rows if group.rows else 1.0
                merit = math.log1p(10.0 * (group.rows / n if start == FILTERED else group.merit))
                cells[first + k, 2 * start], cells[first + k, 2 * start + 1] = kept, kept * merit
                e.merit = max(e.merit, (1.0 - kept) * merit)
        compare_readings(records[first : first + count])
        first += count
