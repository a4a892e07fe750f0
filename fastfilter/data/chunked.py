"""Rows in Dask chunks. Tasks run a pass where the chunks are, and only its sums come back."""

import copy
import sys
import uuid
import zlib
from collections.abc import Callable
from functools import partial, reduce, update_wrapper
from typing import Any, NamedTuple, Self

import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray
lazy import distributed

from ..kernels.state import Block
from ..runtime.progress import reporting, stage
from ..runtime.threads import one_thread
from .layouts import dense
from .memory import MemoryRows
from .rows import Combine, Piece, Rows, frozen
from .sampling import positions

# Results that one task combines, so that no worker holds more than a few d x d matrices.
FAN_IN = 8
# Rows of X in a chunk's checksum, beside all of y: enough to see a reordering among ties in y.
CHECKED_ROWS = 64


# Makes rows of what Dask holds. It runs inside each task, so converted rows never travel.
type Reader = Callable[[Any], MemoryRows]


class _Visit(NamedTuple):
    """What a pass leaves beside a chunk."""

    used: NDArray
    checksum: int | None = None
    result: Any = None


def task(function: Callable[..., Any], *bound: Any) -> Callable[..., Delayed]:
    """`function` as a maker of tasks. Dask neither hashes nor searches the `bound` arguments."""
    return dask.delayed(update_wrapper(partial(function, *bound), function), pure=False)


def persist(tasks: list[Delayed]) -> list[Any]:
    """Run the tasks as one pass. A cluster keeps their recipes, and remakes what a worker loses."""
    meter = stage(len(tasks))
    if meter is None:
        return list(dask.persist(*tasks))
    keys = {each.key for each in tasks}
    with Callback(posttask=lambda key, *_: meter.update(key in keys)):  # local schedulers
        held = list(dask.persist(*tasks))
    if not meter.n:  # a cluster returns at once
        _follow(held, meter)
    return held


def _follow(held: list[Delayed], meter: Any) -> None:
    if "distributed" in sys.modules:
        for _ in distributed.as_completed(distributed.futures_of(held)):
            meter.update()


def bundle(*parts: Any) -> tuple[Any, ...]:
    """As a task. A plain tuple would have Dask search the whole graph for each part."""
    return parts


def joined(vectors: list[Any], lengths: Any, dtype: Any) -> Any:
    """Delayed vectors as one lazy one."""
    name = f"joined-{uuid.uuid4().hex}"
    layer: Any = {(name, k): vector.key for k, vector in enumerate(vectors)}
    graph = HighLevelGraph.from_collections(name, layer, vectors)
    return da.Array(graph, name, (tuple(map(int, lengths)),), dtype)


