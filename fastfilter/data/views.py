"""Matrices whose rows are read on demand, so that large input is never copied whole."""

from collections.abc import Sequence
from functools import cached_property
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

    ndim, owner = 2, None

    def __init__(self, arrays: Sequence[NDArray] | NDArray) -> None:
        self.arrays, self.shape = arrays, (len(arrays[0]), len(arrays))

    def __getitem__(self, rows: NDArray | slice) -> NDArray:
        if isinstance(self.arrays, np.ndarray):
            return self.arrays.T[rows]
        parts = [array[rows] for array in self.arrays]
        block = np.empty((len(parts), len(parts[0]) + PADDING))[:, :-PADDING]
        for line, part in zip(block, parts, strict=True):
            line[:] = part
        return block.T

    @cached_property
    def _starts(self) -> NDArray:
        """The address of each column that lies as kernels read it, and 0 for the others."""
        plain = (
            a.dtype == np.float64 and a.flags.c_contiguous and a.flags.aligned for a in self.arrays
        )
        return np.array([a.ctypes.data * ok for a, ok in zip(self.arrays, plain, strict=True)])

    def addresses(self, rows: slice) -> tuple[NDArray, list[NDArray]]:
        """Of these rows of each column, and the float64 copies that some of them point into."""
        found, others = self._starts + 8 * rows.start, np.flatnonzero(self._starts == 0)
        copies = [self.arrays[j][rows].astype(np.float64) for j in others.tolist()]
        found[others] = [each.ctypes.data for each in copies]
        return found, copies

    def __reduce__(self) -> tuple[Any, ...]:
        return Columns, (self.arrays,)  # addresses mean nothing to a copy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        return np.array(self[:], dtype, order="C")
