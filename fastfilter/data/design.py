"""The columns of a formula, built by formulaic from a recipe of plain values."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray
lazy import formulaic
lazy import pandas as pd
lazy from formulaic.errors import FormulaicError
lazy from formulaic.materializers import PandasMaterializer
lazy from formulaic.parser.types import Factor
lazy from formulaic.transforms import TRANSFORMS, C
lazy from scipy import sparse

from ..runtime.extras import require
from . import frames, records
from .dummies import LEAST_DUMMIES
from .expressions import evaluate
from .reading import complete_rows, in_memory, spread_out
from .schema import Recipe, Variable, listing, plain
from .terms import Parsed, parse, quote_names
from .validation import (
    DROP_HINT,
    FRAME_LIBRARIES,
    UNSEEN_HINT,
    as_matrix,
    check_finite,
    first_not_finite,
    library_of,
)

# From this many cells, the dummies of a large factor are built as a sparse matrix.
SPARSE_CELLS = 1 << 20


def read_columns(data: Any) -> dict[str, nw.Series]:
    require("formulaic", "formula")
    data = in_memory(data)
    columns = records.as_columns(data)
    if columns is not None:
        frames.shared_index(data=columns)  # pandas would pair the rows by label
        data = pd.DataFrame(columns)
    if library_of(data) not in FRAME_LIBRARIES:
        raise TypeError(
            f"a formula needs a pandas, polars or Arrow frame, or a dict; got {type(data).__name__}"
        )
    return frames.columns_of(data, "the data")


def count_rows(data: Any) -> int:
    return len(next(iter(read_columns(data).values()), ()))


def parse_formula(formula: str, names: Sequence[str], header: Sequence[str]) -> tuple[str, Parsed]:
    """With the `names` quoted where they need it. "." stands for the `header`."""
    require("formulaic", "formula")
    formula = quote_names(formula, names)
    return formula, parse(formula, header)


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


def read_values(
    parsed: Parsed,
    names: Sequence[str],
    columns: dict[str, nw.Series],
    n: int,
    allow_missing: bool,
    text: Sequence[str] = (),
) -> tuple[dict[str, Any], NDArray]:
    """These variables as categoricals or floats, and which rows have them all.

    The columns in `text` are categorical whatever they hold.
    """
    chosen = records.select(columns, [parsed.restore(name) for name in names], "the data")
    table, complete = {}, np.ones(n, bool)
    for name, (label, column) in zip(names, chosen.items(), strict=True):
        place = f"column {label!r}"
        if name not in parsed.as_number or label in text or frames.is_text(column):
            table[name] = _categories(column, place)
            present = table[name].codes >= 0
        else:
            table[name] = frames.numbers(column, place).astype(np.float64, copy=False)
            present = complete_rows(table[name], place)
        if not allow_missing and not present.all():
            raise ValueError(f"{place} has a missing value at row {present.argmin()}{DROP_HINT}")
        complete &= present
    return table, complete


def empty_columns(parsed: Parsed, table: dict[str, Any]) -> Iterator[str]:
    return (f"column {parsed.restore(name)!r}" for name in table if pd.isna(table[name]).all())


def to_frame(table: dict[str, Any], complete: NDArray) -> Any:
    """The complete rows, under their positions in the input."""
    if complete.all():
        return pd.DataFrame(table, index=pd.RangeIndex(len(complete)), copy=False)
    columns = {name: values[complete] for name, values in table.items()}
    return pd.DataFrame(columns, index=complete.nonzero()[0], copy=False)


def _used_levels(values: Any) -> Any:
    return values.cat.remove_unused_categories() if hasattr(values, "cat") else values


def evaluate_factor(
    parsed: Parsed, expr: str, frame: Any, state: dict[str, Any]
) -> tuple[Any, Any]:
    """One factor before it is encoded, and the cells whose values are its levels."""
    noted = []

    def noted_factor(data: Any, *contrasts: Any, levels: Any = None, **settings: Any) -> Any:
        noted.append((data, levels))
        return C(_used_levels(data), *contrasts, levels=levels, **settings)

    if expr not in parsed.computed:
        return _used_levels(column := frame[expr]), (column, None)
    try:
        with np.errstate(all="ignore"):  # what is not finite is refused later, by row
            values = evaluate(parsed.computed[expr], frame, TRANSFORMS | {"C": noted_factor}, state)
    except Exception as error:
        raise ValueError(parsed.restore(f"cannot evaluate {expr}: {error}")) from error
    if isinstance(values, formulaic.FactorValues):
        return values, noted[-1] if noted else (values, None)
    return _used_levels(values), (values, None)


def factors_of(terms: Any) -> list[str]:
    factors = (factor for term in terms for factor in term.factors)
    return list(dict.fromkeys(f.expr for f in factors if f.eval_method is Factor.EvalMethod.LOOKUP))


def _refuse_unseen(
    name: str, cells: Any, rows: Any, unseen: NDArray, known: Sequence[Any], hint: str = ""
) -> None:
    """formulaic would only warn, and encode the row as the baseline."""
    for at in np.flatnonzero(unseen)[:1]:
        raise ValueError(
            f"{name} has the level {plain(pd.Series(cells).iloc[at])!r} at row {rows[at]}, but the "
            f"fit knows only {listing(known)}{hint}"
        )


class _Plain(NamedTuple):
    """What is used of formulaic's account, for terms that it would only have copied."""

    column_names: tuple[str, ...]
    term_indices: dict[Any, list[int]]
    encoder_state: dict[str, Any]


