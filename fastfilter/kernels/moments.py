"""Covariance updates and downdates, and the least-squares step that they give."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blas import TRANSPOSED, UPPER, dsyrk
from .columns import collect
from .jit import kernel, subkernel
from .products import add_dots
from .state import Fits, Sums, one_fit
from .triangles import invert_root, times, transposed_times

# Added to each diagonal entry, relative to it, so that aliased columns factor. It is 100 times
# the rounding of a large Gram matrix. Steps solve for a correction, so it leaves no bias.
JITTER = 1e-12
# A penalty that holds a coefficient at 0.
PINNED = 1e60
# A residual is rounding error below this multiple of the terms that it is the sum of.
ROUNDING = 2e-15
# A downdate that shrinks a diagonal entry this much has cost half its digits.
CANCELLATION = 1e-7
# To pick a row out costs as much as its products would with this many columns. If most rows have
# changed, zeros for the rest cost less.
PICKING = 24
# From this many columns, BLAS sums a Gram matrix sooner than `add_dots` does.
BLAS_COLUMNS = 128

SOUND, NOT_FINITE, CANCELLED = 0, 1, 2


@subkernel
def update_gram(
    columns: NDArray, start: int, change: NDArray, gram: NDArray, buffer: NDArray
) -> None:
    """Add change[i] times the outer product of row start + i. Unchanged rows cost nothing."""
    p, m, ups, downs = len(gram), len(change), 0, 0
    for i in range(m):
        ups, downs = ups + (change[i] > 0.0), downs + (change[i] < 0.0)
    few = m * (p + PICKING // 3)
    picked = (ups + downs) * (p + PICKING) < few
    # The square of one matrix, of the roots of each sign in turn, reads half as much as a product.
    by_roots, root = picked or p >= BLAS_COLUMNS or not (ups and downs), buffer[p, :m]
    for side in range(1 + by_roots):
        sign, held = 1.0 - 2.0 * side, downs if side else ups
        if by_roots and not held:
            continue
        for i in range(m):
            root[i] = sign * change[i] if sign * change[i] > 0.0 or not by_roots else 0.0
        if by_roots and held * (p + PICKING) < few:
            collect(columns, start, root, buffer)
        else:
            held = m
            for i in range(m if by_roots else 0):
                root[i] = math.sqrt(root[i])
            for j in range(p):
                line = columns[j, start:]
                for i in range(m):
                    buffer[j, i] = root[i] * line[i]
        if p >= BLAS_COLUMNS:
            dsyrk(UPPER, TRANSPOSED, p, held, sign, buffer, buffer.shape[1], 1.0, gram, p)
        else:
            other, first = (buffer, 0) if by_roots else (columns, start)
            add_dots(buffer, other, first, held, sign, np.bool_(True), gram)


@subkernel
def factor(fit: Fits) -> None:
    """Write the whitener of the penalised Gram matrix, its rank and its variance inflation."""
    gram, whitener, units, facts = fit.gram, fit.whitener, fit.units, fit.facts
    p, jitter, least = len(gram), JITTER, 1e-3 * gram[0, 0] + 1e-280
    for _ in range(8):  # downdates can leave more rounding than the first jitter covers
        for j in range(p):
            for k in range(p):
                whitener[j, k] = gram[j, k] if k < j else 0.0
            own = abs(gram[j, j]) + units[j].penalty
            whitener[j, j] = own + jitter * (own + least)
        if invert_root(whitener):
            break
        jitter *= 100.0
    facts.terms = facts.inflation = 0.0
    for j in range(p):
        inverse, own = 0.0, abs(gram[j, j]) + units[j].penalty + least
        for k in range(j, p):
            inverse += whitener[k, j] * whitener[k, j]
        facts.terms += 1.0 - (units[j].penalty + JITTER * own) * inverse
        facts.inflation = max(facts.inflation, own * inverse)


@subkernel
def whiten_gradient(fit: Fits) -> float:
    """Penalise and whiten the gradient in place. Returns the squares that a step would explain."""
    p, gain = len(fit.gram), 0.0
    for j in range(p):
        fit.gradient[j] -= fit.units[j].penalty * fit.beta[j]
    times(fit.whitener, fit.gradient)
    for j in range(p):
        gain += fit.gradient[j] * fit.gradient[j]
    return gain


@subkernel
def follow_noise(facts: Any) -> None:
    if facts.cutoff:
        facts.limit = facts.cutoff * max(facts.noise, facts.floor)


@subkernel
def take_step(fit: Fits) -> None:
    """Move beta to the least-squares fit, given the sums of a pass that was made at beta."""
    units, beta, move, facts = fit.units, fit.beta, fit.gradient, fit.facts
    p, gain = len(move), whiten_gradient(fit)
    transposed_times(fit.whitener, move)
    loss, stride = facts.squares - gain, 0.0
    size = 1.0 + abs(units[p].centre * units[p].inverse_spread)
    for j in range(p):
        loss -= units[j].penalty * move[j] * (2.0 * beta[j] + move[j])
        beta[j] += move[j]
        stride += move[j] * move[j]
        size += abs(beta[j]) * (1.0 + abs(units[j].centre * units[j].inverse_spread))
    noise = math.sqrt(max(loss, 0.0) / max(facts.rows - facts.terms, 1.0))
    facts.noise = noise * (noise > ROUNDING * size)
    # A long step is only as exact as the jitter lets it be.
    facts.floor = ROUNDING * size + math.sqrt(JITTER * stride)
    facts.step = math.sqrt(gain) / max(noise, facts.floor)
    follow_noise(facts)


@kernel
def solve(fits: Fits) -> None:
    for g in range(len(fits.beta)):
        fit = one_fit(fits, g)
        factor(fit)
        take_step(fit)


@kernel
def take_sums(fits: Fits, sums: Sums, afresh: bool) -> int:
    """Give the fits the sums of a pass, and return the flags of what is wrong with them."""
    found = SOUND
    for g in range(len(fits.gram)):
        gram, change, facts = fits.gram[g], sums.gram[g], fits.facts[g]
        facts.squares = sums.totals[1, g]
        found |= NOT_FINITE if sums.totals[2, g] else SOUND
        for j in range(len(gram)):
            fits.gradient[g, j] = sums.gradient[g, j]
            for side in range(2):
                fits.dissent[g, side, j] = sums.dissent[g, side, j]
            if not afresh and gram[j, j] + change[j, j] < CANCELLATION * gram[j, j]:
                found |= CANCELLED
            for k in range(j + 1):
                gram[j, k] = change[j, k] + (0.0 if afresh else gram[j, k])
    for g in range(0 if found & CANCELLED else len(fits.gram)):  # the next pass would read them
        fits.facts[g].rows = sums.totals[0, g]
    return found
