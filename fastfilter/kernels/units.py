"""Robust units for each column.

A standardised row is [1, x, y], each cell less its column's centre and over its spread.
`units[g]` holds one line for each of the names below, laid out like such a row.
"""

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel

# IN_MADS is the spread over the median distance from the centre.
CENTRE, INVERSE_SPREAD, INVERSE_WILD, IN_MADS, PENALTY, DUMMY = range(6)
UNITS = 6

# A cell this many spreads out leaves no digits for the other rows of a float64 Gram matrix.
WILD_SPREADS = 1e12
# The spread leaves out this share of the rows, the furthest. A half would let a value that nearly
# half of the rows share shrink it to nothing.
OUTER_SHARE = 0.33
# It is at most this many median distances, so that bad rows cannot take the digits of the rest.
SPREAD_REACH = 1e4
# Cells this many spreads out are far. The search cannot see the other rows' slope beside them.
FAR = 50.0
# The cells inside a gap set the spread if they are this share of those off centre, unless the gap
# is so wide that they are only rounding.
INNER_SHARE, ROUNDING_GAP = 0.1, 1e10
# A median distance this many times a repeated value shows that it is not the column's scale.
THIRD_REACH = 30.0
# Where the sample shows no spread, only a cell whose square could overflow is wild.
WILD_MAGNITUDE = 1e140
# A median of y shared by more rows than this is an atom (a rating, a count), not a chance tie,
ATOM_SHARE = 0.15
# provided that this many rows differ from it. Fewer are stray values in a constant target.
ATOM_EXCEPTIONS = 3
# A value that this share of y takes is its centre, if within this many median distances of the
# median. A further one may be a code for missing values.
MODE_SHARE, MODE_REACH = 0.3, 3.0
# A column is a dummy, perhaps a damaged one, if two values cover this share of its rows, and the
# rarer covers this share of the rows that the commoner leaves.
DUMMY_COVER, DUMMY_RARER = 0.6, 0.15
# Steps by the golden ratio cover a range evenly, and never lock on to a period in the rows.
GOLDEN = 0.6180339887498949


@kernel
def pick_pilot(X: NDArray, y: NDArray, sizes: NDArray, pilot: NDArray) -> None:
    """Copy a few rows into the columns of `pilot`, padded with infinity."""
    d, width = X.shape[2], pilot.shape[2]
    for g in range(len(X)):
        for k in range(width):
            i = k if sizes[g] <= width else int(k * GOLDEN % 1.0 * sizes[g])
            for j in range(d):
                pilot[g, j, k] = X[g, i, j] if k < sizes[g] else np.inf
            pilot[g, d, k] = y[g, i] if k < sizes[g] else np.inf


@subkernel
def distances(column: NDArray, centre: float) -> tuple[int, float, float]:
    """Of a sorted column: how many cells are off centre, their median distance, and the spread.

    The more cells sit at the centre, the more of the others may be bad, so the fewer are left out.
    A repeated value beyond a wide gap, as codes for missing values are, is always left out.
    """
    n, below, above = len(column), 0, 0
    for k in range(n):
        below += column[k] < centre
        above += column[k] > centre
    others, low, high, median, spread = below + above, below - 1, n - above, 0.0, 0.0
    inner = max(ATOM_EXCEPTIONS, INNER_SHARE * others, others - 0.5 * n)
    for rank in range(int(others * (1.0 - OUTER_SHARE * others / n) + 0.5)):
        left = centre - column[low] if low >= 0 else np.inf
        right = column[high] - centre if high < n else np.inf
        leftwards = (high == n) | (left < right)
        step = left if leftwards else right
        if rank >= inner and FAR * spread < step < ROUNDING_GAP * spread:
            at, beyond = (low, low - 1) if leftwards else (high, high + 1)
            if 0 <= beyond < n and column[at] == column[beyond]:
                break
        spread, low, high = step, low - leftwards, high + 1 - leftwards
        median = spread if 2 * rank < others else median
    return others, median, min(spread, SPREAD_REACH * median)


@kernel
def measure_units(
    X: NDArray,
    y: NDArray,
    sizes: NDArray,
    pilot: NDArray,
    centred: bool,
    units: NDArray,
    grain: NDArray,
) -> None:
    """From sorted pilot columns: the median, and a quantile of the nonzero distances to it.

    Leaving out zeros gives a dummy the spread 1, where its MAD is 0. If y has an atom at its
    centre, `grain` is the median distance of its other values, in spreads.
    """
    d = X.shape[2]
    for g in range(len(X)):
        n = min(sizes[g], pilot.shape[2])
        units[g, INVERSE_SPREAD, 0] = 1.0
        for j in range(d + 1):
            column = pilot[g, j, :n]
            centre = 0.5 * column[n // 2] + 0.5 * column[(n - 1) // 2] if centred else 0.0
            others, median, spread = distances(column, centre)
            for k in range(n - int(MODE_SHARE * n) if centred and j == d and n > 20 else 0):
                tied = column[k] == column[k + int(MODE_SHARE * n)]
                if tied and 0.0 < abs(column[k] - centre) < MODE_REACH * median:
                    centre = column[k]
                    others, median, spread = distances(column, centre)
                    break
            run, longest, step = 0, 0, 0.0  # to the commonest value besides the centre
            for k in range(1, n):
                run = run + 1 if column[k] == column[k - 1] != centre else 0
                if run > longest:
                    longest, step = run, abs(column[k] - centre)
            two_values = n - others + longest + 1 >= DUMMY_COVER * n
            repeated = (j < d) & (longest + 1 > DUMMY_RARER * others)
            if two_values & repeated & (median / THIRD_REACH < step < FAR * spread):
                spread, units[g, DUMMY, j + 1] = step, 1.0
            for i in range(0 if others else sizes[g]):  # a rare level that the pilot missed
                step = abs((X[g, i, j] if j < d else y[g, i]) - centre)
                if step > 0.0 and (spread == 0.0 or step < spread):
                    spread = step
            known = spread > 1e-300
            units[g, CENTRE, j + 1] = centre
            units[g, INVERSE_SPREAD, j + 1] = 1.0 / spread if known else 1.0
            units[g, INVERSE_WILD, j + 1] = 1.0 / (WILD_SPREADS if known else WILD_MAGNITUDE)
            units[g, IN_MADS, j + 1] = spread / median if known and others else 1.0
            atom = ATOM_EXCEPTIONS <= others < (1.0 - ATOM_SHARE) * n
            grain[g] = median / spread if atom else 0.0
