"""Many regressions in one table: one for each group of rows, or one for each column of y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...data.options import Options
from ...data.reading import Inputs
from ...data.schema import Schema
from ...data.views import RowSubset
from ...filter.sharing import SharedGram
from ...results.result import Result
from ..single import fit_inputs


@dataclass(frozen=True, eq=False)
class Problems:
    """The validated input of many fits. X and Y may be the user's own arrays."""

    X: Any
    Y: NDArray  # (n, targets), with one target if there are groups
    weight: NDArray | None
    complete: NDArray | None  # like Y: False where a fit leaves the row out
    members: list[NDArray] | None  # the rows of each group, or None for one fit a target
    targets: tuple[str, ...]
    schema: Schema
    index: Any  # of pandas input
    options: Options

    def __len__(self) -> int:
        return self.Y.shape[1] if self.members is None else len(self.members)

    def target(self, g: int) -> int:
        return g if self.members is None else 0

    def _all_rows(self, g: int) -> NDArray:
        return np.arange(len(self.Y)) if self.members is None else self.members[g]

    def rows(self, g: int) -> NDArray:
        """The rows that reach fit g."""
        rows = self._all_rows(g)
        return rows if self.complete is None else rows[self.complete[rows, self.target(g)]]

    def size(self, g: int) -> int:
        """How many of them have any weight."""
        rows = self.rows(g)
        return len(rows) if self.weight is None else int(np.count_nonzero(self.weight[rows]))

    def fit(self, g: int, shared: SharedGram | None = None, **changes: Any) -> Result:
        """Problem g on its own, but for `shared` if it takes every row."""
        everyone, rows, target = self._all_rows(g), self.rows(g), self.target(g)
        if not self.size(g):
            raise ValueError("no rows are left to fit: each has a missing value or zero weight")
        inputs = Inputs(
            self.X if len(rows) == len(self.Y) else RowSubset(self.X, rows),
            self.Y[rows, target].astype(np.float64, copy=False),
            None if self.weight is None else self.weight[rows],
            self.schema._replace(target=self.targets[target]),
            None if self.index is None else self.index[rows],
            None if len(rows) == len(everyone) else np.isin(everyone, rows),
        )
        return fit_inputs(
            inputs, self.options._replace(**changes), shared if len(rows) == len(self.Y) else None
        )
