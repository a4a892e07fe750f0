"""Rows that can be sliced: arrays of any type and order, memory maps and CSR matrices."""

import copy
from collections.abc import Callable
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..kernels.state import Block, Drawn
from ..runtime.progress import counted
from ..runtime.threads import parallel_map
from .layouts import dense, dense_rows, for_kernel, in_place, is_thin, lies_by_row, readable
from .rows import Combine, Piece, Rows, frozen
from .sampling import positions

# Cells in a block. 4 MB of float64 outweighs a thread hand-over, and a converted copy stays small.
BLOCK_CELLS = 1 << 19
# From this many cells, two threads gain more than the hand-over costs.
SHARED_CELLS = 1 << 17
# A block has at least this many rows, so that its Gram matrix costs more than adding it up.
BLOCK_ROWS = 2048


def row_blocks(n: int, d: int) -> list[slice]:
    """Equal slices that depend on the shape alone, so results do not depend on the threads."""
    count = -(-n // max(BLOCK_ROWS, BLOCK_CELLS // (d + 2)))
    count += count % 2 if count > 1 or n * (d + 2) > SHARED_CELLS else 0
    return [slice(n * k // count, n * (k + 1) // count) for k in range(count)]


# Enough for any block. Passes read it from the cache, where n ones would come from memory.
_ONES = frozen(np.ones(BLOCK_CELLS // 2 + 1))
_NOTHING = np.empty((1, 0))


def unit_weights(n: int) -> NDArray:
    """Read-only ones that take no memory."""
    return _ONES[:n] if n <= len(_ONES) else np.broadcast_to(1.0, n)


def in_rows(weight: Any) -> tuple[Any, Any]:
    """Relative weights over the mean of those that are not 0, and that mean."""
    largest = weight.max(-1, keepdims=True)
    shares = weight / largest  # whose sum cannot overflow
    mean = shares.sum(-1, keepdims=True) / (weight > 0).sum(-1, keepdims=True)
    return shares / mean, largest * mean


class MemoryRows(Rows):
    """Converted a block at a time. In a batch, X and each vector have a leading axis."""

    def __init__(
        self,
        X: Any,
        y: NDArray,
        weight: NDArray | None = None,
        relative: bool = False,
        checked: bool = False,
        clusters: NDArray | None = None,
    ) -> None:
        self.X, self.y, self.shape = X, frozen(y), X.shape[-2:]
        self.relative, self.checked, self.clusters = False, checked, clusters
        self.used, self.votes, self.is_batch = np.zeros(y.shape), None, y.ndim == 2
        if weight is None:
            self.weight = unit_weights(len(y))
            self.present = self.total = np.array(y.shape)
        else:
            if relative:
                weight, self.unit = in_rows(weight)
                self.relative = bool(weight.max() > 1)
            self.weight, self.votes = frozen(weight), weight > 0 if relative else weight
            self.present = np.atleast_1d(np.count_nonzero(weight, axis=-1))
            self.total = np.atleast_1d(self.votes.sum(-1)).astype(np.int64)

    def draw(self, size: int, seed: int) -> NDArray:
        if self.is_batch:
            return np.arange(self.shape[0])
        wanted = positions(self.total.item(), size, seed)
        return wanted if self.votes is None else self.votes.cumsum().searchsorted(wanted, "right")

    def take(self, numbers: NDArray, weights: bool = True) -> Block:
        if self.is_batch:
            return self.block(slice(None))
        if self.votes is None and len(numbers) == self.shape[0]:
            X, y = frozen(dense(self.X[:])[None]), self.y[None]
        else:
            X, y = frozen(dense_rows(self.X, numbers)[None]), frozen(self.y[numbers][None])
        if not weights:
            return Block(X, y, _NOTHING, _NOTHING)
        return Block(X, y, frozen(self.weight[numbers][None]), self.used[numbers][None])

    def lend(self, numbers: NDArray) -> Drawn:
        if self.is_batch or not lies_by_row(self.X):
            return super().lend(numbers)
        X = frozen(np.asarray(self.X)[None])
        return Drawn(X, self.y[None], frozen(numbers), np.array([len(numbers)]))

    def block(self, rows: slice) -> Block:
        if self.is_batch:
            return Block(frozen(self.X), self.y, self.weight, self.used)
        return self._beside(frozen(readable(self.X[rows]))[None], rows)

    def _beside(self, X: Any, rows: slice) -> Block:
        y = self.y[None, rows]
        weight = self.weight[rows] if self.weight.strides[0] else _ONES[: y.size]
        return Block(X, y, weight[None], self.used[None, rows])

    def _pass(self, function: Callable[[Block, slice], Any], combine: Combine, raw: bool) -> Any:
        def visit(rows: slice) -> Any:
            if not raw:
                return function(self.block(rows), rows)
            if self.is_batch:
                return function(Block(in_place(self.X), self.y, self.weight, self.used), rows)
            X, _alive = for_kernel(self.X, rows)
            return function(self._beside(X, rows), rows)

        n, d = self.shape
        width = self.X.nnz // n + 1 if raw and is_thin(self.X) else d
        blocks = [slice(0, None)] if self.is_batch else row_blocks(n, width)
        return reduce(combine, counted(parallel_map(visit, blocks), len(blocks)))

    def sweep(self, function: Callable[[Block], Any], combine: Combine, raw: bool = False) -> Any:
        return self._pass(lambda block, _: function(block), combine, raw)

    def fold(
        self, function: Callable[[Piece], Any], combine: Combine, raw: bool = False, start: int = 0
    ) -> Any:
        def visit(block: Block, rows: slice) -> Any:
            clusters = self.clusters
            if clusters is not None:
                clusters = clusters[..., rows].reshape(-1, *block.y.shape)
            with np.errstate(all="ignore"):
                return function(Piece(*block, start + rows.start, clusters, self.offset_at(rows)))

        return self._pass(visit, combine, raw)

    def derive(self, change: Callable[..., Any], *others: Self, columns: int = 0) -> Self:
        return self.changed(change, [other.used for other in others])

    def changed(self, change: Callable[..., Any], used: list[NDArray]) -> Self:
        twin = self.using(None)
        with np.errstate(all="ignore"):
            twin.X, y, weight = change(self, *used)
        twin.y, twin.weight = (frozen(each.reshape(self.y.shape)) for each in (y, weight))
        twin.shape, twin.relative = twin.X.shape[-2:], False
        twin.factors, twin.effects = (), ()
        return twin

    def using(self, other: Self | None) -> Self:
        twin = copy.copy(self)
        twin.used = np.zeros(self.y.shape) if other is None else other.used
        return twin

    def resume(self, numbers: NDArray, used: NDArray, whole: bool) -> bool:
        if self.is_batch or (whole and self.votes is None):
            self.used = used.reshape(self.y.shape)
        else:
            np.add.at(self.used, numbers, used[0])
        return True

    def problems(self, which: NDArray | slice) -> Self:
        if not self.is_batch:
            return self
        twin = copy.copy(self)
        twin.X, twin.y, twin.weight = (
            frozen(each[which]) for each in (self.X, self.y, self.weight)
        )
        twin.used, twin.present, twin.total = (
            self.used[which],
            self.present[which],
            self.total[which],
        )
        twin.unit = self.unit[which] if np.ndim(self.unit) else self.unit
        twin.clusters = None if self.clusters is None else self.clusters[:, which]
        return twin
