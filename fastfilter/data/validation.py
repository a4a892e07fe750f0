"""Turning what users pass into arrays, or into an error that names the cause and the place."""

import reprlib
from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layouts import dense
from .memory import row_blocks

# The search holds a few d x d matrices and a sample of about 6d rows: 4 GB at this width.
MAX_COLUMNS = 5000
# Sums of such counts, times the size of a sample, stay within 64 bits.
MAX_COUNT = 1e9
# Their frames and series are read through narwhals.
FRAME_LIBRARIES = ("pandas", "polars", "pyarrow")
FILL_HINT = "; fill it in, or leave the row out"
TOO_LARGE = "the values are too large for float64 arithmetic; rescale them"
UNSEEN_HINT = '; unseen="nan" passes over such rows'
DROP_HINT = '; fill it in, or fit with missing="drop" to leave such rows out'


def library_of(values: Any) -> str:
    """The package that an object's type comes from, found without importing anything."""
    kind = type(values)
    if kind is np.ndarray:
        return "numpy"
    packages = [base.__module__.partition(".")[0] for base in kind.__mro__]
    return next((name for name in packages if name in FRAME_LIBRARIES), packages[0])


def is_dask(values: Any) -> bool:
    return hasattr(type(values), "__dask_graph__")


def _place(index: Sequence[Any], names: Sequence[Any] | None = None) -> str:
    if len(index) < 2:
        return f"row {index[0]}" if len(index) else "its only cell"
    return (
        f"row {index[0]}, column {names[index[1]]!r}"
        if names
        else "row {}, column {}".format(*index)
    )


def is_number(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return False
    return True


def is_missing(cell: Any) -> bool:
    """None, or any library's NaN, NaT or NA."""
    try:
        return cell is None or bool(cell != cell)
    except TypeError:  # pandas.NA has no truth value
        return True
    except ValueError:  # nor has an array
        return False


def _read_cells(cells: NDArray, name: str, allow_missing: bool) -> NDArray:
    """Objects as floats. An error prefers a cell that is not even a numeral."""
    cells = cells.copy()
    texts: list[tuple[Any, Any]] = []
    for index, cell in np.ndenumerate(cells):
        if isinstance(cell, complex | np.complexfloating):
            raise TypeError(f"{name} has the complex number {cell} at {_place(index)}")
        if not is_number(cell) and is_missing(cell):
            if allow_missing:
                cells[index] = np.nan
                continue
            raise ValueError(f"{name} has a missing value ({cell}) at {_place(index)}{DROP_HINT}")
        if isinstance(cell, str | bytes) and is_number(cell):
            texts = texts or [(index, cell)]
        elif not is_number(cell):
            texts = [(index, cell)]
            break
    for index, cell in texts:
        what = "text" if isinstance(cell, str | bytes) else f"a {type(cell).__name__}"
        raise TypeError(f"{name} has {what} ({cell!r}) at {_place(index)}; convert it to numbers")
    return cells.astype(np.float64)


def as_numbers(values: Any, name: str, allow_missing: bool = False) -> NDArray:
    """A real array, in its own type and layout: large input is converted a block at a time."""
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        if allow_missing:
            return np.where(values.mask, np.nan, as_numbers(values.data, name, allow_missing))
        where = _place(np.argwhere(np.ma.getmaskarray(values))[0])
        raise ValueError(f"{name} has a masked (missing) value at {where}{DROP_HINT}")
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
    if not array.ndim:
        raise TypeError(f"{name} must hold numbers, as an array does; got {reprlib.repr(values)}")
    return _read_cells(np.asarray(values, dtype=object), name, allow_missing)


def as_matrix(X: Any, allow_missing: bool = False) -> Any:
    """X as a 2-D array or CSR matrix. A 1-D X is one column."""
    if hasattr(X, "tocsr"):
        if X.dtype.kind == "c":
            raise TypeError("X has complex numbers; pass the real part")
        X = X.reshape(-1, 1).tocsr() if X.ndim == 1 else X.tocsr()
        if not (X.has_canonical_format and X.data.all()):
            (X := X.copy()).sum_duplicates()
            X.eliminate_zeros()
    else:
        X = as_numbers(X, "X", allow_missing)
        X = X[:, None] if X.ndim == 1 else X
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but its shape is {X.shape}")
    return X


def as_vector(values: Any, name: str, n: int, allow_missing: bool = False) -> NDArray:
    """One float64 for each row of X."""
    array = as_numbers(values, name, allow_missing)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} must have one value for each row, but its shape is {array.shape}")
    if len(array) != n:
        raise ValueError(f"X has {n} rows but {name} has {len(array)}")
    return np.ascontiguousarray(array.reshape(n), dtype=np.float64)


