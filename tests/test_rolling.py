"""Moving windows."""

import numpy as np
import pandas as pd
import pytest

import fastfilter
from fastfilter import fit, fit_formula, fit_rolling


def draw(n, seed, slope=1.0, freedom=1e6):
    rng = np.random.default_rng(seed)
    X, bad = rng.standard_t(freedom, (n, 2)), rng.random(n) < 0.1
    y = slope * X[:, 0] + rng.standard_t(freedom, n)
    X[bad], y[bad] = X[bad] + 4, y[bad] - 20
    return X, y, bad


def test_without_filtering_each_window_is_least_squares():
    X, y, _ = draw(100, 0)
    result = fit_rolling(X, y, 30, 7, eps=0)
    np.testing.assert_array_equal(result.groups, np.arange(29, 100, 7))
    for last, coef in zip(result.groups, result.coef, strict=True):
        rows = slice(last - 29, last + 1)
        np.testing.assert_allclose(coef, np.linalg.lstsq(np.c_[X[rows], [1] * 30], y[rows])[0][:2])


@pytest.mark.parametrize("freedom", [4, 1e6])
def test_no_model_uses_a_later_row(freedom):
    X, y, _ = draw(700, 1, freedom=freedom)
    whole, changed = fit_rolling(X, y, 200), y.copy()
    changed[433:] *= -100
    for other in fit_rolling(X[:433], y[:433], 200), fit_rolling(X, changed, 200):
        np.testing.assert_allclose(other.coef[:234], whole.coef[:234], atol=1e-9)
        np.testing.assert_array_equal(other.inliers[:433], whole.inliers[:433])


@pytest.mark.parametrize("freedom", [4, 1e6])
def test_it_is_as_accurate_as_a_fit_of_each_window(freedom):
    X, y, bad = draw(4000, 2, freedom=freedom)
    result = fit_rolling(X, y, 200)
    lone = np.array([fit(X[k : k + 200], y[k : k + 200]).coef for k in range(0, 3801, 13)])
    assert np.linalg.norm(result.coef[::13] - [1, 0]) < 1.1 * np.linalg.norm(lone - [1, 0])
    assert result.inliers[bad].mean() < 0.02
    assert result.inliers[~bad].mean() > 0.98


@pytest.mark.parametrize("after", [3.0, 30.0])
@pytest.mark.parametrize("seed", range(3))
def test_a_break_is_followed_within_a_window(after, seed):
    slope = np.repeat([1.0, after], [507, 493])
    result = fit_rolling(*draw(1000, seed, slope)[:2], 200)
    settled = (result.groups < 507) | (result.groups >= 507 + 199)
    assert np.abs(result.coef[:, 0] - slope[result.groups])[settled].max() < 0.4


def test_formulas_label_windows_by_the_index_and_save(tmp_path):
    X, y, _ = draw(300, 3)
    days = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 1], "y": y}, index=pd.date_range("2020", periods=300)
    )
    result = fit_rolling("y ~ a + b", days, 100, 2)
    np.testing.assert_array_equal(result.groups, days.index[99::2])
    np.testing.assert_allclose(result.coef, fit_rolling(X, y, 100, 2).coef)
    np.testing.assert_allclose(result.coef, fit_formula("y ~ a + b", days, window=100, step=2).coef)
    np.testing.assert_allclose(result[days.index[103]].coef, result.coef[2])
    np.testing.assert_allclose(result[days.index[103]].stderr, result.stderr[2])
    assert len(result.outliers()) == np.count_nonzero(~result.inliers)
    result.save(tmp_path / "model")
    pd.testing.assert_frame_equal(fastfilter.load(tmp_path / "model").tidy(), result.tidy())
    repeated = fit_rolling("y ~ a + b", days.set_axis(np.arange(300) // 9), 100, 2)
    np.testing.assert_array_equal(repeated.groups, np.arange(99, 300, 2))


def test_a_dropped_row_does_not_stretch_its_windows():
    X, y, _ = draw(200, 4)
    y[50] = np.nan
    assert list(fit_rolling(X, y, 100, 50, missing="drop").rows) == [99, 99, 100]


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((0,), {}, "window must be"),
        ((2.5,), {}, "window must be"),
        ((10, 0), {}, "step must be"),
        ((51,), {}, "only 50 rows"),
        ((10,), {"absorb": np.arange(50) % 2}, "cannot be combined with absorb"),
    ],
)
def test_bad_requests_are_named(arguments, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit_rolling(*draw(50, 5)[:2], *arguments, **keywords)


def test_a_transform_that_would_look_ahead_is_refused():
    X, y, _ = draw(50, 6)
    with pytest.raises(ValueError, match="later rows"):
        fit_rolling("y ~ scale(a)", {"a": X[:, 0], "y": y}, 20)
