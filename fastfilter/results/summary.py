"""The report of a fit, as text for a terminal and as HTML for a notebook."""

from dataclasses import dataclass
from html import escape
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.schema import Schema
from . import inference
from .doubt import Doubt
from .inference import Inference
from .outliers import FAULTS
from .wording import tell_doubt

# Below this many degrees of freedom, an interval rests on a handful of rows.
FEW_ROWS = 5

WEIGHTING = {
    "counts": "The weights are small whole numbers, so they count repeated rows.",
    "relative": "The weights are relative: each row is one observation, whatever their sum.",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or leave it as the last value of a notebook cell."""

    heading: tuple[str, ...]
    table: tuple[tuple[str, ...], ...]  # the header, then one line a coefficient
    notes: tuple[str, ...]
    remarks: tuple[tuple[str, ...], ...] = ()  # paragraphs on this table, above the coefficients

    def __repr__(self) -> str:
        table = [[_one_line(cell) for cell in line] for line in self.table]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True)])
            for name, *cells in table
        ]
        above = [map(_one_line, paragraph) for paragraph in (self.heading, *self.remarks)]
        return "\n\n".join(map("\n".join, [*above, lines, self.notes]))

    def _repr_html_(self) -> str:
        def line(cells: tuple[str, ...], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        def paragraph(lines: tuple[str, ...]) -> str:
            return "<p>" + "<br>".join(map(escape, lines)) + "</p>"

        body = "".join(line(cells, "td") for cells in self.table[1:])
        table = f"<table><thead>{line(self.table[0], 'th')}</thead><tbody>{body}</tbody></table>"
        above = "".join(map(paragraph, (self.heading, *self.remarks)))
        # The classes stop MathJax from reading a pair of dollar signs in names as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{above}{table}{paragraph(self.notes)}</div>"
        )


def _one_line(text: str) -> str:
    """Line breaks and terminal escapes in a name are shown, not obeyed."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _number(value: float, style: str = ".5g") -> str:
    return "-" if np.isnan(value) else format(value, style)


class Counts(NamedTuple):
    """Of the input's rows."""

    rows: int
    kept: int
    dropped: int
    faults: NDArray | None  # of each flagged row, if they have been explained


def _heading(schema: Schema, scale: float, law: Inference, counts: Counts) -> tuple[str, ...]:
    rows, kept, dropped, found = counts
    tally = np.bincount(found, minlength=len(FAULTS)) if found is not None else [0] * len(FAULTS)
    faults = ", ".join(f"{n:,} {fault}" for n, fault in zip(tally, FAULTS, strict=True) if n)
    return (
        f"Robust regression: {schema.recipe.formula if schema.recipe else schema.target}",
        f"Rows: {rows:,}. Kept {kept:,}, flagged {rows - kept - dropped:,}"
        + (f" (at fault: {faults})" if faults else "")
        + (f", dropped {dropped:,} with missing values." if dropped else "."),
        f"On the kept rows: residual sd {scale:.5g}, R-squared {_number(law.r_squared, '.4f')}.",
    )


def summarise(
    schema: Schema,
    estimate: NDArray,
    scale: float,
    counts: Counts,
    law: Inference,
    least_squares: NDArray,
    level: float,
    account: list[str],
    doubt: Doubt | None,
) -> Summary:
    """`estimate` and `least_squares` hold the intercept, then the slopes."""
    error = inference.standard_errors(law)
    low, high = inference.interval(estimate, error, law.freedom, level).T
    with np.errstate(all="ignore"):
        shift = np.where(error > 0, (least_squares - estimate) / error, np.nan)
    columns = {
        "coef": (estimate, ".5g"),
        **({"rival": (doubt.estimate, ".5g")} if doubt else {}),
        "stderr": (error, ".3g"),
        f"{50 * (1 - level):.4g}%": (low, ".5g"),
        f"{50 * (1 + level):.4g}%": (high, ".5g"),
        "p": (inference.p_values(estimate, error, law.freedom), ".2g"),
        "least sq.": (least_squares, ".5g"),
        "shift": (shift, "+.3g"),
    }
    names = ("Intercept", *schema.column_names(len(estimate) - 1))
    shown = slice(not schema.fit_intercept, None)
    lines = [
        (name, *(_number(values[j], style) for values, style in columns.values()))
        for j, name in enumerate(names)
    ]
    notes = [
        "shift: least squares on all rows, less this fit, in standard errors.",
        "Intervals do not cover bias from corruption too subtle to be flagged.",
    ]
    if doubt:
        notes.append("Only `rival` is of the second reading; `result.rival` has its own summary.")
    if law.weighting in WEIGHTING:
        notes.append(WEIGHTING[law.weighting])
    if schema.alpha:
        notes.append(f"Both fits have the ridge penalty {schema.alpha:g}; intervals omit its bias.")
    if np.isnan(error[shown]).any():
        notes.append("A coefficient with no standard error is not determined by the kept rows.")
    if ((law.freedom < FEW_ROWS) & (error > 0))[shown].any():
        notes.append("Some intervals rest on a handful of rows, such as those of a rare level.")
    heading = _heading(schema, scale, law, counts)
    remarks = tuple(tuple(each) for each in (account, tell_doubt(doubt) if doubt else []) if each)
    return Summary(heading, (("", *columns), *lines[shown]), tuple(notes), remarks)
