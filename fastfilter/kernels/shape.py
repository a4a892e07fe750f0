"""Whether the rows in use look like the paper's model: Gaussian x, and even Gaussian noise."""

import math

from numpy.typing import NDArray

from .cuts import CHANCE
from .jit import kernel, subkernel
from .state import Fits, one_fit
from .whiten import residuals

# Each test is a correlation with a Hermite polynomial, which is 0 in the model. What is left of an
# attack that the filter cannot see stays below this.
SLACK = 0.15


@subkernel
def departure(values: NDArray, r: NDArray, used: NDArray) -> float:
    """The largest of the tests of these values: their skew and tails, and r's bend and fan."""
    n = mean = variance = 1e-30
    for i in range(len(used)):
        n, mean = n + used[i], mean + used[i] * values[i]
    mean /= n
    for i in range(len(used)):
        variance += used[i] * (values[i] - mean) * (values[i] - mean)
    if variance < 1e-20 * n:
        return 0.0
    inverse = math.sqrt(n / variance)
    skew = tails = bend = wave = fan = ends = 0.0
    for i in range(len(used)):
        t, weight, size = (values[i] - mean) * inverse, used[i], r[i] * r[i] - 1.0
        second = weight * (t * t - 1.0)
        third = t * (second - 2.0 * weight)
        skew, tails = skew + third, tails + t * third - 3.0 * second
        bend, wave = bend + r[i] * second, wave + r[i] * third
        fan, ends = fan + size * t * weight, ends + size * second
    of_third, of_second = max(abs(skew), abs(wave)) / 6**0.5, max(abs(bend), abs(fan)) / 2**0.5
    return max(of_third, of_second, abs(tails) / 24**0.5, abs(ends) / 2) / n


@kernel
def look_gaussian(
    active: NDArray, fits: Fits, columns: NDArray, used: NDArray, lines: NDArray
) -> None:
    """Clear `active` where a column, the fitted values or the residuals fail a test."""
    r, other = lines[0], lines[1]
    for g in range(len(active)):
        if not active[g]:
            continue
        fit, q = one_fit(fits, g), columns.shape[1]
        residuals(fit, columns[g], r)
        bound, level = (
            max(SLACK, math.sqrt((CHANCE * CHANCE + 2 * math.log(q)) / fit.facts.rows)),
            0.0,
        )
        for i in range(len(r)):
            other[i] = columns[g, q - 1, i] - r[i] * fit.facts.noise
            level += used[g, i] * r[i]
        active[g] = abs(level) < bound * fit.facts.rows and fit.facts.noise > 0.0
        for j in range(q):
            if j == q - 1:  # the residuals themselves, against a partner that bends nowhere
                for i in range(len(r)):
                    other[i] = 1.0
            values = other if j == 0 else r if j == q - 1 else columns[g, j]
            active[g] = active[g] and departure(values, other if j == q - 1 else r, used[g]) < bound
