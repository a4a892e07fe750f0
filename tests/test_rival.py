"""A fit has a rival where the data support a second reading, on every kind of data."""

import dask.array as da
import numpy as np
import pytest
from draws import generators, rate
from numpy.testing import assert_allclose, assert_array_equal
from reference import least_squares, parameters
from scipy import sparse

import fastfilter
from fastfilter import fit, fit_groups
from fastfilter.datasets import make_regression


def two_populations(rng, n=300):
    """Some rows lie further along x and off the line: a second kind of row, or an error."""
    x = rng.gamma(4, size=(n, 2))
    second = rng.random(n) < rng.uniform(0.1, 0.3)
    x[second, 0] += rng.uniform(3, 10)
    return x, x.sum(1) + rng.normal(size=n) - second * rng.uniform(5, 10)


def doubted(n, **keywords):
    tables = (two_populations(rng, n) for rng in generators(300))
    return next((X, y) for X, y in tables if fit(X, y, **keywords).rival)


@pytest.mark.parametrize("eps", [0, 0.1])
@pytest.mark.parametrize("covariates", ["gaussian", "skewed", "factors"])
def test_a_plain_case_has_no_rival(covariates, eps):
    def has_rival(rng):
        recipe = {"attack": "label_shift", "pull": 30, "covariates": covariates}
        problem = make_regression(1000, 4, eps=eps, random_state=rng, **recipe)
        return fit(problem.X, problem.y).rival is not None

    assert rate(has_rival) <= 0.1


@pytest.mark.parametrize("n", [300, 20_000])
def test_a_rival_is_a_whole_fit_that_keeps_other_rows(n, tmp_path):
    X, y = doubted(n)
    result = fit(X, y)
    rival = result.rival
    assert rival.rival is None
    assert np.count_nonzero(rival.inliers != result.inliers) > 0
    assert_allclose(parameters(rival), least_squares(X, y, rival.weights), atol=1e-8)
    for each in (result, rival):
        rows = sorted(row for cut in each.rounds for row in cut.rows)
        assert_array_equal(rows, np.flatnonzero(~each.inliers))
    assert "rival" in str(result.summary())
    result.save(tmp_path / "fit")
    assert_array_equal(fastfilter.load(tmp_path / "fit").rival.coef, rival.coef)


@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: da.from_array(X, (3000, -1))])
def test_other_sources_find_the_same_rival(form):
    X, y = doubted(10_000)
    ours, theirs = fit(form(X), y).rival, fit(X, y).rival
    assert_allclose(ours.coef, theirs.coef, rtol=1e-8)
    assert_array_equal(ours.inliers, theirs.inliers)


def test_a_rival_takes_the_ridge_penalty_too():
    X, y = doubted(300, alpha=50.0)
    rival = fit(X, y, alpha=50.0).rival
    assert_allclose(rival.coef, fit(X, y, alpha=50.0, eps=0, sample_weight=rival.weights).coef)


def test_each_group_reports_its_own_rival():
    tables = [doubted(300), doubted(5000), *map(two_populations, generators(20))]
    X, y = (np.concatenate(parts) for parts in zip(*tables, strict=True))
    groups = fit_groups(X, y, np.repeat(range(len(tables)), [len(own) for _, own in tables]))
    assert groups.rival.tolist() == [fit(*table).rival is not None for table in tables]
    assert groups[0].rival is not None
    assert "with a rival" in repr(groups)
