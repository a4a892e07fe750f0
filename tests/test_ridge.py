"""Ridge has scikit-learn's meaning at every shape, and stays robust."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge

from fastfilter import fit


def table(n, d):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 5)) @ rng.standard_normal((5, d)) + rng.standard_normal((n, d))
    return X + 3, X[:, :5].sum(axis=1) + rng.standard_normal(n)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "d"), [(300, 10), (4000, 10), (60, 60), (50, 200), (80, 6000)])
def test_without_filtering_it_is_ridge(n, d, fit_intercept):
    X, y = table(n, d)
    expected = Ridge(alpha=30, fit_intercept=fit_intercept).fit(X, y)
    result = fit(X, y, eps=0, alpha=30, fit_intercept=fit_intercept)
    assert_allclose(result.coef, expected.coef_, atol=1e-7)
    assert result.intercept == pytest.approx(expected.intercept_, abs=1e-5)


@pytest.mark.parametrize(
    ("n", "d", "alpha"), [(300, 10, 30), (200, 300, 3000), (200, 1500, 15_000)]
)
def test_gross_errors_are_flagged_and_the_weights_give_the_fit(n, d, alpha):
    X, y = table(n, d)
    y[: n // 10] += 200
    result = fit(X, y, alpha=alpha)
    assert not result.inliers[: n // 10].any()
    assert result.inliers[n // 10 :].mean() > 0.9
    expected = Ridge(alpha=alpha).fit(X, y, sample_weight=result.weights)
    assert_allclose(result.coef, expected.coef_, atol=1e-7)


@pytest.mark.parametrize(("n", "d"), [(270, 10), (1000, 125), (6000, 10)])
@pytest.mark.parametrize("strength", [0.1, 1, 10])
def test_a_strong_penalty_does_not_make_honest_rows_look_wrong(n, d, strength):
    X, y = table(n, d)
    result, plain = fit(X, y, alpha=strength * n), fit(X, y, alpha=strength * n, eps=0)
    assert result.inliers.mean() > 0.99
    assert np.std(result.predict(X) - plain.predict(X)) < 0.05
    assert result.scale == pytest.approx(plain.scale, rel=0.02)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("fault", ["timestamp", "wild cell", "wild row"])
def test_huge_values_do_not_drown_the_other_columns_of_a_wide_table(fault, form):
    X, y = table(120, 1001)
    if fault == "timestamp":
        X[:, 9] = 1.7e9 + 1e7 * X[:, 9]
    else:
        X[0, 9 if fault == "wild cell" else slice(None)] *= 1e10
    result = fit(form(X), y, alpha=500)
    # An orthogonal solver on the stacked system keeps the digits of every column.
    root = np.sqrt(result.weights)[:, None]
    design = np.column_stack([np.ones(120), X]) * root
    stacked = np.vstack([design, np.sqrt(500) * np.eye(1002)[1:]])
    size = np.linalg.norm(stacked, axis=0)
    exact = np.linalg.lstsq(stacked / size, np.append(y * root[:, 0], np.zeros(1001)))[0] / size
    assert result.inliers.mean() > 0.7
    assert_allclose(result.predict(X[1:]), exact[0] + X[1:] @ exact[1:], atol=1e-3)
