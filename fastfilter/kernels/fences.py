"""A fence repeats a cut on rows that the sample did not hold."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .jit import subkernel
from .products import apply_form
from .state import Scratch, record

# How a fence scores a row, given its two forms a and b: a.row; (a.row) (b.row); the sum of
# b (row - a)^2; or its leverage, which needs the whitener and so is left to the pass.
LINE, PRODUCT, BALL, LEVERAGE = range(4)

FENCE = record(
    up=bool,
    kind=np.intp,
    low=float,
    high=float,
    stops_inside=bool,  # it stops the scores from low to high, or else all the others
)


class Fences(NamedTuple):
    facts: NDArray  # (fences,) FENCE
    forms: NDArray  # (fences, 2, q)


@subkernel
def square_distances(columns: NDArray, start: int, forms: NDArray, out: NDArray) -> None:
    """The score of a BALL, for the rows from `start`."""
    for i in range(len(out)):
        out[i] = 0.0
    for j in range(1, len(columns)):
        line, centre, weight = columns[j, start:], forms[0, j], forms[1, j]
        for i in range(len(out)):
            out[i] += weight * (line[i] - centre) * (line[i] - centre)


@subkernel
def apply_fence(
    fence: Any, forms: NDArray, columns: NDArray, start: int, scratch: Scratch, trust: NDArray
) -> None:
    """Set to 0 the trust in each row from `start` that the fence stops."""
    m = len(trust)
    score, other = scratch.first[:m], scratch.second[:m]
    if fence.kind == BALL:
        square_distances(columns, start, forms, score)
    else:
        for k in range(2 if fence.kind == PRODUCT else 1):
            apply_form(forms[k], columns, start, 1.0, other if k else score)
    for i in range(m if fence.kind == PRODUCT else 0):
        score[i] *= other[i]
    low, high, stops_inside = fence.low, fence.high, fence.stops_inside
    for i in range(m):
        trust[i] = 0.0 if ((low <= score[i]) & (score[i] <= high)) == stops_inside else trust[i]
