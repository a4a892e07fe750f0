"""What is wrong with each flagged row.

An honest row has standard coordinates: its continuous columns, given its factors, and its residual.
A cell is blamed only if some value of it would bring the row back among the kept ones. Of those,
the likeliest is the one that leaves least, with the cheapest change.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..data.rows import Piece
from ..data.schema import Schema
from ..kernels.mending import (
    BLAME,
    CHANGE,
    NO_CELL,
    TARGET,
    Honest,
    Placed,
    blame_rows,
    keep_company,
)
from .yardstick import Yardstick, distance_limit

FAULTS = ("y", "X", "group")
IN_Y, IN_X, IN_GROUP = range(3)
# Standard cells are clipped here, so that sums of squares keep digits for the other cells.
LARGEST = 1e6
# A group has at least this many rows, and this share of those that no one cell explains.
GROUP_ROWS, GROUP_SHARE = 5, 0.1
# So many unexplained rows serve as anchors, which misses no group of a tenth.
ANCHORS = 256

# The distinct rows of the columns of each factor that has several, by the number of its variable.
type Patterns = dict[int, NDArray]


class Flagged(NamedTuple):
    """One entry for each flagged row."""

    model: NDArray
    row: NDArray
    residual: NDArray  # in sd
    distance: NDArray
    fault: NDArray  # index into FAULTS
    blamed: NDArray  # index into the variables, or TARGET or NO_CELL

    def of(self, which: NDArray | slice) -> Self:
        return type(self)(*(each[which] for each in self))

    def worst_first(self) -> Self:
        return self.of(np.lexsort((self.row, -np.hypot(self.residual, self.distance), self.model)))


def count_faults(flagged: Flagged | str) -> tuple[int, ...]:
    """How many rows have each of the `FAULTS`: none, given a reason in place of the rows."""
    faults: Any = [] if isinstance(flagged, str) else flagged.fault
    return tuple(np.bincount(faults, minlength=len(FAULTS)).tolist())


def join_flagged(parts: list[Flagged]) -> Flagged:
    return Flagged(*map(np.concatenate, zip(*parts, strict=True)))


def find_patterns(X: NDArray, schema: Schema) -> Patterns:
    factors = ((k, list(each.columns)) for k, each in enumerate(schema.variables) if each.is_factor)
    found = {}
    for k, columns in factors:
        if len(columns) > 1:
            cells = X[:, columns]
            keys = cells @ np.sqrt(np.arange(np.pi, len(columns) + 3))
            first = np.unique(keys, return_index=True)[1]
            found[k] = cells[first[~np.isnan(keys[first])]]
    return found


def _change(rows: Placed, stick: Yardstick, at: list[int], patterns: NDArray | None) -> tuple:
    """Of several columns together: to another of a factor's `patterns`, or else to any values."""
    z, pull = rows.z[..., at], rows.pull[..., at]
    slopes = (stick.coef * stick.spread)[:, None, at] * rows.per_sd[..., None]
    own = stick.precision[:, at]
    own = own[..., at] if own.ndim == 3 else own[..., None] * np.eye(len(at))
    if patterns is None:
        inverse = np.linalg.pinv(np.nan_to_num(own), hermitian=True)
        away, rank = pull @ inverse, np.einsum("gjk,gkj->g", own, inverse).round()[:, None]
        pairs = (pull, away), (slopes, away), (slopes, slopes @ inverse)
        return *(np.vecdot(*pair) for pair in pairs), rank, 0.0
    levels = (patterns - stick.centre[:, None, at]) / stick.spread[:, None, at]
    moved = np.vecdot(slopes, z)[..., None] - slopes @ levels.mT
    off = np.vecdot(z, 2 * pull - z @ own)[..., None] - 2 * (pull - z @ own) @ levels.mT
    off -= np.vecdot(levels, levels @ own)[:, None]
    best = ((rows.r[..., None] + moved) ** 2 - off).argmin(2, keepdims=True)
    off, moved = (np.take_along_axis(each, best, 2)[..., 0] for each in (off, moved))
    return off, moved, 0.0, 0.0, 2 * np.log(max(len(patterns) - 1, 1))


