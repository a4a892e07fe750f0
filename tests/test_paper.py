"""The paper's methods against planted truth."""

import math
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastfilter import fit, robust_covariance, robust_mean
from fastfilter.algorithms import covariance, mean, residual, yx
from fastfilter.datasets import ATTACKS, make_regression, make_sq_hard, sq_hard

pytestmark = pytest.mark.filterwarnings("error")

METHODS = ("yx", "residual", "unknown")


def rate(eps):
    return eps * math.log(1 / eps)


def regress(method, X, y, S, **options):
    if method == "unknown":
        return fit(X, y, method="residual", **options)
    return fit(X, y, method=method, covariance=S, **options)


def every_call(X, y, S):
    estimates = [robust_mean(X), robust_mean(X, covariance=S), robust_covariance(X)]
    return estimates + [regress(method, X, y, S) for method in METHODS]


def standard(n=20_000, d=6, seed=0):
    """Rows, noise, and signs for a tenth of the rows."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), rng.normal(size=n), rng.choice([-1.0, 1.0], n // 10)


@pytest.mark.parametrize("n, d", [(12, 1), (30, 20), (200, 5), (300, 100), (20_000, 10)])
def test_clean_rows_stay(n, d):
    """One test in a thousand fires by chance, and a small table then loses several rows."""
    problems = (make_regression(n, d, random_state=seed) for seed in range(40 if n < 1000 else 3))
    kept = [[r.inliers.mean() for r in every_call(p.X, p.y, p.covariance)] for p in problems]
    assert np.mean(kept, 0).min() >= 0.99
    assert np.mean(np.array(kept) >= 0.99) >= 0.9


@pytest.mark.parametrize("eps", [0.02, 0.1])
@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize("method", METHODS)
def test_regression_error_is_within_the_rate(method, attack, eps):
    for leverage, pull in [(1.5, 2), (3, 3), (20, 100)]:
        p = make_regression(20_000, 5, eps=eps, attack=attack, leverage=leverage, pull=pull)
        result = regress(method, p.X, p.y, p.covariance, eps=eps)
        unit = math.sqrt(1 + p.coef @ p.covariance @ p.coef) if method == "yx" else 1
        assert p.error(result.coef, result.intercept) < 2 * unit * rate(eps)


@pytest.mark.parametrize("eps", [0.02, 0.1])
@pytest.mark.parametrize("leverage", [1.5, 2, 2.5, 3, 5, 50, 1e9, 1e200])
def test_mean_and_covariance_errors_are_within_the_rate(leverage, eps):
    p = make_regression(30_000, 5, eps=eps, leverage=leverage)
    root = np.linalg.inv(np.linalg.cholesky(p.covariance))
    known = robust_mean(p.X, eps=eps, covariance=p.covariance)
    assert np.linalg.norm(root @ (known.mean - p.mean)) < 3 * eps
    bounded = robust_mean(p.X, eps=eps)
    assert np.linalg.norm(bounded.mean - p.mean) < 2 * math.sqrt(
        eps / np.linalg.norm(root, -2) ** 2
    )
    full = robust_covariance(p.X, eps=eps)
    assert np.linalg.norm(root @ (full.covariance - p.covariance) @ root.T) < 3 * rate(eps)
    assert_allclose(full.covariance, np.cov(p.X[full.inliers].T, bias=True), rtol=1e-6)
    for result in (known, bounded, full):
        assert_allclose(result.mean, p.X[result.inliers].mean(0), rtol=1e-7)
        dropped = sorted(row for cut in result.rounds for row in cut.rows)
        assert_array_equal(dropped, np.flatnonzero(~result.inliers))


def filtered(result):
    """The share of rows that the filters cut. The centring step is tested apart."""
    return sum(len(cut.rows) for cut in result.rounds if cut.test != "centre") / len(result.inliers)


def shifted_labels(X, noise, side):
    """Both ways, which moves no intercept."""
    noise[: len(side)] += 8 * side
    X[: len(side)] = 0
    return X, noise


def wide_in_one_column(X, noise, side):
    side = side[::2]
    X[: len(side), 0], noise[: len(side)] = 3 * side, 0
    return X, noise


def aligned_residuals(X, noise, side):
    """Swapping the noise between rows leaves the laws of x and of the noise as they were."""
    rows = np.argsort(-np.abs(X[:, 0]))[: len(side) // 2]
    donors = np.setdiff1d(np.argsort(-np.abs(noise))[: len(rows)], rows)
    rows = rows[: len(donors)]
    noise[rows], noise[donors] = np.abs(noise[donors]) * np.sign(X[rows, 0]), noise[rows]
    return X, noise


def loud_where_far(X, noise, side):
    """The same swap with random signs, which moves no slope."""
    far = np.argsort(-np.abs(X[:, 0]))[: len(side) // 2]
    X, noise = aligned_residuals(X, noise, side)
    noise[far] *= side[: len(far)]
    return X, noise


def tiny_rows(X, noise, side):
    X[: len(side)] = 0
    return X, noise


def far_third(X, noise, side):
    """A mirrored third of the rows has the kurtosis of a Gaussian."""
    X[: len(X) // 3, 0] = np.resize([-1e3, 1e3], len(X) // 3)
    return X, noise


def heavy_in_one_column(X, noise, side):
    X[: len(side), 0] = 4.5 * side
    return X, noise


@pytest.mark.parametrize(
    "module, proposal, method, attack, d",
    [
        (residual, residual.residual, "residual", shifted_labels, 2),
        (residual, mean.variance, "residual", wide_in_one_column, 20),
        (residual, residual.distance, "residual", tiny_rows, 20),
        (residual, residual.residual_times_x, "residual", loud_where_far, 6),
        (yx, yx.target, "yx", shifted_labels, 2),
        (yx, yx.y_times_x, "yx", aligned_residuals, 6),
        (covariance, covariance.fourth_moment, "unknown", heavy_in_one_column, 20),
        (covariance, covariance.extreme_cell, "unknown", far_third, 6),
    ],
)
def test_each_filter_has_an_attack_that_only_it_catches(
    monkeypatch, module, proposal, method, attack, d
):
    draws = [attack(*standard(d=d, seed=seed)) for seed in range(5)]

    def typical():
        return np.median([filtered(regress(method, *Xy, np.eye(d), eps=0.2)) for Xy in draws])

    assert typical() > 0.03
    others = tuple(other for other in module.PROPOSALS if other is not proposal)
    monkeypatch.setattr(module, "PROPOSALS", others)
    assert typical() < 0.005


def long_rows(X, side):
    """Far from the centre, but not along any one direction."""
    X[: len(side)] *= 8
    return X


def far_in_one_of_many_columns(X, side):
    """Among long rows, these are of ordinary length."""
    X[: len(side)] *= 0.2
    X[: len(side), 0] = 12 * side
    return X


def short_rows(X, side):
    X[: len(side)] = 0
    return X


@pytest.mark.parametrize(
    "filters, proposal, attack",
    [
        ("BOUNDED_COVARIANCE", mean.bounded_distance, long_rows),
        ("BOUNDED_COVARIANCE", mean.bounded_variance, far_in_one_of_many_columns),
        ("KNOWN_COVARIANCE", mean.distance, short_rows),
        ("KNOWN_COVARIANCE", mean.variance, far_in_one_of_many_columns),
    ],
)
def test_each_mean_filter_has_an_attack_that_only_it_catches(
    monkeypatch, filters, proposal, attack
):
    X, _, side = standard(d=150)
    X, S = attack(X, side), np.eye(150) if filters == "KNOWN_COVARIANCE" else None
    assert filtered(robust_mean(X, covariance=S)) > 0.03
    others = tuple(other for other in getattr(mean, filters) if other is not proposal)
    monkeypatch.setattr(mean, filters, others)
    assert filtered(robust_mean(X, covariance=S)) < 0.005


def test_a_group_that_drags_the_fit_onto_itself_is_cut_by_x():
    p = make_regression(20_000, 10, eps=0.2, leverage=4, pull=4)
    result = regress("residual", p.X, p.y, p.covariance, eps=0.2)
    assert p.error(result.coef, result.intercept) < 0.1


def test_bounded_mean_keeps_heavy_tails_and_dummies():
    rng = np.random.default_rng(0)
    for X in (rng.standard_t(4, (5000, 8)), rng.random((5000, 8)) < 0.3):
        assert robust_mean(X).inliers.mean() > 0.995


def test_bounded_mean_takes_gross_rows_from_many_directions():
    p = make_regression(5000, 120, eps=0.1, attack="wrong_units")
    assert np.linalg.norm(robust_mean(p.X).mean - p.X[~p.corrupted].mean(0)) < 0.3


def test_only_the_basic_error_grows_with_beta():
    X, noise, _ = standard()
    errors = {}
    for size in (1, 1000):
        for method in ("yx", "residual"):
            coef = regress(method, X, size * X[:, 0] + noise, np.eye(6)).coef
            errors[method, size] = np.linalg.norm(coef - size * np.eye(6)[0])
    assert errors["residual", 1000] == pytest.approx(errors["residual", 1], rel=1e-3)
    assert errors["yx", 1000] > 100 * errors["yx", 1]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("method", METHODS)
def test_the_answer_is_its_formula_on_the_kept_rows(method, fit_intercept):
    p = make_regression(3000, 4, eps=0.1, leverage=8)
    result = regress(method, p.X, p.y, p.covariance, fit_intercept=fit_intercept)
    assert not result.inliers[p.corrupted].any()
    assert_array_equal(result.weights, result.inliers)
    X, y = p.X[result.inliers], p.y[result.inliers]
    centre, level = X.mean(0) * fit_intercept, y.mean() * fit_intercept
    X, y = X - centre, y - level
    known = p.covariance + np.outer(X.mean(0), X.mean(0))
    coef = np.linalg.solve(known if method == "yx" else X.T @ X / len(X), X.T @ y / len(X))
    assert_allclose(result.coef, coef, rtol=1e-7)
    assert result.intercept == pytest.approx(level - centre @ coef)


@pytest.mark.parametrize("method", METHODS)
def test_units_layout_and_counts_do_not_matter(method):
    p = make_regression(2000, 3, eps=0.1, leverage=8)
    coef, units = regress(method, p.X, p.y, p.covariance).coef, np.array([1e-8, 1, 1e8])
    moved = regress(method, (p.X + 1e3) * units, p.y, p.covariance * np.outer(units, units))
    assert_allclose(moved.coef * units, coef, rtol=1e-6)
    for X in (np.asfortranarray(p.X), sparse.csr_array(p.X)):
        assert_allclose(regress(method, X, p.y, p.covariance).coef, coef)
    counts = np.random.default_rng(0).choice([0, 1, 2], 2000, p=[0.1, 0.8, 0.1])
    weighted = regress(method, p.X, p.y, p.covariance, sample_weight=counts, weight_kind="counts")
    repeated = regress(method, p.X.repeat(counts, 0), p.y.repeat(counts), p.covariance)
    assert_allclose(weighted.coef, repeated.coef)
    assert_array_equal(weighted.weights, counts * weighted.inliers)


@pytest.mark.parametrize("method", ["residual", "unknown"])
def test_exact_fits(method):
    X, _, _ = standard(500, 3)
    y = X @ [1.0, 2, 3] + 4
    assert regress(method, X, y, np.eye(3)).inliers.all()
    y[:30] += 5
    assert_allclose(regress(method, X, y, np.eye(3)).coef, [1, 2, 3], rtol=1e-9)


def test_eps_0_keeps_every_row():
    p = make_regression(500, 3, eps=0.1, leverage=1e13)
    assert_allclose(robust_mean(p.X, eps=0).mean, p.X.mean(0))
    assert fit(p.X, p.y, eps=0, method="residual").inliers.all()


@pytest.mark.parametrize(
    "X",
    [
        np.ones((1, 3)),
        np.ones((20, 2)),
        np.arange(2.0),
        standard(5, 30)[0],
        standard(50, 2)[0] @ [[1, 0, 1, 0], [0, 1, 1, 0]],
        standard(50, 2)[0] > 0,
        standard(50, 2)[0] * 1e-140,
    ],
)
def test_degenerate_tables_give_the_sample_moments(X):
    rows = X.reshape(len(X), -1).astype(float)
    result, size = robust_covariance(X), np.abs(rows).max()
    assert_allclose(robust_mean(X).mean, rows.mean(0), atol=1e-12 * size)
    centred = rows - rows.mean(0)
    assert_allclose(result.covariance, centred.T @ centred / len(X), atol=1e-12 * size**2)


def test_failed_assumptions_point_to_the_default():
    p = make_regression(5000, 3, eps=0.2, attack="label_shift")
    with pytest.warns(UserWarning, match="method='auto'") as caught:
        result = fit(p.X, p.y, eps=0.01, method="residual", covariance=p.covariance)
    assert caught[0].filename == __file__
    assert (~result.inliers).sum() <= 0.04 * 5000
    with pytest.warns(UserWarning, match="covariance you gave") as caught:
        robust_mean(p.X, eps=0.05, covariance=p.covariance / 25)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "options, message",
    [
        ({"method": "huber"}, "method must be one of"),
        ({"method": "yx"}, "needs the covariance"),
        ({"covariance": np.eye(2)}, "the default needs none"),
        ({"method": "residual", "alpha": 1.0}, "no penalty"),
        (
            {"method": "residual", "sample_weight": np.linspace(1, 2, 50), "weight_kind": "counts"},
            "whole numbers",
        ),
        ({"method": "yx", "covariance": np.eye(3)}, r"shape \(2, 2\), not \(3, 3\)"),
        ({"method": "yx", "covariance": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"method": "yx", "covariance": [[1, 1], [1, 1]]}, "not positive definite"),
        ({"method": "yx", "covariance": [[1, 0], [0, -1]]}, "column 1 has variance"),
        ({"method": "yx", "covariance": [[1, 0], [0, 1e-200]]}, "too small for column 1"),
        ({"method": "yx", "covariance": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"method": "yx", "covariance": [[1, 0], [np.nan, 1]]}, "NaN.* row 1, column 0"),
    ],
)
def test_bad_requests_are_refused(options, message):
    X, y, _ = standard(50, 2)
    with pytest.raises(ValueError, match=message):
        fit(X, y, **options)


@pytest.mark.parametrize("call", [robust_mean, robust_covariance])
def test_bad_tables_are_refused(call):
    frame = pd.DataFrame(standard(d=2)[0], columns=["a", "b"])
    assert_allclose(call(frame).mean, frame.mean())
    frame.loc[12_345, "b"] = np.nan
    with pytest.raises(ValueError, match="row 12345, column 'b'"):
        call(frame)
    with pytest.raises(ValueError, match=r"200,000 columns.*320\.00 GB.*limit"):
        call(np.broadcast_to(0.0, (10, 200_000)))
    with pytest.raises(ValueError, match="empty"):
        call(np.empty((0, 2)))
    with pytest.raises(ValueError, match="eps"):
        call(frame, eps=0.5)


def test_results_are_frozen_and_pickle():
    result = pickle.loads(pickle.dumps(robust_covariance(make_regression(500, 2, eps=0.1).X)))
    assert "of 500 rows" in repr(result)
    with pytest.raises(ValueError, match="read-only"):
        result.covariance[0, 0] = 0


def test_fourth_moments_are_never_formed():
    X = standard(3000, 150)[0]
    robust_covariance(X[:50, :2])
    tracemalloc.start()
    robust_covariance(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes + 30 * 8 * 150**2


def test_hard_instance_matches_three_moments_at_every_y():
    mu = np.linspace(-1.5, 1.5, 31)
    odds = 0.01 + sq_hard.ODDS_GROWTH * mu**2
    low, high, chance = sq_hard.added_mixture(mu, odds)

    def moments(centre, variance):
        return np.array([centre, centre**2 + variance, centre**3 + 3 * centre * variance])

    added = chance * moments(high, 1 / 4) + (1 - chance) * moments(low, 1 / 4)
    mixed = (moments(mu, 2 / 3) + odds * added) / (1 + odds)
    assert_allclose(mixed.T, np.broadcast_to([0, 1, 0], (31, 3)), atol=1e-10)


def test_hard_instance_hides_its_truth_below_the_fourth_moment():
    p = make_sq_hard(1_000_000, 2, eps=0.1)
    t = p.X @ p.coef / np.linalg.norm(p.coef)
    for part in np.array_split(t[np.argsort(p.y)], 5):
        assert_allclose([(part**k).mean() for k in (1, 2, 3)], [0, 1, 0], atol=0.04)
    assert (t**4).mean() > 3.5
    assert p.corrupted.sum() == 100_000
    honest = fit(p.X[~p.corrupted], p.y[~p.corrupted], eps=0)
    assert p.error(honest.coef, honest.intercept) < 0.01
    assert honest.scale == pytest.approx(p.scale, rel=0.01)
    assert p.error(fit(p.X, p.y, eps=0).coef) > 0.15
