"""Rows in Dask chunks. Tasks run a pass where the chunks are, and only its sums come back."""

import zlib
from collections.abc import Callable
from functools import partial, reduce, update_wrapper
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.callbacks import Callback
from dask.delayed import Delayed
from numpy.typing import NDArray

from ..runtime.progress import stage
from ..runtime.threads import one_thread
from .memory import MemoryRows, dense, row_blocks
from .rows import Block

# Results that one task combines, so that no worker holds more than a few d x d matrices.
FAN_IN = 8
# Rows of X in a chunk's checksum, beside all of y: enough to see a reordering among ties in y.
CHECKED_ROWS = 64


class Chunk(NamedTuple):
    """Rows as a task sees them."""

    X: Any
    y: NDArray
    weight: NDArray


# Makes a chunk of what Dask holds. It runs inside each task, so converted rows never travel.
Reader = Callable[[Any], Chunk]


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
    try:
        from distributed import as_completed, futures_of
    except ImportError:
        return
    for _ in as_completed(futures_of(held)):
        meter.update()


@one_thread()
def _take(read: Reader, part: Any, rows: NDArray) -> tuple[NDArray, NDArray]:
    chunk = read(part)
    return dense(chunk.X[rows]), chunk.y[rows]


def _checksum(chunk: Chunk) -> int:
    rows = dense(chunk.X[:: len(chunk.y) // CHECKED_ROWS + 1])
    return zlib.crc32(rows.data, zlib.crc32(chunk.y.data))


@one_thread()
def _visit(
    read: Reader,
    function: Callable[[Block], Any],
    combine: Callable[[Any, Any], Any],
    part: Any,
    last: _Visit | None,
) -> _Visit:
    chunk = read(part)
    source, checksum = MemoryRows(*chunk), _checksum(chunk)
    if last is not None:
        if last.checksum not in (None, checksum):
            raise ValueError(
                "the rows of a chunk changed between two passes, as they can after a shuffle, a "
                "merge or an unseeded sample; call .persist() on the data, or save it, first"
            )
        source.used[:] = last.used  # a copy: the task may run again
    results = (function(source.block(rows)) for rows in row_blocks(*source.shape))
    return _Visit(source.used, checksum, reduce(combine, results))


def _preset(used: NDArray) -> _Visit:
    return _Visit(used)


def _combine(combine: Callable[[Any, Any], Any], *parts: _Visit) -> _Visit:
    return _Visit(np.empty(0), None, reduce(combine, (part.result for part in parts)))


class ChunkedRows:
    """One problem in delayed parts of these sizes, none empty, which each pass reads again."""

    def __init__(self, read: Reader, parts: list[Any], sizes: NDArray, d: int) -> None:
        self.read, self.parts = read, parts
        self.starts = np.concatenate([[0], np.cumsum(sizes)])
        self.shape = int(self.starts[-1]), d
        self.visits: list[Any] = [None] * len(parts)

    @property
    def used(self) -> Any:
        """One delayed vector a chunk."""
        return [visit.used for visit in self.visits]

    @used.setter
    def used(self, values: NDArray) -> None:
        self.visits = list(map(task(_preset), np.split(values, self.starts[1:-1])))

    def split(self, rows: NDArray) -> list[NDArray]:
        """Sorted row numbers, by chunk and counted from its start."""
        pieces = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        return [piece - start for piece, start in zip(pieces, self.starts[:-1], strict=True)]

    def take(self, rows: NDArray) -> tuple[NDArray, NDArray]:
        take = task(_take, self.read)
        pairs = zip(self.parts, self.split(rows), strict=True)
        taken = persist([take(part, own) for part, own in pairs if len(own)])
        X, y = zip(*dask.compute(*taken), strict=True)
        return np.concatenate(X), np.concatenate(y)

    def unused(self) -> ChunkedRows:
        return ChunkedRows(self.read, self.parts, np.diff(self.starts), self.shape[1])

    def resume(self, rows: NDArray, used: NDArray) -> bool:
        return False  # it would send a vector to every chunk

    def sweep(self, function: Callable[[Block], Any], combine: Callable[[Any, Any], Any]) -> Any:
        visit, merge = task(_visit, self.read, function, combine), task(_combine, combine)
        level = self.visits = persist(list(map(visit, self.parts, self.visits, strict=True)))
        while True:  # at least once, so that `used` stays behind
            level = [merge(*level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
            if len(level) == 1:
                return level[0].compute().result
