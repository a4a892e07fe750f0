"""Projection pursuit: the direction in which a smoothed median disagrees with the mean.

No eigenvalue shows it, because an adversary can leave every variance as it was. The search is
the fixed-point iteration of independent component analysis, on a whitened sample in float32.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .kept import Kept
from .whitening import whitener_of

# The sample has at most this many cells, 2 MB in float32, so that the search has a bounded cost.
MAX_CELLS = 1 << 19
# With under this many times d / eps^2 rows, sampling error hides any gap that eps can make.
LEAST_ROWS_PER_RATE = 0.5
# How many of the best directions take each step. Measured at d = 10: more find nothing more.
SURVIVORS = (12, 12, 6, 6, 3, 3, 1, 1)
# Measured for d from 1 to 50: clean rows seldom pass sqrt(d) + this many standard errors.
NOISE_SD = 3.5
# Our median balances tanh(STEEPNESS t), not sign(t). Its worst bias is 2.7 eps, not 2.5, but it has
# a slope to follow and a lump moves it less. Measured: 1 misses a mirrored band, 3 favours lumps.
STEEPNESS = 2.0


class Contrast(NamedTuple):
    """A function G whose mean over standardised Gaussian values is 0."""

    terms: Callable[[NDArray], tuple[NDArray, NDArray, NDArray]]  # G, G' and G''
    noise: float  # the sd of G, less the part that standardising removes (by quadrature)
    odd: bool
    rows: int  # the sample has this many times d / eps^2 rows


def _smooth_sign(t: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    value = np.tanh(STEEPNESS * t)
    slope = STEEPNESS * (1 - value * value)
    return value, slope, -2 * STEEPNESS * value * slope


def _smooth_core(t: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    value = np.exp(-t * t)
    slope = -2 * t * value
    return value - math.sqrt(1 / 3), slope, -2 * (value + t * slope)


# More rows on one side of the mean than on the other. The sample shows a gap of eps / 4.
LOPSIDED = Contrast(_smooth_sign, 0.32, odd=True, rows=16)
# The same, times the sign of a residual.
TILTED = LOPSIDED._replace(noise=0.35)
# More rows near the mean than the variance allows. This is of sixth order, and needs more rows.
PEAKED = Contrast(_smooth_core, 0.2, odd=False, rows=64)


def direction(kept: Kept, contrast: Contrast, residuals: NDArray | None = None) -> NDArray | None:
    """The unit v with the largest mean of G(z.v), or None if chance could give that mean.

    With `residuals` of variance 1, G is multiplied by their smooth sign, and z leads with a 1.
    """
    d = kept.rank
    rate = d / kept.eps**2
    count = int(min(len(kept), contrast.rows * rate, MAX_CELLS / max(d, 1)))
    if not d or count < LEAST_ROWS_PER_RATE * rate:
        return None
    rows = np.arange(count) if count == len(kept) else _spread(len(kept), count, kept.rng)
    Z, basis = _white(kept.whitened(rows))
    if not len(Z):
        return None  # every row is the same
    weight = np.ones(count, np.float32)
    if residuals is not None:
        Z, basis = np.vstack([weight, Z]), np.pad(basis, (1, 0))
        basis[0, 0] = 1.0
        weight = _signs(residuals[rows], Z)
    limit = contrast.noise * (math.sqrt(d) + NOISE_SD) / math.sqrt(count)
    value, u = _climb(Z, weight, contrast, _starts(Z, weight, contrast, kept.rng))
    return basis @ u / np.linalg.norm(basis @ u) if value > limit else None


def _spread(n: int, count: int, rng: np.random.Generator) -> NDArray:
    """One random row from each of `count` equal stretches."""
    return ((np.arange(count) + rng.random(count)) * (n / count)).astype(np.intp).clip(max=n - 1)


def _white(Z: NDArray) -> tuple[NDArray, NDArray]:
    """The sample as columns with mean 0 and covariance I, and the matrix that whitened it."""
    Z -= np.ones(len(Z)) @ Z / len(Z)
    covariance = Z.T @ Z / len(Z)
    basis = whitener_of(covariance, np.ones(len(covariance)))
    return (basis.T @ Z.T).astype(np.float32), basis


def _signs(residuals: NDArray, Z: NDArray) -> NDArray:
    """The smooth signs of the sample's own least-squares residuals."""
    r = residuals.astype(np.float32)
    return np.tanh(STEEPNESS * (r - Z @ r / len(r) @ Z))


def _starts(Z: NDArray, weight: NDArray, contrast: Contrast, rng: np.random.Generator) -> NDArray:
    """Where the moments of orders 3 to 6 point, each summed over |z|^2; then random vectors."""
    d = len(Z)
    squares = np.einsum("ji,ji->i", Z, Z)
    shape = d + (2 if contrast.odd else 4)
    # Laguerre's polynomials: on Gaussian rows, each is uncorrelated with the moments below it.
    first = squares - shape
    radial = [first, first * first - 4 * first - 2 * shape]
    if contrast.odd:
        informed = [Z @ (weight * factor) for factor in (1, *radial)]
    else:
        informed = [u for f in radial for u in np.linalg.eigh((Z * f) @ Z.T)[1].T[[0, -1]]]
    random = rng.standard_normal((SURVIVORS[0] - len(informed), d))
    return np.vstack([informed, random]).astype(np.float32)


def _climb(Z: NDArray, weight: NDArray, contrast: Contrast, U: NDArray) -> tuple[float, NDArray]:
    """The largest mean of weight G(u.z) that Newton's steps from the rows of U meet, and its u."""
    best, share = (-math.inf, U[0]), weight / len(weight)
    for survivors in (*SURVIVORS[1:], 0):
        U = U / np.linalg.norm(U, axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny)
        value, slope, curvature = contrast.terms(U @ Z)
        means = np.abs(value @ share) if contrast.odd else value @ share
        order = np.argsort(-means)
        if means[order[0]] > best[0]:
            best = float(means[order[0]]), U[order[0]]
        top = order[:survivors]
        U = (slope[top] * share) @ Z.T - (curvature @ share)[top, None] * U[top]
    return best
