"""Many fits at once: each equals its own `fit`, and no group stops the rest."""

import datetime
import pickle

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from houses import LIBRARIES, houses, line
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastfilter import fit, fit_groups
from fastfilter.datasets import ATTACKS, make_regression


def table(sizes, d=3):
    """Shuffled rows of groups with their own slopes, noise and attack."""
    parts = [
        make_regression(
            size,
            d,
            eps=0.1,
            attack=ATTACKS[g % len(ATTACKS)] if size > 9 else "label_shift",
            noise=("gaussian", "student")[g % 2],
            random_state=g,
        )
        for g, size in enumerate(sizes)
    ]
    order = np.random.default_rng(0).permutation(sum(sizes))
    X, y = np.vstack([part.X for part in parts]), np.concatenate([part.y for part in parts])
    return X[order], y[order], np.repeat(np.arange(len(sizes)), sizes)[order]


def assert_same(result, g, own, inliers):
    assert_allclose(result.coef[g], own.coef, rtol=1e-8, atol=1e-10)
    assert_allclose(result.intercept[g], own.intercept, rtol=1e-8, atol=1e-10)
    assert_allclose(result.scale[g], own.scale, rtol=1e-8, atol=1e-10)
    assert_array_equal(inliers, own.inliers)
    assert result.flagged[g] == (~own.inliers).sum() - len(own.dropped)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"eps": 0.15},
        {"eps": 0},
        {"fit_intercept": False},
        {"alpha": 3.0},
        {"random_state": 5},
    ],
    ids=str,
)
def test_each_group_equals_its_own_fit(options):
    X, y, labels = table([*range(6, 400, 5), 2560, 2561, 3000, 30_000])
    result = fit_groups(X, y, labels, **options)
    assert set(result.status) == {"ok"}
    for g in result:
        rows = labels == g
        assert_same(result, g, fit(X[rows], y[rows], **options), result.inliers[rows])


def test_the_papers_method_runs_on_each_group():
    X, y, labels = table([500, 600, 700])
    result = fit_groups(X, y, labels, method="residual")
    for g in result:
        rows = labels == g
        assert_same(result, g, fit(X[rows], y[rows], method="residual"), result.inliers[rows])


def test_weights_apply_within_each_group():
    X, y, labels = table([50, 80, 200, 40])
    weight = np.random.default_rng(1).integers(0, 4, len(y)) * np.array([1, 0.37, 1, 0])[labels]
    result = fit_groups(X, y, labels, sample_weight=weight)
    assert result.status.tolist() == ["ok", "ok", "ok", "no rows"]
    for g in range(3):
        rows = labels == g
        own = fit(X[rows], y[rows], sample_weight=weight[rows])
        assert_same(result, g, own, result.inliers[rows])


@pytest.mark.filterwarnings("error")
def test_degenerate_groups_get_a_status_and_spare_the_rest():
    X, y, labels = table([100, 1, 4, 100, 100, 100, 100, 100])
    X[labels == 3, 1] = 7.0
    X[labels == 4, 2] = X[labels == 4, 0]
    y[labels == 5] = 2.0
    X[labels == 6] *= 1e-200
    y[labels == 6] *= 1e200  # the slopes overflow
    result = fit_groups(X, y, labels)
    few = "too few rows"
    assert result.status.tolist() == ["ok", few, few, "aliased", "aliased", "ok", "failed", "ok"]
    for g in (0, 3, 4, 5, 7):
        rows = labels == g
        assert_same(result, g, fit(X[rows], y[rows]), result.inliers[rows])
    assert_allclose(result.predict(X, labels)[labels == 2], y[labels == 2])
    assert np.isnan(result.coef[6]).all()
    assert not result.inliers[labels == 6].any()
    with pytest.raises(ValueError, match="too large"), np.errstate(all="ignore"):
        result[6]
    assert "2 aliased" in repr(result)


DAYS = np.array(["2020-01-01", "2020-01-02", "2021-05-05"], "datetime64[ns]")


@pytest.mark.parametrize("wrap", [list, pd.Series])
@pytest.mark.parametrize(
    "names",
    [
        ["a", "b", "c"],
        [-5, 0, 2**62],
        [-1, 2**63, 2**63 + 1],
        [0.5, 1.5, np.inf],
        [(1, "a"), (1, "b"), (2, "a")],
        [1, 2, "1"],
        [datetime.date(2020, 1, day) for day in (1, 2, 3)],
        list(DAYS),
    ],
    ids=str,
)
def test_labels_of_any_type(names, wrap):
    X, y, codes = table([40, 50, 60])
    labels = wrap([names[code] for code in codes])
    result, plain = fit_groups(X, y, labels), fit_groups(X, y, codes)
    assert list(result) == names
    assert_array_equal(result.coef, plain.coef)
    assert_array_equal(result.predict(X, labels), plain.predict(X, codes))
    assert_allclose(result[names[1]].coef, plain.coef[1])
    assert len(result.tidy()) == 3 * 4