def _plain_columns(parsed: Parsed, terms: Any, values: dict[str, Any], n: int) -> list[NDArray]:
    """One for each term, if every term is one column of finite numbers. Or else none."""
    columns = []
    for first, *others in (term.factors for term in terms if term.degree):
        own: Any = values.get(first.expr)
        if others or type(own) is not pd.Series or own.dtype != np.float64 or len(own) != n:
            return []
        columns.append(own.to_numpy())
        if first.expr in parsed.computed and not np.isfinite(columns[-1].sum()):
            return []
    return columns


def materialise(
    parsed: Parsed, terms: Any, frame: Any, levels: dict[str, Any], state: dict[str, Any]
) -> tuple[Any, Any]:
    """The columns of these terms, perhaps sparse or as `Columns`, and formulaic's account of them.

    `levels` fixes those of the factors. Transforms learn into `state`, or reuse what is there.
    """
    values = {}
    with np.errstate(all="ignore"):  # what is not finite is refused below, by row
        for expr in factors_of(terms):
            values[expr], (cells, listed) = evaluate_factor(parsed, expr, frame, state)
            if cells is not values[expr] and expr in parsed.computed and expr not in levels:
                known = pd.Series(cells).dropna().unique().tolist() if listed is None else listed
                absent = pd.Index(known).get_indexer(pd.Series(cells)) < 0
                _refuse_unseen(parsed.restore(expr), cells, frame.index, absent, list(known))
        if not levels.keys() & values and (
            own := _plain_columns(parsed, terms, values, len(frame))
        ):
            names = tuple(term.factors[0].expr for term in terms)
            places = {term: [j] for j, term in enumerate(terms)}
            return frames.as_matrix(own, len(frame)), _Plain(names, places, {})
        encoders = {
            expr: (Factor.Kind.CATEGORICAL, {"categories": list(known)})
            for expr, known in levels.items()
        }
        output = (
            "sparse" if _is_mostly_dummies(frame, levels) and terms is parsed.terms else "numpy"
        )
        spec = formulaic.ModelSpec(terms, output=output, na_action="ignore", encoder_state=encoders)
        try:
            matrix = PandasMaterializer(frame[[]], context=values).get_model_matrix(spec)
        except FormulaicError as error:
            raise ValueError(parsed.restore(str(error))) from None
        if output == "sparse":
            X = as_matrix(sparse.csr_array(matrix.tocsr(), dtype=np.float64))
        else:
            X = np.asarray(matrix, np.float64)
        if not np.isfinite(X.sum()) and (found := first_not_finite(X)):
            (row, j), value = found
            name = parsed.restore(matrix.model_spec.column_names[j])
            raise ValueError(f"{name} is {value} at row {frame.index[row]}")
    return X[:, int(has_intercept(terms)) :], matrix.model_spec


