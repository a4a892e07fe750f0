"""Power iteration for the directions in which bad rows would show.

An iterated direction is a fixed point of v <- mean(z f), where f depends on the row's projection
t = z.v and on its residual r. All advance together, in two thin products a step, and no matrix of
moments is formed. A slanted direction has r as one more coordinate of z.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, TRANSPOSED, UPPER, dsymv, dtrmv, sgemv
from .jit import kernel, subkernel
from .products import add_dots, mix
from .units import DUMMY

# Iterated: the top eigenvector of Cov(r z), heavy tails of t, a split in two, and skew.
GRADIENT, TAILS_PULL, TAILS_AXIS, SLANT_TAILS, SLANT_SPLIT, SKEW_FIT = range(6)
# Fixed: the fitted values, the first principal axis before whitening, where large residuals pull
# the fit, where far rows pull it, and where far rows lie.
FIT, AXIS, RESIDUAL_PULL, FAR_PULL, SLANT_FAR = range(6, 11)
# The last line of T holds the weights of the r z test.
ITERATED, DIRECTIONS, NOISY = 6, 12, 11
# What an iteration seeks in t. Kurtosis less squared skewness is least for two tight groups, in any
# proportion (Pearson).
NOISY_VARIANCE, KURTOSIS, SKEW, TWO_GROUPS = range(4)
# For each iterated direction: where its part in x starts, and what it seeks.
STARTS = (RESIDUAL_PULL, FAR_PULL, AXIS, FAR_PULL, SLANT_SPLIT, FIT)
CONTRASTS = (NOISY_VARIANCE, KURTOSIS, KURTOSIS, KURTOSIS, TWO_GROUPS, SKEW)
# Far rows pull this many times harder than the tail of residuals, whose weights are near 0.
PULL_RATIO = 8.0

# Up to this many rows, some are tried as directions: all of 60, or 18 of 200. The best one
# replaces two starts.
FEW_ROWS, ROW_TRIALS = 300, 3600.0
# Powers of t and r are clipped here, in sd, so that a group outweighs one extreme row.
CLIP = np.float32(3.0)
# Residuals past this many scales make up the tail whose pull is a direction.
CORE = np.float32(1.2)
# Taken from r^2 in the r z test. Most of its mean of 1 goes, to widen the gap between eigenvalues.
SHIFT = np.float32(0.65)
# Steps from the coefficients towards the principal axis.
AXIS_STEPS = 3


@subkernel
def clip(value: np.float32, bound: np.float32) -> np.float32:
    return bound if value > bound else -bound if value < -bound else value


@subkernel
def normalise(v: NDArray, slanted: bool) -> None:
    """Give a direction unit length, no intercept, and no residual unless it is slanted."""
    v[0], v[-1], length = 0.0, v[-1] * slanted, 1e-60
    for j in range(len(v)):
        length += np.float64(v[j]) * v[j]
    for j in range(len(v)):
        v[j] /= math.sqrt(length)


@subkernel
def start_from_fit(
    gram: NDArray, whitener: NDArray, beta: NDArray, dummy: NDArray, work: NDArray, V: NDArray
) -> None:
    """The fitted values and the principal axis. Dummies are left out: they would only split."""
    p, form, image = len(gram), work[0], work[1]
    for step in range(AXIS_STEPS + 1):
        level = size = 0.0
        for j in range(1, p):
            form[j] = (image[j] if step else beta[j]) * (1.0 - dummy[j])
            level, size = level + gram[j, 0] * form[j], size + abs(form[j])
        form[0] = -level / (gram[0, 0] + 1e-300)
        dsymv(UPPER, p, 1.0 / (size * gram[0, 0] + 1e-300), gram, p, form, 1, 0.0, image, 1)
        if step in (0, AXIS_STEPS):
            for j in range(p):
                form[j] = image[j]
            dtrmv(UPPER, TRANSPOSED, PLAIN, p, whitener, p, form, 1)
            for j in range(p):
                V[AXIS if step else FIT, j] = form[j]


@subkernel
def most_telling_row(Z: NDArray, leverage: NDArray, count: float, v: NDArray, t: NDArray) -> int:
    """Moments of few rows are noise, but a cluster's own rows point at it. v and t are scratch."""
    (q, m), best, least, due = Z.shape, 0, math.inf, 0.5
    for row in range(m):
        due += Z[0, row] * ROW_TRIALS / count / count
        if due < 1.0 or not leverage[row] > 0.0:
            continue
        due -= 1.0
        for j in range(1, q - 1):
            v[j] = Z[j, row]
        sgemv(PLAIN, m, q - 2, 1.0 / math.sqrt(leverage[row]), Z[1], m, v[1:], 1, 0.0, t, 1)
        third = fourth = np.float32(0.0)
        for i in range(m):
            cube = t[i] * t[i] * t[i]
            third, fourth = third + cube, fourth + cube * t[i]
        contrast = float(fourth - third * third / count)  # as in TWO_GROUPS
        if 0.0 < contrast < least:
            best, least = row, contrast
    return best


