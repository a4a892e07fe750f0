"""Tables of the input's kind, and pandas labels as plain values for a saved file."""

from datetime import date, timedelta
from decimal import Decimal
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import narwhals as nw
lazy import pandas as pd

from ..data.schema import Index, plain
from ..data.validation import FRAME_LIBRARIES, library_of

# Types of labels that pandas is told when it reads them back. It infers the rest from the values.
DECLARED = ("datetime64", "timedelta64", "period", "Int", "UInt", "Float", "boolean")


def _plain_level(level: Any) -> tuple[str, tuple[Any, ...]]:
    if isinstance(level, pd.CategoricalIndex):
        level = pd.Index(level.tolist(), tupleize_cols=False)
    if library_of(getattr(level, "tz", None)) == "dateutil":  # its zones have no name to read back
        level = level.tz_convert("UTC")
    dtype = "date" if level.inferred_type == "date" else str(level.dtype)
    cells = zip(level, level.isna(), strict=True)
    return dtype, tuple(None if missing else plain(cell) for cell, missing in cells)


def plain_labels(index: Any) -> Index:
    levels = [_plain_level(index.get_level_values(k)) for k in range(index.nlevels)]
    return Index(tuple(map(plain, index.names)), *zip(*levels, strict=True))


def label_list(index: Any) -> list[Any]:
    levels = list(map(list, plain_labels(index).values))
    return levels[0] if len(levels) == 1 else list(zip(*levels, strict=True))


def pandas_index(labels: Any) -> Any:
    if not isinstance(labels, Index):
        return labels
    levels = []
    for name, dtype, values in zip(*labels, strict=True):
        cells = [date.fromisoformat(v[:10]) if v and dtype == "date" else v for v in values]
        levels.append(pd.Index(cells, dtype if dtype.startswith(DECLARED) else None, name=name))
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _of_one_type(cells: list[Any]) -> list[Any]:
    """A column that polars and Arrow accept: numbers or dates if all cells are, or else text."""
    if all(isinstance(cell, Real) for cell in cells):
        return np.array(cells).tolist()
    alike = len(set(map(type, cells))) == 1 and isinstance(cells[0], date | timedelta | Decimal)
    return cells if alike else list(map(str, cells))


def to_table(columns: dict[str, NDArray], library: str | None, labels: Any = None) -> Any:
    """A frame of this library, or a structured array. With pandas, `labels` become its index."""
    if library is None:
        layout = [(name, column.dtype) for name, column in columns.items()]
        return np.asarray(np.rec.fromarrays(list(columns.values()), layout))
    if library not in FRAME_LIBRARIES:
        raise ValueError(f"unknown frame library {library!r}")
    cells: dict[str, Any] = dict(columns)
    for name, column in columns.items():
        if column.dtype == object and library != "pandas":
            cells[name] = _of_one_type(column.tolist())
    table = nw.from_dict(cells, backend=import_module(library)).to_native()
    if labels is not None and library == "pandas":
        table.index = pandas_index(labels)
    return table
