"""Format 2: the keys of a saved file, which docs/saving.md describes.

The keys are spelt out here, in the order of each record's fields, so that a field can be renamed
and the file stay as it is. Any other change to them needs a new number, and a migration.
"""

from collections.abc import Callable
from dataclasses import fields
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from ..data.schema import Index, Recipe, Schema, Variable
from ..data.validation import library_of
from ..filter.cells import Cells
from ..filter.rounds import Round
from .bend import Bend
from .blame import Flagged
from .causes import Cause
from .effects import Effects
from .evidence import LONE_PARTS, PARTS, Evidence
from .examination import Account, Scatter
from .group_result import GroupResult, Members
from .law import Law
from .noise import Noise
from .result import Result
from .tables import plain_labels
from .yardstick import Measures, Yardstick

MODEL = [
    "coef",
    "intercept",
    "scale",
    "inliers",
    "weights",
    "rounds",
    "aliased",
    "dropped",
    "effects",
]
MANY = ["groups", "coef", "intercept", "scale", "inliers", "status", "rows", "flagged", "rival"]
MANY += ["repaired"]
RECORDS: dict[str, tuple[Any, str]] = {
    "schema": (
        Schema,
        "names target library variables terms formula fit_intercept alpha method missing "
        "weighting groups clusters lags absorbed weights l1 repaired",
    ),
    "variable": (Variable, "name columns is_factor"),
    "formula": (Recipe, "text header categorical width levels state seen"),
    "round": (Round, "test statistic limit threshold direction rows"),
    "law": (Law, "centre spread unit root null freedom spare r_squared"),
    "yardstick": (
        Yardstick,
        "coef intercept centre spread precision levels unit cutoff limit reach power typical "
        "weight_unit",
    ),
    "flagged": (Flagged, "model row residual distance fault blamed"),
    "index": (Index, "names dtypes values"),
    "measures": (Measures, "fitted residual distance"),
    "scatter": (Scatter, "fitted residual distance fault cutoff limit"),
    "noise": (Noise, "knots sizes shape"),
    "account": (Account, "faults causes down_weighted bend"),
    "cause": (Cause, "kind rows columns values variable span"),
    "bend": (Bend, "column share"),
    "cells": (Cells, "row column value expected"),
    "effects": (Effects, "name labels values"),
    "members": (Members, "codes complete aliased penalties"),
}
_NAMES = {kind: name for name, (kind, _) in RECORDS.items()}

# Labels that JSON has no type for: how each is written as plain values, and read from them.
LABELS: dict[str, tuple[Any, Callable[[Any], tuple], Callable[..., Any]]] = {
    "datetime": (
        datetime,
        lambda at: (at.isoformat(), getattr(at.tzinfo, "key", None)),
        lambda text, zone: (
            datetime.fromisoformat(text).astimezone(ZoneInfo(zone))
            if zone
            else datetime.fromisoformat(text)
        ),
    ),
    "date": (date, lambda day: (day.isoformat(),), date.fromisoformat),
    "time": (time, lambda at: (at.isoformat(),), time.fromisoformat),
    "timedelta": (timedelta, lambda span: (span.days, span.seconds, span.microseconds), timedelta),
    "decimal": (Decimal, lambda value: (str(value),), Decimal),
    "uuid": (UUID, lambda value: (str(value),), UUID),
    "bytes": (bytes, lambda value: (value.hex(),), bytes.fromhex),
    "numpy": (
        np.datetime64 | np.timedelta64,
        lambda value: (np.array([value]),),
        lambda one: one[0],
    ),
}
PANDAS_LABELS: dict[str, Callable[[Any], tuple]] = {
    "Timestamp": lambda at: (at.isoformat(), getattr(at.tzinfo, "key", None)),
    "Timedelta": lambda span: (span.isoformat(),),
    "Period": lambda period: (str(period.start_time), period.freqstr),
    "Interval": lambda span: (span.left, span.right, span.closed),
}


