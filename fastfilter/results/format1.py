"""Files of format 1, as the parts of format 2."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.reading import spread_out
from ..data.schema import Index, Recipe, Schema, Variable
from ..filter.rounds import Round
from .bend import Bend
from .blame import Flagged, count_faults
from .causes import Cause
from .evidence import NO_DATA
from .examination import Account
from .law import Law
from .yardstick import Measures, Yardstick

# The records that became tuples of format 2, with their keys in the order of those.
KEPT: dict[str, tuple[Any, str]] = {
    "Schema": (
        Schema,
        "names target library variables terms recipe fit_intercept alpha method missing",
    ),
    "Variable": (Variable, "name columns is_factor"),
    "Recipe": (Recipe, "formula header text width levels state"),
    "Round": (Round, "test statistic limit threshold direction rows"),
    "Labels": (Index, "names dtypes values"),
}


def _value(node: Any, arrays: Callable[[str], NDArray]) -> Any:
    match node:
        case list():
            return tuple(_value(each, arrays) for each in node)
        case {"array": key}:
            return arrays(key)
        case {"record": name} if name in KEPT:
            fields = _value(node["fields"], arrays)
            return KEPT[name][0](*(fields[key] for key in KEPT[name][1].split()))
        case {"record": _}:
            return SimpleNamespace(**_value(node["fields"], arrays))
        case dict():
            return dict(_value(node["pairs"], arrays))
    return node


def _law(old: Any) -> Law:
    parts = old.centre, old.spread, old.unit, old.root, old.null, old.freedom, old.spare
    return Law(*(np.array([each], float) for each in (*parts, old.r_squared)))


def _rows(parts: dict[str, Any], old: Any) -> dict[str, Any]:
    """Format 1 has no covariance of X, so new rows are judged by their residuals alone."""
    complete, (d,) = np.ones(len(parts["inliers"]), bool), parts["coef"].shape
    complete[parts["dropped"]] = False
    columns, at = (old.fitted, old.residual * old.unit, old.distance), old.rows
    shape = np.zeros(d), np.ones(d), np.full(d, np.nan), np.full((2, d), np.nan)
    rule = old.unit, old.cutoff, old.distance_limit, np.inf, 0.0, 1.0, 1.0
    rows = complete.nonzero()[0][at]
    return {
        "yardstick": Yardstick(
            *(np.array([each]) for each in (parts["coef"], parts["intercept"], *shape, *rule))
        ),
        "flagged": Flagged(0 * at, rows, old.residual[at], old.distance[at], old.fault, old.blamed),
        "measures": Measures(*(spread_out(each, complete, np.nan) for each in columns)),
    }


def _account(
    extras: dict[str, Any], arrays: Callable[[str], NDArray], flagged: Flagged | str
) -> Account:
    keys = ("kind", "rows", "columns", "values", "variable", "span")
    causes = tuple(Cause(*_value([each[key] for key in keys], arrays)) for each in extras["causes"])
    bend = extras["bend"] and Bend(extras["bend"]["column"], extras["bend"]["share"])
    return Account(count_faults(flagged), causes, extras["down_weighted"], bend)


def decode(header: dict[str, Any], arrays: Callable[[str], NDArray]) -> dict[str, Any]:
    content, extras = _value(header["content"], arrays), header.get("extras", {})
    parts, old = content | {"effects": ()}, content["findings"]
    law, plain, rows = old.inference, old.least_squares, old.diagnostics
    found = {"labels": old.labels, "patterns": {}, "noise": None, "account": NO_DATA, "law": law}
    found["cells"] = NO_DATA
    found["least_squares"] = plain if isinstance(plain, str) else plain[None]
    if not isinstance(law, str):
        found["law"], parts["schema"] = _law(law), parts["schema"]._replace(weighting=law.weighting)
    if isinstance(rows, str):
        found |= dict.fromkeys(("yardstick", "flagged", "measures", "scatter"), rows)
    else:
        found |= _rows(parts, rows)
    if "causes" in extras:
        found["account"] = _account(extras, arrays, found["flagged"])
    rival = {"rival": decode(extras["rival"], arrays)} if "rival" in extras else {}
    return parts | {"kind": "model", "findings": found} | rival
