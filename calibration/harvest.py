"""The readings of many damaged tables, with the evidence on each and what it would have cost."""

import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from calibration import dependent, discrete, gross, public, small_tables
from calibration.cases import Case, any_case, draw, near_attack
from fastfilter.algorithms.auto import Search, Settings
from fastfilter.data.memory import MemoryRows
from fastfilter.data.sampling import positions, sample_size
from fastfilter.filter.judge import weigh
from fastfilter.filter.readings import Study
from fastfilter.kernels.network import Judge
from fastfilter.kernels.verdict import MATERIAL

# One case in this many is fitted with no intercept, and every other one of those has a column of 1.
WITHOUT_INTERCEPT = 16
# With fewer training rows, a test error says too little for rates to be counted.
LEAST_ROWS = 70


class Lesson(NamedTuple):
    """One case. Each array has an entry for each reading."""

    is_public: bool
    fault: str
    evidence: NDArray
    barred: NDArray  # from the judge
    error: NDArray  # on held-out rows, over that of least squares before the damage
    shift: NDArray  # from that fit, in its sigma
    lost: NDArray  # the share of the honest rows that are dropped
    missed: NDArray  # the share kept of the bad rows that lie off the line
    missed_gross: NDArray  # and of those that lie further off than any honest row


def study_of(X: NDArray, y: NDArray, fit_intercept: bool) -> tuple[Study, NDArray, NDArray]:
    """The readings that `fit` would make, their slopes and intercept, and the rows that they read.

    A table that looks Gaussian is read too: the next one like it may just fail that test.
    """
    rows = positions(len(y), sample_size(X.shape[1]), 0)
    whole = len(rows) == len(y)
    search = Search(MemoryRows(X, y).lend(rows), Settings(None, fit_intercept, 0.0), whole)
    study = search.study or Study(search.sample, ~search.studied, 1.0, whole)
    units = search.sample.model.units[0]
    beta = study.readings.beta[0, : len(study.evidence)]
    raw = beta * (units["inverse_spread"] / units["inverse_spread"][-1])
    fits = np.column_stack([raw[:, 1:-1], raw[:, 0] - raw @ units["centre"]])
    return study, fits, rows[study.survey.rows[0, : study.survey.sizes[0]]]


def trimmed_rms(errors: NDArray) -> NDArray:
    """Of each column, less its worst 1%: held-out rows of real tables hold entry errors too."""
    squares = np.sort(errors * errors, axis=0)
    return np.sqrt(squares[: round(0.99 * len(squares))].mean(0))


def lesson_of(case: Case, number: int) -> Lesson:
    X, y, test_X, line, level = case.X, case.y, case.test_X, case.line, 0.0
    fit_intercept = number % WITHOUT_INTERCEPT > 0
    if not fit_intercept and number // WITHOUT_INTERCEPT % 2:
        X, test_X = (np.column_stack([each, np.ones(len(each))]) for each in (X, test_X))
    elif not fit_intercept:
        level = line.intercept
    study, fits, rows = study_of(X, y - level, fit_intercept)
    predicted, clean = test_X @ fits[:, :-1].T + fits[:, -1] + level, line.predict(case.test_X)
    rounding = 1e-7 * line.spread
    error = trimmed_rms(case.test_y[:, None] - predicted) + rounding
    error /= trimmed_rms(case.test_y - clean) + rounding
    shift = trimmed_rms(predicted - clean[:, None]) / (line.sigma + rounding)

    kept, bad = study.readings.kept[0, : len(fits), : len(rows)], case.bad[rows]
    miss = np.abs(y - line.predict(case.X))[rows] / (line.sigma + rounding)
    blatant = np.zeros_like(bad) if case.blatant is None else case.blatant[rows]

    def share_kept(which: NDArray) -> NDArray:
        return kept[:, which].sum(1) / max(which.sum(), 1)

    # A blatant fault counts even where it lies near the line. To find it makes up for no other.
    missed = (
        np.maximum(share_kept(blatant), share_kept(off & ~blatant))
        for off in (bad & (miss > 2.5), bad & (miss > max(6, miss[~bad].max(initial=0))))
    )
    lost, honest = 1 - share_kept(~bad), y[rows][~bad]
    # Where most of y is one value, the other rows are what the regression is about.
    if 0 < np.count_nonzero(others := ~bad & (y[rows] != np.median(honest))) < len(honest) / 2:
        lost = np.maximum(lost, 1 - share_kept(others))
    seen = study.evidence, study.readings.facts["barred"][0, : len(fits)].copy()
    return Lesson(case.is_public, case.fault, *seen, error, shift, lost, *missed)


_tables = cache(public.tables)


# Each series, and its number of cases. All but the first teach a line that it seldom comes near.
SERIES: dict[str, tuple[Callable[[Generator], Case], int]] = {
    "any": (lambda rng: any_case(rng, _tables()), 280_000),
    "two faults": (lambda rng: gross.one_fault_over_another(rng, _tables()), 40_000),
    "near attack": (near_attack, 12_000),
    "huddle": (small_tables.huddle, 48_000),
    "giants": (lambda rng: small_tables.giants(rng, _tables()), 6_000),
    "far both ways": (small_tables.far_both_ways, 6_000),
    "block at an end": (small_tables.block_at_an_end, 10_000),
    "returns": (small_tables.window_of_returns, 22_000),
    "stray cells": (small_tables.stray_cells, 5_000),
    "handful": (small_tables.handful, 72_000),
    "rare amounts": (small_tables.rare_amounts, 4_000),
    "clusters": (dependent.clusters, 40_000),
    "fan": (dependent.fan, 6_000),
    "wandering": (dependent.wandering, 5_000),
    "outcomes": (discrete.outcomes, 24_000),
    "rare outcomes": (discrete.rare_outcomes, 12_000),
    "strays": (discrete.strays_off_a_constant, 3_000),
    "omitted factor": (discrete.omitted_factor, 12_000),
    "many levels": (discrete.many_levels, 3_000),
}


def lessons_of(series: str, numbers: range) -> list[Lesson]:
    make, seed = SERIES[series][0], zlib.crc32(series.encode())
    with threadpool_limits(1), np.errstate(all="ignore"):
        return [lesson_of(make(default_rng((seed, number))), number) for number in numbers]


def harvest(share: float = 1.0, batch: int = 1000) -> list[Lesson]:
    """This share of each series."""
    lessons_of("any", range(1))  # fills the caches of tables and kernels for the workers
    with ProcessPoolExecutor() as pool:
        parts = [
            pool.submit(lessons_of, series, range(round(share * count))[start : start + batch])
            for series, (_, count) in SERIES.items()
            for start in range(0, round(share * count), batch)
        ]
        return [lesson for part in parts for lesson in part.result()]


def right_clean_doubts(judge: Judge, count: int, seed: int = 1) -> list[float]:
    """The judge's doubt on new draws of clean public tables that it fits well."""
    doubts = []
    with threadpool_limits(1), np.errstate(all="ignore"):
        for case in (draw(number, seed, _tables()) for number in range(count)):
            if case.fault == "clean" and case.is_public and len(case.y) >= LEAST_ROWS:
                study = study_of(case.X, case.y, True)[0]
                study.decide(weigh(judge, study.evidence).scores)
                if lesson_of(case, 1).error[study.verdicts[0].winner] <= MATERIAL:
                    doubts.append(study.verdicts[0].doubt)
    return doubts
