"""Why rows were flagged: a few causes, with every flagged row counted under exactly one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.fit import Fit
from ..data.rows import Piece
from .blame import FAULTS, IN_GROUP, IN_X, Flagged
from .shared_values import LEAST_CUTOFF, Shared
from .yardstick import Yardstick

MOST_CAUSES = 5
# When there are too many causes, variables to blame for less than this share are pooled first.
MINOR_SHARE = 0.1

type Explain = Callable[[Piece], Flagged]


class Cause(NamedTuple):
    """docs/saving.md lists the kinds."""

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


def _tally(
    explain: Explain, shared: list[Shared], limit: float, piece: Piece
) -> tuple[dict[int, _Tally], NDArray]:
    """Of a lone fit's flagged rows: by code, and by fault."""
    found = explain(piece)
    codes = np.select(
        [found.residual > LEAST_CUTOFF, found.residual < -LEAST_CUTOFF], [ABOVE, BELOW], NEAR
    )
    codes[np.isnan(found.residual) | (found.fault == IN_X)] = OTHER
    codes[(found.fault == IN_GROUP) & (found.distance >= limit)] = GROUP
    in_x = found.blamed >= 0
    codes[in_x] = len(PLAIN_KINDS) + len(shared) + found.blamed[in_x]
    if shared:
        X, y = piece.X[0, found.row - piece.start], piece.y[0, found.row - piece.start]
        for k in reversed(range(len(shared))):  # the first has the last word
            codes[shared[k].matches(X, y)] = len(PLAIN_KINDS) + k
    groups = ((code, np.abs(found.residual[codes == code])) for code in np.unique(codes).tolist())
    tallies = {code: _Tally(len(own), float(own.min()), float(own.max())) for code, own in groups}
    return tallies, np.bincount(found.fault, minlength=len(FAULTS))


def _merge(left: tuple[dict, NDArray], right: tuple[dict, NDArray]) -> tuple[dict, NDArray]:
    merged = left[0] | right[0]
    for code in left[0].keys() & right[0].keys():
        a, b = left[0][code], right[0][code]
        merged[code] = _Tally(a.rows + b.rows, min(a.least, b.least), max(a.greatest, b.greatest))
    return merged, left[1] + right[1]


def _cause(code: int, tally: _Tally, shared: list[Shared], d: int, unit: float) -> Cause:
    if code < len(PLAIN_KINDS):
        span = tally.least * unit, tally.greatest * unit
        return Cause(PLAIN_KINDS[code], tally.rows, span=span if code <= BELOW else ())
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
    fit: Fit, stick: Yardstick, explain: Explain, shared: list[Shared]
) -> tuple[tuple[Cause, ...], NDArray]:
    """Also the number of rows with each fault."""
    tallies, faults = fit.rows.fold(partial(_tally, explain, shared, stick.limit[0]), _merge)
    unit = 1.0 if fit.scale[0] else float(stick.unit[0])  # an exact fit has no sd
    causes = [
        _cause(code, tallies[code], shared, fit.coef.shape[1], unit) for code in sorted(tallies)
    ]
    crowded, flagged = len(causes) > MOST_CAUSES, sum(each.rows for each in causes)
    limit = MINOR_SHARE * flagged if crowded else 0
    minor = [each for each in causes if each.kind == "wrong cell" and each.rows < limit]
    causes = _pool(causes, minor, "wrong cells")
    return tuple(_pool(causes, causes[MOST_CAUSES - 1 :], "other")), faults
