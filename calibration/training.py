"""Fits the judge to lessons, so that it gives its chances to the readings that cost least."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from calibration.harvest import Lesson
from fastfilter.filter.judge import weigh
from fastfilter.kernels.evidence import STATISTICS
from fastfilter.kernels.network import Judge, Layer

RAMPS, EPOCHS, BATCH, RATE, DECAY = (96, 32), 16, 256, 4e-3, 0.1
# A reading that costs this much more than the best counts 1/e as much towards being right.
SLACK = 0.1
# The weight of the expected regret beside that log likelihood, and the largest regret that counts.
REGRET_WEIGHT, WORST = 2.0, 1.2
# Users' tables are more often clean than these cases are.
CLEAN_WEIGHT = 1.5
# To leave least squares on a clean table spoils its intervals, by about this over the spare rows.
NEEDLESS = 0.6


def _needless(lesson: Lesson) -> float:
    rows, terms = (np.exp(lesson.evidence[0, STATISTICS.index(name)]) for name in ("rows", "terms"))
    return NEEDLESS / max(float(rows - terms), 1.0) * (lesson.fault == "clean")


def weight_of(lesson: Lesson) -> float:
    """A cost far past the slack counts no more than one near it, so the weight must say so."""
    return (CLEAN_WEIGHT if lesson.fault == "clean" else 1.0) * (1 + _needless(lesson) / SLACK)


def cost(lesson: Lesson) -> NDArray:
    """Mostly the log of the test error. Beating undamaged least squares earns little more."""
    error = np.log(np.nan_to_num(lesson.error, nan=np.inf).clip(0.75, 1e9))
    shift = np.log1p(np.nan_to_num(lesson.shift, nan=np.inf).clip(0, 1e6) ** 2)
    # A published table has entry errors of its own, so a few gross rows may go at no cost.
    gross = lesson.evidence[:, STATISTICS.index("least_miss")] > np.log(8)
    excused = lesson.is_public & gross & (lesson.lost < 0.01)
    rows = 0.2 * lesson.lost + 0.04 * ((lesson.lost > 0) & ~excused) + 0.04 * lesson.missed
    rows[1:] += _needless(lesson)
    return 0.8 * np.maximum(error, 0.3 * error) + 0.1 * shift + rows + 0.1 * lesson.missed_gross


class Runs(NamedTuple):
    """Where each case's readings lie in a flat array."""

    first: NDArray
    sizes: NDArray

    def each(self, reduction: np.ufunc, values: NDArray) -> NDArray:
        """Each reading's case's total."""
        return reduction.reduceat(values, self.first).repeat(self.sizes)

    def shares(self, values: NDArray) -> NDArray:
        return values / self.each(np.add, values)


def runs_of(sizes: NDArray) -> Runs:
    return Runs(sizes.cumsum() - sizes, sizes)


def _untrained(evidence: NDArray, rng: np.random.Generator) -> Judge:
    def layer(inputs: int, ramps: int) -> Layer:
        mixes = rng.normal(0, 0.8 / inputs**0.5, (inputs, ramps))
        return Layer(*map(np.float32, (mixes, np.zeros(ramps), rng.normal(0, 0.1, ramps))))

    low, high = np.nanquantile(evidence, [0.001, 0.999], axis=0)
    held = np.fmin(np.fmax(evidence, low), high)
    ranges = np.float32([low, high, held.mean(0), 1 / (held.std(0) + 1e-3)])
    return Judge(ranges, layer(evidence.shape[1], RAMPS[0]), layer(*RAMPS), 1.0)


def gradients(
    judge: Judge, evidence: NDArray, regret: NDArray, weight: NDArray, runs: Runs
) -> list[NDArray]:
    """Of the loss, by each part of the judge's first layer, and then of its second."""
    standard, first, second, scores = weigh(judge, evidence)
    chance = runs.shares(np.exp(scores - runs.each(np.maximum, scores)) + np.float32(1e-30))
    deserved = runs.shares(chance * (np.exp(-regret / SLACK) + 1e-4 * np.exp(-regret)))
    pain = regret.clip(max=WORST)
    slope = chance - deserved + REGRET_WEIGHT * chance * (pain - runs.each(np.add, chance * pain))
    slope *= weight * (np.abs(slope) > 1e-9)  # less would only make slow, denormal products
    outer = np.outer(slope, judge.second.heights) * (second > 0)
    inner = (np.outer(slope, judge.first.heights) + outer @ judge.second.mixes.T) * (first > 0)
    layers = (standard, inner, first), (first, outer, second)
    return [part for x, own, ramps in layers for part in (x.T @ own, own.sum(0), slope @ ramps)]


def train(lessons: list[Lesson], seed: int = 0) -> Judge:
    """Adam, with decoupled weight decay and a rate that falls to 0."""
    rng, offered = np.random.default_rng(seed), ~np.concatenate([each.barred for each in lessons])
    runs = runs_of(np.array([np.count_nonzero(~each.barred) for each in lessons]))
    evidence = np.concatenate([each.evidence[~each.barred] for each in lessons])
    judge = _untrained(evidence[:: len(evidence) // 200_000 + 1], rng)
    costs = np.concatenate([cost(each) for each in lessons])[offered]
    regret = (costs - runs.each(np.minimum, costs)).astype(np.float32)
    weight = np.repeat([weight_of(each) for each in lessons], runs.sizes).astype(np.float32)

    learned = *judge.first, *judge.second
    means, squares = ([np.zeros_like(part) for part in learned] for _ in range(2))
    order = np.concatenate([rng.permutation(len(lessons)) for _ in range(EPOCHS)])
    batches = np.array_split(order, len(order) // BATCH)
    for step, cases in enumerate(batches, 1):
        own = runs_of(runs.sizes[cases])
        at = np.arange(own.sizes.sum()) + np.repeat(runs.first[cases] - own.first, own.sizes)
        slopes = gradients(judge, evidence[at], regret[at], weight[at], own)
        rate = RATE * min(step / 50, 1) * (1 - step / len(batches))
        for part, slope, mean, square in zip(learned, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            part -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-6) + DECAY * part)
    return judge