class Examiner(NamedTuple):
    """Explains flagged rows. Without `anchors`, groups are sought among the rows at hand."""

    stick: Yardstick
    schema: Schema
    patterns: Patterns
    anchors: tuple[Placed, NDArray] | None = None  # and how many of them a group is near

    def _place(self, X: NDArray, y: NDArray, per_sd: NDArray) -> Placed:
        stick = self.stick
        z, slopes = stick.standard(X, LARGEST), stick.coef * stick.spread
        r = (y - stick.fitted(stick.centre[:, None]) - np.matvec(z, slopes)) * per_sd
        pull = stick.pull(z)
        return Placed(z, pull, np.vecdot(z, pull), r.clip(-1e100, 1e100), per_sd)

    def _blame(self, rows: Placed) -> tuple[NDArray, NDArray]:
        """The variable to blame, and whether the row stays far out whichever cell is changed."""
        stick, d, known = self.stick, rows.z.shape[2], self.schema.variables
        variables = np.full(d, -1) if known else np.arange(d)
        # Columns that several variables feed are tried for each.
        joint = []
        for k, (_, at, _) in enumerate(known):
            if len(at) == 1 and variables[at[0]] < 0:
                variables[at[0]] = k
            else:
                joint.append((k, *_change(rows, stick, list(at), self.patterns.get(k))))
        changes = np.empty((*rows.r.shape, len(joint) + 1), CHANGE)
        for place, fields in enumerate(joint):
            for name, values in zip(CHANGE.names or (), fields, strict=True):
                changes[name][..., place] = values
        own = stick.precision.diagonal(0, 1, 2) if stick.precision.ndim == 3 else stick.precision
        limits = np.column_stack([stick.cutoff, stick.reach**2])
        honest = Honest(stick.coef * stick.spread, own.copy(), stick.levels.copy(), limits)
        blame_rows(rows, honest, variables, changes, verdicts := np.empty(rows.r.shape, BLAME))
        return verdicts["blamed"], verdicts["least"] > distance_limit(d + 1) ** 2

    def anchored(self, sample: Piece) -> Self:
        """With anchors from a sample of all the flagged rows, which has no axis of problems."""
        rows = self._place(sample.X[None], sample.net[None], self.stick.per_sd(sample.weight))
        return self._replace(anchors=_anchors(rows, self._blame(rows)[1]))

    def explain(self, piece: Piece) -> Flagged:
        """In the order of the models, and then of the rows."""
        stick, (at, real) = self.stick, _compress(piece.flagged)
        X, y, weight = (_rows_at(each, at) for each in (piece.X, piece.net, piece.weight))
        rows = self._place(X, y, per_sd := stick.per_sd(weight))
        residual, distance = y - stick.fitted(X), np.sqrt(rows.squares.clip(0))
        if not np.abs(rows.z).max(initial=0.0) < LARGEST:
            distance = stick.measure(X, y).distance
        residual *= per_sd
        blamed, together = self._blame(rows)
        together &= real
        keep_company(rows, *(self.anchors or _anchors(rows, together)), together)
        # A row that is ordinary on its own was flagged for the company it keeps.
        together |= (np.abs(residual) < stick.cutoff[:, None]) & (distance < stick.limit[:, None])
        fault = np.where(together, IN_GROUP, np.where(blamed == TARGET, IN_Y, IN_X))
        found = at + piece.start, residual, distance, fault, np.where(together, NO_CELL, blamed)
        return Flagged(real.nonzero()[0], *(each[real] for each in found))


def _compress(mask: NDArray) -> tuple[NDArray, NDArray]:
    """The places where each line is true, padded, and which of them are not padding."""
    counts = mask.sum(1)
    real = np.arange(counts.max(initial=0)) < counts[:, None]
    at = np.zeros(real.shape, np.intp)
    at[real] = mask.ravel().nonzero()[0] % max(mask.shape[1], 1)
    return at, real


def _rows_at(values: NDArray, at: NDArray) -> NDArray:
    if len(at) == 1 and values.flags.c_contiguous:
        return values.take(at[0], 1)
    return np.ascontiguousarray(values[np.arange(len(at))[:, None], at])


def _anchors(rows: Placed, apart: NDArray) -> tuple[Placed, NDArray]:
    at, real = (each[:, :: each.shape[1] // ANCHORS + 1] for each in _compress(apart))
    anchors = Placed(*(_rows_at(each, at) for each in rows))
    anchors.r[~real] = np.inf
    return anchors, np.maximum(GROUP_ROWS, GROUP_SHARE * real.sum(1))
