"""Dask arrays and frames as aligned parts of (X, y, sample_weight), read and checked by tasks."""

import re
import uuid
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from ...data import validation
from ...data.chunked import Chunk, persist, task
from ...data.reading import complete_rows, read_matrix, read_vector
from ...data.validation import library_of
from ...data.views import RowSubset
from ...runtime.threads import one_thread


class Tally(NamedTuple):
    """What stays beside a part after the census. None stands for all ones."""

    weight: NDArray | None = None  # of the complete rows
    complete: NDArray | None = None


class Census(NamedTuple):
    """One entry for each part."""

    lengths: NDArray
    sizes: NDArray  # complete rows
    tallies: list[Any]  # delayed


def is_frame(values: Any) -> bool:
    return dask.is_dask_collection(values) and hasattr(values, "divisions")


def row_parts(X: Any) -> tuple[list[Any], list[int]]:
    """X in delayed runs of whole rows, and their lengths. Finding those can take a pass."""
    if is_frame(X):
        parts = X.to_delayed()
    else:
        X = X.rechunk({1: -1}) if X.ndim == 2 else X
        parts = X.to_delayed(optimize_graph=False).ravel().tolist()
        if not np.isnan(X.shape[0]):
            return parts, list(X.chunks[0])
    return parts, list(dask.compute(*persist(list(map(task(_length), parts)))))


def _length(values: Any) -> int:
    return values.shape[0]


def _cut(values: Any, name: str, lengths: list[int]) -> list[Any]:
    """A vector in parts of these lengths."""
    if values is None:
        return [None] * len(lengths)
    if is_frame(values):
        # lengths=True would count the partitions before Dask merges those of a Parquet file.
        values = values.to_dask_array()
    if isinstance(values, da.Array) and np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    elif not isinstance(values, da.Array) and library_of(values) != "pandas":
        values = read_vector(values, name, sum(lengths), allow_missing=True)[0]
    if len(values) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows but {name} has {len(values)}")
    if isinstance(values, da.Array):
        return row_parts(values.rechunk({0: tuple(lengths)}))[0]
    rows = getattr(values, "iloc", values)  # a series keeps its index, for the tasks to compare
    return [rows[start:end] for start, end in pairwise(np.cumsum([0, *lengths]))]


def _bundle(X: Any, y: Any, weight: Any) -> tuple[Any, Any, Any]:
    return X, y, weight


def align(X: Any, y: Any, weight: Any) -> tuple[list[Any], list[int] | None]:
    """The parts, and their lengths if those are known."""
    given = {"y": y, "sample_weight": weight}
    for name, values in given.items():
        if getattr(values, "ndim", 1) > 1 and values.shape[1:] != (1,):
            raise ValueError(f"with a Dask X, {name} must be one column; fit each target in turn")
    if not (is_frame(X) and is_frame(y) and (weight is None or is_frame(weight))):
        parts, lengths = row_parts(X)
        vectors = (_cut(values, name, lengths) for name, values in given.items())
        # A plain tuple would have Dask search the whole graph for each part, in each pass.
        return list(map(task(_bundle), parts, *vectors, strict=True)), lengths
    for name, values in given.items():
        if values is not None and values.npartitions != X.npartitions:
            raise ValueError(
                f"X has {X.npartitions} partitions but {name} has {values.npartitions}; take both "
                "from one Dask frame"
            )
    # In one expression, because Dask may merge or shuffle the partitions of two differently.
    bundles = X.map_partitions(_bundle, y, weight, meta=(None, object), enforce_metadata=False)
    return bundles.to_delayed(), None


def _read(drop: bool, part: Any) -> tuple[Any, NDArray, NDArray | None, Any, NDArray | None]:
    X, y, weight = part
    if library_of(X) == "pandas":
        from ...data import frames

        frames.shared_index(X=X, y=y, sample_weight=weight)
    X, names = read_matrix(X, drop)
    y = read_vector(y, "y", X.shape[0], drop)[0]
    if weight is not None:
        weight = read_vector(weight, "sample_weight", len(y), drop)[0]
        validation.check_finite(weight, "sample_weight", allow_missing=drop)
        validation.check_not_negative(weight)
    if not drop:
        return X, y, weight, names, None
    complete = complete_rows(X, "X", names) & complete_rows(y, "y")
    return X, y, weight, names, complete if weight is None else complete & ~np.isnan(weight)


def read_chunk(drop: bool, unit: float, part: Any) -> Chunk:
    """The complete rows of a part. `unit` is the weight that is worth one row."""
    X, y, weight, _, complete = _read(drop, part)
    weight = np.ones(len(y)) if weight is None else weight / unit
    if complete is None or complete.all():
        return Chunk(X, y, weight)
    return Chunk(RowSubset(X, complete.nonzero()[0]), y[complete], weight[complete])


@one_thread()
def _count(drop: bool, part: Any) -> tuple[tuple[int, int, Exception | None], Tally]:
    """An error is returned, because only the client can number its row among all rows."""
    length = _length(part[0])
    if not length and not _length(part[1]):
        return (0, 0, None), Tally()
    try:
        X, y, weight, names, complete = _read(drop, part)
        if complete is None:
            validation.check_finite(X, "X", names)
            validation.check_finite(y, "y")
            return (length, length, None), Tally(weight)
    except (TypeError, ValueError) as error:
        return (length, 0, error), Tally()
    weight = None if weight is None else weight[complete]
    return (length, int(complete.sum()), None), Tally(weight, complete)


def _renumbered(error: Exception, start: int) -> Exception:
    message, found = re.subn(r"(?<=at row )\d+", lambda row: str(start + int(row[0])), str(error))
    return type(error)(message if found else f"in the chunk from row {start}, {message}")


def take_census(parts: list[Any], drop: bool) -> Census:
    """One pass that counts the rows, and raises at the first bad cell."""
    held = persist(list(map(task(_count, drop), parts)))
    lengths, sizes, errors = zip(*dask.compute(*(each[0] for each in held)), strict=True)
    for k, error in enumerate(errors):
        if error is not None:
            raise _renumbered(error, sum(lengths[:k])) from None
    return Census(np.array(lengths), np.array(sizes), [each[1] for each in held])


def joined(parts: list[Any], field: str, lengths: Any, dtype: Any) -> Any:
    """One field of delayed records, as a lazy vector with a chunk for each that is not empty."""
    live = np.flatnonzero(lengths)
    if not len(live):
        return da.zeros(0, dtype=dtype)
    name = f"{field}-{uuid.uuid4().hex}"
    layer: Any = {(name, i): (attrgetter(field), parts[k].key) for i, k in enumerate(live)}
    graph = HighLevelGraph.from_collections(name, layer, [parts[k] for k in live])
    return da.Array(graph, name, (tuple(int(lengths[k]) for k in live),), dtype)
