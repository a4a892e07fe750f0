"""The text of a formula as checked terms. The same check at fit time means any fit can be saved."""

import ast
import keyword
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

lazy import formulaic
lazy from formulaic.errors import FormulaicError
lazy from formulaic.parser.algos.sanitize_tokens import sanitize_tokens
lazy from formulaic.parser.algos.tokenize import tokenize

from .expressions import FUNCTIONS, check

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
    computed: dict[str, ast.expr]  # the factors that are Python, and not just a name
    as_number: set[str]  # the variables that appear anywhere but as the argument of C

    def restore(self, text: str) -> str:
        """The user's names in place of aliases. What stands in brackets is a level."""
        return re.sub(r"\[[^]]*]|_column\d+_", lambda m: self.aliases.get(m[0], m[0]), text)

    def variables(self, terms: Sequence[Any]) -> list[str]:
        found = (name for term in terms for f in term.factors for name in self.uses[f.expr])
        return list(dict.fromkeys(found))


def _variables(node: ast.AST, as_number: set[str]) -> list[str]:
    """The variables in a checked expression."""
    match node:
        case ast.Name(name):
            as_number.add(name)
            return [name]
        case ast.Attribute():
            return []
        case ast.Call(ast.Name("C"), [ast.Name(name), *_]):
            return [name]
        case ast.Call(_, arguments, keywords):
            parts: list[ast.AST] = [*arguments, *keywords]
        case _:
            parts = list(ast.iter_child_nodes(node))
    return [name for part in parts for name in _variables(part, as_number)]


def _check_tokens(text: str) -> tuple[dict[str, ast.expr], set[str]]:
    """Each piece of Python, checked, and the variables on the left of ~.

    This comes before formulaic's parser, which evaluates calls on the left.
    """
    trees: dict[str, ast.expr] = {}
    on_left: set[str] = set()
    is_left = True
    for token in sanitize_tokens(tokenize(text)):
        is_left &= not (token.kind is token.Kind.OPERATOR and "~" in token.token)
        if token.kind in (token.Kind.PYTHON, token.Kind.VALUE):
            tree = trees[token.token] = ast.parse(token.token, mode="eval").body
            check(tree)
            if is_left:
                on_left.update(_variables(tree, set()))
    return trees, on_left


def parse(formula: str, header: Sequence[str]) -> Parsed:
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
        trees, on_left = _check_tokens(text)
        # formulaic misses the y in "scale(y) ~ .", and would make it a predictor.
        context = {"__formulaic_variables_available__": [n for n in available if n not in on_left]}
        sides = formulaic.Formula.from_spec(text, context=context)
    except (FormulaicError, RecursionError, SyntaxError) as error:
        raise ValueError(f"cannot read the formula {formula!r}: {error}") from None
    target, terms = getattr(sides, "lhs", None), getattr(sides, "rhs", None)
    simple = formulaic.SimpleFormula
    if not (isinstance(target, simple) and isinstance(terms, simple) and len(target) == 1):
        raise ValueError(f"a formula has one target, then ~, then the terms; got {formula!r}")
    parsed = Parsed(target, terms, {short: name for name, short in known.items()}, {}, {}, set())
    factors = [factor for term in (*target, *terms) for factor in term.factors]
    for factor in factors:
        if factor.eval_method.value == "python":
            parsed.computed[factor.expr] = trees[factor.expr]
            parsed.uses[factor.expr] = _variables(trees[factor.expr], parsed.as_number)
        elif factor.eval_method.value == "lookup":
            parsed.as_number.add(factor.expr)
            parsed.uses[factor.expr] = [factor.expr]
        else:
            parsed.uses[factor.expr] = []
    for factor in factors:
        if factor.eval_method.value == "python":
            factor.eval_method = "lookup"  # formulaic is handed its value, and evaluates nothing
    return parsed


def split_absorbed(formula: str) -> tuple[str, list[str]]:
    """ "y ~ x | firm + year" as the formula before the bar, and the names after it."""
    depth, bars = 0, []
    for match in re.finditer(r"""`[^`]*`|"[^"]*"|'[^']*'|[][(){}|]""", formula):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        bars += [match.start()] if match[0] == "|" and not depth else []
    if not bars:
        return formula, []
    name, rest = r"\s*(?:`([^`]*)`|([\w.]+)|C\(([\w.]+)\))\s*", formula[bars[0] + 1 :]
    if not re.fullmatch(rf"{name}(?:\+{name})*", rest):
        raise ValueError(
            f"after | a formula names the columns to absorb, with + between; got {rest!r}"
        )
    return formula[: bars[0]].rstrip(), [
        "".join(parts) for parts in re.findall(rf"{name}(?:\+|$)", rest)
    ]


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
