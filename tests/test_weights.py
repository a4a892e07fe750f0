"""Weights are relative unless they are said to be counts, and they buy a row no votes."""

import numpy as np
import pytest
from draws import generators, usually
from houses import line
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter import FilterRegressor, fit, fit_groups


def covers(result, truth):
    low, high = result.conf_int().T
    return (low < truth) & (truth < high)


@pytest.mark.parametrize(
    "keywords", [{}, {"eps": 0}, {"alpha": 30.0}, {"method": "residual"}], ids=str
)
@pytest.mark.parametrize("factor", [2, 1e-200, 1e200])
def test_the_size_of_the_weights_changes_nothing(factor, keywords):
    X, y = line()
    weight = np.arange(300) % 9 + 1
    one, other = (fit(X, y, sample_weight=weight * each, **keywords) for each in (1, factor))
    assert_allclose(one.conf_int(), other.conf_int())
    assert_allclose(one.scale, other.scale)
    assert_array_equal(one.inliers, other.inliers)


def test_equal_weights_are_no_weights_and_a_zero_leaves_a_row_out():
    X, y = line()
    weight = np.where(np.arange(300) % 7, 5.0, 0.0)
    result = fit(X, y, sample_weight=weight)
    assert_allclose(result.conf_int(), fit(X[weight > 0], y[weight > 0]).conf_int())
    assert result.inliers[weight == 0].all()
    assert_allclose(result.weights.max(), 5.0)


@pytest.mark.parametrize("power", [0, 0.5, 1], ids=["survey", "between", "precision"])
def test_intervals_cover_and_honest_rows_stay(power):
    covered, lost, found = [], [], []
    for rng in generators(500):
        X, weight = rng.normal(size=(300, 4)), rng.lognormal(size=300)
        y = rng.normal(size=300) / weight ** (power / 2)
        X[:30] += 5
        y[:30] += 60
        result = fit(X, y, sample_weight=weight)
        covered.append(covers(result, 0))
        lost.append(1 - result.inliers[30:].mean())
        found.append(1 - result.inliers[:30].mean())
    assert 0.93 <= np.mean(covered) <= 0.97
    assert np.mean(lost) < 0.005
    assert np.mean(found) > 0.99


def test_a_calibration_line_keeps_its_rows():
    x = np.repeat([1.0, 2, 5, 10, 50, 100, 500, 1000], 3)
    results = [
        fit(x, 3 * x * (1 + 0.03 * rng.normal(size=24)), sample_weight=x**-2)
        for rng in generators(1500)
    ]
    assert np.mean([~result.inliers for result in results]) < 0.005
    assert 0.93 <= np.mean([covers(result, 3) for result in results]) <= 0.97


@usually(0.95)
def test_weights_made_from_wrong_cells(rng):
    x = rng.uniform(1, 100, 1000)
    y = 2 * x * (1 + 0.05 * rng.normal(size=1000))
    x[:50] /= 100
    result = fit(x, y, sample_weight=x**-2)
    assert abs(result.coef[0] - 2) < 0.02
    assert result.inliers[50:].mean() > 0.98


@pytest.mark.parametrize("power", [0, 1])
@usually(0.95)
def test_a_huge_weight_does_not_outvote_the_rest(rng, power):
    X, weight = rng.normal(size=(200, 2)), rng.uniform(1, 9, 200)
    y = X.sum(1) + rng.normal(size=200) / weight ** (power / 2)
    y[0], weight[0] = y[0] + 15, 1e9
    result = fit(X, y, sample_weight=weight)
    assert not result.inliers[0]
    assert np.abs(result.coef - 1).max() < 0.3


def test_each_group_finds_what_its_own_weights_mean():
    rng, groups = np.random.default_rng(0), np.arange(1200) % 6
    X, weight = rng.normal(size=(1200, 2)), rng.lognormal(0, 1.5, 1200)
    y = (
        X.sum(1)
        + rng.normal(size=1200) / weight ** (groups % 2 / 2)
        + 99 * (rng.random(1200) < 0.05)
    )
    result = fit_groups(X, y, groups, sample_weight=weight)
    for g in result:
        own = fit(X[groups == g], y[groups == g], sample_weight=weight[groups == g])
        assert_allclose(result.conf_int()[g], own.conf_int())
        assert_allclose(result.scale[g], own.scale)


def test_new_rows_are_judged_by_their_own_precision():
    rng = np.random.default_rng(0)
    x, weight = rng.normal(size=2000), rng.lognormal(0, 2, 2000)
    y = x + rng.normal(size=2000) / weight**0.5
    result = fit(x[:1000], y[:1000], sample_weight=weight[:1000])
    assert len(result.outliers(x[1000:], y[1000:], sample_weight=weight[1000:])) < 15
    with pytest.raises(ValueError, match="give the new rows' sample_weight"):
        result.outliers(x, y)


def test_counts_are_whole_numbers_and_reach_the_estimator():
    X, y = line()
    counts = np.arange(300) % 3
    model = FilterRegressor(weight_kind="counts").fit(X, y, counts)
    assert_allclose(model.result_.stderr, fit(X.repeat(counts, 0), y.repeat(counts)).stderr)
    with pytest.raises(ValueError, match=r"0.5 at row 1, .* whole numbers"):
        fit(X, y, sample_weight=counts / 2, weight_kind="counts")
    with pytest.raises(ValueError, match="weight_kind must be"):
        fit(X, y, sample_weight=counts, weight_kind="survey")


def test_weights_that_differ_by_rounding_are_equal():
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(1000, 2)), rng.normal(size=1000), np.full(1000, 0.1 + 0.2)
    weight[:100] = 0.3
    given, plain = (fit(X, y, method="residual", sample_weight=each) for each in (weight, None))
    np.testing.assert_allclose(given.coef, plain.coef)
