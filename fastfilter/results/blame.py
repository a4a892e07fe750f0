"""What is wrong with each flagged row.

An honest row has standard coordinates: its continuous columns, given its factors, and its residual.
A cell is blamed only if some value of it would bring the row back among the kept ones. Of those,
the likeliest is the one that leaves least, with the cheapest change. Costs are twice a negative
log-probability, so that they add and compare across cells.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..algorithms.auto import CUTOFF
from ..data.rows import Piece
from ..data.schema import Schema
from .yardstick import Yardstick, distance_limit

FAULTS = ("y", "X", "group")
IN_Y, IN_X, IN_GROUP = range(3)
# In place of the number of a variable.
TARGET, NO_CELL = -1, -2
# Standard cells are clipped here, so that sums of squares keep digits for the other cells.
LARGEST = 1e6
# A wrong number could have been any size: its log is taken as uniform over this many e-folds.
ERROR_RANGE = 8.0
# The cost of changing a value that no kept row has.
CERTAIN = -1e3
# A group has at least this many rows, and this share of those that no one cell explains.
GROUP_ROWS, GROUP_SHARE = 5, 0.1
# So many unexplained rows serve as anchors, which misses no group of a tenth.
ANCHORS = 256
# So many cells are explained at a time, and the dozen arrays that they need stay in the cache.
STEP_CELLS = 1 << 15

# The distinct rows of the columns of each factor that has several, by the number of its variable.
type Patterns = dict[int, NDArray]


class Flagged(NamedTuple):
    """One entry for each flagged row."""

    model: NDArray
    row: NDArray
    residual: NDArray  # in sd
    distance: NDArray
    fault: NDArray  # index into FAULTS
    blamed: NDArray  # index into the variables

    def of(self, which: NDArray | slice) -> Self:
        return type(self)(*(each[which] for each in self))

    def worst_first(self) -> Self:
        return self.of(np.lexsort((self.row, -np.hypot(self.residual, self.distance), self.model)))


def join_flagged(parts: list[Flagged]) -> Flagged:
    return Flagged(*map(np.concatenate, zip(*parts, strict=True)))


class Placed(NamedTuple):
    """Rows in standard coordinates. Each array has the axes (models, rows, ...)."""

    z: NDArray
    pull: NDArray
    squares: NDArray  # (..., 1), like the next: the squared distance
    r: NDArray
    slopes: NDArray  # how fast each standard cell lowers r


class Mended(NamedTuple):
    """What would be left after the best change to each of some variables, and its cost."""

    squares: NDArray
    r: NDArray
    cost: NDArray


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


def _price(gain: NDArray, dimensions: NDArray | int = 1) -> NDArray:
    size = np.sqrt(np.fmax(gain, CUTOFF**2).clip(max=1e300))
    return 2 * dimensions * np.log(size * ERROR_RANGE / np.sqrt(2 * np.pi))


def _mend_number(
    rows: Placed, off: NDArray, moved: NDArray, give: NDArray, dimensions: NDArray | int = 1
) -> Mended:
    """Moving to the expected value takes `off` from the squares and adds `moved` to r.

    `give` is the variance that the cell's own then adds to r.
    """
    r = (rows.r + moved) / (1 + give)
    squares = rows.squares * (1 - 1e-13) - off + r * r * give
    return Mended(squares, r, _price(rows.squares + rows.r**2 - squares - r * r, dimensions))


def _mend_columns(rows: Placed, stick: Yardstick) -> tuple[Mended, NDArray]:
    """Each column alone. Also whether the row has a far cell that bears on the fit."""
    own = stick.precision.diagonal(0, 1, 2) if stick.precision.ndim == 3 else stick.precision
    own, continuous = own[:, None], np.isnan(stick.levels[:, :1])
    away = rows.pull / own
    mended = _mend_number(rows, rows.pull * away, rows.slopes * away, rows.slopes**2 / own)
    far = continuous & (rows.pull * away > CUTOFF**2)
    matters = (far & (np.abs(rows.slopes * away) > stick.cutoff[:, None, None])).any(2)
    if not continuous.all():
        low, high = stick.levels[:, :1], stick.levels[:, 1:]
        at_low, at_high = np.abs(rows.z - low) < 1e-6, np.abs(rows.z - high) < 1e-6
        misses = [np.abs(rows.r + rows.slopes * (rows.z - level)) for level in (low, high)]
        away = rows.z - np.where(at_high | (~at_low & (misses[0] < misses[1])), low, high)
        # A level's share of the rows goes as one over its standard value.
        cost = np.where(at_low | at_high, 2 * np.log(np.abs(1 - away / rows.z)), CERTAIN)
        switched = (
            rows.squares - away * (2 * rows.pull - away * own),
            rows.r + rows.slopes * away,
            cost,
        )
        mended = Mended(
            *(np.where(continuous, *pair) for pair in zip(mended, switched, strict=True))
        )
    return mended, matters


def _mend_variable(
    rows: Placed, stick: Yardstick, at: list[int], patterns: NDArray | None
) -> Mended:
    """Several columns together: to another of a factor's `patterns`, or else to any values."""
    z, pull, slopes = rows.z[..., at], rows.pull[..., at], rows.slopes[..., at]
    own = stick.precision[:, at]
    own = own[..., at] if own.ndim == 3 else own[..., None] * np.eye(len(at))
    if patterns is None:
        inverse = np.linalg.pinv(np.nan_to_num(own), hermitian=True)
        away, rank = pull @ inverse, np.einsum("gjk,gkj->g", own, inverse).round()[:, None, None]
        pairs = (pull, away), (slopes, away), (slopes, slopes @ inverse)
        off, moved, give = (np.vecdot(*pair)[..., None] for pair in pairs)
        return _mend_number(rows, off, moved, give, rank)
    levels = (patterns - stick.centre[:, None, at]) / stick.spread[:, None, at]
    r = rows.r + np.vecdot(slopes, z)[..., None] - slopes @ levels.mT
    base = rows.squares + np.vecdot(z, z @ own - 2 * pull)[..., None]
    squares = base + 2 * (pull - z @ own) @ levels.mT + np.vecdot(levels, levels @ own)[:, None]
    best = (squares + r * r).argmin(2, keepdims=True)
    cost = np.full(best.shape, 2 * np.log(max(len(patterns) - 1, 1)))
    return Mended(np.take_along_axis(squares, best, 2), np.take_along_axis(r, best, 2), cost)


