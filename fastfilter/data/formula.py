"""A formula and its data as a `Table`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import design, frames, records, validation
from .options import Options
from .reading import in_memory, origin
from .schema import Recipe, Schema
from .table import Beside, Keys, Table, assemble, key_facts, name_keys, read_beside
from .terms import Parsed


class Variables(NamedTuple):
    """What a formula uses of the data, before any of it is encoded."""

    parsed: Parsed
    recipe: Recipe  # with nothing learnt yet
    columns: dict[str, Any]
    values: dict[str, Any]
    beside: Beside  # whose `complete` takes in the values too
    facts: dict[str, Any]  # for the schema
    index: Any

    def fitted_rows(self) -> NDArray:
        """Only these have a say in the levels and the transforms."""
        weight, complete = self.beside.weight, np.asarray(self.beside.complete)
        return complete if weight is None else complete & (weight > 0)


def read_variables(formula: str, data: Any, weight: Any, keys: Keys, options: Options) -> Variables:
    columns = design.read_columns(data)
    n = len(next(iter(columns.values()), ()))
    keys, named = name_keys(data, keys)
    taken = {name for names in named.values() for name in names}  # "." passes over these
    if column := weight if isinstance(weight, str) else None:
        taken.add(column)
        weight = records.select(columns, [weight], "the data")[weight].to_native()
    header, weight = tuple(name for name in columns if name not in taken), in_memory(weight)
    library, index = origin(data=data, **keys, sample_weight=weight)
    formula, parsed = design.parse_formula(formula, list(columns), header)
    names = parsed.variables([*parsed.target, *parsed.terms])
    values, complete = design.read_values(parsed, names, columns, n, options.drops)
    beside = read_beside(n, weight, keys, options)
    beside = beside._replace(
        complete=complete & (True if beside.complete is None else beside.complete)
    )
    text = tuple(parsed.restore(name) for name in names if values[name].dtype == "category")
    for name in text:
        _refuse_stray_text(parsed, name, columns[name])
    facts = {"library": library, "weights": column, **key_facts(named), **beside.facts}
    recipe = Recipe(formula, header, text, 0, {}, {})
    return Variables(parsed, recipe, columns, values, beside, facts, index)


def learn(given: Variables, frame: Any, options: Options, rows: int) -> tuple[Schema, Any, NDArray]:
    """The schema, X and y of a `frame` that shows every level in a table of so many `rows`."""
    parsed, recipe = given.parsed, given.recipe
    for name in (name for name in given.values if parsed.restore(name) in recipe.text):
        _check_levels(
            parsed.restore(name), frame[name].nunique(), rows, name not in parsed.as_number
        )
    state = dict(recipe.state)
    y, target = design.materialise(parsed, parsed.target, frame, {}, state)
    X, spec = design.materialise(parsed, parsed.terms, frame, {}, state)
    constant = design.has_intercept(parsed.terms)
    if y.shape[1] != 1 or not (X.shape[1] or constant):
        raise ValueError(f"{recipe.formula!r} must have one numeric target and at least one term")
    validation.check_shape(rows, X.shape[1], least=0)
    names, variables, terms = design.describe(parsed, spec)
    options = options if X.shape[1] else options._replace(alpha=0.0, l1=0.0)  # nothing to shrink
    schema = options._replace(fit_intercept=constant and options.fit_intercept).schema(
        names=names,
        target=parsed.restore(target.column_names[0]),
        variables=variables,
        terms=terms,
        recipe=recipe._replace(width=X.shape[1], levels=design.levels_of(spec), state=state),
        **given.facts,
    )
    return schema, X, np.asarray(y)[:, 0]


def read_formula(formula: str, data: Any, weight: Any, keys: Keys, options: Options) -> Table:
    given = read_variables(formula, data, weight, keys, options)
    parsed, values, beside = given.parsed, given.values, given.beside
    fitted, complete = given.fitted_rows(), np.asarray(beside.complete)
    if not len(fitted):
        raise ValueError("the data is empty: it has no rows")
    empty = design.empty_columns(parsed, values)
    validation.check_some_left(len(fitted), complete.sum(), fitted.sum(), empty)
    schema, X, y = learn(given, design.to_frame(values, fitted), options, fitted.sum())
    recipe = schema.recipe
    assert recipe
    by_level = "groups" in keys and recipe.levels
    if not fitted.all() or by_level:
        X, codes = design.encode_values(parsed, parsed.terms, values, complete, recipe)
        y = design.encode_values(parsed, parsed.target, values, complete, recipe)[0][:, 0]
    if by_level:
        (groups,), seen = beside.coded["groups"], {}
        for factor, levels in recipe.levels.items():
            seen[factor] = np.zeros((len(groups.labels), len(levels)), bool)
            seen[factor][groups.codes[fitted], codes[factor][fitted]] = True
        schema = schema._replace(recipe=recipe._replace(seen=seen))
    X = frames.guarded(X, data)
    return assemble(X, np.ascontiguousarray(y), schema, beside, checked=True, index=given.index)


def _check_levels(name: str, levels: int, rows: int, asked_for: bool) -> None:
    if levels == rows > 2 and not asked_for:
        raise ValueError(
            f"column {name!r} has different text in every row, as an identifier does; leave it out "
            "of the formula, or make it a factor with C(...)"
        )
    if levels > validation.MAX_COLUMNS:
        raise ValueError(
            f"the factor {name!r} has {levels:,} levels, each a column; the limit is "
            f"{validation.MAX_COLUMNS:,}"
        )


def _refuse_stray_text(parsed: Parsed, label: str, column: Any) -> None:
    """One "n/a" makes a column of numbers text, and each of its values would become a level."""
    if label in map(parsed.restore, parsed.variables(parsed.target)):
        frames.refuse_text(column, f"the target {label!r}")
    if label in map(parsed.restore, parsed.as_number) and frames.is_mostly_numerals(column):
        frames.refuse_text(column, f"column {label!r}")
