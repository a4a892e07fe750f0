"""The passes that explain a fit. Only sums, samples and flagged rows come back from them."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.fit import Fit
from ..data.memory import MemoryRows, row_blocks
from ..data.rows import Piece, Rows, join
from ..data.sampling import positions, sample_size
from ..data.schema import Schema
from ..kernels.units import GOLDEN
from .bend import Bend, find_bend
from .blame import FAULTS, Examiner, Flagged, Patterns, find_patterns, join_flagged
from .causes import MOST_CAUSES, Cause, count_causes
from .noise import Noise, find_noise
from .shared_values import find_shared
from .yardstick import Measures, Yardstick, find_yardstick

# A cause that is worth a line of the summary is plain in this many rows, and a bend in this many.
SAMPLE_ROWS, BEND_ROWS, BEND_ROWS_PER_COLUMN = 4096, 1024, 2
# With this many, the ends of a 95% prediction interval are within a tenth of a point.
NOISE_ROWS = 20_000
# Wide tables get fewer rows, so that a sample stays within 32 MB.
SAMPLE_CELLS = 1 << 22


class Account(NamedTuple):
    """What a summary says of the rows."""

    faults: tuple[int, ...]  # how many rows have each
    causes: tuple[Cause, ...]
    down_weighted: int
    bend: Bend | None


class Scatter(NamedTuple):
    """What is plotted of some rows."""

    fitted: NDArray
    residual: NDArray  # in sd
    distance: NDArray
    fault: NDArray  # -1 if the row was kept
    cutoff: float
    limit: float


def scatter_of(stick: Yardstick, measures: Measures, weight: NDArray, flagged: Flagged) -> Scatter:
    """Of a lone fit's rows that have weight or a flag."""
    residual = measures.residual * stick.per_sd(weight)[0]
    residual[flagged.row], fault = flagged.residual, np.full(len(residual), -1)
    fault[flagged.row] = flagged.fault
    shown, limits = (weight > 0) | (fault >= 0), (float(stick.cutoff[0]), float(stick.limit[0]))
    fitted, distance = measures.fitted[shown], measures.distance[shown]
    return Scatter(fitted, residual[shown], distance, fault[shown], *limits)


def _listed(function: Callable[[Piece], Any], piece: Piece) -> list[Any]:
    return [function(piece)]


def _draw_flagged(share: float, piece: Piece) -> list[NDArray]:
    """Steps by the golden ratio never lock on to a period, and do not depend on the chunks."""
    rows = np.flatnonzero(piece.flagged)
    rows = rows[(rows + piece.start) * GOLDEN % 1 < share]
    return [each[0, rows] for each in (*piece[:4], np.broadcast_to(piece.offset, piece.y.shape))]


def _measure(stick: Yardstick, piece: Piece) -> Measures:
    measures = stick.measure(piece.X, piece.net)
    return measures._replace(fitted=measures.fitted + piece.offset)


def _look_up(flagged: Flagged, piece: Piece) -> Flagged:
    ends = np.searchsorted(flagged.row, [piece.start, piece.start + piece.y.size])
    return flagged.of(slice(*ends))


