"""Why rows were flagged: a few causes, with every flagged row counted under exactly one."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .fitted import LEAST_CUTOFF, Fold, Line, Piece
from .outliers import CANCELLATION, IN_GROUP, IN_X, Diagnostics
from .samples import is_flagged
from .shared_values import Shared

MOST_CAUSES = 5
# When there are too many causes, variables to blame for less than this share are pooled first.
MINOR_SHARE = 0.1


class Cause(NamedTuple):
    """Its fields are keys of a saved file, and docs/saving.md lists the kinds."""

    kind: str
    rows: int
    columns: tuple[int, ...] = ()  # of X, where rows share `values`
    values: tuple[float, ...] = ()
    variable: int | None = None  # the one to blame, among `Schema.user_columns`
    span: tuple[float, ...] = ()  # the least and the greatest distance from the line


class _Tally(NamedTuple):
    rows: int
    least: float
    greatest: float


# A row's code is its place in these kinds, then in the shared values, then in the variables.
PLAIN_KINDS = ("above", "below", "near", "group", "other")
ABOVE, BELOW, NEAR, GROUP, OTHER = range(len(PLAIN_KINDS))


def _sort_rows(line: Line, shared: list[Shared], piece: Piece) -> tuple[NDArray, NDArray]:
    """Each flagged row's code, as far as the row alone tells it, and its distance from the line."""
    flagged = is_flagged(piece.weight, piece.used)
    residual = line.residuals(piece)[flagged]
    X, y = piece.X[flagged] if shared else piece.X[:0], piece.y[flagged]
    reach = LEAST_CUTOFF if line.scale else CANCELLATION * (np.abs(y) + abs(line.intercept))
    sides = [residual > reach, residual < -reach, np.isnan(residual)]
    codes = np.select(sides, [ABOVE, BELOW, OTHER], NEAR)
    for k in reversed(range(len(shared))):  # the first has the last word
        codes[shared[k].matches(X, y)] = len(PLAIN_KINDS) + k
    return codes, np.abs(residual)


def _tally(codes: NDArray, sizes: NDArray) -> dict[int, _Tally]:
    groups = ((code, sizes[codes == code]) for code in np.unique(codes).tolist())
    return {code: _Tally(len(own), float(own.min()), float(own.max())) for code, own in groups}


def _tally_piece(line: Line, shared: list[Shared], piece: Piece) -> dict[int, _Tally]:
    return _tally(*_sort_rows(line, shared, piece))


def _merge(left: dict[int, _Tally], right: dict[int, _Tally]) -> dict[int, _Tally]:
    merged = left | right
    for code in left.keys() & right.keys():
        a, b = left[code], right[code]
        merged[code] = _Tally(a.rows + b.rows, min(a.least, b.least), max(a.greatest, b.greatest))
    return merged


def _tally_with_blame(
    fold: Fold, line: Line, shared: list[Shared], found: Diagnostics
) -> dict[int, _Tally]:
    parts = fold(lambda piece: [_sort_rows(line, shared, piece)], list.__add__)
    codes, sizes = map(np.concatenate, zip(*parts, strict=True))
    order = found.rows.argsort()
    rows, fault, blamed = found.rows[order], found.fault[order], found.blamed[order]
    unshared, far = codes < len(PLAIN_KINDS), found.distance[rows] >= found.distance_limit
    codes[unshared & (fault == IN_GROUP) & far] = GROUP
    in_x = unshared & (fault == IN_X)
    codes[in_x] = len(PLAIN_KINDS) + len(shared) + blamed[in_x]
    return _tally(codes, sizes)


def _cause(code: int, tally: _Tally, shared: list[Shared], d: int) -> Cause:
    if code < len(PLAIN_KINDS):
        return Cause(PLAIN_KINDS[code], tally.rows, span=tally[1:] if code <= BELOW else ())
    code -= len(PLAIN_KINDS)
    if code >= len(shared):
        return Cause("wrong cell", tally.rows, variable=code - len(shared))
    columns, values = shared[code]
    if d not in columns:
        return Cause("shared X", tally.rows, columns, values)
    if len(columns) > 1:
        return Cause("copies", tally.rows)
    return Cause("shared y", tally.rows, values=values)


def _pool(causes: list[Cause], small: list[Cause], kind: str) -> list[Cause]:
    """The causes with the small ones made one, largest first, but for the unexplained."""
    if len(small) > 1:
        rest = [each for each in causes if each not in small]
        causes = [*rest, Cause(kind, sum(each.rows for each in small))]
    return sorted(causes, key=lambda each: (each.kind == "other", -each.rows))


def count_causes(
    fold: Fold, line: Line, shared: list[Shared], found: Diagnostics | None
) -> tuple[Cause, ...]:
    """Without diagnostics, rows that share nothing are described by their residuals alone."""
    if found is None:
        tallies = fold(partial(_tally_piece, line, shared), _merge)
    else:
        tallies = _tally_with_blame(fold, line, shared, found)
    causes = [_cause(code, tallies[code], shared, len(line.coef)) for code in sorted(tallies)]
    crowded, flagged = len(causes) > MOST_CAUSES, sum(each.rows for each in causes)
    limit = MINOR_SHARE * flagged if crowded else 0
    minor = [each for each in causes if each.kind == "wrong cell" and each.rows < limit]
    causes = _pool(causes, minor, "wrong cells")
    return tuple(_pool(causes, causes[MOST_CAUSES - 1 :], "other"))
