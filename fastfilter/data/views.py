"""Matrices whose rows are read on demand, so that large input is never copied whole."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .rows import PADDING


class RowSubset:
    """Some rows of a matrix."""

    ndim = 2

    def __init__(self, X: Any, rows: NDArray) -> None:
        self.X, self.rows, self.shape = X, rows, (len(rows), X.shape[1])

    def __getitem__(self, rows: NDArray | slice) -> Any:
        return self.X[self.rows[rows]]


class Columns:
    """A frame's columns, where they lie: a list of arrays, or one array of shape (d, n).

    `owner` is kept alive with them.
    """

    ndim = 2

    def __init__(self, arrays: Sequence[NDArray] | NDArray, owner: Any = None) -> None:
        self.arrays, self.owner, self.shape = arrays, owner, (len(arrays[0]), len(arrays))

    def __getitem__(self, rows: NDArray | slice) -> NDArray:
        if isinstance(self.arrays, np.ndarray):
            return self.arrays.T[rows]
        parts = [array[rows] for array in self.arrays]
        block = np.empty((len(parts), len(parts[0]) + PADDING))[:, :-PADDING]
        for line, part in zip(block, parts, strict=True):
            line[:] = part
        return block.T

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self[:], dtype, order="C")
