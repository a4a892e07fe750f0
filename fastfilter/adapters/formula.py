"""`fit_formula`."""

from typing import Any

import numpy as np

from ..api.regression import fit
from ..data import design, frames, records, validation
from ..data.reading import Inputs, in_memory, origin, read_vector
from ..data.schema import Recipe, Schema
from ..data.terms import Parsed, parse, quote_names
from ..results.result import Result


def fit_formula(
    formula: str,
    data: Any,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
    **keywords: Any,
) -> Result:
    """Fit a formula such as "price ~ area + C(zone)". Other keywords are those of `fit`.

    Args:
        formula: In formulaic's grammar. Text and categorical columns are factors, and a name that
            is not an identifier goes in backticks.
        data: A pandas, polars or Arrow frame, or a dict of columns.
        sample_weight: The name of a column, or one weight a row.
        fit_intercept: False is the same as "- 1" in the formula.
        missing: "raise", or "drop" to leave out rows that lack a value that the fit needs.
    """
    validation.check_missing(missing)
    fit_intercept = validation.as_flag(fit_intercept, "fit_intercept")
    if not isinstance(formula, str):
        raise TypeError(f'the formula comes first, as text such as "y ~ x"; got {type(formula)}')
    formula, drop = formula if fit_intercept else f"{formula} - 1", missing == "drop"
    columns = design.read_columns(data)
    if not len(next(iter(columns.values()), ())):
        raise ValueError("the data is empty: it has no rows")
    sample_weight = in_memory(sample_weight)
    library, index = origin(data=data, sample_weight=sample_weight)
    formula, header = quote_names(formula, list(columns)), list(columns)
    if isinstance(sample_weight, str):
        column = records.select(columns, [sample_weight], "the data")[sample_weight]
        header.remove(sample_weight)  # so that "." does not take the weights for a predictor
        sample_weight = column.to_native()
    parsed = parse(formula, header)
    names = parsed.variables([*parsed.target, *parsed.terms])
    table, complete = design.read_table(parsed, names, columns, drop)
    if sample_weight is not None:
        sample_weight = read_vector(sample_weight, "sample_weight", len(complete), drop)[0]
        validation.check_finite(sample_weight, "sample_weight", allow_missing=drop)
        validation.check_not_negative(sample_weight)
        complete &= ~np.isnan(sample_weight)
        sample_weight = sample_weight[complete]
    validation.check_some_complete(complete, design.empty_columns(parsed, table))
    frame = design.to_frame(table, complete)
    text = [name for name in names if frame[name].dtype == "category"]
    _refuse_stray_text(parsed, text, columns)
    for name in text:
        _check_levels(parsed.restore(name), frame[name], asked_for=name not in parsed.as_number)
    y, target = design.materialise(parsed, parsed.target, frame)
    X, spec = design.materialise(parsed, parsed.terms, frame)
    if y.shape[1] != 1 or X.shape[1] == 0:
        raise ValueError(f"{formula!r} must have one numeric target and at least one predictor")
    validation.check_shape(*X.shape)
    column_names, variables, terms = design.describe(parsed, spec)
    levels, state = design.levels_of(spec), dict(spec.transform_state)
    recipe = Recipe(
        formula, tuple(header), tuple(map(parsed.restore, text)), X.shape[1], levels, state
    )
    label = parsed.restore(target.column_names[0])
    schema = Schema(column_names, label, library, variables, terms, recipe)
    index = None if index is None else index[complete]
    given = Inputs(X, y[:, 0], sample_weight, schema, index, None if complete.all() else complete)
    constant = design.has_intercept(parsed.terms)
    return fit(given, given.y, fit_intercept=constant, missing=missing, **keywords)


def _check_levels(name: str, column: Any, asked_for: bool) -> None:
    levels = column.nunique()
    if levels == len(column) > 2 and not asked_for:
        raise ValueError(
            f"column {name!r} has different text in every row, as an identifier does; leave it out "
            "of the formula, or make it a factor with C(...)"
        )
    if levels > validation.MAX_COLUMNS:
        raise ValueError(
            f"the factor {name!r} has {levels:,} levels, each a column; the limit is "
            f"{validation.MAX_COLUMNS:,}"
        )


def _refuse_stray_text(parsed: Parsed, text: list[str], columns: dict[str, Any]) -> None:
    """One "n/a" makes a column of numbers text, and each of its values would become a level."""
    for name in text:
        label = parsed.restore(name)
        if name in parsed.variables(parsed.target):
            frames.refuse_text(columns[label], f"the target {label!r}")
        if name in parsed.as_number and frames.is_mostly_numerals(columns[label]):
            frames.refuse_text(columns[label], f"column {label!r}")
