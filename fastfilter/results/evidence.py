"""What a result works out from the data, on first use.

A fit does not copy X, so the user can change it before a standard error is asked for. Two checks
turn that into an error. A witness holds a bounded number of rows as they were, flagged rows first.
And the fit must still be least squares with its weights, which any change to a kept row that
matters will break.
"""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..algorithms.choice import solve
from ..algorithms.fit import Basis, Fit, Reduced, restore
from ..algorithms.regression import trust_every_row
from ..algorithms.wide import is_wide
from ..data.layouts import dense, dense_rows
from ..data.memory import MemoryRows
from ..data.options import Options
from ..data.table import NO_ROWS
from ..data.validation import MAX_COLUMNS
from ..filter.model import NotFiniteError
from ..filter.rounds import Round
from ..runtime.progress import reporting
from ..runtime.threads import serial_blas
from .law import Law
from .tables import pandas_index
lazy from ..algorithms.cellwise import find_cells
lazy from .examination import Examination, noise_of
lazy from .sandwich import find_law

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
NO_NOISE = "this fit has no prediction intervals"
NO_DATA = "this result was made without its rows at hand"
NOT_IN_MEMORY = (
    "a fit of Dask data has no `fitted` or `residuals`, which need every row in memory; "
    "`predict` is lazy, or call .compute() on X and y and fit those"
)
NOT_ASKED = "this fit of Dask data was pickled before that was asked for; pickle its .compute()"
CELLS_NOT_SAVED = (
    "cells() needs the rows, unless it was called before this result was saved or pickled"
)

# What stands in for the data. Text in place of a part says why it is absent.
PARTS = ("law", "least_squares", "yardstick", "patterns", "flagged", "labels", "measures")
LONE_PARTS = ("account", "noise", "scatter", "cells")


