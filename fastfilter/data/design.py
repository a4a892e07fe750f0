"""The columns of a formula, built by formulaic from a recipe of plain values."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ..runtime.extras import require
from . import frames, records
from .expressions import evaluate
from .reading import complete_rows, spread_out
from .schema import Recipe, Variable, listing, plain
from .terms import Parsed, parse
from .validation import DROP_HINT, FRAME_LIBRARIES, check_finite, is_dask, library_of

formulaic = require("formulaic", "formula")
pd = require("pandas", "formula")


def read_columns(data: Any) -> dict[str, nw.Series]:
    columns = records.as_columns(data)
    if columns is not None:
        frames.shared_index(data=columns)  # pandas would pair the rows by label
        data = pd.DataFrame(columns)
    if is_dask(data):
        raise TypeError("a formula needs its rows in memory; call .compute() on the data")
    if library_of(data) not in FRAME_LIBRARIES:
        raise TypeError(
            f"a formula needs a pandas, polars or Arrow frame, or a dict; got {type(data).__name__}"
        )
    return frames.columns_of(data, "the data")


def _level(value: Any) -> Any:
    """One plain spelling for each value, whichever library and type it came in."""
    if isinstance(value, datetime) and not value.tzinfo:
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float | np.floating | Decimal):
        return int(value) if float(value).is_integer() and value == int(value) else float(value)
    return plain(value)


def _declared_order(column: nw.Series) -> Any:
    """The levels of a polars enum or an ordered Arrow dictionary, as text. Otherwise None."""
    if isinstance(column.dtype, nw.Enum):
        return column.dtype.categories
    native = column.to_native()
    if library_of(native) == "pyarrow" and getattr(native.type, "ordered", False):
        return native.combine_chunks().dictionary.drop_null().cast("string").to_pylist()
    return None


def _categories(column: nw.Series, place: str) -> Any:
    """Values are sorted, and declared categories keep their order. The first is the baseline."""
    native, dtype = column.to_native(), column.dtype
    if dtype.is_float():
        check_finite(frames.numbers(column, place), place, allow_missing=True)
    if library_of(native) == "pandas":
        is_dictionary = dtype == nw.Categorical and isinstance(native.dtype, pd.ArrowDtype)
        is_ordered = is_dictionary and native.dtype.pyarrow_dtype.ordered
        values = pd.Categorical(column.to_arrow().to_pandas() if is_ordered else native)
    elif frames.is_text(column):
        values = pd.Categorical(column.cast(nw.String).to_numpy(), _declared_order(column))
    else:  # as an array, whole numbers beside a null would turn to floats, and large ones merge
        values = pd.Categorical(pd.Series(column.to_list(), dtype=object))
    levels = list(map(_level, values.categories))
    spelt: dict[str, Any] = {}
    for level, value in zip(levels, values.categories, strict=True):
        if spelt.setdefault(str(level), value) is not value:
            raise ValueError(
                f"{place} has both {spelt[str(level)]!r} and {value!r}; convert it to one type"
            )
    return values.rename_categories(levels)


def read_table(
    parsed: Parsed,
    names: Sequence[str],
    columns: dict[str, nw.Series],
    allow_missing: bool,
    text: Sequence[str] = (),
) -> tuple[dict[str, Any], NDArray]:
    """These variables as categoricals or floats, and which rows have them all.

    The columns in `text` are categorical whatever they hold.
    """
    chosen = records.select(columns, [parsed.restore(name) for name in names], "the data")
    table, complete = {}, np.ones(len(next(iter(columns.values()))), bool)
    for name, (label, column) in zip(names, chosen.items(), strict=True):
        place = f"column {label!r}"
        if name not in parsed.as_number or label in text or frames.is_text(column):
            table[name] = _categories(column, place)
            present = table[name].codes >= 0
        else:
            table[name] = frames.numbers(column, place).astype(np.float64)
            present = complete_rows(table[name], place)
        if not allow_missing and not present.all():
            raise ValueError(f"{place} has a missing value at row {present.argmin()}{DROP_HINT}")
        complete &= present
    return table, complete


def empty_columns(parsed: Parsed, table: dict[str, Any]) -> Iterator[str]:
    return (f"column {parsed.restore(name)!r}" for name in table if pd.isna(table[name]).all())


def to_frame(table: dict[str, Any], complete: NDArray) -> Any:
    """The complete rows, under their positions in the input."""
    columns = {name: values[complete] for name, values in table.items()}
    return pd.DataFrame(columns, index=complete.nonzero()[0])


def _refuse_unseen(values: Any, known: Sequence[Any] | None, name: str, rows: Any) -> None:
    """formulaic would only warn, and encode the row as the baseline. None knows all but NaN."""
    values = pd.Series(values)
    known = values.dropna().unique().tolist() if known is None else list(known)
    for at in np.flatnonzero(pd.Index(known).get_indexer(values) < 0)[:1]:
        raise ValueError(
            f"{name} has the level {plain(values.iloc[at])!r} at row {rows[at]}, but the fit "
            f"knows only {listing(known)}"
        )


def _used_levels(values: Any) -> Any:
    return values.cat.remove_unused_categories() if hasattr(values, "cat") else values


def _factor_values(
    parsed: Parsed, expr: str, frame: Any, known: Sequence[Any] | None, state: dict[str, Any]
) -> Any:
    """One factor, before it is encoded. `known` holds its levels, if a fit has found them."""
    from formulaic.transforms import TRANSFORMS, C

    name, categorical = parsed.restore(expr), []

    def noted_factor(data: Any, *contrasts: Any, levels: Any = None, **settings: Any) -> Any:
        categorical.append((data, levels if known is None else known))
        return C(_used_levels(data), *contrasts, levels=levels, **settings)

    if expr in parsed.computed:
        try:
            values = evaluate(parsed.computed[expr], frame, TRANSFORMS | {"C": noted_factor}, state)
        except Exception as error:
            raise ValueError(parsed.restore(f"cannot evaluate {expr}: {error}")) from error
    else:
        values = frame[expr]
    if isinstance(values, formulaic.FactorValues) and categorical:
        _refuse_unseen(*categorical[-1], name, frame.index)
    elif known is not None:
        _refuse_unseen(values, known, name, frame.index)
    return values if isinstance(values, formulaic.FactorValues) else _used_levels(values)


def materialise(
    parsed: Parsed, terms: Any, frame: Any, recipe: Recipe | None = None
) -> tuple[NDArray, Any]:
    """The columns of these terms, and formulaic's account of them. `recipe` fixes the encoding."""
    from formulaic.errors import FormulaicError
    from formulaic.materializers import PandasMaterializer
    from formulaic.parser.types import Factor

    levels, state = (recipe.levels, copy.deepcopy(recipe.state)) if recipe else ({}, {})
    factors = (factor for term in terms for factor in term.factors)
    looked_up = dict.fromkeys(f.expr for f in factors if f.eval_method is Factor.EvalMethod.LOOKUP)
    with np.errstate(all="ignore"):  # what is not finite is refused below, by row
        values = {e: _factor_values(parsed, e, frame, levels.get(e), state) for e in looked_up}
        spec = formulaic.ModelSpec(
            terms,
            output="numpy",
            na_action="ignore",
            transform_state=state,
            encoder_state={
                expr: (Factor.Kind.CATEGORICAL, {"categories": list(known)})
                for expr, known in levels.items()
            },
        )
        try:
            matrix = PandasMaterializer(frame[[]], context=values).get_model_matrix(spec)
        except FormulaicError as error:
            raise ValueError(parsed.restore(str(error))) from None
    X = np.asarray(matrix, np.float64)
    for row, j in np.argwhere(~np.isfinite(X))[:1]:
        name = parsed.restore(matrix.model_spec.column_names[j])
        raise ValueError(f"{name} is {X[row, j]} at row {frame.index[row]}")
    return np.ascontiguousarray(X[:, int(has_intercept(terms)) :]), matrix.model_spec


