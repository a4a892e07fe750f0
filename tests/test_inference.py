import copy
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from draws import median, rate
from houses import houses, line
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter import fit, fit_formula


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_least_squares_has_the_hc2_errors_of_statsmodels(intercept, weighted):
    X, y = line()
    X += 3
    weight = np.random.default_rng(1).uniform(0.5, 30, len(y)) if weighted else np.ones(len(y))
    result = fit(X, y, eps=0, fit_intercept=intercept, sample_weight=weight)
    design = sm.add_constant(X) if intercept else X
    root = np.sqrt(weight)
    peer = sm.OLS(y * root, design * root[:, None]).fit(cov_type="HC2")
    assert_allclose(result.stderr, peer.bse[-4:])
    assert_allclose(result.intercept_stderr, peer.bse[0] if intercept else np.nan)
    assert_allclose(result.r_squared, sm.WLS(y, design, weight).fit().rsquared)
    line_error = np.sqrt(design[0] @ peer.cov_params() @ design[0])
    assert_allclose(
        np.diff(result.predict_interval(X[:1], mean=True)), 3.95 * line_error, rtol=0.02
    )


@pytest.mark.parametrize("case", ["clean", "heteroskedastic", "heavy", "corrupted"])
def test_intervals_cover(case):
    rng, covered = np.random.default_rng(5), []
    for _ in range(400):
        X = rng.normal(size=(400, 5))
        y = rng.standard_t(3, 400) if case == "heavy" else rng.normal(size=400)
        if case == "heteroskedastic":
            y *= 0.5 + np.abs(X[:, 0])
        if case == "corrupted":
            X[:40] += 5
            y[:40] += 30
        low, high = fit(X, y).conf_int().T
        covered.append((low < 0) & (high > 0))
    assert 0.93 <= np.mean(covered) <= 0.97


def test_prediction_intervals_cover_new_rows():
    result = fit(*line(2000))
    X, y = (part[1000:] for part in line(10000, seed=1))
    low, high = result.predict_interval(X, 0.9).T
    assert 0.88 < np.mean((low < y) & (y < high)) < 0.92
    assert result.predict_interval(X[:0]).shape == (0, 2)


def test_counts_are_repeats_and_other_weights_have_no_unit():
    X, y = line()
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = fit(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(
        fit(X, y, sample_weight=counts, weight_kind="counts").conf_int(),
        repeated.conf_int(),
        rtol=1e-3,
    )
    small, large = (fit(X, y, sample_weight=(counts + 0.3) * unit) for unit in (1e-3, 1e6))
    assert_allclose(small.stderr, large.stderr)
    assert "relative" in str(small.summary())


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_errors_follow_the_units(unit):
    X, y = line()
    assert_allclose(fit(X * unit, y).stderr * unit, fit(X, y).stderr, rtol=1e-5)
    assert_allclose(fit(X + 1e7, y * unit).stderr / unit, fit(X, y).stderr, rtol=1e-5)


def test_few_clusters_cannot_test_many_collinear_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1)) + 0.01 * rng.normal(size=(600, 6))
    result = fit(X, rng.normal(size=600), eps=0, cluster=np.arange(600) % 4)
    with pytest.raises(ValueError, match="only 3 of these 6"):
        result.wald_test(list(range(6)))


def test_wald_test():
    X, y = line()
    result = fit(X, y - X[:, 2] - X[:, 3])
    assert_allclose(result.wald_test("x2").p_value, result.p_values[2])
    assert result.wald_test([2, 3]).p_value > 0.01
    assert result.wald_test(["x0", 3]).p_value < 1e-10
    for terms in ("x9", [4], [-1], []):
        with pytest.raises(ValueError, match="term"):
            result.wald_test(terms)


def test_only_aliased_columns_lose_their_errors():
    X, y = line()
    dummies = np.eye(3)[np.arange(len(y)) % 3]
    full, reduced = (fit(np.c_[X, dummies[:, k:]], y, eps=0) for k in (0, 1))
    assert np.isnan(full.stderr[4:]).all()
    assert_allclose(full.stderr[:4], reduced.stderr[:4])
    assert full.wald_test([4, 5, 6]).df == 2
    expected = reduced.wald_test([4, 5]).statistic
    assert_allclose(full.wald_test([4, 5, 6]).statistic, expected, rtol=0.01)
    assert np.isfinite(full.predict_interval(np.c_[X, dummies])).all()
    with pytest.raises(ValueError, match="aliased"):
        full.wald_test(4)


def test_a_level_with_one_row_is_uncertain():
    X, y = line()
    result = fit(np.c_[X, np.arange(len(y)) == 100], y)
    assert result.stderr[-1] > 0.9 * result.scale


def test_exact_and_interpolating_fits():
    X, _ = line()
    y = X.sum(1)
    y[0] += 5
    exact = fit(X, y)
    assert_array_equal(exact.stderr, 0)
    assert exact.r_squared == 1
    assert exact.outliers()[["row", "column"]].tolist() == [(0, "y")]
    with pytest.warns(UserWarning, match="cannot check"):
        wide = fit(X[:4], y[:4])
    assert np.isnan(wide.stderr).all()
    assert "not determined" in str(wide.summary())


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix, np.asfortranarray])
def test_every_layout_gives_the_same_summary(form):
    X, y = line(4000)
    assert str(fit(form(X), y).summary()) == str(fit(X, y).summary())


