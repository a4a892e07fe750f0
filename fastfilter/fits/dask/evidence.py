"""The findings of a fit whose rows stay in Dask chunks. Only sums and samples reach the client."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...algorithms.regression import Fit, Settings
from ...data.chunked import ChunkedRows
from ...data.rows import Block
from ...results.account import Account, take_account
from ...results.evidence import (
    CHANGED,
    LARGEST_STEP,
    AllFindings,
    Evidence,
    least_squares,
    too_wide,
)
from ...results.fitted import Line, Piece, Survey, add, find_cutoff, in_tail, weighting_of
from ...results.inference import Inference, infer
from ...results.samples import Headcount, count_rows
from ...runtime.threads import serial_blas

# The cutoff is read off this many rows: those whose residuals are nearest to the final check's.
NEAR_CUTOFF = 4096

NO_EXPLANATIONS = (
    "a fit of Dask data has no residuals, explanations or plots, which need every row in memory; "
    "`inliers` and `predict` are lazy, or call .compute() on X and y and fit those"
)
NOT_ASKED = "this fit of Dask data was pickled before its first summary; pickle its .compute()"


class _Glance(NamedTuple):
    """What a `Survey` is made from, and a count that would otherwise need a pass of its own."""

    total: float
    heaviest: tuple[float, NDArray, float]  # used, X and y of a row
    tail: NDArray  # (3, rows): residual, weight and used
    headcount: Headcount


def _nearest(cutoff: float, tail: NDArray) -> NDArray:
    return tail[:, np.abs(np.abs(tail[0]) - cutoff).argsort()[:NEAR_CUTOFF]]


def _glance(line: Line, cutoff: float, piece: Piece) -> _Glance:
    X, y, weight, used = piece
    residual, row = line.residuals(piece), used.argmax()
    tail = np.stack([residual, weight, used])[:, in_tail(residual, weight)]
    heaviest = used[row], X[row].copy(), y[row]
    return _Glance(used.sum(), heaviest, _nearest(cutoff, tail), count_rows(weight, used))


def _merge(cutoff: float, left: _Glance, right: _Glance) -> _Glance:
    heaviest = max(left.heaviest, right.heaviest, key=lambda row: row[0])
    tail = _nearest(cutoff, np.hstack([left.tail, right.tail]))
    count = Headcount(*map(int, add(left.headcount, right.headcount)))
    return _Glance(left.total + right.total, heaviest, tail, count)


def _on_piece(function: Callable[[Piece], Any], block: Block) -> Any:
    with np.errstate(all="ignore"):  # flagged rows can hold any magnitude
        return function(Piece(*(each[0] for each in block)))


class ChunkedEvidence(Evidence):
    """Findings that are worked out by more passes over the chunks, when they are first needed.

    `rows` is the sample that the fit searched, and `weight` is lazy or None.
    """

    def __init__(
        self,
        source: ChunkedRows,
        weight: Any,
        rows: NDArray,
        total: float,
        solution: Fit,
        settings: Settings,
    ) -> None:
        super().__init__(AllFindings(NOT_ASKED, NO_EXPLANATIONS, NOT_ASKED, None, NOT_ASKED))
        self._source, self._weight, self._rows, self._total = source, weight, rows, total
        self._solution, self._settings = solution, settings

    def find(self, part: str) -> Any:
        if super().find(part) is NOT_ASKED:
            finders: dict[str, Callable[[], Any]] = {
                "inference": self._infer,
                "least_squares": self._least_squares,
                "account": self._account,
            }
            found = finders[part]()
            self._findings = self._findings._replace(**{part: found})
        return super().find(part)

    def __reduce__(self) -> tuple[Any, ...]:
        """Starts no pass: Dask itself pickles a result that is given to a task."""
        return Evidence, (self._findings,)

    def _fold(self, function: Callable[[Piece], Any], combine: Callable[[Any, Any], Any]) -> Any:
        # A copy, so that the weights which this pass leaves behind are released after it.
        return copy.copy(self._source).sweep(partial(_on_piece, function), combine)

    def _infer(self) -> Inference | str:
        solution, (eps, fit_intercept, alpha) = self._solution, self._settings
        if reason := too_wide(len(solution.coef)):
            return reason
        line, near = Line(*solution[:3], alpha), solution.cutoff
        glance = self._fold(partial(_glance, line, near), partial(_merge, near))
        total, (_, x, y), tail, self._count = glance
        weighting = "none" if self._weight is None else weighting_of(self._weight)
        survey = Survey(total, x, y, weighting, *find_cutoff(*tail))
        try:
            law = infer(self._fold, line, survey, fit_intercept, len(solution.aliased), eps != 0)
        except np.linalg.LinAlgError:  # a kept cell has become NaN or infinite
            return CHANGED
        return law if law.step < LARGEST_STEP else CHANGED

    def _account(self) -> Account | str:
        law, line = self.find("inference"), Line(*self._solution[:3], self._settings.alpha)
        if isinstance(law, str):
            return law
        with serial_blas():
            return take_account(self._fold, line, self._count)

    def _least_squares(self) -> NDArray | str:
        law = self.find("inference")
        if isinstance(law, str):
            return law
        return least_squares(self._source.unused(), self._rows, self._total, self._settings)
