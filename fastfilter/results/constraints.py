"""Names, terms and expressions such as "a - b", as linear combinations of the coefficients.

formulaic's parser of constraints reads neither "a = -1" nor "1e-3 * a", so Python's is used.
"""

import ast
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.schema import Schema, listing
from ..data.validation import is_number


def _linear(node: ast.expr, width: int) -> NDArray:
    """The weight of each coefficient, and last a constant."""
    match node:
        case ast.Name(name) if re.fullmatch(r"_b\d+_", name):
            return np.eye(1, width, int(name[2:-1]))[0]
        case ast.Name(name):
            raise KeyError(name)
        case ast.Constant(int() | float() as value):
            return np.eye(1, width, width - 1)[0] * value
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _linear(operand, width) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, op, right):
            a, b = _linear(left, width), _linear(right, width)
            match op:
                case ast.Add():
                    return a + b
                case ast.Sub():
                    return a - b
                case ast.Mult() if not (a[:-1].any() and b[:-1].any()):
                    return a * b[-1] if a[:-1].any() else b * a[-1]
                case ast.Div() if b[-1] and not b[:-1].any():
                    return a / b[-1]
    raise SyntaxError


def _parse(text: str, places: dict[str, int], d: int) -> list[tuple[str, NDArray]]:
    """Each combination between commas. "a = b = 0" is two."""
    names = sorted((name for name in places if name and not is_number(name)), key=len, reverse=True)
    # formulaic puts its own spaces in the name of a term.
    loose = (re.escape(name).replace(r"\ ", " *" if "(" in name else " ") for name in names)
    pattern = re.compile(rf"`([^`]*)`|(?<![\w.])({'|'.join(loose) or '(?!)'})(?![\w.\[(])|(,)")
    places = {name.replace(" ", ""): j for name, j in places.items()} | places
    cuts = [-1, *(match.start() for match in pattern.finditer(text) if match[3]), len(text)]

    def plain(match: re.Match) -> str:
        name = match[1] or match[2] or ""
        return f"_b{places[name if name in places else name.replace(' ', '')]}_"

    found = []
    for part in (text[start + 1 : end].strip() for start, end in pairwise(cuts)):
        try:
            sides = re.split("==?", pattern.sub(plain, part))
            lines = [_linear(ast.parse(side.strip(), mode="eval").body, d + 2) for side in sides]
        except KeyError as error:
            raise ValueError(f"the fit has no term {error}; it has {listing(names)}") from None
        except SyntaxError, OverflowError, RecursionError:
            raise ValueError(f"{part!r} is not a linear combination of {listing(names)}") from None
        for line in [left - right for left, right in pairwise(lines)] or lines:
            if not line[:-1].any():
                raise ValueError(f"{part!r} has no term of the fit in it")
            found.append((part, line))
    return found


def read_constraints(
    given: Any, schema: Schema, d: int, positions: bool
) -> tuple[list[str], NDArray, NDArray]:
    """Of each: a name, its weights on the intercept and the slopes, and its value if true."""
    names = ("intercept", *schema.column_names(d))
    places = dict.fromkeys(("intercept", "Intercept"), 0) if schema.fit_intercept else {}
    places |= {name: j for j, name in enumerate(names) if j}
    known = {
        each.name: [j + 1 for j in each.columns] for each in (*schema.variables, *schema.terms)
    }
    known |= {name: [j] for name, j in places.items()}
    single = (
        isinstance(given, str | Mapping) or not hasattr(given, "__iter__") or str(given) in known
    )
    found: list[tuple[str, NDArray]] = []
    for term in [given] if single else given:
        if str(term) in known:
            found += [(names[j], np.eye(1, d + 2, j)[0]) for j in known[str(term)]]
        elif isinstance(term, str):
            found += _parse(term, places, d)
        elif positions and str(term).isdecimal() and term < d:
            found.append((names[term + 1], np.eye(1, d + 2, term + 1)[0]))
        else:
            raise ValueError(
                f'{term!r} is not a term, or text like "a - b"; the fit has {listing([*known])}'
            )
    if not found:
        raise ValueError("name at least one term")
    lines = np.array([line for _, line in found])
    return [name for name, _ in found], lines[:, :-1], -lines[:, -1]
