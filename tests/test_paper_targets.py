"""The error targets against an adversary who picks the rows, and the step that holds them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from asv_benchmarks.paper import aimed, attacks
from asv_benchmarks.paper.experiments import rate
from fastfilter import fit, robust_covariance, robust_mean
from fastfilter.algorithms import covariance, mean, residual

pytestmark = pytest.mark.filterwarnings("error")

ROWS, COLUMNS = 30_000, 6
IDENTITY = np.eye(COLUMNS)


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def clean(rng):
    return attacks.honest(ROWS, COLUMNS, 1.0, rng)


def noise(values):
    return math.sqrt(values / ROWS)


def mean_error(X, eps=0.1):
    return np.linalg.norm(robust_mean(X, eps=eps, covariance=IDENTITY).mean)


def covariance_error(X, eps=0.1):
    return np.linalg.norm(robust_covariance(X, eps=eps).covariance - IDENTITY)


def slope_error(p, eps=0.1, S=IDENTITY):
    result = fit(p.X, p.y, eps=eps, method="residual", covariance=S)
    return p.error(result.coef, result.intercept)


@pytest.mark.parametrize("eps", [0.02, 0.05, 0.1])
def test_mean_target(clean, rng, eps):
    worst = max(mean_error(X, eps) for X in attacks.on_mean(clean.X, eps, True, rng))
    assert worst < 3 * eps + noise(COLUMNS)


@pytest.mark.parametrize("eps", [0.02, 0.1])
def test_covariance_target(clean, rng, eps):
    worst = max(covariance_error(X, eps) for X in attacks.on_covariance(clean.X, eps, True, rng))
    assert worst < 3 * rate(eps) + noise(COLUMNS * (COLUMNS + 1))


@pytest.mark.parametrize("eps", [0.02, 0.1])
@pytest.mark.parametrize("S", [IDENTITY, None], ids=["main", "unknown"])
def test_regression_target(clean, rng, eps, S):
    problems = (attacks.corrupt(clean, eps, attack, True, rng) for attack in attacks.REGRESSION)
    assert max(slope_error(p, eps, S) for p in problems) < 2 * rate(eps) + noise(COLUMNS + 1)


def test_mean_target_against_attacks_on_the_centre(clean, rng):
    for name, X in aimed.on_central_mean(clean.X, 0.1, rng):
        assert mean_error(X) < 0.3 + noise(COLUMNS), name


def test_covariance_target_against_attacks_on_the_centre(clean, rng):
    for name, X in aimed.on_central_covariance(clean.X, 0.1, rng):
        assert covariance_error(X) < 3 * rate(0.1) + noise(COLUMNS * (COLUMNS + 1)), name


@pytest.mark.parametrize("S", [IDENTITY, None], ids=["main", "unknown"])
def test_regression_target_against_attacks_on_the_centre(clean, rng, S):
    for name, p in aimed.on_central_line(clean, 0.1, rng):
        assert slope_error(p, S=S) < 2 * rate(0.1) + noise(COLUMNS + 1), name


def test_attacks_replace_at_most_eps_of_the_rows(clean, rng):
    for sweep in (aimed.on_central_mean, aimed.on_central_covariance):
        for name, X in sweep(clean.X, 0.05, rng):
            assert 0 < (clean.X != X).any(1).mean() <= 0.05, name
    for name, p in aimed.on_central_line(clean, 0.05, rng):
        assert 0 < ((p.X != clean.X).any(1) | (p.y != clean.y)).mean() <= 0.05, name


def test_only_centring_sees_a_moved_tail(monkeypatch, clean, rng):
    X = dict(aimed.on_central_mean(clean.X, 0.1, rng))["mirror 0 0.3"]
    result = robust_mean(X, covariance=IDENTITY)
    assert [cut.test for cut in result.rounds] == ["centre"]
    assert np.linalg.norm(result.mean) < 0.15
    assert_allclose(result.mean, X[result.inliers].mean(0), atol=1e-12)
    monkeypatch.setattr(mean, "gaps", None)
    assert mean_error(X) > 0.35


def test_only_centring_sees_a_group_of_gaussian_kurtosis(monkeypatch, rng):
    # One draw's error is 0.24 with an sd of 0.09, so the mean of eight is 5 sd under the limit.
    honest = (attacks.honest(ROWS, COLUMNS, 1.0, rng).X for _ in range(8))
    draws = [dict(aimed.on_central_covariance(X, 0.1, rng))["blurred 0 2.8"] for X in honest]
    assert np.mean([covariance_error(X) for X in draws]) < 0.4
    monkeypatch.setattr(covariance, "gaps", None)
    assert min(covariance_error(X) for X in draws) > 0.75


def test_only_centring_sees_mirrored_residuals(monkeypatch, clean, rng):
    p = dict(aimed.on_central_line(clean, 0.1, rng))["mirror 0 0.6"]
    result = fit(p.X, p.y, method="residual", covariance=IDENTITY)
    assert [cut.test for cut in result.rounds] == ["centre"]
    weighted = fit(p.X, p.y, eps=0, sample_weight=result.weights)
    assert_allclose(result.coef, weighted.coef, rtol=1e-9)
    monkeypatch.setattr(residual, "gaps", None)
    assert slope_error(p) > p.error(result.coef, result.intercept) + 0.1


def test_an_overstated_eps_costs_little(clean, rng):
    X = dict(aimed.on_central_covariance(clean.X, 0.02, rng))["blurred 0 3"]
    assert covariance_error(X, eps=0.2) < 3 * rate(0.02)


@pytest.mark.parametrize("n, d", [(100, 1), (1000, 3), (1200, 30), (5000, 10)])
def test_centring_leaves_clean_rows(rng, n, d):
    dropped = []
    for _ in range(20):
        X, y, S = rng.normal(size=(n, d)), rng.normal(size=n), np.eye(d)
        results = robust_mean(X, covariance=S), robust_covariance(X), fit(X, y, method="residual")
        dropped += [1 - result.inliers.mean() for result in results]
    assert np.mean(dropped) < 0.002


def test_centring_leaves_rows_that_no_gaussian_is_near(rng):
    X = (rng.random((ROWS, 3)) < 0.4) + 0.0
    assert robust_mean(X, covariance=0.24 * np.eye(3)).inliers.all()
