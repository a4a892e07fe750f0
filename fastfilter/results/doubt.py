"""Where a fit and its rival disagree."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import dask.array as da

from ..data.validation import is_dask

# Enough rows to start looking at.
NAMED_ROWS = 5


class Disputed(NamedTuple):
    """Rows that one reading flags and the other keeps."""

    rows: int
    first: list[Any]  # positions, or pandas labels
    labelled: bool = False


class Doubt(NamedTuple):
    """What a summary shows of the rival."""

    estimate: NDArray  # the intercept, then the slopes
    scale: float
    flagged_here: Disputed
    flagged_by_rival: Disputed


def find_disputed(flagging: Any, keeping: Any) -> Disputed:
    """From the `inliers` of two readings. Lazy ones stay in their chunks."""
    disputed = ~flagging & keeping
    if not is_dask(disputed):
        rows = np.flatnonzero(disputed)
        return Disputed(len(rows), rows[:NAMED_ROWS].tolist())
    n = len(disputed)
    positions = da.where(disputed, da.arange(n, chunks=disputed.chunks), n)
    count, first = da.compute(disputed.sum(), positions.topk(-min(NAMED_ROWS, n)))
    return Disputed(int(count), first[first < n].tolist())
