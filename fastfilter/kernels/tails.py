"""The search over sorted scores for the tail that pulls the fit most."""

import math

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .moments import FLOOR, ROWS, SCALE, TERMS
from .scores import (
    DIRECTION,
    DISTANCE,
    NOTHING,
    PROJECTION,
    ROW_BITS,
    SCORE_SUM,
    SLANT,
    TUNED,
    USES_RESIDUAL,
    X_SCORE,
    score_of,
)

# The lines of `null[kind]`, each indexed by the square root of the share of rows cut.
HEAVY, REST_VARIANCE, GAUSSIAN_PULL, EDGE = range(4)
# The best cut of a round, in `best[g]`.
RANK, PROPOSAL, THRESHOLD, COUNT, PULL, LIMIT, APART, LEAD = range(8)
VERDICT = 8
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
# A small group set apart by a gap in x is no natural tail, and is allowed half as much.
APART_PULL = 0.5
# Gross cuts compete by pull times share to this power. Larger groups go first, because a few
# honest rows that anchor a direction against a bad cluster also have a large pull.
SHARE_POWER = 0.25
# A dragged fit makes honest residuals large, so a gross cut by x alone is preferred by this factor.
BY_X_BONUS = 1.5
# A larger cut may be the honest rows around a tight cluster, so without a gap it needs a margin.
LARGE_SHARE, LARGE_MARGIN = 0.32, 1.3
# Half of that, so that a few such groups still leave the honest rows in charge.
SMALL_SHARE = 0.16
# Honest rows pull when cut on a slant, above all if their noise fans out, so it needs a margin.
SLANT_MARGIN, ROUGH_SLANT_MARGIN = 1.2, 1.5
# With less of the residual in it than this, a gap on a slant may only be that between two levels.
LEAST_SLANT = 0.5
# A slant that takes more of the variance of x than this may leave a level to its few bad rows.
SLANT_HELD = 0.85
# Honest rows are the far ones beside a tight cluster, so a larger cut by distance needs a gap.
DISTANT_SHARE = 0.2
# A tail in x starts no nearer than a Gaussian's would, or than this part of that if it is gross.
GROSS_EDGE = 0.9
# A cut by residual that shrinks the scale by more than the second factor counts as a pull of the
# first times the excess. Student's t with 3 degrees of freedom stays below it.
SWAMP_PULL, SWAMP_FREE = 0.7, 1.7
# A cut is worth a round if it moves the fit by this part of its squared sampling error.
MATERIAL = 0.3
# Cuts that a fence can repeat on unseen rows are preferred to others up to this factor better.
UNFENCED_HANDICAP = 1.3
# Cuts are tried at sizes this far apart, and wherever the score falls by this many 256ths of
# an octave.
SIZE_STEP, GAP = 1.15, 24
# A fall of a quarter, in the same units.
WIDE_GAP = 96
# With less of the variance of t left, the rest has no slope: what remains is rounding.
LEAST_SPREAD = 1e-4


@subkernel
def rank_cut(
    pull: float,
    strict: float,
    rough: float,
    share: float,
    gap: bool,
    kind: int,
    by_x: bool,
    gaussian: bool,
) -> int:
    """What a pull proves, given the limits for Gaussian and for rough tables."""
    if kind == SLANT:
        if pull <= rough * (SLANT_MARGIN if gaussian else ROUGH_SLANT_MARGIN):
            return NO_CUT
        return SUBTLE if share < LARGE_SHARE else GROSS if gap else NO_CUT
    if kind == DISTANCE and share > DISTANT_SHARE and not gap:
        return NO_CUT
    if share >= LARGE_SHARE:
        return GROSS if pull > rough * (1.0 if gap else LARGE_MARGIN) else NO_CUT
    if pull > rough:
        return GROSS
    if pull <= strict:
        return NO_CUT
    if not gaussian:
        return DOUBTFUL if by_x else SUBTLE
    # A fence on distance can repeat only a small cut that looked at nothing else.
    return SUBTLE if kind < DISTANCE or (by_x and share < SMALL_SHARE) else NO_CUT


