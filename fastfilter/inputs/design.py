"""The columns of a formula, built by formulaic from a recipe of plain values.

formulaic evaluates terms as Python. A saved file holds a formula, so every term must first pass a
check that it is only arithmetic and known functions. The same check at fit time means that any
fit can be saved, and that no term depends on the other rows it is predicted with.
"""

import ast
import copy
import keyword
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from numpy.typing import NDArray

from ..support.extras import require
from . import frames
from .reading import complete_rows, spread_out
from .schema import Recipe, Variable, listing
from .validation import DROP_HINT, FRAME_LIBRARIES, library_of

formulaic = require("formulaic", "formula")
pd = require("pandas", "formula")

TRANSFORMS = "C I log log2 log10 exp center scale standardize poly bs cr cc"
NUMPY = "abs sqrt cbrt square log log2 log10 log1p exp expm1 sin cos tan tanh arctan arcsinh sign"
NUMPY_LIMITS = "floor ceil round minimum maximum clip where pi"
CONTRASTS = "treatment sum helmert diff poly"
FUNCTIONS = {
    *TRANSFORMS.split(),
    *(f"np.{name}" for name in f"{NUMPY} {NUMPY_LIMITS}".split()),
    *(f"contr.{name}" for name in CONTRASTS.split()),
    "Treatment",
}
ARITHMETIC = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.List, ast.Tuple, ast.keyword),
    *(ast.operator, ast.unaryop, ast.cmpop, ast.Load),
)


class Parsed(NamedTuple):
    """A checked formula. In it, names that are not identifiers have been given aliases."""

    target: Any
    terms: Any
    aliases: dict[str, str]  # to the user's names
    uses: dict[str, list[str]]  # each factor's variables
    as_number: set[str]  # the variables that appear anywhere but as the argument of C

    def restore(self, text: str) -> str:
        return re.sub(r"_column\d+_", lambda m: self.aliases.get(m[0], m[0]), text)

    def variables(self, terms: Sequence[Any]) -> list[str]:
        found = (name for term in terms for f in term.factors for name in self.uses[f.expr])
        return list(dict.fromkeys(found))


def _variables(node: ast.AST, as_number: set[str]) -> list[str]:
    """The variables in an expression, which must hold nothing but arithmetic and `FUNCTIONS`."""
    if isinstance(node, ast.Name) and not node.id.startswith("__"):
        as_number.add(node.id)
        return [node.id]
    # formulaic pastes calls into a string literal, where a quote in a constant would break out.
    if isinstance(node, ast.Constant) and not {*"'\""} & {*str(node.value)}:
        return []
    if isinstance(node, ast.Attribute) and ast.unparse(node) in FUNCTIONS:
        return []
    if isinstance(node, ast.Call) and ast.unparse(node.func) in FUNCTIONS:
        parts: list[Any] = [*node.args, *node.keywords]
        if ast.unparse(node.func) == "C" and node.args and isinstance(node.args[0], ast.Name):
            as_number = set()
    elif isinstance(node, ARITHMETIC):
        parts = list(ast.iter_child_nodes(node))
    else:
        raise ValueError(
            f"a formula cannot hold {ast.unparse(node)}: compute it as a column first. It can hold "
            f"arithmetic, `quoted names` and {', '.join(sorted(FUNCTIONS))}"
        )
    return [name for part in parts for name in _variables(part, as_number)]


def parse(formula: str, header: Sequence[str]) -> Parsed:
    from formulaic.errors import FormulaicError

    known: dict[str, str] = {}

    def alias(name: str) -> str:
        if name in known or (name in header and _is_plain(name)):
            return known.get(name, name)
        return known.setdefault(name, f"_column{len(known)}_")

    text = re.sub(r"`([^`]*)`", lambda match: alias(match[1]), formula)
    # "." must know a column by the name that the rest of the formula uses for it.
    unquoted = set(re.findall(r"[^\W\d][\w.]*(?![\w.(])", text))
    available = [name if name in unquoted else alias(name) for name in header]
    try:
        context = {"__formulaic_variables_available__": available}
        sides = formulaic.Formula.from_spec(text, context=context)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"cannot read the formula {formula!r}: {error}") from None
    target, terms = getattr(sides, "lhs", None), getattr(sides, "rhs", None)
    simple = formulaic.SimpleFormula
    if not (isinstance(target, simple) and isinstance(terms, simple) and len(target) == 1):
        raise ValueError(f"a formula has one target, then ~, then the terms; got {formula!r}")
    parsed = Parsed(target, terms, {short: name for name, short in known.items()}, {}, set())
    for factor in (factor for term in (*target, *terms) for factor in term.factors):
        if factor.eval_method.value == "lookup":
            parsed.as_number.add(factor.expr)
            parsed.uses[factor.expr] = [factor.expr]
        else:
            tree = ast.parse(factor.expr, mode="eval")
            parsed.uses[factor.expr] = _variables(tree, parsed.as_number)
    return parsed


def _is_plain(name: str) -> bool:
    reserved = keyword.iskeyword(name) or name.startswith("_") or name in (*FUNCTIONS, "np")
    return name.isascii() and name.isidentifier() and not reserved


