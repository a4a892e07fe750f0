"""Summaries of short float32 lines, in loops that vectorise. A weight is 1 or 0."""

import math

import numpy as np
from numpy.typing import NDArray

from .jit import subkernel

ZERO, ONE, INFINITY = np.float32(0.0), np.float32(1.0), np.float32(np.inf)
# The median of |N(0, 1)|.
GAUSSIAN_MAD = 0.6744897501960817
# Keeps a ratio of two sums finite where both are 0.
TINY = 1e-30


@subkernel
def ranked(sizes: NDArray, rank: float) -> float:
    """A bound, at most 2% too high, with more than `rank` of these sizes at or below it.

    Counting passes find the bits of a float two at a time, much sooner than a partition would.
    """
    bits = 0x5555  # the low bits keep the bounds off the round numbers that cells may equal
    for place in range(29, 16, -2):
        step, below = 1 << place, np.float32(math.floor(rank))
        first = np.uint32(bits + step).view(np.float32)
        second = np.uint32(bits + 2 * step).view(np.float32)
        third = np.uint32(bits + 3 * step).view(np.float32)
        low = middle = high = ZERO
        for i in range(len(sizes)):  # past infinity a bound is NaN, which counts every size
            low += ZERO if sizes[i] >= first else ONE
            middle += ZERO if sizes[i] >= second else ONE
            high += ZERO if sizes[i] >= third else ONE
        bits += step * (int(low <= below) + int(middle <= below) + int(high <= below))
    return float(np.uint32(min(bits + (1 << 17), 0x7F000000)).view(np.float32))


@subkernel
def total(values: NDArray, weight: NDArray) -> float:
    found = ZERO
    for i in range(len(weight)):
        found += values[i] * weight[i]
    return float(found)


@subkernel
def quantile(values: NDArray, weight: NDArray, share: float, scratch: NDArray) -> float:
    """Of the sizes of the values."""
    count = ZERO
    for i in range(len(weight)):
        scratch[i] = abs(values[i]) if weight[i] > ZERO else INFINITY
        count += weight[i]
    return ranked(scratch[: len(weight)], share * count)


@subkernel
def moments_of(values: NDArray, weight: NDArray, count: float) -> tuple[float, float, float, float]:
    """The mean, the sd, the skewness and the kurtosis, of values whose size is at most 1e6."""
    mean, s2, s3, s4 = np.float32(total(values, weight) / count), ZERO, ZERO, ZERO
    for i in range(len(weight)):
        x = (values[i] - mean) * weight[i]
        s2, s3, s4 = s2 + x * x, s3 + x * x * x, s4 + x * x * x * x
    variance = float(s2) / count + 1e-12
    sd = math.sqrt(variance)
    return (
        float(mean),
        sd,
        float(s3) / count / variance / sd,
        max(float(s4) / count / variance / variance, 1.0),
    )


@subkernel
def correlation(a: NDArray, b: NDArray, weight: NDArray) -> float:
    """Of values of size near 1. It shrinks to 0 where one of them hardly varies."""
    n = sa = sb = saa = sbb = sab = np.float32(TINY)
    for i in range(len(weight)):
        x, y = a[i] * weight[i], b[i] * weight[i]
        n, sa, sb = n + weight[i], sa + x, sb + y
        saa, sbb, sab = saa + x * x, sbb + y * y, sab + x * y
    spread_a, spread_b = saa - sa * sa / n + 1e-4 * n, sbb - sb * sb / n + 1e-4 * n
    return float(sab - sa * sb / n) / math.sqrt(abs(spread_a * spread_b) + TINY)


@subkernel
def log_ratio(a: float, b: float) -> float:
    return math.log((a + TINY) / (b + TINY))
