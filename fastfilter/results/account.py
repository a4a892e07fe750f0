"""What a summary says of the rows, as numbers: causes of flags, down-weighting and a bend."""

from typing import NamedTuple

import numpy as np

from ..data.schema import NO_NAMES, Schema
from .bend import Bend, find_bend
from .causes import MOST_CAUSES, Cause, count_causes
from .fitted import Fold, Line
from .outliers import Diagnostics
from .samples import Headcount, draw_samples
from .shared_values import find_shared


class Account(NamedTuple):
    causes: tuple[Cause, ...]
    down_weighted: int
    bend: Bend | None


def take_account(
    fold: Fold,
    line: Line,
    count: Headcount,
    schema: Schema = NO_NAMES,
    found: Diagnostics | None = None,
) -> Account:
    """One pass draws samples to search, and if rows were flagged a second counts them exactly."""
    kept, flagged = draw_samples(fold, count, len(line.coef))
    with np.errstate(all="ignore"):  # flagged rows can hold any magnitude
        shared = find_shared(kept, flagged, count, line.scale, schema, MOST_CAUSES - 1)
        causes = count_causes(fold, line, shared, found) if count.flagged else ()
        return Account(causes, count.down_weighted, find_bend(line, kept))
