"""pandas, polars and Arrow data in, and tables out, through narwhals."""

from collections import Counter
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ..sources.memory import row_blocks
from ..support.threads import parallel_map
from .schema import Labels, listing
from .validation import FRAME_LIBRARIES, as_numbers, is_number, library_of

# Cells that are transposed at a time, so that the rows being written stay in the L2 cache.
TILE_CELLS = 1 << 16
# Cells of a text column that are read to judge whether it was meant as numbers.
INSPECTED_CELLS = 1000
# Types of labels that are saved as text and parsed again. The rest are inferred from the values.
PARSED_LABELS = ("datetime64", "timedelta64", "period")


def index_of(values: Any) -> Any:
    """The pandas index, or None."""
    return values.index if library_of(values) == "pandas" and hasattr(values, "iloc") else None


def shared_index(**inputs: Any) -> Any:
    """The index of the pandas inputs. Rows are paired by position, so their labels must agree."""
    indexes = [(name, index_of(values)) for name, values in inputs.items()]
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
        import pyarrow as pa

        values = pa.chunked_array([values]) if isinstance(values, pa.Array) else pa.table(values)
    if library == "pandas" and index_of(values) is None:
        import pandas as pd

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


def select(columns: dict[str, nw.Series], names: Sequence[str], name: str) -> dict[str, nw.Series]:
    absent = [each for each in names if each not in columns]
    if absent:
        raise ValueError(f"{name} has no column {listing(absent)}; it has {listing(list(columns))}")
    return {each: columns[each] for each in names}


def is_text(column: nw.Series) -> bool:
    dtype = column.dtype
    if dtype == nw.Object:
        return any(isinstance(cell, str) for cell in column.to_list())
    return dtype in (nw.String, nw.Categorical, nw.Enum) and not column.is_null().all()


def is_mostly_numerals(column: nw.Series) -> bool:
    """Whether text that was not declared categorical looks like numbers, as in "1,200"."""
    if column.dtype not in (nw.String, nw.Object):
        return False
    cells = column.drop_nulls().head(INSPECTED_CELLS).to_list()
    return 2 * sum(is_number(str(cell).strip(" $%").replace(",", "")) for cell in cells) > len(
        cells
    )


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


def _in_row_order(read: Callable[[slice], NDArray], n: int, d: int) -> NDArray:
    """One C-order matrix. Every pass of a fit reads rows, so this is done once."""
    X, tile = np.empty((n, d)), max(TILE_CELLS // max(d, 1), 1)

    def fill(rows: slice) -> None:
        for start in range(rows.start, rows.stop, tile):
            part = slice(start, min(start + tile, rows.stop))
            X[part] = read(part)

    if X.size:
        list(parallel_map(fill, row_blocks(n, d)))
    return X


def _float_labels(values: Any) -> tuple[str, ...]:
    """The names in a pandas frame of plain floats, which is slow to take apart by column."""
    if index_of(values) is None or values.ndim != 2 or set(values.dtypes) != {np.dtype(float)}:
        return ()
    labels = tuple(map(str, values.columns))
    return labels if len(set(labels)) == len(labels) else ()


def to_matrix(
    values: Any, name: str, names: Sequence[str] | None = None
) -> tuple[NDArray, tuple[str, ...] | None]:
    """The columns as a matrix, and their names if they have any. `names` picks and orders them."""
    labels = _float_labels(values)
    if labels and names in (None, labels):
        return _in_row_order(values.to_numpy().__getitem__, *values.shape), labels
    columns = columns_of(values, name)
    if list(columns) == [""]:
        return numbers(columns[""], name)[:, None], None
    if names is not None:
        columns = select(columns, names, name)
    arrays = [numbers(column, f"column {label!r} of {name}") for label, column in columns.items()]
    if len(arrays) == 1:
        return arrays[0][:, None], tuple(columns)

    def read(rows: slice) -> NDArray:
        return np.array([array[rows] for array in arrays]).T

    return _in_row_order(read, len(values), len(arrays)), tuple(columns)


def plain(value: Any) -> Any:
    """A label as JSON can hold it."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def plain_labels(index: Any) -> Labels:
    levels = [index.get_level_values(k) for k in range(index.nlevels)]
    return Labels(
        tuple(map(plain, index.names)),
        tuple(str(level.dtype) for level in levels),
        tuple(tuple(map(plain, level)) for level in levels),
    )


def _index(labels: Labels) -> Any:
    import pandas as pd

    levels = [
        pd.Index(list(values), dtype if dtype.startswith(PARSED_LABELS) else None, name=name)
        for name, dtype, values in zip(*labels, strict=True)
    ]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def to_table(columns: dict[str, NDArray], library: str, labels: Any) -> Any:
    """A frame of this library. With pandas, `labels` become its index."""
    if library not in FRAME_LIBRARIES:
        raise ValueError(f"unknown frame library {library!r}")
    table = nw.from_dict(columns, backend=import_module(library)).to_native()
    if labels is not None:
        table.index = _index(labels) if isinstance(labels, Labels) else labels
    return table
