"""The report of a fit, as text for a terminal and as HTML for a notebook."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.schema import Schema
from . import law as inference
from .blame import FAULTS
from .doubt import Doubt
from .law import Law
from .wording import tell_doubt

# Below this many degrees of freedom, an interval rests on a handful of rows.
FEW_ROWS = 5

# An overview lists this many models, and this many of their coefficients.
LISTED_MODELS, LISTED_TERMS = 20, 6

WEIGHTING = {
    "counts": "The weights count repeated rows.",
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
        return "\n\n".join(map("\n".join, [*above, lines, map(_one_line, self.notes)]))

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
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _number(value: float, style: str = ".5g") -> str:
    return "-" if math.isnan(value) else format(value, style)


class Counts(NamedTuple):
    """Of the input's rows."""

    rows: int
    kept: int
    dropped: int
    faults: Sequence[int]  # how many flagged rows have each, as far as they have been explained


def _title(schema: Schema) -> str:
    absorbed = " | " + " + ".join(schema.absorbed) if schema.absorbed else ""
    return (schema.recipe.formula if schema.recipe else schema.target) + absorbed


def _settings(schema: Schema) -> list[str]:
    notes = [WEIGHTING[schema.weighting]] if schema.weighting in WEIGHTING else []
    if schema.clusters:
        ways = (f"`{name}`" if name else "the given labels" for name in schema.clusters)
        notes.append(f"Standard errors are clustered by {' and by '.join(ways)}.")
    if schema.lags is not None:
        notes.append(f"Standard errors are Newey and West's, with {schema.lags} lags.")
    return notes


def _heading(schema: Schema, scale: float, law: Law, counts: Counts) -> tuple[str, ...]:
    rows, kept, dropped, tally = counts
    faults = ", ".join(f"{n:,} {fault}" for n, fault in zip(tally, FAULTS, strict=True) if n)
    return (
        f"Robust regression: {_title(schema)}",
        f"Rows: {rows:,}. Kept {kept:,}, flagged {rows - kept - dropped:,}"
        + (f" (at fault: {faults})" if faults else "")
        + (f", dropped {dropped:,} with missing values." if dropped else "."),
        f"On the kept rows: residual sd {scale:.5g}, R-squared {_number(law.r_squared[0], '.4f')}.",
    )


def summarise(
    schema: Schema,
    estimate: NDArray,
    scale: float,
    counts: Counts,
    law: Law,
    least_squares: NDArray,
    level: float,
    account: list[str],
    doubt: Doubt | None,
) -> Summary:
    """`estimate` and `least_squares` hold the intercept, then the slopes."""
    error, freedom = inference.standard_errors(law)[0], law.freedom[0]
    tidy = inference.tidy(estimate, error, freedom, level)
    with np.errstate(all="ignore"):
        shift = np.where(error > 0, (least_squares - estimate) / error, np.nan).round(6) + 0.0
    columns = {
        "coef": (estimate, ".5g"),
        **({"rival": (doubt.estimate, ".5g")} if doubt else {}),
        "stderr": (error, ".3g"),
        f"{50 * (1 - level):.4g}%": (tidy["conf_low"], ".5g"),
        f"{50 * (1 + level):.4g}%": (tidy["conf_high"], ".5g"),
        "p": (tidy["p_value"], ".2g"),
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
    notes += _settings(schema)
    if schema.alpha:
        notes.append(f"Both fits have the ridge penalty {schema.alpha:g}; intervals omit its bias.")
    if schema.l1:
        notes.append(
            f"Both fits have l1={schema.l1:g}, which picks columns, so no errors are given."
        )
    elif np.isnan(error[shown]).any():
        notes.append("A coefficient with no standard error is not determined by the kept rows.")
    if ((freedom < FEW_ROWS) & (error > 0))[shown].any():
        notes.append("Some intervals rest on a handful of rows, such as those of a rare level.")
    heading = _heading(schema, scale, law, counts)
    remarks = tuple(tuple(each) for each in (account, tell_doubt(doubt) if doubt else []) if each)
    return Summary(heading, (("", *columns), *lines[shown]), tuple(notes), remarks)


def overview(result: Any, schema: Schema, kind: str, level: float) -> Summary:
    """Of the many models of a `GroupResult`."""
    fitted, k = ~np.isnan(result.scale), len(result)
    statuses = Counter(result.status.tolist()).most_common()
    heading = (
        f"Robust regression for each of {k:,} {kind}s" + f": {_title(schema)}" * (kind != "target"),
        "Status: " + ", ".join(f"{count:,} {status}" for status, count in statuses) + ".",
        f"Rows: {result.rows.sum():,}, of which {result.flagged.sum():,} were flagged."
        + f" Fits with a rival: {result.rival.sum():,}." * bool(result.rival.any())
        + f" Fits with cells replaced: {result.repaired.sum():,}." * bool(result.repaired.any()),
    )
    names = ("Intercept", *result.names)[not schema.fit_intercept :]
    estimates = np.column_stack([result.intercept, result.coef])[:, not schema.fit_intercept :]
    spread = []
    if fitted.any():
        quantiles = np.quantile(estimates[fitted], [0.5, (1 - level) / 2, (1 + level) / 2], axis=0)
        spread = [
            f"`{name}`: median {median:.5g}, and {100 * level:g}% from {low:.5g} to {high:.5g}"
            for name, median, low, high in zip(names, *quantiles, strict=True)
        ]
    shown, notes = np.arange(k), _settings(schema)
    if k > LISTED_MODELS:
        share = np.where(fitted, result.flagged / result.rows.clip(min=1), np.inf)
        shown = np.argsort(-share, kind="stable")[:LISTED_MODELS]
        notes.append(f"These are the {LISTED_MODELS} {kind}s that failed, or flagged the most.")
    notes.append(f"`tidy()` has every coefficient and interval, and `result[label]` one {kind}.")
    lines = [
        (
            str(result.groups[g]),
            *(f"{each[g]:,}" for each in (result.rows, result.flagged)),
            str(result.status[g]) + ", rival" * bool(result.rival[g]),
            *map(_number, (result.scale[g], *estimates[g, :LISTED_TERMS])),
        )
        for g in shown
    ]
    header = (kind, "rows", "flagged", "status", "sd", *names[:LISTED_TERMS])
    return Summary(heading, (header, *lines), tuple(notes), (tuple(spread),) if spread else ())