def _checksum(rows: MemoryRows) -> int:
    cells = dense(rows.X[:: len(rows.y) // CHECKED_ROWS + 1])
    return zlib.crc32(cells.tobytes(), zlib.crc32(rows.y.data))


def _resume(read: Reader, part: Any, last: _Visit | None) -> tuple[MemoryRows, int]:
    """A chunk as the last pass left it."""
    rows = read(part)
    checksum = _checksum(rows)
    if last is not None:
        if last.checksum not in (None, checksum):
            raise ValueError(
                "the rows of a chunk changed between two passes, as they can after a shuffle, a "
                "merge or an unseeded sample; call .persist() on the data, or save it, first"
            )
        rows.used[:] = last.used  # a copy: the task may run again
    return rows, checksum


@one_thread()
def _take(read: Reader, weights: bool, part: Any, last: _Visit | None, numbers: NDArray) -> Block:
    return _resume(read, part, last)[0].take(numbers, weights)


@one_thread()
def _sweep(read: Reader, job: tuple[Any, ...], part: Any, last: _Visit | None) -> _Visit:
    rows, checksum = _resume(read, part, last)
    with reporting(False):
        return _Visit(rows.used, checksum, rows.sweep(*job))


@one_thread()
def _fold(
    read: Reader, job: tuple[Any, Combine, bool], part: Any, last: _Visit, start: int
) -> _Visit:
    with reporting(False):
        return _Visit(np.empty(0), None, _resume(read, part, last)[0].fold(*job, start))


def _combine(combine: Combine, *parts: _Visit) -> _Visit:
    return _Visit(np.empty(0), None, reduce(combine, (part.result for part in parts)))


def _total(level: list[Any], combine: Combine) -> Any:
    merge = task(_combine, combine)
    while True:  # at least once, so that `used` stays behind
        level = [merge(*level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
        if len(level) == 1:
            return level[0].compute().result


def _preset(length: int, numbers: NDArray, used: NDArray) -> _Visit:
    return _Visit(np.bincount(numbers, used, length))


def _unchecked(visit: _Visit) -> _Visit:
    return _Visit(visit.used)


def _derived(read: Reader, change: Callable[..., Any], part: tuple[Any, ...]) -> MemoryRows:
    return read(part[0]).changed(change, [visit.used for visit in part[1:]])


class ChunkedRows(Rows):
    """One problem in delayed parts of these lengths, none empty, which each pass reads again."""

    is_lazy = True

    def __init__(self, read: Reader, parts: list[Any], lengths: NDArray, d: int) -> None:
        self.read, self.parts, self.lengths = read, parts, lengths
        self.starts = lengths.cumsum() - lengths
        self.shape = int(lengths.sum()), d
        self.present = self.total = np.array(self.shape[:1])
        self.relative = self.checked = False
        self.votes: Any = None
        self.visits: list[Any] = [None] * len(parts)

    @property
    def used(self) -> Any:
        return joined([visit.used for visit in self.visits], self.lengths, np.float64)

    def split(self, numbers: NDArray) -> list[NDArray]:
        """Sorted row numbers, by chunk and counted from its start."""
        pieces = np.split(numbers, np.searchsorted(numbers, self.starts[1:]))
        return [piece - start for piece, start in zip(pieces, self.starts, strict=True)]

    def draw(self, size: int, seed: int) -> NDArray:
        wanted = positions(self.total.item(), size, seed)
        if self.votes is None:
            return wanted
        return da.searchsorted(self.votes.cumsum(0), da.from_array(wanted), "right").compute()

    def take(self, numbers: NDArray, weights: bool = True) -> Block:
        chunks = zip(self.parts, self.visits, self.split(numbers), strict=True)
        taken = persist(
            [task(_take, self.read, weights)(*chunk) for chunk in chunks if len(chunk[-1])]
        )
        X, y, weight, used = (np.hstack(each) for each in zip(*dask.compute(*taken), strict=True))
        return Block(frozen(X), frozen(y), frozen(weight), used)

    def sweep(self, function: Callable[[Block], Any], combine: Combine, raw: bool = False) -> Any:
        visit = task(_sweep, self.read, (function, combine, raw))
        self.visits = persist(list(map(visit, self.parts, self.visits, strict=True)))
        return _total(self.visits, combine)

    def fold(self, function: Callable[[Piece], Any], combine: Combine, raw: bool = False) -> Any:
        visit = task(_fold, self.read, (function, combine, raw))
        return _total(
            list(map(visit, self.parts, self.visits, self.starts.tolist(), strict=True)), combine
        )

    def derive(self, change: Callable[..., Any], *others: Self, columns: int = 0) -> Self:
        twin = self.using(None)
        twin.parts = list(
            map(task(bundle), self.parts, *(other.visits for other in others), strict=True)
        )
        twin.read, twin.relative = partial(_derived, self.read, change), False
        twin.shape = self.shape[0], self.shape[1] + columns
        return twin

    def using(self, other: Self | None) -> Self:
        twin = copy.copy(self)
        twin.visits = [None] * len(self.parts)
        if other is not None:  # whose checksums may be of other columns
            twin.visits = [task(_unchecked)(visit) for visit in other.visits]
        return twin

    def resume(self, numbers: NDArray, used: NDArray, whole: bool) -> bool:
        if whole:  # otherwise a vector for every chunk would cost more than it saves
            own = np.split(used[0], np.searchsorted(numbers, self.starts[1:]))
            self.visits = list(
                map(task(_preset), self.lengths.tolist(), self.split(numbers), own, strict=True)
            )
        return whole
