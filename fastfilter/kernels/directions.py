"""Power iteration for the directions in which bad rows would show, and the scores along them.

A direction is a unit vector v in the space of whitened rows w = (z, r). An iterated one is a fixed
point of v <- mean(w f), where f depends on the row's projection t = w.v. All advance together, in
two thin products a step, and no matrix of moments is formed.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .blas import UPPER, dsymv
from .jit import kernel, subkernel
from .power import orthonormalise
from .products import add_dots, mix
from .state import Fits, one_fit
from .summaries import INFINITY, ONE, ZERO
from .triangles import times, transposed_times

# The lines of scores. The iterated projections seek: the top eigenvector of Cov(r z); heavy tails,
# from three starts; a split in two; and skew.
GRADIENT, TAILS_BY_PULL, TAILS_BY_AXIS, TAILS_BY_RESIDUAL, SPLIT, SKEW = range(6)
# The fixed ones: where far rows lie, the fitted values, and the principal axis before whitening.
FAR_ROWS, FITTED, AXIS = range(6, 9)
# Then r, r times its GRADIENT, and the length of z.
RESIDUAL, RESIDUAL_TIMES_X, DISTANCE = range(9, 12)
ITERATED, PROJECTED, LINES = 6, 9, 12

# Powers of t and r are clipped here, in sd, so that a group outweighs one extreme row.
CLIP = np.float32(3.0)
# The starts are informed and the steps are Newton's, so few are needed.
POWER_STEPS = 3


class View(NamedTuple):
    """The whitened samples in float32, and what is seen in them."""

    forms: NDArray  # (problems, RESIDUAL + 1, q), float64: the linear scores of standardised rows
    scores: NDArray  # (problems, LINES, m), infinite for rows that are not kept
    Z: NDArray  # (problems, q, m), from `kernels.whiten`
    squares: NDArray  # (problems, m): the squared length of z
    V: NDArray  # (RESIDUAL + 1, q), scratch


@subkernel
def clip(value: np.float32, bound: np.float32) -> np.float32:
    return bound if value > bound else -bound if value < -bound else value


@subkernel
def start_from_fit(fit: Fits, scratch: NDArray, V: NDArray) -> None:
    """The fitted values, and from them the principal axis."""
    p, gram, form, image = len(fit.gram), fit.gram, scratch[0], scratch[1]
    for step in range(POWER_STEPS + 1):
        level = size = 0.0
        for j in range(1, p):
            form[j] = image[j] if step else fit.beta[j]
            level, size = level + gram[j, 0] * form[j], size + abs(form[j])
        form[0] = -level / (gram[0, 0] + 1e-300)
        dsymv(UPPER, p, 1.0 / (size * gram[0, 0] + 1e-300), gram, p, form, 1, 0.0, image, 1)
        if step in (0, POWER_STEPS):
            for j in range(p):
                form[j] = image[j]
            times(fit.whitener, form)
            for j in range(p):
                V[AXIS if step else FITTED, j] = form[j]


@subkernel
def start_from_rows(Z: NDArray, squares: NDArray, V: NDArray, T: NDArray) -> None:
    """Where far rows lie, and where they and the large residuals pull the fit."""
    (q, m), r = Z.shape, Z[-1]
    d = np.float32(q - 2)
    for i in range(m):  # whitened rows sum to 0, so a weight needs no centring but in a product
        far, size = clip(squares[i], CLIP * (d + ONE)) - d, clip(r[i], CLIP)
        T[0, i] = clip(r[i] - clip(r[i], ONE), CLIP)
        T[1, i], T[2, i] = far * size, far + size * size
    add_dots(T, Z, np.intp(0), m, np.float64(1.0), np.bool_(False), V[:3])
    for j in range(q):
        V[FAR_ROWS, j], V[TAILS_BY_AXIS, j], V[SKEW, j] = V[2, j], V[AXIS, j], V[FITTED, j]
        V[TAILS_BY_RESIDUAL, j] = V[0, j] * CLIP * CLIP + V[1, j]
    V[TAILS_BY_RESIDUAL, 0] = V[TAILS_BY_RESIDUAL, -1] = V[TAILS_BY_PULL, -1] = 0.0
    orthonormalise(V[TAILS_BY_RESIDUAL:], np.intp(0), V[0])
    V[TAILS_BY_RESIDUAL, -1] = V[SPLIT, -1] = 1.0


@subkernel
def newton_terms(line: int, t: NDArray, r: NDArray, count: float) -> np.float32:
    """Replace each t by the slope f of what the line seeks, and return the sum of f'.

    Gaussian rows give sum(w f) = sum(f') v. Without that term, steps are Newton's.
    """
    skew = total = zero = np.float32(0.0)
    if line == GRADIENT:
        for i in range(len(t)):
            t[i] *= clip(r[i] * r[i], CLIP * CLIP)
        return np.float32(2 * count / 3)  # all of it would let the least eigenvalue compete
    # Kurtosis less squared skewness is least for two tight groups, in any proportion (Pearson).
    for i in range(len(t) if line == SPLIT else 0):
        u = clip(t[i], CLIP)
        skew += u * u * u
    square, cube = np.float32((line == SKEW) - 1.5 * skew / count), np.float32(line != SKEW)
    for i in range(len(t)):
        u = clip(t[i], CLIP)
        total += u * (square + square + np.float32(3.0) * cube * u) if u == t[i] else zero
        t[i] = u * u * (square + cube * u)
    return total


@subkernel
def iterate(Z: NDArray, V: NDArray, T: NDArray, count: float) -> None:
    q, m = Z.shape
    for step in range(POWER_STEPS + 1):
        lines = ITERATED if step < POWER_STEPS else PROJECTED
        V[GRADIENT, -1] = 0.0
        for k in range(lines):
            V[k, 0] = 0.0
            orthonormalise(V[k:], np.intp(0), V[k])
        mix(V[:lines], Z, np.intp(1), np.intp(0), m, T)
        if step == POWER_STEPS:
            break
        for k in range(ITERATED):
            slopes = newton_terms(k, T[k], Z[-1], count)
            for j in range(q):
                V[k, j] *= -slopes
        add_dots(T, Z, np.intp(0), m, np.float64(1.0), np.bool_(False), V[:ITERATED])


@subkernel
def write_form(fit: Fits, v: NDArray, form: NDArray) -> None:
    """The form of a standardised row that gives its projection on v."""
    p, facts = len(fit.gram), fit.facts
    for j in range(p + 1):
        form[j] = v[j] * math.sqrt(facts.rows) * (j < p)
    transposed_times(fit.whitener, form)
    for j in range(p + 1):
        form[j] -= v[p] * fit.beta[j] / max(facts.noise, facts.floor)


@kernel
def score_rows(active: NDArray, fits: Fits, view: View) -> None:
    _, q, m = view.Z.shape
    for g in range(len(active)):
        if not active[g]:
            continue
        fit, Z, V, T = one_fit(fits, g), view.Z[g], view.V, view.scores[g]
        for k in range(len(V)):
            for j in range(q):
                V[k, j] = 0.0
        start_from_fit(fit, view.forms[g], V)
        start_from_rows(Z, view.squares[g], V, T)
        iterate(Z, V, T, fit.facts.rows)
        V[RESIDUAL, -1] = 1.0
        for k in range(len(V)):
            write_form(fit, V[k], view.forms[g, k])
        for i in range(m):
            T[RESIDUAL, i], T[RESIDUAL_TIMES_X, i] = Z[-1, i], Z[-1, i] * T[GRADIENT, i]
            T[DISTANCE, i] = np.sqrt(view.squares[g, i])
        for k in range(LINES):
            for i in range(m):
                T[k, i] += ZERO if Z[0, i] > 0 else INFINITY
