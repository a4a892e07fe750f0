"""Rows of a sample in the coordinates where the kept ones have mean 0 and covariance I.

Directions need no more than float32, and run along columns: `Z[g, j]` is one coordinate of every
row. Line 0 of Z is 1 on kept rows. A dropped row is 0 in every line, so sums need no mask.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, RIGHT, UPPER, strmm
from .jit import kernel
from .moments import WEIGHT
from .units import DUMMY, standardise

# One value for each row, in `lines[g]`.
RESIDUAL, LEVERAGE, EXTREME = range(3)
LINES = 3
# Rows with a cell this many spreads out sit out the search. A few of them would hold a
# coefficient wherever they liked.
FAR = 100.0
# A row is stray if it has a third value in this share of the dummies. Among many dummies, the
# rarer value counts too: a cluster that is large enough becomes the rarer value.
STRAY_SHARE, MANY_DUMMIES = 0.7, 30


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
    """Standardise the sample, by row and by column, and choose the rows to start from.

    Far rows sit out, and so do rows with a third value in most dummies: those could take a
    level's coefficient from the level's own rows. Both return later if they agree with the fit.
    """
    for g in range(len(X)):
        standardise(X[g], y[g], units[g], rows[g], kept[g])
        m, p = X.shape[1], X.shape[2] + 1
        extreme, stray, near, dummies = lines[g, EXTREME], lines[g, LEVERAGE], 0, 0
        for i in range(m):
            extreme[i] = stray[i] = 0.0
        for j in range(p):
            dummies += units[g, DUMMY, j] > 0.0
        for start in range(0, m, 16):  # a cache line of each column at a time
            for j in range(p):
                column, source = columns[g, j, start:], rows[g, start:]
                for i in range(min(16, m - start)):
                    column[i] = source[i, j]
        for j in range(1, p):
            for i in range(m):
                extreme[i] = max(extreme[i], abs(columns[g, j, i]))
            if units[g, DUMMY, j]:
                for i in range(m):
                    size = abs(columns[g, j, i])
                    stray[i] += (size != 0.0) & ((size != 1.0) | (dummies >= MANY_DUMMIES))
        for i in range(sizes[g]):
            near += max(extreme[i], abs(rows[g, i, p])) < FAR
        reach = FAR if 2 * near > sizes[g] else np.inf
        for i in range(m):
            usable = (
                (i < sizes[g]) & (kept[g, i] == 0.0) & (stray[i] < max(3.0, STRAY_SHARE * dummies))
            )
            kept[g, i] = usable & (max(extreme[i], abs(rows[g, i, p])) < reach)


@kernel
def whiten(
    active: NDArray,
    columns: NDArray,
    kept: NDArray,
    totals: NDArray,
    whitener: NDArray,
    root: NDArray,
    Z: NDArray,
    lines: NDArray,
) -> None:
    """Fill Z and |z|^2. `root` gets the matrix that gave Z."""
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
        for i in range(m):
            Z[g, 0, i] = kept[g, i]
            lines[g, LEVERAGE, i] = 0.0
        leverage = lines[g, LEVERAGE]
        for j in range(1, p):
            line = Z[g, j]
            for i in range(m):
                leverage[i] += line[i] * line[i]
