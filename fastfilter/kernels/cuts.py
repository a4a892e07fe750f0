"""The filter's cuts as fences, and which of them are worth keeping."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .directions import DISTANCE, GRADIENT, RESIDUAL, RESIDUAL_TIMES_X
from .fences import LEVERAGE, LINE, PRODUCT, Fences
from .jit import kernel, subkernel
from .products import apply_form
from .state import Fits, Progress, one_fit
from .whiten import residuals

# A row this many sd from a fit is no part of any bulk around it.
WIDE_CUTOFF = 5.0
# What chance may explain, in standard errors.
CHANCE = 3.0


@kernel
def write_fences(
    active: NDArray, plausible: NDArray, tails: NDArray, forms: NDArray, number: int, fences: Fences
) -> None:
    """Write this round's cuts, and end the filter of a problem that cannot be Gaussian.

    A fence's second form is the residual of the fit that was tested.
    """
    for g in range(len(tails)):
        line, fence = tails[g].line, fences.facts[g, number]
        if not active[g]:  # it had no tail, or no room for it
            continue
        tail, product, active[g] = tails[g], line == RESIDUAL_TIMES_X, plausible[g]
        fence.up, fence.low, fence.high = True, tail.low, tail.high
        fence.kind = PRODUCT if product else LEVERAGE if line == DISTANCE else LINE
        if line == DISTANCE:
            fence.high = 1.0 + tail.high * tail.high
        for j in range(forms.shape[2]):
            fences.forms[g, number, 0, j] = forms[
                g, GRADIENT if product else min(line, RESIDUAL), j
            ]
            fences.forms[g, number, 1, j] = forms[g, RESIDUAL, j]


@subkernel
def excess_pull(fence: Any, forms: NDArray, rows: Any, number: int, lines: NDArray) -> float:
    """How hard the rows that a fence alone stops pull towards the fit before it, in sd of chance.

    Honest rows that it stops pull too, but no harder than their mirror images across the fit pull
    back. So those count as well.
    """
    columns, kept, cut_in, fit = rows
    m, r, score, before = columns.shape[1], lines[0], lines[1], lines[2]
    for side in range(2):
        apply_form(forms[side], columns, np.intp(0), 1.0, lines[1 + side])
    scale = max(fit.facts.noise, fit.facts.floor)
    slant, ratio = 2.0 * forms[0, -1] * scale, forms[1, -1] * scale
    product, by_leverage = fence.kind == PRODUCT, fence.kind == LEVERAGE
    pull = variance = inside = everywhere = 1e-30
    for i in range(m):
        mirrored = (score[i] - slant * r[i]) * (before[i] - 2.0 * ratio * r[i] if product else 1.0)
        mirror_stopped = ((mirrored < fence.low) | (mirrored > fence.high)) & (not by_leverage)
        counts = (cut_in[i] == number) | ((columns[0, i] > 0.0) & mirror_stopped)
        moved = r[i] - before[i] / ratio
        own = moved if counts & (abs(r[i]) < WIDE_CUTOFF) else 0.0
        pull, variance = pull + own * r[i], variance + own * r[i] * own * r[i]
        inside, everywhere = inside + own * own, everywhere + kept[i] * moved * moved
    return pull / math.sqrt(variance * (1.0 + inside / everywhere))


@kernel
def review_fences(
    rounds: int, fits: Fits, columns: NDArray, state: Progress, fences: Fences, lines: NDArray
) -> None:
    """Leave a fence up only for the sake of bad rows that their residuals would let back in."""
    for g in range(len(columns)):
        fit, measured = one_fit(fits, g), False
        for number in range(rounds):
            fence, rows = fences.facts[g, number], (columns[g], state.kept[g], state.cut_in[g], fit)
            if fence.up and not measured:
                residuals(fit, columns[g], lines[0])
                measured = True
            if fence.up:
                pull = excess_pull(fence, fences.forms[g, number], rows, np.intp(number), lines)
                fence.up = pull > CHANCE
