"""Labels of any type as small whole numbers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import records
from .validation import DROP_HINT, FRAME_LIBRARIES, UNSEEN_HINT, is_missing, library_of
lazy from . import frames

# The code of a row whose label is missing.
NO_GROUP = -1
# A list of more tuples than this holds labels, and not columns of them.
MOST_COLUMNS = 8


class Coded(NamedTuple):
    """One column of labels, or several read as one."""

    name: str
    labels: NDArray  # distinct and in order
    codes: NDArray  # each row's place among them


def _objects(values: Any) -> NDArray:
    """One cell for each value, even if it is a tuple."""
    return np.fromiter(values, object, len(values))


def named_columns(X: Any) -> dict[str, Any] | None:
    if library_of(X) not in FRAME_LIBRARIES:
        return records.as_columns(X)
    return {name: column.to_native() for name, column in frames.columns_of(X, "X").items()}


def key_columns(X: Any, given: Any) -> tuple[str, ...]:
    """The columns of X that `given` names: none, if it holds the labels themselves."""
    if isinstance(given, str):
        return (given,)
    if not (isinstance(given, list | tuple) and given and isinstance(given[0], str)):
        return ()
    columns = named_columns(X) or {}
    rows = len(next(iter(columns.values()), given))
    is_names = (
        all(each in columns for each in given) if len(given) == rows else len(given) <= len(columns)
    )
    return tuple(given) if columns and is_names else ()


def names_columns(X: Any, given: Any) -> bool:
    """Whether it is the name of a column of X, or a tuple of such names."""
    names, columns = given if isinstance(given, tuple) else (given,), named_columns(X) or ()
    return bool(names) and all(isinstance(name, str) and name in columns for name in names)


def pick(X: Any, keys: Sequence[str], role: str) -> dict[str, Any]:
    columns = named_columns(X)
    if columns is None:
        raise TypeError(f"{role}={keys[0]!r} names a column, but X is not a frame")
    return records.select(columns, keys, "the data")


def _read_column(column: Any, alone: bool) -> NDArray:
    """The labels in a narwhals series. Those that are not `alone` go into tuples."""
    null, dtype = column.is_null().to_numpy(), column.dtype
    if dtype.is_temporal():  # numpy's dates have no zone, and do not hash as Python's do
        native = alone and not getattr(dtype, "time_zone", None)
    else:  # with nulls, whole numbers would come back as floats, and large ones would merge
        native = not null.any() and dtype not in frames.WIDER_THAN_NUMPY
    if native:
        return column.to_numpy()
    cells = _objects(column.to_list())
    cells[null] = None
    return cells


def _is_column(first: Any, may_be_tuple: bool) -> bool:
    """Whether the first item of a list is a column of labels, and not a label."""
    if isinstance(first, tuple):
        return may_be_tuple
    return hasattr(first, "__len__") and not isinstance(first, str | bytes | frozenset)


def label_columns(given: Any, n: int, role: str, joint: bool) -> list[tuple[str, NDArray]]:
    """Each column and its name, if it has one. Several that are `joint` will go into tuples."""
    is_list = isinstance(given, list | tuple)
    if is_list and given and _is_column(given[0], len(given) != n and len(given) <= MOST_COLUMNS):
        parts = [label_columns(each, n, role, joint) for each in given]
        return [column for part in parts for column in part]
    if isinstance(given, Mapping):
        joint &= len(given) > 1
        parts = [label_columns(values, n, role, joint) for values in given.values()]
        return [
            (str(key), each) for key, part in zip(given, parts, strict=True) for _, each in part
        ]
    if library_of(given) in FRAME_LIBRARIES:
        series = frames.columns_of(given, role)
        alone = not joint or len(series) == 1
        return [(name, _read_column(column, alone)) for name, column in series.items()]
    if is_list:
        # numpy would turn 1 and "1" into the same text.
        plain = set(map(type, given)) in ({int}, {float}, {bool})
        labels = np.array(given) if plain else _objects(given)
        exact = not plain or labels.dtype.kind != "f" or isinstance(given[0], float)
        return [("", labels if exact else _objects(given))]
    array = np.asarray(given)
    if array.ndim not in (1, 2):
        raise ValueError(f"{role} must have one label for each row; got {given!r}")
    if np.ma.is_masked(given):
        array = np.where(given.mask, None, array)  # type: ignore[call-overload]
    return [("", column) for column in ([array] if array.ndim == 1 else array.T)]


def read_labels(given: Any, n: int, role: str, allow_missing: bool) -> tuple[Coded, ...]:
    """One for each column, except that several columns of "groups" make one of tuples."""
    columns = label_columns(given, n, role, joint=role == "groups")
    for length in [len(column) for _, column in columns] or [0]:
        if length != n:
            raise ValueError(f"X has {n} rows but {role} has {length}")
    if role == "groups" and len(columns) > 1:
        tuples = zip(*(as_keys(column) for _, column in columns), strict=True)
        columns = [("", _objects(list(tuples)))]
    found = tuple(Coded(name, *encode(column, role)) for name, column in columns)
    for each in () if allow_missing else found:
        if n and each.codes.min() == NO_GROUP:
            raise ValueError(f"{role} has a missing label at row {each.codes.argmin()}{DROP_HINT}")
    return found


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


def encode(labels: NDArray, role: str) -> tuple[NDArray, NDArray]:
    """The distinct labels in order, and each row's position among them."""
    whole = labels.dtype.kind in "iu" and len(labels) > 0
    if whole and (low := int(labels.min())) + len(labels) > (high := int(labels.max())):
        cells = np.subtract(labels, labels.dtype.type(low), dtype=np.intp, casting="unsafe")
        seen = np.zeros(high - low + 1, bool)  # a table spares the sort
        seen[cells] = True
        codes = cells if seen.all() else (seen.cumsum() - 1)[cells]
        return seen.nonzero()[0].astype(labels.dtype) + labels.dtype.type(low), codes
    if labels.dtype.kind in "biufmM":
        known = labels == labels
        distinct = np.unique(labels[known])
        return distinct, np.where(known, np.searchsorted(distinct, labels), NO_GROUP)
    keys = labels.tolist()
    try:
        places = dict.fromkeys(keys, NO_GROUP)
    except TypeError as error:
        raise TypeError(f"the labels in {role} must be hashable: {error}") from None
    found = _in_order([label for label in places if not _is_missing(label)])
    places.update(zip(found, range(len(found)), strict=True))
    rows = np.fromiter(map(places.__getitem__, keys), np.intp, len(keys))
    return _objects(found).astype(labels.dtype), rows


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


def locate(coded: Coded, known: NDArray) -> NDArray:
    """Each row's place among the `known` labels: NO_GROUP if it has none, or is not there."""
    places = dict(zip(as_keys(known), range(len(known)), strict=True))
    found = [places.get(key_of(label, known), NO_GROUP) for label in as_keys(coded.labels)]
    return np.array([*found, NO_GROUP])[coded.codes]  # the last entry serves the code NO_GROUP


def refuse_unseen(coded: Coded, places: NDArray, phrase: str) -> None:
    for row in np.flatnonzero((places == NO_GROUP) & (coded.codes != NO_GROUP))[:1]:
        label = as_keys(coded.labels[coded.codes[row : row + 1]])[0]
        raise ValueError(f"row {row} {phrase} {label!r}, which was not fitted{UNSEEN_HINT}")


def check_several(clusters: NDArray) -> None:
    if len(clusters) == 1:
        raise ValueError("cluster has only one label, and standard errors need several")