def check_shape(n: int, d: int, least: int = 1) -> None:
    if n == 0 or d < least:
        raise ValueError(f"X is empty: it has {n} rows and {d} columns")
    if min(n, d) > MAX_COLUMNS:
        raise ValueError(
            f"X has {n:,} rows and {d:,} columns; the limit is {MAX_COLUMNS:,} columns"
        )


def first_not_finite(values: Any, allow_missing: bool = False) -> tuple[NDArray, float] | None:
    """The place and value of the first infinity, or NaN unless that is allowed."""
    for rows in row_blocks(values.shape[0], values.shape[-1] if values.ndim > 1 else 1):
        block = dense(values[rows])
        finite = ~np.isinf(block) if allow_missing else np.isfinite(block)
        if not finite.all():
            index = np.argwhere(~finite)[0]
            value = block[tuple(index)]
            index[0] += rows.start
            return index, value
    return None


def check_finite(
    values: Any,
    name: str,
    names: Sequence[Any] | None = None,
    allow_missing: bool = False,
    remedy: str = DROP_HINT,
) -> None:
    if found := first_not_finite(values, allow_missing):
        what, hint = ("NaN (a missing value)", remedy) if np.isnan(found[1]) else ("infinity", "")
        raise ValueError(f"{name} has {what} at {_place(found[0].tolist(), names)}{hint}") from None


def check_weights(weight: NDArray, allow_missing: bool, counts: bool = False) -> None:
    check_finite(weight, "sample_weight", allow_missing=allow_missing)
    for row in np.flatnonzero(weight < 0)[:1]:
        raise ValueError(f"sample_weight is negative ({weight[row]:g}) at row {row}")
    for row in np.flatnonzero((weight % 1 > 0) | (weight > MAX_COUNT))[:1] if counts else ():
        raise ValueError(
            f'sample_weight is {weight[row]:g} at row {row}, but weight_kind="counts" needs whole '
            f"numbers of at most {MAX_COUNT:g}"
        )


def check_some_left(rows: int, complete: Any, weighted: Any, empty: Iterable[str] = ()) -> None:
    """`empty` yields the columns that have no value at all, and is read only for the error."""
    if not complete:
        cause = next((f": {place} is empty" for place in empty), "")
        raise ValueError(f"all {rows} rows have a missing value, so none is left to fit{cause}")
    if not weighted:
        raise ValueError("sample_weight is zero in all rows; at least one must be non-zero")


def _is_within(value: Any, low: float, high: float) -> bool:
    """Whether a real number is at least `low` and below `high`."""
    real = isinstance(value, float) or (isinstance(value, Real) and not isinstance(value, bool))
    return real and low <= float(value) < high


def as_flag(value: Any, name: str) -> bool:
    if value not in (False, True):
        raise ValueError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def check_eps(eps: Any) -> None:
    if eps is not None and not _is_within(eps, 0, 0.5):
        raise ValueError(
            f"eps is the largest share of bad rows: None, or at least 0 and below 0.5; got {eps!r}"
        )


def as_penalty(value: Any, name: str) -> float | str:
    if isinstance(value, str) and value == "auto":
        return value
    if not _is_within(value, 0, np.inf):
        raise ValueError(f'{name} must be a finite number, at least 0, or "auto"; got {value!r}')
    return float(value)


def as_seed(random_state: Any) -> int:
    """A whole number, so that every step of a fit can draw the same sample."""
    if type(random_state) is int and random_state >= 0:
        return random_state
    try:
        generator = np.random.default_rng(random_state)
    except TypeError, ValueError:
        raise ValueError(
            "random_state must be a whole number of at least 0, a Generator or None; "
            f"got {random_state!r}"
        ) from None
    return int(random_state if isinstance(random_state, Integral) else generator.integers(1 << 63))


def check_count(value: Any, name: str, least: int) -> None:
    if not isinstance(value, Integral) or not _is_within(value, least, np.inf):
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}")


def check_level(level: Any) -> None:
    if not _is_within(level, 0, 1) or level == 0:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}")


def check_choice(value: Any, name: str, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}")
