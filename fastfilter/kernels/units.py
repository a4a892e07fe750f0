"""Robust units for each column, from a few of its rows, and the way back from them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .state import Drawn, Fits

# A cell this many spreads out leaves no digits for the other rows of a float64 Gram matrix.
WILD_SPREADS = 1e12
# Where the sample shows no spread, only a cell whose square could overflow is wild.
WILD_MAGNITUDE = 1e140
GOLDEN = (5**0.5 - 1) / 2


@subkernel
def spaced_row(k: int, count: int, n: int) -> int:
    """The k-th of `count` rows among n. Steps by the golden ratio never lock on to a period."""
    if n <= count:
        return k
    start, stop = k * n // count, (k + 1) * n // count
    turns = k * GOLDEN
    return start + int((turns - int(turns)) * (stop - start))


@kernel
def pick_pilot(drawn: Drawn, pilot: NDArray) -> None:
    """Copy a few rows into the columns of `pilot`, padded with infinity."""
    (X, y, numbers, sizes), width = drawn, pilot.shape[2]
    d = X.shape[2]
    for g in range(len(X)):
        for k in range(width):
            i = np.uintp(numbers[spaced_row(k, width, sizes[g])])
            for j in range(d):
                pilot[g, j, k] = X[g, i, j] if k < sizes[g] else np.inf
            pilot[g, d, k] = y[g, i] if k < sizes[g] else np.inf


@subkernel
def median_distance(column: NDArray, centre: float) -> float:
    """Of the cells of a sorted column that are off centre. That gives a dummy its step."""
    n, below, above = len(column), 0, 0
    for k in range(n):
        below += column[k] < centre
        above += column[k] > centre
    if math.isnan(column[n - 1]):  # it is refused later
        return 0.0
    # The nearer half of them has so many on the left. Halve the range of that number.
    wanted, first = (below + above + 1) // 2, n - above
    least, most = max(wanted - above, 0), min(wanted, below)
    while least < most:
        left = (least + most) // 2
        if centre - column[below - 1 - left] < column[first + wanted - left - 1] - centre:
            least = left + 1
        else:
            most = left
    on_left = centre - column[below - least] if least else 0.0
    return max(on_left, column[first + wanted - least - 1] - centre if least < wanted else 0.0)


@kernel
def measure_units(drawn: Drawn, pilot: NDArray, centred: bool, units: NDArray) -> None:
    """From sorted pilot columns: the median, and the median distance from it."""
    X, y, numbers, sizes = drawn
    d = X.shape[2]
    for g in range(len(X)):
        n = min(sizes[g], pilot.shape[2])
        units[g, 0].inverse_spread = 1.0
        for j in range(d + 1):
            column, unit, levels = pilot[g, j, :n], units[g, j + 1], 1
            centre = 0.5 * column[n // 2] + 0.5 * column[(n - 1) // 2] if centred else 0.0
            spread = median_distance(column, centre)
            for k in range(1, n):
                levels += column[k] != column[k - 1]
            for i in numbers[: 0 if spread else sizes[g]]:  # a rare level that the pilot missed
                step = abs((X[g, i, j] if j < d else y[g, i]) - centre)
                if step > 0.0 and (spread == 0.0 or step < spread):
                    spread, levels = step, 2
            few = n // 16
            unit.rare = column[few] == column[n - 1 - few]
            known = spread > 1e-300
            unit.centre, unit.discrete = centre, 2 < 2 * levels < n
            unit.inverse_spread = 1.0 / spread if known else 1.0
            unit.inverse_wild = 1.0 / (WILD_SPREADS if known else WILD_MAGNITUDE)


@kernel
def report(fits: Fits, fit_intercept: bool, estimates: Any, outcomes: NDArray) -> bool:
    """Write the slopes, intercepts and scales in the user's units, and each `OUTCOME`'s limits.

    Returns whether every fit has rows and is finite.
    """
    (coef, intercept, scale), sound = estimates, True
    for g in range(len(coef)):
        units, facts, y = fits.units[g], fits.facts[g], fits.units[g, -1]
        level = y.centre + fits.beta[g, 0] / y.inverse_spread
        for j in range(coef.shape[1]):
            coef[g, j] = fits.beta[g, j + 1] * (units[j + 1].inverse_spread / y.inverse_spread)
            level -= coef[g, j] * units[j + 1].centre
        intercept[g], scale[g] = level if fit_intercept else 0.0, facts.noise / y.inverse_spread
        sound &= facts.rows > 0.0 and math.isfinite(level) and math.isfinite(scale[g])
        if facts.noise:
            outcomes[g].knee = facts.knee / facts.noise
        if facts.noise and facts.limit < np.inf:
            outcomes[g].cutoff = facts.limit / facts.noise
    return sound
