"""eps=0 is accurate least squares, and every result is a weighted least squares fit."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import flagged, least_squares, parameters, with_ones

from fastfilter import fit
from fastfilter.datasets import make_regression

rational = np.vectorize(Fraction, otypes=[object])


def exact_least_squares(design, y):
    """Gauss-Jordan elimination on the normal equations, with no rounding until the end."""
    system = rational(design).T @ rational(np.column_stack([design, y]))
    for pivot in range(len(system)):
        row = system[pivot] / system[pivot, pivot]
        system -= np.outer(system[:, pivot], row)
        system[pivot] = row
    return system[:, -1].astype(float)


@pytest.mark.parametrize(
    ("low", "high", "degree", "noise", "digits"),
    [
        (1e5, 3e6, 2, 1e-3, 10),
        (0, 20, 5, 0, 8),
        (0, 20, 5, 1, 8),
        (1950, 1970, 3, 0.1, 7),
        (0, 1, 9, 0.01, 7),
        (-9, -3, 10, 0.01, 6),
    ],
)
def test_ill_conditioned_polynomials(low, high, degree, noise, digits):
    rng = np.random.default_rng(degree)
    x = rng.uniform(low, high, 80)
    X = x[:, None] ** np.arange(1, degree + 1)
    y = 1 + (X / np.abs(X).mean(axis=0)).sum(axis=1) + noise * rng.standard_normal(80)
    result = fit(X, y, eps=0)
    assert result.aliased == ()
    assert_allclose(parameters(result), exact_least_squares(with_ones(X), y), rtol=10.0**-digits)


def test_columns_that_all_follow_one_trend():
    rng = np.random.default_rng(0)
    X = (np.linspace(1, 2, 16)[:, None] + rng.normal(0, 0.01, (16, 6))) * np.logspace(0, 5, 6)
    y = 3 + X @ np.logspace(0, -5, 6) + rng.normal(0, 0.01, 16)
    assert_allclose(parameters(fit(X, y, eps=0)), exact_least_squares(with_ones(X), y), rtol=1e-10)


def test_without_an_intercept():
    problem = make_regression(50, 4, eps=0.1)
    result = fit(problem.X, problem.y, eps=0, fit_intercept=False)
    assert result.intercept == 0
    assert_allclose(result.coef, exact_least_squares(problem.X, problem.y), rtol=1e-11)


@pytest.mark.parametrize("n", [30, 50_000])
def test_eps_zero_keeps_every_row(n):
    problem = make_regression(n, 4, eps=0.1, pull=100)
    X, y = problem.X, problem.y
    result = fit(X, y, eps=0)
    assert result.inliers.all()
    assert result.rounds == ()
    assert_allclose(parameters(result), least_squares(X, y), rtol=1e-9)
    assert result.scale == pytest.approx(np.linalg.norm(y - result.predict(X)) / np.sqrt(n - 5))


@pytest.mark.parametrize("eps", [None, 0, 0.2])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("noise", ["gaussian", "student"])
@pytest.mark.parametrize("n", [200, 50_000])
def test_the_weights_give_the_coefficients(n, noise, weighted, eps):
    problem = make_regression(n, 5, eps=0.1, noise=noise)
    given = np.random.default_rng(1).uniform(0.1, 3, n) if weighted else None
    result = fit(problem.X, problem.y, eps=eps, sample_weight=given)
    expected = least_squares(problem.X, problem.y, result.weights)
    assert_allclose(parameters(result), expected, atol=1e-8)
    assert_array_equal(result.weights > 0, result.inliers)


@pytest.fixture(scope="module")
def result():
    problem = make_regression(300, 3, eps=0.1)
    return fit(problem.X, problem.y)


def test_the_rounds_account_for_every_flagged_row(result):
    assert sorted(np.concatenate([step.rows for step in result.rounds])) == flagged(result)
    assert all(step.direction.shape == (3,) for step in result.rounds)


@pytest.mark.parametrize("pickled", [False, True])
def test_a_result_is_immutable(result, pickled):
    if pickled:
        result = pickle.loads(pickle.dumps(result))
    with pytest.raises(AttributeError):
        result.intercept = 0
    for array in (result.coef, result.inliers, result.weights, result.rounds[0].rows):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_result_survives_pickling(result):
    copy = pickle.loads(pickle.dumps(result))
    assert_array_equal(copy.predict(np.eye(3)), result.predict(np.eye(3)))
    assert_array_equal(copy.weights, result.weights)
    assert repr(copy.rounds) == repr(result.rounds)


def test_a_result_prints_briefly(result):
    text = repr(result)
    assert all(word in text for word in ("coef", "intercept", "scale"))
    assert f"{len(flagged(result))} of 300" in text
    assert len(text.splitlines()) < 12