class Examiner(NamedTuple):
    """Explains flagged rows. Without `anchors`, groups are sought among the rows at hand."""

    stick: Yardstick
    schema: Schema
    patterns: Patterns
    anchors: tuple[Placed, NDArray] | None = None

    def _place(self, X: NDArray, y: NDArray, per_sd: NDArray) -> Placed:
        stick = self.stick
        z, slopes = stick.standard(X, LARGEST), stick.coef * stick.spread
        r = (y - stick.fitted(stick.centre[:, None]) - np.matvec(z, slopes)) * per_sd
        pull, slopes = stick.pull(z), slopes[:, None] * per_sd[..., None]
        return Placed(
            z, pull, np.vecdot(z, pull)[..., None], r.clip(-1e100, 1e100)[..., None], slopes
        )

    def _blame(self, rows: Placed) -> tuple[NDArray, NDArray]:
        """The variable to blame, and whether the row stays far out whichever cell is changed."""
        stick, (columns, matters) = self.stick, _mend_columns(rows, self.stick)
        options = [Mended(rows.squares, 0 * rows.r, _price(rows.r**2))]
        for k, (_, at, _) in enumerate(self.schema.variables):
            if len(at) == 1:
                options.append(Mended(*(each[..., at[0], None] for each in columns)))
            else:
                options.append(_mend_variable(rows, stick, list(at), self.patterns.get(k)))
        options += [] if self.schema.variables else [columns]
        squares, r, cost = (np.concatenate(each, axis=2) for each in zip(*options, strict=True))
        cutoff, reach = stick.cutoff[:, None, None], stick.reach[:, None, None]
        explains = (np.abs(r) <= cutoff) & (squares <= reach**2)
        explains[..., 0] |= ~matters
        explains[..., 0] &= np.abs(rows.r[..., 0]) > cutoff[..., 0] / 2
        best = np.where(explains, squares + r * r + cost, np.inf).argmin(2)
        least = np.fmin.reduce(squares + r * r, axis=2)
        apart = least > distance_limit(np.array(rows.z.shape[2] + 1)) ** 2
        return np.where(explains.any(2), best - 1, NO_CELL), apart

    def anchored(self, sample: Piece) -> Self:
        """With anchors from a sample of all the flagged rows, which has no axis of problems."""
        rows = self._place(sample.X[None], sample.net[None], self.stick.per_sd(sample.weight))
        return self._replace(anchors=_anchors(rows, self._blame(rows)[1]))

    def explain(self, piece: Piece) -> Flagged:
        """In the order of the models, and then of the rows."""
        at, real = _compress(piece.flagged)
        step = STEP_CELLS // (piece.X.shape[2] + 1) + 1 if self.anchors else at.shape[1] + 1
        parts = (np.s_[:, start : start + step] for start in range(0, at.shape[1] or 1, step))
        return join_flagged([self._explain(piece, at[part], real[part]) for part in parts])

    def _explain(self, piece: Piece, at: NDArray, real: NDArray) -> Flagged:
        stick = self.stick
        X, y, weight = (
            each[np.arange(len(at))[:, None], at] for each in (piece.X, piece.net, piece.weight)
        )
        per_sd, (_, residual, distance) = stick.per_sd(weight), stick.measure(X, y)
        rows, residual = self._place(X, y, per_sd), residual * per_sd
        blamed, apart = self._blame(rows)
        apart &= real
        together = apart & _in_groups(rows, *(self.anchors or _anchors(rows, apart)))
        # A row that is ordinary on its own was flagged for the company it keeps.
        together |= (np.abs(residual) < stick.cutoff[:, None]) & (distance < stick.limit[:, None])
        fault = np.where(together, IN_GROUP, np.where(blamed == TARGET, IN_Y, IN_X))
        found = at + piece.start, residual, distance, fault, np.where(together, NO_CELL, blamed)
        return Flagged(real.nonzero()[0], *(each[real] for each in found))


