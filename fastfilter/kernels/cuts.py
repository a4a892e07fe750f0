"""Making a cut, and the fence that repeats it on rows outside the sample."""

import math

from numpy.typing import NDArray

from .blas import PLAIN, UPPER, dgemv, dtrmv
from .jit import kernel, subkernel
from .moments import CUTOFF, KNEE, ROWS, SCALE, SYMMETRIC
from .scores import (
    DIRECTION,
    DISTANCE,
    NOTHING,
    R_CENTRE,
    ROW_BITS,
    USES_RESIDUAL,
    X_CENTRE,
    X_SCORE,
)
from .shape import ROUGH_CUTOFF, ROUGH_KNEE
from .tails import APART, COUNT, PROPOSAL, SMALL_TABLE, THRESHOLD

# A fence stays up if the rows that only it stops would pull the fit by this many sd.
FENCE_SD = 2.0
# On a rough table it must also stop a distinct group: no more than this share of it may agree.
DISTINCT = 0.6
# Rows up to this multiple of the cutoff count as coming back: the first would draw in the next.
NEAR = 1.4
# A natural tail's least sd over mean, mean sign and skewness, up to this many scales. Lognormal
# tails have about 0.4, 1 and 1.5; a Gaussian bump has little skew.
FADE_WIDTH, FADE_SIDE, FADE_SKEW, GROSS_RESIDUAL = 0.2, 0.7, 0.6, 12.0
# A miss is curvature if the rest's own bend explains this part of it, and this share of the
# group agrees with the fit.
CURVED, CONNECTED = 0.3, 0.2
# Past this leverage against the rest, rows cannot be shown to be wrong: they may be a level.
CHECKABLE = 0.3


@kernel
def cut(
    active: NDArray,
    proposals: NDArray,
    best: NDArray,
    keys: NDArray,
    centres: NDArray,
    V: NDArray,
    whitener: NDArray,
    beta: NDArray,
    fit: NDArray,
    number: int,
    kept: NDArray,
    cut_in: NDArray,
    fences: NDArray,
) -> None:
    """Drop each best tail, and write its score as a fence on standardised rows.

    Lines 0 and 1 of a fence are linear forms, whose product is the score. Line 2 is the bound on
    it, and whether a gap set the group apart. Line 3 is the form of the direction tested. A score
    of distance is no such product: its bound is negative, and limits the leverage.
    """
    p, m = whitener.shape[1], keys.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        k = int(best[g, PROPOSAL])
        for position in range(m - int(best[g, COUNT]), m):
            row = keys[g, k, position] & ROW_BITS
            kept[g, row], cut_in[g, row] = 0.0, number
        fence, kind = fences[g, number], proposals[k, X_SCORE]
        v, facts, projects = V[g, proposals[k, DIRECTION]], centres[g, k], NOTHING < kind < DISTANCE
        fence[2, 0], fence[2, 1] = -1.0 if kind == DISTANCE else best[g, THRESHOLD], best[g, APART]
        for j in range(p):
            fence[3, j] = v[j] * math.sqrt(fit[g, ROWS])
        dtrmv(UPPER, PLAIN, PLAIN, p, whitener[g], p, fence[3], 1)
        for j in range(p + 1):
            residual = -beta[g, j] / fit[g, SCALE]
            fence[0, j] = (fence[3, j] + v[p] * residual) * projects
            fence[1, j] = residual * proposals[k, USES_RESIDUAL]
        fence[0, 0] += -facts[X_CENTRE] if projects else 1.0
        fence[1, 0] += -facts[R_CENTRE] if proposals[k, USES_RESIDUAL] else 1.0


@subkernel
def fades_out(mean: float, square: float, cube: float, sidedness: float) -> bool:
    """Whether residuals with these moments of their size are the tail of skewed noise.

    Such a tail is on one side and thins out from the cut onwards, where a group is a bump.
    """
    variance = square - mean * mean
    third = cube - mean * (3.0 * square - 2.0 * mean * mean)
    wide = variance > FADE_WIDTH * FADE_WIDTH * mean * mean
    return (
        wide and abs(sidedness) > FADE_SIDE and third > FADE_SKEW * variance * math.sqrt(variance)
    )


