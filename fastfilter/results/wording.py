"""The plain sentences of a summary, with the user's names in them."""

import re
from collections.abc import Sequence
from typing import Any

from ..data.schema import LISTED, Schema, Variable
from .bend import Bend
from .causes import Cause
from .doubt import Disputed, Doubt
from .examination import Account
from .shared_values import LEAST_CUTOFF

# How formulaic ends the name of a column that marks one level: "[T.south]", "[S.south]", "[south]".
LEVEL = re.compile(r"\[(?:[TS]\.)?(.*)\]", re.DOTALL)


def count_of_rows(count: int, singular: str = "", plural: str = "") -> str:
    return (f"1 row {singular}" if count == 1 else f"{count:,} rows {plural}").rstrip()


def _cell(value: float) -> str:
    """Every digit, so that the rows can be looked up by it."""
    return repr(value + 0.0).removesuffix(".0")


def _size(value: float) -> str:
    return f"{value:,.0f}" if 10 <= value < 1e6 else f"{value:.2g}"


def _variable_of(columns: Sequence[int], schema: Schema, otherwise: str) -> str:
    owners = [each.name for each in schema.variables if set(columns) <= set(each.columns)]
    return owners[0] if len(owners) == 1 else otherwise


def _level(term: Variable, values: tuple[float, ...], schema: Schema, d: int) -> str | None:
    """The level that these cells encode, if the contrasts give each level a column or none."""
    names = schema.column_names(d)
    ends = [LEVEL.fullmatch(names[j].removeprefix(term.name)) for j in term.columns]
    marked = [end[1] for end in ends if end]
    levels = list(map(str, schema.recipe.levels.get(term.name, ()))) if schema.recipe else []
    if len(marked) < len(values) or (levels and not set(marked) <= set(levels)):
        return None
    if re.search("helmert|diff|poly", term.name.partition(",")[2], re.IGNORECASE):
        return None
    if sorted(values) == [0] * (len(values) - 1) + [1]:
        return marked[values.index(1)]
    unmarked = [level for level in levels if level not in marked]
    return unmarked[0] if len(unmarked) == 1 and set(values) in ({0}, {-1}) else None


def _shared_cells(cause: Cause, schema: Schema, d: int) -> str:
    columns, values = cause.columns, cause.values
    term = next((each for each in schema.terms if each.columns == columns), None)
    if term is None or (len(columns) == 1 and not term.is_factor):
        return f"{schema.column_names(d)[columns[0]]} = {_cell(values[0])}"
    name = _variable_of(columns, schema, term.name)
    if not term.is_factor:
        return f"one value of `{name}`"
    if not term.name.startswith((f"C({name})", f"C({name},")):
        name = term.name  # the levels of C(age > 50) are not ages
    level = _level(term, values, schema, d)
    return f"one level of `{name}`" if level is None else f"{name} = {level}"


def _cause(cause: Cause, schema: Schema, d: int, exact: bool) -> str:
    count = cause.rows
    share, have = count_of_rows(count, "has", "share"), count_of_rows(count, "has", "have")
    lie = count_of_rows(count, "lies", "lie")
    match cause.kind:
        case "shared y":
            return f"{share} {schema.target} = {_cell(cause.values[0])}"
        case "shared X":
            return f"{share} {_shared_cells(cause, schema, d)}"
        case "copies":
            return f"{count_of_rows(count, 'is a copy', 'are copies')} of one record"
        case "wrong cell" if cause.variable is not None:
            return f"{have} a wrong-looking `{schema.user_columns(d)[cause.variable].name}`"
        case "wrong cells":
            return f"{have} a wrong-looking cell, in various columns"
        case "above" | "below":
            span = " to ".join(dict.fromkeys(map(_size, cause.span)))
            return f"{lie} {span}{'' if exact else ' sd'} {cause.kind} the line"
        case "group":
            return f"{lie} in a group far from the rest in X"
        case "near":
            where = "on" if exact else f"within {LEAST_CUTOFF:g} sd of"
            return f"{lie} {where} the line, but far out in X or among other flagged rows"
    return f"{have} other causes"


def _bend(bend: Bend, schema: Schema, d: int) -> str:
    against = "the fitted values"
    if bend.column is not None:
        against = f"`{_variable_of([bend.column], schema, schema.column_names(d)[bend.column])}`"
    return (
        f"A straight line does not fit: the kept residuals bend against {against} "
        f"({bend.share:.0%} of their variance)."
    )


def tell_account(
    account: Account, aliased: Sequence[Any], schema: Schema, d: int, exact: bool
) -> list[str]:
    lines = ["Why rows were flagged:"] if account.causes else []
    lines += [f"- {_cause(each, schema, d, exact)}" for each in account.causes]
    if count := account.down_weighted:
        lines.append(f"{count:,} kept {'row was' if count == 1 else 'rows were'} down-weighted.")
    if aliased:
        names = [each if schema.names else f"x{each}" for each in aliased]
        more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
        listed = ", ".join(f"`{name}`" for name in names[:LISTED])
        lines.append(f"Aliased, as earlier columns determine them: {listed}{more}.")
    if account.bend:
        lines.append(_bend(account.bend, schema, d))
    return lines


def _disputed(disputed: Disputed, flagging: str, keeping: str) -> str:
    if not disputed.rows:
        return f"- {flagging} flags no row that {keeping} keeps"
    kind = ("label" if disputed.labelled else "position") + "s" * (disputed.rows > 1)
    first = ", ".join(map(repr, disputed.first)) + ", ..." * (disputed.rows > len(disputed.first))
    return f"- {flagging} flags {count_of_rows(disputed.rows)} that {keeping} keeps: {kind} {first}"


def tell_doubt(doubt: Doubt) -> list[str]:
    return [
        "The data also support a second reading: the column `rival`, with residual sd "
        f"{doubt.scale:.5g}.",
        _disputed(doubt.flagged_here, "This fit", "the rival"),
        _disputed(doubt.flagged_by_rival, "The rival", "this fit"),
    ]
