"""Many regressions in one table: one for each group of rows, or one for each column of y."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .labels import NO_GROUP
from .layouts import dense_rows
from .memory import MemoryRows
from .table import Table


class Problems:
    """Each problem is a run of `cells`, which are places in y as it lies flat.

    Attributes:
        kind: "group", "target" or "window".
        labels: One for each problem.
        sizes: How many cells of each have weight. Only those are in its run.
    """

    def __init__(self, table: Table) -> None:
        self.table, self.weight = table, table.weights()
        if table.groups is None:
            k = table.y.shape[1]
            self.kind, self.labels = "target", np.array(table.targets or range(k))
            self.sizes = np.full(k, len(table.y))
            if self.weight is not None:
                self.sizes = np.count_nonzero(self.weight, axis=0)
        else:
            self.kind, self.labels = "group", table.groups.labels
            self.sizes = np.bincount(self._codes - NO_GROUP, minlength=len(self) + 1)[1:]

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def _codes(self) -> NDArray:
        assert self.table.groups
        codes = self.table.groups.codes
        return codes if self.weight is None else np.where(self.weight > 0, codes, NO_GROUP)

    @cached_property
    def cells(self) -> NDArray:
        if self.kind == "target":
            cells = np.arange(self.table.y.size).reshape(self.table.y.shape).T
            return cells.ravel() if self.weight is None else cells[self.weight.T > 0]
        # numpy sorts 16-bit keys by radix, in linear time.
        keys = (self._codes - NO_GROUP).astype(np.min_scalar_type(len(self)))
        return np.argsort(keys, kind="stable")[len(keys) - self.sizes.sum() :]

    @cached_property
    def starts(self) -> NDArray:
        return self.sizes.cumsum() - self.sizes

    def owns(self, which: NDArray, places: NDArray) -> NDArray:
        """The `places` for whose verdict these problems answer."""
        return places >= 0

    def row_of(self, cells: NDArray) -> NDArray:
        return cells // len(self) if self.kind == "target" else cells

    def whole(self, g: int) -> Table:
        """Problem g as `fit` would read it, with its incomplete rows."""
        table = self.table
        if table.groups:
            own = table.take(np.flatnonzero(table.groups.codes == g))
            return own._replace(schema=table.schema.of_model(g))
        name = table.targets[g] if table.targets else f"y{g}"
        return table.take(slice(None), g)._replace(schema=table.schema._replace(target=name))

    def places(self, which: NDArray, batched: bool) -> NDArray:
        """Shape (problems, rows): the cell of each row that `rows` serves, or -1 for padding."""
        if self.kind == "target" and not batched:
            return np.arange(which[0], self.table.y.size, len(self))[None]
        steps = np.arange(self.sizes[which].max())
        places = self.cells.take(self.starts[which, None] + steps, mode="clip")
        places[steps >= self.sizes[which, None]] = -1
        return places

    def rows(self, which: NDArray, batched: bool) -> MemoryRows:
        """These problems as a batch, or else the one alone."""
        table = self.table
        if not batched and self.kind == "target":
            return self.whole(which[0]).rows()
        places = self.places(which, batched)
        if not batched:
            return table.take(places[0]).rows()
        present, padded = places >= 0, self.sizes[which].min() < places.shape[1]
        numbers, relative = self.row_of(places), table.weight is not None
        X = dense_rows(table.X, numbers.ravel()).reshape(*places.shape, table.X.shape[1])
        y = table.y[places if table.y.ndim == 1 else (numbers, which[:, None])].astype(
            np.float64, copy=False
        )
        if padded:
            X[~present] = y[~present] = 0.0
        weight = present * (1.0 if table.weight is None else table.weight[numbers])
        clusters = np.array([each.codes[numbers] for each in table.clusters])
        return MemoryRows(X, y, weight, relative, True, clusters if table.clusters else None)
