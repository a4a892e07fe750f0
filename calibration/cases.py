"""Draws one training case: a table, a part of it to train on, and the damage done to that part."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from calibration.chance import log_uniform, pick, weighted, whole
from calibration.faults import FAULTS, WEIGHTS
from calibration.line import Line, describe
from calibration.public import Table
from calibration.synthetic import KINDS
from fastfilter.datasets import ATTACKS, COVARIATES, NOISES, make_regression

MIN_ROWS, MAX_ROWS, TEST_ROWS, MAX_SHARE = 6, 3000, 500, 0.4
ATTACKED_SHARE = 0.1

# These were published for their outliers, so they cannot stand for clean tables.
KNOWN_TO_BE_DAMAGED = ("robustbase::", "MASS::phones", "MASS::Animals", "carData::Davis")

_FAULT_NAMES, _FAULT_ODDS = tuple(WEIGHTS), np.array(list(WEIGHTS.values()))
# The textbook table is the one on which any loss of efficiency is seen first.
# So are the kinds that published tables seldom show, and that users fit every day.
_EVERYDAY = ["binary", "counts", "mostly_zero", "one_usual_answer", "zero_rows"]
_EVERYDAY += ["dummies_beside_columns", "polynomial_years"]
_KIND_NAMES = (*KINDS, *["gaussian"] * 3, *["returns"] * 5, *_EVERYDAY * 2, "fan_both_ways")


class Case(NamedTuple):
    table: str  # "package::item" or "synthetic::kind"
    fault: str  # "clean", "a" or "a+b"
    X: NDArray[np.float64]
    y: NDArray[np.float64]
    bad: NDArray[np.bool_]
    test_X: NDArray[np.float64]
    test_y: NDArray[np.float64]
    line: Line  # least squares on the training rows as they were before the damage
    blatant: NDArray[np.bool_] | None = None  # the bad rows of a gross fault laid over the rest

    @property
    def is_public(self) -> bool:
        return not self.table.startswith(("synthetic::", "datasets::"))


def draw(number: int, seed: int, public: list[Table]) -> Case:
    """Case `number` of the series `seed`. With no public tables, every case is synthetic."""
    return any_case(np.random.default_rng((seed, number)), public)


def any_case(rng: Generator, public: list[Table]) -> Case:
    if rng.random() < ATTACKED_SHARE:
        return _attacked(rng)
    is_public = rng.random() < 0.7 and bool(public)
    while True:
        name, X, y, n = from_public(pick_table(public, rng), rng) if is_public else _synthetic(rng)
        # A column that is constant in the training rows says nothing about its effect.
        varied = np.flatnonzero((X[:n] != X[0]).any(axis=0))
        if len(varied) and (not is_public or np.ptp(y[:n]) > 0):
            break
    X = X.take(varied[: n - 3], axis=1)
    if rng.random() < 0.05:  # a far stronger trend leaves the same rows bad
        y = y + X @ (rng.normal(size=X.shape[1]) / X.std(0)) * y.std() * log_uniform(rng, 1, 30)
    test = slice(n, None) if len(y) - n >= 8 else slice(None)
    line = describe(X[:n], y[:n])
    # A few rows are seldom evidence enough, and their honest accidents of shape are many.
    is_clean = rng.random() < (0.35 if is_public else 0.45) + 0.15 * (n < 100)
    fault, train_X, train_y, bad = _damage(X[:n], y[:n], line, is_clean, rng)
    return Case(name, fault, train_X, train_y, bad, X[test].copy(), y[test].copy(), line)


def clean_case(kind: str, X: NDArray, y: NDArray, n: int) -> Case:
    """The first n rows are for training."""
    train, test = (X[:n].copy(), y[:n].copy()), (X[n:], y[n:])
    return Case(f"synthetic::{kind}", "clean", *train, np.zeros(n, bool), *test, describe(*train))


def damaged_case(kind: str, X: NDArray, y: NDArray, n: int, is_clean: bool, rng: Generator) -> Case:
    """The same with any fault, unless it `is_clean`."""
    varied = np.ptp(X[:n], axis=0) > 0
    case = clean_case(kind, X.compress(varied, 1) if varied.any() else X, y, n)
    fault, X, y, bad = _damage(case.X, case.y, case.line, is_clean, rng)
    return case._replace(fault=fault, X=X, y=y, bad=bad)


def _attacked(rng: Generator) -> Case:
    """A problem of `fastfilter.datasets`, whose groups can be larger than accidents make."""
    n = whole(rng, 14, MAX_ROWS)
    d = whole(rng, 1, min(n // 4, 40))
    recipe = {
        "attack": pick(rng, ATTACKS),
        "leverage": log_uniform(rng, 1, 40),
        "pull": log_uniform(rng, max(2, 60 / n**0.5), 150),
        "noise": pick(rng, ("gaussian", *NOISES)),
        "covariates": pick(rng, ("gaussian", *COVARIATES)),
        "scale": log_uniform(rng, 0.03, 3),
        "random_state": int(rng.integers(1 << 62)),
    }
    return _planted(n, d, rng.uniform(0, 0.43 if n > 100 else 0.3), recipe)


def near_attack(rng: Generator) -> Case:
    """What the filter hands to the judge, because so few rows may be a panel's."""
    recipe = {
        "attack": pick(rng, ATTACKS),
        "leverage": log_uniform(rng, 1, 5),
        "pull": log_uniform(rng, 2.5, 7),
        "covariates": "gaussian",
        "random_state": int(rng.integers(1 << 62)),
    }
    return _planted(whole(rng, 180, 800), whole(rng, 1, 15), rng.uniform(0.05, 0.25), recipe)


