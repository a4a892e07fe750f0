"""Dask arrays and frames as aligned parts: some rows of X, and of each vector beside it."""

from functools import partial
from itertools import pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from . import labels
from .chunked import persist, task
from .reading import read_vector
from .validation import is_dask, library_of

# The names of the vectors that hold numbers. Any others hold labels.
NUMBERS = ("y", "sample_weight")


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
    return parts, list(dask.compute(*persist(list(map(task(length), parts)))))


def length(values: Any) -> int:
    return values.shape[0]


def label_vectors(given: Any, n: Any, role: str) -> list[tuple[str, Any]]:
    """Each column of labels, and its name. A lazy one stays lazy."""
    if isinstance(given, list | tuple) and any(map(is_dask, given[:2])):
        return [column for each in given for column in label_vectors(each, n, role)]
    if not is_dask(given):
        return labels.label_columns(given, n, role, joint=False)
    if is_frame(given):
        columns = [given] if given.ndim == 1 else [given[name] for name in given.columns]
        return [("" if each.name is None else str(each.name), each) for each in columns]
    return [("", each) for each in ([given] if given.ndim == 1 else given.T)]


def _cut(values: Any, name: str, lengths: list[int]) -> list[Any]:
    """A vector in parts of these lengths."""
    if is_frame(values):
        # lengths=True would count the partitions before Dask merges those of a Parquet file.
        values = values.to_dask_array()
    if isinstance(values, da.Array) and np.isnan(values.shape[0]):
        values = values.copy().compute_chunk_sizes()
    elif not isinstance(values, da.Array) and library_of(values) != "pandas" and name in NUMBERS:
        values = read_vector(values, name, sum(lengths), allow_missing=True)[0]
    if len(values) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows but {name} has {len(values)}")
    if isinstance(values, da.Array):
        return row_parts(values.rechunk({0: tuple(lengths)}))[0]
    rows = getattr(values, "iloc", values)  # a series keeps its index, for the tasks to compare
    return [rows[start:end] for start, end in pairwise(np.cumsum([0, *lengths]))]


def _named(names: tuple[str, ...], X: Any, *vectors: Any) -> tuple[Any, dict[str, Any]]:
    return X, dict(zip(names, vectors, strict=True))


def align(X: Any, vectors: dict[str, Any]) -> tuple[list[Any], list[int] | None]:
    """The parts, and their lengths if those are known."""
    for name, values in vectors.items():
        if getattr(values, "ndim", 1) > 1 and values.shape[1:] != (1,):
            raise ValueError(f"with a Dask X, {name} must be one column; fit each target in turn")
    if not all(map(is_frame, [X, *vectors.values()])):
        parts, lengths = row_parts(X)
        cuts = (_cut(values, name, lengths) for name, values in vectors.items())
        return list(map(task(_named, tuple(vectors)), parts, *cuts, strict=True)), lengths
    for name, values in vectors.items():
        if values.npartitions != X.npartitions:
            raise ValueError(
                f"X has {X.npartitions} partitions but {name} has {values.npartitions}; take both "
                "from one Dask frame"
            )
    # In one expression, because Dask may merge or shuffle the partitions of two differently.
    together = partial(_named, tuple(vectors))
    parts = X.map_partitions(
        together, *vectors.values(), meta=(None, object), enforce_metadata=False
    )
    return parts.to_delayed(), None
