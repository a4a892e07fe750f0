"""The default's kernels against their twins in `naive`."""

import naive
import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter.algorithms import auto
from fastfilter.kernels import directions, moments, tails
from fastfilter.kernels import scores as scoring
from fastfilter.kernels.columns import TILE_ROWS, load
from fastfilter.kernels.products import STRETCH, add_dots, add_sums, apply_form, mix
from fastfilter.kernels.units import CENTRE, DUMMY, IN_MADS, INVERSE_SPREAD
from fastfilter.sources.base import frozen
from fastfilter.sources.memory import MemorySource
from fastfilter.steps.model import PILOT_ROWS, Model
from fastfilter.steps.nulls import tail_laws
from fastfilter.steps.search import Search

PROPOSALS = np.array([proposal[1:] for proposal in auto.PROPOSALS], np.intp)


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


def batch(X, y):
    return frozen(X[None]), frozen(y[None]), np.array([len(y)])


def refit(model, X, y, weight, used, cutoff=np.inf, *fences):
    source = MemorySource(X, y, weight)
    source.used = used
    model.refit_source(source, cutoff, *fences)


def fit_of(X, y, weight, alpha=0.0):
    model, used = Model(*batch(X, y), True), np.zeros(len(y))
    model.set_ridge(alpha)
    refit(model, X, y, weight, used)
    return model, used


def rows_in_units(model, X, y):
    centre, inverse = model.units[0, [CENTRE, INVERSE_SPREAD], 1:]
    return naive.with_ones((np.column_stack([X, y]) - centre) * inverse)


def after_one_test(X, y, dropped=0, proposals=PROPOSALS):
    model = Model(*batch(X, y), True)
    search = Search(model, *batch(X, y), proposals, 1)
    search.kept[0, len(y) - dropped :] = 0.0
    search.refit(model.everyone)
    search.test(model.everyone, np.array([len(y) / 2]), 0)
    return search


@pytest.mark.parametrize(("height", "width", "lower"), [(1, 1, True), (7, 7, True), (5, 8, False)])
def test_blocked_dot_products_equal_a_matrix_product(height, width, lower):
    A, B, out = np.random.default_rng(0).standard_normal((3, 9, 50))
    out = out[:height, :width].copy()
    change = A[:height, :37] @ B[:width, :37].T
    expected = out - (np.tril(change) if lower else change)
    numba.njit(lambda A, B, lower, out: add_dots(A, B, 37, -1.0, lower, out))(A, B, lower, out)
    assert_allclose(out, expected, atol=1e-12)


@pytest.mark.parametrize("q", [3, 4, 5])
def test_blocked_mixing_equals_a_matrix_product(q):
    rng = np.random.default_rng(0)
    V, Z, T = rng.random((9, q)), rng.random((q, STRETCH + 7)), np.ones((9, STRETCH + 7))
    V[:, 0] = 0.0
    numba.njit(lambda V, Z, T: mix(V, Z, 6, T))(V, Z, T)
    assert_allclose(T[:6], V[:6] @ Z)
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


@pytest.mark.parametrize("order", "CF")
def test_loading_standardises_rows_and_blanks_those_that_are_not_finite(order):
    X, y = table(23, 3)
    model, columns = Model(*batch(X, y), True), np.empty((5, 30))
    expected = rows_in_units(model, X, y)
    X[4, 1], y[22], X[9, 0], expected[[4, 9, 22]] = np.nan, np.inf, 1e200, 0.0
    compiled = numba.njit(lambda X, y, units, columns: load(X, y, units, columns))
    assert compiled(np.asarray(X, order=order), y, model.units[0], columns) == 2
    assert_allclose(columns[:, :23].T, expected)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("n", [2, 7, 50, PILOT_ROWS])
