"""Scores that rank the rows, packed into keys that sort quickly.

A key packs a score's leading 16 bits above its row's number, so numpy's vectorised sort of
32-bit integers does the work of an argsort. Scores that share those bits are never split.
"""

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel

MAX_ROWS = 1 << 16
ROW_BITS = np.uint32(MAX_ROWS - 1)

# A proposal is a line of `proposals`: the direction t in which its pull is measured, how it
# scores x, whether it multiplies that by |r|, and whether t was tuned on the residuals.
DIRECTION, X_SCORE, USES_RESIDUAL, TUNED = range(4)
NOTHING, PROJECTION, SLANT, DISTANCE = range(4)
# How a score was made, in `centres[g, k]`: the centres of t and r, and the sum of the scores.
X_CENTRE, R_CENTRE, SCORE_SUM = range(3)
SCORE_FACTS = 3


@subkernel
def bulk_centre(values: NDArray, kept: NDArray) -> np.float32:
    """The centre of the bulk of values with mean 0 and variance 1: two biweight steps."""
    centre = zero = np.float32(0.0)
    for _ in range(2):
        mass, moment = np.float32(1e-6), zero
        for i in range(len(values)):
            near = np.float32(2.5) - (values[i] - centre) * (values[i] - centre)
            weight = near * near if near > zero else zero
            mass, moment = mass + weight * kept[i], moment + weight * values[i]
        centre = moment / mass
    return centre


@kernel
def score_rows(
    active: NDArray,
    proposals: NDArray,
    Z: NDArray,
    leverage: NDArray,
    T: NDArray,
    centres: NDArray,
    keys: NDArray,
) -> None:
    """Fill `keys` and `centres`."""
    one = np.float32(1.0)
    for g in range(len(active)):
        if not active[g]:
            continue
        kept, r = Z[g, 0], Z[g, -1]
        r_centre = bulk_centre(r, kept)
        for k in range(len(proposals)):
            kind, uses_residual = proposals[k, X_SCORE], proposals[k, USES_RESIDUAL] != 0
            source, centre, total = kept, np.float32(0.0), np.float32(0.0)
            if kind == DISTANCE:
                source = leverage[g]
            elif kind != NOTHING:
                source = T[g, proposals[k, DIRECTION]]
                centre = bulk_centre(source, kept)
            key = keys[g, k]
            for i in range(len(key)):
                x = abs(source[i] - centre)
                x = np.sqrt(x) if kind == DISTANCE else x
                score = kept[i] * x * (abs(r[i] - r_centre) if uses_residual else one)
                total += score
                bits = np.float32(score).view(np.uint32)
                key[i] = np.uint32(np.uint32(bits >> 15 << 16) | np.uint32(i))
            facts = centres[g, k]
            facts[X_CENTRE], facts[R_CENTRE], facts[SCORE_SUM] = centre, r_centre, total


@subkernel
def score_of(key: int) -> float:
    """The least score that has this key's leading bits."""
    return float(np.uint32(key >> 16 << 15).view(np.float32))
