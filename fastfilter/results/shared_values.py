"""Values, and whole records, that are much commoner among flagged rows than among kept ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import bdtrc

from ..data.rows import Piece
from ..data.schema import Schema
from .yardstick import Headcount

# No method drops a row for a residual below this many scales.
LEAST_CUTOFF = 2.0
# A value is shared by at least this many flagged rows, and this share of them.
LEAST_ROWS, LEAST_SHARE = 3, 0.02
# It is this many times commoner among them than among the kept rows.
COMMONER = 4
# The chance of naming a value that has nothing to do with the flags.
FALSE_ALARMS = 0.001
# Copies also share each of their cells. They are named if they are this much of such rows.
NEARLY = 0.8


class Shared(NamedTuple):
    """Cells that rows have in common. Column d is the target."""

    columns: tuple[int, ...]
    values: tuple[float, ...]

    def matches(self, X: NDArray, y: NDArray) -> NDArray:
        same = np.ones(len(y), bool)
        for j, value in zip(self.columns, self.values, strict=True):
            same &= (X[:, j] if j < X.shape[1] else y) == value
        return same


class _Candidate(NamedTuple):
    shared: Shared
    holders: NDArray  # one bool a flagged row of the sample
    preference: float


def _subjects(schema: Schema, d: int) -> list[tuple[int, ...]]:
    """The columns that together hold one value. An interaction is no value of the user's."""
    if not schema.terms:
        return [(j,) for j in range(d)]
    return [term.columns for term in schema.terms if ":" not in term.name]


def _keys(cells: NDArray) -> NDArray:
    """One item a row, equal where the rows are."""
    if cells.shape[1] == 1:
        return cells[:, 0]
    cells = np.ascontiguousarray(cells + 0.0)  # -0.0 has other bytes than 0.0
    return cells.view(f"V{cells.strides[0]}")[:, 0]


def _chance(among_flagged: int, flagged: int, among_kept: int, kept: int) -> float:
    """That flags blind to a value would fall on so many of its rows. The binomial errs high."""
    return float(bdtrc(among_flagged - 1, among_flagged + among_kept, flagged / (flagged + kept)))


def _telling_rows(flagged: NDArray, kept: NDArray, tests: int) -> list[NDArray]:
    """For each value of these cells that goes with the flags, which flagged rows hold it."""
    keys = _keys(flagged)
    values, counts = np.unique(keys, return_counts=True)
    common = (counts >= max(LEAST_ROWS, LEAST_SHARE * len(keys))).nonzero()[0]
    if not len(common):
        return []
    others, found = _keys(kept), []
    for value, count in zip(values[common], counts[common], strict=True):
        among_kept = int(np.count_nonzero(others == value))
        commoner = count * len(others) >= COMMONER * among_kept * len(keys)
        chance = _chance(count, len(keys), among_kept, len(others))
        if commoner and chance * tests * len(common) < FALSE_ALARMS:
            found.append(keys == value)
    return found


def _is_step_of_tail(value: float, y: NDArray, rows: NDArray, scale: float) -> bool:
    """In the tail of a count, each value is flagged for its size alone, and the next is as common.

    `rows` is how many rows of the table each entry of `y` stands for.
    """
    near = (np.abs(y - value) < LEAST_CUTOFF * scale) & (y != value)
    beside = np.bincount(np.unique(y[near], return_inverse=True)[1], rows[near], minlength=1)
    return bool(2 * beside.max() >= rows[y == value].sum())


def find_shared(
    kept: Piece, flagged: Piece, count: Headcount, scale: float, schema: Schema, most: int
) -> list[Shared]:
    """From samples of the rows. Each explains the most of what those before it leave."""
    d, sizes = kept.X.shape[1], np.array([len(flagged.y), len(kept.y)])
    if sizes[0] < LEAST_ROWS or not sizes[1]:
        return []
    bad, good = (np.column_stack([each.X, each.y]) for each in (flagged, kept))
    record = tuple(range(d + 1))
    subjects = [(d,), *_subjects(schema, d), record]
    y = np.append(flagged.y, kept.y)
    stands_for = np.repeat([count.flagged, count.kept] / sizes, sizes)
    candidates = []
    ordered = np.sort(bad, axis=0)
    repeats = (ordered[LEAST_ROWS - 1 :] == ordered[: 1 - LEAST_ROWS]).any(0)
    for columns in (each for each in subjects if all(repeats[j] for j in each)):
        at = list(columns)
        found = _telling_rows(bad[:, at], good[:, at], len(subjects))
        if found and columns is record and 2 * len(np.unique(_keys(good))) < len(good):
            continue  # in a table of factors and counts, every row has copies
        for holders in found:
            values = tuple(bad[holders.argmax(), at].tolist())
            if columns != (d,) or not _is_step_of_tail(values[0], y, stands_for, scale):
                preference = 1 / NEARLY if columns is record else 1.0
                candidates.append(_Candidate(Shared(columns, values), holders, preference))
    return _choose(candidates, np.ones(len(bad), bool), most)


def _choose(candidates: list[_Candidate], left: NDArray, most: int) -> list[Shared]:
    chosen: list[Shared] = []
    while len(chosen) < most:
        # A value that mostly rides on an earlier one is no cause of its own.
        candidates = [
            each
            for each in candidates
            if left[each.holders].sum() >= max(LEAST_ROWS, each.holders.sum() / 2)
        ]
        if not candidates:
            break
        best = max(candidates, key=lambda each: left[each.holders].sum() * each.preference)
        chosen.append(best.shared)
        left = left & ~best.holders
    return chosen
