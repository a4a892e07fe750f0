"""Absorbed factors: the fit with dummies, and no leak from a bad row into its level."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from draws import always, usually
from numpy.testing import assert_allclose

from fastfilter import fit, fit_formula, load
from fastfilter.filter.panel import Panel


def panel(rng, firms=60, years=8, spread=2.0):
    firm, year = np.divmod(rng.permutation(firms * years), years)
    effects = spread * (rng.normal(size=firms)[firm] + rng.normal(size=years)[year])
    X = rng.normal(size=(len(firm), 3)) + effects[:, None] / 2
    return X, X.sum(1) + effects + rng.normal(size=len(firm)), [firm, year]


def dummies(factors):
    return np.hstack(
        [np.eye(each.max() + 1)[each][:, min(k, 1) :] for k, each in enumerate(factors)]
    )


@pytest.mark.parametrize("count", [1, 2, 3])
@always
def test_the_panel_takes_out_what_dummies_would(rng, count):
    factors = [
        np.unique(rng.integers(size, size=900), return_inverse=True)[1]
        for size in (70, 9, 4)[:count]
    ]
    X, y, weight = rng.normal(size=(900, 2)), rng.normal(size=900), rng.uniform(0.1, 2, 900)
    table, order = Panel.of(X, y, factors, [np.bincount(each) for each in factors])
    totals = table.totals(weight[order])
    assert_allclose(totals, np.concatenate([np.bincount(each, weight) for each in factors]))
    table.centre(weight[order], totals, 1e-12)
    D, root, cells = dummies(factors), weight[:, None] ** 0.5, np.c_[X, y]
    left = cells - D @ np.linalg.lstsq(D * root, cells * root)[0]
    assert_allclose(np.column_stack(table.deviations(weight[order])), left[order], atol=1e-9)


def test_a_row_is_measured_from_the_other_rows_of_its_level():
    y, codes = np.array([1.0, 2, 6, 10, 5]), np.array([0, 0, 0, 0, 1])
    table = Panel.of(np.zeros((5, 1)), y, [codes], [np.bincount(codes)])[0]
    weight = np.array([1.0, 1, 1, 0, 1])
    predicted = table.deviations(weight, table.totals(weight))[0][:, -1]
    assert_allclose(predicted, [4, 3.5, 1.5, 3, np.nan])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("count", [1, 2, 3])
@always
def test_least_squares_is_the_fit_with_dummies(rng, count, weighted):
    X, y, factors = panel(rng)
    rows = (factors[1] < 3) | (rng.random(len(y)) < 0.6)
    X, y = X[rows], y[rows]
    factors = [*(each[rows] for each in factors), rng.integers(5, size=len(y))][:count][::-1]
    weight, other = rng.uniform(1, 4, len(y)) ** weighted, rng.integers(25, size=len(y))
    peer = sm.WLS(y, np.c_[X, dummies(factors)], weight)
    for ours, kind, theirs in (
        ({}, "HC1", {}),
        ({"cluster": other}, "cluster", {"groups": other}),
        ({"lags": 3}, "HAC", {"maxlags": 3, "use_correction": True}),
    ):
        result = fit(X, y, absorb=factors, eps=0, sample_weight=weight, **ours)
        expected = peer.fit(cov_type=kind, cov_kwds=theirs)
        assert_allclose(result.coef, expected.params[:3], rtol=1e-8)
        assert_allclose(result.stderr, expected.bse[:3], rtol=1e-6)
    assert_allclose(result.r_squared, expected.rsquared)
    assert_allclose(result.predict(X, absorb=factors), expected.fittedvalues, atol=1e-6)
    assert_allclose(result.residuals, expected.resid, atol=1e-6)


def test_effects_within_a_cluster_cost_no_degrees_of_freedom():
    X, y, (firm, year) = panel(np.random.default_rng(0))
    peer = sm.OLS(y, np.c_[X, dummies([firm, year])]).fit(
        cov_type="cluster", cov_kwds={"groups": firm}
    )
    result = fit(X, y, absorb=[firm, year], cluster=firm, eps=0)
    assert_allclose(result.stderr, peer.bse[:3] * ((480 - 70) / (480 - 11)) ** 0.5, rtol=1e-6)


FAULTS = {
    "none": lambda X, y: (X, y),
    "cluster": lambda X, y: (X + 5, y - 10),
    "shift": lambda X, y: (X, y + 9),
    "code": lambda X, y: (X, 0 * y - 999),
    "wild": lambda X, y: (X * 1e200, y * 1e9),
}


@pytest.mark.parametrize(("firms", "years", "spread"), [(150, 6, 2), (40, 20, 100), (3000, 8, 2)])
@pytest.mark.parametrize("fault", FAULTS)
@usually(0.8, 5)
def test_bad_rows_do_not_leak_into_their_levels(rng, fault, firms, years, spread):
    X, y, factors = panel(rng, firms, years, spread)
    bad = rng.random(len(y)) < 0.1 * (fault != "none")
    clean = fit(X[~bad], y[~bad], absorb=[each[~bad] for each in factors], eps=0)
    X[bad], y[bad] = FAULTS[fault](X[bad], y[bad])
    result = fit(X, y, absorb=factors)
    assert (np.abs(result.coef - clean.coef) < clean.stderr).all()
    assert result.inliers[~bad].mean() > 0.985
    assert sum(len(cut.rows) for cut in result.rounds) == (~result.inliers).sum()


@pytest.mark.parametrize("chance", [0.05, 0.3])
@usually(0.9, 20)
def test_a_yes_or_no_target_keeps_its_rows(rng, chance):
    firm, year = np.divmod(np.arange(1600), 8)
    x = 1.0 * (rng.random(1600) < 0.4)
    y = 1.0 * (rng.random(1600) < chance * (1 + x / 2) * rng.uniform(0.3, 1.7, 200)[firm])
    assert fit(x, y, absorb=[firm, year]).inliers.all()


@pytest.fixture
def frame():
    X, y, (firm, year) = panel(np.random.default_rng(0))
    y[:20] = -999
    columns = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y, "the year": 2000 + year}
    return pd.DataFrame(columns | {"firm": [f"f{each}" for each in firm]})


def test_effects_are_read_predicted_with_and_saved(frame, tmp_path):
    result = fit_formula("y ~ a + b + c | firm + `the year`", frame, cluster="firm")
    result.save(tmp_path / "fit")
    named = fit(frame.drop(columns="y"), frame["y"], absorb=["firm", "the year"])
    row = frame.iloc[30]
    for each in (result, load(tmp_path / "fit"), named):
        effects = each.effects["firm"][row["firm"]] + each.effects["the year"][row["the year"]]
        assert_allclose(each.predict(row), row[["a", "b", "c"]] @ result.coef + effects)
        assert_allclose(each.predict(frame), result.fitted)
        assert set(each.outliers(frame)["row"]) >= set(range(20))
        assert list(each.tidy()["term"]) == ["a", "b", "c"]
        assert "20 rows share y = -999" in str(each.summary())
        assert np.isnan(each.predict(frame.assign(firm="new"), unseen="nan")).all()
        with pytest.raises(ValueError, match="row 0 has the firm 'new'"):
            each.predict(frame.assign(firm="new"))


def test_levels_of_one_row_and_of_two(frame):
    extra = frame.iloc[-3:].assign(firm=["lone", "pair", "pair"], y=[1e200, 0.0, 500.0])
    result = fit_formula("y ~ a + b + c | firm + `the year`", pd.concat([frame, extra]))
    assert list(result.inliers[-3:]) == [True, False, False]
    assert_allclose(result.effects["firm"]["lone"], 1e200)
    assert_allclose(
        result.coef, fit_formula("y ~ a + b + c | firm + `the year`", frame).coef, atol=0.02
    )


def test_columns_that_the_levels_determine_are_aliased(frame):
    born = frame["firm"].str[1:].astype(int)
    frame = frame.assign(
        born=born, age=frame["the year"] - born, total=frame["a"] + frame["b"] + born
    )
    result = fit_formula("y ~ a + b + c + born + age + total | firm + `the year`", frame.iloc[:450])
    assert result.aliased == ("born", "age", "total")
    assert np.isnan(result.stderr[3:]).all()
    assert abs(result.coef[2] - 1) < 4 * result.stderr[2]


def test_missing_rows_and_zero_weights_are_left_out(frame):
    frame = frame.assign(w=1.0 * (frame["firm"] != "f3"))
    frame.loc[[40, 41], "a"], frame.loc[42, "firm"] = np.nan, None
    formula = "y ~ a + b + c | firm + `the year`"
    result = fit_formula(formula, frame, missing="drop", sample_weight="w")
    assert_allclose(
        result.conf_int(), fit_formula(formula, frame.dropna().query("w > 0")).conf_int()
    )
    assert "f3" not in result.effects["firm"]
    assert list(result.dropped) == [40, 41, 42]


def test_bad_requests_are_refused(frame):
    for formula, keywords, message in (
        ("y ~ a | log(b)", {}, "names the columns to absorb"),
        ("y ~ a | frim", {}, "no column 'frim'"),
        ("y ~ a | firm", {"absorb": "firm"}, "not in both"),
        ("y ~ a | firm", {"method": "residual"}, "cannot be combined with method"),
        ("y ~ a | b", {}, "no row shares its levels"),
    ):
        with pytest.raises(ValueError, match=message):
            fit_formula(formula, frame, **keywords)
    with pytest.raises(ValueError, match="predict_interval cannot be combined with absorb"):
        fit_formula("y ~ a | firm", frame).predict_interval(frame)


def treated_panel(rng, firms, treated, years, effect):
    firm, year = np.divmod(np.arange(firms * 20), 20)
    X = np.column_stack([(firm < treated) & (year >= 20 - years), rng.normal(size=len(firm))])
    y = X @ [effect, 1] + rng.normal(size=firms)[firm] + rng.normal(size=20)[year]
    return X, y + rng.normal(size=len(y)), [firm, year]


@pytest.mark.parametrize("effect", [0, 4, 10])
@pytest.mark.parametrize(
    ("firms", "treated", "years"), [(30, 5, 5), (30, 1, 10), (30, 5, 15), (1000, 100, 5)]
)
@usually(0.9, 10)
def test_a_rare_treatment_is_no_fault(rng, firms, treated, years, effect):
    X, y, factors = treated_panel(rng, firms, treated, years, effect)
    plain = fit(X, y.copy(), absorb=factors, eps=0)
    y[rng.random(len(y)) < 0.05 * rng.integers(2)] = -999
    result = fit(X, y, absorb=factors)
    assert (np.abs(result.coef - plain.coef) < 1.5 * plain.stderr).all()
    assert result.inliers[y != -999].mean() > 0.99


@pytest.mark.parametrize("noise", [0, 1e-6])
@pytest.mark.parametrize("count", [1, 2])
@usually(0.9, 10)
def test_an_exact_fit_flags_only_what_is_off_it(rng, count, noise):
    X, _, factors = panel(rng)
    X, factors = X[:430], [each[:430] for each in factors[:count]]
    y = X.sum(1) + sum(factors) + noise * rng.normal(size=430)
    y[4] += 50
    result = fit(X, y, absorb=factors)
    assert not result.inliers[4]
    assert result.inliers.sum() >= 429 - 3 * (noise > 0)
    assert result.scale < 1e-12 + 1.2 * noise


def test_a_batch_may_have_as_many_rows_as_there_are_factors():
    X, y, factors = panel(np.random.default_rng(0))
    result = fit(X, y, absorb=factors)
    assert_allclose(result.predict(X[:2], absorb=[each[:2] for each in factors]), result.fitted[:2])
