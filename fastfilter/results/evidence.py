"""What a result works out from the data, on first use.

A fit does not copy X, so the user can change it before a standard error is asked for. Two checks
turn that into an error. A bounded witness holds some rows as they were, flagged rows first. And
the fit must still be least squares with its weights, which any change to a kept row that matters
will break.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..algorithms.regression import Settings, regress
from ..data.memory import MemoryRows, dense
from ..data.rows import Block, Rows
from ..data.schema import Schema
from ..data.validation import MAX_COLUMNS
from ..filter.model import NotFiniteError
from ..filter.sampling import sample_rows, sample_size
from ..runtime.threads import serial_blas
from .account import Account, take_account
from .fitted import Fitted
from .inference import Inference, infer
from .outliers import Diagnostics, diagnose
from .samples import count_rows
from .tables import label_list

# The witness has a hundredth of the cells, within these bounds: about 1% of the time of a fit.
WITNESS_CELLS, WITNESS_SHARE = (1 << 13, 1 << 17), 0.01
# Evenly spaced rows in the witness, which show a change to a whole column.
SPACED_ROWS = 16
# The fit may be this many standard errors from least squares with its weights. Rounding is far
# below it, and a smaller change to the data alters no conclusion.
LARGEST_STEP = 0.05

CHANGED = (
    "X or y was changed in place after the fit. A fit does not copy them, and works out standard "
    "errors and explanations on first use: fit again, or fit a copy"
)
NOT_LEAST_SQUARES = (
    "this method's fit is not least squares on the rows it kept, or they have changed since, so "
    'it has no standard errors; use method="auto"'
)
NO_DATA = "this result was made without its rows at hand"


class Findings(NamedTuple):
    """The findings that every file of format 1 has. Text says why a part is absent."""

    inference: Inference | str = NO_DATA
    diagnostics: Diagnostics | str = NO_DATA
    least_squares: NDArray | str = NO_DATA
    labels: Any = None  # of the flagged rows, worst first: a pandas index, or its `Labels`


class AllFindings(NamedTuple):
    """What stands in for the data: `Findings`, whose fields are frozen, and what came later."""

    inference: Inference | str = NO_DATA
    diagnostics: Diagnostics | str = NO_DATA
    least_squares: NDArray | str = NO_DATA
    labels: Any = None  # in the order of the input if there are no diagnostics
    account: Account | str = NO_DATA


def _witness_rows(inliers: NDArray, d: int) -> NDArray | slice:
    n, (least, most) = len(inliers), WITNESS_CELLS
    room = int(min(max(least, n * d * WITNESS_SHARE), most)) // d + 1
    if n <= room:
        return slice(None)
    flagged = (~inliers).nonzero()[0]
    spaced = np.arange(0, n, -(-n // min(SPACED_ROWS, room)))
    return np.concatenate([flagged[:: len(flagged) // room + 1], spaced])


def _leaves_rows_out(block: Block) -> bool:
    return np.count_nonzero(block.used) != np.count_nonzero(block.weight)


def least_squares(source: Rows, rows: NDArray, total: float, settings: Settings) -> NDArray:
    """The intercept and slopes with every row trusted, or NaN if a cell is too large for that."""
    try:
        solution = regress(source, rows, total, False, settings._replace(eps=0.0))
    except NotFiniteError:
        return np.full(source.shape[1] + 1, np.nan)
    partial = source.sweep(_leaves_rows_out, max)
    return np.append(solution.intercept, solution.coef) * (np.nan if partial else 1.0)


def too_wide(d: int) -> str:
    """Why a fit of d columns has no findings, or nothing if it can have them."""
    reason = f"standard errors and distances need at most {MAX_COLUMNS:,} columns, not {d:,}"
    return reason if d > MAX_COLUMNS else ""


class Evidence:
    """Findings that are on record: those of a loaded or unpickled result."""

    def __init__(self, findings: AllFindings) -> None:
        self._findings = findings

    def find(self, part: str) -> Any:
        """One field of `AllFindings`, or the reason that it is absent."""
        return getattr(self._findings, part)

    def get(self, part: str) -> Any:
        found = self.find(part)
        if isinstance(found, str):
            raise ValueError(found)
        return found

    def findings(self) -> AllFindings:
        return AllFindings(*map(self.find, AllFindings._fields))

    def labels_of(self, rows: NDArray, inliers: NDArray) -> list[Any] | None:
        """The pandas labels of some flagged rows, counted among those that reached the fit."""
        labels, found = self._findings.labels, self._findings.diagnostics
        if labels is None:
            return None
        flagged = np.flatnonzero(~inliers) if isinstance(found, str) else found.rows
        order = flagged.argsort()
        return label_list(labels, order[np.searchsorted(flagged, rows, sorter=order)])

    def __reduce__(self) -> tuple[Any, ...]:
        return Evidence, (self.findings(),)


NO_EVIDENCE = Evidence(AllFindings())


class LiveEvidence(Evidence):
    """Findings that are worked out from the rows when they are first needed."""

    def __init__(
        self, fitted: Fitted, schema: Schema, aliased: int, filtered: bool, index: Any = None
    ) -> None:
        self._fitted, self._schema, self._aliased = fitted, schema, aliased
        self._filtered, self._index = filtered, index
        self._found: dict[str, Any] = {}
        self._shape = fitted.X.shape
        self._rows = _witness_rows(fitted.inliers, len(fitted.coef))
        self._witness = self._look()

    def _look(self) -> tuple[bytes, bytes]:
        return dense(self._fitted.X[self._rows]).tobytes(), self._fitted.y[self._rows].tobytes()

    def find(self, part: str) -> Any:
        if part not in self._found:
            with serial_blas():  # BLAS threads would spin on the cores that the passes need
                self._work_out(everything=part != "inference")
        return self._found[part]

    def findings(self) -> AllFindings:
        self.find("diagnostics")
        return super().findings()

    def labels_of(self, rows: NDArray, inliers: NDArray) -> list[Any] | None:
        return None if self._index is None else label_list(self._index, rows)

    def _work_out(self, everything: bool) -> None:
        """The inference is made again with the rest, because it is the check on the kept rows."""
        fitted, schema = self._fitted, self._schema
        law = self._infer()
        if isinstance(law, str):
            labels = None if self._index is None else self._index[~fitted.inliers]
            self._found = AllFindings(law, law, law, labels, law)._asdict() | self._found
            return
        settled = schema.method == "auto" or law.step < LARGEST_STEP
        self._found.setdefault("inference", law if settled else NOT_LEAST_SQUARES)
        if everything:
            found = diagnose(fitted, schema.user_columns(len(fitted.coef)))
            count = count_rows(fitted.weight, fitted.used)
            self._found |= {
                "diagnostics": found,
                "least_squares": self._least_squares(),
                "labels": None if self._index is None else self._index[found.rows],
                "account": take_account(fitted.fold, fitted.line, count, schema, found),
            }

    def _least_squares(self) -> NDArray:
        (X, y, weight, *_), (n, d) = self._fitted, self._shape
        settings = Settings(0.0, self._schema.fit_intercept, self._fitted.alpha)
        rows = sample_rows(n, weight, sample_size(d), 0)
        return least_squares(MemoryRows(X, y, weight), rows, float(weight.sum()), settings)

    def _infer(self) -> Inference | str:
        fitted, schema, d = self._fitted, self._schema, len(self._fitted.coef)
        if reason := too_wide(d):
            return reason
        if not fitted.used.any():
            return "the fit kept no rows"
        if fitted.X.shape != self._shape or self._look() != self._witness:
            return CHANGED
        try:
            passes = fitted.fold, fitted.line, fitted.survey()
            law = infer(*passes, schema.fit_intercept, self._aliased, self._filtered)
        except np.linalg.LinAlgError:  # a kept cell has become NaN or infinite
            return CHANGED
        in_doubt = schema.method == "auto" and not isinstance(self._rows, slice)
        return CHANGED if in_doubt and not law.step < LARGEST_STEP else law
