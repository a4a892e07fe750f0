"""Passes over stored cells alone, and wide tables of dummies."""

from unittest import mock

import naive
import numpy as np
import pandas as pd
import pytest
from draws import generators
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastfilter import fit, fit_formula, fit_groups
from fastfilter.algorithms import one_hot
from fastfilter.data.dummies import find_factors
from fastfilter.data.layouts import is_thin
from fastfilter.data.memory import MemoryRows
from fastfilter.filter.model import Model
from fastfilter.kernels.fences import BALL, FENCE, LEVERAGE, LINE, PRODUCT, Fences

LEVELS = (80, 40, 3)


def thin_table(rng, n=700):
    """Sparse amounts, rare dummies, and a date whose centre is far from 0."""
    X = rng.lognormal(size=(n, 40)) * (rng.random((n, 40)) < 0.04)
    X[:, 20:] = X[:, 20:] > 0
    X[:, 7] = 1.7e9 + rng.normal(size=n)
    X[5, 3] = 1e200
    y = (X - X[0]).clip(-9, 9) @ rng.normal(size=40) + rng.normal(size=n)
    return X, y + 9 * (rng.random(n) < 0.1)


@pytest.mark.parametrize("kind", [LINE, PRODUCT, BALL, LEVERAGE])
def test_a_pass_over_stored_cells_equals_one_over_all(kind):
    rng = np.random.default_rng(0)
    X, y = thin_table(rng)
    weight, forms = rng.integers(3, size=len(y)).astype(float), rng.random((1, 1, 2, 42))
    fence = np.array([[(True, kind, -20.0, 60.0 if kind == LEVERAGE else 12.0, False)]], FENCE)
    found = []
    for held in X, sparse.csr_array(X):
        model, rows = Model(naive.batch((X, y)), True), MemoryRows(held, y, weight)
        model.refit_source(rows)
        model.set_cutoff(2.0)
        model.facts["knee"], model.fences = 0.5, Fences(fence, forms)
        model.refit_source(rows)
        found.append((rows.used, model.gram, model.beta, model.fits.dissent))
    assert is_thin(held) and found[0][3].any() and 0.02 < (found[0][0] > 0).mean() < 0.65
    for ours, expected in zip(*found, strict=True):
        assert_allclose(ours, expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize("shared", [{}, {"cluster": np.arange(4000) % 50}, {"lags": 2}])
@pytest.mark.parametrize("twin", [None, 0.0, 1e-5], ids=["plain", "aliased", "ill-conditioned"])
def test_standard_errors_from_stored_cells_equal_those_from_all(twin, shared):
    X, y = thin_table(rng := np.random.default_rng(0), 4000)
    if twin is not None:
        X[:, -1] = X[:, -2] * (1 + twin * rng.normal(size=len(y)))
    ours, expected = (fit(held, y, **shared).tidy() for held in (sparse.csr_array(X), X))
    assert np.isnan(expected["std_error"]).sum() == 2 * (twin == 0)
    for column in "std_error", "conf_low":
        assert_allclose(ours[column], expected[column], 1e-4)


def test_repeated_entries_add_up_and_the_input_stays_as_it_was():
    X, y = thin_table(np.random.default_rng(0), 4000)
    whole = sparse.csr_array(X)
    parts = whole.data.repeat(2) / 2, whole.indices.repeat(2), 2 * whole.indptr
    halves = sparse.csr_array(parts, shape=X.shape)
    assert_allclose(fit(halves, y).coef, fit(X, y).coef, rtol=1e-7)
    assert halves.nnz == 2 * whole.nnz


def test_a_dict_of_keys_is_a_matrix():
    X, y = thin_table(np.random.default_rng(0))
    assert_allclose(fit(sparse.dok_array(X), y).coef, fit(X, y).coef, rtol=1e-7)


def factor_table(rng, n=8000):
    """Two amounts, then all the dummies of each factor but its first."""
    odds = [1 / np.arange(1, count + 1) ** 0.5 for count in LEVELS]
    codes = [rng.choice(len(each), n, p=each / each.sum()) for each in odds]
    dummies = [np.eye(count)[own, 1:] for count, own in zip(LEVELS, codes, strict=True)]
    X = np.column_stack([rng.normal(size=(n, 2)), *dummies])
    mean = X @ rng.normal(0, 2, X.shape[1])
    return X, mean + rng.normal(size=n), mean, codes


def test_factors_are_found_between_other_columns():
    X, _, _, codes = factor_table(np.random.default_rng(0))
    found = find_factors(sparse.csr_array(X[:, [*range(2, 50), 0, *range(50, X.shape[1]), 1]]))
    assert_array_equal(found.codes, codes)
    assert_array_equal(found.others, [48, X.shape[1] - 1])


def shifted(X, y, bad):
    y[bad] += 8


def coded(X, y, bad):
    y[bad] = -999


def coded_amount(X, y, bad):
    X[bad, 0] = 99


def coded_dummy(X, y, bad):
    X[bad[:100], 4] = 9


def copied(X, y, bad):
    X[bad], y[bad] = X[0], y[0] + 8


@pytest.mark.parametrize("damage", [shifted, coded, coded_amount, coded_dummy, copied])
def test_damage_among_many_dummies_costs_little(damage):
    ratios = []
    for rng in generators(5):
        X, y, mean, _ = factor_table(rng)
        honest, plain = X.copy(), fit(X, y, eps=0)
        damage(X, y, np.arange(len(y) // 10))
        fits = fit(sparse.csr_array(X), y), plain
        ratios.append(np.divide(*(np.linalg.norm(each.predict(honest) - mean) for each in fits)))
    assert np.median(ratios) < 1.3


@pytest.mark.parametrize("keywords", [{}, {"alpha": 2.0}, {"missing": "drop"}, {"weights": True}])
def test_absorbed_dummies_give_a_whole_result_however_they_are_held(keywords):
    X, y, _, _ = factor_table(rng := np.random.default_rng(0))
    y[:400] += 10
    X[-1] = np.nan if "missing" in keywords else X[-1]
    keywords = {"sample_weight": rng.uniform(1, 3, len(y))} if "weights" in keywords else keywords
    with mock.patch.object(one_hot, "fit_least_squares", wraps=one_hot.fit_least_squares) as last:
        result, dense = fit(sparse.csc_array(X), y, **keywords), fit(X, y, **keywords)
    assert last.call_count >= 2
    assert_allclose(result.coef, dense.coef, rtol=1e-9)
    assert_allclose(result.stderr, dense.stderr, rtol=1e-7)
    flagged = np.setdiff1d(np.flatnonzero(~result.inliers), result.dropped)
    assert_array_equal(np.sort(np.concatenate([cut.rows for cut in result.rounds])), flagged)
    assert not result.inliers[:400].any() and result.inliers[400:].mean() > 0.99
    root, design = np.sqrt(result.weights), np.nan_to_num(naive.with_ones(X))
    pull = design.T @ (root**2 * (y - design @ np.append(result.intercept, result.coef)))
    assert_allclose(pull[1:], result.alpha * result.coef, atol=1e-7)


def test_a_stored_zero_changes_nothing():
    X, y, _, _ = factor_table(np.random.default_rng(0))
    held = sparse.csr_array(X)
    held.data[2] = 0.0
    assert_allclose(fit(held, y + 9 * (y > 9)).coef, fit(held.toarray(), y + 9 * (y > 9)).coef)


def test_each_group_of_a_table_of_dummies_is_its_own_fit():
    X, y, _, _ = factor_table(np.random.default_rng(0))
    y[:400] += 10
    result = fit_groups(X, y, np.arange(len(y)) % 2)
    assert_allclose(result[0].coef, fit(X[::2], y[::2]).coef)


def test_a_formula_builds_a_large_factor_sparsely():
    rng, n = np.random.default_rng(0), 12_000
    data = pd.DataFrame({"x": rng.lognormal(size=n), "g": rng.integers(120, size=n)})
    data["y"] = np.log(data["x"]) + np.sin(data["g"]) + rng.normal(size=n) + 9 * (data.index < 500)
    data.loc[7, "x"] = np.nan
    X = np.column_stack([np.log(data["x"]), np.eye(120)[data["g"], 1:]])
    result, expected = (
        fit_formula("y ~ log(x) + C(g)", data, missing="drop"),
        fit(X, data["y"], missing="drop"),
    )
    assert sparse.issparse(result._evidence._table.X)
    assert_allclose(result.conf_int(), expected.conf_int())
    assert_allclose(result.predict(data), expected.fitted)
    assert_allclose(result.predict_interval(data), expected.predict_interval(X))
    assert set(result.outliers(data)["row"]) == set(expected.outliers(X, data["y"])["row"])
    assert np.isnan(
        result.predict(data.assign(g=data["g"] - 1), unseen="nan")[data["g"] == 0]
    ).all()
    data.loc[9, "x"] = 0.0
    with pytest.raises(ValueError, match=r"log\(x\) is -inf at row 9"):
        fit_formula("y ~ log(x) + C(g)", data, missing="drop")
