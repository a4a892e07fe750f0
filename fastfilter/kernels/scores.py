"""The sums over rows from which standard errors are made."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .blas import PLAIN, dgemm
from .columns import TILE_ROWS, load, mark_present
from .jit import kernel, subkernel
from .moments import update_gram
from .products import add_sums, apply_form
from .state import Block, Scratch, record

# Rows within this share of the cutoff estimate the density there. Narrower is noisier, and wider
# reaches into the bulk of Gaussian noise.
WINDOW = 0.2
# A row with more leverage than this is fitted exactly, so its residual says nothing of its noise.
FULL_LEVERAGE = 0.99

TOTALS = record(
    rows=float,  # observations that are kept
    spare=float,  # those, less the coefficients
    lost=float,  # kept rows that are no longer finite
    # Over the kept rows, with the user's weights.
    weight=float,
    y=float,
    squares=float,
    unexplained=float,
)


class Frame(NamedTuple):
    """Fits, as the pass sees them."""

    units: NDArray  # (q,) UNIT
    beta: NDArray  # (q,): a row's residual, in scales, is -beta.row
    whitener: NDArray  # (p, p): takes a row's design to one whose weighted Gram matrix is I
    # Whether z is that. It is the design itself, unless a Gram matrix would lose too many digits.
    whitened: NDArray
    # (q, q): takes z to the row's influence on each standard coefficient, then on the intercept
    readers: NDArray
    sizes: NDArray  # (q,): each of its lines has been divided by this
    outcomes: NDArray  # OUTCOME; a cutoff of infinity if no row was judged
    counts: bool  # whether weights are copies of a row
    corrected: bool  # whether each squared residual is over 1 less its leverage


class Sums(NamedTuple):
    meat: NDArray  # (p, p), lower triangle: the covariance of the sum of r z
    flat: NDArray  # the same: the part of the Gram matrix that is not curvature of the loss
    gradient: NDArray  # (p,)
    # (3, p): of each coefficient, the sums of the rows' parts in its variance, to the powers 1 to 3
    parts: NDArray
    totals: Any  # TOTALS


@subkernel
def flattening(size: float, weight: float, used: float, leverage: float, outcome: Any) -> float:
    """A capped row's pull does not grow as the fit moves, and a row at the cutoff leaves.

    Rows that were cut for lying far out in X would not come back by crossing the cutoff.
    """
    edge = abs(size / outcome.cutoff - 1.0) < WINDOW
    edge &= (used > 0.0) | ((size > outcome.cutoff) & (leverage < FULL_LEVERAGE))
    jump = min(outcome.knee / outcome.cutoff, 1.0) / (2 * WINDOW)
    return (used if used < weight else 0.0) + (weight * jump if edge else 0.0)


@subkernel
def place_rows(frame: Frame, g: int, columns: NDArray, U: NDArray, leverage: NDArray) -> None:
    """Make each row its z, and find its influences and its leverage."""
    (q, stride), m, whitened = columns.shape, len(leverage), frame.whitened[g]
    p = q - 1
    if whitened:
        dgemm(PLAIN, PLAIN, m, p, p, 1.0, columns, stride, frame.whitener[g], p, 0.0, U, stride)
        for j in range(p):
            for i in range(m):
                columns[j, i] = U[j, i]
    dgemm(PLAIN, PLAIN, m, q, p, 1.0, columns, stride, frame.readers[g], q, 0.0, U, stride)
    for i in range(m):
        leverage[i] = 0.0
    for j in range(p):
        z, other, size = columns[j], columns[j] if whitened else U[j], frame.sizes[g, j]
        size = 1.0 if whitened else size
        for i in range(m):
            leverage[i] += size * z[i] * other[i]


@subkernel
def add_row(columns: NDArray, i: int, factor: float, out: NDArray) -> None:
    for j in range(len(out)):
        out[j] += factor * columns[j, i]


@subkernel
def add_to_clusters(slots: NDArray, rows: Any, counts: bool, tiles: Any, out: NDArray) -> None:
    """A cluster's line has its sum of r z. If it is longer, then of each influence and its square,
    and last of r and of 1, and of their squares.
    """
    (weight, used, r), (Z, U) = rows, tiles
    p = len(U) - 1
    for i in range(len(used)):
        if used[i] <= 0.0:
            continue
        line, pull = out[slots[i]], used[i] * r[i]
        add_row(Z, i, pull, line[:p])
        if len(line) == p:
            continue
        square = used[i] * used[i] / (weight[i] if counts else 1.0)
        for j in range(p):
            line[p + j] += used[i] * U[j, i]
            line[2 * p + j] += square * U[j, i] * U[j, i]
        line[-4] += pull
        line[-3] += used[i]
        line[-2] += square * r[i] * r[i]
        line[-1] += square


@kernel
def sum_scores(
    block: Block, frame: Frame, sums: Sums, clusters: Any, tiles: Any, scratch: Scratch
) -> None:
    """`clusters` has each row's slot in each way, and their lines. `tiles` is room for two."""
    (slots, lines), (Z, U) = clusters, tiles
    n, p = block.used.shape[1], len(U) - 1
    for g in range(len(block.used)):
        totals, outcome = sums.totals[g], frame.outcomes[g]
        for start in range(0, n, TILE_ROWS):
            m, part = min(TILE_ROWS, n - start), slice(start, start + TILE_ROWS)
            weight, used = block.weight[g, part], block.used[g, part]
            r, leverage = scratch.residual[:m], scratch.trust[:m]
            first, second = scratch.first[:m], scratch.second[:m]
            y, unit = block.y[g, part], frame.units[g, p]
            load(block.X, g, start, y, frame.units[g], Z)
            apply_form(frame.beta[g], Z, np.intp(0), -1.0, r)
            mark_present(Z, np.intp(0), first)
            place_rows(frame, g, Z, U, leverage)
            lost = 0.0
            for i in range(m):
                lost += (1.0 - first[i]) * (used[i] > 0.0)
                second[i], first[i], U[0, i] = abs(r[i]), used[i] * r[i], U[p, i]
            add_sums(Z, np.intp(0), first, sums.gradient[g])
            if outcome.cutoff < np.inf:
                for i in range(m if outcome.power else 0):
                    second[i] *= (weight[i] / outcome.typical) ** (0.5 * outcome.power)
                for i in range(m):
                    first[i] = flattening(second[i], weight[i], used[i], leverage[i], outcome)
                update_gram(Z, np.intp(0), first, sums.flat[g], scratch.buffer)
            rows = spare = total = level = squares = unexplained = 0.0
            for i in range(m):
                kept = weight[i] if used[i] > 0.0 else 0.0
                copies = kept if frame.counts or not kept else 1.0
                each = used[i] / copies if kept else 0.0
                own, miss = each * leverage[i], r[i] * r[i] if kept else 0.0
                target = (y[i] - unit.centre) * unit.inverse_spread if kept else 0.0
                variance = miss / (1.0 - own) if own < FULL_LEVERAGE else 1.0
                first[i] = each * used[i] * (variance if frame.corrected else miss)
                second[i], leverage[i] = each * each, copies
                rows, spare = rows + copies, spare + copies * (1.0 - own)
                total, unexplained = total + kept, unexplained + kept * miss
                level, squares = level + kept * target, squares + kept * target * target
            totals.rows, totals.spare = totals.rows + rows, totals.spare + spare
            totals.lost, totals.weight = totals.lost + lost, totals.weight + total
            totals.y, totals.squares = totals.y + level, totals.squares + squares
            totals.unexplained += unexplained
            for way in range(len(slots)):
                add_to_clusters(slots[way, g, part], (weight, used, r), frame.counts, tiles, lines)
            if len(slots):
                continue
            update_gram(Z, np.intp(0), first, sums.meat[g], scratch.buffer)
            for i in range(m if outcome.power else 0):
                second[i] /= (
                    (weight[i] / outcome.typical) ** outcome.power if used[i] > 0.0 else 1.0
                )
            for j in range(p):
                once = twice = thrice = 0.0
                for i in range(m):
                    own = second[i] * U[j, i] * U[j, i]
                    counted = leverage[i] * own
                    once, twice, thrice = (
                        once + counted,
                        twice + counted * own,
                        thrice + counted * own * own,
                    )
                sums.parts[g, 0, j] += once
                sums.parts[g, 1, j] += twice
                sums.parts[g, 2, j] += thrice
