"""The loop that all of the paper's methods share: fit, propose scores, test, cut."""

import inspect
import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.excess import HONEST_PART, heaviest_tail
from ..support.rounds import Round
from ..support.threads import serial_blas
from .balance import Gap, trim
from .kept import Kept
from .laws import GRID, Law

# The share of bad rows allowed for when none is given: the largest that is measured to the rate.
DEFAULT_EPS = 0.1
# A cut takes at most one honest row on each side for each bad row, so 3 eps in all. A filter
# that needs this many times eps has met data that are not the model's.
MOST_DROPPED = 3.5
# Each round costs a few passes. Gross rows go in a few, so this bounds the time on hostile input.
MAX_ROUNDS = 50


class Suspicion(NamedTuple):
    """Centred scores whose tail may be too heavy, and the law that they have on honest rows."""

    test: str
    scores: NDArray
    null: Law
    direction: NDArray | None = None
    spectrum: tuple[float, float] | None = None  # the eigenvalue that was too large, and its limit


class Tail(NamedTuple):
    """The `rows` scores with sign * score > threshold, where the null expects `honest`."""

    sign: int
    threshold: float
    rows: int
    honest: float


# A proposal returns None if its spectral test passes.
Proposal = Callable[[Kept], Suspicion | None]
GapFinder = Callable[[Kept], list[Gap]]


def run_filter(
    kept: Kept, proposals: Sequence[Proposal], find_gaps: GapFinder | None = None
) -> bool:
    """Cut by the first proposal that finds a heavy tail, refit, and start again until none does.

    Then close the gaps that are left. If too many rows would go, warn and return False.
    """
    if kept.eps == 0 or len(kept) < 2:
        return True
    with serial_blas():  # BLAS threads would spin on the cores that the passes need
        return _filter(kept, proposals, find_gaps)


def _filter(kept: Kept, proposals: Sequence[Proposal], find_gaps: GapFinder | None) -> bool:
    n = kept.source.shape[0]
    budget = min(math.ceil(MOST_DROPPED * kept.eps * n), n // 2)
    for _ in range(MAX_ROUNDS):
        room = budget - (n - len(kept))
        for propose in proposals:
            suspicion = propose(kept)
            if suspicion and (tail := _heavier_tail(suspicion)):
                break
        else:
            if find_gaps and (cut := trim(kept, find_gaps(kept), room)):
                kept.drop(cut)
            return True
        if not _cut(kept, suspicion, tail, room):
            _warn(kept, f"the test {suspicion.test!r} would drop more than {budget} of {n} rows")
            return False
    _warn(kept, f"its tests still fire after {MAX_ROUNDS} rounds")
    return False


def _heavier_tail(suspicion: Suspicion) -> Tail | None:
    null, ordered, tails = suspicion.null, np.sort(suspicion.scores), []
    for sign, log_survival in zip((1, -1), null.log_survival, strict=True):
        side = sign * ordered[::sign]
        count, honest = heaviest_tail(side, GRID, log_survival, null.evidence)
        if count:
            inner, outer = max(side[-count - 1], 0.0), side[-count]
            # Mid-gap spares honest rows on the other side. Rounding must not reach the tail.
            threshold = float(min((inner + outer) / 2, np.nextafter(outer, 0.0)))
            tails.append(Tail(sign, threshold, count, honest))
    return max(tails, key=lambda tail: tail.rows - tail.honest / HONEST_PART, default=None)


def _cut(kept: Kept, suspicion: Suspicion, tail: Tail, room: int) -> bool:
    """Drop the tail, or its furthest `room` rows. Return whether all of it went."""
    test, scores, null, direction, spectrum = suspicion
    scores = np.abs(scores) if null.symmetric else tail.sign * scores
    whole = np.count_nonzero(scores > tail.threshold) <= room
    threshold = tail.threshold if whole else float(np.sort(scores)[-max(room, 0) - 1])
    rows = kept.index[scores > threshold]
    if len(rows):
        statistic, limit = spectrum or (tail.rows, tail.honest / HONEST_PART)
        direction = np.zeros(len(kept.mean)) if direction is None else direction
        kept.drop(Round(test, statistic, limit, threshold, direction, rows))
    return bool(whole)


def _depth_in_package() -> int:
    """The stack level of the user's call, which depends on the way in."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("fastfilter."):
        level, frame = level + 1, frame.f_back
    return level


def _warn(kept: Kept, reason: str) -> None:
    warnings.warn(
        f"The paper's filter stopped early: {reason}. The data do not look like its model with a "
        f"share eps={kept.eps:g} of bad rows, so the result has no guarantee. Check eps and any "
        "covariance you gave. For regression, the default method='auto' does not assume "
        "Gaussian data.",
        stacklevel=_depth_in_package(),
    )
