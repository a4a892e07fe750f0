"""The kernels and nulls of the paper's filters, against naive references and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from fastfilter.algorithms.covariance import top_form
from fastfilter.kernels.excess import HONEST_PART, heaviest_tail
from fastfilter.kernels.units import CENTRE, IN_MADS
from fastfilter.steps import laws
from fastfilter.steps.eigen import top_eigenpair
from fastfilter.steps.kept import Kept


def lifted(kept, X):
    z = (X - X.mean(0)) * kept.inverse_spread @ kept.whitener
    return np.column_stack([np.ones(len(X)), z])


@pytest.mark.parametrize("n, d", [(7, 1), (700, 5), (30_000, 20)])
def test_passes_match_whitened_rows(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) + 50
    kept = Kept(X, np.zeros(n), 0.1, None, 0)
    Z, v, weight = lifted(kept, X), rng.normal(size=d), rng.normal(size=n)
    M = rng.normal(size=(d + 1, d + 1))
    M += M.T
    assert_allclose(Z.T @ Z / n, np.eye(d + 1), atol=1e-7)
    assert_allclose(kept.project(v), Z[:, 1:] @ v, atol=1e-7)
    assert_allclose(kept.quadratic(M), ((Z @ M) * Z).sum(1), atol=1e-6)
    assert_allclose(kept.moment(weight), (Z.T * weight) @ Z / n, atol=1e-7)
    assert_allclose(kept.quadratic_moment(M), (Z.T * ((Z @ M) * Z).sum(1)) @ Z / n, atol=1e-5)
    cells = np.abs(X - kept.units[CENTRE, 1:-1]) * kept.inverse_spread
    cells *= kept.units[IN_MADS, 1:-1]
    assert_allclose(kept.largest_cells(), cells.max(1))


def test_fourth_moments_match_the_explicit_matrix():
    X = np.random.default_rng(1).normal(size=(500, 4))
    X[:15, 0] = 6
    kept = Kept(X, np.zeros(500), 0.1, None, 0)
    Z = lifted(kept, X)
    values, vectors = np.linalg.eigh(np.cov([np.kron(z, z) for z in Z], rowvar=False, bias=True))
    value, M = top_form(kept)
    assert value == pytest.approx(values[-1], rel=1e-3)
    assert abs(M.ravel() @ vectors[:, -1]) > 0.999


@pytest.mark.parametrize("d", [1, 2, 6, 200])
def test_top_eigenpair_takes_the_largest_not_the_most_negative(d):
    rng = np.random.default_rng(d)
    axes = np.linalg.qr(rng.normal(size=(d, d)))[0]
    values = np.append(rng.uniform(-3, 1, d - 1), 2.0)
    value, v = top_eigenpair((axes * values @ axes.T).dot, rng.normal(size=d))
    assert value == pytest.approx(2.0, rel=1e-2)
    assert abs(v @ axes[:, -1]) > 0.99


@pytest.mark.parametrize("bad, place", [(0, 0), (3, 9.0), (60, 2.5), (150, 2.0), (150, 30.0)])
def test_tail_search_matches_trying_every_threshold(bad, place):
    scores = np.random.default_rng(2).normal(size=1000)
    scores[:bad] = place
    scores = np.sort(scores.round(2))
    table, best = laws.gaussian().log_survival[0], (0.0, 0)
    for threshold in np.unique(scores[scores > 0]):
        count = int((scores >= threshold).sum())
        honest = 1000 * np.exp(np.interp(threshold, laws.GRID, table))
        if count <= 500 and count * np.log(count / honest) - count + honest > laws.EVIDENCE:
            best = max(best, (count - honest / HONEST_PART, count))
    assert heaviest_tail(scores, laws.GRID, table, laws.EVIDENCE)[0] == best[1]
    assert bad <= best[1] <= 2 * bad


@pytest.mark.parametrize(
    "law, score",
    [
        (laws.gaussian(), lambda z: z[0]),
        (laws.product(0.6), lambda z: z[0] * (0.6 * z[0] + 0.8 * z[1])),
        (laws.shifted_product(0.0), lambda z: z[0] * z[1]),
        (laws.shifted_product(0.8), lambda z: z[0] * (0.8 + 0.6 * z[1])),
        (laws.quadratic(np.ones(1)), lambda z: z[0] ** 2),
        (laws.quadratic(np.array([0.7]), 1.0), lambda z: 0.7 * z[0] ** 2 + z[0]),
        (laws.quadratic(np.full(4, 0.5)), lambda z: (z**2).sum(0) / 2),
    ],
)
def test_laws_match_simulation(law, score):
    scores = laws.centred(score(np.random.default_rng(3).normal(size=(4, 400_000))))
    at = np.searchsorted(laws.GRID, [1.0, 2.0, 3.0])
    for sign, table in zip((1, -1), law.log_survival, strict=True):
        seen = [(sign * scores > t).mean() for t in laws.GRID[at]]
        assert_allclose(np.exp(table[at]), seen, rtol=0.25, atol=1e-4)


@pytest.mark.parametrize("n, d", [(200, 5), (200, 100), (4000, 100)])
def test_edges_are_just_above_clean_eigenvalues(n, d):
    rng = np.random.default_rng(4)
    Z, weight = rng.normal(size=(n, d)), rng.permutation(norm.ppf((np.arange(n) + 0.5) / n)) ** 2
    for w in (np.ones(n), weight / weight.mean()):
        excess = np.linalg.eigvalsh((Z.T * w) @ Z / n)[-1] - 1
        assert excess < laws.edge(n, d, w) - 1 < 5 * excess
