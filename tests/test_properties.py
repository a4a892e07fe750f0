"""What must hold for every input: the symmetries of regression, and no NaN."""

import itertools
import warnings

import draws
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from reference import parameters, standard_errors, with_ones

from fastfilter import fit
from fastfilter.datasets import ATTACKS, COVARIATES, NOISES, make_regression

seeds = st.integers(0, 2**32 - 1)
generators = seeds.map(np.random.default_rng)
recipes = st.fixed_dictionaries(
    {
        "n": st.sampled_from([60, 300, 2000, 20_000]),
        "d": st.integers(1, 6),
        "eps": st.sampled_from([0, 0.05, 0.2]),
        "attack": st.sampled_from(ATTACKS),
        "noise": st.sampled_from(NOISES),
        "covariates": st.sampled_from(COVARIATES),
        "random_state": seeds,
    }
)


def table(recipe):
    problem = make_regression(**recipe)
    return problem.X, problem.y


def assert_same_fit(result, fitted, X, y):
    """`result` flags the rows that the fit of X and y does, and `fitted` is what that predicts."""
    expected = fit(X, y)
    assert_array_equal(result.inliers, expected.inliers)
    assert_allclose(fitted, expected.predict(X), rtol=1e-5, atol=1e-5)


@given(recipes, generators)
def test_rescaling(recipe, rng):
    X, y = table(recipe)
    columns, target = 10 ** rng.uniform(-9, 9, X.shape[1]), 10 ** rng.uniform(-50, 50)
    result = fit(X * columns, y * target)
    assert_same_fit(result, result.predict(X * columns) / target, X, y)
    assert result.scale / target == pytest.approx(fit(X, y).scale, rel=1e-5)


@given(recipes, generators)
def test_changing_signs(recipe, rng):
    X, y = table(recipe)
    signs = rng.choice([-1, 1], X.shape[1])
    result = fit(X * signs, -y)
    assert_same_fit(result, -result.predict(X * signs), X, y)


@given(recipes, generators)
def test_shifting(recipe, rng):
    X, y = table(recipe)
    columns, target = rng.normal(0, 1000, X.shape[1]), rng.normal(0, 1000)
    result = fit(X + columns, y + target)
    assert_same_fit(result, result.predict(X + columns) - target, X, y)


@given(recipes, generators)
def test_column_order(recipe, rng):
    X, y = table(recipe)
    shuffled = rng.permutation(X, axis=1)
    result = fit(shuffled, y)
    assert_same_fit(result, result.predict(shuffled), X, y)


def moves(n, noises):
    """How far adding X b to y, and then a shuffle, moves each fit: in standard errors, in sigma."""
    kinds = list(itertools.product(ATTACKS, noises, COVARIATES)) * 4
    for rng, (attack, noise, covariates) in zip(draws.generators(len(kinds)), kinds, strict=True):
        recipe = {"attack": attack, "noise": noise, "covariates": covariates, "random_state": rng}
        X, y = table({"n": n, "d": 4, "eps": 0.05, **recipe})
        slopes, order = rng.normal(0, 10, 4), rng.permutation(n)
        result = fit(X, y)
        shifted = parameters(fit(X, y + X @ slopes)) - np.append(0, slopes)
        gaps = np.array([shifted, parameters(fit(X[order], y[order]))]) - parameters(result)
        X, y = X[result.inliers], y[result.inliers]
        in_sigma = np.sqrt(np.mean((gaps @ with_ones(X).T) ** 2, axis=1))
        yield np.abs(gaps / standard_errors(X, y)).max(1), in_sigma


def test_a_shift_of_y_or_a_shuffle_seldom_moves_the_fit_of_few_rows():
    in_errors, _ = zip(*moves(300, NOISES), strict=True)
    assert (np.mean(np.array(in_errors) < 1, axis=0) > 0.9).all()


def test_another_sample_of_many_rows_gives_nearly_the_same_fit():
    """Its reading may treat the tails in another way, which so many rows can tell apart."""
    _, in_sigma = zip(*moves(20_000, ["gaussian", "student"]), strict=True)
    assert (np.mean(np.array(in_sigma) < 0.1, axis=0) > 0.9).all()


@pytest.mark.parametrize("n", [300, 20_000])
def test_with_skewed_noise_they_move_it_no_further_than_from_the_mean_to_the_bulk(n):
    _, in_sigma = zip(*moves(n, ["skewed"]), strict=True)
    assert (np.mean(np.array(in_sigma) < 0.3, axis=0) > 0.9).all()


@draws.usually(0.9, 100)
def test_the_filter_of_a_gaussian_table_does_not_depend_on_the_slopes(rng):
    X, y = table({"n": 2000, "d": 4, "eps": 0.1, "pull": 30, "random_state": rng})
    added = X @ rng.normal(0, 10, X.shape[1])
    result = fit(X, y + added)
    assert_same_fit(result, result.predict(X) - added, X, y)


@given(recipes, generators)
def test_whole_weights_are_repetition(recipe, rng):
    X, y = table(recipe)
    counts = rng.integers(4, size=len(y))
    weighted = fit(X, y, sample_weight=counts, weight_kind="counts")
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_array_equal(weighted.inliers.repeat(counts), repeated.inliers)
    assert_allclose(parameters(weighted), parameters(repeated), rtol=1e-6, atol=1e-6)


@st.composite
def finite_tables(draw):
    """X and y with ties, zeros, subnormals and cells near overflow."""
    cells = draw(
        st.sampled_from(
            [
                st.floats(allow_nan=False, allow_infinity=False),
                st.floats(-1e6, 1e6),
                st.integers(-2, 2).map(float),
            ]
        )
    )
    n, d = draw(st.integers(1, 50)), draw(st.integers(1, 5))
    return draw(arrays(float, (n, d), elements=cells)), draw(arrays(float, n, elements=cells))


@settings(max_examples=10 * settings().max_examples)
@given(finite_tables(), st.sampled_from([None, 0, 0.1, 0.49]), st.booleans())
def test_finite_input_gives_a_finite_result_or_a_clear_error(data, eps, fit_intercept):
    X, y = data
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*outliers cannot be told")
        try:
            result = fit(X, y, eps=eps, fit_intercept=fit_intercept)
        except ValueError as error:
            sizes = np.abs(np.r_[X.ravel(), y])
            assert "rescale" in str(error)
            assert ((sizes > 1e50) | ((sizes > 0) & (sizes < 1e-50))).any()
            return
    assert np.isfinite([*parameters(result), result.scale, *result.weights]).all()
    assert result.scale >= 0
    assert result.inliers.any()
