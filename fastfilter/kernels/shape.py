"""Whether a table looks Gaussian enough to be held to the strict tests."""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, dgemv
from .jit import kernel, subkernel
from .moments import CUTOFF, KNEE, ROWS, SCALE, SYMMETRIC, TERMS

# Gaussian columns with what is left of a subtle attack stay below this root mean square skewness
# (beyond sampling noise). The public tables that we tried are all above it.
SKEW_LIMIT = 0.35
# One column's squared skewness counts up to this, so that a few columns do not decide.
SKEW_CAP = 0.5
# A table is not Gaussian unless this share of its columns has more than two values.
CONTINUOUS_SHARE = 0.7
# Noise is lopsided past this squared skewness. Cutting a natural tail hides most of its skew,
# so the limit is lower after a cut.
NOISE_SKEW, NOISE_SKEW_AFTER_CUT = 0.3, 0.1
# Noise fans out past this squared correlation of its size with the fitted value.
FAN_LIMIT = 0.025
# A row agrees with the fit within this many scales. Gaussian noise passes it once in 2,000 rows,
# which costs 0.7% of least squares' efficiency.
TAME_CUTOFF = 3.5
# A scale from few spare rows is itself uncertain, so the cutoff grows by this over their number.
FEW_SPARE = 2.0
# Rough tables have honest tails, which cost less capped than cut. Past Huber's usual knee a row's
# influence stops growing, and it is dropped only past a wider cutoff.
ROUGH_KNEE, ROUGH_CUTOFF = 1.345, 5.0
# Where the noise itself looks fine, or y is a rating, a knee that is 98% efficient.
MILD_KNEE = 1.75


@subkernel
def squared_skew(values: NDArray, kept: NDArray) -> float:
    """Squared skewness, or -1 for two values, which say nothing about the shape of a table."""
    n = s1 = s2 = s3 = s4 = 1e-30
    for i in range(len(kept)):
        x = values[i] * kept[i]
        n, s1, s2, s3, s4 = n + kept[i], s1 + x, s2 + x * x, s3 + x * x * x, s4 + x * x * x * x
    mean, s2, s3, s4 = s1 / n, s2 / n, s3 / n, s4 / n
    square = mean * mean
    variance = s2 - square
    third = s3 - mean * (3.0 * s2 - 2.0 * square)
    fourth = s4 - 4.0 * mean * s3 + square * (6.0 * s2 - 3.0 * square)
    skew = third * third / (variance * variance * variance)
    # Pearson's bound on the kurtosis is tight for two values only.
    return skew if fourth > 1.01 * (skew + 1.0) * variance * variance else -1.0


@kernel
def look_gaussian(
    active: NDArray,
    columns: NDArray,
    kept: NDArray,
    beta: NDArray,
    fit: NDArray,
    grain: NDArray,
    noise_skew: float,
    all_residuals: NDArray,
    Z: NDArray,
    gaussian: NDArray,
) -> None:
    """Whether the kept rows have symmetric columns and even, symmetric noise.

    Also writes their residuals, in scales, to `all_residuals` and Z, and the cutoff and knee that
    suit them to `fit`.
    """
    p, m = columns.shape[1] - 1, columns.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        unit, n = 1.0 / fit[g, SCALE], fit[g, ROWS]
        residual = all_residuals[g]
        dgemv(PLAIN, m, p + 1, -unit, columns[g], m, beta[g], 1, 0.0, residual, 1)
        f1 = f2 = a1 = a2 = fa = 1e-30
        for i in range(m):
            Z[g, p, i] = r = residual[i] * kept[g, i]
            fitted, size = columns[g, p, i] * unit * kept[g, i] - r, abs(r)
            f1, f2, fa = f1 + fitted, f2 + fitted * fitted, fa + fitted * size
            a1, a2 = a1 + size, a2 + size * size
        fan = (fa - f1 * a1 / n) * (fa - f1 * a1 / n) / ((f2 - f1 * f1 / n) * (a2 - a1 * a1 / n))
        excess = voters = 0.0
        for j in range(1, p):
            skew = squared_skew(columns[g, j], kept[g])
            if skew >= 0.0:
                excess += min(skew - 6.0 / n, SKEW_CAP) - SKEW_LIMIT * SKEW_LIMIT
                voters += 1.0
        # A sample skewness has variance 6/n, and a sample correlation 1/n.
        rough = excess > 2.5 * math.sqrt(2.0 * voters) * 6.0 / n
        lopsided = squared_skew(residual, kept[g]) > noise_skew + 6.0 * 6.0 / n
        uneven = lopsided or fan > FAN_LIMIT + 9.0 / n
        tame = not (rough or uneven or grain[g])
        fit[g, SYMMETRIC] = not rough and voters >= CONTINUOUS_SHARE * (p - 1)
        gaussian[g] = tame and fit[g, SYMMETRIC] > 0.0
        cutoff = TAME_CUTOFF * (1.0 + FEW_SPARE / max(n - fit[g, TERMS], 1.0))
        fit[g, CUTOFF] = cutoff if tame else ROUGH_CUTOFF
        fit[g, KNEE] = np.inf if tame else ROUGH_KNEE if uneven and not grain[g] else MILD_KNEE
