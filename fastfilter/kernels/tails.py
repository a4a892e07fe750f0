"""Scores, and the search over their sorted tails for the group that pulls the fit most.

A key packs a score's leading 16 bits above its row's number, so numpy's vectorised sort of
32-bit integers does the work of an argsort. Scores that share those bits are never split.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .moments import FLOOR, ROWS, SCALE, TERMS
from .whiten import EXTREME, LEVERAGE, RESIDUAL

MAX_ROWS = 1 << 16
ROW_BITS = np.uint32(MAX_ROWS - 1)

# A proposal is a line of `proposals`: the direction t in which its pull is measured, how it
# scores x, whether it multiplies that by |r|, and whether t was tuned on the residuals.
DIRECTION, X_SCORE, USES_RESIDUAL, TUNED = range(4)
NOTHING, PROJECTION, DISTANCE, CELL = range(4)
# How a score was made, in `centres[g, k]`: the centres of t and r, and the sum of the scores.
X_CENTRE, R_CENTRE, SCORE_SUM = range(3)
SCORE_FACTS = 3

# The lines of `null[kind]`, each indexed by the square root of the share of rows cut.
HEAVY, REST_VARIANCE, GAUSSIAN_PULL = range(3)
# The best cut of a round, in `best[g]`.
RANK, PROPOSAL, THRESHOLD, COUNT, PULL, LIMIT, APART = range(7)
VERDICT = 7
# Ranks. A gross cut is past the limit for rough tables, and the others only past the Gaussian
# limit. Of those, a cut by x alone is doubtful unless x looks Gaussian.
NO_CUT, DOUBTFUL, SUBTLE, GROSS = range(4)

# Sampling noise allowed, in sd. About 500 correlated cuts are tried in a round.
NOISE_SD = 3.0
# Below this many rows, the allowance for cuts by residual stops growing. They have little power
# there, and they leave no fence, so readmission undoes a wrong one.
SMALL_TABLE = 120.0
# Honest rows of a table that is only roughly linear pull up to this times sqrt(share): the rate
# that bounded covariance gives. The constant is from clean public tables.
ROUGH_PULL = 1.05
# Gross cuts compete by pull times share to this power. Larger groups go first, because a few
# honest rows that anchor a direction against a bad cluster also have a large pull.
SHARE_POWER = 0.35
# A larger cut may be the honest rows around a tight cluster, so it needs a wider margin.
LARGE_SHARE, LARGE_MARGIN = 0.32, 1.3
# A cut is worth a round if it moves the fit by this part of its squared sampling error.
MATERIAL = 0.3
# Cuts that a fence can repeat on unseen rows are preferred to others up to this factor better.
UNFENCED_HANDICAP = 1.3
# Cuts are tried at sizes this far apart, and wherever the score falls by this many 256ths of
# an octave.
SIZE_STEP, GAP = 1.15, 24
# A fall of a quarter, in the same units.
WIDE_GAP = 96


@subkernel
def bulk_centre(values: NDArray, kept: NDArray) -> float:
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
    """Fill `keys`."""
    m, one = Z.shape[2], np.float32(1.0)
    for g in range(len(active)):
        if not active[g]:
            continue
        kept, r, leverage = Z[g, 0], lines[g, RESIDUAL], lines[g, LEVERAGE]
        r_centre = np.float32(bulk_centre(r, kept))
        for k in range(len(proposals)):
            kind, uses_residual = (
                proposals[k, X_SCORE],
                proposals[k, USES_RESIDUAL] != 0,
            )
            t, key = T[g, proposals[k, DIRECTION]], keys[g, k]
            source = t if kind == PROJECTION else lines[g, EXTREME] if kind == CELL else leverage
            centre = np.float32(bulk_centre(t, kept) if kind == PROJECTION else 0.0)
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


@kernel
def search_tails(
    active: NDArray,
    proposals: NDArray,
    null: NDArray,
    keys: NDArray,
    centres: NDArray,
    T: NDArray,
    lines: NDArray,
    fit: NDArray,
    least_rows: NDArray,
    gaussian: NDArray,
    best: NDArray,
) -> None:
    """Find the cut that leaves `least_rows` and whose pull most exceeds its limit.

    A tail is a candidate if it is too heavy to be honest. Its pull is how far the fit of r on
    [1, t] moves without it, in the scale of the remaining rows. Running sums give that for every
    threshold. A gross cut, one past the limit for rough tables too, outranks all others.
    """
    m = keys.shape[2]
    for g in range(len(active)):
        best[g, RANK] = NO_CUT
        if not active[g]:
            continue
        p, n, r = fit[g, TERMS], fit[g, ROWS], lines[g, RESIDUAL]
        room = int(n - least_rows[g])
        least = max(fit[g, FLOOR] / fit[g, SCALE] * (fit[g, FLOOR] / fit[g, SCALE]), 1e-6)
        most_damage = most_lead = squares = 0.0
        for i in range(m):
            squares += r[i] * r[i]
        by_damage = by_lead = (0, (0.0, 0, 0.0, 0.0, False))
        for k in range(len(proposals)):
            kind, uses_residual = proposals[k, X_SCORE], proposals[k, USES_RESIDUAL]
            law = null[kind, uses_residual]
            t, key = T[g, proposals[k, DIRECTION]], keys[g, k]
            # Sums over the rest. They start as whitening and the normal equations leave them,
            # which counts a ridge penalty as rows that are never cut.
            st, sr, stt, str_, srr, score_sum = (
                0.0,
                0.0,
                n,
                0.0,
                squares,
                float(centres[g, k, SCORE_SUM]),
            )
            relief = min(1.0, math.sqrt(n / SMALL_TABLE)) if uses_residual else 1.0
            due, own_rank, lead, found = 1.0, NO_CUT, 0.0, (0.0, 0, 0.0, 0.0, False)
            for count in range(1, room + 1):
                top = key[np.uintp(m - count)]
                ti, ri, score = (
                    float(t[top & ROW_BITS]),
                    float(r[top & ROW_BITS]),
                    score_of(top),
                )
                st, sr, score_sum = st - ti, sr - ri, score_sum - score
                stt, str_, srr = stt - ti * ti, str_ - ti * ri, srr - ri * ri
                fall = int(top >> 16) - int(key[np.uintp(m - count - 1)] >> 16)
                # One rare branch: ties come at random, and testing them first would mispredict.
                if not ((fall > 0) & ((count >= due) | (fall >= GAP) | (count == room))):
                    continue
                due, rest, share = count * SIZE_STEP, n - count, count / n
                root_share = math.sqrt(share)
                cell = int(root_share * (law.shape[1] - 1) + 0.5)
                spread = max(stt - st * st / rest, 1e-6 * n)
                slope = (str_ - st * sr / rest) / spread
                if score * rest < law[HEAVY, cell] * score_sum:
                    continue
                moved = sr * sr / rest + slope * slope * spread
                shrink = law[REST_VARIANCE, cell]
                variance = max((srr - moved) / max(rest - p, 1.0) / shrink, least)
                pull = math.sqrt(moved / rest / variance)
                tail_variance = (1.0 - shrink * (1.0 - share)) / share
                held = max(1.0 - spread / n, 0.0)  # the tail's share of the variance of t
                tuning = (p if proposals[k, TUNED] else 1.0) * min(share, held)
                noise = NOISE_SD * math.sqrt(max(held, share)) + math.sqrt(tuning)
                noise *= math.sqrt(tail_variance / rest) * relief
                strict, rough = (
                    noise + law[GAUSSIAN_PULL, cell],
                    noise + ROUGH_PULL * root_share,
                )
                # A group set apart by a gap in x is no natural tail, even on a rough table.
                apart = (
                    kind == PROJECTION
                    and not uses_residual
                    and fall >= WIDE_GAP
                    and share < 0.5 * LARGE_SHARE
                )
                rough = strict if apart else rough
                gross = pull > rough
                rank = GROSS if gross else SUBTLE if uses_residual or gaussian[g] else DOUBTFUL
                fires = pull > (
                    strict
                    if share < LARGE_SHARE
                    else rough
                    if fall >= WIDE_GAP and gaussian[g]
                    else LARGE_MARGIN * rough
                )
                fires &= pull * pull * n > MATERIAL * p
                if (
                    kind >= DISTANCE
                    and gaussian[g]
                    and (uses_residual or share > 0.5 * LARGE_SHARE)
                ):
                    fires &= gross  # no fence could repeat a subtle cut of these kinds
                if fires and (rank > own_rank or (rank == own_rank and pull > lead * strict)):
                    own_rank, lead = rank, pull / strict
                    below = score_of(key[m - count - 1] + ROW_BITS + 1)
                    found = (0.5 * (score + below), count, pull, rough if gross else strict, apart)
            if own_rank == NO_CUT:
                continue
            handicap = UNFENCED_HANDICAP if kind >= DISTANCE else 1.0
            damage = found[2] * math.pow(found[1] / n, SHARE_POWER) / handicap
            if own_rank == GROSS and damage > most_damage:
                most_damage, by_damage = damage, (k, found)
            if own_rank > best[g, RANK] or (
                own_rank == best[g, RANK] and lead > handicap * most_lead
            ):
                best[g, RANK], most_lead, by_lead = own_rank, lead / handicap, (k, found)
        best[g, PROPOSAL], found = by_damage if best[g, RANK] == GROSS else by_lead
        best[g, THRESHOLD], best[g, COUNT], best[g, PULL], best[g, LIMIT], best[g, APART] = found
