"""The error targets against an adversary who picks the rows, and the step that holds them."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2, norm

from asv_benchmarks.paper import attacks
from asv_benchmarks.paper.experiments import rate
from fastfilter import fit, robust_covariance, robust_mean
from fastfilter.algorithms import covariance, mean, residual
from fastfilter.steps import balance, loop, pursuit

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


def test_targets_hold_against_attacks_on_the_median(clean, rng):
    for name, X in attacks.on_median(clean.X, 0.1, rng):
        assert mean_error(X) < 0.3 + noise(COLUMNS), name
    for name, p in attacks.on_median_slope(clean, 0.1, rng):
        assert slope_error(p) < 2 * rate(0.1) + noise(COLUMNS + 1), name


def test_only_the_median_sees_a_moved_tail(monkeypatch, clean, rng):
    X = dict(attacks.on_median(clean.X, 0.1, rng))["mirror 0 0.3"]
    assert [cut.test for cut in robust_mean(X, covariance=IDENTITY).rounds] == ["median"]
    monkeypatch.setattr(mean, "gap", None)
    assert mean_error(X) > 0.35


def test_only_the_quartile_sees_a_group_of_gaussian_kurtosis(monkeypatch, clean, rng):
    X = dict(attacks.on_quartile(clean.X, 0.1, rng))["blurred 0 2.8"]
    assert covariance_error(X) < 0.6
    monkeypatch.setattr(covariance, "gap", None)
    assert covariance_error(X) > 0.75


def test_only_the_median_slope_sees_mirrored_residuals(monkeypatch, clean, rng):
    p = dict(attacks.on_median_slope(clean, 0.1, rng))["mirror 0 0.6"]
    result = fit(p.X, p.y, method="residual", covariance=IDENTITY)
    assert [cut.test for cut in result.rounds] == ["median"]
    weighted = fit(p.X, p.y, eps=0, sample_weight=result.weights)
    assert_allclose(result.coef, weighted.coef, rtol=1e-9)
    monkeypatch.setattr(residual, "gap", None)
    assert slope_error(p) > p.error(result.coef, result.intercept) + 0.05


def test_a_lump_is_cut_before_it_misleads_the_median(monkeypatch, clean, rng):
    p = dict(attacks.on_median_slope(clean, 0.1, rng))["pile 1 1.5 2 0"]
    assert slope_error(p) < 0.35
    monkeypatch.setattr(loop, "lump", lambda kept, gap: None)
    assert slope_error(p) > 0.45


@pytest.mark.parametrize("n, d", [(100, 1), (600, 3), (5000, 10)])
def test_the_median_step_leaves_clean_rows(rng, n, d):
    dropped = []
    for _ in range(20):
        X, y, S = rng.normal(size=(n, d)), rng.normal(size=n), np.eye(d)
        results = robust_mean(X, covariance=S), robust_covariance(X), fit(X, y, method="residual")
        dropped += [1 - result.inliers.mean() for result in results]
    assert np.mean(dropped) < 0.002


def test_constants_match_quadrature():
    t = norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    sign, slope, _ = pursuit.LOPSIDED.terms(t)
    core, _, curvature = pursuit.PEAKED.terms(t)
    q = chi2.ppf(covariance.QUANTILE, 1)
    quantile_variance = covariance.QUANTILE * (1 - covariance.QUANTILE) / (q * chi2.pdf(q, 1)) ** 2
    for constant, value in [
        (balance.MEAN_SLOPE, slope.mean()),
        (pursuit.LOPSIDED.noise, math.sqrt(sign.var() - slope.mean() ** 2)),
        (pursuit.TILTED.noise, math.sqrt(sign.var() ** 2 - slope.mean() ** 4)),
        (pursuit.PEAKED.noise, math.sqrt(core.var() - curvature.mean() ** 2 / 2)),
        (covariance.GAUSSIAN_QUANTILE, q),
        (covariance.GAP_NOISE, math.sqrt(quantile_variance - 2)),
    ]:
        assert constant == pytest.approx(value, rel=0.02)
