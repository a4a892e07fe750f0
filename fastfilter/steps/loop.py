"""The loop that all of the paper's methods share: fit, propose scores, test, cut."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..kernels.excess import heaviest_tail
from ..rounds import Round
from .kept import Kept
from .laws import Law

# The share of bad rows allowed for when none is given: the largest that is measured to the rate.
DEFAULT_EPS = 0.1
# Cuts take at most one honest row for each bad one, so 2 eps suffice. Past this, the model is off.
MOST_DROPPED = 3.0
# Each round costs a few passes. The attacks in the benchmarks need fewer than half of these.
MAX_ROUNDS = 50


class Suspicion(NamedTuple):
    """Scores whose tail may be too heavy, and the law that they have on honest rows."""

    test: str
    scores: NDArray
    null: Law
    direction: NDArray | None = None
    spectrum: tuple[float, float] | None = None  # the eigenvalue that was too large, and its limit


# A proposal returns None if its spectral test passes.
Proposal = Callable[[Kept], Suspicion | None]


def run_filter(kept: Kept, proposals: Sequence[Proposal]) -> bool:
    """Cut by the first proposal that finds a heavy tail, refit, and start again until none does.

    If that cannot be reached, warn and return False.
    """
    if kept.eps == 0 or len(kept) < 2:
        return True
    n = kept.source.shape[0]
    budget = min(math.ceil(MOST_DROPPED * kept.eps * n), n // 2)
    for _ in range(MAX_ROUNDS):
        for propose in proposals:
            suspicion = propose(kept)
            if suspicion and (cut := _cut(kept, suspicion, len(kept) // 2)):
                break
        else:
            return True
        room = budget - (n - len(kept))
        if len(cut.rows) > room:
            if part := _cut(kept, suspicion, room):
                kept.drop(part)
            _warn(kept, f"the test {cut.test!r} would take it past {budget} dropped rows of {n}")
            return False
        kept.drop(cut)
    _warn(kept, f"its tests still fire after {MAX_ROUNDS} rounds")
    return False


def _cut(kept: Kept, suspicion: Suspicion, room: int) -> Round | None:
    test, scores, null, direction, spectrum = suspicion
    ordered = np.sort(scores)
    count, honest = heaviest_tail(ordered, *null, room)
    if not count:
        return None
    threshold = float(ordered[-count - 1])
    statistic, limit = spectrum or (count, honest)
    direction = np.zeros(len(kept.mean)) if direction is None else direction
    return Round(test, statistic, limit, threshold, direction, kept.index[scores > threshold])


def _warn(kept: Kept, reason: str) -> None:
    warnings.warn(
        f"The paper's filter stopped early: {reason}. The data do not look like its model with a "
        f"share eps={kept.eps:g} of bad rows, so the result has no guarantee. Check eps and any "
        "covariance you gave. For regression, the default method='auto' does not assume "
        "Gaussian data.",
        stacklevel=5,
    )
