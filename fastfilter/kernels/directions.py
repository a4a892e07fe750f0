"""Power iteration for the directions in which bad rows would show.

Every direction is a fixed point of v <- mean(z f), where f depends on the row's projection
t = z.v and on its residual r. All advance together, in two thin matrix products a step, and no
matrix of moments is formed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, TRANSPOSED, sgemm
from .jit import kernel, subkernel
from .whiten import LEVERAGE, RESIDUAL

# Iterated: the top eigenvector of Cov(r z), then the largest fourth and third moments of t, each
# from several starts. Fixed: where large residuals and far rows pull the fit, the first principal
# axis before whitening, and the fitted values.
GRADIENT, TAILS_PULL, TAILS_AXIS, TAILS_FIT, SKEW_FAR, SKEW_NOISY = range(6)
RESIDUAL_PULL, FAR_PULL, AXIS, FIT = range(6, 10)
ITERATED, DIRECTIONS = 6, 10

# Up to this many rows, some are tried as directions: all of 60, or 18 of 200. The best one also
# starts the iteration in the line that is lent for the trials.
FEW_ROWS, ROW_TRIALS, ROW = 300, 3600.0, TAILS_FIT
# Powers of t and r are clipped here, in sd, so that a group outweighs one extreme row.
CLIP = np.float32(3.0)
# Residuals past this many scales make up the tail whose pull is a direction.
CORE = np.float32(1.2)
# Keeps the operator of the r z test positive, so that power iteration finds its top end.
SHIFT = np.float32(0.3)


@subkernel
def project(Z: NDArray, V: NDArray, count: int, T: NDArray) -> None:
    """Give the first `count` directions unit length and no intercept, and set T = V Z."""
    p, m = Z.shape
    for k in range(count):
        V[k, 0], length = 0.0, 1e-60
        for j in range(p):
            length += float(V[k, j]) ** 2
        unit = 1.0 / math.sqrt(length)
        for j in range(p):
            V[k, j] *= unit
    sgemm(PLAIN, PLAIN, m, count, p, 1.0, Z, m, V, p, 0.0, T, m)


@kernel
def find_directions(
    active: NDArray,
    all_Z: NDArray,
    lines: NDArray,
    columns: NDArray,
    rows: NDArray,
    steps: int,
    all_V: NDArray,
    all_T: NDArray,
) -> None:
    """Fill V with unit directions in whitened space, and T with the rows' projections."""
    p, m = all_Z.shape[1], all_Z.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        Z, V, T = all_Z[g], all_V[g], all_T[g]
        kept, r, leverage = Z[0], lines[g, RESIDUAL], lines[g, LEVERAGE]
        cap = np.float32(3 * p)
        count = far = noisy = np.float32(0.0)
        for i in range(m):
            count += kept[i]
            far += min(leverage[i], cap)
            noisy += min(r[i] * r[i], CLIP * CLIP)
        far, noisy = far / count, noisy / count

        # The first principal axis of the standardised columns, iterated from the fitted values.
        axis, weights = T[AXIS], V[AXIS]
        for i in range(m):
            T[FIT, i] = axis[i] = rows[g, i, p]
        for _ in range(steps):
            mean = np.float32(0.0)
            for i in range(m):
                mean += axis[i] * kept[i] / count
            for i in range(m):
                axis[i] = (axis[i] - mean) * kept[i]
            sgemm(TRANSPOSED, PLAIN, p, 1, m, 1.0, columns[g], m, axis, m, 0.0, weights, p)
            project(columns[g], V[AXIS:], 1, T[AXIS:])

        for i in range(m):
            clipped = max(min(r[i], CLIP), -CLIP)
            T[SKEW_FAR, i] = min(leverage[i], cap) - far
            T[SKEW_NOISY, i] = clipped * clipped - noisy
        for i in range(m):
            T[RESIDUAL_PULL, i] = max(min(r[i] - max(min(r[i], CORE), -CORE), CLIP), -CLIP)
        for i in range(m):
            T[FAR_PULL, i] = T[SKEW_FAR, i] * max(min(r[i], CLIP), -CLIP)
        starts = DIRECTIONS - SKEW_FAR
        sgemm(
            TRANSPOSED,
            PLAIN,
            p,
            starts,
            m,
            1.0 / count,
            Z,
            m,
            T[SKEW_FAR],
            m,
            0.0,
            V[SKEW_FAR],
            p,
        )
        for j in range(p):
            V[GRADIENT, j], V[TAILS_PULL, j] = V[RESIDUAL_PULL, j], V[FAR_PULL, j]
            V[TAILS_AXIS, j], V[TAILS_FIT, j] = V[AXIS, j], V[FIT, j]

        if count <= FEW_ROWS:  # moments are noise here, but a cluster's own rows point at it
            least, due = np.float32(np.inf), 0.5
            for row in range(m):
                due += kept[row] * ROW_TRIALS / count / count
                if due < 1.0 or not kept[row]:
                    continue
                due -= 1.0
                for j in range(p):
                    V[ROW, j] = Z[j, row]
                project(Z, V[ROW:], 1, T[ROW:])
                t, third, fourth = T[ROW], np.float32(0.0), np.float32(0.0)
                for i in range(m):
                    third, fourth = third + t[i] * t[i] * t[i], fourth + t[i] * t[i] * t[i] * t[i]
                # Kurtosis less squared skewness is least for two tight groups (Pearson).
                if 0.0 < fourth - third * third / count < least:
                    least = fourth - third * third / count
                    for j in range(p):
                        V[SKEW_FAR, j] = V[ROW, j]
            for j in range(p):
                V[ROW, j] = V[SKEW_FAR, j]

        for _ in range(steps):
            project(Z, V, ITERATED, T)
            t = T[GRADIENT]
            for i in range(m):
                t[i] *= min(r[i] * r[i], CLIP * CLIP) - noisy + SHIFT
            for j in range(p):
                V[GRADIENT, j] = 0.0
            for k in range(TAILS_PULL, ITERATED):
                t, slope, cubic = T[k], np.float32(0.0), k < SKEW_FAR
                for i in range(m):
                    u = max(min(t[i], CLIP), -CLIP)
                    lower = u * u if cubic else u
                    slope += lower if abs(t[i]) < CLIP else np.float32(0.0)
                    t[i] = lower * u
                # Gaussian rows give mean(z f) = mean(f') v. Without that term, steps are Newton's.
                for j in range(p):
                    V[k, j] *= -(3.0 if cubic else 2.0) * slope / count
            sgemm(TRANSPOSED, PLAIN, p, ITERATED, m, 1.0 / count, Z, m, T, m, 1.0, V, p)
        project(Z, V, DIRECTIONS, T)
