"""Named columns outside a frame: dicts, lists of dicts, structured arrays, and a single row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .schema import listing
from .validation import library_of


def _is_cell(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def is_mapping(data: Any) -> bool:
    """SciPy's DOK matrices are dicts too."""
    return isinstance(data, Mapping) and not hasattr(data, "tocsr")


def as_columns(data: Any) -> dict[str, Any] | None:
    """Columns of one length under their names as text, or None for data of another kind.

    A single value in a dict stands for every row.
    """
    if isinstance(data, np.ndarray | np.void) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    elif isinstance(data, list | tuple) and data and all(isinstance(r, Mapping) for r in data):
        keys = dict.fromkeys(key for row in data for key in row)
        data = {key: [row.get(key) for row in data] for key in keys}
    if not is_mapping(data):
        return None
    if len(set(map(str, data))) < len(data):
        raise ValueError(f"two columns have the same name, among {listing(list(data))}")
    lengths = {len(column): key for key, column in data.items() if not _is_cell(column)}
    if len(lengths) > 1:
        (n, first), (m, second), *_ = lengths.items()
        raise ValueError(f"column {first!r} has {n} rows but column {second!r} has {m}")
    n = next(iter(lengths), 1)
    return {str(key): [values] * n if _is_cell(values) else values for key, values in data.items()}


def unpack_row(data: Any, names: Sequence[str]) -> Any:
    """A row of a pandas frame as a dict, if the columns `names` are wanted; else `data` itself."""
    is_series = library_of(data) == "pandas" and hasattr(data, "iloc") and data.ndim == 1
    if not is_series or not names or (len(names) == 1 and names[0] not in data.index):
        return data
    if not data.index.is_unique:
        raise ValueError(f"X is one column or row, but the fit needs {listing(names)}")
    return data.to_dict()


def select(columns: Mapping[str, Any], names: Sequence[str], name: str) -> dict[str, Any]:
    absent = [each for each in names if each not in columns]
    if absent:
        raise ValueError(f"{name} has no column {listing(absent)}; it has {listing(list(columns))}")
    return {each: columns[each] for each in names}
