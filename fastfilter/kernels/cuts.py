"""Making a cut, and the checks that decide whether it stands."""

import math

from numpy.typing import NDArray

from .jit import kernel
from .moments import SCALE, WEIGHT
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

# Gaussian columns with what is left of a subtle attack stay below this root mean square skewness
# (beyond sampling noise). The public tables that we tried are all above it.
SKEW_LIMIT = 0.35
# A fence stays up if the rows that only it stops would pull the fit by this many sd.
FENCE_SD = 2.0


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

    Scores that are not a product of linear forms get a negative bound, which no row is held to.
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
    """Whether the kept rows' columns are about symmetric. Two-valued columns have no say."""
    p, m = columns.shape[1], columns.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        excess, voters = 0.0, 0
        for j in range(1, p):
            s0 = s1 = s2 = s3 = s4 = 1e-30
            for i in range(m):
                x = columns[g, j, i] * kept[g, i]
                s0, s1, s2 = s0 + kept[g, i], s1 + x, s2 + x * x
                s3, s4 = s3 + x * x * x, s4 + x * x * x * x
            mean, s2, s3, s4 = s1 / s0, s2 / s0, s3 / s0, s4 / s0
            variance = max(s2 - mean * mean, 1e-30)
            skew = (s3 - 3.0 * mean * s2 + 2.0 * mean**3) ** 2 / variance**3
            kurtosis = (s4 - 4.0 * mean * s3 + 6.0 * mean**2 * s2 - 3.0 * mean**4) / variance**2
            if kurtosis > 1.01 * (skew + 1.0):  # Pearson's bound is tight for two values only
                excess += skew - 6.0 / s0
                voters += 1
        verdict[g] = excess < SKEW_LIMIT**2 * voters


@kernel
def review_fences(
    gaussian: NDArray,
    rows: NDArray,
    cut_in: NDArray,
    totals: NDArray,
    beta: NDArray,
    fit: NDArray,
    cutoff: float,
    fences: NDArray,
) -> None:
    """Take down each fence unless the rows behind it that agree with the fit would pull it."""
    m, q = rows.shape[1], rows.shape[2]
    for g in range(len(rows)):
        n, unit = totals[g, WEIGHT], 1.0 / fit[g, SCALE]
        for number in range(fences.shape[1]):
            fence = fences[g, number]
            if not gaussian[g]:
                fence[2, 0] = 0.0
            if fence[2, 0] <= 0.0:
                continue
            count = sr = stt = str_ = rest = 1e-30
            for i in range(m):
                t = r = 0.0
                for j in range(q):
                    t += fence[3, j] * rows[g, i, j]
                    r -= unit * beta[g, j] * rows[g, i, j]
                rest += t * t * (cut_in[g, i] < 0)
                if cut_in[g, i] == number and abs(r) < cutoff:
                    count, sr, stt, str_ = (
                        count + 1.0,
                        sr + r,
                        stt + t * t,
                        str_ + t * r,
                    )
            shift = abs(sr) / math.sqrt(count * (1.0 + count / n))
            tilt = abs(str_) / math.sqrt(stt * (1.0 + stt / rest))
            if max(shift, tilt) < FENCE_SD:
                fence[2, 0] = 0.0
