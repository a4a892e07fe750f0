"""The kernels that make, weigh and adopt readings. Nothing here depends on the fitted judge."""

import math

import naive
import numba
import numpy as np
import pytest
from draws import usually
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastfilter.algorithms import auto
from fastfilter.filter import readings
from fastfilter.filter.readings import READ_ROWS, Study
from fastfilter.kernels import starts, statistics, summaries, survey, verdict
from fastfilter.kernels.evidence import STATISTICS, surprise
from fastfilter.kernels.settle import PLAN
from fastfilter.kernels.statistics import LEAST, PAIRS

# Each start, the damage that it should see, and how many honest rows may go for each bad one.
NAMED = {
    "TIED_Y": ("tie in y", 0),
    "TWO_TIES_IN_Y": ("two ties in y", 0),
    "GAP_IN_Y": ("shifted y", 0),
    "TIED_X": ("tie in x", 0),
    "GAP_IN_X": ("shifted cell", 0),
    "GAP_IN_RESIDUAL": ("shifted y", 0),
    "GAP_ALONG": ("shifted row", 0),
    "LUMP": ("lump", 0.25),
    "FILTERED": ("shifted y", 1),
}
TRIMS = {
    "FAR_Y": "shifted y",
    "ENDS_OF_Y": "shifted y",
    "FAR_RESIDUAL": "shifted y",
    "FAR_CELL": "shifted cell",
    "FAR_ROW": "shifted row",
}


def existing(names):
    return [name for name in names if hasattr(starts, name)]


def damaged(damage, n=400):
    """X, y, and which rows are bad."""
    (X, y), count = naive.gaussian_table(n), 3 * n // 20
    match damage:
        case "tie in y":
            y[:count] = 7.5
        case "two ties in y":
            y[:count] = np.resize([9.0, -8.0, 9.0], count)
        case "shifted y":
            y[:count] += 50
        case "tie in x":
            X[:count, 2] = 6.0
        case "shifted cell":
            X[:count, 1] += 40
        case "shifted row":
            X[:count] += 20
        case "lump":
            X[:count], y[:count] = 1.5 + 0.01 * X[:count], 0.01 * y[:count] - 3
    return X, y, np.arange(n) < count


def messy(n, seed=0):
    """Skew, ties and several bad groups, so that many readings differ."""
    X, y = naive.gaussian_table(n, seed=seed)
    X[:, 0], X[:, 1], tenth = np.exp(X[:, 0]), X[:, 1].round(1), n // 10
    y[:tenth], X[tenth : 2 * tenth, 2] = 9.0, 7.0
    y[-tenth:] -= 25
    return X, y


def studied(*tables, fit_intercept=True, eps=None):
    """The filtered sample, and the readings of every table, Gaussian or not."""
    sample = auto.Search(naive.batch(*tables), auto.Settings(eps, fit_intercept, 0.0)).sample
    return sample, Study(sample, np.ones(len(sample.sizes), bool), 1.0 if eps is None else 2 * eps)


def each_reading(study, a):
    """Its facts, the rows that it keeps, and its residuals."""
    found, n = study.readings, study.survey.sizes[a]
    for k in range(found.counts[a]):
        yield found.facts[a, k], found.kept[a, k, :n] > 0, found.residuals[a, k, :n].astype(float)


def by_problem(study, values):
    return np.split(values, study.readings.counts.cumsum()[:-1])


ranked = numba.njit(lambda sizes, rank: summaries.ranked(sizes, rank))
moments_of = numba.njit(lambda values, weight: summaries.moments_of(values, weight, weight.sum()))
correlation = numba.njit(lambda a, b, weight: summaries.correlation(a, b, weight))
pair_rows = numba.njit(lambda ranks, n, line, pairs: statistics.pair_rows(ranks, n, line, pairs))
is_lumpy = numba.njit(lambda r, used, bins: verdict.is_lumpy(r, used, bins))


@pytest.mark.parametrize("n", [1, 2, 33, 500])
@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_ranked_is_at_most_2_percent_above_the_order_statistic(n, scale):
    sizes = (scale * np.random.default_rng(0).lognormal(0, 3, n)).astype(np.float32)
    for rank in (0.0, 0.15 * n, 0.5 * n, n - 1.0):
        exact = np.sort(sizes)[int(rank)]
        assert exact <= ranked(sizes, rank) <= 1.02 * exact