@subkernel
def newton_terms(contrast: int, t: NDArray, noisy: NDArray, count: float) -> np.float32:
    """Replace each t by the contrast's slope f, and return the sum of f'.

    Gaussian rows give sum(z f) = sum(f') v. Without that term, steps are Newton's.
    """
    skew = total = zero = np.float32(0.0)
    if contrast == NOISY_VARIANCE:
        for i in range(len(t)):
            t[i] *= noisy[i] - SHIFT
        return zero
    for i in range(len(t) if contrast == TWO_GROUPS else 0):
        u = clip(t[i], CLIP)
        skew += u * u * u
    square, cube = np.float32((contrast == SKEW) - 1.5 * skew / count), np.float32(contrast != SKEW)
    for i in range(len(t)):
        u = clip(t[i], CLIP)
        total += u * (square + square + np.float32(3.0) * cube * u) if u == t[i] else zero
        t[i] = u * u * (square + cube * u)
    return total


@kernel
def find_directions(
    active: NDArray,
    all_Z: NDArray,
    all_leverage: NDArray,
    gram: NDArray,
    whitener: NDArray,
    beta: NDArray,
    units: NDArray,
    steps: int,
    work: NDArray,
    all_V: NDArray,
    all_T: NDArray,
) -> None:
    """Leave unit directions of whitened space in V, and the rows' projections in T."""
    _, q, m = all_Z.shape
    d = np.float32(q - 2)
    for g in range(len(active)):
        if not active[g]:
            continue
        Z, V, T, leverage = all_Z[g], all_V[g], all_T[g], all_leverage[g]
        r, count = Z[q - 1], gram[g, 0, 0]
        # Whitened rows sum to 0, so these weights need no centring, except in a product.
        for i in range(m):
            T[NOISY, i] = clip(r[i] * r[i], CLIP * CLIP)
            T[RESIDUAL_PULL, i] = clip(r[i] - clip(r[i], CORE), CLIP)
        for i in range(m):
            far = clip(leverage[i], CLIP * (d + np.float32(1.0))) - d
            T[SLANT_FAR, i], T[FAR_PULL, i] = far + T[NOISY, i], far * clip(r[i], CLIP)
        for k in range(DIRECTIONS):
            for j in range(q):
                V[k, j] = 0.0
        add_dots(T[RESIDUAL_PULL:], Z, m, np.float64(1.0), np.bool_(False), V[RESIDUAL_PULL:NOISY])
        start_from_fit(gram[g], whitener[g], beta[g], units[g, DUMMY], work, V)
        row = most_telling_row(Z, leverage, count, V[0], T[0]) if count <= FEW_ROWS else -1
        for k in range(ITERATED):
            v, from_row = V[k], row >= 0 and k in (TAILS_AXIS, SKEW_FIT)
            for j in range(q):
                v[j] = Z[j, row] if from_row else V[STARTS[k], j]
        v = V[SLANT_TAILS]  # starts halfway between the two pulls and the residual itself
        for j in range(q):
            v[j] += PULL_RATIO * V[RESIDUAL_PULL, j]
        normalise(v, np.bool_(False))
        v[-1] = V[SLANT_SPLIT, -1] = 1.0

        for step in range(steps + 1):
            lines = ITERATED if step < steps else DIRECTIONS
            for k in range(lines):
                normalise(V[k], k in (SLANT_TAILS, SLANT_SPLIT, SLANT_FAR))
            mix(V, Z, lines, T)
            if step == steps:
                break
            for k in range(ITERATED):
                slopes = newton_terms(CONTRASTS[k], T[k], T[NOISY], count)
                for j in range(q):
                    V[k, j] *= -slopes
            add_dots(T, Z, m, np.float64(1.0), np.bool_(False), V[:ITERATED])
