"""A sample in the coordinates where its kept rows have mean 0 and covariance I.

Directions need no more than float32. Z is laid out like a standardised row: line 0 is 1 on kept
rows, and the last line is the residual over its sd. A dropped row is 0 in every line.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .columns import copy_rows, standardise
from .jit import kernel, subkernel
from .products import apply_form
from .state import Drawn, Fits, Progress, one_fit
from .triangles import times_lines
from .units import WILD_MAGNITUDE

# Beside a cell this many spreads out, float32 cannot see the other rows' slope.
FAR = 100.0
# Tests of shape have no power on fewer rows, so such tables always go to the judge.
LEAST_ROWS = 150


@kernel
def load_samples(drawn: Drawn, units: NDArray, share: float, out: Any, state: Progress) -> int:
    """Standardise the samples, and count those that are not finite.

    A filter starts on the rows with no far cell. It may drop this `share`, and half the spare rows.
    """
    (X, y, numbers, sizes), (columns, plausible), invalid = drawn, out, 0
    for g in range(len(X)):
        present, near, count, q = columns[g, 0], state.kept[g], 0.0, columns.shape[1]
        for _ in range(2):
            copy_rows(X[g], numbers, columns[g])
            for i in range(len(numbers)):
                columns[g, q - 1, i] = y[g, np.uintp(numbers[i])]
            broken, tame = standardise(len(numbers), units[g], columns[g]), 0.0
            for i in range(sizes[g]):
                tame += present[i]
            if 2 * tame >= sizes[g]:
                break
            for j in range(1, q):  # most rows cannot be wild: the spreads are dust
                units[g, j].inverse_wild = 1.0 / WILD_MAGNITUDE
        invalid += broken
        plausible[g], state.active[g], state.passed[g] = sizes[g] >= LEAST_ROWS, True, False
        state.room[g] = min((sizes[g] - q + 2) // 2, int(share * sizes[g]) + 1)
        for i in range(len(present)):
            near[i] = present[i] = present[i] * (i < sizes[g])
            state.cut_in[g, i] = -1
        for j in range(1, q):
            plausible[g] &= not units[g, j].discrete
            for i in range(len(near)):
                near[i] *= 1.0 if abs(columns[g, j, i]) < FAR else 0.0
        for i in range(len(near)):
            count += near[i]
        for i in range(len(near) if 2 * count < sizes[g] else 0):  # far is the rule here
            near[i] = present[i]
    return invalid


@subkernel
def residuals(fit: Fits, columns: NDArray, out: NDArray) -> None:
    """Of every row of a sample, over their sd."""
    apply_form(fit.beta, columns, np.intp(0), -1.0 / max(fit.facts.noise, fit.facts.floor), out)


@kernel
def whiten_rows(active: NDArray, fits: Fits, rows: Any, span: tuple[int, int], out: Any) -> None:
    """Fill this span of Z, and of the squared distances. `root` is scratch for the whitener."""
    (columns, kept), (every, distances, root, line), (start, stop) = rows, out, span
    p, m = len(root), stop - start
    for g in range(len(active)):
        if not active[g]:
            continue
        fit, Z, own, squares = one_fit(fits, g), every[g], kept[g, start:], distances[g, start:]
        size, noise = math.sqrt(fit.facts.rows), max(fit.facts.noise, fit.facts.floor)
        for j in range(p):
            for k in range(p):
                root[j, k] = size * fit.whitener[j, k]
            given, z = columns[g, j, start:], Z[j, start:]
            for i in range(m):
                z[i] = given[i] * own[i]
        times_lines(root, Z, start, m)
        first, last, r = Z[0, start:], Z[p, start:], line[start:stop]
        apply_form(fit.beta, columns[g], start, -1.0 / noise, r)
        for i in range(m):
            first[i], last[i], squares[i] = own[i], r[i] * own[i], 0.0
        for j in range(1, p):
            z = Z[j, start:]
            for i in range(m):
                squares[i] += z[i] * z[i]
