"""From whatever the user holds to arrays, with names kept and missing rows accounted for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.threads import parallel_map
from . import records, validation
from .memory import dense, readable, row_blocks
from .schema import NO_NAMES, Schema
from .validation import FRAME_LIBRARIES, is_dask, library_of
from .views import RowSubset


class Inputs(NamedTuple):
    X: Any
    y: NDArray
    sample_weight: NDArray | None
    schema: Schema
    index: Any = None  # of pandas input
    complete: NDArray | None = None  # one bool an input row, if the fields above omit some


def in_memory(values: Any) -> Any:
    """Dask data as pandas or NumPy has it, with its names and index."""
    return values.compute() if is_dask(values) else values


def origin(**inputs: Any) -> tuple[str | None, Any]:
    """The library that tables go back in, and the index that pandas inputs must share."""
    libraries = [name for name in map(library_of, inputs.values()) if name in FRAME_LIBRARIES]
    if not libraries and not any(isinstance(each, Mapping) for each in inputs.values()):
        return None, None
    from . import frames

    index = frames.shared_index(**inputs)
    return next(iter(libraries), None) if index is None else "pandas", index


def _stack(columns: dict[str, Any], allow_missing: bool) -> NDArray:
    n = len(next(iter(columns.values()), ()))
    X = np.empty((n, len(columns)))
    for j, (name, values) in enumerate(columns.items()):
        X[:, j] = read_vector(values, f"column {name!r} of X", n, allow_missing)[0]
    return X


def read_matrix(
    X: Any, allow_missing: bool, names: Sequence[str] | None = None
) -> tuple[Any, tuple[str, ...] | None]:
    """X and its column names. `names` picks and orders the columns of a frame."""
    if type(X) is np.ndarray and not X.dtype.names:
        return validation.as_matrix(X, allow_missing), None
    X = in_memory(X)
    if library_of(X) in FRAME_LIBRARIES:
        from . import frames

        return frames.to_matrix(X, "X", names)
    columns = records.as_columns(X)
    if columns is None:
        return validation.as_matrix(X, allow_missing), None
    origin(X=columns)
    columns = columns if names is None else records.select(columns, names, "X")
    return _stack(columns, allow_missing), tuple(columns)


def read_vector(values: Any, name: str, n: int, allow_missing: bool) -> tuple[NDArray, str]:
    """One number a row, and the name that it came under."""
    names = None
    if library_of(values) in FRAME_LIBRARIES:
        from . import frames

        values, names = frames.to_matrix(values, name)
    return validation.as_vector(values, name, n, allow_missing), names[0] if names else name


def read(X: Any, y: Any, sample_weight: Any, missing: str) -> Inputs:
    """Arrays, frames or series as `Inputs`. Cells that are not finite are still to be found."""
    drop = missing == "drop"
    if type(X) is type(y) is np.ndarray and sample_weight is None and not (drop or X.dtype.names):
        X = validation.as_matrix(X)  # the rest of this function would show in a small fit's time
        validation.check_shape(*X.shape)
        return Inputs(X, validation.as_vector(y, "y", len(X)), None, NO_NAMES)
    y, sample_weight = in_memory(y), in_memory(sample_weight)
    library, index = origin(X=X, y=y, sample_weight=sample_weight)
    X, names = read_matrix(X, drop)
    n = X.shape[0]
    validation.check_shape(*X.shape)
    y, target = read_vector(y, "y", n, drop)
    if sample_weight is not None:
        sample_weight = read_vector(sample_weight, "sample_weight", n, drop)[0]
    inputs = Inputs(X, y, sample_weight, Schema(names, target, library), index)
    return _drop_missing(inputs) if drop else inputs


def complete_rows(X: Any, name: str, names: Sequence[str] | None = None) -> NDArray:
    """Which rows have no NaN. Infinity is not a missing value, and is refused."""

    def part(rows: slice) -> NDArray:
        block = readable(X[rows]).reshape(rows.stop - rows.start, -1)
        with np.errstate(all="ignore"):
            complete = np.isfinite(block @ np.ones(block.shape[1]))  # or else the sum overflowed
        doubtful = block[~complete]
        if np.isinf(doubtful).any():
            validation.check_finite(X, name, names, allow_missing=True)
        complete[~complete] = ~np.isnan(doubtful).any(1)
        return complete

    blocks = row_blocks(X.shape[0], X.shape[1] if X.ndim > 1 else 1)
    return np.concatenate([np.empty(0, bool), *parallel_map(part, blocks)])


def empty_columns(X: Any, y: NDArray, weight: NDArray | None, schema: Schema) -> Iterator[str]:
    """The places that hold nothing but NaN."""
    empty = np.all([np.isnan(dense(X[rows])).all(0) for rows in row_blocks(*X.shape)], 0)
    for j in np.flatnonzero(empty).tolist():
        yield f"column {schema.names[j] if schema.names else j!r} of X"
    for name, values in {"y": y, "sample_weight": weight}.items():
        if values is not None and np.isnan(values).all():
            yield name


def _drop_missing(inputs: Inputs) -> Inputs:
    X, y, weight, schema, index, _ = inputs
    complete = complete_rows(X, "X", schema.names) & complete_rows(y, "y")
    if weight is not None:
        complete &= complete_rows(weight, "sample_weight")
        validation.check_not_negative(weight)
    if complete.all():
        return inputs
    validation.check_some_complete(complete, empty_columns(X, y, weight, schema))
    rows = complete.nonzero()[0]
    weight = None if weight is None else weight[rows]
    index = None if index is None else index[rows]
    return Inputs(RowSubset(X, rows), y[rows], weight, schema, index, complete)


def spread_out(values: NDArray, complete: NDArray, fill: Any) -> NDArray:
    """Values of the complete rows, back in their places among all the rows."""
    out = np.full((len(complete), *values.shape[1:]), fill, values.dtype)
    out[complete] = values
    return out