def _read_label(kind: str, parts: tuple) -> Any:
    if kind == "Timestamp":
        return pd.Timestamp(parts[0]).tz_convert(parts[1]) if parts[1] else pd.Timestamp(parts[0])
    return getattr(pd, kind)(*parts) if kind in PANDAS_LABELS else LABELS[kind][2](*parts)


def _encode(value: Any, arrays: dict[str, NDArray]) -> Any:
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "OT":
            return {"objects": _encode(value.tolist(), arrays)}
        arrays[key := f"array{len(arrays)}"] = value
        return {"array": key}
    if type(value) in _NAMES:
        name = _NAMES[type(value)]
        parts = (
            value if isinstance(value, tuple) else [getattr(value, f.name) for f in fields(value)]
        )
        pairs = zip(RECORDS[name][1].split(), parts, strict=True)
        return {"record": name} | {key: _encode(part, arrays) for key, part in pairs}
    if isinstance(value, dict):
        return {"pairs": [_encode(pair, arrays) for pair in value.items()]}
    if isinstance(value, tuple | list):
        return [_encode(each, arrays) for each in value]
    if library_of(value) == "pandas" and (kind := type(value).__name__) in PANDAS_LABELS:
        return {"label": kind, "of": _encode(PANDAS_LABELS[kind](value), arrays)}
    for kind, (python_type, write, _) in LABELS.items():
        if isinstance(value, python_type):
            return {"label": kind, "of": _encode(write(value), arrays)}
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"cannot save the label {value!r}; use text, numbers, dates or tuples of them")


def decode_value(node: Any, arrays: Callable[[str], NDArray]) -> Any:
    match node:
        case list():
            return tuple(decode_value(each, arrays) for each in node)
        case {"array": key}:
            return arrays(key)
        case {"objects": cells}:
            return np.fromiter(decode_value(cells, arrays), object, len(cells))
        case {"record": name}:
            kind, keys = RECORDS[name]
            return kind(*(decode_value(node[key], arrays) for key in keys.split()))
        case {"label": kind, "of": parts}:
            return _read_label(kind, decode_value(parts, arrays))
        case dict():
            return dict(decode_value(node["pairs"], arrays))
    return node


def encode(parts: dict[str, Any], arrays: dict[str, NDArray]) -> dict[str, Any]:
    """The header of a result, or of its rival. Its arrays go into `arrays`."""
    findings, rival = dict(parts["findings"]), parts.get("rival")
    if not isinstance(findings["labels"], Index | None):
        findings["labels"] = plain_labels(findings["labels"])
    if isinstance(found := findings.get("cells"), tuple) and not isinstance(found[1], Index | None):
        findings["cells"] = found[0], plain_labels(found[1])
    keys = ["kind", "schema", *(MODEL if parts["kind"] == "model" else ["members", *MANY])]
    header = {key: _encode(parts[key], arrays) for key in keys}
    header["findings"] = {key: _encode(part, arrays) for key, part in findings.items()}
    return header | ({"rival": encode(rival, arrays)} if isinstance(rival, dict) else {})


def decode(header: dict[str, Any], arrays: Callable[[str], NDArray]) -> dict[str, Any]:
    lone = header["kind"] == "model"
    keys = ["kind", "schema", *(MODEL if lone else ["members", *MANY])]
    parts = {key: decode_value(header[key], arrays) for key in keys}
    keys = [*PARTS, *(LONE_PARTS if lone else ["weights"])]
    parts["findings"] = {key: decode_value(header["findings"][key], arrays) for key in keys}
    return parts | (
        {"rival": decode(header["rival"], arrays)} if lone and "rival" in header else {}
    )


def build(parts: dict[str, Any]) -> Result | GroupResult:
    evidence = Evidence(parts["findings"])
    private = {"_schema": parts["schema"], "_evidence": evidence}
    if parts["kind"] != "model":
        evidence.parts = tuple(parts["findings"])
        private |= {"_kind": parts["kind"], "_members": parts["members"]}
        return GroupResult(**{key: parts[key] for key in MANY}, **private)
    private |= {"_effects": parts["effects"], "rival": parts.get("rival") and build(parts["rival"])}
    return Result(**{key: parts[key] for key in MODEL if key != "effects"}, **private)
