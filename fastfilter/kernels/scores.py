"""Scores that rank the rows, packed into keys that sort quickly.

A key packs a score's leading 16 bits above its row's number, so numpy's vectorised sort of
32-bit integers does the work of an argsort. Scores that share those bits are never split.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .whiten import EXTREME, LEVERAGE, RESIDUAL

MAX_ROWS = 1 << 16
ROW_BITS = np.uint32(MAX_ROWS - 1)

# A proposal is a line of `proposals`: the direction t in which its pull is measured, how it
# scores x, whether it multiplies that by |r|, and whether t was tuned on the residuals.
DIRECTION, X_SCORE, USES_RESIDUAL, TUNED = range(4)
NOTHING, PROJECTION, DISTANCE, CELL, SLANT = range(5)
# How a score was made, in `centres[g, k]`: the centres of t and r, and the sum of the scores.
X_CENTRE, R_CENTRE, SCORE_SUM = range(3)
SCORE_FACTS = 3


@subkernel
def bulk_centre(values: NDArray, kept: NDArray) -> np.float32:
    """The centre of the bulk of values with mean 0 and variance 1: two biweight steps."""
    centre = np.float32(0.0)
    for _ in range(2):
        mass, moment = np.float32(1e-6), np.float32(0.0)
        for i in range(len(values)):
            near = max(
                np.float32(2.5) - (values[i] - centre) * (values[i] - centre),
                np.float32(0),
            )
            mass += near * near * kept[i]
            moment += near * near * values[i]
        centre = moment / mass
    return centre


@subkernel
def most_skewed(t: NDArray, r: NDArray, out: NDArray) -> None:
    """Write the unit mix of t and r with the largest third moment."""
    ttt = ttr = trr = rrr = np.float32(0.0)
    for i in range(len(t)):
        tt, rr = t[i] * t[i], r[i] * r[i]
        ttt, ttr, trr, rrr = ttt + tt * t[i], ttr + tt * r[i], trr + t[i] * rr, rrr + rr * r[i]
    a, b = np.float64(ttt + trr), np.float64(ttr + rrr)
    for _ in range(4):  # tensor power iteration in the plane
        aa, ab, bb = a * a, 2.0 * a * b, b * b
        a, b = aa * ttt + ab * ttr + bb * trr, aa * ttr + ab * trr + bb * rrr
        length = math.sqrt(a * a + b * b) + 1e-30
        a, b = a / length, b / length
    for i in range(len(t)):
        out[i] = np.float32(a) * t[i] + np.float32(b) * r[i]


@kernel
def score_rows(
    active: NDArray,
    proposals: NDArray,
    Z: NDArray,
    lines: NDArray,
    T: NDArray,
    centres: NDArray,
    keys: NDArray,
) -> None:
    """Fill `keys`. The last line of T is scratch."""
    m, one = Z.shape[2], np.float32(1.0)
    for g in range(len(active)):
        if not active[g]:
            continue
        kept, r, leverage = Z[g, 0], lines[g, RESIDUAL], lines[g, LEVERAGE]
        r_centre = bulk_centre(r, kept)
        for k in range(len(proposals)):
            kind, uses_residual = (
                proposals[k, X_SCORE],
                proposals[k, USES_RESIDUAL] != 0,
            )
            t, key = T[g, proposals[k, DIRECTION]], keys[g, k]
            source = t if kind == PROJECTION else lines[g, EXTREME] if kind == CELL else leverage
            if kind == SLANT:
                source = T[g, -1]
                most_skewed(t, r, source)
            projects = kind in (PROJECTION, SLANT)
            centre = np.float32(bulk_centre(source, kept) if projects else 0.0)
            total = np.float32(0.0)
            for i in range(m):
                x = abs(source[i] - centre)
                x = one if kind == NOTHING else np.sqrt(x) if kind == DISTANCE else x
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
