"""What a summary says in words: causes, down-weighting, aliasing, bends and a second reading."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from houses import FORMULA, houses, line

from fastfilter import fit, fit_formula, load

BENDS = "A straight line does not fit"


def causes(result):
    """Each cause's words and its count, checked to account for every flagged row."""
    paragraphs = [each for each in result.summary().remarks if each[0].startswith("Why")]
    found = [re.fullmatch(r"- ([\d,]+) rows? (.*)", text) for text in sum(paragraphs, ())]
    counts = {each[2]: int(each[1].replace(",", "")) for each in found if each}
    assert sum(counts.values()) == int((~result.inliers).sum()) - len(result.dropped)
    assert len(counts) <= 5
    return counts


def clean(rng, n=2000, d=3):
    X = rng.normal(size=(n, d))
    return X, X.sum(1) + rng.normal(size=n)


def damaged(n=4000):
    """Four faults, each so gross that any fit flags it."""
    X, y = clean(np.random.default_rng(0), n)
    y[:212] = -999
    X[300:360, 1] = 99
    X[400:431], y[400:431] = X[400].copy(), 60
    X[500:548, 2] += np.linspace(100, 900, 48)
    return pd.DataFrame(X, columns=["a", "t", "area"]), y


def test_causes_are_named_largest_first():
    assert list(causes(fit(*damaged())).items())[:4] == [
        ("share y = -999", 212),
        ("share t = 99", 60),
        ("have a wrong-looking `area`", 48),
        ("are copies of one record", 31),
    ]


def test_rows_off_the_line_have_their_range():
    X, y = clean(np.random.default_rng(0))
    y[:100] -= np.linspace(20, 60, 100)
    words = next(iter(causes(fit(X, y))))
    assert re.fullmatch(r"lie [\d.]+ to (5|6)\d sd below the line", words)


def test_an_exact_fit_has_no_sd():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = X.sum(1)
    y[7] += 5
    assert causes(fit(X, y)) == {"lies 5 above the line": 1}


def test_counts_are_exact_when_the_flagged_rows_are_sampled():
    X, y = clean(np.random.default_rng(0), 60_000)
    y[::10] = -999
    y[1::100] = 1234567.25
    found = causes(fit(X, y))
    assert (found["share y = -999"], found["share y = 1234567.25"]) == (6000, 600)


def test_many_causes_are_pooled():
    X, y = clean(np.random.default_rng(0), 3000, 8)
    for k in range(8):
        X[10 * k : 10 * k + 10, k] = np.linspace(100, 200, 10)
        y[100 + 20 * k : 120 + 20 * k] = 100 * (k + 1)
    assert list(causes(fit(X, y)))[-1] == "have other causes"


def test_values_that_kept_rows_also_have_are_no_cause():
    rng, named = np.random.default_rng(), 0
    for _ in range(100):
        X = np.column_stack([rng.random(600) < 0.1, rng.integers(0, 12, 600), rng.random(600)])
        y = np.round(X.sum(1) + 3 * rng.normal(size=600))
        y[:60] += rng.uniform(30, 90, 60)
        named += any(re.search("share|copies", words) for words in causes(fit(X, y)))
    assert named <= 4


def test_the_tail_of_a_count_is_no_shared_value():
    rng = np.random.default_rng()
    tables = ((rng.normal(size=20_000), rng.poisson(3, 20_000)) for _ in range(20))
    assert sum("share" in " ".join(causes(fit(X, y))) for X, y in tables) <= 4


@pytest.mark.parametrize(
    ("term", "level", "words"),
    [
        ("zone", "west", "zone = west"),
        ("C(zone)", "away", "zone = away"),
        ("C(zone, contr.sum)", "west", "zone = west"),
        ("C(zone, contr.sum)", "away", "zone = away"),
        ("C(zone, contr.helmert)", "west", "one level of `zone`"),
    ],
)
def test_a_formula_names_the_level(term, level, words):
    frame = houses(1000)
    frame.iloc[5, 0] /= 1000  # one fault in y, so that its rows are not in doubt
    frame.iloc[100:160, 3] = level
    frame.iloc[100:120, 0] += np.linspace(500, 3000, 20)
    assert causes(fit_formula(f"price ~ area + age + {term}", frame))[f"share {words}"] >= 20


