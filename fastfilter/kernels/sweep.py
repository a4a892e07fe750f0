"""One pass over a block of rows: judge each against the fit, and update the moments."""

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, RIGHT, UPPER, dtrmm
from .columns import collect, load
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
from .products import add_sums, apply_form

# Leverage past 1 counts by this factor. A group of far rows shares one error of the fit, and with
# more room it would walk a weak coefficient to 0.
FAR_DOUBT = 0.3
# Lines of scratch that a sweep needs.
LINES = 4


@subkernel
def judge(
    columns: NDArray,
    start: int,
    residual: NDArray,
    limit: float,
    reach: float,
    whitener: NDArray,
    used: NDArray,
    trust: NDArray,
    buffer: NDArray,
) -> None:
    """Trust is 1 within `limit` of the fit, and 0 beyond it or past the leverage `reach`.

    The exception is a row whose miss the fit's own uncertainty there explains: a rare level, or
    an honest far row. It keeps a weight that falls with its residual, so that a direction which
    only such rows inform goes to their majority.
    """
    p, m = len(whitener), len(trust)
    suspect, leverage, count = buffer[p, :m], buffer[p + 1], 0.0
    for i in range(m):
        suspect[i] = (abs(residual[i]) > limit) | ((reach < np.inf) & (used[i] <= 0.0))
        trust[i], leverage[i], count = 1.0, 0.0, count + suspect[i]
    if count == 0.0:
        return
    held = collect(columns, start, suspect, buffer)
    dtrmm(RIGHT, UPPER, PLAIN, PLAIN, held, p, 1.0, whitener, p, buffer, buffer.shape[1])
    for j in range(p):
        for k in range(held):
            leverage[k] += buffer[j, k] * buffer[j, k]
    for k in range(held):
        place = np.uintp(buffer[-1, k])
        own, excess = leverage[k], residual[place] / limit * (residual[place] / limit)
        doubt = min(own, 1.0 + FAR_DOUBT * (own - 1.0))
        trust[place] = ((excess < 1.0 + doubt) & (own < reach)) / max(excess, 1.0)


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
    all_columns: NDArray,
    buffer: NDArray,
    lines: NDArray,
) -> None:
    """Set `used` to weight times trust, add that change to `gram`, and write `totals`.

    Rows are judged at `cutoff` scales; an infinite cutoff trusts all that are not wild. `beta`
    ends in -1, for y. A row that is not yet in use must also pass the fences: `kernels.cuts`
    describes them. A negative `used` marks such a row that `gram` already counts.

    X is loaded into `all_columns` a tile at a time. If X is empty, they already
    hold every row.
    """
    n, q, tile = used.shape[1], all_columns.shape[1], lines.shape[1]
    for g in range(len(active)):
        if not active[g]:
            continue
        scale = fit[g, SCALE] if cutoff < np.inf else np.inf
        limit, knee = cutoff * fit[g, CUTOFF] * scale, fit[g, KNEE] * scale
        ceiling = WINSOR * scale * WINSOR * scale
        columns, total, reach = all_columns[g], totals[g], np.inf
        for j in range(len(total)):
            total[j] = 0.0
        for k in range(fences.shape[1]):
            if fences[g, k, 2, 0] < 0.0:
                reach = -fences[g, k, 2, 0] / fit[g, ROWS]
        for start in range(0, n, tile):
            m, at = min(tile, n - start), 0 if X.size else start
            if X.size:
                part = slice(start, start + m)
                total[INVALID] += load(X[g, part], y[g, part], units[g], columns)
            rows, target = columns[0, at:], columns[q - 1, at:]  # the first line, and y
            given, old = weight[g, start:], used[g, start:]
            residual, left, right, trust = lines[0, :m], lines[1, :m], lines[2, :m], lines[3, :m]
            apply_form(beta[g], columns, at, -1.0, residual)
            judge(columns, at, residual, limit, reach, whitener[g], old, trust, buffer)
            for k in range(fences.shape[1]):
                bound = fences[g, k, 2, 0]
                if bound > 0.0:
                    apply_form(fences[g, k, 0], columns, at, 1.0, left)
                    apply_form(fences[g, k, 1], columns, at, 1.0, right)
                    for i in range(m):
                        trust[i] *= (old[i] > 0.0) | (abs(left[i] * right[i]) < bound)
            mass = squares = excess = tied = 0.0
            for i in range(m):
                trust[i] = full = trust[i] * given[i] * rows[i]
                square = residual[i] * residual[i]
                mass, tied = mass + full, tied + full * (target[i] == 0.0)
                squares += full * square
                excess += full * (square - ceiling if square > ceiling else 0.0)
            for i in range(m if knee < np.inf else 0):
                trust[i] *= knee / abs(residual[i]) if abs(residual[i]) > knee else 1.0
            for i in range(m):
                new = trust[i]
                trust[i], old[i], residual[i] = new - abs(old[i]), new, new * residual[i]
            total[WEIGHT] += mass
            total[SQUARES] += squares
            total[EXCESS] += excess
            total[TIED] += tied
            add_sums(columns, at, residual, total[SUMS:])
            update_gram(columns, at, trust, gram[g], buffer)