def _is_mostly_dummies(frame: Any, levels: dict[str, Any]) -> bool:
    """Whether the factors have enough levels and rows for a sparse matrix to be worth its cost."""
    counts = [len(kind.categories) for kind in frame.dtypes if hasattr(kind, "categories")]
    most = max([0, *counts, *map(len, levels.values())])
    return most >= LEAST_DUMMIES and most * len(frame) > SPARSE_CELLS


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


def encode_values(
    parsed: Parsed,
    terms: Any,
    table: dict[str, Any],
    complete: NDArray,
    recipe: Recipe,
    models: NDArray | int = 0,
    refuse_unseen: bool = False,
) -> tuple[NDArray, dict[str, NDArray]]:
    """The columns of the fit, and the place of each row's level in each factor.

    A row is NaN if it is not `complete`, or has a level that its model did not see.
    """
    table = {
        name: _as_fitted(values, name, recipe) if isinstance(values, pd.Categorical) else values
        for name, values in table.items()
    }
    frame, state, codes = to_frame(table, complete), copy.deepcopy(recipe.state), {}
    known = complete.copy()
    for expr in factors_of(terms):
        if (levels := recipe.levels.get(expr)) is None:
            continue
        cells = evaluate_factor(parsed, expr, frame, state)[1][0]
        codes[expr] = spread_out(pd.Index(levels).get_indexer(pd.Series(cells)), complete, -1)
        unseen = complete & (codes[expr] < 0)
        if recipe.seen and not (refuse_unseen and unseen.any()):
            seen = recipe.seen[expr]
            unseen |= complete & ~seen[models, codes[expr]]
            own = (
                seen[np.broadcast_to(models, len(unseen))[unseen.argmax()]] if unseen.any() else ()
            )
            levels = tuple(compress(levels, own))
        if refuse_unseen:
            name = parsed.restore(expr)
            _refuse_unseen(name, cells, frame.index, unseen[complete], levels, UNSEEN_HINT)
        known &= ~unseen
    if not known.any():
        return np.full((len(known), recipe.width if terms is parsed.terms else 1), np.nan), codes
    frame = frame if known.sum() == len(frame) else to_frame(table, known)
    X = materialise(parsed, terms, frame, recipe.levels, state)[0]
    X = X if hasattr(X, "tocsr") else np.asarray(X)
    for transform in state.keys() - recipe.state.keys():
        raise ValueError(f"the saved fit does not hold what {transform} learnt; fit it again")
    return X if known.all() else spread_out(X, known, np.nan), codes


def encode(
    recipe: Recipe,
    data: Any,
    allow_missing: bool,
    refuse_unseen: bool,
    models: NDArray | int = 0,
    target: bool = False,
) -> NDArray:
    """New rows as the columns of the fit, or as its `target`. Each row is for one of `models`."""
    columns, parsed = read_columns(data), parse(recipe.formula, recipe.header)
    terms, n = parsed.target if target else parsed.terms, len(next(iter(columns.values()), ()))
    names = parsed.variables(terms)
    table, complete = read_values(parsed, names, columns, n, allow_missing, recipe.text)
    for name, values in table.items():
        label = parsed.restore(name)
        as_text = isinstance(values, pd.Categorical) and complete.any()
        if as_text and name in parsed.as_number and label not in recipe.text:
            frames.refuse_text(columns[label], f"column {label!r}, which the fit read as numbers,")
    complete &= np.greater_equal(models, 0)
    return encode_values(parsed, terms, table, complete, recipe, models, refuse_unseen)[0]