class Witness:
    def __init__(self, rows: MemoryRows, rounds: Sequence[Round] | None = None) -> None:
        """`rounds` that list the flagged rows spare a search for them."""
        (n, d), (least, most) = rows.shape, WITNESS_CELLS
        room = int(min(max(least, n * d * WITNESS_SHARE), most)) // (d or 1) + 1
        self.numbers: Any = slice(None)
        if n > room and not rows.is_batch:
            if rounds is None:
                flagged = (rows.used <= 0).nonzero()[0]
            else:
                flagged = np.concatenate([NO_ROWS, *(cut.rows for cut in rounds)])
            spaced = np.arange(0, n, -(-n // min(SPACED_ROWS, room)))
            self.numbers = np.concatenate([flagged[:: len(flagged) // room + 1], spaced])
        self.seen = self.look(rows)

    def look(self, rows: MemoryRows) -> tuple[Any, ...]:
        if rows.is_batch:  # it has its own y, and its X is too large to keep
            return (zlib.crc32(rows.X.ravel().data),)
        few = not isinstance(self.numbers, slice)
        X = dense_rows(rows.X, self.numbers) if few else dense(rows.X[:])
        return rows.X.shape, X.tobytes(), rows.y[self.numbers].tobytes()


def checked_law(fit: Fit, options: Options, witness: Witness | None) -> tuple[Law | str, bool]:
    """The law or the reason for none, and whether the rows can still be examined."""
    n, d = fit.rows.shape
    if d * min(n, d) > MAX_COLUMNS**2:
        return f"{n:,} rows of {d:,} columns are too many for standard errors and distances", False
    if witness and isinstance(fit.rows, MemoryRows) and witness.look(fit.given) != witness.seen:
        return CHANGED, False
    try:
        with np.errstate(all="ignore"):
            law, step = find_law(fit, options)
    except np.linalg.LinAlgError:  # a kept cell has become NaN or infinite
        return CHANGED, False
    if step < LARGEST_STEP:
        return law, True
    if options.by_paper:
        return NOT_LEAST_SQUARES, step < np.inf
    return (law, True) if witness and isinstance(witness.numbers, slice) else (CHANGED, False)


def least_squares(fit: Fit, options: Options) -> NDArray:
    """The intercepts and slopes with every row trusted, or NaN if a cell is too large for that."""
    basis = fit.basis
    resumes = isinstance(basis, Basis) and not (options.by_paper or fit.repair or fit.penalties)
    options = options._replace(eps=0, method="auto", covariance=None)
    try:
        if isinstance(basis, Reduced) and fit.coef.size:  # which spares finding its columns again
            fit = restore(solve(basis.fit.rows.using(None), options), fit.rows, *basis[1:])
        elif resumes and fit.model and isinstance(fit.rows, MemoryRows):
            fit = trust_every_row(fit.model, fit.rows)
        else:
            fit = solve(fit.given.using(None), options)
    except NotFiniteError:
        return np.full((len(fit.coef), fit.coef.shape[1] + 1), np.nan)
    return np.column_stack([fit.intercept, fit.coef])


def _noise(fit: Fit, law: Law | str, kept: int, found: dict[str, Any]) -> Any:
    """Not a method: it may wait long, and a cycle would keep X alive after its result."""
    if isinstance(law, str) or fit.rows.factors:
        return NO_NOISE
    return noise_of(fit, found.get("measures"), min(law.spare[0] / kept, 1.0))


class Evidence:
    """Findings that are on record: those of a loaded or unpickled result."""

    parts: tuple[str, ...] = PARTS + LONE_PARTS

    def __init__(self, found: dict[str, Any], absent: str = NO_DATA) -> None:
        self._found, self._absent = found, absent

    def _work_out(self, part: str) -> None:
        self._found[part] = None if part == "labels" else self._absent

    def find(self, part: str) -> Any:
        """One of the `parts`, or the reason that it is absent."""
        if part not in self._found:
            # BLAS threads would spin on the cores that the passes need.
            with serial_blas(), reporting(False), np.errstate(all="ignore"):
                self._work_out(part)
        return self._found[part]

    def get(self, part: str) -> Any:
        if isinstance(found := self.find(part), str):
            raise ValueError(found)
        return found

    def findings(self) -> dict[str, Any]:
        self.find("yardstick")  # which brings the law with it
        return {part: self.find(part) for part in self.parts}

    def labels_of(self, rows: NDArray, flagged: NDArray) -> Any:
        """The pandas labels of some rows. `flagged` are the numbers of all that are."""
        labels, found = self.find("labels"), self.find("flagged")
        if labels is None:
            return None
        order = (flagged if isinstance(found, str) else found.row).argsort()
        return pandas_index(labels)[order[np.searchsorted(flagged, rows)]]


class LiveEvidence(Evidence):
    """Findings of one fit, which are worked out from its rows when they are first needed."""

    def __init__(self, table: Any, fit: Fit, options: Options, rounds: Sequence[Round]) -> None:
        super().__init__({})
        self._table, self._fit, self._options = table, fit, options
        self._witness = Witness(fit.given, rounds) if isinstance(fit.rows, MemoryRows) else None
        self._finders: dict[str, Callable[[], Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Starts no pass over Dask data: Dask itself pickles a result that is given to a task."""
        return Evidence, (self.findings(),) if self._witness else (dict(self._found), NOT_ASKED)

    def labels_of(self, rows: NDArray, flagged: NDArray) -> Any:
        return self._table.labels_at(rows)

    def findings(self) -> dict[str, Any]:
        """Suspect cells cost a pass, and are the user's data: they go only if used or asked for."""
        self.parts = tuple(part for part in Evidence.parts if part != "cells" or self._fit.repair)
        return super().findings() | {"cells": self._found.get("cells", CELLS_NOT_SAVED)}

    def _cells(self) -> Any:
        law, sound = checked_law(self._fit, self._options, self._witness)
        if not sound:
            return law
        if (d := self._fit.coef.shape[1]) > MAX_COLUMNS:
            return f"{d:,} columns are too many for cells()"
        cells = find_cells(self._fit, self._options.random_state)
        return cells, self._table.labels_at(cells.row)

    def _work_out(self, part: str) -> None:
        if part == "cells":
            self._found[part] = self._cells()
            return
        if part not in (finders := self._finders):
            law, sound = checked_law(self._fit, self._options, self._witness)
            self._found.setdefault("law", law)
            if part == "law":
                return
            if not sound:
                self._found = (
                    dict.fromkeys(self.parts, law) | {"labels": self._bare_labels()} | self._found
                )
                return
            finders = self._examine(law)
        if self._witness:  # its rows may change later, so all that needs them is found now
            for each in [each for each in finders if each != "noise"]:
                self._found[each] = finders.pop(each)()
        self._finders = finders
        if part not in self._found:
            self._found[part] = finders[part]()

    def _bare_labels(self) -> Any:
        rows = self._fit.rows
        if not isinstance(rows, MemoryRows):
            return None
        return self._table.labels_at(np.flatnonzero((rows.used <= 0) & (rows.weight > 0)))

    def _examine(self, law: Law | str) -> dict[str, Callable[[], Any]]:
        fit, in_memory = self._fit, self._witness
        seen = Examination(fit, self._table.schema, is_wide(*fit.rows.shape))
        return {
            "yardstick": lambda: seen.yardstick,
            "patterns": lambda: seen.patterns,
            "flagged": seen.flagged,
            "labels": lambda: self._table.labels_at(self.find("flagged").row),
            "account": seen.account,
            "least_squares": lambda: least_squares(fit, self._options),
            "noise": partial(_noise, fit, law, seen.count.kept, self._found if in_memory else {}),
            "measures": lambda: self._measures(seen) if in_memory else NOT_IN_MEMORY,
            "scatter": lambda: NO_DATA if in_memory else seen.scatter(),
        }

    def _measures(self, seen: Examination) -> Any:
        measures, complete = seen.measures(), self._table.complete
        if complete is not None:
            for each in measures:
                each[0, ~complete] = np.nan
        return type(measures)(*(each[0] for each in measures))
