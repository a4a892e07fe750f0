"""The judge's network. A score is a sum of ramps, in two layers.

Those of the first rise along mixes of the statistics, and those of the second along mixes of those.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .jit import kernel, subkernel
from .summaries import ZERO


class Layer(NamedTuple):
    mixes: NDArray  # (inputs, ramps)
    offsets: NDArray  # (ramps,)
    heights: NDArray  # (ramps,)


class Judge(NamedTuple):
    """Each statistic is held within the range that the calibration saw, and standardised."""

    ranges: NDArray  # (4, statistics): the low end, the high end, the centre, and 1 / sd
    first: Layer
    second: Layer
    doubt: float  # past this chance of a materially wrong fit, there is a rival


class Weighing(NamedTuple):
    """What the network makes of some readings. Each array has a leading axis of them."""

    standard: NDArray
    first: NDArray  # the ramps of each layer
    second: NDArray
    scores: NDArray  # log odds, up to a constant for each problem


@subkernel
def climb_ramps(layer: Layer, inputs: NDArray, ramps: NDArray) -> np.float32:
    """Fill them, and return their part of the score."""
    mixes, last, score = layer.mixes, len(inputs) - 1, ZERO
    for h in range(len(ramps)):
        ramps[h] = layer.offsets[h]
    for j in range(0, len(inputs), 3):
        j1, j2 = min(j + 1, last), min(j + 2, last)
        a, b, c = inputs[j], inputs[j1] * (j1 > j), inputs[j2] * (j2 > j1)
        for h in range(len(ramps)):
            ramps[h] += a * mixes[j, h] + b * mixes[j1, h] + c * mixes[j2, h]
    for h in range(len(ramps)):
        ramps[h] = ramps[h] if ramps[h] > ZERO else ZERO
        score += ramps[h] * layer.heights[h]
    return score


@kernel
def run_network(judge: Judge, evidence: NDArray, out: Weighing) -> None:
    low, high = judge.ranges[0], judge.ranges[1]
    for k in range(len(evidence)):
        for j in range(len(low)):
            held = evidence[k, j] if evidence[k, j] > low[j] else low[j]  # NaN too
            held = held if held < high[j] else high[j]
            out.standard[k, j] = (held - judge.ranges[2, j]) * judge.ranges[3, j]
        out.scores[k] = climb_ramps(judge.first, out.standard[k], out.first[k])
        out.scores[k] += climb_ramps(judge.second, out.first[k], out.second[k])
