"""Wrong cells in most rows."""

import pickle

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from draws import generators
from scipy import sparse

import fastfilter
from fastfilter import fit, fit_groups, fit_rolling
from fastfilter.filter.cells import CellLaw


def draw(seed, law="normal", share=0.05, shape=(1000, 20)):
    """X before and after the damage, and y, whose slopes are 1."""
    rng = np.random.default_rng(seed)
    X = getattr(rng, law)(size=shape)
    shifts = rng.uniform(5, 10, shape) * rng.choice([-1, 1], shape) * (rng.random(shape) < share)
    return X, X + shifts, X.sum(1) + rng.normal(size=len(X))


def listed(result, shape):
    cells, mask = result.cells(), np.zeros(shape, bool)
    mask[cells["row"], list(map(result.names.index, cells["column"]))] = True
    return mask


@pytest.mark.parametrize("law", ["normal", "exponential"])
@pytest.mark.parametrize("share", [0.03, 0.05])
def test_the_default_finds_and_survives_them(law, share):
    scores = []
    for seed in range(15):
        X, spoiled, y = draw(seed, law, share)
        before, result = spoiled.copy(), fit(spoiled, y)
        found, wrong = listed(result, X.shape), spoiled != X
        np.testing.assert_array_equal(spoiled, before)
        assert np.sqrt(np.mean((result.predict(X) - X.sum(1)) ** 2)) < 0.45
        covered = np.abs(result.conf_int().mean(1) - 1) < np.ptp(result.conf_int(), axis=1) / 2
        scores.append((found[wrong].mean(), wrong[found].mean(), covered.mean()))
    assert (np.mean(scores, 0) > [0.95, 0.9, 0.9]).all(), np.mean(scores, 0)


def test_intervals_widen_where_far_cells_are_in_doubt():
    covered = []
    for rng in generators(40):
        X = rng.lognormal(size=(1000, 20)) / 2
        shifts = rng.uniform(5, 10, X.shape) * rng.choice([-1, 1], X.shape)
        coef = np.repeat([0.2, 1.5], 10)
        result = fit(X + shifts * (rng.random(X.shape) < 0.05), X @ coef + rng.normal(size=1000))
        covered.append((np.abs(result.coef - coef) < np.ptp(result.conf_int(), axis=1) / 2)[:10])
    assert np.mean(covered) > 0.84


def test_bad_rows_beside_bad_cells_are_flagged():
    for seed in range(5):
        X, spoiled, y = draw(seed)
        y[:80] += 30
        result = fit(spoiled, y)
        assert np.sqrt(np.mean((result.predict(X) - X.sum(1)) ** 2)) < 0.45
        assert result.inliers[:80].mean() < 0.05


@pytest.mark.parametrize("levels", [20, 200])
def test_they_are_repaired_beside_absorbed_effects(levels):
    for seed in range(3):
        (_, spoiled, y), firm = draw(seed), np.arange(1000) % levels
        result = fit(spoiled, y + 10 * np.sin(firm), absorb=firm)
        assert np.linalg.norm(result.coef - 1) < 0.45
        assert np.abs(result.residuals[result.inliers]).mean() < 1.5
        assert "`cells()` lists them" in str(result.summary())


@pytest.mark.parametrize("curve", [np.positive, np.log, np.tanh, np.sqrt, np.sin])
def test_honest_heavy_tails_and_dummies_are_left_alone(curve):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = np.c_[rng.lognormal(size=(1000, 10)), rng.random((1000, 5)) < 0.03]
        result = fit(X, curve(X[:, :10]).sum(1) + rng.normal(size=1000))
        assert not result.repaired
        assert not listed(result, X.shape)[:, 10:].any()


def test_the_expected_value_is_the_conditional_mean():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 6)) + rng.normal(size=(20_000, 1))
    row = np.array([[50.0, -50, 1, 2, 1, 2]])
    cells = CellLaw.learn(X).find(row)
    assert list(cells.column) == [0, 1]
    np.testing.assert_allclose(cells.expected, row[0, 2:].sum() / 5, atol=0.06)


def test_the_result_says_so_and_keeps_its_cells(tmp_path):
    _, X, y = draw(1)
    frame = pd.DataFrame(X, index=np.arange(1000) + 7).add_prefix("$c")
    result = fit(frame, y)
    cells = result.cells()
    assert "`cells()` lists them" in str(result.summary())
    np.testing.assert_array_equal(cells.index, cells["row"] + 7)
    at = cells["row"], frame.columns.get_indexer(cells["column"])
    np.testing.assert_array_equal(cells["value"], X[at])
    plain = np.linalg.lstsq(np.c_[X, np.ones(1000)], y)[0]
    assert f"{plain[3]:.5g}" in str(result.summary())
    X[at], root = cells["expected"], result.weights**0.5
    again = np.linalg.lstsq(np.c_[X, np.ones(1000)] * root[:, None], y * root)[0]
    np.testing.assert_allclose(again[:-1], result.coef, atol=1e-6)
    result.save(tmp_path / "model")
    for copy in fastfilter.load(tmp_path / "model"), pickle.loads(pickle.dumps(result)):
        assert copy.repaired
        pd.testing.assert_frame_equal(copy.cells(), cells)
        marks = copy.plot("cells").axes[0].collections
        assert sum(len(each.get_segments()) for each in marks) == len(cells)
    plt.close("all")


def test_every_way_in_gives_the_same_repair():
    _, X, y = draw(2, shape=(600, 20))
    lone, (calm, _, other) = fit(X, y), draw(3, shape=(600, 20))
    for result in (
        fit(sparse.csr_array(X), y),
        fit(np.asfortranarray(X), y, sample_weight=np.full(600, 3.0)),
        fit(da.from_array(X, (250, 20)), da.from_array(y, 250)),
        fit(np.r_[X, np.full((5, 20), np.nan)], np.r_[y, np.ones(5)], missing="drop"),
    ):
        assert result.repaired
        np.testing.assert_allclose(result.coef, lone.coef, atol=1e-6)
        np.testing.assert_array_equal(listed(result, X.shape), listed(lone, X.shape))
    both = np.r_[calm, X], np.r_[other, y]
    for many in fit_groups(*both, np.arange(1200) // 600), fit_rolling(*both, 600, 50):
        assert list(many.repaired[[0, -1]]) == [False, True]
        np.testing.assert_allclose(many.coef[-1], lone.coef, atol=1e-6)
        np.testing.assert_allclose(many.stderr[-1], lone.stderr, atol=1e-6)
        assert many[many.groups[-1]].repaired


def test_a_fit_that_needs_no_repair_still_lists_cells(tmp_path):
    X, _, y = draw(4)
    X[5, 3], X[5, 4] = 9, -9  # which leaves the row near the fit
    result = fit(X, y)
    result.save(tmp_path / "model")
    assert not result.repaired
    assert listed(result, X.shape)[5, 3:5].all()
    assert len(result.cells()) < 10
    with pytest.raises(ValueError, match="needs the rows"):
        fastfilter.load(tmp_path / "model").cells()
