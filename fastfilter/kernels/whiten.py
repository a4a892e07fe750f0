"""Rows of a sample in the coordinates where the kept ones have mean 0 and covariance I.

Directions need no more than float32, and run along columns: `Z[g, j]` is one coordinate of every
row. Line 0 of Z is 1 on kept rows. A dropped row is 0 in every line, so sums need no mask.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, RIGHT, TRANSPOSED, UPPER, dgemv, strmm
from .jit import kernel
from .moments import SCALE, WEIGHT
from .units import FAR, standardise

# One value for each row, in `lines[g]`.
RESIDUAL, LEVERAGE, EXTREME = range(3)
LINES = 3


@kernel
def prepare(
    X: NDArray,
    y: NDArray,
    sizes: NDArray,
    units: NDArray,
    rows: NDArray,
    columns: NDArray,
    lines: NDArray,
    kept: NDArray,
) -> None:
    """Standardise the sample, by row and by column, and choose the rows to start from."""
    for g in range(len(X)):
        standardise(X[g], y[g], units[g], rows[g], kept[g])
        m, p = X.shape[1], X.shape[2] + 1
        extreme, near = lines[g, EXTREME], 0
        for i in range(m):
            extreme[i] = 0.0
        for start in range(0, m, 16):  # a cache line of each column at a time
            for j in range(p):
                column, source = columns[g, j, start:], rows[g, start:]
                for i in range(min(16, m - start)):
                    column[i] = source[i, j]
        for j in range(1, p):
            for i in range(m):
                extreme[i] = max(extreme[i], abs(columns[g, j, i]))
        for i in range(sizes[g]):
            near += max(extreme[i], abs(rows[g, i, p])) < FAR
        reach = FAR if 2 * near > sizes[g] else np.inf
        for i in range(m):
            usable = (i < sizes[g]) & (kept[g, i] == 0.0)
            kept[g, i] = usable & (max(extreme[i], abs(rows[g, i, p])) < reach)


@kernel
def whiten(
    active: NDArray,
    rows: NDArray,
    columns: NDArray,
    kept: NDArray,
    totals: NDArray,
    whitener: NDArray,
    beta: NDArray,
    fit: NDArray,
    root: NDArray,
    Z: NDArray,
    lines: NDArray,
    residual: NDArray,
) -> None:
    """Fill Z, the residual in scales, and |z|^2. `root` gets the matrix that gave Z."""
    p, m = Z.shape[1], Z.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        size = math.sqrt(totals[g, WEIGHT])
        for j in range(p):
            for k in range(p):
                root[g, j, k] = size * whitener[g, j, k]
            for i in range(m):
                Z[g, j, i] = columns[g, j, i] * kept[g, i]
        strmm(RIGHT, UPPER, PLAIN, PLAIN, m, p, 1.0, root[g], p, Z[g], m)
        unit = 1.0 / fit[g, SCALE]
        dgemv(TRANSPOSED, p + 1, m, -unit, rows[g], p + 1, beta[g], 1, 0.0, residual, 1)
        for i in range(m):
            Z[g, 0, i] = kept[g, i]
            lines[g, RESIDUAL, i] = residual[i] * kept[g, i]
            lines[g, LEVERAGE, i] = 0.0
        leverage = lines[g, LEVERAGE]
        for j in range(1, p):
            line = Z[g, j]
            for i in range(m):
                leverage[i] += line[i] * line[i]
