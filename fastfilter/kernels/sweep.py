"""One pass over a block of rows: judge each against the fit, and update the moments."""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import LEFT, PLAIN, TRANSPOSED, UPPER, dgemv, dtrmm
from .jit import kernel, subkernel
from .moments import (
    CUTOFF,
    EXCESS,
    INVALID,
    KNEE,
    ROWS,
    SCALE,
    SQUARES,
    SUMS,
    TIED,
    WEIGHT,
    WINSOR,
    update_gram,
)
from .units import standardise

# Leverage past 1 counts by this factor. A group of far rows shares one error of the fit, and with
# more room it would walk a weak coefficient to 0.
FAR_DOUBT = 0.3


@subkernel
def judge(
    rows: NDArray,
    residual: NDArray,
    limit: float,
    reach: float,
    whitener: NDArray,
    used: NDArray,
    trust: NDArray,
    buffer: NDArray,
) -> None:
    """Trust is 1 within `limit` of the fit, and 0 beyond it.

    The exception is a row whose miss the fit's own uncertainty there explains: a rare level, or
    an honest far row. It keeps a weight that falls with its residual, so that a direction which
    only such rows inform goes to their majority.
    """
    p, stride, held = len(whitener), buffer.shape[1], 0
    for i in range(len(trust)):
        if abs(residual[i]) > limit or (reach < np.inf and used[i] == 0.0):
            for j in range(p):
                buffer[held, j] = rows[i, j]
            held += 1
    if held:
        dtrmm(LEFT, UPPER, TRANSPOSED, PLAIN, p, held, 1.0, whitener, p, buffer, stride)
    held = 0
    for i in range(len(trust)):
        trust[i] = 1.0
        if abs(residual[i]) > limit or (reach < np.inf and used[i] == 0.0):
            leverage, excess = 0.0, residual[i] / limit * (residual[i] / limit)
            for j in range(p):
                leverage += buffer[held, j] * buffer[held, j]
            doubt = min(leverage, 1.0 + FAR_DOUBT * (leverage - 1.0))
            trust[i] = 1.0 / max(excess, 1.0) if excess < 1.0 + doubt and leverage < reach else 0.0
            held += 1


@subkernel
def apply_fence(rows: NDArray, fence: NDArray, used: NDArray, trust: NDArray) -> None:
    """Stop the entering rows at which the fence's two linear forms multiply to its bound."""
    for i in range(len(trust)):
        if used[i] == 0.0 and trust[i] > 0.0:
            left = right = 0.0
            for j in range(rows.shape[1]):
                left += fence[0, j] * rows[i, j]
                right += fence[1, j] * rows[i, j]
            trust[i] *= abs(left * right) < fence[2, 0]


@kernel
def sweep(
    X: NDArray,
    y: NDArray,
    weight: NDArray,
    used: NDArray,
    active: NDArray,
    units: NDArray,
    beta: NDArray,
    whitener: NDArray,
    fit: NDArray,
    cutoff: float,
    fences: NDArray,
    gram: NDArray,
    totals: NDArray,
    tiles: NDArray,
    lines: NDArray,
) -> None:
    """Set `used` to weight times trust, add that change to `gram`, and write `totals`.

    Rows are judged at `cutoff` scales; an infinite cutoff trusts all that are not wild. `beta`
    ends in -1, for y. A row that is not yet in use must also pass the fences: `kernels.cuts`
    describes them. `tiles` and `lines` are scratch for a few rows at a time.
    """
    n, q, tile = X.shape[1], X.shape[2] + 2, lines.shape[1]
    rows, buffer = tiles[0], tiles[1]
    wild, residual, first, second = lines[0], lines[1], lines[2], lines[3]
    for g in range(len(active)):
        if not active[g]:
            continue
        scale = fit[g, SCALE] if cutoff < np.inf else np.inf
        limit, knee = cutoff * fit[g, CUTOFF] * scale, fit[g, KNEE] * scale
        ceiling = WINSOR * scale * WINSOR * scale
        total, reach = totals[g], np.inf
        for j in range(len(total)):
            total[j] = 0.0
        for k in range(fences.shape[1]):
            if fences[g, k, 2, 0] < 0.0:
                reach = -fences[g, k, 2, 0] / fit[g, ROWS]
        for start in range(0, n, tile):
            m = min(tile, n - start)
            block, target = X[g, start : start + m], y[g, start : start + m]
            given, old, new = weight[g, start:], used[g, start:], lines[4, :m]
            standardise(block, target, units[g], rows, wild)
            dgemv(TRANSPOSED, q, m, -1.0, rows, q, beta[g], 1, 0.0, residual, 1)
            judge(rows, residual, limit, reach, whitener[g], old, new, buffer)
            for k in range(fences.shape[1]):
                if fences[g, k, 2, 0] > 0.0:
                    apply_fence(rows, fences[g, k], old, new)
            mass = squares = excess = tied = 0.0
            for i in range(m):
                if wild[i]:
                    new[i], poison = 0.0, 0.0 * target[i]
                    for j in range(q - 2):
                        poison += 0.0 * block[i, j]
                    total[INVALID] += math.isnan(poison)
            for i in range(m):
                full, size = new[i] * given[i], abs(residual[i])
                capped = full * knee / size if size > knee else full
                first[i], second[i], old[i] = capped - old[i], capped * residual[i], capped
                mass += full
                squares += full * size * size
                excess += full * max(residual[i] * residual[i] - ceiling, 0.0)
                tied += full * (rows[i, q - 1] == 0.0)
            total[WEIGHT] += mass
            total[SQUARES] += squares
            total[EXCESS] += excess
            total[TIED] += tied
            dgemv(PLAIN, q - 1, m, 1.0, rows, q, second, 1, 1.0, total[SUMS:], 1)
            update_gram(rows, first[:m], gram[g], buffer)
