"""The generators make what they say, so that other tests can trust them."""

from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter.datasets import ATTACKS, COVARIATES, NOISES, make_regression


def residuals(problem):
    return (problem.y - problem.X @ problem.coef - problem.intercept) / problem.scale


def distances(problem):
    centred = problem.X - problem.mean
    return np.sqrt(np.sum(centred @ np.linalg.inv(problem.covariance) * centred, axis=1))


def test_the_seed_decides_the_table():
    first, again, other = (make_regression(50, 3, eps=0.2, random_state=s) for s in (1, 1, 2))
    assert_array_equal(first.X, again.X)
    assert_array_equal(first.y, again.y)
    assert not np.array_equal(first.y, other.y)


@pytest.mark.parametrize("covariates", COVARIATES)
@pytest.mark.parametrize("attack", ATTACKS)
def test_an_attack_changes_only_its_rows(attack, covariates):
    clean = make_regression(200, 6, covariates=covariates)
    problem = make_regression(200, 6, eps=0.15, attack=attack, covariates=covariates)
    changed = (problem.X != clean.X).any(axis=1) | (problem.y != clean.y)
    assert problem.corrupted.sum() == 30
    assert not clean.corrupted.any()
    assert not changed[~problem.corrupted].any()
    assert changed[problem.corrupted & clean.X.any(axis=1)].all()


@pytest.mark.parametrize("covariates", COVARIATES)
def test_the_stated_moments_are_those_of_the_rows(covariates):
    problem = make_regression(200_000, 6, covariates=covariates)
    white = (problem.X - problem.mean) @ np.linalg.inv(np.linalg.cholesky(problem.covariance)).T
    assert_allclose(white.mean(axis=0), 0, atol=0.01)
    # Student's t has no fourth moment here, so its sample variance settles slowly.
    assert_allclose(np.cov(white.T), np.eye(6), atol=0.3 if covariates == "student" else 0.08)


@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_centred_and_has_the_stated_scale(noise):
    values = residuals(make_regression(200_000, 2, noise=noise, scale=3))
    assert values.mean() == pytest.approx(0, abs=0.01)
    assert values.std() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("attack", ["cluster", "directions"])
def test_leverage_and_pull_place_the_clusters(attack):
    problem = make_regression(500, 4, eps=0.2, attack=attack, leverage=7, pull=4, scale=2)
    assert_allclose(distances(problem)[problem.corrupted], 7, atol=0.5)
    assert_allclose(residuals(problem)[problem.corrupted], 4, atol=0.5)


def test_the_cloud_moves_no_mean():
    problem = make_regression(5000, 4, eps=0.2, attack="cloud", leverage=7, pull=4)
    assert_allclose(problem.X.mean(axis=0), problem.mean, atol=0.1)
    assert residuals(problem).mean() == pytest.approx(0, abs=0.05)


def test_error_is_the_root_mean_square_gap_in_sigma():
    problem = make_regression(200_000, 3, scale=2)
    gap = np.array([0.3, -0.2, 0.1])
    measured = np.sqrt(np.mean((problem.X @ gap + 0.5) ** 2)) / 2
    error = problem.error(problem.coef + gap, problem.intercept + 0.5)
    assert error == pytest.approx(measured, rel=0.01)
    assert problem.error(problem.coef, problem.intercept) == 0
    with pytest.raises(ValueError, match="shape"):
        problem.error([1.0])


def test_a_problem_is_frozen_and_prints_briefly():
    problem = make_regression(100, 2, eps=0.1)
    assert repr(problem) == "Problem(100 rows, 2 columns, 10 corrupted)"
    with pytest.raises(FrozenInstanceError):
        problem.scale = 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n", 0),
        ("eps", 1.5),
        ("scale", 0),
        ("pull", np.nan),
        ("attack", "meteor"),
        ("noise", "factors"),
        ("covariates", "pink"),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        make_regression(**{"n": 10, "d": 2, name: value})