def test_dates_are_found_in_any_spelling():
    X, y, codes = table([40, 50, 60])
    result = fit_groups(X, y, DAYS[codes])
    for day in ("2020-01-02", pd.Timestamp("2020-01-02"), datetime.date(2020, 1, 2)):
        assert_allclose(result[day].coef, result.coef[1])
    assert "tomorrow" not in result


def test_several_columns_of_labels_make_tuples():
    X, y, codes = table([40, 50, 60])
    labels = pd.DataFrame({"shop": np.array(["a", "a", "b"])[codes], "year": 2020 + codes % 2})
    assert list(fit_groups(X, y, labels)) == [("a", 2020), ("a", 2021), ("b", 2020)]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_keep_their_names(make):
    X, y, codes = table([40, 50, 60])
    columns = {"u": X[:, 0], "shop": np.array(["p", "q", "r"])[codes], "v": X[:, 1], "w": X[:, 2]}
    frame = make(columns)
    result, plain = fit_groups(frame, y, "shop"), fit_groups(X, y, codes)
    assert result.names == result["q"].names == ("u", "v", "w")
    assert_array_equal(result.coef, plain.coef)
    assert_allclose(result.predict(make(dict(reversed(columns.items())))), plain.predict(X, codes))
    tidy = result.tidy()
    assert type(tidy) is type(frame)
    assert_array_equal(np.asarray(tidy["estimate"]), plain.tidy()["estimate"])
    assert np.asarray(tidy["term"]).tolist()[:5] == ["intercept", "u", "v", "w", "intercept"]


def test_sparse_and_float32_input():
    X, y, labels = table([40, 50, 3000])
    X = X.astype(np.float32)
    expected = fit_groups(X.astype(np.float64), y, labels).coef
    for other in (np.asfortranarray(X), sparse.csc_array(X)):
        assert_allclose(fit_groups(other, y, labels).coef, expected)


def test_missing_values_are_refused_by_place_or_dropped():
    X, y, labels = table([40, 50, 3000, 5])
    X[17, 2] = np.nan
    with pytest.raises(ValueError, match="row 17, column 2"):
        fit_groups(X, y, labels)
    y[labels == 3] = y[::11] = np.nan
    labels = np.where(np.arange(len(y)) == 30, np.nan, labels)
    with pytest.raises(ValueError, match="missing label at row 30"):
        fit_groups(X, y, labels)
    result = fit_groups(X, y, labels, missing="drop")
    assert result.status.tolist() == ["ok", "ok", "ok", "no rows"]
    assert not result.inliers[30]
    assert np.isnan(result.predict(X, labels)[[17, 30]]).all()
    for g in range(3):
        rows = labels == g
        own = fit(X[rows], y[rows], missing="drop")
        assert_same(result, g, own, result.inliers[rows])
        assert_array_equal(result[g].dropped, own.dropped)


def test_bad_requests_raise():
    X, y, labels = table([40, 50])
    with pytest.raises(ValueError, match="groups has 89"):
        fit_groups(X, y, labels[1:])
    with pytest.raises(ValueError, match="method must be"):
        fit_groups(X, y, labels, method="best")
    with pytest.raises(ValueError, match="indexes of y and groups differ"):
        fit_groups(X, pd.Series(y), pd.Series(labels)[::-1])
    with pytest.raises(TypeError, match="not a frame"):
        fit_groups(X, y, "shop")
    result = fit_groups(X, y, labels)
    with pytest.raises(KeyError, match="no group is 9"):
        result[9]
    with pytest.raises(ValueError, match="row 1 is in group 9"):
        result.predict(X[:2], [0, 9])
    with pytest.raises(TypeError, match="each row's group"):
        result.predict(X)


def test_indexing_gives_a_full_result_unless_the_data_changed():
    X, y, labels = table([60, 4000])
    result = fit_groups(X, y, labels, random_state=np.random.default_rng(3))
    copy = pickle.loads(pickle.dumps(result))
    assert_allclose(result[0].stderr, fit(X[labels == 0], y[labels == 0]).stderr)
    assert_array_equal(copy[1].inliers, result.inliers[labels == 1])
    y *= 2
    with pytest.raises(ValueError, match="changed in place"):
        result[0]


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("n", [150, 6000])
def test_each_target_equals_its_own_fit(n, missing):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 4))
    Y = X @ rng.standard_normal((4, 5)) + rng.standard_normal((n, 5))
    Y += 12 * (rng.random(Y.shape) < 0.1)
    if missing == "drop":
        X[3, 1] = Y[::7, 2] = np.nan
    result = fit(X, Y, missing=missing)
    assert result.inliers.shape == Y.shape
    for j in range(5):
        own = fit(X, Y[:, j], missing=missing)
        assert_same(result, j, own, result.inliers[:, j])
        assert_allclose(result.predict(X)[:, j], own.predict(X))


