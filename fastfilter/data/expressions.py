"""The Python inside a formula: what it may hold, and its value.

A saved file holds a formula, so an expression may be only arithmetic and known functions. It must
also give each row a value that does not depend on the rows beside it.
"""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

STANDARDISERS = {"center", "scale", "standardize"}
BASES = {"poly", "bs", "cr", "cc"}
STATEFUL = STANDARDISERS | BASES
CODINGS = ("treatment", "sum", "helmert", "diff", "poly")
CONTRASTS = {"Treatment", *(f"contr.{name}" for name in CODINGS)}
UNARY = (
    "abs sqrt cbrt square log log2 log10 log1p exp expm1 sin cos tan tanh arctan arcsinh sign "
    "floor ceil"
)
# How many arguments each takes by position. One more would be an array to overwrite.
ELEMENTWISE = {
    **dict.fromkeys(["I", "log", "log2", "log10", "exp"], range(2)),
    **{f"np.{name}": range(2) for name in UNARY.split()},
    **dict.fromkeys(["np.round", "np.minimum", "np.maximum"], range(3)),
    "np.clip": range(4),
    "np.where": range(3, 4),  # with one, it gives row numbers
}
FUNCTIONS = {"C", "np.pi", *STATEFUL, *CONTRASTS, *ELEMENTWISE}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.MatMult: np.matmul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Eq: lambda left, right: _labels(left) == _labels(right),
    ast.NotEq: lambda left, right: _labels(left) != _labels(right),
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


class Shape(NamedTuple):
    """What is known of a value before there is any data."""

    has_rows: bool  # whether its first axis runs over the rows
    axes: int


def _labels(values: Any) -> Any:
    """pandas compares two factors only if the same levels happen to occur in both."""
    return values.astype(object) if hasattr(values, "cat") else values


def _unknown(node: ast.AST) -> ValueError:
    return ValueError(
        f"a formula cannot hold {ast.unparse(node)}: compute it as a column first. It can hold "
        f"arithmetic, `quoted names` and {', '.join(sorted(FUNCTIONS))}"
    )


def _mixes_rows(node: ast.AST) -> ValueError:
    return ValueError(
        f"a formula cannot hold {ast.unparse(node)}, whose value in a row could depend on the "
        "other rows: compute it as a column first"
    )


def check(node: ast.expr) -> None:
    """Raise ValueError unless the expression is safe to evaluate, and treats each row alone."""
    shape = _shape(node)
    if shape.axes and not shape.has_rows:
        raise _mixes_rows(node)


def _shape(node: ast.expr) -> Shape:
    match node:
        case ast.Name(name) if not name.startswith("__"):
            return Shape(True, 1)
        # formulaic finds quotes and backticks by pattern, and could misread what follows them.
        case ast.Constant(value) if not {*"'\"`"} & {*str(value)}:
            return Shape(False, 0)
        case ast.Attribute() if ast.unparse(node) in FUNCTIONS:
            return Shape(False, 0)
        case ast.List(items) | ast.Tuple(items):
            return Shape(False, 1 + max((each.axes for each in _constants(node, items)), default=0))
        case ast.BinOp(left, ast.MatMult(), right):
            columns, (weights,) = _shape(left), _constants(node, [right])
            if columns != Shape(True, 2) or weights.axes not in (1, 2):
                raise _mixes_rows(node)
            return Shape(True, weights.axes)
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
            return _broadcast(node, [_shape(left), _shape(right)])
        case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
            return _shape(operand)
        case ast.Call(function) if ast.unparse(function) in FUNCTIONS:
            return _shape_of_call(node)
    raise _unknown(node)


def _shape_of_call(call: ast.Call) -> Shape:
    name = ast.unparse(call.func)
    if any(not k.arg or k.arg[0] == "_" or k.arg in ("out", "where") for k in call.keywords):
        raise _unknown(call)
    data_first = sorted(call.keywords, key=lambda keyword: keyword.arg != "data")
    arguments = [*call.args, *(keyword.value for keyword in data_first)]
    if name in CONTRASTS:
        _constants(call, arguments)
        return Shape(False, 0)
    if not arguments:
        raise _unknown(call)
    if name in ELEMENTWISE and len(call.args) in ELEMENTWISE[name]:
        return _broadcast(call, list(map(_shape, arguments)))
    if name not in {"C", *STATEFUL}:
        raise _unknown(call)
    data, settings = _shape(arguments[0]), _constants(call, arguments[1:])
    if name in STANDARDISERS:
        return _broadcast(call, [data, *settings])
    return Shape(data.has_rows, 2) if name in BASES else data


def _constants(node: ast.expr, parts: list[ast.expr]) -> list[Shape]:
    shapes = list(map(_shape, parts))
    if any(shape.has_rows for shape in shapes):
        raise _mixes_rows(node)
    return shapes


def _broadcast(node: ast.expr, shapes: list[Shape]) -> Shape:
    """NumPy lines axes up from the last, so the rows must be the first axis of all or of none."""
    result = Shape(any(shape.has_rows for shape in shapes), max(shape.axes for shape in shapes))
    if result.has_rows and any(shape.has_rows != (shape.axes == result.axes) for shape in shapes):
        raise _mixes_rows(node)
    return result


def evaluate(
    node: ast.expr, columns: Any, functions: Mapping[str, Any], state: dict[str, Any]
) -> Any:
    """The value of a checked expression. Transforms learn into `state`, or reuse what is there.

    formulaic's own evaluation gives the state to only one of two equal calls in an expression.
    """

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return columns[name]
            case ast.Constant(constant):
                return constant
            case ast.Attribute():
                return named(node)
            case ast.List(items):
                return list(map(value, items))
            case ast.Tuple(items):
                return tuple(map(value, items))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return OPERATORS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand):
                return OPERATORS[type(op)](value(operand))
            case ast.Call(function, arguments, keywords):
                given = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                if ast.unparse(function) in STATEFUL:
                    given["_state"] = state.setdefault(ast.unparse(node), {})
                return named(function)(*map(value, arguments), **given)
        raise _unknown(node)

    def named(node: ast.expr) -> Any:
        first, *attributes = ast.unparse(node).split(".")
        return reduce(getattr, attributes, functions[first])

    return value(node)