def test_units_are_the_median_and_a_quantile_of_the_distances(n, centred):
    X, y = table(n, 3)
    centre, spread = np.transpose([naive.units(column, centred) for column in (*X.T, y)])
    units = Model(*batch(X, y), centred).units[0, :, 1:]
    assert_array_equal(units[CENTRE], centre)
    assert_allclose(1 / units[INVERSE_SPREAD], spread)
    distances = np.abs(y - centre[-1])
    median = np.quantile(distances[distances > 0], 0.5, method="lower")
    assert units[IN_MADS, -1] == pytest.approx(spread[-1] / median)


def test_the_pilot_does_not_lock_on_to_a_period():
    X, y = table(16 * PILOT_ROWS, 1)
    X[::16] += 1e6
    centre, spread = naive.units(X[:, 0])
    units = Model(*batch(X, y), True).units[0, :, 1]
    assert abs(units[CENTRE] - centre) < 0.4 * spread
    assert units[INVERSE_SPREAD] * spread == pytest.approx(1, abs=0.3)


def test_the_spread_of_a_dummy_is_its_step():
    X, y = table(200, 2)
    X[:, 0] = 3.0 + 7.0 * (np.arange(200) < 20)
    units = Model(*batch(X, y), True).units[0, :, 1:3]
    assert_allclose(units[[CENTRE, INVERSE_SPREAD], 0], [3, 1 / 7])
    assert_array_equal(units[DUMMY], [1, 0])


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
    coef, intercept = model.coefficients()
    assert_allclose(np.append(intercept, coef), naive.least_squares(X, y, weight, alpha), 1e-8)


def test_a_step_reports_the_noise_and_the_whitener_of_its_rows():
    X, y = table(200, 5)
    weight = np.random.default_rng(1).uniform(0, 2, 200)
    model, _ = fit_of(X, y, weight)
    rows = naive.standard_rows(X, y)
    r = rows[:, -1] - rows[:, :-1] @ naive.least_squares(rows[:, 1:-1], rows[:, -1], weight)
    expected = np.sqrt(weight @ r**2 / (weight.sum() - 6)), weight.sum(), 6
    assert_allclose(model.fit[0, [moments.NOISE, moments.ROWS, moments.TERMS]], expected, 1e-8)
    whitener = model.whitener[0]
    assert_allclose(whitener @ naive.gram(rows[:, :-1], weight) @ whitener.T, np.eye(6), atol=1e-9)


@pytest.mark.parametrize("knee", [np.inf, 1.345])
def test_a_pass_weighs_each_row_by_its_trust_and_its_cap(knee):
    n = TILE_ROWS + 45
    X, y = table(n, 3)
    rng = np.random.default_rng(1)
    weight, far = rng.uniform(0.5, 2, n), np.arange(n) % 10 == 0
    X[far, 0] += rng.uniform(0, 2, far.sum())
    model, used = fit_of(X, y, weight * ~far)
    model.fit[0, [moments.CUTOFF, moments.KNEE]] = 2.0, knee
    rows, scale = rows_in_units(model, X, y), model.fit[0, moments.SCALE]
    design, r = rows[:, :-1], -rows @ model.beta[0]
    limit = 1.2 * 2.0 * scale
    miss = limit * np.linspace(0.9, 1.5, far.sum())  # some of these their leverage explains
    y[far] += (miss - r[far]) / model.units[0, INVERSE_SPREAD, -1]
    r[far] = miss
    trust = naive.trust(r, limit, naive.leverage(design, used))
    assert (trust == 0).any() and (trust == 1).any() and (trust % 1 > 0).any()

    refit(model, X, y, weight, used, 1.2)
    assert_allclose(used, weight * trust * naive.cap(r, knee * scale), 1e-8)
    assert_allclose(model.gram[0], np.tril(naive.gram(design, used)), atol=1e-8)
    assert model.totals[0, moments.WEIGHT] == pytest.approx(weight @ trust)


