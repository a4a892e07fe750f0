"""Faults that nobody would dispute, laid over a case. They must not hide its other bad rows."""

import numpy as np
from numpy.random import Generator

from calibration.cases import MAX_SHARE, TEST_ROWS, Case, any_case, clean_case
from calibration.chance import log_uniform, pick, sign, weighted, whole
from calibration.faults import FAULTS, WEIGHTS
from calibration.faults.common import column, measured
from calibration.ingredients import in_units, mixed, noise, respond
from calibration.public import Table

_NAMES, _ODDS = tuple(WEIGHTS), np.array(list(WEIGHTS.values()))


def add_gross_fault(case: Case, count: int, rng: Generator) -> Case:
    """Move y or one x far out in some honest rows: all to one code, or each its own way."""
    X, y, line, n = case.X.copy(), case.y.copy(), case.line, len(case.y)
    count = min(count, int(MAX_SHARE * n) - case.bad.sum())
    if count < 1:
        return case
    rows = rng.permutation(np.flatnonzero(~case.bad))[:count]
    if rng.random() < 0.55:
        values, spread = y, line.spread if n > 30 else line.unit
    else:
        j = column(line, rng, measured(line))
        values, spread = X[:, j], line.sds[j]
    step = sign(rng) * spread * log_uniform(rng, 12, pick(rng, (50, 3000)))
    if rng.random() < 0.5:
        values[rows] = values[rows[0]] + step
    else:
        values[rows] += step * rng.uniform(1, pick(rng, (1, 3)), count)
    blatant = np.isin(np.arange(n), rows)
    fault = "gross" if case.fault == "clean" else f"{case.fault}+gross"
    return case._replace(fault=fault, X=X, y=y, bad=case.bad | blatant, blatant=blatant)


def _plain_with_a_fault(rng: Generator) -> Case:
    """On so plain a table, even a moderate fault is beyond doubt."""
    n = whole(rng, 60, 1500)
    X = mixed(rng, n + TEST_ROWS, 10)
    case = clean_case("plain", *in_units(rng, *respond(rng, X, noise(rng, len(X)))), n)
    name = pick(rng, (_NAMES[weighted(rng, _ODDS)],) * 4 + ("y_in_one_level",))
    X, y = case.X.copy(), case.y.copy()
    FAULTS[name](X, y, whole(rng, n // 60 + 1, n // 5), case.line, rng)
    bad = (case.X != X).any(1) | (y != case.y)
    return case._replace(fault=name, X=X, y=y, bad=bad) if bad.any() else case


def one_fault_over_another(rng: Generator, public: list[Table]) -> Case:
    case = any_case(rng, public) if rng.random() < 0.6 else _plain_with_a_fault(rng)
    return add_gross_fault(case, whole(rng, 1, len(case.y) // pick(rng, (7, 7, 100))), rng)
