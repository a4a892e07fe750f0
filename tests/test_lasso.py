"""`l1`, and penalties of "auto"."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import ElasticNet, LassoCV, RidgeCV
from sklearn.model_selection import KFold

import fastfilter
from fastfilter import FilterRegressor, fit, fit_groups
from fastfilter.algorithms.validated_l1 import RATIO, best_l1


def draw(n, d, seed):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(n, d)), np.r_[np.full(5, 2.0), np.zeros(d - 5)]
    return X, X @ coef + 1 + rng.normal(size=n), coef


def spoil(X, y, damage):
    X, y, bad = X.copy(), y.copy(), slice(len(y) // 10)
    if damage == "targets":
        y[bad] += 30
    elif damage == "leverage":
        X[bad], y[bad] = X[bad] + 5, -30
    elif damage == "units":
        X[bad] *= 10
    return X, y


@pytest.mark.parametrize("alpha", [0.0, 30.0])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_without_filtering_it_is_scikit_learns(alpha, fit_intercept, hold):
    X, y, _ = draw(60, 90, 0)
    weight = np.random.default_rng(0).uniform(0.5, 2, 60)
    ours = fit(
        hold(X), y, eps=0, l1=0.2, alpha=alpha, fit_intercept=fit_intercept, sample_weight=weight
    )
    both = 0.2 + alpha / 60
    theirs = ElasticNet(both, l1_ratio=0.2 / both, fit_intercept=fit_intercept, tol=1e-12)
    theirs.fit(X, y, weight)
    np.testing.assert_allclose(ours.coef, theirs.coef_, atol=1e-6)
    assert ours.intercept == pytest.approx(theirs.intercept_, abs=1e-6)


@pytest.mark.parametrize("shape", [(150, 400), (1000, 30)])
def test_auto_is_near_lasso_cv_on_the_undamaged_table(shape):
    ratios = {damage: [] for damage in ("none", "targets", "leverage", "units")}
    for seed in range(5):
        X, y, coef = draw(*shape, seed)
        best = np.linalg.norm(LassoCV(alphas=30, eps=0.005).fit(X, y).coef_ - coef)
        for damage, own in ratios.items():
            own.append(np.linalg.norm(fit(*spoil(X, y, damage), l1="auto").coef - coef) / best)
    assert max(map(np.mean, ratios.values())) < 1.3, ratios


def test_bad_rows_do_not_steer_the_ridge_penalty():
    for seed in range(3):
        X, y, coef = draw(400, 40, seed)
        best = np.linalg.norm(RidgeCV(np.geomspace(0.01, 1e4, 25)).fit(X, y).coef_ - coef)
        result = fit(*spoil(X, y, "targets"), alpha="auto")
        assert 0 < result.alpha < 40
        assert np.linalg.norm(result.coef - coef) < 1.5 * best


@pytest.mark.parametrize("penalties", [{"l1": "auto"}, {"l1": "auto", "alpha": "auto"}])
def test_the_chosen_penalties_are_saved_and_give_the_same_fit(penalties, tmp_path):
    X, y = spoil(*draw(120, 200, 1)[:2], "leverage")
    result = fit(X, y, **penalties)
    result.save(tmp_path / "model")
    loaded = fastfilter.load(tmp_path / "model")
    np.testing.assert_allclose(fit(X, y, l1=loaded.l1, alpha=loaded.alpha).coef, result.coef)
    np.testing.assert_allclose(FilterRegressor(**penalties).fit(X, y).coef_, result.coef)
    accounted = np.concatenate([cut.rows for cut in result.rounds])
    np.testing.assert_array_equal(np.sort(accounted), np.flatnonzero(~result.inliers))


@pytest.mark.parametrize("name", ["l1", "alpha"])
def test_each_group_chooses_its_own_penalty(name, tmp_path):
    (X, y, _), groups = draw(200, 10, 2), np.arange(200) % 2
    result = fit_groups(X, y, groups, **{name: "auto"})
    lone = fit(X[1::2], y[1::2], **{name: "auto"})
    result.save(tmp_path / "model")
    for each in result, fastfilter.load(tmp_path / "model"):
        np.testing.assert_allclose(each.coef[1], lone.coef)
        assert getattr(each[1], name) == pytest.approx(getattr(lone, name))
        assert "2 groups" in str(each.summary())
        assert f"{getattr(lone, name):g}" in str(each[1].summary())


def test_selection_gives_no_p_values():
    X, y, _ = draw(100, 20, 3)
    result = fit(X, y, l1=0.1)
    assert np.isnan(result.p_values).all()
    assert np.isnan(result.tidy()["std_error"]).all()
    for call in lambda: result.wald_test([0]), lambda: result.predict_interval(X):
        with pytest.raises(ValueError, match="picks its columns"):
            call()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"l1": -1}, "l1 must be"),
        ({"l1": "best"}, "l1 must be"),
        ({"l1": 1, "method": "residual"}, "no penalty"),
        ({"l1": 1, "lags": 2}, "no standard errors"),
        ({"l1": 1, "absorb": np.arange(40) % 4}, "absorb cannot be combined with l1"),
        ({"l1": "auto", "sample_weight": np.arange(40) < 4}, "needs 5 kept rows"),
    ],
)
def test_bad_requests_are_named(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(*draw(40, 6, 4)[:2], **keywords)


@pytest.mark.parametrize("shape", [(120, 30), (60, 90)])
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_validated_penalty_is_as_good_as_that_of_lasso_cv(shape, hold, intercept):
    rng = np.random.default_rng(0)
    X, weight = (
        (1 + rng.normal(size=shape)) * (rng.random(shape) < 0.6),
        rng.uniform(1, 2, shape[0]),
    )
    y, split = X[:, :4].sum(1) * 2 + rng.normal(size=len(X)), KFold(5)
    ours = best_l1((hold(X), y, weight), split, 5.0, intercept)
    tried = 5 * RATIO ** np.arange(25)
    search = LassoCV(alphas=tried, cv=split, fit_intercept=intercept, max_iter=100_000)
    losses = search.fit(X, y, weight).mse_path_.mean(1)
    assert losses[np.isclose(tried, ours)].item() < 1.03 * losses.min()
