"""pandas, polars and Arrow data as arrays, through narwhals."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd
lazy import pyarrow as pa

from .records import is_mapping, select
from .validation import as_numbers, is_number, library_of
from .views import Columns

# From this many rows a frame is read in place. A shorter one costs less as one copy.
UNCOPIED_ROWS = 20_000
# Cells of a text column that are read to judge whether it was meant as numbers.
INSPECTED_CELLS = 1000
# What a CSV file puts around numbers: spaces, thousands marks, percent and currency signs.
NUMERAL_MARKS = re.compile(r"[\s,'%$\xa2-\xa5\u20a0-\u20c0]")
DATE = re.compile(r"\d{4}([-/])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{2,4}")
WIDER_THAN_NUMPY = (nw.Int128, nw.UInt128)


def index_of(values: Any) -> Any:
    """The pandas index, or None."""
    return values.index if library_of(values) == "pandas" and hasattr(values, "iloc") else None


def shared_index(**inputs: Any) -> Any:
    """The index of the pandas inputs. Rows are paired by position, so their labels must agree."""
    indexes = []
    for name, values in inputs.items():
        if is_mapping(values):
            indexes += [(f"{name}[{key!r}]", index_of(each)) for key, each in values.items()]
        else:
            indexes.append((name, index_of(values)))
    indexes = [(name, index) for name, index in indexes if index is not None]
    for name, index in indexes[1:]:
        first, labels = indexes[0]
        if len(index) == len(labels) and not index.equals(labels):
            pairs = enumerate(zip(labels, index, strict=True))
            for row, (left, right) in pairs:
                if str(left) != str(right):
                    raise ValueError(
                        f"the indexes of {first} and {name} differ, first at row {row} ({left!r} "
                        f"and {right!r}); use {name}.loc[{first}.index] to pair rows by label, or "
                        f"{name}.to_numpy() to pair them by position"
                    )
    return indexes[0][1] if indexes else None


def columns_of(values: Any, name: str) -> dict[str, nw.Series]:
    """The columns of a frame, or a series as the one column, under their names as text."""
    library = library_of(values)
    if library == "pyarrow" and not hasattr(values, "chunks"):
        values = pa.chunked_array([values]) if isinstance(values, pa.Array) else pa.table(values)
    if library == "pandas" and index_of(values) is None:
        if isinstance(values, pd.MultiIndex):
            values = values.to_frame(index=False, name=list(range(values.nlevels)))
        else:
            values = pd.Series(values)
    data = nw.from_native(values, allow_series=True)
    if isinstance(data, nw.LazyFrame):
        raise TypeError(f"{name} is a lazy frame; call .collect() on it first")
    if isinstance(data, nw.Series):
        return {"" if data.name is None else str(data.name): data}
    columns = {str(column.name): column for column in data.iter_columns()}
    if len(columns) < len(data.columns):
        repeated = Counter(map(str, data.columns)).most_common(1)[0][0]
        raise ValueError(f"{name} has more than one column named {repeated!r}")
    return columns


def is_text(column: nw.Series) -> bool:
    dtype = column.dtype
    if dtype == nw.Object:
        return any(isinstance(cell, str) for cell in column.to_list())
    return dtype in (nw.String, nw.Categorical, nw.Enum) and not column.is_null().all()


def is_mostly_numerals(column: nw.Series) -> bool:
    """Whether text that was not declared categorical looks like numbers or dates, as in "1,200"."""
    if column.dtype not in (nw.String, nw.Object):
        return False
    cells = list(map(str, column.drop_nulls().head(INSPECTED_CELLS).to_list()))
    count = sum(is_number(NUMERAL_MARKS.sub("", cell)) or bool(DATE.match(cell)) for cell in cells)
    return 2 * count > len(cells)


def refuse_text(column: nw.Series, place: str) -> None:
    """Point at the cell that keeps a column from being numbers."""
    cells = [(row, cell) for row, cell in enumerate(column.to_list()) if isinstance(cell, str)]
    words = [(row, cell) for row, cell in cells if not is_number(cell)]
    example = "holds categories"
    if cells:
        example = "has text ({1!r}) at row {0}".format(*(words or cells)[0])
    raise TypeError(
        f"{place} {example}; convert it to numbers, or make it a factor with C(...) in "
        "fastfilter.fit_formula"
    )


def numbers(column: nw.Series, place: str) -> NDArray:
    """A real array with NaN for missing values. `place` names the column in errors."""
    dtype = column.dtype
    if dtype in WIDER_THAN_NUMPY:
        return column.cast(nw.Float64).to_numpy()
    if dtype.is_float() or dtype.is_integer() or dtype == nw.Boolean:
        array = column.to_numpy()
        return array if array.dtype.kind in "fiub" else column.cast(nw.Float64).to_numpy()
    if dtype.is_temporal():
        raise TypeError(
            f"{place} holds dates, times or durations; convert it to numbers in the unit you "
            "want, such as days since a start"
        )
    if is_text(column):
        refuse_text(column, place)
    null = column.is_null().to_numpy()
    cells = np.fromiter(column.to_list(), object, len(column))
    cells[null] = np.nan
    return as_numbers(cells, place)


def _float_labels(values: Any) -> tuple[str, ...]:
    """The names in a pandas frame of plain floats, which is slow to take apart by column."""
    if index_of(values) is None or values.ndim != 2 or set(values.dtypes) != {np.dtype(float)}:
        return ()
    labels = tuple(map(str, values.columns))
    return labels if len(set(labels)) == len(labels) else ()


def _float_columns(frame: Any) -> list[NDArray] | NDArray:
    """One array, if pandas holds them as one or they are short. Otherwise that would be a copy."""
    if len(frame) < UNCOPIED_ROWS:
        return frame.to_numpy().T
    first = frame.iloc[:1]
    if np.may_share_memory(first.to_numpy(), first.to_numpy()):
        return frame.to_numpy().T
    return [column.to_numpy() for _, column in frame.items()]


def as_matrix(arrays: list[NDArray] | NDArray, n: int) -> NDArray | Columns:
    if n < UNCOPIED_ROWS or not len(arrays):
        return np.array(np.reshape(arrays, (len(arrays), n)).T, np.float64, order="C")
    return Columns(arrays)


def guarded(X: Any, frame: Any) -> Any:
    """While a second frame shares the columns, pandas copies them before any edit."""
    if isinstance(X, Columns) and library_of(frame) == "pandas":
        X.owner = frame.copy(deep=False)
    return X


def to_matrix(
    values: Any, name: str, names: Sequence[str] | None = None
) -> tuple[Any, tuple[str, ...] | None]:
    """The columns as a matrix, and their names if they have any. `names` picks and orders them.

    A lone column is copied, so that later edits to its frame cannot reach it.
    """
    if index_of(values) is not None and values.ndim == 1 and values.dtype == np.float64:
        label = "" if values.name is None else str(values.name)  # narwhals would take longer
        if not label or names in (None, (label,)):
            return values.to_numpy(copy=True)[:, None], (label,) if label else None
    labels = _float_labels(values)
    if labels and names in (None, labels):
        return guarded(as_matrix(_float_columns(values), len(values)), values), labels
    columns = columns_of(values, name)
    if list(columns) == [""]:
        return numbers(columns[""], name)[:, None].copy(), None
    if names is not None:
        columns = select(columns, names, name)
    arrays = [numbers(column, f"column {label!r} of {name}") for label, column in columns.items()]
    X = arrays[0][:, None].copy() if len(arrays) == 1 else as_matrix(arrays, len(values))
    return guarded(X, values), tuple(columns)
