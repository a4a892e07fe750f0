"""A method of the paper from start to end: its filter, the centring step, and a warning."""

import warnings
from collections.abc import Callable, Sequence

from ..runtime.extras import PACKAGE
from ..runtime.threads import serial_blas
from .balance import Gap, trim
from .loop import Proposal, run_filter
from .streamed import Streamed

# Each round costs a few passes. Gross rows go in a few, so this bounds the time on hostile input.
MAX_ROUNDS = 50


def run_method(
    kept: Streamed,
    proposals: Sequence[Proposal[Streamed]],
    find_gaps: Callable[[Streamed], list[Gap]] | None = None,
) -> bool:
    """Filter, then close the gaps that are left. If too many rows would go, note the `trouble`."""
    if kept.eps == 0 or len(kept) < 2:
        return True
    progress, n = kept.progress, kept.source.shape[0]
    progress.active[0], progress.passed[0] = True, False
    progress.cut_in[:], kept.cuts, kept.overrun = -1, 0, ""  # several runs would overflow int8
    with serial_blas():  # BLAS threads would spin on the cores that the passes need
        run_filter(kept, proposals, MAX_ROUNDS)
        if progress.passed[0]:
            if find_gaps and (cut := trim(kept, find_gaps(kept), int(progress.room[0]))):
                kept.drop(cut)
        elif kept.overrun:
            too_many = f"more than {kept.budget} of {n} rows"
            kept.trouble = f"the test {kept.overrun!r} would drop {too_many}"
        else:
            kept.trouble = f"its tests still fire after {MAX_ROUNDS} rounds"
    return bool(progress.passed[0])


def warn_of(kept: Streamed) -> None:
    warnings.warn(
        f"The paper's filter stopped early: {kept.trouble}. The data do not look like its model "
        f"with a share eps={kept.eps:g} of bad rows, so the result has no guarantee. Check eps and "
        "any covariance you gave. For regression, the default method='auto' does not assume "
        "Gaussian data.",
        skip_file_prefixes=(PACKAGE,),
    )
