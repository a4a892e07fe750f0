"""One regression for each full window of rows."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from . import labels, validation
from .problems import Problems
from .table import Table


class Windows(Problems):
    """Windows overlap, so a row's own verdict is that of the first one that holds it."""

    kind = "window"

    def __init__(self, table: Table, window: int, step: int) -> None:
        validation.check_count(window, "window", 1)
        validation.check_count(step, "step", 1)
        n, recipe = len(table.y), table.schema.recipe
        if window > n:
            raise ValueError(f"window is {window}, but there are only {n} rows")
        others = {
            "groups": table.groups,
            "absorb": table.factors,
            "several targets": table.y.ndim > 1,
        }
        for name in (name for name, given in others.items() if given):
            raise ValueError(f"window cannot be combined with {name}")
        for transform in recipe.state if recipe else ():
            raise ValueError(
                f"{transform} would learn from later rows; compute it as a column first"
            )
        self.table, self.weight, self.window, self.step = table, table.weights(), window, step
        self.ends = np.arange(window, n + 1, step)
        self.labels = self.ends - 1
        if table.index is not None and (index := table.index[self.labels]).is_unique:
            index = index.to_flat_index()
            ((_, self.labels),) = labels.label_columns(index, len(index), "index", False)
        self.sizes = np.searchsorted(self.cells, self.ends) - self.starts

    @cached_property
    def cells(self) -> NDArray:
        return np.arange(len(self.table.y)) if self.weight is None else np.flatnonzero(self.weight)

    @cached_property
    def starts(self) -> NDArray:
        return np.searchsorted(self.cells, self.ends - self.window)

    def whole(self, g: int) -> Table:
        return self.table.take(np.arange(self.ends[g] - self.window, self.ends[g]))

    def owns(self, which: NDArray, places: NDArray) -> NDArray:
        return places >= np.where(which > 0, self.ends[which] - self.step, 0)[:, None]