@pytest.mark.parametrize("kind", ["product", "leverage"])
def test_a_fence_stops_only_rows_that_are_not_yet_in_use(kind):
    n = TILE_ROWS + 45
    X, y = table(n, 3)
    entering = np.arange(n) % 2 == 0
    model, used = fit_of(X, y, 1.0 * ~entering)
    model.fit[0, moments.CUTOFF :] = 100.0
    rows, fences = rows_in_units(model, X, y), np.zeros((1, 2, 4, 5))
    fence = fences[0, 1]
    if kind == "product":
        fence[:2], fence[2, 0] = np.random.default_rng(1).standard_normal((2, 5)), 2.0
        beyond = np.abs((rows @ fence[0]) * (rows @ fence[1])) >= 2.0
    else:
        fence[2, 0] = -5.0
        beyond = used.sum() * naive.leverage(rows[:, :-1], used) >= 5.0
    assert (beyond & entering).any() and (beyond & ~entering).any()
    refit(model, X, y, np.ones(n), used, 1.0, fences)
    assert_array_equal(used, ~(beyond & entering))


def test_a_wild_row_never_enters_the_moments():
    X, y = table(100, 2)
    X[7, 1] = 1e200
    model, used = fit_of(X, y, np.ones(100))
    assert_array_equal(used, np.arange(100) != 7)
    expected = naive.least_squares(np.delete(X, 7, 0), np.delete(y, 7), np.ones(99))
    assert_allclose(model.coefficients()[0][0], expected[1:], 1e-8)


@pytest.mark.parametrize(("n", "d"), [(33, 1), (401, 7)])
def test_whitened_rows_have_mean_0_and_covariance_1(n, d):
    X, y = table(n, d)
    search, kept = after_one_test(X, y, dropped=10), n - 10
    Z, leverage = search.Z[0, :-1], search.leverage[0]
    assert_array_equal(Z[0], np.arange(n) < kept)
    assert_allclose(Z @ Z.T / kept, np.eye(d + 1), atol=1e-5)  # line 0 holds the means
    assert_allclose(leverage[:kept], naive.squared_distances(X[:kept]), 1e-4, 1e-5)
    assert not Z[:, kept:].any() and not leverage[kept:].any()


@pytest.mark.parametrize(("n", "d"), [(500, 4), (3001, 30)])
def test_power_iteration_reaches_the_top_eigenvector(n, d, monkeypatch):
    monkeypatch.setattr("fastfilter.steps.search.POWER_STEPS", 80)
    X, y = table(n, d)
    rng = np.random.default_rng(1)
    y += 3 * rng.standard_normal(n) * (X[:, 1] - X[:, 1].mean()) / X[:, 1].std()
    search = after_one_test(X, y)
    Z, V = search.Z[0].astype(float), search.V[0, : directions.NOISY]
    top = naive.gradient_direction(Z[1:-1].T, Z[-1])
    assert abs(top @ V[directions.GRADIENT, 1:-1]) == pytest.approx(1, abs=1e-4)
    assert_allclose(np.linalg.norm(V, axis=1), 1, 1e-5)
    assert_allclose(search.T[0, : len(V)], V @ Z, atol=1e-4)


def test_sorted_keys_hold_every_row_once_under_its_score():
    X, y = table(250, 4)
    search, kept = after_one_test(X, y, dropped=10), np.arange(250) < 240
    distance = np.sqrt(search.leverage[0])
    for k, proposal in enumerate(auto.PROPOSALS):
        keys, facts = search.keys[0, k], search.centres[0, k]
        t = search.T[0, proposal.direction] - facts[scoring.X_CENTRE]
        r = search.Z[0, -1] - facts[scoring.R_CENTRE]
        scores = kept * naive.scores(proposal.x_score, proposal.uses_residual, t, r, distance)
        rows, packed = keys & scoring.ROW_BITS, (keys >> 16 << 15).view(np.float32)
        assert_array_equal(np.sort(rows), np.arange(250))
        assert (np.diff(packed) >= 0).all()
        assert_allclose(packed, scores[rows], rtol=2**-8 + 1e-5)  # 8 bits of mantissa
        assert facts[scoring.SCORE_SUM] == pytest.approx(scores.sum(), rel=1e-5)


