"""Robust units for each column, and rows expressed in them.

A standardised row is [1, x, y], each cell less its column's centre and over its spread.
`units[g]` holds one line for each of the names below, laid out like such a row.
"""

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel

CENTRE, INVERSE_SPREAD, INVERSE_WILD, PENALTY, DUMMY = range(5)
UNITS = 5

# A cell this many spreads out leaves no digits for the other rows of a float64 Gram matrix.
WILD_SPREADS = 1e12
# A dummy's rarer value is at most this many spreads out. A further one is a repeated error.
DUMMY_REACH = 1e3
# Where the sample shows no spread, only a cell whose square could overflow is wild.
WILD_MAGNITUDE = 1e140
# A median of y shared by more rows than this is an atom (a rating, a count), not a chance tie,
ATOM_SHARE = 0.15
# provided that this many rows differ from it. Fewer are stray values in a constant target.
ATOM_EXCEPTIONS = 3
# A column is a dummy, perhaps a damaged one, if two values cover this share of its rows, and the
# rarer covers this share of the rows that the commoner leaves.
DUMMY_COVER, DUMMY_RARER = 0.82, 0.15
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
    """From sorted pilot columns: the median, and the median of the nonzero distances to it.

    Leaving out zeros gives a dummy the spread 1, where its MAD is 0. `grain` is 1 if y has an
    atom at its centre, and 0 otherwise.
    """
    d = X.shape[2]
    for g in range(len(X)):
        n = min(sizes[g], pilot.shape[2])
        units[g, CENTRE, 0], units[g, INVERSE_SPREAD, 0], units[g, INVERSE_WILD, 0] = (
            0.0,
            1.0,
            1.0,
        )
        for j in range(d + 1):
            column = pilot[g, j]
            centre = 0.5 * column[n // 2] + 0.5 * column[(n - 1) // 2] if centred else 0.0
            below = above = 0
            for k in range(n):
                below += column[k] < centre
                above += column[k] > centre
            low, high, spread = below - 1, n - above, 0.0
            for _ in range((below + above + 1) // 2):  # merge the two sides outwards
                if high == n or (low >= 0 and centre - column[low] < column[high] - centre):
                    spread = centre - column[low]
                    low -= 1
                else:
                    spread = column[high] - centre
                    high += 1
            run, longest, other = 0, 0, centre  # the commonest value besides the centre
            for k in range(n):
                run = run + 1 if k and column[k] == column[k - 1] else 1
                if run > longest and column[k] != centre:
                    longest, other = run, column[k]
            covered = j < d and n - below - above + longest >= DUMMY_COVER * n
            if (
                covered
                and longest > max(1.0, DUMMY_RARER * (below + above))
                and abs(other - centre) < DUMMY_REACH * spread
            ):
                spread, units[g, DUMMY, j + 1] = abs(other - centre), 1.0
            if spread == 0.0:  # a rare level that the pilot missed: its smallest step
                for i in range(sizes[g]):
                    step = abs((X[g, i, j] if j < d else y[g, i]) - centre)
                    if step > 0.0 and (spread == 0.0 or step < spread):
                        spread = step
            known = spread > 1e-300
            units[g, CENTRE, j + 1] = centre
            units[g, INVERSE_SPREAD, j + 1] = 1.0 / spread if known else 1.0
            units[g, INVERSE_WILD, j + 1] = 1.0 / (WILD_SPREADS if known else WILD_MAGNITUDE)
            grain[g] = ATOM_EXCEPTIONS <= below + above < (1.0 - ATOM_SHARE) * n


@subkernel
def standardise(X: NDArray, y: NDArray, units: NDArray, rows: NDArray, wild: NDArray) -> None:
    """Write standardised rows. A row with a wild or non-finite cell is marked, and zeroed."""
    d = X.shape[1]
    centre, inverse, tame = (
        units[CENTRE, 1:],
        units[INVERSE_SPREAD, 1:],
        units[INVERSE_WILD, 1:],
    )
    for i in range(len(X)):
        target = (y[i] - centre[d]) * inverse[d]
        excess = abs(target) * tame[d]
        for j in range(d):
            cell = (X[i, j] - centre[j]) * inverse[j]
            rows[i, j + 1] = cell
            excess += abs(cell) * tame[j]
        rows[i, 0], rows[i, d + 1], wild[i] = 1.0, target, not excess <= 1.0
        if wild[i]:
            for j in range(d + 2):
                rows[i, j] = 0.0
