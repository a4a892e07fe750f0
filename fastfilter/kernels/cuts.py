"""Making a cut, and the checks that decide whether it stands."""

import math

from numpy.typing import NDArray

from .jit import kernel
from .moments import CUTOFF, SCALE
from .tails import (
    COUNT,
    DIRECTION,
    PROJECTION,
    PROPOSAL,
    ROW_BITS,
    THRESHOLD,
    USES_RESIDUAL,
    X_SCORE,
)
from .whiten import LEVERAGE

# Gaussian columns with what is left of a subtle attack stay below this root mean square skewness
# (beyond sampling noise). The public tables that we tried are all above it.
SKEW_LIMIT = 0.35
# One column's squared skewness counts up to this, so that a few dummies do not decide.
SKEW_CAP = 0.5
# A fence stays up if the rows that only it stops would pull the fit by this many sd.
FENCE_SD = 2.0
# On a rough table it must also stop a distinct group: no more than this share of it may agree.
DISTINCT = 0.6
# A miss is curvature if the rest's own bend explains this part of it.
CURVED = 0.5
# Past this leverage against the rest, the rest cannot tell that rows are wrong: they may be a level.
CHECKABLE = 0.3


@kernel
def cut(
    active: NDArray,
    proposals: NDArray,
    best: NDArray,
    keys: NDArray,
    centres: NDArray,
    V: NDArray,
    root: NDArray,
    beta: NDArray,
    fit: NDArray,
    number: int,
    kept: NDArray,
    cut_in: NDArray,
    fences: NDArray,
) -> None:
    """Drop each best tail, and write its score as a fence on standardised rows.

    A score of distance is not a product of linear forms. Its fence has a negative bound.
    """
    p, m = root.shape[1], keys.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        k = int(best[g, PROPOSAL])
        for position in range(m - int(best[g, COUNT]), m):
            row = keys[g, k, position] & ROW_BITS
            kept[g, row], cut_in[g, row] = 0.0, number
        fence, kind = fences[g, number], proposals[k, X_SCORE]
        fence[2, 0] = best[g, THRESHOLD] if kind <= PROJECTION else -1.0
        for j in range(p):
            along = V[g, proposals[k, DIRECTION], j]
            for i in range(p):
                fence[3, i] += along * root[g, j, i]
        unit = 1.0 / fit[g, SCALE]
        for j in range(p + 1):
            fence[0, j] = fence[3, j] if kind == PROJECTION else 0.0
            fence[1, j] = -unit * beta[g, j] * proposals[k, USES_RESIDUAL]
        fence[0, 0] += -centres[g, k, 0] if kind == PROJECTION else 1.0
        fence[1, 0] += -centres[g, k, 1] if proposals[k, USES_RESIDUAL] else 1.0


@kernel
def look_gaussian(active: NDArray, columns: NDArray, kept: NDArray, verdict: NDArray) -> None:
    """Whether the kept rows' columns are about symmetric."""
    p, m = columns.shape[1], columns.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        excess = 0.0
        for j in range(1, p):
            s0 = s1 = s2 = s3 = 1e-30
            for i in range(m):
                x = columns[g, j, i] * kept[g, i]
                s0, s1, s2, s3 = s0 + kept[g, i], s1 + x, s2 + x * x, s3 + x * x * x
            mean, s2, s3 = s1 / s0, s2 / s0, s3 / s0
            variance = max(s2 - mean * mean, 1e-30)
            skew = (s3 - 3.0 * mean * s2 + 2.0 * mean**3) ** 2 / variance**3
            excess += min(skew - 6.0 / s0, SKEW_CAP)
        verdict[g] = excess < SKEW_LIMIT**2 * (p - 1)


@kernel
def review_fences(
    gaussian: NDArray,
    rows: NDArray,
    lines: NDArray,
    kept: NDArray,
    cut_in: NDArray,
    beta: NDArray,
    fit: NDArray,
    fences: NDArray,
) -> None:
    """Leave a fence up only for the sake of rows that their residuals alone would let back in.

    Those rows must pull the fit. On a rough table they must also belong to a distinct group in
    x, whose miss is not the rest's own curvature carried on.
    """
    m, q = rows.shape[1], rows.shape[2]
    for g in range(len(rows)):
        for number in range(fences.shape[1]):
            fence = fences[g, number]
            if fence[2, 0] == 0.0:
                continue
            n = t1 = t2 = t3 = t4 = bend = reach = 1e-30  # over the rest
            group = count = g2 = gr = gtr = gttr = grr = 1e-30  # over the cut, and those that agree
            for i in range(m):
                t = r = 0.0
                for j in range(q):
                    t += fence[3, j] * rows[g, i, j]
                    r -= beta[g, j] * rows[g, i, j]
                r /= fit[g, SCALE]
                reach = max(reach, lines[g, LEVERAGE, i])
                if kept[g, i]:
                    n, t1, t2, t3 = n + 1.0, t1 + t, t2 + t * t, t3 + t * t * t
                    t4, bend = t4 + t * t * t * t, bend + t * t * r
                elif cut_in[g, i] == number:
                    group += 1.0
                    if abs(r) < fit[g, CUTOFF]:
                        count, g2, gr, grr = count + 1.0, g2 + t * t, gr + r, grr + r * r
                        gtr, gttr = gtr + t * r, gttr + t * t * r
            shift = abs(gr) / math.sqrt(count * (1.0 + count / n))
            tilt = abs(gtr) / math.sqrt(g2 * (1.0 + g2 / t2))
            spread = max(t2 - t1 * t1 / n, 1e-30)
            stands = max(shift, tilt) > FENCE_SD and g2 < CHECKABLE * spread * count
            if not gaussian[g]:
                # The rest's r on t^2 - slope t - level, the part of t^2 that a line cannot fit.
                slope = (t3 - t1 * t2 / n) / spread
                level = (t2 - slope * t1) / n
                curvature = bend / max(t4 - slope * t3 - level * t2, 1e-9 * t4)
                explained = curvature * (gttr - slope * gtr - level * gr) / grr
                by_x = fence[2, 0] > 0.0 and fence[1, q - 1] == 0.0
                stands &= by_x and count < DISTINCT * group and explained < CURVED
            fence[2, 0] = 0.0 if not stands else fence[2, 0] if fence[2, 0] > 0.0 else -1.0 - reach