@pytest.mark.parametrize(
    ("term", "words"), [("area * age", "area = 9999"), ("poly(area, 1) + age", "poly(area, 1)")]
)
def test_a_formula_names_the_variable(term, words):
    frame = houses(1000)
    frame.iloc[100:130, 1] = 9999
    assert words in next(iter(causes(fit_formula(f"price ~ {term} + zone", frame))))


@pytest.mark.filterwarnings("error")
def test_wild_missing_and_weightless_rows_are_counted_rightly():
    X, y = line()
    X[50, 2] = y[60] = 1e300
    X[70, 0], weight = np.nan, np.arange(300) % 3
    causes(fit(X, y, sample_weight=weight, missing="drop"))


def test_down_weighted_rows_are_counted():
    rng = np.random.default_rng(0)
    # Skewed columns go to the judge, whose readings cap heavy tails.
    X, weight = rng.lognormal(size=(2000, 2)), rng.uniform(10, 30, 2000)
    y = X.sum(1) + rng.standard_t(3, 2000)
    result = fit(X, y, sample_weight=weight)
    count = (result.inliers & (result.weights < weight * (1 - 1e-9))).sum()
    assert f"{count:,} kept rows were down-weighted" in str(result.summary())
    assert fit(X, y, sample_weight=weight, eps=0).summary().remarks == ()


def test_aliased_columns_are_named():
    X, y = line(d=2)
    X = np.column_stack([X, X.sum(1)])
    assert "determine them: `x2`." in str(fit(X, y).summary())
    assert "determine them: `c`." in str(fit(pd.DataFrame(X, columns=list("abc")), y).summary())


def linear_tables(rng, n):
    X, noise = rng.normal(size=(n, 3)), rng.normal(size=n)
    skewed, dummies = np.exp(X), 1.0 * (rng.random((n, 3)) < [0.5, 0.2, 0.05])
    yield X, X.sum(1) + noise, {}
    yield X, X.sum(1) + noise * np.abs(X[:, 0]), {}
    yield X, X.sum(1) + np.exp(noise), {}
    yield X, X.sum(1) + (rng.exponential(size=n) - 1) * np.exp(X[:, 0] / 2), {}
    yield skewed, skewed.sum(1) + noise * skewed[:, 0], {}
    yield dummies, dummies.sum(1) + noise, {}
    yield dummies[:, 0], 1.0 * (rng.random(n) < 0.2 + 0.4 * dummies[:, 0]), {}
    yield skewed, skewed.sum(1) + noise, {"alpha": 3.0 * n}
    yield skewed, skewed.sum(1), {"alpha": 1.0 * n}
    yield skewed, skewed.sum(1), {}
    yield X, X.sum(1) + noise, {"sample_weight": rng.lognormal(size=n)}


@pytest.mark.parametrize("n", [40, 200, 1000])
def test_linear_tables_seldom_bend(n):
    rng = np.random.default_rng()
    alarms = [
        [BENDS in str(fit(X, y, **options).summary()) for X, y, options in linear_tables(rng, n)]
        for _ in range(60)
    ]
    assert np.mean(alarms) < 0.01
    assert np.sum(alarms, 0).max() <= 4


@pytest.mark.parametrize(
    "curve", [np.square, np.log, np.exp, lambda x: 10 * x / (1 + x), lambda x: np.sin(2 * x)]
)
def test_a_curve_is_named_by_its_column(curve):
    rng, named = np.random.default_rng(), 0
    for _ in range(20):
        X = rng.uniform(0.1, 4, (500, 3))
        y = X[:, 0] + curve(X[:, 1]) + 0.2 * rng.normal(size=500)
        named += f"{BENDS}: the kept residuals bend against `x1`" in str(fit(X, y).summary())
    assert named >= 17


def test_a_bend_in_no_one_column_is_against_the_fitted_values():
    X, _ = clean(np.random.default_rng(0), d=6)
    assert "against the fitted values" in str(fit(X, np.exp(X.sum(1) / 5)).summary())


def test_a_slight_bend_is_not_mentioned_however_certain():
    X, y = clean(np.random.default_rng(0), 50_000)
    assert BENDS not in str(fit(X, y + 0.06 * X[:, 0] ** 2).summary())