@pytest.mark.parametrize("leverage", [2, 10, 1e7])
@pytest.mark.parametrize("weighted", [False, True])
def test_targets_that_share_a_gram_matrix_equal_their_own_fits(leverage, weighted):
    problem = make_regression(9000, 30, eps=0.1, attack="cloud", leverage=leverage, pull=3)
    X, rng = problem.X, np.random.default_rng(0)
    Y = problem.y[:, None] + rng.standard_t(3, (9000, 5)) * [0, 1, 3, 0.1, 0.1]
    Y[5, 3], Y[7, 4], X[11, 0] = 1e200, np.nan, 1e200
    keywords = {
        "missing": "drop",
        "sample_weight": rng.integers(3, size=9000) if weighted else None,
    }
    result = fit(X, Y, **keywords)
    for j in range(5):
        assert_same(result, j, fit(X, Y[:, j], **keywords), result.inliers[:, j])


def test_targets_keep_their_names_and_order():
    problem = make_regression(100, 2, eps=0.1)
    Y = pd.DataFrame({"sales": problem.y, "cost": -problem.y})
    result = fit(problem.X, Y)
    assert list(result) == ["sales", "cost"]
    assert_allclose(result["cost"].coef, -result.coef[0])
    assert result.tidy()["target"].tolist() == ["sales"] * 3 + ["cost"] * 3
    Y.loc[5, "cost"] = np.inf
    with pytest.raises(ValueError, match="row 5, column 'cost'"):
        fit(problem.X, Y)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_several_named_columns_of_labels(convert):
    days = pd.date_range("2020", periods=2)
    frame = houses().assign(day=days[np.arange(400) % 2])
    X, y = convert(frame.drop(columns="price")), frame["price"].to_numpy()
    result = fit_groups(X, y, ["zone", "day"])
    assert (result.names, len(result)) == (("area", "age"), 6)
    label = frame["zone"].iloc[0], days[0]
    expected = result[label].predict(frame[:1])
    assert_allclose(result.predict(X)[:1], expected)
    assert_allclose(result.predict(frame.iloc[0]), expected)
    assert_allclose(result.predict(frame[["area", "age"]][:1], label), expected)
    index = pd.MultiIndex.from_frame(frame[["zone", "day"]])
    assert_allclose(fit_groups(frame[["area", "age"]], y, index).coef, result.coef)
    with pytest.raises(ValueError, match="no column 'dya'"):
        fit_groups(X, y, ["zone", "dya"])


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_labels_keep_their_time_zone(convert):
    days = pd.date_range("2020", periods=2, tz="Asia/Tokyo")
    frame = houses().assign(day=days[np.arange(400) % 2])
    result = fit_groups(convert(frame[["area", "day"]]), frame["price"].to_numpy(), "day")
    assert list(result) == list(days)
    first = nw.from_native(result.tidy())["group"].to_list()[0]
    assert first == days[0]


def test_predict_takes_one_label_and_refuses_misaligned_ones():
    frame = houses()
    X = frame[["area", "age"]]
    result = fit_groups(X, frame["price"], frame["zone"])
    assert_allclose(result.predict(X, "east"), result["east"].predict(X))
    with pytest.raises(ValueError, match="indexes of X and groups"):
        result.predict(X, frame["zone"][::-1])


def test_a_large_intercept_hides_no_change_to_the_data():
    X, y = line()
    result = fit_groups(X, y + 1e9, np.arange(300) % 2)
    assert_allclose(result[0].coef, result.coef[0], rtol=1e-5)
    X[40:100, 1] += 1
    with pytest.raises(ValueError, match="changed in place"):
        result[0]


def test_128_bit_labels_stay_apart():
    X, y = houses()[["area"]].to_numpy(), houses()["price"].to_numpy()
    labels = [2**100, 2**100 + 1]
    groups = pl.Series(labels * 200, dtype=pl.Int128)
    result = fit_groups(X, y, groups)
    assert list(result) == labels
    assert_allclose(result.predict(X, groups)[1::2], fit(X[1::2], y[1::2]).predict(X[1::2]))
    assert len(fit_groups(pl.DataFrame({"x": X[:, 0], "g": groups}), y, "g").tidy()) == 4


def test_a_frozendict_works_as_a_dict_does():
    frame = houses()
    X, y, groups = {"area": frame["area"]}, frame["price"], {"zone": frame["zone"]}
    result, expected = fit_groups(frozendict(X), y, frozendict(groups)), fit_groups(X, y, groups)
    assert list(result) == list(expected)
    assert_allclose(result.predict(frozendict(X), frozendict(groups)), expected.predict(X, groups))


def test_a_tuple_of_column_names_serves_predict_too():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=200), "g": rng.integers(2, size=200), "h": np.arange(200) % 2}
    result = fit_groups(data, data["x"] * data["g"] + rng.normal(size=200), ("g", "h"))
    np.testing.assert_allclose(result.predict(data, ("g", "h")), result.fitted)
