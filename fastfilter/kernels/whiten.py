"""A sample in the coordinates where its kept rows have mean 0 and covariance I.

Directions need no more than float32. Z is laid out like a standardised row: line 0 is 1 on kept
rows, and the last line is the residual over its sd. A dropped row is 0 in every line.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, RIGHT, UPPER, dgemv, strmm
from .columns import load
from .jit import kernel, subkernel
from .state import Fits
from .units import WILD_MAGNITUDE

# Beside a cell this many spreads out, float32 cannot see the other rows' slope.
FAR = 100.0


@kernel
def load_samples(
    X: NDArray, y: NDArray, sizes: NDArray, units: NDArray, columns: NDArray, kept: NDArray
) -> int:
    """Standardise the samples, keep the rows with no far cell, and count those not finite."""
    invalid = 0
    for g in range(len(X)):
        present, near, count = columns[g, 0], kept[g], 0.0
        for _ in range(2):
            broken, tame = load(X[g], y[g], units[g], columns[g]), 0.0
            for i in range(sizes[g]):
                tame += present[i]
            if 2 * tame >= sizes[g]:
                break
            for j in range(1, columns.shape[1]):  # most rows cannot be wild: the spreads are dust
                units[g, j].inverse_wild = 1.0 / WILD_MAGNITUDE
        invalid += broken
        for i in range(len(present)):
            near[i] = present[i] = present[i] * (i < sizes[g])
        for j in range(1, columns.shape[1]):
            for i in range(len(near)):
                near[i] = near[i] if abs(columns[g, j, i]) < FAR else 0.0
        for i in range(len(near)):
            count += near[i]
        for i in range(len(near) if 2 * count < sizes[g] else 0):  # far is the rule here
            near[i] = present[i]
    return invalid


@subkernel
def residuals(fit: Fits, columns: NDArray, out: NDArray) -> None:
    """Of every row of a sample, over their sd."""
    (q, m), scale = columns.shape, max(fit.facts.noise, fit.facts.floor)
    dgemv(PLAIN, m, q, -1.0 / scale, columns, m, fit.beta, 1, 0.0, out, 1)


@subkernel
def whiten(fit: Fits, columns: NDArray, kept: NDArray, root: NDArray, Z: NDArray) -> None:
    """Fill the lines of Z but the last. `root` is scratch for the whitener in float32."""
    (p, m), size = Z[:-1].shape, math.sqrt(fit.facts.rows)
    for j in range(p):
        for k in range(p):
            root[j, k] = size * fit.whitener[j, k]
        for i in range(m):
            Z[j, i] = columns[j, i] * kept[i]
    strmm(RIGHT, UPPER, PLAIN, PLAIN, m, p, 1.0, root, p, Z, m)
    for i in range(m):
        Z[0, i] = np.float32(kept[i])
