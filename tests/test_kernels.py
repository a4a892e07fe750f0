"""The default's kernels against their twins in `naive`."""

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter.algorithms import auto
from fastfilter.algorithms.regression import finish
from fastfilter.data.layouts import in_place
from fastfilter.data.memory import MemoryRows
from fastfilter.filter.loop import run_filter
from fastfilter.filter.model import PILOT_ROWS, Model
from fastfilter.filter.readings import READ_ROWS
from fastfilter.filter.sample import SHARED_COLUMNS, Sample
from fastfilter.kernels import directions
from fastfilter.kernels.columns import TILE_ROWS, load
from fastfilter.kernels.directions import DISTANCE, GRADIENT, PROJECTED, RESIDUAL, RESIDUAL_TIMES_X
from fastfilter.kernels.fences import BALL, FENCE, LEVERAGE, LINE, PRODUCT, Fences
from fastfilter.kernels.products import STRETCH, add_dots, add_sums, apply_form, mix


def table(n, d, seed=0):
    """Correlated columns in unlike units, and noise of sd 1."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((n, d))
    X = (z + 0.5 * z[:, :1] + 2.0) * np.geomspace(0.1, 30, d)
    return X, z.sum(1) + 5.0 + rng.standard_normal(n)


def planted(n, d, count, seed=0):
    """The first rows are a tight group, far out in x and off the plane."""
    X, y = table(n, d, seed)
    X[:count] = X.mean(0) + 0.01 * (X[:count] - X.mean(0)) + 8 * X.std(0)
    y[:count] = 0.01 * y[:count] - 20
    return X, y


def model_of(X, y, fit_intercept=True):
    return Model(naive.batch((X, y)), fit_intercept)


def refit(model, X, y, weight, used):
    source = MemoryRows(X, y, weight)
    source.used = used
    model.refit_source(source)


def fit_of(X, y, weight, alpha=0.0):
    model, used = model_of(X, y), np.zeros(len(y))
    model.set_ridge(alpha)
    refit(model, X, y, weight, used)
    return model, used


def rows_in_units(model, X, y):
    centre, inverse = model.units["centre"][0, 1:], model.units["inverse_spread"][0, 1:]
    return naive.with_ones((np.column_stack([X, y]) - centre) * inverse)


def sample_of(X, y):
    return Sample(model_of(X, y), naive.batch((X, y)), 1.0)


def scored(X, y, dropped=0):
    sample = sample_of(X, y)
    sample.progress.kept[0, len(y) - dropped :] = 0.0
    sample.refit()
    sample.suspect()
    return sample


def after_one_round(X, y):
    sample = sample_of(X, y)
    run_filter(sample, (Sample.suspect,), 1)
    return sample


@pytest.mark.parametrize(("height", "width", "lower"), [(1, 1, True), (7, 7, True), (5, 8, False)])
def test_blocked_dot_products_equal_a_matrix_product(height, width, lower):
    A, B, out = np.random.default_rng(0).standard_normal((3, 9, 50))
    out = out[:height, :width].copy()
    change = A[:height, :37] @ B[:width, 4:41].T
    expected = out - (np.tril(change) if lower else change)
    numba.njit(lambda A, B, lower, out: add_dots(A, B, 4, 37, -1.0, lower, out))(A, B, lower, out)
    assert_allclose(out, expected, atol=1e-12)


@pytest.mark.parametrize("q", [3, 4, 5])
def test_blocked_mixing_equals_a_matrix_product(q):
    rng = np.random.default_rng(0)
    V, Z, T = rng.random((9, q)), rng.random((q, STRETCH + 7)), np.ones((9, STRETCH + 7))
    numba.njit(lambda V, Z, T: mix(V[:6], Z, 1, 2, STRETCH + 5, T))(V, Z, T)
    assert_allclose(T[:6, :-2], V[:6, 1:] @ Z[1:, 2:])
    assert (T[6:] == 1).all()


@pytest.mark.parametrize("q", [1, 4, 5, 6])
def test_forms_and_sums_of_rows_equal_matrix_products(q):
    rng = np.random.default_rng(0)
    columns, form, scores, sums = rng.random((6, 40)), rng.random(6), np.ones(33), np.ones(q)
    form[q:] = 0.0

    @numba.njit
    def both(form, columns, scores, sums):
        apply_form(form, columns, 5, -2.0, scores)
        add_sums(columns, 5, scores, sums)

    both(form, columns, scores, sums)
    assert_allclose(scores, -2 * form @ columns[:, 5:38])
    assert_allclose(sums, 1 + columns[:q, 5:38] @ scores)


@pytest.mark.parametrize("d", [3, 4, 9])
@pytest.mark.parametrize("order", "CF")
def test_loading_standardises_rows_and_blanks_those_that_are_not_finite(order, d):
    X, y = table(23, d)
    model, columns = model_of(X, y), np.empty((d + 2, 30))
    expected = rows_in_units(model, X, y)
    X[4, 1], y[22], X[9, 0], expected[[4, 9, 22]] = np.nan, np.inf, 1e200, 0.0
    compiled = numba.njit(lambda X, y, units, columns: load(X, 0, 0, y, units, columns))
    X = np.asarray(X, order=order)
    assert not compiled(in_place(X[None]), y[:4], model.units[0], columns)
    assert compiled(in_place(X[None]), y, model.units[0], columns)
    assert_allclose(columns[:, :23].T, expected)


@pytest.mark.parametrize(("m", "d"), [(3, 5), (4, 4), (31, 2), (31, 7), (150, SHARED_COLUMNS)])
def test_a_sample_that_is_read_in_place_equals_a_copy_of_its_rows(m, d):
    X, y = table(400, d)
    numbers = np.sort(np.random.default_rng(0).choice(400, m, replace=False))
    lent = MemoryRows(X, y).lend(numbers)
    assert np.shares_memory(lent.X, X)
    sample = Sample(Model(lent, True), lent, 1.0)
    rows = rows_in_units(model_of(X[numbers], y[numbers]), X[numbers], y[numbers])
    assert_allclose(sample.columns[0].T, rows)
    assert_allclose(
        sample.model.gram[0], np.tril(naive.gram(rows[:, :-1], sample.used[0])), 0, 1e-9
    )


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("n", [2, 3, 7, 50, PILOT_ROWS])
def test_units_are_the_median_and_the_median_distance(n, centred):
    X, y = table(n, 3)
    centre, spread = np.transpose([naive.units(column, centred) for column in (*X.T, y)])
    units = model_of(X, y, centred).units[0, 1:]
    assert_array_equal(units["centre"], centre)
    assert_allclose(1 / units["inverse_spread"], spread)
    assert not units["discrete"].any() and not units["rare"].any()


def test_the_pilot_does_not_lock_on_to_a_period():
    X, y = table(16 * PILOT_ROWS, 1)
    X[::16] += 1e6
    centre, spread = naive.units(X[:, 0])
    units = model_of(X, y).units[0, 1]
    assert abs(units["centre"] - centre) < 0.6 * spread
    assert units["inverse_spread"] * spread == pytest.approx(1, abs=0.4)


@pytest.mark.parametrize(
    ("n", "count", "rare"), [(200, 20, False), (200, 5, True), (9000, 1, True)]
)
def test_the_spread_of_a_dummy_is_its_step(n, count, rare):
    X, y = table(n, 2)
    X[:, 0] = 3.0 + 7.0 * (np.arange(n) >= n - count)
    dummy, other = model_of(X, y).units[0, 1:3]
    assert_allclose([dummy.centre, dummy.inverse_spread], [3, 1 / 7])
    assert (dummy.discrete, dummy.rare, other.discrete, other.rare) == (True, rare, False, False)


@pytest.mark.parametrize("n", [9, TILE_ROWS - 1, TILE_ROWS, TILE_ROWS + 1, 3 * TILE_ROWS + 5])
def test_the_gram_matrix_follows_the_weights_up_and_down(n):
    X, y = table(n, 4)
    rng = np.random.default_rng(1)
    model, used = fit_of(X, y, np.ones(n))
    design = rows_in_units(model, X, y)[:, :-1]
    for weight in (rng.uniform(0, 3, n), 1.0 * (np.arange(n) % 4 > 0), np.full(n, 0.5)):
        refit(model, X, y, weight, used)
        assert_array_equal(used, weight)
        assert_allclose(model.gram[0], np.tril(naive.gram(design, weight)), atol=1e-10)


@pytest.mark.parametrize("alpha", [0.0, 25.0])
@pytest.mark.parametrize("d", [1, 6])
def test_one_step_reaches_weighted_least_squares_from_any_fit(d, alpha):
    X, y = table(300, d)
    model, used = fit_of(X, y, np.ones(300), alpha)
    weight = np.random.default_rng(1).uniform(0, 2, 300)
    refit(model, X, y, weight, used)
    coef, intercept, *_ = finish(model, None, [])
    assert_allclose(np.append(intercept, coef), naive.least_squares(X, y, weight, alpha), 1e-8)


def test_a_step_reports_the_noise_and_the_whitener_of_its_rows():
    X, y = table(200, 5)
    weight = np.random.default_rng(1).uniform(0, 2, 200)
    model, _ = fit_of(X, y, weight)
    rows = naive.standard_rows(X, y)
    r = rows[:, -1] - rows[:, :-1] @ naive.least_squares(rows[:, 1:-1], rows[:, -1], weight)
    expected = np.sqrt(weight @ r**2 / (weight.sum() - 6)), weight.sum(), 6
    assert_allclose(model.facts[["noise", "rows", "terms"]].item(), expected, 1e-8)
    whitener = model.whitener[0]
    assert_allclose(whitener @ naive.gram(rows[:, :-1], weight) @ whitener.T, np.eye(6), atol=1e-9)


@pytest.mark.parametrize("partial", [False, True])
@pytest.mark.parametrize("knee", [np.inf, 1.345])
def test_a_pass_weighs_each_row_by_its_trust_and_its_cap(knee, partial):
    n = TILE_ROWS + 45
    X, y = table(n, 3)
    weight, far = np.random.default_rng(1).uniform(0.5, 2, n), np.arange(n) % 10 == 0
    X[far, 0] += np.linspace(0, 5, far.sum())  # their leverages lie on both sides of 1
    model, used = fit_of(X, y, weight * ~far)
    facts, rows = model.facts[0], rows_in_units(model, X, y)
    facts.limit, facts.knee, facts.partial = 2.4 * facts.noise, knee * facts.noise, partial
    design, r = rows[:, :-1], -rows @ model.beta[0]
    leverage = naive.leverage(design, used)
    miss = facts.limit * np.sqrt(1 + leverage[far] * np.resize([0.1, 0.4, 0.8, 3.0], far.sum()))
    y[far] += (miss - r[far]) / model.units[0, -1].inverse_spread
    r[far] = miss
    trust, cap = naive.trust(r, facts.limit, leverage, partial), naive.cap(r, facts.knee)
    assert (trust == 0).any() and (trust == 1).any() and (trust % 1 > 0).any()

    refit(model, X, y, weight, used)
    assert_allclose(used, weight * trust * cap, 1e-8)
    assert_allclose(model.gram[0], np.tril(naive.gram(design, used)), atol=1e-7)
    assert facts.rows == pytest.approx(weight @ trust)


def half_in_use():
    """A fit of the odd rows, with two fences that are down and would stop every row."""
    n = TILE_ROWS + 45
    X, y = table(n, 3)
    model, used = fit_of(X, y, np.arange(n) % 2.0)
    forms = np.random.default_rng(1).standard_normal((1, 2, 2, 5))
    model.fences = Fences(np.zeros((1, 2), FENCE), forms)
    return X, y, model, used


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("kind", [LINE, PRODUCT, BALL], ids=["line", "product", "ball"])
def test_a_fence_stops_rows_by_their_score_even_if_they_are_in_use(kind, inside):
    X, y, model, used = half_in_use()
    scores = naive.fence_scores(kind, model.fences.forms[0, 1], rows_in_units(model, X, y))
    fence = model.fences.facts[0, 1]
    fence.up, fence.kind, fence.stops_inside = True, kind, inside
    fence.low, fence.high = np.quantile(scores, [0.205, 0.705], method="midpoint")
    refit(model, X, y, np.ones(len(y)), used)
    assert_array_equal(used, ((fence.low < scores) & (scores < fence.high)) != inside)


def test_a_fence_of_leverage_stops_only_rows_that_are_not_yet_in_use():
    X, y, model, used = half_in_use()
    fence, entering = model.fences.facts[0, 1], used == 0
    fence.up, fence.kind, fence.high = True, LEVERAGE, 5.0
    beyond = used.sum() * naive.leverage(rows_in_units(model, X, y)[:, :-1], used) >= 5.0
    assert (beyond & entering).any() and (beyond & ~entering).any()
    refit(model, X, y, np.ones(len(y)), used)
    assert_array_equal(used, ~(beyond & entering))


def test_a_wild_row_never_enters_the_moments():
    X, y = table(100, 2)
    X[7, 1] = 1e200
    model, used = fit_of(X, y, np.ones(100))
    assert_array_equal(used, np.arange(100) != 7)
    expected = naive.least_squares(np.delete(X, 7, 0), np.delete(y, 7), np.ones(99))
    assert_allclose(finish(model, None, []).coef[0], expected[1:], 1e-8)


@pytest.mark.parametrize(("n", "d"), [(33, 1), (401, 7), (1201, SHARED_COLUMNS)])
def test_whitened_rows_have_mean_0_and_covariance_1(n, d):
    X, y = table(n, d)
    view, kept = scored(X, y, dropped=10).view, n - 10
    Z, distances = view.Z[0, :-1], view.scores[0, DISTANCE]
    assert_array_equal(Z[0], np.arange(n) < kept)
    assert_allclose(Z @ Z.T / kept, np.eye(d + 1), atol=1e-5)  # line 0 holds the means
    assert_allclose(distances[:kept] ** 2, naive.squared_distances(X[:kept]), 1e-4, 1e-5)
    assert not view.Z[0, :, kept:].any()


@numba.njit
def iterate_further(Z, V, T):
    for _ in range(30):
        directions.iterate(Z, V, T, float(Z.shape[1]))


@pytest.mark.parametrize(("n", "d"), [(500, 4), (3001, 30)])
def test_power_iteration_reaches_the_top_eigenvector(n, d):
    X, y = table(n, d)
    rng = np.random.default_rng(1)
    y += 3 * rng.standard_normal(n) * (X[:, 1] - X[:, 1].mean()) / X[:, 1].std()
    view = scored(X, y).view
    iterate_further(view.Z[0], view.V, view.scores[0])
    Z, V = view.Z[0].astype(float), view.V[:PROJECTED]
    top = naive.gradient_direction(Z[1:-1].T, Z[-1])
    assert abs(top @ V[GRADIENT, 1:-1]) == pytest.approx(1, abs=1e-4)
    assert_allclose(np.linalg.norm(V, axis=1), 1, 1e-5)
    assert_allclose(view.scores[0, :PROJECTED], V @ Z, atol=1e-4)


def test_the_forms_give_the_scores_and_dropped_rows_score_infinity():
    X, y = table(250, 4)
    sample = scored(X, y, dropped=10)
    scores, forms = sample.view.scores[0, :, :240], sample.view.forms[0]
    r = y[:240] - naive.with_ones(X[:240]) @ naive.least_squares(X[:240], y[:240], np.ones(240))
    assert_allclose(scores[RESIDUAL], r / np.sqrt(r @ r / 235), atol=1e-5)
    assert_allclose(scores[: len(forms)], forms @ sample.columns[0, :, :240], atol=1e-4)
    assert_allclose(scores[RESIDUAL_TIMES_X], scores[RESIDUAL] * scores[GRADIENT], 1e-5)
    assert np.isposinf(sample.view.scores[0, :, 240:]).all()


@pytest.mark.parametrize("count", [30, 100, 200])
@pytest.mark.parametrize("tight", [True, False])
def test_the_cut_is_the_planted_group_and_its_fence_repeats_it(count, tight):
    X, y = planted(1000, 5, count) if tight else table(1000, 5)
    if not tight:  # a group that the fit cannot pass through
        y[:count] += np.resize([60, -60], count)
    sample = after_one_round(X, y)
    cut, rows = sample.progress.kept[0] == 0, sample.columns[0].T
    assert cut[:count].all() and cut[count:].sum() < count / 2
    assert_array_equal(sample.progress.cut_in[0], np.where(cut, 0, -1))
    fence, forms = (part[0, 0] for part in sample.model.fences)
    assert fence.up and not fence.stops_inside
    if fence.kind == LEVERAGE:
        scores = 1 + naive.squared_distances(X)
    else:
        scores = naive.fence_scores(fence.kind, forms, rows)
    assert_array_equal((scores < fence.low) | (scores > fence.high), cut)


def test_a_test_seldom_fires_on_a_clean_table():
    assert sum(after_one_round(*table(1000, 5, seed)).cuts for seed in range(30)) <= 3


def searched(tables, settings):
    search = auto.Search(naive.batch(*tables), settings)
    doubted = search.decide()
    return search.studied, doubted, search.settle(search.sample)


@pytest.mark.parametrize(
    "settings",
    [auto.Settings(None, True, 0.0), auto.Settings(None, False, 0.0), auto.Settings(0.1, True, 2)],
    ids=["default", "no intercept", "eps and ridge"],
)
def test_a_padded_batch_equals_its_problems_alone(settings):
    sizes = [17, 400, 90, TILE_ROWS + 1, READ_ROWS + 1, 700, 300]
    tables = [planted(n, 3, n // 10 * (g % 3 != 2), seed=g) for g, n in enumerate(sizes)]
    tables[4] = np.exp(tables[4][0] / tables[4][0].std(0)), tables[4][1]
    studied, doubted, together = searched(tables, settings)
    assert studied.any() and together.cuts
    for g, n in enumerate(sizes):
        own_studied, own_doubted, alone = searched([tables[g]], settings)
        assert (studied[g], doubted[g]) == (own_studied[0], own_doubted[0])
        assert_array_equal(together.progress.cut_in[g, :n], alone.progress.cut_in[0])
        assert_allclose(together.used[g], np.pad(alone.used[0], (0, max(sizes) - n)), 1e-7)
        assert_allclose(together.model.beta[g], alone.model.beta[0], 1e-7, 1e-10)