def test_a_formula_that_holds_the_curve_does_not_bend():
    frame = houses(1000)
    frame["price"] += (frame["age"] - 40) ** 2 / 10
    assert "bend against `age`" in str(fit_formula("price ~ area + I(2 * age)", frame).summary())
    assert BENDS not in str(fit_formula(f"{FORMULA} + I(age**2)", frame).summary())


def with_rival(X, y, **options):
    return replace(fit(X, y, **options), rival=fit(X, y, eps=0, **options))


def test_a_rival_is_shown_beside_the_fit():
    result = with_rival(*line())
    summary, flagged = result.summary(), (~result.inliers).sum()
    assert summary.table[0][1:3] == ("coef", "rival")
    assert [row[2] for row in summary.table[2:]] == [f"{c:.5g}" for c in result.rival.coef]
    for text in (str(summary), summary._repr_html_()):
        assert "The data also support a second reading" in text
        assert f"flags {flagged} rows that the rival keeps: positions 0, 1, 2, 3, 4, ..." in text
        assert "The rival flags no row that this fit keeps" in text
    assert "rival" in repr(result)
    assert "rival" not in repr(result.rival) + str(result.rival.summary())


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.Index([f"r{k}" for k in range(300)]), "'r0', 'r2', 'r3'"),
        (pd.date_range("2020", periods=300), "'2020-01-01 00:00:00', '2020-01-03 00:00:00'"),
        (pd.MultiIndex.from_product([["a", "b"], range(150)]), "('a', 0), ('a', 2)"),
    ],
)
def test_disputed_rows_have_their_labels(index, first, tmp_path):
    X, y = line()
    y[1] = np.nan
    result = with_rival(pd.DataFrame(X, index), y, missing="drop")
    swapped = replace(result.rival, rival=replace(result, rival=None))
    for each, keeper in ((result, "the rival"), (swapped, "this fit")):
        text = str(each.summary())
        assert f"that {keeper} keeps: labels {first}" in text
        each.save(tmp_path / "fit")
        assert str(load(tmp_path / "fit").summary()) == text
        assert str(pickle.loads(pickle.dumps(each)).summary()) == text


def test_names_and_labels_stay_text():
    X, y = damaged()
    X.columns, X.index = ["a", "<b>\x1b[2J", "<i>\n"], [f"<u>{k}" for k in range(len(y))]
    summary = with_rival(X, pd.Series(y, X.index, name="<s>")).summary()
    assert not re.search("<[bius]>", summary._repr_html_())
    assert r"share <b>\x1b[2J = 99" in str(summary)
    assert r"wrong-looking `<i>\n`" in str(summary)


def test_dask_fits_have_causes_bends_and_rivals(tmp_path):
    da = pytest.importorskip("dask.array")
    X, y = damaged()
    y[1000:] += X["a"][1000:] ** 2 / 2
    result = with_rival(da.from_array(X.to_numpy(), (700, 3)), y)
    found, text = causes(result), str(result.summary())
    assert found["share y = -999"] == 212
    assert found["share x1 = 99"] == 60
    assert found["are copies of one record"] == 31
    assert "bend against `x0`" in text
    assert "that the rival keeps: positions 0, 1, 2, 3, 4, ..." in text
    result.save(tmp_path / "fit")
    for other in (result.compute(), load(tmp_path / "fit"), pickle.loads(pickle.dumps(result))):
        assert str(other.summary()) == text
    assert load(tmp_path / "fit").rival.summary() == result.rival.summary()


@pytest.mark.parametrize("size", [30.0, 1e6, 1e13])
@pytest.mark.parametrize("keywords", [{}, {"fit_intercept": False}, {"alpha": 5.0}])
def test_least_squares_beside_the_fit_is_that_of_eps_0(size, keywords):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(5000, 3))
    y = X.sum(1) + rng.standard_t(3, 5000)
    X[:50, 1], y[50:99] = size, -size
    result = fit(X, y, **keywords)
    weights = result.weights.copy()
    shown = [float(line[-2]) for line in result.summary().table[-3:]]
    np.testing.assert_allclose(shown, fit(X, y, eps=0, **keywords).coef, rtol=1e-4)
    np.testing.assert_array_equal(result.weights, weights)
