"""Rows of X in the forms that kernels read, with no copy where they already lie that way."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..kernels.sparse import Compressed
from ..kernels.state import Dense
from .rows import frozen
from .views import Columns

# With more of its cells stored than this, a sparse matrix is quicker in dense tiles.
DENSEST = 0.2

NO_X = Dense(frozen(np.empty((0, 0, 0))), np.empty(0, np.intp))


def dense(X: Any) -> NDArray:
    """Some rows as C-order float64, with no copy if they already are."""
    return np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), dtype=np.float64)


def lies_by_row(X: Any) -> bool:
    """Whether `dense` would copy nothing."""
    plain = type(X) in (np.ndarray, np.memmap) and X.dtype == np.float64
    return plain and X.flags.c_contiguous and X.flags.aligned


def readable(X: Any) -> NDArray:
    """The same, except that float64 columns stay as they are."""
    by_column = isinstance(X, np.ndarray) and X.dtype == np.float64 and X.strides[0] == 8
    return np.asarray(X) if by_column and X.flags.aligned else dense(X)


def dense_rows(X: Any, rows: NDArray) -> NDArray:
    """A dense copy of these rows. `take` is quicker, but would first copy all of a strided X."""
    contiguous = isinstance(X, np.ndarray) and X.flags.c_contiguous and X.flags.aligned
    return dense(X.take(rows, axis=0) if contiguous else X[rows])


def in_place(X: NDArray) -> Dense:
    """Of `readable` rows with an axis of problems, which the caller keeps alive."""
    if X.flags.c_contiguous:
        return Dense(frozen(X), NO_X.columns)
    return Dense(NO_X.rows, X.ctypes.data + X.strides[2] * np.arange(X.shape[2]))


def is_thin(X: Any) -> bool:
    """Whether it is a CSR matrix that passes read by its stored cells alone."""
    return hasattr(X, "indptr") and X.nnz < DENSEST * X.shape[0] * X.shape[1]


def for_kernel(X: Any, rows: slice) -> tuple[Dense | Compressed, Any]:
    """These rows, and what must be kept alive while they are read."""
    if is_thin(X):
        starts = X.indptr[rows.start : rows.stop + 1].astype(np.intp)
        columns = np.ascontiguousarray(X.indices[starts[0] : starts[-1]], np.int32)
        cells = np.ascontiguousarray(X.data[starts[0] : starts[-1]], np.float64)
        return Compressed(starts - starts[0], frozen(columns), frozen(cells)), None
    if isinstance(X, Columns) and isinstance(X.arrays, list):
        addresses, copies = X.addresses(rows)
        return Dense(NO_X.rows, addresses), copies
    part = readable(X[rows])[None]
    return in_place(part), part
