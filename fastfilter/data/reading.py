"""From whatever the user holds to arrays, with their names."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy import sparse

from ..runtime.threads import parallel_map
from . import records, validation
from .layouts import dense, readable
from .memory import row_blocks
from .schema import Schema
from .validation import FRAME_LIBRARIES, is_dask, library_of
lazy from . import frames


def in_memory(values: Any) -> Any:
    """Dask data as pandas or NumPy has it, with its names and index."""
    return values.compute() if is_dask(values) else values


def origin(**inputs: Any) -> tuple[str | None, Any]:
    """The library that tables go back in, and the index that pandas inputs must share."""
    libraries = [name for name in map(library_of, inputs.values()) if name in FRAME_LIBRARIES]
    if not libraries and not any(map(records.is_mapping, inputs.values())):
        return None, None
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
        values, names = frames.to_matrix(values, name)
    return validation.as_vector(values, name, n, allow_missing), names[0] if names else name


def read_targets(
    y: Any, n: int, allow_missing: bool
) -> tuple[NDArray, str, tuple[str, ...] | None]:
    """y as a vector and its name, or as several columns and the names that they have."""
    names = None
    if library_of(y) in FRAME_LIBRARIES:
        y, names = frames.to_matrix(y, "y")
    y = validation.as_numbers(y.toarray() if hasattr(y, "tocsr") else y, "y", allow_missing)
    if y.ndim != 2 or y.shape[1] < 2:
        return validation.as_vector(y, "y", n, allow_missing), names[0] if names else "y", None
    if len(y) != n:
        raise ValueError(f"X has {n} rows but y has {len(y)}")
    return y, "y", names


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

    if X.ndim == 1 and (finite := np.isfinite(X)).all():
        return finite
    blocks = row_blocks(X.shape[0], X.shape[1] if X.ndim > 1 else 1)
    return np.concatenate([np.empty(0, bool), *parallel_map(part, blocks)])


def empty_columns(X: Any, y: NDArray, schema: Schema) -> Iterator[str]:
    """The places that hold nothing but NaN."""
    empty = np.all([np.isnan(dense(X[rows])).all(0) for rows in row_blocks(*X.shape)], 0)
    for j in np.flatnonzero(empty).tolist():
        yield f"column {schema.names[j] if schema.names else j!r} of X"
    if np.isnan(y).all():
        yield "y"


def spread_out(values: Any, complete: NDArray, fill: Any) -> Any:
    """Values of the complete rows, back in their places among all the rows."""
    if hasattr(values, "tocsr"):  # a filled row needs only one such cell
        rows, first = np.cumsum(complete) - 1, sparse.eye_array(1, values.shape[1]) * fill
        return sparse.vstack([values, first], "csr")[np.where(complete, rows, -1)]
    out = np.full((len(complete), *values.shape[1:]), fill, values.dtype)
    out[complete] = values
    return out
