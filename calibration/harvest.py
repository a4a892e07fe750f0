"""The readings of many damaged tables, with the evidence on each and what it would have cost."""

from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from calibration import public
from calibration.cases import Case, draw
from calibration.small_tables import draw_small
from fastfilter.algorithms.auto import Search, Settings
from fastfilter.data.rows import frozen
from fastfilter.data.sampling import positions, sample_size
from fastfilter.filter.judge import Judge
from fastfilter.filter.readings import Study
from fastfilter.kernels.verdict import MATERIAL

# One case in this many is fitted with no intercept, and every other one of those has a column of 1.
WITHOUT_INTERCEPT = 16
# And one in this many is from `small_tables`.
SMALL = 7
# With fewer training rows, a test error says too little for rates to be counted.
LEAST_ROWS = 70


class Lesson(NamedTuple):
    """One case. Each array has an entry for each reading."""

    is_public: bool
    fault: str
    evidence: NDArray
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
    sample = frozen(X[rows][None]), frozen(y[rows][None]), np.array([len(rows)])
    search = Search(*sample, Settings(None, fit_intercept, 0.0))
    study = search.study or Study(search.sample, ~search.studied, 1.0)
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
    off, gross = bad & (miss > 2.5), bad & (miss > max(6, miss[~bad].max(initial=0)))
    lost, *missed = (kept[:, which].sum(1) / max(which.sum(), 1) for which in (~bad, off, gross))
    return Lesson(case.is_public, case.fault, study.evidence, error, shift, 1 - lost, *missed)


_tables = cache(public.tables)


def _case(number: int, seed: int) -> Case:
    return draw(number, seed, _tables()) if number % SMALL else draw_small(number, seed)


def _lessons(seed: int, numbers: range) -> list[Lesson]:
    with threadpool_limits(1), np.errstate(all="ignore"):
        return [lesson_of(_case(number, seed), number) for number in numbers]


def harvest(count: int, seed: int = 0, batch: int = 1000) -> list[Lesson]:
    first = _lessons(seed, range(1))  # fills the caches of tables and kernels for the workers
    batches = [range(start, min(start + batch, count)) for start in range(1, count, batch)]
    with ProcessPoolExecutor() as pool:
        return first + [
            each for part in pool.map(partial(_lessons, seed), batches) for each in part
        ]


def right_clean_doubts(judge: Judge, count: int, seed: int = 1) -> list[float]:
    """The judge's doubt on new draws of clean public tables that it fits well."""
    doubts = []
    with threadpool_limits(1), np.errstate(all="ignore"):
        for case in (draw(number, seed, _tables()) for number in range(count)):
            if case.fault == "clean" and case.is_public and len(case.y) >= LEAST_ROWS:
                study = study_of(case.X, case.y, True)[0]
                study.decide(judge.scores(study.evidence))
                if lesson_of(case, 1).error[study.verdicts[0].winner] <= MATERIAL:
                    doubts.append(study.verdicts[0].doubt)
    return doubts
