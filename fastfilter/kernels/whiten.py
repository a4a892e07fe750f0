"""A sample in the coordinates where its kept rows have mean 0 and covariance I.

Directions need no more than float32. Z is laid out like a standardised row: line 0 is 1 on kept
rows, and the last line is the residual over its sd. A dropped row is 0 in every line.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .columns import copy_rows, standardise
from .jit import kernel, subkernel
from .products import apply_form
from .state import Fits
from .triangles import times_lines
from .units import WILD_MAGNITUDE

# Beside a cell this many spreads out, float32 cannot see the other rows' slope.
FAR = 100.0


@kernel
def load_samples(
    X: NDArray, y: NDArray, sizes: NDArray, units: NDArray, out: tuple[NDArray, NDArray, NDArray]
) -> int:
    """Standardise the samples, keep the rows with no far cell, and count those not finite.

    A sample with a discrete column is marked as no longer plausibly Gaussian.
    """
    (columns, kept, plausible), invalid = out, 0
    for g in range(len(X)):
        present, near, count = columns[g, 0], kept[g], 0.0
        for _ in range(2):
            copy_rows(X[g], columns[g])
            broken, tame = standardise(y[g], units[g], columns[g]), 0.0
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
            plausible[g] &= not units[g, j].discrete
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
    apply_form(fit.beta, columns, np.intp(0), -1.0 / max(fit.facts.noise, fit.facts.floor), out)


@subkernel
def whiten(fit: Fits, columns: NDArray, kept: NDArray, root: NDArray, Z: NDArray) -> None:
    """Fill the lines of Z but the last. `root` is scratch for the whitener in float32."""
    (p, m), size = Z[:-1].shape, math.sqrt(fit.facts.rows)
    for j in range(p):
        for k in range(p):
            root[j, k] = size * fit.whitener[j, k]
        for i in range(m):
            Z[j, i] = columns[j, i] * kept[i]
    times_lines(root, Z, m)
    for i in range(m):
        Z[0, i] = np.float32(kept[i])