def has_intercept(terms: Any) -> bool:
    return any(term.degree == 0 for term in terms)


def levels_of(spec: Any) -> dict[str, tuple[Any, ...]]:
    return {
        expr: tuple(map(plain, state["categories"]))
        for expr, (_, state) in spec.encoder_state.items()
        if "categories" in state
    }


def describe(
    parsed: Parsed, spec: Any
) -> tuple[tuple[str, ...], tuple[Variable, ...], tuple[Variable, ...]]:
    """The names of the columns, then the columns of each variable and of each term."""
    skip, factors = int(has_intercept(parsed.terms)), levels_of(spec)
    terms = []
    numeric: dict[str, list[int]] = defaultdict(list)
    categorical: dict[str, list[int]] = defaultdict(list)
    for term, indices in spec.term_indices.items():
        columns = [j - skip for j in indices]
        pure = all(factor.expr in factors for factor in term.factors)
        if term.degree and columns:
            name = ":".join(factor.expr for factor in term.factors)
            terms.append(Variable(parsed.restore(name), tuple(columns), pure))
            for factor in term.factors:
                if pure or factor.expr not in factors:
                    for name in parsed.uses[factor.expr]:
                        (categorical if pure else numeric)[name] += columns
    variables = [
        Variable(parsed.restore(name), tuple(sorted(set(columns))), name not in numeric)
        for name, columns in (categorical | numeric).items()
    ]
    return tuple(map(parsed.restore, spec.column_names[skip:])), tuple(variables), tuple(terms)


def _as_fitted(values: Any, name: str, recipe: Recipe) -> Any:
    """Levels as the fit spelt them: to pandas, 1 is not the category True."""
    known = {
        level: level
        for expr, levels in recipe.levels.items()
        if expr == name or expr.startswith((f"C({name})", f"C({name},"))
        for level in levels
    }
    return values.rename_categories([known.get(level, level) for level in values.categories])


def encode(recipe: Recipe, data: Any, allow_missing: bool) -> NDArray:
    """New rows as the columns of the fit. Those with a missing value are NaN, if allowed."""
    parsed, columns = parse(recipe.formula, recipe.header), read_columns(data)
    names = parsed.variables(parsed.terms)
    table, complete = read_table(parsed, names, columns, allow_missing, recipe.text)
    if not complete.any():
        return np.full((len(complete), recipe.width), np.nan)
    for name, values in table.items():
        label = parsed.restore(name)
        if not isinstance(values, pd.Categorical):
            continue
        if name in parsed.as_number and label not in recipe.text:
            frames.refuse_text(columns[label], f"column {label!r}, which the fit read as numbers,")
        table[name] = _as_fitted(values, name, recipe)
    X = materialise(parsed, parsed.terms, to_frame(table, complete), recipe)[0]
    return X if complete.all() else spread_out(X, complete, np.nan)
