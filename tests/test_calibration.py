"""The script that fits the judge."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from calibration import training
from calibration.cases import draw
from calibration.harvest import lesson_of
from fastfilter.filter.judge import fitted, read, weigh, write
from fastfilter.kernels.network import Judge


def lessons(count):
    with np.errstate(all="ignore"):
        return [lesson_of(draw(number, 0, []), number) for number in range(count)]


def mean_cost(judge, some):
    winners = (weigh(judge, each.evidence).scores.argmax() for each in some)
    return np.mean([training.cost(each)[k] for each, k in zip(some, winners, strict=True)])


def test_training_is_reproducible_and_learns(tmp_path):
    found = lessons(1500)
    judge = training.train(found[:1200])
    assert_array_equal(judge.mixes, training.train(found[:1200]).mixes)
    keeping_all = np.mean([training.cost(each)[0] for each in found[1200:]])
    assert mean_cost(judge, found[1200:]) < 0.7 * keeping_all

    write(judge, tmp_path / "judge.json")
    assert_allclose(read(tmp_path / "judge.json").mixes, judge.mixes, atol=1e-4)


def test_the_network_equals_its_definition():
    judge, rng = fitted(), np.random.default_rng(0)
    evidence = np.float32(
        judge.centre + 3 * rng.normal(size=(9, len(judge.low))) / judge.inverse_sd
    )
    evidence[0, :3] = np.nan, np.inf, -np.inf
    standard = (np.fmin(np.fmax(evidence, judge.low), judge.high) - judge.centre) * judge.inverse_sd
    expected = (standard @ judge.mixes + judge.offsets).clip(min=0) @ judge.heights
    assert_allclose(weigh(judge, evidence).scores, expected, 1e-4, 1e-3)


def test_the_gradient_is_that_of_the_loss():
    rng, judge = np.random.default_rng(0), Judge(*map(np.float64, fitted()))
    runs = training.runs_of(np.array([3, 5]))
    evidence = judge.centre + 0.1 * rng.normal(size=(8, len(judge.low))) / judge.inverse_sd
    regret = rng.uniform(0, 0.5, 8)

    def loss(heights):
        chance = runs.shares(np.exp(weigh(judge, evidence).ramps @ heights))
        merit = np.exp(-regret / training.SLACK) + 1e-4 * np.exp(-regret)
        right = np.add.reduceat(chance * merit, runs.first)
        return training.REGRET_WEIGHT * chance @ regret - np.log(right).sum()

    step = 1e-6 * rng.normal(size=len(judge.heights))
    slope = training.gradients(judge, evidence, regret, np.ones(8), runs)[2]
    assert_allclose(loss(judge.heights + step) - loss(judge.heights - step), 2 * slope @ step, 1e-4)