@subkernel
def scan_tail(
    proposal: NDArray,
    law: NDArray,
    key: NDArray,
    score_sum: float,
    t: NDArray,
    slant: float,
    r: NDArray,
    fit: NDArray,
    room: int,
    gaussian: bool,
    found: NDArray,
) -> None:
    """Write the cut of one ranking with the best rank, and then the best lead over its limit.

    A tail is a candidate if it is too heavy to be honest. Its pull is how far the fit of r on
    [1, t] moves without it, in the scale of the remaining rows. Running sums give that for every
    threshold. If t has a part `slant` of r in it, the pull is along the remainder.
    """
    m, n, p = len(key), fit[ROWS], fit[TERMS]
    kind, by_x = proposal[X_SCORE], proposal[USES_RESIDUAL] == 0
    floor = fit[FLOOR] / fit[SCALE]
    relief = 1.0 if by_x else min(1.0, math.sqrt(n / SMALL_TABLE))
    # Sums over the rest. They start as whitening and the normal equations leave them, which
    # counts a ridge penalty as rows that are never cut.
    st = sr = str_ = 0.0
    stt, squares = n, np.float32(0.0)
    for i in range(m):
        squares += r[i] * r[i]
    srr, due, summed = np.float64(squares), 1.0, 0
    stretch = 1.0 / math.sqrt(max(1.0 - slant * slant, 1e-4))
    found[RANK] = found[LEAD] = NO_CUT
    for count in range(1, room + 1):
        top, next_key = key[np.uintp(m - count)], key[np.uintp(m - count - 1)]
        score = score_of(top)
        score_sum -= score
        fall = int(top >> 16) - int(next_key >> 16)
        # One rare branch: ties come at random, and testing them first would mispredict.
        if not ((fall > 0) & ((count >= due) | (fall >= GAP) | (count == room))):
            continue
        due, rest, share = count * SIZE_STEP, n - count, count / n
        cell = int(math.sqrt(share) * (law.shape[1] - 1) + 0.5)
        if score * rest < law[HEAVY, cell] * score_sum:
            continue

        while summed < count:  # most tails are never heavy, so these sums wait until one is
            summed += 1
            row = key[np.uintp(m - summed)] & ROW_BITS
            ri = np.float64(r[row])
            ti = (t[row] - slant * ri) * stretch
            st, sr, stt, str_, srr = st - ti, sr - ri, stt - ti * ti, str_ - ti * ri, srr - ri * ri
        spread, tilt = stt - st * st / rest, str_ - st * sr / rest
        if spread < LEAST_SPREAD * n:
            spread, tilt = LEAST_SPREAD * n, 0.0
        moved, shrink = sr * sr / rest + tilt * tilt / spread, law[REST_VARIANCE, cell]
        variance = max((srr - moved) / max(rest - p, 1.0) / shrink, floor * floor + 1e-6)
        pull = math.sqrt(moved / rest / variance)
        if kind == NOTHING:  # errors that cancel pull little, but they swamp the honest rows
            pull = max(pull, SWAMP_PULL * (1.0 / math.sqrt(variance) - SWAMP_FREE))
        if pull * pull * n < MATERIAL * p:
            continue

        held = max(1.0 - spread / n, 0.0)  # the tail's share of the variance of t
        if kind == SLANT and held > SLANT_HELD:
            continue
        tuning = (p if proposal[TUNED] else 1.0) * min(share, held)
        tail_variance = (1.0 - shrink * (1.0 - share)) / share
        noise = NOISE_SD * math.sqrt(max(held, share)) + math.sqrt(tuning)
        noise *= math.sqrt(tail_variance / rest) * relief
        strict, gap = noise + law[GAUSSIAN_PULL, cell], fall >= WIDE_GAP
        apart = gap & by_x & (kind == PROJECTION) & (share < SMALL_SHARE)
        rough = noise + (APART_PULL if apart else ROUGH_PULL) * math.sqrt(share)
        gap &= (kind != SLANT) | (abs(slant) > LEAST_SLANT)
        rank = rank_cut(pull, strict, rough, share, gap, kind, by_x, gaussian)
        if score < law[EDGE, cell] * (GROSS_EDGE if rank == GROSS else 1.0):
            continue  # the rest is narrow because a cluster sits in it
        if rank > found[RANK] or (rank == found[RANK] > NO_CUT and pull > found[LEAD] * strict):
            found[RANK], found[LEAD], found[COUNT], found[APART] = rank, pull / strict, count, apart
            found[PULL], found[LIMIT] = pull, rough if rank == GROSS else strict
            found[THRESHOLD] = 0.5 * (score + score_of(np.uint32(next_key + ROW_BITS + 1)))


@kernel
def search_tails(
    active: NDArray,
    proposals: NDArray,
    null: NDArray,
    keys: NDArray,
    centres: NDArray,
    V: NDArray,
    T: NDArray,
    Z: NDArray,
    fit: NDArray,
    least_rows: NDArray,
    gaussian: NDArray,
    found: NDArray,
    best: NDArray,
) -> None:
    """Choose among the proposals' cuts that leave `least_rows`. `found` is scratch for one."""
    for g in range(len(active)):
        best[g, RANK], most = NO_CUT, 0.0
        if not active[g]:
            continue
        r, room = Z[g, -1], int(fit[g, ROWS] - least_rows[g])
        for k in range(len(proposals)):
            proposal, total = proposals[k], centres[g, k, SCORE_SUM]
            law, t = null[proposal[X_SCORE], proposal[USES_RESIDUAL]], T[g, proposal[DIRECTION]]
            slant = np.float64(V[g, proposal[DIRECTION], -1])
            scan_tail(
                proposal, law, keys[g, k], total, t, slant, r, fit[g], room, gaussian[g], found
            )
            if found[RANK] == NO_CUT or found[RANK] < best[g, RANK]:
                continue
            damage = found[PULL] * math.pow(found[COUNT], SHARE_POWER)
            damage *= 1.0 if proposal[USES_RESIDUAL] else BY_X_BONUS
            merit = damage if found[RANK] == GROSS else found[LEAD]
            merit /= UNFENCED_HANDICAP if proposal[X_SCORE] == DISTANCE else 1.0
            if found[RANK] > best[g, RANK] or merit > most:
                found[PROPOSAL], most = k, merit
                for j in range(VERDICT):
                    best[g, j] = found[j]
