"""The paper's methods on columns that are not Gaussian. Each check is a rate over many draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from asv_benchmarks.paper import attacks
from fastfilter import FilterCovariance, fit, robust_covariance, robust_mean
from fastfilter.algorithms import fallback
from fastfilter.filter.margins import chance_misfit, gaussian_misfit

pytestmark = pytest.mark.filterwarnings("error")

DRAWS = 20


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def dummies(*shares):
    return lambda rng, n: np.c_[rng.normal(size=(n, 2)), rng.random((n, len(shares))) < shares]


def factor(rng, n):
    odds = np.arange(1, 9) ** -1.6
    return np.c_[rng.normal(size=(n, 2)), np.eye(8)[rng.choice(8, n, p=odds / odds.sum())][:, 1:]]


def shifted_group(rng, n):
    group = rng.random((n, 1)) < 0.15
    return np.c_[rng.normal(size=(n, 2)) + 3 * group, group]


def amounts(zeros, sigma=1.0, patterns=3):
    return lambda rng, n: rng.lognormal(0, sigma, (n, 3)) * (rng.random((n, patterns)) >= zeros)


DUMMIES = {
    **{f"{share} dummy": dummies(share) for share in (0.01, 0.05, 0.3, 0.42, 0.5, 0.9)},
    "several dummies": dummies(0.01, 0.03, 0.1, 0.2, 0.6),
    "factor": factor,
    "shifted group": shifted_group,
}
LAWS = DUMMIES | {
    **{f"{zeros} zeros": amounts(zeros) for zeros in (0, 0.48, 0.55, 0.95)},
    "zeros and a long tail": amounts(0.55, 1.5),
    "zeros in the same rows": amounts(0.9, patterns=1),
    "exponential": lambda rng, n: rng.exponential(size=(n, 3)),
    "uniform": lambda rng, n: rng.random((n, 3)),
    "counts": lambda rng, n: rng.poisson([0.2, 2, 9], (n, 3)) + 0.0,
}


def mostly(outcomes):
    """Each of these fails in under 1 draw in 100, so three failures of 20 are not chance."""
    return np.mean(outcomes) >= 0.9


def keeps_variances(X, result):
    return np.allclose(X[result.inliers].var(0), X.var(0), rtol=0.2, atol=0)


@pytest.mark.parametrize("n", [400, 2000])
@pytest.mark.parametrize("law", LAWS)
def test_clean_columns_keep_their_moments(rng, law, n):
    variances, means = [], []
    for X in (LAWS[law](rng, n) for _ in range(DRAWS)):
        covariance = FilterCovariance().fit(X).covariance_
        variances.append(np.allclose(covariance.diagonal(), X.var(0), rtol=0.2, atol=1e-12))
        means.append((np.abs(robust_mean(X).mean - X.mean(0)) <= 0.2 * X.std(0) + 1e-12).all())
    assert mostly(variances)
    assert mostly(means)


@pytest.mark.parametrize("law", DUMMIES)
def test_every_call_keeps_a_dummy(rng, law):
    S, outcomes = np.cov(DUMMIES[law](rng, 200_000).T), []
    for X in (DUMMIES[law](rng, 2000) for _ in range(DRAWS)):
        y = X[:, :2].sum(1) + 10 * X[:, 2:].sum(1) + rng.normal(size=len(X))
        results = [robust_mean(X), robust_mean(X, covariance=S), fit(X, y, method="residual")]
        results += [fit(X, y, method=method, covariance=S) for method in ("residual", "yx")]
        outcomes.append([keeps_variances(X, result) for result in results])
    assert all(map(mostly, np.transpose(outcomes)))


@pytest.mark.parametrize("law", LAWS)
def test_codes_go_from_any_law(rng, law):
    outcomes = []
    for X in (LAWS[law](rng, 2000) for _ in range(DRAWS // 2)):
        y, bad = X.sum(1) + rng.normal(size=len(X)), rng.random(len(X)) < 0.06
        table = np.c_[X, y]
        table[bad, rng.integers(table.shape[1], size=bad.sum())] = -999
        X, y, in_x = table[:, :-1], table[:, -1], (table[:, :-1] == -999).any(1)
        results = robust_covariance(X), robust_mean(X), fit(X, y, method="residual")
        for result, codes in zip(results, (in_x, in_x, bad), strict=True):
            outcomes.append(
                not result.inliers[codes].any() and result.inliers[~codes].mean() > 0.98
            )
            dropped = sorted(row for cut in result.rounds for row in cut.rows)
            assert_array_equal(dropped, np.flatnonzero(~result.inliers))
    assert mostly(outcomes)


def test_a_code_in_more_than_eps_of_a_skewed_column_goes(rng):
    for X in (amounts(0.55)(rng, 2000) for _ in range(DRAWS)):
        X[:500, 0] = -999
        assert not robust_covariance(X).inliers[:500].any()


def test_rows_of_codes_are_no_level_of_a_constant_column(rng):
    X = np.c_[rng.normal(size=(2000, 2)), np.ones(2000)]
    X[:100] = -999
    for call in (robust_mean, robust_covariance):
        assert not call(X).inliers[:100].any()


@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_a_level_that_a_sample_misses_is_kept(rng, kind):
    X = dummies(0, 0, 0.001)(rng, 100_000)
    X[rng.choice(len(X), 2), 2] = X[rng.choice(len(X), 20), 3] = 1
    for call in (robust_mean, robust_covariance):
        assert_allclose(call(kind(X)).mean[2:], X.mean(0)[2:], rtol=0.1)


@pytest.mark.parametrize("known", [False, True])
def test_gaussian_columns_beside_a_dummy_are_still_filtered(rng, known):
    S, errors = np.diag([1, 1, 0.21]) if known else None, []
    for X in (dummies(0.3)(rng, 4000) for _ in range(DRAWS)):
        y = X.sum(1) + rng.normal(size=len(X))
        X[:200, 0], y[:200] = 4.5, y[:200] - X[:200, 0]  # too near for Chebyshev
        errors.append(np.abs(fit(X, y, method="residual", covariance=S).coef - 1).max())
        errors.append(abs(robust_covariance(X).covariance[0, 0] - 1))
    assert mostly(np.array(errors) < 0.15)


def test_a_dummy_that_marks_far_rows_is_refused(rng):
    X = dummies(0.07)(rng, 2000)
    X[:, 0] += 30 * X[:, 2]
    y = rng.normal(size=len(X))
    for call in (robust_mean, robust_covariance, lambda X: fit(X, y, method="residual")):
        with pytest.raises(ValueError, match="column 2 of X has two values"):
            call(X)


def test_the_mean_does_not_depend_on_units(rng):
    for _ in range(DRAWS):
        X = rng.normal([170, 50_000], [10, 20_000], (2000, 2))
        X[:100, 0] = -999
        result, units = robust_mean(X), 10 ** rng.uniform(-9, 9, 2) * rng.choice([-1, 1], 2)
        assert result.mean[0] == pytest.approx(X[100:, 0].mean(), abs=0.1)
        assert_allclose(robust_mean((X + 1000) * units).mean / units - 1000, result.mean)


def test_a_wrong_eps_or_covariance_warns_beside_a_dummy_too(rng):
    X = dummies(0.3)(rng, 4000)
    for S in (np.diag([0.04, 0.04, 0.21]), np.diag([1, 1, 0.01])):
        with pytest.warns(UserWarning, match="covariance you gave"):
            robust_mean(X, covariance=S)
    for shift in (12, 1000):
        for d, bad, eps in [(3, 600, 0.01), (2, 600, 0.01), (2, 1200, 0.05), (2, 1600, 0.1)]:
            table = X[:, :d].copy()
            table[:bad, 0] += shift
            with pytest.warns(UserWarning, match=f"eps={eps}"):
                robust_covariance(table, eps=eps)


def test_a_low_eps_does_not_make_a_cluster_honest(rng):
    for X in rng.normal(size=(DRAWS, 3000, 3)):
        X[:600] += 6
        assert not robust_covariance(X).inliers[:600].any()


@pytest.mark.parametrize("n, d", [(500, 1), (5000, 1), (5000, 2)])
def test_attacks_within_eps_do_not_pass_for_another_law(monkeypatch, rng, n, d):
    """With few columns, an attack shows in each of them."""
    calls, fell_back = 0, []
    monkeypatch.setattr(fallback, "_fall_back", lambda *_: fell_back.append(True))
    for X in rng.normal(size=(4, n, d)):
        for bad in attacks.on_mean(X, 0.1, True, rng):
            calls += bool(robust_mean(bad, covariance=np.eye(d)))
        for bad in attacks.on_covariance(X, 0.1, True, rng):
            calls += bool(robust_covariance(bad))
    assert len(fell_back) <= 0.02 * calls


@pytest.mark.parametrize("n", [30, 3000])
def test_the_misfit_of_gaussian_cells_is_chance(rng, n):
    misfits = np.array([gaussian_misfit(cells) for cells in rng.normal(5, 3, (300, n))])
    assert (misfits > chance_misfit(n)).mean() < 0.05
    assert np.median(misfits) > chance_misfit(n) / 2
