"""The script that fits the judge."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from calibration import training
from calibration.cases import draw
from calibration.harvest import lesson_of
from fastfilter.filter.judge import fitted, read, weigh, write


def lessons(count):
    with np.errstate(all="ignore"):
        return [lesson_of(draw(number, 0, []), number) for number in range(count)]


def mean_cost(judge, some):
    winners = (weigh(judge, each.evidence).scores.argmax() for each in some)
    return np.mean([training.cost(each)[k] for each, k in zip(some, winners, strict=True)])


def test_training_is_reproducible_and_learns(tmp_path):
    found = lessons(1500)
    judge = training.train(found[:1200])
    assert_array_equal(judge.first.mixes, training.train(found[:1200]).first.mixes)
    keeping_all = np.mean([training.cost(each)[0] for each in found[1200:]])
    assert mean_cost(judge, found[1200:]) < 0.7 * keeping_all

    write(judge, tmp_path / "judge.json")
    assert_allclose(read(tmp_path / "judge.json").second.mixes, judge.second.mixes, atol=1e-4)


def naive_scores(judge, parts, evidence):
    low, high, centre, inverse_sd = judge.ranges
    ramps, scores = (np.fmin(np.fmax(evidence, low), high) - centre) * inverse_sd, 0.0
    for mixes, offsets, heights in (parts[:3], parts[3:]):
        ramps = (ramps @ mixes + offsets).clip(min=0)
        scores += ramps @ heights
    return scores


def evidence_near_the_centre(judge, spread, rng):
    return judge.ranges[2] + spread * rng.normal(size=(8, judge.ranges.shape[1])) / judge.ranges[3]


def test_the_network_equals_its_definition():
    evidence = evidence_near_the_centre(judge := fitted(), 3, np.random.default_rng(0))
    evidence[0, :3] = np.nan, np.inf, -np.inf
    expected = naive_scores(judge, [*judge.first, *judge.second], evidence)
    assert_allclose(weigh(judge, evidence).scores, expected, 1e-4, 1e-3)


def test_the_gradient_is_that_of_the_loss():
    rng, judge, runs = np.random.default_rng(0), fitted(), training.runs_of(np.array([3, 5]))
    evidence, regret = evidence_near_the_centre(judge, 0.1, rng), rng.uniform(0, 0.5, 8)
    parts = [*judge.first, *judge.second]

    def loss(k, step):
        moved = [part + step if j == k else part for j, part in enumerate(parts)]
        chance = runs.shares(np.exp(naive_scores(judge, moved, evidence)))
        merit = np.exp(-regret / training.SLACK) + 1e-4 * np.exp(-regret)
        right = np.add.reduceat(chance * merit, runs.first)
        return training.REGRET_WEIGHT * chance @ regret - np.log(right).sum()

    for k, slope in enumerate(training.gradients(judge, evidence, regret, np.ones(8), runs)):
        step = 1e-7 * rng.normal(size=slope.shape)
        assert_allclose(loss(k, step) - loss(k, -step), 2 * np.vdot(slope, step), 1e-3, 1e-11)
