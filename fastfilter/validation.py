"""Turning what users pass into arrays, or into an error that names the cause and the place."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from .sources.memory import dense, row_blocks

# The search holds a few d x d matrices and a sample of about 6d rows: 4 GB at this width.
MAX_COLUMNS = 5000


def _place(index: Sequence[int], names: Sequence[Any] | None = None) -> str:
    if len(index) < 2:
        return f"row {index[0]}" if len(index) else "its only cell"
    return (
        f"row {index[0]}, column {names[index[1]]!r}"
        if names
        else "row {}, column {}".format(*index)
    )


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def _refuse_cell(cells: NDArray, name: str) -> None:
    """Raise for the first cell that is not a real number, preferring one that is not a numeral."""
    texts = []
    for index, cell in np.ndenumerate(cells):
        if isinstance(cell, complex | np.complexfloating):
            raise TypeError(f"{name} has the complex number {cell} at {_place(index)}")
        if cell is None:
            raise ValueError(f"{name} has a missing value (None) at {_place(index)}")
        if isinstance(cell, str | bytes) and _is_number(cell):
            texts = texts or [(index, cell)]
        elif not _is_number(cell):
            texts = [(index, cell)]
            break
    for index, cell in texts:
        what = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
        raise TypeError(f"{name} has {what} ({cell!r}) at {_place(index)}; convert it to numbers")


def as_numbers(values: Any, name: str) -> NDArray:
    """A real array, in its own type and layout: large input is converted a block at a time."""
    if np.ma.is_masked(values):
        where = _place(np.argwhere(np.ma.getmaskarray(values))[0])
        raise ValueError(f"{name} has a masked (missing) value at {where}")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"the rows of {name} differ in length") from error
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "c":
        where = _place(np.unravel_index(np.argmax(array.imag != 0), array.shape))
        raise TypeError(f"{name} has complex numbers, first at {where}; pass the real part")
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} holds dates or durations; convert them to numbers")
    cells = np.asarray(values, dtype=object)
    _refuse_cell(cells, name)
    return cells.astype(np.float64)


def as_matrix(X: Any) -> Any:
    """X as a 2-D array or CSR matrix. A 1-D X is one column."""
    if hasattr(X, "tocsr"):
        if X.dtype.kind == "c":
            raise TypeError("X has complex numbers; pass the real part")
        X = X.reshape(-1, 1).tocsr() if X.ndim == 1 else X.tocsr()
    else:
        X = as_numbers(X, "X")
        X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}")
    return X


def as_vector(values: Any, name: str, n: int) -> NDArray:
    """One float64 for each row of X."""
    array = as_numbers(values, name)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} must have one value for each row, but its shape is {array.shape}")
    if len(array) != n:
        raise ValueError(f"X has {n} rows but {name} has {len(array)}")
    return np.ascontiguousarray(array.reshape(n), dtype=np.float64)


def check_shape(n: int, d: int) -> None:
    if n == 0 or d == 0:
        raise ValueError(f"X is empty: it has {n} rows and {d} columns")
    if min(n, d) > MAX_COLUMNS:
        raise ValueError(
            f"X has {n:,} rows and {d:,} columns; the limit is {MAX_COLUMNS:,} columns"
        )


def check_finite(values: Any, name: str, names: Sequence[Any] | None = None) -> None:
    """Raise at the first NaN or infinity."""
    for rows in row_blocks(values.shape[0], values.shape[-1] if values.ndim > 1 else 1):
        block = dense(values[rows])
        finite = np.isfinite(block)
        if not finite.all():
            index = np.argwhere(~finite)[0]
            what = "NaN (a missing value)" if np.isnan(block[tuple(index)]) else "infinity"
            index[0] += rows.start
            raise ValueError(f"{name} has {what} at {_place(index, names)}") from None


def refuse_not_finite(X: Any, y: NDArray, names: Sequence[Any] | None = None) -> NoReturn:
    """Say where the cell is that a pass has met."""
    check_finite(X, "X", names)
    check_finite(y, "y")
    raise ValueError("the values are too large for float64 arithmetic; rescale them") from None


def as_weights(sample_weight: Any, n: int) -> NDArray:
    weight = as_vector(sample_weight, "sample_weight", n)
    check_finite(weight, "sample_weight")
    if weight.min() < 0:
        row = int(np.argmax(weight < 0))
        raise ValueError(f"sample_weight is negative ({weight[row]:g}) at row {row}")
    if not weight.any():
        raise ValueError("sample_weight is zero in all rows; at least one must be non-zero")
    return weight


def check_eps(eps: Any) -> None:
    if eps is not None and (
        isinstance(eps, bool) or not isinstance(eps, Real) or not 0 <= eps < 0.5
    ):  # type: ignore[operator]
        raise ValueError(
            f"eps is the largest share of bad rows: None, or at least 0 and below 0.5; got {eps!r}"
        )


def check_alpha(alpha: Any) -> None:
    if not isinstance(alpha, Real) or not 0 <= alpha < np.inf:  # type: ignore[operator]
        raise ValueError(f"alpha must be a finite number, at least 0; got {alpha!r}")
