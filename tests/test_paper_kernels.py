"""The kernels and nulls of the paper's filters, against naive references and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from fastfilter.algorithms.covariance import top_form
from fastfilter.filter import laws
from fastfilter.filter.eigen import top_eigenpair
from fastfilter.filter.streamed import Streamed
from fastfilter.kernels.state import FIT, Progress
from fastfilter.kernels.tails import (
    END_SHARE,
    GRID,
    HONEST_PART,
    MIDDLE_WIDTH,
    TAIL,
    cut_tails,
    search_tails,
)


def lifted(kept, X):
    z = (X - X.mean(0)) * kept.inverse_spread @ kept.whitener
    return np.column_stack([np.ones(len(X)), z])


@pytest.mark.parametrize("n, d", [(7, 1), (90, 3), (700, 5), (30_000, 20), (900, 70)])
def test_passes_match_whitened_rows(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) @ rng.normal(size=(d, d)) + 50
    kept = Streamed(X, np.zeros(n), 0.1, None, 0)
    Z, v, weight = lifted(kept, X), rng.normal(size=d), rng.normal(size=n)
    M = rng.normal(size=(d + 1, d + 1))
    M += M.T
    assert_allclose(Z.T @ Z / n, np.eye(d + 1), atol=1e-7)
    assert_allclose(kept.project(v), Z[:, 1:] @ v, atol=1e-7)
    assert_allclose(kept.quadratic(M), ((Z @ M) * Z).sum(1), atol=1e-6)
    assert_allclose(kept.moment(weight), (Z.T * weight) @ Z / n, atol=1e-7)
    assert_allclose(kept.quadratic_moment(M), (Z.T * ((Z @ M) * Z).sum(1)) @ Z / n, atol=1e-5)
    cells = np.abs(X - kept.units["centre"][1:-1]) * kept.inverse_spread
    assert_allclose(kept.largest_cells(), cells.max(1))


def test_fourth_moments_match_the_explicit_matrix():
    X = np.random.default_rng(1).normal(size=(500, 4))
    X[:15, 0] = 6
    kept = Streamed(X, np.zeros(500), 0.1, None, 0)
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


def naive_tail(scores, law):
    """Try every threshold on both sides: the best gain, its rows, and the scores that are cut."""
    n, best = len(scores), (0.0, 0, np.zeros(len(scores), bool))
    centred = scores - (np.median(scores) if law["about_median"] else 0.0)
    if law["rescaled"]:
        middle = np.sort(scores)[int(END_SHARE * n) : n - int(END_SHARE * n)]
        centred /= min(np.ptp(middle) / MIDDLE_WIDTH * (1 + 2 / np.sqrt(n)), 1.0) + 1e-30
    for side, table in zip((centred, -centred), law["log_survival"], strict=True):
        for threshold in np.unique(side[side > 0])[::-1]:
            count = int((side >= threshold).sum())
            honest = n * np.exp(np.interp(threshold, GRID, table))
            gain, evidence = count - honest / HONEST_PART, count * np.log(count / honest)
            if count <= n // 2 and gain > best[0] and evidence - count + honest > law["evidence"]:
                middle = (threshold + side[side < threshold].max(initial=0.0)) / 2
                best = gain, count, (np.abs(side) if law["symmetric"] else side) > middle
    return best


def search(scores, kept, active, nulls):
    ordered = np.sort(np.where(kept[:, None] > 0, scores, np.inf)[active])
    facts = np.zeros(len(kept), FIT)
    facts["rows"] = kept.sum(1)
    tails = np.zeros(len(kept), TAIL)
    return search_tails(active, ordered, facts, nulls, tails), tails


def search_one(scores, law):
    return search(scores[None, None], np.ones((1, len(scores))), np.ones(1, bool), law)[1][0]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("bad, place", [(0, 0), (3, 9.0), (60, 2.5), (150, 2.25), (150, 30.0)])
def test_tail_search_matches_trying_every_threshold(bad, place, sign):
    rng, sizes = np.random.default_rng(2), []
    for _ in range(20):
        scores = (rng.normal(size=1000) * 64).round() / 64  # ties, with exact mid-gaps
        scores[:bad] = sign * place
        tail = search_one(scores, laws.gaussian())
        _, count, goes = naive_tail(scores, laws.gaussian()[0])
        assert (tail.line, tail.rows) == (0 if count else -1, count)
        if count:
            assert_array_equal((scores < tail.low) | (scores > tail.high), goes)
        sizes.append(count)
    assert bad <= np.median(sizes) <= 2 * bad


@pytest.mark.parametrize("sign", [1, -1])
def test_rescaling_finds_a_tail_that_has_inflated_the_sd(sign):
    scores = 0.1 * norm.ppf((np.arange(1000) + 0.5) / 1000)
    bad = np.arange(1000) % 20 == 10
    scores[bad] = sign * 1.5
    assert search_one(scores, laws.gaussian()).line == -1
    rescaled = laws.changed(laws.gaussian(), rescaled=True)
    tail = search_one(scores, rescaled)
    assert tail.rows == naive_tail(scores, rescaled[0])[1] == bad.sum()
    assert_array_equal((scores < tail.low) | (scores > tail.high), bad)


def test_rescaling_never_widens_the_law():
    scores = 3 * np.random.default_rng(2).normal(size=1000)
    plain = search_one(scores, laws.gaussian())
    assert plain.line == 0
    assert search_one(scores, laws.changed(laws.gaussian(), rescaled=True)) == plain


def test_a_batch_is_searched_and_cut_as_its_problems_are_alone():
    rng, problems, n = np.random.default_rng(5), 200, 150
    lopsided = laws.changed(laws.gaussian(), symmetric=False)
    about_zero = laws.changed(laws.chebyshev(), about_median=False)
    rescaled = laws.changed(laws.gaussian(), rescaled=True)
    nulls = np.concatenate([laws.gaussian(), lopsided, about_zero, laws.product(0.6), rescaled])
    scores = rng.normal(size=(problems, len(nulls), n))
    scores[:, 3:] *= 0.3
    for g in range(problems):
        bad = rng.integers(40) * (g % 4 > 0)
        scores[g, rng.integers(len(nulls)), :bad] += rng.choice([-30, -5, 5, 30])
    before = (rng.random((problems, n)) < rng.uniform(0.5, 1.2, (problems, 1))) + 0.0
    before[0, 1:] = 0.0
    before[0, 0] = 1.0
    active, room = rng.random(problems) < 0.8, rng.integers(40, size=problems)
    found, tails = search(scores, before, active, nulls)
    cut_in, passed = np.full((problems, n), -1, np.int8), np.zeros(problems, bool)
    state = Progress(before.copy(), cut_in, room.copy(), active.copy(), passed)
    cut_tails(scores, tails, 7, state)
    assert found == (tails["line"] >= 0).sum()
    assert 0 < state.active.sum() < found < active.sum()
    assert set(tails["line"]) == set(range(-1, len(nulls)))
    for g in range(problems):
        rows, goes = before[g] > 0, np.zeros(n, bool)
        naive = [naive_tail(line[rows], law) for line, law in zip(scores[g], nulls, strict=True)]
        gains = [gain for gain, _, _ in naive]
        line = np.argmax(gains) if active[g] and max(gains) > 0 else -1
        if line >= 0 and naive[line][2].sum() <= room[g]:
            goes[rows] = naive[line][2]
        assert tails[g].line == line
        assert (state.active[g], state.passed[g]) == (goes.any(), active[g] and line < 0)
        assert state.room[g] == room[g] - goes.sum()
        assert_array_equal(state.kept[g], rows & ~goes)
        assert_array_equal(cut_in[g], np.where(goes, 7, -1))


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
    most = 1.3 if np.array_equal(law["log_survival"], laws.product(0.6)["log_survival"]) else 1.15
    scores = laws.centred(score(np.random.default_rng(3).normal(size=(4, 2_000_000))))
    at = np.searchsorted(GRID, [1.0, 2.0, 3.0])
    for sign, table in zip((1, -1), law["log_survival"][0], strict=True):
        seen = np.array([(sign * scores > t).mean() for t in GRID[at]])
        # Too low a chance would cut honest rows. Only a product's short side is over 10% high: 26%.
        assert (np.exp(table[at]) > 0.95 * seen - 1e-4).all()
        assert (np.exp(table[at]) < most * seen + 1e-4).all()


@pytest.mark.parametrize("n, d", [(200, 5), (200, 100), (4000, 100)])
def test_edges_are_just_above_clean_eigenvalues(n, d):
    rng = np.random.default_rng(4)
    squares = norm.ppf((np.arange(n) + 0.5) / n) ** 2
    for w in (np.ones(n), squares / squares.mean()):
        draws = (rng.normal(size=(n, d)) for _ in range(60))
        excess = np.array([np.linalg.eigvalsh((Z.T * w) @ Z / n)[-1] - 1 for Z in draws])
        assert np.mean(excess < laws.edge(n, d, w) - 1) >= 0.9
        assert laws.edge(n, d, w) - 1 < 5 * np.median(excess)
