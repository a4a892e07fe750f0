"""Moving windows. Some are searched, and each of those hands its reading on to the next few.

A later window starts from that fit, and judges all of its own rows by the same limits and fences.
So a reading is never older than a tenth of the window, and no window looks ahead.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..data.options import Options
from ..data.sampling import sample_size
from ..data.windows import Windows
from .auto import MAX_PASSES, SETTLED
from .choice import solve
from .fit import Fit
from .regression import finish

# A reading serves for this share of a window, and for no more than so many windows.
SHELF_LIFE, MOST_FOLLOWERS = 0.1, 64
# Cells in a run of windows, so that Python's share of its time is small.
RUN_CELLS = 1 << 19


def stride(windows: Windows, options: Options) -> int:
    """How many windows share a search. Only the plain default has a reading to hand on."""
    plain = not (options.by_paper or options.is_penalised or options.eps == 0)
    if not plain or windows.table.weight is not None or not windows.table.X.shape[1]:
        return 1
    return max(min(int(SHELF_LIFE * windows.window) // windows.step, MOST_FOLLOWERS), 1)


def runs(windows: Windows, which: NDArray, stride: int) -> Iterator[NDArray]:
    """These windows in runs, none of which parts a search from its followers."""
    d, searches = windows.table.X.shape[1], 1
    if windows.window <= sample_size(d):
        searches = max(RUN_CELLS // (stride * windows.window * (d + 2)), 1)
    yield from np.split(which, np.flatnonzero(np.diff(which // (searches * stride))) + 1)


def solve_run(windows: Windows, options: Options, which: NDArray) -> Fit:
    _, first, leaders = np.unique(which // stride(windows, options), True, True)
    searched = solve(
        windows.rows(which[first], windows.window <= sample_size(windows.table.X.shape[1])), options
    )
    assert searched.model
    model, rows = searched.model.of(leaders), windows.rows(which, True)
    with np.errstate(all="ignore"):
        model.follow(rows, (MAX_PASSES, SETTLED))
        fit = finish(model, rows, [])
    fit.facts[["doubted", "speckled"]] = searched.facts[["doubted", "speckled"]][leaders]
    return fit