def _planted(n: int, d: int, eps: float, recipe: dict[str, Any]) -> Case:
    clean = make_regression(n + TEST_ROWS, d, **recipe)
    damaged = make_regression(n + TEST_ROWS, d, eps=eps, **recipe)
    name, bad = f"datasets::{recipe['covariates']}", damaged.corrupted[:n]
    fault, line = recipe["attack"] if bad.any() else "clean", describe(clean.X[:n], clean.y[:n])
    return Case(name, fault, damaged.X[:n], damaged.y[:n], bad, clean.X[n:], clean.y[n:], line)


def pick_table(public: list[Table], rng: Generator) -> Table:
    """Most published tables are tiny, and most that users fit are not."""
    while True:
        table = pick(rng, public)
        chance = min(len(table.cells) / 300, 1) * min(len(table.targets) / 4, 1) ** 0.5
        if not table.name.startswith(KNOWN_TO_BE_DAMAGED) and rng.random() < chance:
            return table


def from_public(table: Table, rng: Generator) -> tuple[str, NDArray, NDArray, int]:
    """A name, shuffled rows, and how many of the first ones are for training."""
    total, width = table.cells.shape
    n = min(round(0.7 * total), MAX_ROWS) if total >= 26 else total
    is_cut = rng.random() < 0.2
    if is_cut:
        n = whole(rng, MIN_ROWS, n)
    cells = table.cells[rng.permutation(total)[: n + TEST_ROWS]]
    target = pick(rng, table.targets)
    columns = np.delete(np.arange(width), target)
    chance, most = rng.random(), len(columns)
    if chance < 0.3:
        most = whole(rng, 1, most)
    elif chance < 0.35:
        is_dummy = ((cells == 0) | (cells == 1)).all(axis=0)[columns]
        columns = columns[is_dummy] if is_dummy.any() else columns
    # Or else most of the cut tables would have hardly more rows than columns.
    most = min(most, n // pick(rng, (2, 3, 5)) if is_cut else n - 3)
    columns = np.sort(rng.permutation(columns)[:most])
    return table.name, cells.take(columns, axis=1), cells[:, target], n


def _synthetic(rng: Generator) -> tuple[str, NDArray, NDArray, int]:
    name, n = pick(rng, _KIND_NAMES), whole(rng, pick(rng, (MIN_ROWS, 60)), MAX_ROWS)
    # A kind sizes its width by the rows asked for, so the test rows are kept in proportion.
    X, y = KINDS[name](rng, n + min(TEST_ROWS, max(n, 12)))
    order = rng.permutation(len(y))
    return f"synthetic::{name}", X[order], y[order], n


def _damage(
    clean_X: NDArray, clean_y: NDArray, line: Line, is_clean: bool, rng: Generator
) -> tuple[str, NDArray, NDArray, NDArray]:
    n, chance = len(clean_y), rng.random()
    # A fault may find nothing to change, such as a dummy to flip: another is then drawn.
    for _ in range(0 if is_clean else 20):
        X, y, names = clean_X.copy(), clean_y.copy(), []
        for count in _counts(n, chance > 0.86, rng):
            names.append(_FAULT_NAMES[weighted(rng, _FAULT_ODDS)])
            before_X, before_y = X.copy(), y.copy()
            rows = FAULTS[names[-1]](X, y, count, line, rng)
            if not _changed(X[rows], y[rows], before_X[rows], before_y[rows]).any():
                break
        else:
            bad = _changed(X, y, clean_X, clean_y)
            if 0 < bad.sum() <= MAX_SHARE * n and np.isfinite(X).all() and np.isfinite(y).all():
                return "+".join(names), X, y, bad
    return "clean", clean_X.copy(), clean_y.copy(), np.zeros(n, dtype=bool)


def _counts(n: int, is_pair: bool, rng: Generator) -> list[int]:
    chance = rng.random()
    if chance < 0.1:
        share = log_uniform(rng, 1 / n, max(1 / n, 0.02))
    elif chance < 0.5:
        share = log_uniform(rng, 0.02, 0.3)
    else:
        share = rng.uniform(0.02, 0.3) if chance < 0.92 else rng.uniform(0.3, MAX_SHARE)
    count = min(max(round(share * n), 1 + is_pair), int(MAX_SHARE * n))
    if not is_pair:
        return [count]
    first = min(max(round(count * rng.uniform(0.2, 0.8)), 1), count - 1)
    return [first, count - first]


def _changed(X: NDArray, y: NDArray, old_X: NDArray, old_y: NDArray) -> NDArray:
    return (old_X != X).any(axis=1) | (old_y != y)
