"""The judge's network. A score is a sum of ramps, each of which rises along a mix of statistics."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from .jit import kernel
from .summaries import ZERO


class Judge(NamedTuple):
    """Each statistic is held within the range that the calibration saw, and standardised."""

    low: NDArray  # (statistics,), like the next three
    high: NDArray
    centre: NDArray
    inverse_sd: NDArray
    mixes: NDArray  # (statistics, ramps)
    offsets: NDArray  # (ramps,)
    heights: NDArray  # (ramps,)
    doubt: Any  # past this chance of a materially wrong fit, there is a rival


class Layers(NamedTuple):
    """What the network makes of some readings."""

    standard: NDArray  # (readings, statistics)
    ramps: NDArray  # (readings, ramps)
    scores: NDArray  # the log odds of each, up to a constant for each problem


@kernel
def run_network(judge: Judge, evidence: NDArray, layers: Layers) -> None:
    mixes, last = judge.mixes, len(judge.mixes) - 1
    for k in range(len(evidence)):
        standard, ramps, score = layers.standard[k], layers.ramps[k], ZERO
        for j in range(len(standard)):
            held = evidence[k, j] if evidence[k, j] > judge.low[j] else judge.low[j]  # NaN too
            held = held if held < judge.high[j] else judge.high[j]
            standard[j] = (held - judge.centre[j]) * judge.inverse_sd[j]
        for h in range(len(ramps)):
            ramps[h] = judge.offsets[h]
        for j in range(0, len(standard), 3):
            j1, j2 = min(j + 1, last), min(j + 2, last)
            a, b, c = standard[j], standard[j1] * (j1 > j), standard[j2] * (j2 > j1)
            for h in range(len(ramps)):
                ramps[h] += a * mixes[j, h] + b * mixes[j1, h] + c * mixes[j2, h]
        for h in range(len(ramps)):
            ramps[h] = ramps[h] if ramps[h] > ZERO else ZERO
            score += ramps[h] * judge.heights[h]
        layers.scores[k] = score
