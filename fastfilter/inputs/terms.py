"""The text of a formula as checked terms.

formulaic evaluates terms as Python. A saved file holds a formula, so every term must first pass a
check that it is only arithmetic and known functions. The same check at fit time means that any
fit can be saved, and that no term depends on the other rows it is predicted with.
"""

import ast
import keyword
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..support.extras import require

formulaic = require("formulaic", "formula")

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
# Quoted text, or a name that is neither called nor a keyword argument.
TOKEN = re.compile(
    r"""`[^`]*`|"[^"]*"|'[^']*'|(?P<name>(?<![\w.])[^\W\d][\w.]*(?![\w.]|\s*\(|\s*=[^=]))"""
)


class Parsed(NamedTuple):
    """A checked formula. In it, names that are not identifiers have been given aliases."""

    target: Any
    terms: Any
    aliases: dict[str, str]  # to the user's names
    uses: dict[str, list[str]]  # each factor's variables
    as_number: set[str]  # the variables that appear anywhere but as the argument of C

    def restore(self, text: str) -> str:
        """The user's names in place of aliases. What stands in brackets is a level."""
        return re.sub(r"\[[^]]*]|_column\d+_", lambda m: self.aliases.get(m[0], m[0]), text)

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


def quote_names(formula: str, header: Sequence[str]) -> str:
    """Put backticks around columns that Python would misread, such as Sepal.Length or class."""

    def quote(match: re.Match) -> str:
        name = match[0]
        misread = "." in name or name in FUNCTIONS or keyword.iskeyword(name)
        return f"`{name}`" if match["name"] and misread and name in header else name

    return TOKEN.sub(quote, formula)