def test_ranked_stays_finite_and_positive_among_zeros_ties_and_infinities():
    sizes = np.float32([0, 0, 1, 1, 1, np.inf])
    assert 0 < ranked(sizes, 1.0) < 1e-30
    assert 1 < ranked(sizes, 2.0) == ranked(sizes, 4.0) < 1.02
    assert 1e30 < ranked(sizes, 5.0) < np.inf


def test_moments_and_correlation_are_those_of_the_rows_with_weight():
    rng = np.random.default_rng(0)
    a, b = rng.exponential(size=(2, 301)).astype(np.float32)
    b, chosen = b - a, rng.random(301) < 0.7
    a[~chosen], weight = 1e6, chosen.astype(np.float32)
    x, y = a[chosen].astype(float), b[chosen].astype(float)
    expected = x.mean(), x.std(), stats.skew(x), stats.kurtosis(x, fisher=False)
    assert_allclose(moments_of(a, weight), expected, 1e-4)
    assert correlation(a, b, weight) == pytest.approx(np.corrcoef(x, y)[0, 1], abs=1e-3)


def test_a_constant_has_no_shape_and_no_correlation():
    ones, other = np.ones(64, np.float32), np.linspace(-1, 2, 64, dtype=np.float32)
    assert_allclose(moments_of(ones, ones), [1, 0, 0, 1], atol=1e-5)
    assert correlation(ones, other, ones) == pytest.approx(0, abs=1e-3)
    assert correlation(other, other, 0 * ones) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("n", [40, READ_ROWS, READ_ROWS + 1, 3 * READ_ROWS])
def test_the_survey_holds_distinct_rows_that_are_not_wild(n):
    X, y = messy(n)
    y[5::7] = 1e200
    sample, study = studied((X, y))
    size, q = study.survey.sizes[0], sample.columns.shape[1]
    rows, lines = study.survey.rows[0, :size], study.survey.lines[0, :, :size]
    assert (np.diff(rows) > 0).all() and (y[rows] < 1e200).all()
    assert size == (y < 1e200).sum() if n <= READ_ROWS else 0.8 * READ_ROWS < size < READ_ROWS
    assert_array_equal(lines[:q], sample.columns[0][:, rows])
    assert_allclose(lines[q:], sample.first.forms[0, survey.PROJECTIONS] @ lines[:q], atol=1e-9)


@pytest.mark.parametrize("n", [12, 101, 400])
def test_the_survey_finds_the_ranks_ties_and_gaps_of_each_column(n):
    X, y = messy(n)
    X[:, 3] = np.arange(n) % 4 == 0
    found, q = studied(messy(450, seed=1), (X, y))[1].survey, 6
    for j in range(1, q):
        line, profile, groups = found.lines[1, j, :n], found.profiles[1, j], found.groups[1, j]
        _, level, counts = np.unique(line, return_inverse=True, return_counts=True)
        ranks, company = stats.zscore(stats.rankdata(line)), np.log(counts[level])
        expected = ranks, ranks**2, company - company.mean()
        assert_allclose(found.ranks[1, j::q, :n], expected, atol=1e-5)
        assert_allclose([profile.median, profile.sd], [np.median(line), line.std()], atol=1e-12)
        assert profile.levels == len(counts)
        assert profile.mode_rows == counts.max() == (line == profile.mode).sum()

        merits = *naive.tie_merits(line, profile.spread), naive.gap_merit(line)
        for kind, merit in zip((survey.TIE, survey.SECOND_TIE, survey.GAP), merits, strict=True):
            group = groups[kind]
            assert group.merit == pytest.approx(merit)
            inside = (group.low <= line) & (line <= group.high)
            assert group.rows == (inside.sum() if merit else 0)


@pytest.mark.parametrize("name", existing(NAMED))
def test_a_named_start_suspects_its_group(name):
    (damage, spare), start = NAMED[name], getattr(starts, name)
    X, y, bad = damaged(damage)
    found = studied((X, y))[1].starts
    suspects = found.suspects[0, start]
    assert (suspects[bad] == 1).all() and suspects[~bad].sum() <= spare * bad.sum()
    assert found.facts[0, start].rows == suspects.sum()