def _compress(mask: NDArray) -> tuple[NDArray, NDArray]:
    """The places where each line is true, padded, and which of them are not padding."""
    counts = np.count_nonzero(mask, axis=1)
    real = np.arange(counts.max(initial=0)) < counts[:, None]
    at = np.zeros(real.shape, np.intp)
    at[real] = mask.nonzero()[1]
    return at, real


def _anchors(rows: Placed, apart: NDArray) -> tuple[Placed, NDArray]:
    at, real = _compress(apart)
    every = np.s_[:, :: at.shape[1] // ANCHORS + 1]
    return Placed(*(each[np.arange(len(at))[:, None], at[every]] for each in rows)), real[every]


def _in_groups(rows: Placed, anchors: Placed, real: NDArray) -> NDArray:
    """Which rows are as close to many of the anchors as honest rows are to each other."""
    if real.shape[1] < GROUP_ROWS:
        return np.zeros(rows.r.shape[:2], bool)
    gaps = rows.squares - 2 * rows.pull @ anchors.z.mT + anchors.squares.mT
    gaps += (rows.r - anchors.r.mT) ** 2
    # The distance between two honest rows has about this mean, and an sd of 1.
    near = ((gaps < (np.sqrt(2 * rows.z.shape[2] + 2) + 1) ** 2) & real[:, None]).sum(2)
    return near >= np.maximum(GROUP_ROWS, GROUP_SHARE * real.sum(1, keepdims=True))