def read_columns(data: Any) -> dict[str, nw.Series]:
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    if library_of(data) not in FRAME_LIBRARIES:
        raise TypeError(
            f"a formula needs a pandas, polars or Arrow frame, or a dict; got {type(data).__name__}"
        )
    return frames.columns_of(data, "the data")


def _categories(column: nw.Series) -> Any:
    """Text is sorted, and declared categories keep their order. The first is the baseline."""
    native = column.to_native()
    if library_of(native) == "pandas":
        values = pd.Categorical(native)
    else:
        order = column.dtype.categories if isinstance(column.dtype, nw.Enum) else None
        values = pd.Categorical(column.cast(nw.String).to_numpy(), order)
    return values.rename_categories([frames.plain(level) for level in values.categories])


def read_table(
    parsed: Parsed, names: Sequence[str], columns: dict[str, nw.Series], allow_missing: bool
) -> tuple[dict[str, Any], NDArray]:
    """These variables as categoricals or floats, and which rows have them all."""
    chosen = frames.select(columns, [parsed.restore(name) for name in names], "the data")
    table, complete = {}, np.ones(len(next(iter(columns.values()))), bool)
    for name, (label, column) in zip(names, chosen.items(), strict=True):
        place = f"column {label!r}"
        if frames.is_text(column):
            table[name] = _categories(column)
            present = table[name].codes >= 0
        else:
            table[name] = frames.numbers(column, place).astype(np.float64)
            present = complete_rows(table[name], place)
        if not allow_missing and not present.all():
            raise ValueError(f"{place} has a missing value at row {present.argmin()}{DROP_HINT}")
        complete &= present
    return table, complete


def to_frame(parsed: Parsed, table: dict[str, Any], complete: NDArray) -> Any:
    """The complete rows, under their positions in the input."""
    columns = {}
    for name, values in table.items():
        values = values[complete]
        if isinstance(values, pd.Categorical):
            values = values.remove_unused_categories()
        elif name not in parsed.as_number and (values == values.astype(np.float32).round()).all():
            values = values.astype(np.int64)  # so that a level reads 3, not 3.0
        columns[name] = values
    return pd.DataFrame(columns, index=complete.nonzero()[0])


def materialise(
    parsed: Parsed, terms: Any, frame: Any, recipe: Recipe | None = None
) -> tuple[NDArray, Any]:
    """The columns of these terms, and formulaic's account of them. `recipe` fixes the encoding."""
    from formulaic.errors import FormulaicError
    from formulaic.materializers import PandasMaterializer
    from formulaic.parser.types import Factor

    levels = recipe.levels if recipe else {}
    spec = formulaic.ModelSpec(
        terms,
        output="numpy",
        na_action="ignore",
        transform_state=copy.deepcopy(recipe.state) if recipe else {},
        encoder_state={
            expr: (Factor.Kind.CATEGORICAL, {"categories": list(known)})
            for expr, known in levels.items()
        },
    )
    materializer = PandasMaterializer(frame)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")  # unseen levels and NaN are refused below, by row
            matrix = materializer.get_model_matrix(spec)
    except FormulaicError as error:
        raise ValueError(parsed.restore(str(error))) from None
    for expr, known in levels_of(matrix.model_spec).items():
        values = pd.Series(materializer.factor_cache[expr].values.__wrapped__)
        unseen = ~values.isin(known).to_numpy()
        for at in unseen.nonzero()[0][:1]:
            raise ValueError(
                f"{parsed.restore(expr)} has the level {frames.plain(values.iloc[at])!r}"
                f" at row {frame.index[at]}, but the fit knows only {listing(known)}"
            )
    X = np.asarray(matrix, np.float64)
    for row, j in np.argwhere(~np.isfinite(X))[:1]:
        name = parsed.restore(matrix.model_spec.column_names[j])
        raise ValueError(f"{name} is {X[row, j]} at row {frame.index[row]}")
    return np.ascontiguousarray(X[:, int(has_intercept(terms)) :]), matrix.model_spec


def has_intercept(terms: Any) -> bool:
    return any(term.degree == 0 for term in terms)


def levels_of(spec: Any) -> dict[str, tuple[Any, ...]]:
    return {
        expr: tuple(map(frames.plain, state["categories"]))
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


def encode(recipe: Recipe, data: Any, allow_missing: bool) -> NDArray:
    """New rows as the columns of the fit. Those with a missing value are NaN, if allowed."""
    parsed, columns = parse(recipe.formula, recipe.header), read_columns(data)
    table, complete = read_table(parsed, parsed.variables(parsed.terms), columns, allow_missing)
    for name, values in table.items():
        label = parsed.restore(name)
        if isinstance(values, pd.Categorical) and label not in recipe.text:
            frames.refuse_text(columns[label], f"column {label!r}, which the fit read as numbers,")
    if not complete.any():
        return np.full((len(complete), recipe.width), np.nan)
    frame = to_frame(parsed, table, complete)
    frame = frame.astype(
        {name: "category" for name in table if parsed.restore(name) in recipe.text}
    )
    X = materialise(parsed, parsed.terms, frame, recipe)[0]
    return X if complete.all() else spread_out(X, complete, np.nan)