@pytest.mark.parametrize("name", existing(TRIMS))
def test_a_trim_suspects_a_far_group_among_its_share_of_the_rows(name):
    X, y, bad = damaged(TRIMS[name])
    suspects = studied((X, y))[1].starts.suspects[0, getattr(starts, name)]
    assert suspects[bad].all()
    assert 0.85 * survey.TRIM < suspects.mean() <= survey.TRIM


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_reading_with_no_cutoff_is_least_squares_on_its_unsuspected_rows(fit_intercept):
    tables = messy(300), messy(60, seed=1), messy(READ_ROWS + 90, seed=2)
    study, first = studied(*tables, fit_intercept=fit_intercept)[1], int(not fit_intercept)
    for a, n in enumerate(study.survey.sizes):
        design, y, checked = study.survey.lines[a, first:5, :n].T, study.survey.lines[a, 5, :n], 0
        assert study.readings.kept[a, 0, :n].all()
        for k, (facts, kept, r) in enumerate(each_reading(study, a)):
            plan, beta = readings.PLANS[facts.plan], study.readings.beta[a, k, first:-1]
            assert facts.rows == kept.sum() > n / 2
            assert_allclose(r, y - design @ beta, 1e-5, 1e-9)
            if plan.cutoff:
                continue
            assert_array_equal(kept, study.starts.suspects[a, plan.start, :n] == 0)
            assert_allclose(beta, np.linalg.lstsq(design[kept], y[kept])[0], atol=1e-7)
            assert_allclose(study.readings.leverages[a, k, :n], naive.leverage(design, kept), 1e-5)
            assert facts.terms == pytest.approx(design.shape[1])
            checked += 1
        assert checked > 1