@pytest.mark.parametrize(
    "keywords",
    [{"alpha": 50.0}, {"method": "residual"}, {"method": "residual", "covariance": np.eye(4)}],
)
def test_other_fits_have_errors_of_the_same_size(keywords):
    X, y = line(1500)
    result = fit(X, y, **keywords)
    assert_allclose(result.stderr, fit(X, y).stderr, rtol=0.25)
    assert set(result.outliers()["row"]) == set(np.flatnonzero(~result.inliers))


def test_the_mean_of_yx_has_no_standard_errors():
    result = fit(*line(1500), method="yx", covariance=np.eye(4))
    assert len(result.outliers()) >= 150
    with pytest.raises(ValueError, match="not least squares"):
        result.conf_int()


def test_summary_shows_the_intercept_and_least_squares():
    X, y = line()
    _, intercept, *_ = fit(X, y).summary().table
    assert intercept[0] == "Intercept"
    assert_allclose(float(intercept[-2]), fit(X, y, eps=0).intercept, rtol=1e-4)
    assert "Intercept" not in str(fit(X, y, fit_intercept=False).summary())
    with pytest.raises(ValueError, match="level"):
        fit(X, y).summary(95)


@pytest.mark.parametrize("n", [300, 5000])
@pytest.mark.parametrize("change", ["kept cell", "flagged cell", "y", "column", "nan", "kept y"])
def test_changing_the_data_after_the_fit_is_an_error(n, change):
    X, y = line(n)
    result = fit(X, y)
    array, where, step = {
        "kept cell": (X, (n - 7, 1), 3.0 if n < 1000 else 30.0),
        "flagged cell": (X, (7, 1), 1.0),
        "y": (y, 7, -40.0),
        "column": (X, (slice(None), 0), 1.0),
        "nan": (X, (n - 7, 1), np.nan),
        "kept y": (y, n - 7, 30.0),
    }[change]
    array[where] += step
    for kept in (result, pickle.loads(pickle.dumps(result))):
        for ask in (kept.conf_int, kept.summary, kept.outliers):
            with pytest.raises(ValueError, match="changed in place"):
                ask()
        assert np.isfinite(kept.predict(np.ones((1, 4)))).all()


def test_a_pickle_holds_findings_and_no_data():
    X, y = line(2000, 40)
    result = fit(X, y)
    text, clone = pickle.dumps(result), copy.deepcopy(result)
    assert len(text) < X.nbytes / 3
    X[:] = 0
    assert str(pickle.loads(text).summary()) == str(clone.summary()) == str(result.summary())


@pytest.mark.parametrize("n", [6, 8, 12])
def test_intervals_cover_in_small_tables(n):
    def covers(rng):
        x = rng.normal(size=n)
        ((low, high),) = fit(x, x + rng.normal(size=n)).conf_int()
        return low < 1 < high

    assert 0.93 <= rate(covers, 2500) <= 0.97


@pytest.mark.parametrize("skewed", [False, True])
def test_prediction_intervals_follow_the_noise(skewed):
    def draw(rng, n):
        x = rng.uniform(1, 100, n)
        return x, 2 * x + 0.2 * x * (rng.exponential(size=n) if skewed else rng.normal(size=n))

    def by_fifth(rng):
        (x, y), (new, truth) = draw(rng, 2000), draw(rng, 5000)
        y[:200] += 400
        low, high = fit(x, y).predict_interval(np.sort(new)).T
        return ((low < truth[new.argsort()]) & (truth[new.argsort()] < high)).reshape(5, -1).mean(1)

    assert_allclose(median(by_fifth), 0.95, atol=0.02)


def test_contrasts_are_those_of_the_covariance():
    result = fit_formula("price ~ area + age + zone", houses())
    north, south = "zone[T.north]", "zone[T.south]"
    found = result.contrast(f"{south} - {north}, (area + `age`) / 2 = 1")
    lines = np.array([[0, 0, -1, 1], [0.5, 0.5, 0, 0]])
    assert list(found.columns) == list(result.tidy().columns)
    assert_allclose(found["estimate"], lines @ result.coef - [0, 1])
    assert_allclose(found["std_error"] ** 2, np.diag(lines @ result.coef_covariance @ lines.T))
    assert_allclose(result.wald_test(f"{south} = {north}").p_value, found["p_value"][0])
    assert result.wald_test([f"{south} - {north}", north]).df == 2
    assert_allclose(result.wald_test(f"{south}, {north}")[0], result.wald_test("zone")[0])
    assert_allclose(
        result.contrast("intercept").iloc[0, 1:].astype(float),
        result.tidy().iloc[0, 1:].astype(float),
    )
    for text, message in (
        ("area - size", "no term"),
        ("area * age", "not a linear"),
        ("3", "no term"),
    ):
        with pytest.raises(ValueError, match=message):
            result.contrast(text)


def test_hypotheses_are_read_as_written():
    result = fit_formula("price ~ area + I(age**2)", houses())
    area, square = result.coef
    found = result.contrast(["area = -1", "1e-3*area + -2*-I(age**2)"])["estimate"]
    assert_allclose(found, [area + 1, area / 1000 + 2 * square])
    assert_allclose(result.wald_test("area = I(age**2) = 0"), result.wald_test([0, 1]), rtol=0.05)
    with pytest.raises(ValueError, match="contradict"):
        result.wald_test(["area = 2", "area = 3"])
    for given in ({"area": 1}, [1, 0]):
        with pytest.raises(ValueError, match="is not a term"):
            result.contrast(given)
