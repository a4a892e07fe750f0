"""Rows that lie far out in X, and agree with the fit only by chance.

Bad rows whose residuals scatter widely put about as many rows inside the limit as in a band of the
same width beside it. Those inside have the leverage to hold the fit where it is, or to walk it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .fences import BALL, Fences, square_distances
from .jit import kernel
from .products import apply_form
from .state import Fits, one_fit

# Squared distances are counted in this many shells, each twice as far out as the last.
SHELLS = 40
# The band on each side is this many times as wide as the limit.
BAND = 3.0
INSIDE, ABOVE, BELOW = range(3)


@kernel
def fence_strays(
    active: NDArray,
    fits: Fits,
    columns: NDArray,
    used: NDArray,
    fences: Fences,
    room: tuple[NDArray, NDArray],
) -> int:
    """Raise each problem's last fence where most kept rows beyond it are such. Counts those."""
    (lines, counts), raised = room, 0
    for g in range(len(active)):
        fit, fence, forms = one_fit(fits, g), fences.facts[g, -1], fences.forms[g, -1]
        limit, q, best = fit.facts.limit, len(fit.beta), 1.0
        if not active[g] or fit.facts.rows > used.shape[1] - 1:
            active[g] = False
            continue
        for j in range(q):
            forms[0, j], forms[1, j] = 0.0, j < q - 1
        square_distances(columns[g], np.intp(0), forms, lines[0])
        apply_form(fit.beta, columns[g], np.intp(0), -1.0 / limit, lines[1])
        for shell in range(SHELLS):
            counts[INSIDE, shell] = counts[ABOVE, shell] = counts[BELOW, shell] = 0.0
        for i in range(used.shape[1]):
            r, place = (
                lines[1, i],
                INSIDE if used[g, i] > 0.0 else ABOVE if lines[1, i] > 0.0 else BELOW,
            )
            if lines[0, i] >= 1.0 and (place == INSIDE or 1.0 < abs(r) < 1.0 + BAND):
                counts[place, min(math.frexp(lines[0, i])[1], SHELLS) - 1] += columns[g, 0, i]
        inside = above = below = 0.0
        for shell in range(SHELLS - 1, -1, -1):
            inside += counts[INSIDE, shell]
            above, below = above + counts[ABOVE, shell], below + counts[BELOW, shell]
            strays = min(2.0 * min(above, below) / BAND, inside)
            if 2.0 * strays - inside > best:  # the bad rows that it stops, less the honest ones
                best, fence.high = 2.0 * strays - inside, 2.0**shell
        fence.up, fence.kind, fence.low, fence.stops_inside = best > 1.0, BALL, 0.0, False
        active[g], raised = fence.up, raised + fence.up
    return raised