@kernel
def review_fences(
    gaussian: NDArray,
    columns: NDArray,
    residual: NDArray,
    leverage: NDArray,
    kept: NDArray,
    cut_in: NDArray,
    fit: NDArray,
    fences: NDArray,
    projection: NDArray,
) -> None:
    """Leave a fence up only for the sake of rows that their residuals alone would let back in.

    Those rows must pull the fit. On a rough table they must also belong to a distinct group in
    x, whose miss is not the rest's own curvature carried on. Rough noise alone, which an
    adversary can add, does not excuse a group in x.
    """
    problems, q, m = columns.shape
    for g in range(problems):
        a0 = a1 = a2 = a3 = signed = 1e-30  # over the cuts by residual so far, gross rows apart
        for number in range(fences.shape[1]):
            fence = fences[g, number]
            if fence[2, 0] == 0.0:
                continue
            by_x = fence[0, q - 1] == fence[1, q - 1] == 0.0
            dgemv(PLAIN, m, q, 1.0, columns[g], m, fence[3], 1, 0.0, projection, 1)
            n = t1 = t2 = t3 = t4 = bend = reach = 1e-30  # over the rest
            group = agree = all_r = all_tr = 1e-30  # over the cut
            count = g2 = gr = gtr = gttr = grr = 1e-30  # over its rows near the cutoff or within
            for i in range(m):
                t, r, reach = projection[i], residual[g, i], max(reach, leverage[g, i])
                if kept[g, i]:
                    n, t1, t2, t3 = n + 1.0, t1 + t, t2 + t * t, t3 + t * t * t
                    t4, bend = t4 + t * t * t * t, bend + t * t * r
                elif cut_in[g, i] == number:
                    group, all_r, all_tr = group + 1.0, all_r + r, all_tr + t * r
                    agree += abs(r) < fit[g, CUTOFF]
                    if not by_x and abs(r) < GROSS_RESIDUAL:
                        a0, a1, a2, a3 = a0 + 1.0, a1 + abs(r), a2 + r * r, a3 + abs(r) * r * r
                        signed += r
                    if abs(r) < NEAR * fit[g, CUTOFF]:
                        count, g2, gr, grr = count + 1.0, g2 + t * t, gr + r, grr + r * r
                        gtr, gttr = gtr + t * r, gttr + t * t * r
            # Honest rows cut around a dragged fit pull against the bad ones, not with them.
            shift = gr * math.copysign(1.0, all_r) / math.sqrt(count * (1.0 + count / n))
            tilt = gtr * math.copysign(1.0, all_tr) / math.sqrt(g2 * (1.0 + g2 / t2))
            spread = max(t2 - t1 * t1 / n, 1e-30)
            along = shift * abs(all_r) / math.sqrt(n) + tilt * abs(all_tr) / math.sqrt(t2)
            stands = along > 0.0 and max(shift, tilt) > FENCE_SD and g2 < CHECKABLE * spread * count
            if stands and not by_x and fades_out(a1 / a0, a2 / a0, a3 / a0, signed / a1):
                gaussian[g], fit[g, CUTOFF], fit[g, KNEE] = False, ROUGH_CUTOFF, ROUGH_KNEE
                for earlier in range(number):  # their cuts were the far end of the same tail
                    fences[g, earlier, 2, 0] *= fences[g, earlier, 1, q - 1] == 0.0
            stands &= by_x or n >= SMALL_TABLE
            if not (gaussian[g] or (by_x and fit[g, SYMMETRIC])):
                # The rest's r on t^2 - slope t - level, the part of t^2 that a line cannot fit.
                slope = (t3 - t1 * t2 / n) / spread
                level = (t2 - slope * t1) / n
                curvature = bend / max(t4 - slope * t3 - level * t2, 1e-9 * t4)
                explained = curvature * (gttr - slope * gtr - level * gr) / grr
                by_x &= fence[2, 0] > 0.0
                stands &= (
                    by_x
                    and (fence[2, 1] > 0.0 or agree < DISTINCT * group)
                    and (explained < CURVED or agree < CONNECTED * group)
                )
            fence[2, 0] = 0.0 if not stands else fence[2, 0] if fence[2, 0] > 0.0 else -1.0 - reach
