"""Rows of a sample in the coordinates where the kept ones have mean 0 and covariance I.

Directions need no more than float32. Z is laid out like `columns`: line 0 is 1 on kept rows, and
the last line is the residual, in scales. A dropped row is 0 in every line, so sums need no mask.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, RIGHT, UPPER, strmm
from .columns import load
from .jit import kernel
from .moments import WEIGHT
from .units import DUMMY, FAR

# A row is stray if it has a third value in this share of the dummies. Among many dummies, the
# rarer value counts too: a cluster that is large enough becomes the rarer value.
STRAY_SHARE, MANY_DUMMIES = 0.7, 30


@kernel
def prepare(
    X: NDArray,
    y: NDArray,
    sizes: NDArray,
    units: NDArray,
    columns: NDArray,
    scratch: NDArray,
    kept: NDArray,
) -> int:
    """Standardise the samples, choose the rows to start from, and count rows that are not finite.

    Far rows sit out, and so do rows with a third value in most dummies: those could take a
    level's coefficient from the level's own rows. Both return later if they agree with the fit.
    """
    invalid = 0
    for g in range(len(X)):
        invalid += load(X[g], y[g], units[g], columns[g])
        n, far, stray, dummies, outside = sizes[g], scratch[g], kept[g], 0.0, 0
        for i in range(n):
            far[i] = 0.0
        for j in range(columns.shape[1]):
            dummies += units[g, DUMMY, j]
        for j in range(1, columns.shape[1]):
            line = columns[g, j]
            for i in range(n):
                far[i] += abs(line[i]) >= FAR
            for i in range(n if units[g, DUMMY, j] else 0):
                stray[i] += (line[i] != 0.0) & ((abs(line[i]) != 1.0) | (dummies >= MANY_DUMMIES))
        for i in range(n):
            outside += far[i] > 0.0
        most_far, most_stray = 0.0 if 2 * outside < n else np.inf, max(3.0, STRAY_SHARE * dummies)
        for i in range(n):
            kept[g, i] = columns[g, 0, i] * ((stray[i] < most_stray) & (far[i] <= most_far))
    return invalid


@kernel
def whiten(
    active: NDArray,
    columns: NDArray,
    kept: NDArray,
    totals: NDArray,
    whitener: NDArray,
    root: NDArray,
    Z: NDArray,
    leverage: NDArray,
) -> None:
    """Fill the lines of Z for x, and |z|^2. `root` is scratch for the whitener in float32."""
    p, m = len(root), Z.shape[2]
    for g in range(len(active)):
        if not active[g]:
            continue
        size = math.sqrt(totals[g, WEIGHT])
        for j in range(p):
            for k in range(p):
                root[j, k] = size * whitener[g, j, k]
            for i in range(m):
                Z[g, j, i] = columns[g, j, i] * kept[g, i]
        strmm(RIGHT, UPPER, PLAIN, PLAIN, m, p, 1.0, root, p, Z[g], m)
        for i in range(m):
            Z[g, 0, i], leverage[g, i] = kept[g, i], 0.0
        for j in range(1, p):
            for i in range(m):
                leverage[g, i] += Z[g, j, i] * Z[g, j, i]
