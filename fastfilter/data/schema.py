"""What a fit remembers of its input: names, labels and settings, but no data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Variable(NamedTuple):
    """A column as the user sees it. In a formula it can feed several columns of X."""

    name: str
    columns: tuple[int, ...]
    is_factor: bool


class Index(NamedTuple):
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
    # Of each factor after a fit by groups, (models, levels): whether each model saw each level.
    seen: dict[str, NDArray] | None = None


class Schema(NamedTuple):
    """The columns of a fit, and the settings that its standard errors depend on."""

    names: tuple[str, ...] | None = None
    target: str = "y"
    library: str | None = None  # of the frame that came in
    variables: tuple[Variable, ...] = ()
    terms: tuple[Variable, ...] = ()
    recipe: Recipe | None = None
    fit_intercept: bool = True
    alpha: Any = 0.0  # like `l1`, a number, or "auto" if each of many models chose its own
    method: str = "auto"
    missing: str = "raise"
    weighting: str = "none"  # or a `weight_kind`
    groups: tuple[str, ...] = ()  # the columns that held their labels
    clusters: tuple[str, ...] = ()  # a name for each way, or ""
    lags: int | None = None
    absorbed: tuple[str, ...] = ()  # the columns that held the levels
    weights: str | None = None  # the column that held them
    l1: Any = 0.0
    repaired: bool = False  # whether the fit replaced wrong cells

    @property
    def is_penalised(self) -> bool:
        """Then relative weights are taken to have a mean of 1."""
        return bool(self.alpha or self.l1)

    def weight_unit(self, given: Any) -> Any:
        """The unit in which a result reports its weights, if those of its rows have this one."""
        return 1.0 if self.is_penalised else given

    def column_names(self, d: int) -> tuple[str, ...]:
        return self.names or tuple(f"x{j}" for j in range(d))

    def user_columns(self, d: int) -> tuple[Variable, ...]:
        """The variables of a formula, or else one for each column of X."""
        return self.variables or tuple(
            Variable(name, (j,), False) for j, name in enumerate(self.column_names(d))
        )

    def of_model(self, g: int) -> Schema:
        """For one of many models."""
        recipe = self.recipe
        if recipe and recipe.seen:
            recipe = recipe._replace(seen={k: seen[g : g + 1] for k, seen in recipe.seen.items()})
        return self._replace(recipe=recipe, groups=())


# Enough names to recognise a table by, in a message that still fits a few lines.
LISTED = 12


def plain(value: Any) -> Any:
    """A label as JSON can hold it."""
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def listing(names: Sequence[Any]) -> str:
    more = f" and {len(names) - LISTED} more" if len(names) > LISTED else ""
    return ", ".join(map(repr, names[:LISTED])) + more
