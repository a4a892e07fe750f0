"""The effects of absorbed factors, by their labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data import labels
from ..data.labels import NO_GROUP
from ..data.reading import in_memory, origin
from ..data.schema import Schema
from .prediction import refuses


class Effects(NamedTuple):
    """Of one factor's levels that had weight."""

    name: str
    labels: NDArray
    values: NDArray


def label_effects(
    factors: tuple[labels.Coded, ...], effects: Sequence[NDArray]
) -> tuple[Effects, ...]:
    found = []
    for k, (coded, values) in enumerate(zip(factors, effects, strict=True)):
        seen = np.flatnonzero(~np.isnan(values))
        found.append(Effects(coded.name or f"factor{k}", coded.labels[seen], values[seen]))
    return tuple(found)


def offsets(
    effects: tuple[Effects, ...], X: Any, given: Any, n: int, schema: Schema, unseen: str
) -> NDArray | float:
    """What the levels of new rows add to their fitted values. `given` is as `absorb` in a fit."""
    if not effects and given is None:
        return 0.0
    keys = schema.absorbed if given is None else labels.key_columns(X, given)
    if not effects or (given is None and not keys):
        raise TypeError("give each row's levels as absorb= after a fit that had it, and only then")
    given = labels.pick(X, keys, "absorb") if keys else in_memory(given)
    origin(X=X, absorb=given)
    factors = labels.read_labels(given, n, "absorb", schema.missing == "drop")
    if len(factors) != len(effects):
        raise ValueError(f"absorb has {len(factors)} factors but the fit has {len(effects)}")
    if sorted(each.name for each in factors) == sorted(names := [each.name for each in effects]):
        factors = tuple(sorted(factors, key=lambda each: names.index(each.name)))
    total = np.zeros(n)
    for coded, (name, known, values) in zip(factors, effects, strict=True):
        places = labels.locate(coded, known)
        if refuses(unseen):
            labels.refuse_unseen(coded, places, f"has the {name}")
        total += np.where(places == NO_GROUP, np.nan, values[places])
    return total
