"""Projection pursuit: the directions in which the kept rows look least Gaussian.

No eigenvalue shows them, because an adversary can leave every variance as it was. A search finds
rough directions even in noise, so they are judged on rows that it has not seen.
"""

import math
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from ..data.rows import add
from ..data.sampling import positions
from ..runtime.threads import halves, parallel_map
from .roughness import ALONE, JOINT, OF_PARTNER, OF_T, Roughness
from .streamed import Streamed
from .whitening import whitener_of

# The sample has (16 d + 240) / eps^2 rows: to find the smoothest harmful attack, and to confirm it.
ROWS_TO_FIND, ROWS_TO_CONFIRM = 16, 240
# It has at most this many rows and cells, 8 MB in float32, so that the search has a bounded cost.
MAX_ROWS, MAX_CELLS = 1 << 18, 1 << 21
# It is read in parts of this many cells, which stay in the cache.
PART_CELLS = 1 << 16
# With under this many times d^2 / eps rows, the starts are noise. Measured: 0.2 works, 0.03 fails.
LEAST_ROWS_PER_SQUARE = 0.05
# With fewer rows than this, roughness is far from chi-square.
LEAST_ROWS = 1000
# The share of the sample that is hidden from the search.
HELD_OUT = 1 / 3
# The starts, the steps from each, and the steps from the best on the whole sample.
STARTS, STEPS, LAST_STEPS = 12, 5, 3
# A direction counts if its root roughness is this far past the null's.
# Measured: 1 to 2% of clean tables have one, and up to 7% at the fewest rows.
MARGIN = 2.0
# Two planes. An attack that is spread over more directions is weak in each.
MAX_DIRECTIONS = 4


def directions(kept: Streamed, residuals: NDArray | None = None) -> NDArray:
    """Orthonormal rows v along which chance does not explain the law of z.v. There may be none.

    They come in pairs, of which the second is sought jointly with the first. With `residuals`, it
    is their law given z.v that counts, and each direction stands alone.
    """
    d = kept.rank
    found, wanted = np.empty((0, d)), (ROWS_TO_FIND * d + ROWS_TO_CONFIRM) / kept.eps**2
    count = int(min(len(kept), wanted, MAX_ROWS, MAX_CELLS / max(d, 1)))
    if not d or count < max(LEAST_ROWS_PER_SQUARE * d * d / kept.eps, LEAST_ROWS):
        return found
    rows = positions(len(kept), count, kept.rng)
    hidden = kept.rng.random(count) < HELD_OUT
    rows = np.concatenate([rows[~hidden], rows[hidden]])
    Z, basis = _white(kept, rows)
    partner, counted = None, ALONE
    if residuals is not None:
        partner, counted = _own_residuals(residuals[rows], Z), JOINT & (OF_PARTNER > 0)
    while len(Z) and len(found) < MAX_DIRECTIONS:
        if (u := _roughest(Z, partner, counted, count - int(hidden.sum()), kept.rng)) is None:
            break
        found = np.vstack([found, basis @ u])
        if residuals is not None:  # their law alone would count in every direction
            counted = counted & (OF_T > 0)
        else:
            partner, counted = (u @ Z, JOINT & (OF_T > 0)) if partner is None else (None, ALONE)
        across = np.linalg.svd(u[None])[2][1:]
        Z, basis = across.astype(np.float32) @ Z, basis @ across.T
    return np.linalg.qr(found.T)[0].T


def planes(kept: Streamed) -> list[NDArray]:
    """The directions in their pairs. The last may be alone."""
    found = directions(kept)
    return [found[start : start + 2] for start in range(0, len(found), 2)]


def _roughest(
    Z: NDArray, partner: NDArray | None, counted: NDArray, seen: int, rng: np.random.Generator
) -> NDArray | None:
    """The best direction in the first `seen` rows, if the other rows bear it out."""
    rows = range(Z.shape[1])
    starts = _starts(Z[:, :seen], None if partner is None else partner[:seen], rng)
    climb = Roughness(Z, partner, counted, rows[:seen]).climb
    U = np.vstack([*parallel_map(lambda some: climb(starts[some], STEPS)[1], halves(STARTS))])
    judge = Roughness(Z, partner, counted, rows[seen:])
    roughness, U = judge.climb(U, 0)
    if math.sqrt(roughness.max()) < math.sqrt(judge.weights.sum()) + MARGIN:
        return None
    return Roughness(Z, partner, counted, rows).climb(U[[roughness.argmax()]], LAST_STEPS)[1][0]


def _white(kept: Streamed, rows: NDArray) -> tuple[NDArray, NDArray]:
    """These rows as columns with mean 0 and covariance I, and the matrix that took z to them."""
    Z, step = np.empty((kept.rank, len(rows)), np.float32), PART_CELLS // kept.rank + 1
    parts = [slice(start, start + step) for start in range(0, len(rows), step)]

    def read(part: slice) -> tuple[NDArray, NDArray]:
        Z[:, part] = z = kept.whitened(rows[part])
        return z.sum(1) / len(rows), z @ z.T / len(rows)

    mean, squares = reduce(add, parallel_map(read, parts))
    basis = whitener_of(squares - np.outer(mean, mean), np.ones(len(mean)))
    white, turn = Z[: basis.shape[1]], basis.T.astype(np.float32)

    def whiten(part: slice) -> None:
        white[:, part] = turn @ (Z[:, part] - mean[:, None].astype(np.float32))

    list(parallel_map(whiten, parts))
    return white, basis


def _own_residuals(residuals: NDArray, Z: NDArray) -> NDArray:
    """Of least squares on the sample alone, with variance 1."""
    r = (residuals - residuals.mean()).astype(np.float32)
    r -= Z @ r / len(r) @ Z
    return r / (r.std() or 1)


def _starts(Z: NDArray, r: NDArray | None, rng: np.random.Generator) -> NDArray:
    """Where moments of orders 3 to 6 point, some summed over |z|^2; then random vectors."""
    d, squares = len(Z), np.einsum("ji,ji->i", Z, Z)

    def radial(shape: int) -> list[NDArray]:
        """Laguerre's polynomials. On Gaussian rows, each is uncorrelated with lower moments."""
        first = squares - shape
        return [first, first * first - 4 * first - 2 * shape]

    if r is None:
        linear, quadratic = radial(d + 2), radial(d + 4)
    else:
        sign = np.tanh(2 * r)
        linear, quadratic = [sign, r * r, *(sign * f for f in radial(d + 2))], [r, r * r - 1]
    informed = [Z @ f for f in linear]
    for moment in parallel_map(lambda f: (Z * f) @ Z.T, quadratic):
        informed += list(np.linalg.eigh(moment)[1].T[[0, -1]])
    random = rng.standard_normal((STARTS - len(informed), d))
    return np.vstack([informed, random]).astype(np.float32)
