"""How far a projection t = z.u is from Gaussian, and Newton's steps that take it further.

The roughness of a direction is a weighted sum of squares of its histogram's terms of order 3 and
up, each in standard errors. On Gaussian rows, that of a fixed direction is about the weights' sum.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from ..kernels.histogram import BINS, REACH, count_cells, pull_back
from ..kernels.products import BLOCK, STRETCH
from .laws import cell_chances

# The highest order of a term, alone and with a partner. Measured: 7 misses shells that 8 finds.
ORDER, JOINT_ORDER = 8, 6
# Terms past the second are polynomials in tanh(t / this), so that no row weighs much.
SOFTNESS = 1.5
# Each order weighs this much less than the last: smooth attacks are the faintest.
FADING = 0.7
# Keeps the terms of a partner with only a few values finite.
LEAST_VARIANCE = 0.05

# The orders of each term, in the partner and in t.
OF_PARTNER, OF_T = np.ogrid[: ORDER + 1, : ORDER + 1]
# Whitening and least squares have set the terms of order 1 and 2 to 0.
ALONE = OF_T > 2
JOINT = (OF_PARTNER + OF_T > 2) & (OF_PARTNER + OF_T <= JOINT_ORDER)


@cache
def _terms() -> tuple[NDArray, NDArray, NDArray]:
    """By bin, orthonormal functions of a Gaussian and their slopes; then the slopes' moments."""
    edges = np.linspace(-REACH, REACH, BINS + 1)
    t = (edges[1:] + edges[:-1]) / 2
    root = np.sqrt(cell_chances(edges[1:-1]))[:, None]
    bounded = np.tanh(t / SOFTNESS)[:, None] ** np.arange(1, ORDER - 1)
    values = np.linalg.qr(root * np.column_stack([t**0, t, t * t, bounded]))[0] / root
    slopes = np.gradient(values, t, axis=0)
    return values, slopes, (root * slopes).T @ (root * slopes)


def _binned(
    U: NDArray, Z: NDArray, first: int, offsets: NDArray, size: int
) -> tuple[NDArray, NDArray]:
    cells, counts = np.empty((len(U), len(offsets)), np.uint16), np.zeros((len(U), size), np.int32)
    padded = np.zeros((len(U) + -len(U) % BLOCK, len(Z)), np.float32)
    padded[: len(U)], room = U, np.empty((len(padded), STRETCH), np.float32)
    count_cells(padded, Z, first, offsets, (cells, counts, room))
    return cells, counts


class Roughness:
    """Of these `rows` of the white float32 columns Z, alone or jointly with a standard `partner`.

    `counted` says which terms count: `ALONE`, or a part of `JOINT`.
    """

    def __init__(self, Z: NDArray, partner: NDArray | None, counted: NDArray, rows: range) -> None:
        self.Z, self.first = Z, rows.start
        self.weights = counted * FADING ** (OF_PARTNER[: len(counted)] + OF_T - 3)
        self.partner_terms, self.offsets = np.ones((1, 1)), np.zeros(len(rows), np.uint16)
        if partner is not None:
            cells, counts = _binned(np.ones((1, 1)), partner[None], self.first, self.offsets, BINS)
            self.offsets, terms = cells[0] * np.uint16(BINS), _terms()[0][:, 1:].T
            # The partner need not be Gaussian, and its terms must not be noisier than if it were.
            spread = np.cov(terms, fweights=counts[0]) + LEAST_VARIANCE * np.eye(ORDER)
            scaled = np.linalg.solve(np.linalg.cholesky(spread), terms)
            self.partner_terms = np.vstack([np.ones(BINS), scaled]).T

    def climb(self, U: NDArray, steps: int) -> tuple[NDArray, NDArray]:
        """From each row of U, the largest roughness that the steps meet, and its unit vector."""
        values, slopes, stiffness = _terms()
        n, most, best = len(self.offsets), np.full(len(U), -1.0), np.empty(U.shape, np.float32)
        room, size = np.empty((len(U), STRETCH), np.float32), len(self.partner_terms) * BINS
        for steps_left in range(steps, -1, -1):
            lengths = np.linalg.norm(U, axis=1, keepdims=True)
            U = (U / np.where(lengths > 0, lengths, 1)).astype(np.float32)
            cells, counts = _binned(U, self.Z, self.first, self.offsets, size)
            sizes = self.partner_terms.T @ counts.reshape(len(U), -1, BINS) @ values / n
            weighted = self.weights * sizes
            roughness = n * (weighted * sizes).sum((1, 2))
            better = roughness > most
            most[better], best[better] = roughness[better], U[better]
            if steps_left:
                tables = (self.partner_terms @ weighted @ slopes.T).astype(np.float32)
                gradient = np.zeros_like(U)
                pull_back(tables.reshape(len(U), -1), cells, self.Z, self.first, room, gradient)
                gradient /= n
                along = (weighted @ stiffness * sizes).sum((1, 2)) - (gradient * U).sum(1)
                U = gradient + along[:, None] * U
        return most, best
