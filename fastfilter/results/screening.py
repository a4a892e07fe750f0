"""New rows, judged against a fitted model."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import labels, records
from ..data.layouts import dense_rows
from ..data.memory import BLOCK_CELLS, MemoryRows
from ..data.reading import in_memory, read_targets, read_vector
from ..data.rows import Piece
from ..data.schema import Schema, listing
from ..data.validation import check_finite, check_weights
from ..kernels.state import Block
from .blame import Examiner, Flagged, join_flagged
from .examination import explain_flagged, sample_flagged
from .yardstick import Yardstick
lazy from ..data import design

# A row this many times as far out in X as any that was kept is beyond what the fit can vouch for.
BEYOND = 2.0


def read_answers(new: Any, y: Any, n: int, schema: Schema, targets: tuple[str, ...]) -> NDArray:
    """Shape (rows, targets), from `y` or else from the columns of `new` that the fit's came in."""
    allow_missing = schema.missing == "drop"
    if y is None and schema.recipe:
        return design.encode(schema.recipe, new, allow_missing, True, target=True)
    named = labels.named_columns(new if y is None else y) or {}
    if all(name in named for name in targets):
        columns = records.select(named, targets, "the data").items()
        y = np.column_stack(
            [read_vector(each, name, n, allow_missing)[0] for name, each in columns]
        )
    elif y is None:
        raise ValueError(f"the new rows have no column {listing(targets)}; call outliers(X, y)")
    y = read_targets(
        np.atleast_1d(in_memory(y)) if np.isscalar(y) else in_memory(y), n, allow_missing
    )[0].reshape(n, -1 if n else len(targets))
    if y.shape[1] != len(targets):
        raise ValueError(f"y has {y.shape[1]} columns but the fit has {len(targets)}")
    check_finite(y[:, 0] if len(targets) == 1 else y, "y", allow_missing=allow_missing)
    return y


def read_precision(weight: Any, n: int, stick: Yardstick) -> NDArray | None:
    if weight is None and (stick.power > 0).any():
        raise ValueError("this fit judged each row by its weight; give the new rows' sample_weight")
    if isinstance(weight, str):
        raise ValueError(f"the new rows have no column {weight!r} of weights")
    if not (stick.power > 0).any():
        return None
    check_weights(weight := read_vector(weight, "sample_weight", n, True)[0], True)
    return np.nan_to_num(weight)


def _judge(stick: Yardstick, block: Block) -> int:
    """A row with a missing value, or with no model, is not flagged."""
    with np.errstate(all="ignore"):
        _, residual, distance = stick.measure(block.X, block.y)
        out = np.abs(residual * stick.per_sd(block.weight)) > stick.cutoff[:, None]
        out |= (distance > BEYOND * stick.reach[:, None]) & ~np.isnan(block.y)
    block.used[:] = ~out
    return int(np.count_nonzero(out))


def screen(examiner: Examiner, X: Any, y: NDArray, weight: NDArray | None) -> Flagged:
    """Against a lone model."""
    stick = examiner.stick
    weight = np.full(len(y), stick.typical[0]) if weight is None else weight / stick.weight_unit[0]
    rows = MemoryRows(X, np.ascontiguousarray(y, np.float64), weight)
    if not len(y):
        return examiner.explain(Piece(*rows.block(slice(0))))
    suspects = sample_flagged(rows, rows.sweep(partial(_judge, stick), int.__add__))
    return explain_flagged(rows, examiner.anchored(suspects))


def screen_grouped(
    examiner: Examiner, X: Any, y: NDArray, weight: NDArray | None, models: NDArray
) -> Flagged:
    """Each row alone against its own model, so none is found to lie in a group of bad rows."""
    known, parts = np.flatnonzero(models >= 0), []
    step = BLOCK_CELLS // (examiner.stick.precision[0].size + 1) + 1
    for rows in np.split(known, range(step, len(known), step)):
        stick = examiner.stick.of(models[rows])
        own = stick.typical if weight is None else weight[rows] / stick.weight_unit
        block = Block(
            dense_rows(X, rows)[:, None], y[rows, None], own[:, None], np.zeros((len(rows), 1))
        )
        _judge(stick, block)
        out = np.flatnonzero(Piece(*block).flagged)
        found = examiner._replace(stick=stick.of(out)).explain(
            Piece(block.X[out], block.y[out], block.weight[out], block.used[out])
        )
        parts.append(found._replace(model=models[rows[out]], row=rows[out]))
    return join_flagged(parts)
