"""Covariance updates and downdates, and the least-squares step that they give.

A Gram matrix is that of the first `len(gram)` cells of each row, and only its lower triangle is
kept. A whitener W is lower triangular with W G W' = I.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, TRANSPOSED, UPPER, dpotrf, dsyrk, dtrmv, dtrtri
from .columns import collect
from .jit import kernel, subkernel
from .products import add_dots
from .units import CENTRE, INVERSE_SPREAD, PENALTY

# Added to each diagonal entry, relative to it, so that aliased columns factor. It is 100 times
# the rounding of a large Gram matrix. Steps solve for a correction, so it leaves no bias.
JITTER = 1e-12
# A penalty that holds a coefficient at 0.
PINNED = 1e60
# For the scale that judges rows, residuals count up to this many scales, so that rows near the
# cutoff cannot raise it and let in more. Gaussian noise keeps the second number of its variance.
WINSOR, WINSOR_VARIANCE = 2.5, 0.977
# A residual is rounding error below this multiple of the terms that it is the sum of.
ROUNDING = 2e-15
# Once this share of the rows has changed, zeros for the rest cost less than picking them out.
DENSE = 0.5
# From this many columns, BLAS sums a Gram matrix sooner than `add_dots` does.
BLAS_COLUMNS = 128

# What a pass sums, in `totals[g]`. The gradient, the sum of r [1, x], follows these.
WEIGHT, SQUARES, EXCESS, TIED, INVALID = range(5)
SUMS = 5
# What a step reports, in `fit[g]`: the residual sd; the scale that rows are judged by, which is
# at least the floor; the size of the step in scales; the largest variance inflation; the
# total weight; and the effective number of coefficients. Then what the rows look like: whether x is
# symmetric, and, in scales, where rows are dropped and where their influence is capped.
NOISE, SCALE, FLOOR, STEP, INFLATION, ROWS, TERMS, SYMMETRIC, CUTOFF, KNEE = range(10)
FACTS = 10


@subkernel
def update_gram(
    columns: NDArray, start: int, change: NDArray, gram: NDArray, buffer: NDArray
) -> None:
    """Add change[i] times the outer product of row start + i. Unchanged rows cost nothing."""
    p, m = len(gram), len(change)
    root = buffer[p, :m]
    for side in range(2):
        sign, held = 1.0 - 2.0 * side, 0
        for i in range(m):
            held += sign * change[i] > 0.0
        if held == 0:
            continue
        for i in range(m):
            root[i] = math.sqrt(sign * change[i]) if sign * change[i] > 0.0 else 0.0
        if held < DENSE * m:
            collect(columns, start, root, buffer)
        else:
            held = m
            for j in range(p):
                line = columns[j, start:]
                for i in range(m):
                    buffer[j, i] = root[i] * line[i]
        if p < BLAS_COLUMNS:
            add_dots(buffer, buffer, held, sign, np.bool_(True), gram)
        else:
            dsyrk(UPPER, TRANSPOSED, p, held, sign, buffer, buffer.shape[1], 1.0, gram, p)


@subkernel
def factor(gram: NDArray, penalty: NDArray, whitener: NDArray) -> None:
    """Write the whitener of gram + diag(penalty)."""
    p, jitter = len(gram), JITTER
    for _ in range(8):  # downdates can leave more rounding than the first jitter covers
        for j in range(p):
            for k in range(p):
                whitener[j, k] = gram[j, k] if k < j else 0.0
            own = abs(gram[j, j]) + penalty[j]
            whitener[j, j] = own + jitter * (own + 1e-3 * gram[0, 0]) + 1e-300
        if dpotrf(UPPER, p, whitener, p, 0) == 0:
            break
        jitter *= 100.0
    dtrtri(UPPER, PLAIN, p, whitener, p, 0)


@kernel
def solve(
    active: NDArray,
    grams: NDArray,
    totals: NDArray,
    all_units: NDArray,
    grain: NDArray,
    whiteners: NDArray,
    betas: NDArray,
    fits: NDArray,
) -> None:
    """Move each beta to its least-squares fit, given the totals of a pass made at that beta."""
    for g in range(len(active)):
        if not active[g]:
            continue
        gram, units, whitener, beta, fit = (
            grams[g],
            all_units[g],
            whiteners[g],
            betas[g],
            fits[g],
        )
        sums, gradient = totals[g], totals[g, SUMS:]
        p, penalty = len(gram), units[PENALTY]
        factor(gram, penalty, whitener)
        loss = sums[SQUARES]
        for j in range(p):
            gradient[j] -= penalty[j] * beta[j]
            loss += penalty[j] * beta[j] * beta[j]
        dtrmv(UPPER, TRANSPOSED, PLAIN, p, whitener, p, gradient, 1)
        gain = 0.0
        for j in range(p):
            gain += gradient[j] * gradient[j]
        dtrmv(UPPER, PLAIN, PLAIN, p, whitener, p, gradient, 1)
        terms = 1.0 + abs(units[CENTRE, p] * units[INVERSE_SPREAD, p])
        rank = inflation = stride = 0.0
        for j in range(p):
            beta[j] += gradient[j]
            stride += gradient[j] * gradient[j]
            loss -= penalty[j] * beta[j] * beta[j]
            terms += abs(beta[j]) * (1.0 + abs(units[CENTRE, j] * units[INVERSE_SPREAD, j]))
            inverse, own = 0.0, abs(gram[j, j]) + penalty[j] + 1e-3 * gram[0, 0]
            for k in range(j, p):
                inverse += whitener[k, j] * whitener[k, j]
            rank += 1.0 - (penalty[j] + JITTER * own) * inverse
            inflation = max(inflation, own * inverse)
        weight, rounding = max(sums[WEIGHT], 1e-300), ROUNDING * terms
        noise = math.sqrt(max(loss - gain, 0.0) / max(weight - rank, 1.0))
        winsorised = max(loss - gain - sums[EXCESS], 0.25 * (loss - gain), 0.0) / WINSOR_VARIANCE
        scale = min(math.sqrt(winsorised / max(weight - rank, 1.0)), noise)
        # A long step is only as exact as the jitter lets it be. And rows tied at an atom of y
        # have no spread, so they borrow the distance to the other values.
        floor = max(rounding + math.sqrt(JITTER * stride), grain[g] * sums[TIED] / weight)
        fit[TERMS] = rank
        fit[NOISE], fit[SCALE], fit[FLOOR] = (
            noise * (noise > rounding),
            max(scale, floor),
            floor,
        )
        fit[STEP], fit[INFLATION], fit[ROWS] = (
            math.sqrt(gain) / fit[SCALE],
            inflation,
            weight,
        )
