"""What a fit remembers of its input: names, labels and settings, but no data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Variable(NamedTuple):
    """A column as the user sees it. In a formula it can feed several columns of X."""

    name: str
    columns: tuple[int, ...]
    is_factor: bool


class Labels(NamedTuple):
    """Part of a pandas index as plain values, with one entry a level in each field."""

    names: tuple[Any, ...]
    dtypes: tuple[str, ...]
    values: tuple[tuple[Any, ...], ...]


class Recipe(NamedTuple):
    """All that is needed to turn new rows into the columns of a formula, as plain values."""

    formula: str
    header: tuple[str, ...]  # the frame's columns, for which "." stands
    text: tuple[str, ...]  # those in use that were read as categories
    width: int
    levels: dict[str, tuple[Any, ...]]  # of each factor
    state: dict[str, Any]  # of each transform: means, knots


class Schema(NamedTuple):
    """The columns of a fit, and the settings that its standard errors depend on."""

    names: tuple[str, ...] | None = None
    target: str = "y"
    library: str | None = None  # of the frame that came in
    variables: tuple[Variable, ...] = ()
    terms: tuple[Variable, ...] = ()
    recipe: Recipe | None = None
    fit_intercept: bool = True
    alpha: float = 0.0
    method: str = "auto"
    missing: str = "raise"

    def with_settings(self, fit_intercept: bool, alpha: float, method: str, missing: str) -> Schema:
        return Schema(*self[:6], fit_intercept, alpha, method, missing)

    def column_names(self, d: int) -> tuple[str, ...]:
        return self.names or tuple(f"x{j}" for j in range(d))

    def user_columns(self, d: int) -> tuple[Variable, ...]:
        """The variables of a formula, or else one for each column of X."""
        return self.variables or tuple(
            Variable(name, (j,), False) for j, name in enumerate(self.column_names(d))
        )

    def positions(self, terms: Any, d: int) -> list[int]:
        """The columns of X that are meant by names, formula terms, variables or positions."""
        known = {each.name: each.columns for each in (*self.user_columns(d), *self.terms)}
        known |= {name: (j,) for j, name in enumerate(self.column_names(d))}
        single = isinstance(terms, str) or not hasattr(terms, "__iter__") or str(terms) in known
        found: set[int] = set()
        for term in [terms] if single else terms:
            if str(term) in known:
                found.update(known[str(term)])
            elif str(term).isdecimal() and not isinstance(term, str) and term < d:
                found.add(int(term))
            else:
                raise ValueError(f"the fit has no term {term!r}; it has {listing(list(known))}")
        if not found:
            raise ValueError("name at least one term to test")
        return sorted(found)


NO_NAMES = Schema()
# Enough names to recognise a table by, in a message that still fits a few lines.
LISTED = 12


def plain(value: Any) -> Any:
    """A label as JSON can hold it."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def listing(names: Sequence[Any]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(map(repr, names[:LISTED])) + more