def sample_flagged(rows: Rows, count: int) -> Piece:
    size = min(SAMPLE_ROWS, SAMPLE_CELLS // (rows.shape[1] + 1))
    parts = rows.fold(partial(_listed, partial(_draw_flagged, size / max(count, 1))), join)
    X, y, weight, used, offset = map(np.concatenate, zip(*parts, strict=True))
    return Piece(X, y, weight, used, offset=offset)


def explain_flagged(rows: Rows, examiner: Examiner) -> Flagged:
    return join_flagged(rows.fold(partial(_listed, examiner.explain), join))


def _draw(rows: Rows, most: int) -> NDArray:
    d = rows.shape[1]
    return rows.draw(max(min(most, SAMPLE_CELLS // (d + 1)), min(sample_size(d), SAMPLE_ROWS)), 0)


def noise_of(fit: Fit, measures: Measures | None, spare: float) -> Noise:
    """The `measures` of all rows, if they are known, stand in for X and y."""
    numbers = _draw(fit.rows, NOISE_ROWS)
    if measures:
        fitted, residual = measures.fitted[numbers], measures.residual[numbers]
        return find_noise(fitted, residual, fit.rows.used[numbers] > 0, spare)
    (X,), (y,), _, (used,) = fit.rows.take(numbers)
    fitted = X @ fit.coef[0] + fit.intercept[0]
    return find_noise(fitted, y - fitted, used > 0, spare)


class Examination:
    """Of one fit, or of a batch as far as `flagged` and `measures`."""

    def __init__(
        self, fit: Fit, schema: Schema, diagonal: bool, patterns: Patterns | None = None
    ) -> None:
        self.fit, self.schema, self.rows = fit, schema, fit.rows
        numbers = _draw(self.rows, SAMPLE_ROWS)
        self.sample = Piece(*self.rows.take(numbers), offset=self.rows.offset_at(numbers))
        self.yardstick, self.count = find_yardstick(fit, schema, self.sample, diagonal)
        self.patterns = find_patterns(self._kept.X, schema) if patterns is None else patterns

    @cached_property
    def _kept(self) -> Piece:
        sample = self.sample
        kept, offset = np.flatnonzero(sample.used > 0), sample.offset
        X, y, weight, used = (each[0].take(kept, 0) for each in sample[:4])
        return Piece(X, y, weight, used, offset=np.take(offset, kept) if np.ndim(offset) else 0.0)

    @cached_property
    def _suspects(self) -> Piece:
        return sample_flagged(self.rows, self.count.flagged)

    @cached_property
    def examiner(self) -> Examiner:
        examiner = Examiner(self.yardstick, self.schema, self.patterns)
        at_hand = isinstance(self.rows, MemoryRows) and len(row_blocks(*self.rows.shape)) == 1
        if at_hand or self.rows.is_batch or not self.count.flagged:
            return examiner
        return examiner.anchored(self._suspects)

    @cached_property
    def _in_order(self) -> Flagged:
        if not self.count.flagged:
            nothing, no_rows = np.empty(0), np.empty(0, np.intp)
            return Flagged(no_rows, no_rows, nothing, nothing, no_rows, no_rows)
        return explain_flagged(self.rows, self.examiner)

    def flagged(self) -> Flagged:
        return self._in_order.worst_first()

    def measures(self) -> Measures:
        """With the axes (problems, rows)."""
        parts = self.rows.fold(partial(_listed, partial(_measure, self.yardstick)), join)
        return Measures(*map(np.hstack, zip(*parts, strict=True)))

    def scatter(self) -> Scatter:
        """Of the sample."""
        sample = self.sample
        measures = Measures(*(each[0] for each in _measure(self.yardstick, sample)))
        return scatter_of(self.yardstick, measures, sample.weight[0], self.examiner.explain(sample))

    def account(self) -> Account:
        """Samples show which values flagged rows share, and a pass counts them exactly."""
        kept, stick, scale = self._kept, self.yardstick, float(self.fit.scale[0])
        causes: tuple[Cause, ...] = ()
        faults = np.zeros(len(FAULTS), int)
        if self.count.flagged:
            shared = find_shared(
                kept, self._suspects, self.count, scale, self.schema, MOST_CAUSES - 1
            )
            known = "_in_order" in vars(self)
            explain = partial(_look_up, self._in_order) if known else self.examiner.explain
            causes, faults = count_causes(self.fit, stick, explain, shared)
        some = positions(len(kept.y), BEND_ROWS + BEND_ROWS_PER_COLUMN * kept.X.shape[1], 0)
        X, y, used = kept.X.take(some, 0), kept.net[some], kept.used[some]
        bend = find_bend(Piece(X, y, used, used), stick.fitted(X[None])[0], scale)
        return Account(tuple(faults.tolist()), causes, self.count.down_weighted, bend)