def test_statistics_match_their_definitions():
    study = studied(messy(300), messy(80, seed=1))[1]
    for a, evidence in enumerate(by_problem(study, study.evidence)):
        n = study.survey.sizes[a]
        y, whole = study.survey.lines[a, 5, :n], study.readings.residuals[a, 0, :n]
        ranks = stats.zscore(stats.rankdata(y))
        for (facts, kept, r), row in zip(each_reading(study, a), evidence, strict=True):
            scaled, out = r / facts.scale, n - kept.sum()
            expected = {
                "rows": np.log(n),
                "levels_in_y": np.log(len(np.unique(y))),
                "mode_of_y": (n // 10 - 1) / n,
                "tied_y_kept": kept[: n // 10].mean(),
                "cutoff": readings.PLANS[facts.plan].cutoff,
                "support": np.log(int(facts.plans).bit_count()),
                "dropped_share": out / n,
                "moved": np.log(np.abs(r - whole)[kept].mean() / facts.scale + LEAST),
                "noise": np.log(scaled[kept].std() + LEAST),
                "noise_tails": np.log(stats.kurtosis(scaled[kept], fisher=False)),
                "y_tails": np.log(stats.kurtosis(y[kept], fisher=False)),
                "past_cutoff": (np.abs(scaled) > 6).mean(),
            }
            if out:
                shift = abs(ranks[~kept].mean() - ranks[kept].mean())
                expected["shift_in_y"] = max(shift - np.sqrt(n / out / (n - out)), 0)
            found = {name: row[STATISTICS.index(name)] for name in expected}
            assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("n", [2, 64, PAIRS + 1, READ_ROWS])
def test_each_row_is_paired_with_its_nearest(n):
    ranks = np.random.default_rng(n).normal(size=(15, n)).astype(np.float32)
    pairs = np.empty((2, PAIRS), np.int32)
    pair_rows(ranks, n, np.empty(n, np.float32), pairs)
    (one, other), x = pairs[:, :n], ranks[1:4].T
    squares = ((x[:, None] - x) ** 2).sum(2) + np.diag(np.full(n, np.inf))
    assert_allclose(squares[one, other], squares[one].min(1), 1e-3, 1e-3)


@pytest.mark.parametrize(("n", "dropped"), [(6, 1), (10, 2), (30, 4)])
def test_surprise_is_the_log_of_a_corrected_f_test(n, dropped):
    spare, left = n - dropped - 2, 0.01
    chance = math.comb(n, dropped) * stats.beta.cdf(left, spare / 2, dropped / 2)
    assert surprise(left, spare, dropped, n) == pytest.approx(-np.log(chance), abs=0.02)


@pytest.mark.parametrize("kind", ["gaussian", "spike", "clusters"])
@usually(0.9)
def test_only_clusters_make_residuals_lumpy(rng, kind):
    r, used = rng.normal(size=2000), 1.0 * (np.arange(2000) < 1800)
    r[1800:] = rng.normal(2, 0.4, 200)
    if kind == "spike":
        r[:200] = 0.5
    if kind == "clusters":
        r = rng.choice([-0.9, 0.9], 2000) + 0.4 * r
    assert is_lumpy(r, used, np.empty(2000)) == (kind == "clusters")


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", naive.awkward_tables(4))
def test_the_evidence_on_an_awkward_table_is_finite(name, fit_intercept):
    tables = [naive.awkward_tables(n)[name] for n in (1, 2, 5, 7, 40, READ_ROWS + 1)]
    finite = np.isfinite(studied(*tables, fit_intercept=fit_intercept)[1].evidence).all(0)
    assert not [name for name, fine in zip(STATISTICS, finite, strict=True) if not fine]


def test_evidence_owes_nothing_to_the_problems_before_or_to_stale_memory(monkeypatch):
    tables = [messy(300), *naive.awkward_tables(50).values(), messy(9), messy(600, seed=1)]
    forwards, empty = studied(*tables)[1], np.empty

    def stale(*arguments):
        array = empty(*arguments)
        array.reshape(-1).view(np.uint8)[:] = 0xFF  # NaN, or -1
        return array

    with monkeypatch.context() as patch:
        patch.setattr(np, "empty", stale)
        backwards = studied(*tables[::-1])[1]
    expected = np.concatenate(by_problem(forwards, forwards.evidence)[::-1])
    assert_array_equal(backwards.readings.counts, forwards.readings.counts[::-1])
    assert_allclose(backwards.evidence, expected, 1e-4, 1e-4)


@pytest.mark.parametrize("spread", [0.3, 3.0, 300.0])
def test_the_verdict_has_the_least_expected_loss(spread):
    study, rng = studied(messy(300), messy(40, 1), messy(700, 2))[1], np.random.default_rng(3)
    for _ in range(20):
        scores = (spread * rng.standard_normal(len(study.evidence))).astype(np.float32)
        study.decide(scores.copy())
        for a, own in enumerate(by_problem(study, scores.astype(float))):
            facts, kept, r = zip(*each_reading(study, a), strict=True)
            own[[each.barred for each in facts]] = -np.inf
            scales, found = np.array([each.scale for each in facts]), study.verdicts[a]
            chances, winner, rival, doubt = naive.verdict(own, np.array(kept), np.array(r), scales)
            assert_allclose(by_problem(study, study.chances)[a], chances, atol=1e-5)
            assert (found.winner, found.rival) == (winner, rival)
            assert found.doubt == pytest.approx(doubt, abs=1e-5)


def suspected_and_stopped(name, table, monkeypatch, eps=None):
    """Adopt this start's reading. Returns the rows read, its suspects, and all the rows stopped."""
    start = getattr(starts, name)
    # With other plans, its reading could be merged into a twin.
    monkeypatch.setattr(readings, "PLANS", np.array([(starts.NOBODY, 0.0), (start, 0.0)], PLAN))
    sample, study = studied(table, eps=eps)
    (model, everyone), rows = (sample.model, np.ones(1, bool)), study.survey.rows[0]
    assert study.readings.counts[0] == 2
    study.impose(np.array([1]), sample, everyone)
    suspects = study.starts.suspects[0, start] > 0
    assert_array_equal(sample.progress.kept[0].nonzero()[0], rows[~suspects])
    model.facts["limit"] = np.inf  # so that only a fence can stop a row
    sample.readmit(everyone, 0.0, 1)
    return rows, suspects, sample.used[0] == 0


@pytest.mark.parametrize("n", [400, 2 * READ_ROWS])
@pytest.mark.parametrize("name", existing(NAMED))
def test_an_adopted_fence_stops_the_rows_that_its_start_suspected(name, n, monkeypatch):
    X, y, bad = damaged(NAMED[name][0], n)
    rows, suspects, stopped = suspected_and_stopped(name, (X, y), monkeypatch)
    assert_array_equal(stopped[rows], suspects)
    assert stopped[bad].all()  # those that were not read too


@pytest.mark.parametrize("name", existing(["FAR_Y"]))
def test_a_trim_leaves_no_fence_up(name, monkeypatch):
    assert not suspected_and_stopped(name, damaged(TRIMS[name])[:2], monkeypatch)[2].any()


@pytest.mark.parametrize("name", existing(["FILTERED"]))
def test_a_cut_that_had_no_room_is_not_adopted_as_a_fence(name, monkeypatch):
    X, y = naive.gaussian_table(400)
    y[:35] += 90
    y[35:50] -= 15  # with these, more would go than the 41 that eps allows
    _, suspects, stopped = suspected_and_stopped(name, (X, y), monkeypatch, eps=0.05)
    assert stopped.sum() == suspects.sum()
