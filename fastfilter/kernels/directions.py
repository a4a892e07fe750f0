"""Power iteration for the directions in which bad rows would show.

Every direction is a fixed point of v <- mean(z f), where f depends on the row's projection
t = z.v and on its residual r. All advance together, in two thin products a step, and no
matrix of moments is formed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, TRANSPOSED, sgemm, sgemv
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
# Taken from r^2 in the r z test. Most of its mean of 1 goes, to widen the gap between eigenvalues.
SHIFT = np.float32(0.65)
# Below this many columns, matrix-vector products on tiles that stay in cache beat one thin
# matrix product, which spends its time packing.
WIDE, TILE_CELLS = 200, 40_000


@subkernel
def multiply(Z: NDArray, V: NDArray, T: NDArray, first: int, last: int, gather: bool) -> None:
    """For the lines from `first` to before `last`: T = V Z, or V += T Z' if `gather`."""
    p, m = Z.shape
    if p > WIDE and last - first > 1:
        if gather:
            sgemm(TRANSPOSED, PLAIN, p, last - first, m, 1.0, Z, m, T[first], m, 1.0, V[first], p)
        else:
            sgemm(PLAIN, PLAIN, m, last - first, p, 1.0, Z, m, V[first], p, 0.0, T[first], m)
        return
    tile = m if p > WIDE else TILE_CELLS // p
    for start in range(0, m, tile):
        size, part = min(tile, m - start), Z[0, start:]
        for k in range(first, last):
            if gather:
                sgemv(TRANSPOSED, size, p, 1.0, part, m, T[k, start:], 1, 1.0, V[k], 1)
            else:
                sgemv(PLAIN, size, p, 1.0, part, m, V[k], 1, 0.0, T[k, start:], 1)


@subkernel
def project(Z: NDArray, V: NDArray, T: NDArray, first: int, last: int) -> None:
    """Give these directions unit length and no intercept, and set T = V Z."""
    for k in range(first, last):
        V[k, 0], length = 0.0, 1e-60
        for j in range(len(Z)):
            length += np.float64(V[k, j]) * V[k, j]
        unit = 1.0 / math.sqrt(length)
        for j in range(len(Z)):
            V[k, j] *= unit
    multiply(Z, V, T, first, last, np.bool_(False))


@subkernel
def clip(value: np.float32, bound: np.float32) -> np.float32:
    return bound if value > bound else -bound if value < -bound else value


@kernel
def start_directions(
    active: NDArray,
    all_Z: NDArray,
    lines: NDArray,
    columns: NDArray,
    rows: NDArray,
    steps: int,
    all_V: NDArray,
    all_T: NDArray,
) -> None:
    """Fill V with the fixed directions, and with a start for each iterated one."""
    p, m, gather = all_Z.shape[1], all_Z.shape[2], np.bool_(True)
    for g in range(len(active)):
        if not active[g]:
            continue
        Z, V, T = all_Z[g], all_V[g], all_T[g]
        kept, r, leverage = Z[0], lines[g, RESIDUAL], lines[g, LEVERAGE]
        # The first principal axis of the standardised columns, iterated from the fitted values.
        axis = T[AXIS]
        for i in range(m):
            T[FIT, i] = axis[i] = rows[g, i, p]
        count = np.float32(0.0)
        for _ in range(steps):
            count = total = np.float32(0.0)
            for i in range(m):
                count, total = count + kept[i], total + axis[i] * kept[i]
            for i in range(m):
                axis[i] = (axis[i] - total / count) * kept[i]
            for j in range(p):
                V[AXIS, j] = 0.0
            multiply(columns[g], V, T, np.intp(AXIS), np.intp(AXIS + 1), gather)
            project(columns[g], V, T, np.intp(AXIS), np.intp(AXIS + 1))

        # Whitened rows sum to 0, so these weights need no centring, except in a product.
        for i in range(m):
            T[SKEW_FAR, i] = clip(leverage[i], np.float32(3 * p)) - np.float32(p - 1)
        for i in range(m):
            T[FAR_PULL, i] = T[SKEW_FAR, i] * clip(r[i], CLIP)
        for i in range(m):
            T[SKEW_NOISY, i] = clip(r[i] * r[i], CLIP * CLIP)
            T[RESIDUAL_PULL, i] = clip(r[i] - clip(r[i], CORE), CLIP)
        for k in range(DIRECTIONS):
            for j in range(p):
                V[k, j] = 0.0
        multiply(Z, V, T, np.intp(SKEW_FAR), np.intp(DIRECTIONS), gather)
        for j in range(p):
            V[GRADIENT, j], V[TAILS_PULL, j] = V[RESIDUAL_PULL, j], V[FAR_PULL, j]
            V[TAILS_AXIS, j], V[TAILS_FIT, j] = V[AXIS, j], V[FIT, j]

        if count > FEW_ROWS:
            continue
        # Moments of few rows are noise, but a cluster's own rows point at it.
        least, due = np.float32(np.inf), 0.5
        for row in range(m):
            due += kept[row] * ROW_TRIALS / count / count
            if due < 1.0 or not kept[row]:
                continue
            due -= 1.0
            for j in range(p):
                V[ROW, j] = Z[j, row]
            project(Z, V, T, np.intp(ROW), np.intp(ROW + 1))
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


@kernel
def power_iterate(
    active: NDArray, all_Z: NDArray, lines: NDArray, steps: int, all_V: NDArray, all_T: NDArray
) -> None:
    """Leave unit directions of whitened space in V, and the rows' projections in T."""
    p, m, zero = all_Z.shape[1], all_Z.shape[2], np.float32(0.0)
    for g in range(len(active)):
        if not active[g]:
            continue
        Z, V, T, r = all_Z[g], all_V[g], all_T[g], lines[g, RESIDUAL]
        for step in range(steps + 1):
            project(Z, V, T, np.intp(0), ITERATED if step < steps else DIRECTIONS)
            if step == steps:
                break
            for k in range(ITERATED):
                t, slope = T[k], zero
                for i in range(m):
                    u = clip(t[i], CLIP)
                    lower = u * u if k < SKEW_FAR else u
                    slope += lower if u == t[i] else zero
                    t[i] = (
                        t[i] * (clip(r[i] * r[i], CLIP * CLIP) - SHIFT)
                        if k == GRADIENT
                        else lower * u
                    )
                # Gaussian rows give sum(z f) = sum(f') v. Without that term, steps are Newton's.
                power = 0.0 if k == GRADIENT else 3.0 if k < SKEW_FAR else 2.0
                for j in range(p):
                    V[k, j] *= -power * slope
            multiply(Z, V, T, np.intp(0), np.intp(ITERATED), np.bool_(True))