# Once whitened, a fifth of the rows is not far out and has a Gaussian's kurtosis. It shows as skew.
@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("distance", 30),
        ("distance", 60),
        ("heavy tail in x", 30),
        ("heavy tail in x", 100),
        ("skew in x", 200),
        ("residual times x", 30),
        ("residual times x", 200),
    ],
)
def test_the_reported_pull_is_that_of_a_refit_without_the_tail(name, count):
    n, d = 1000, 5
    chosen = PROPOSALS[[proposal.name == name for proposal in auto.PROPOSALS]]
    X, y = planted(n, d, count)
    if name == "residual times x":  # a group that the fit cannot pass through
        X, y = table(n, d)
        y[:count] += 30 * (X[:count, 0] - X[:, 0].mean()) / X[:, 0].std()
    search = after_one_test(X, y, proposals=chosen)
    best, k = search.verdicts[0, 0], search.proposal(0)[0]
    assert best[tails.RANK] == tails.GROSS
    direction, kind, uses_residual, _ = chosen[k]
    cut = int(best[tails.COUNT])
    rest = search.keys[0, k, : n - cut] & scoring.ROW_BITS
    t, r = search.T[0, direction, rest], search.Z[0, -1, rest]
    # Cutting by residual narrows the rest, and the null says by how much.
    shrink = tail_laws()[kind, uses_residual, tails.REST_VARIANCE]
    shrink = shrink[round(np.sqrt(cut / n) * (len(shrink) - 1))]
    pull = naive.pull(t.astype(float), r.astype(float), d + 1) * np.sqrt(shrink)
    assert best[tails.PULL] == pytest.approx(pull, rel=1e-4)
    assert best[tails.PULL] > best[tails.LIMIT]


@pytest.mark.parametrize("count", [30, 100, 200])
def test_the_cut_is_the_planted_group_and_its_fence_repeats_it(count):
    X, y = planted(1000, 5, count)
    search, group = after_one_test(X, y), np.arange(1000) < count
    assert search.verdicts[0, 0, tails.COUNT] == count
    search.cut(search.model.everyone, 0)
    assert_array_equal(search.kept[0], ~group)
    (left, right, bound, _), columns = search.fences[0, 0], search.columns[0]
    assert_array_equal(np.abs((left @ columns) * (right @ columns)) > bound[0], group)


@pytest.mark.parametrize(("n", "count"), [(150, 30), (1000, 0), (1000, 200), (1000, 350)])
def test_a_lump_is_a_tight_minority(n, count):
    X, y = planted(n, 5, count)
    model = Model(*batch(X, y), True)
    aside = Search(model, *batch(X, y), PROPOSALS, 1).set_lumps_aside(np.array([n]))
    if count:
        assert_array_equal(aside[0], np.arange(n) < count)
    else:
        assert aside is None


def test_no_test_fires_on_a_clean_table():
    assert after_one_test(*table(1000, 5)).verdicts[0, 0, tails.RANK] == tails.NO_CUT


def test_a_padded_batch_equals_its_problems_alone():
    sizes = np.array([17, 400, 90, TILE_ROWS + 1])
    tables = [planted(n, 3, n // 10 * (g != 2), seed=g) for g, n in enumerate(sizes)]
    X, y = np.zeros((4, 400, 3)), np.zeros((4, 400))
    for g, n in enumerate(sizes):
        X[g, :n], y[g, :n] = tables[g]
    together = auto.fit_samples(frozen(X), frozen(y), sizes, None, True, 0.0)
    assert (together.cut_in >= 0).any()
    for g, n in enumerate(sizes):
        alone = auto.fit_samples(*batch(*tables[g]), None, True, 0.0)
        assert_array_equal(together.cut_in[g, :n], alone.cut_in[0])
        assert_allclose(together.used[g], np.pad(alone.used[0], (0, 400 - n)), 1e-9)
        assert_allclose(together.model.beta[g], alone.model.beta[0], 1e-9)
