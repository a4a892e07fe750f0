"""Rows that can be sliced: arrays of any type and order, memory maps and CSR matrices."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..runtime.progress import counted
from ..runtime.threads import parallel_map
from .rows import Block, frozen

# Cells in a block. 4 MB of float64 outweighs a thread hand-over, and a converted copy stays small.
BLOCK_CELLS = 1 << 19
# From this many cells, two threads gain more than the hand-over costs.
SHARED_CELLS = 1 << 17
# A block has at least this many rows, so that its Gram matrix costs more than adding it up.
BLOCK_ROWS = 2048


def dense(X: Any) -> NDArray:
    """Some rows as C-order float64, with no copy if they already are."""
    return np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), dtype=np.float64)


def readable(X: Any) -> NDArray:
    """The same, except that a slice of float64 columns stays as it is: kernels read that too."""
    by_column = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.strides[0] == 8
    # A whole Fortran-order matrix would be a third layout to compile for.
    return np.asarray(X) if by_column and X.flags.aligned and not X.flags.fnc else dense(X)


def dense_rows(X: Any, rows: NDArray) -> NDArray:
    """A dense copy of these rows. `take` is quicker, but would first copy all of a strided X."""
    contiguous = isinstance(X, np.ndarray) and X.flags.c_contiguous and X.flags.aligned
    return dense(X.take(rows, axis=0) if contiguous else X[rows])


def row_blocks(n: int, d: int) -> list[slice]:
    """Equal slices that depend on the shape alone, so results do not depend on the threads."""
    count = -(-n // max(BLOCK_ROWS, BLOCK_CELLS // (d + 2)))
    count += count % 2 if count > 1 or n * (d + 2) > SHARED_CELLS else 0
    return [slice(n * k // count, n * (k + 1) // count) for k in range(count)]


# Enough for any block. Passes read it from the cache, where n ones would come from memory.
_ONES = frozen(np.ones(BLOCK_CELLS // 3 + 1))


def unit_weights(n: int) -> NDArray:
    """Read-only ones that take no memory."""
    return _ONES[:n] if n <= len(_ONES) else np.broadcast_to(1.0, n)


class MemoryRows:
    """One problem, converted a block at a time."""

    def __init__(self, X: Any, y: NDArray, weight: NDArray) -> None:
        self.X, self.y, self.weight = X, frozen(y), frozen(weight)
        self.shape: tuple[int, int] = X.shape
        self.used = np.zeros(len(y))

    def take(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        return dense_rows(self.X, rows), self.y[rows]

    def unused(self) -> MemoryRows:
        return MemoryRows(self.X, self.y, self.weight)

    def resume(self, rows: NDArray, used: NDArray) -> bool:
        np.add.at(self.used, rows, used)
        return True

    def block(self, rows: slice) -> Block:
        X = frozen(readable(self.X[rows]))
        weight = self.weight[rows] if self.weight.strides[0] else _ONES[: len(X)]
        return Block(X[None], self.y[None, rows], weight[None], self.used[None, rows])

    def sweep(self, function: Callable[[Block], Any], combine: Callable[[Any, Any], Any]) -> Any:
        blocks = row_blocks(*self.shape)
        results = parallel_map(lambda rows: function(self.block(rows)), blocks)
        return reduce(combine, counted(results, len(blocks)))
