"""Labels of any type as small whole numbers."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import records
from .validation import DROP_HINT, FRAME_LIBRARIES, is_missing, library_of

# The code of a row whose label is missing.
NO_GROUP = -1


def _objects(values: Any) -> NDArray:
    """One cell for each value, even if it is a tuple."""
    return np.fromiter(values, object, len(values))


def _named_columns(X: Any) -> dict[str, Any] | None:
    if library_of(X) not in FRAME_LIBRARIES:
        return records.as_columns(X)
    from . import frames

    return {name: column.to_native() for name, column in frames.columns_of(X, "X").items()}


def key_columns(X: Any, groups: Any) -> list[str] | None:
    """The columns of X that `groups` names, or None if it holds the labels themselves."""
    if isinstance(groups, str):
        return [groups]
    if not (isinstance(groups, list) and groups and isinstance(groups[0], str)):
        return None
    columns = _named_columns(X) or {}
    named = groups[0] in columns and len(groups) != len(columns[groups[0]])
    return groups if named else None


def has_column(X: Any, name: Any) -> bool:
    return isinstance(name, str) and name in (_named_columns(X) or ())


def split_off(X: Any, keys: list[str]) -> tuple[dict[str, Any], list[str]]:
    """These columns of labels, and the names of the other columns."""
    columns = _named_columns(X)
    if columns is None:
        raise TypeError(f"groups={keys[0]!r} names a column, but X is not a frame in memory")
    return records.select(columns, keys, "X"), [name for name in columns if name not in keys]


def _read_column(column: Any, alone: bool) -> NDArray:
    """The labels in a narwhals series. Those that are not `alone` go into tuples."""
    from .frames import WIDER_THAN_NUMPY

    null, dtype = column.is_null().to_numpy(), column.dtype
    if dtype.is_temporal():  # numpy's dates have no zone, and do not hash as Python's do
        native = alone and not getattr(dtype, "time_zone", None)
    else:  # with nulls, whole numbers would come back as floats, and large ones would merge
        native = not null.any() and dtype not in WIDER_THAN_NUMPY
    if native:
        return column.to_numpy()
    cells = _objects(column.to_list())
    cells[null] = None
    return cells


def _label_columns(groups: Any, alone: bool = True) -> list[NDArray]:
    if isinstance(groups, Mapping):
        alone = len(groups) == 1
        columns = [each for values in groups.values() for each in _label_columns(values, alone)]
    elif library_of(groups) in FRAME_LIBRARIES:
        from . import frames

        series = frames.columns_of(groups, "groups").values()
        columns = [_read_column(column, alone and len(series) == 1) for column in series]
    elif isinstance(groups, list | tuple):
        # numpy would turn 1 and "1" into the same text.
        plain = set(map(type, groups)) in ({int}, {float}, {bool})
        labels = np.array(groups) if plain else _objects(groups)
        exact = not plain or labels.dtype.kind != "f" or isinstance(groups[0], float)
        columns = [labels if exact else _objects(groups)]
    else:
        array = np.asarray(groups)
        if array.ndim not in (1, 2):
            raise ValueError(f"groups must have one label for each row; got {groups!r}")
        if np.ma.is_masked(groups):
            array = np.where(groups.mask, None, array)  # type: ignore[call-overload]
        columns = [array] if array.ndim == 1 else list(array.T)
    return columns


def read_labels(groups: Any, n: int) -> NDArray:
    """One label a row. Several columns make tuples."""
    columns = _label_columns(groups)
    for length in list(map(len, columns)) or [0]:
        if length != n:
            raise ValueError(f"X has {n} rows but groups has {length}")
    if len(columns) == 1:
        return columns[0]
    return _objects(list(zip(*map(as_keys, columns), strict=True)))


def as_keys(labels: NDArray) -> list[Any]:
    """Plain values. Dates stay as they are, because numpy turns the finest into integers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _is_missing(label: Any) -> bool:
    return any(map(_is_missing, label)) if isinstance(label, tuple) else is_missing(label)


def _in_order(labels: list[Any]) -> list[Any]:
    try:
        return sorted(labels)
    except TypeError:  # types that do not compare with each other
        return sorted(labels, key=lambda label: (type(label).__name__, str(label)))


def encode(labels: NDArray, allow_missing: bool) -> tuple[NDArray, NDArray]:
    """The distinct labels in order, and each row's position among them."""
    distinct, codes = _encode(labels)
    if not allow_missing and (codes == NO_GROUP).any():
        raise ValueError(f"groups has a missing label at row {codes.argmin()}{DROP_HINT}")
    return distinct, codes


def _encode(labels: NDArray) -> tuple[NDArray, NDArray]:
    whole = labels.dtype.kind in "iu" and len(labels) > 0
    if whole and labels.min() >= 0 and labels.max() < len(labels):
        cells = labels.astype(np.intp)  # a table spares the sort
        seen = np.bincount(cells) > 0
        return seen.nonzero()[0].astype(labels.dtype), (seen.cumsum() - 1)[cells]
    if labels.dtype.kind in "biufmM":
        known = labels == labels
        distinct = np.unique(labels[known])
        return distinct, np.where(known, np.searchsorted(distinct, labels), NO_GROUP)
    keys = labels.tolist()
    try:
        codes = dict.fromkeys(keys, NO_GROUP)
    except TypeError as error:
        raise TypeError(f"the labels in groups must be hashable: {error}") from None
    found = _in_order([label for label in codes if not _is_missing(label)])
    codes.update(zip(found, range(len(found)), strict=True))
    rows = np.fromiter(map(codes.__getitem__, keys), np.intp, len(keys))
    return _objects(found).astype(labels.dtype), rows


def members(codes: NDArray, count: int) -> list[NDArray]:
    """The rows of each group, in their own order."""
    shifted = codes - NO_GROUP
    # numpy sorts 16-bit keys by radix, in linear time.
    order = np.argsort(shifted.astype(np.min_scalar_type(count)), kind="stable")
    ends = np.bincount(shifted, minlength=count + 1).cumsum().tolist()
    return [order[start:end] for start, end in pairwise(ends)]


def key_of(label: Any, known: NDArray) -> Any:
    """A label as `as_keys(known)` has it. A date may be text, or any library's date."""
    if known.dtype.kind not in "mM":
        return label
    try:
        exact = known.dtype.type(label.to_numpy() if hasattr(label, "to_numpy") else label)
    except TypeError, ValueError:
        return label
    rounded = exact.astype(known.dtype)
    return rounded if rounded == exact else label
