"""Every feature, on every kind of data."""

import dask.array as da
import dask.dataframe as dd
import matplotlib
import matplotlib.pyplot as plt
import narwhals as nw
import numpy as np
import pandas as pd
import pytest
from houses import LIBRARIES, houses, line
from numpy.testing import assert_allclose

from fastfilter import fit, fit_formula, fit_groups, load

matplotlib.use("Agg")
COLUMNS = ["area", "age"]
TIDY = ["term", "estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


def table(seed=0):
    frame = houses(600, seed).assign(shop=["a", "b"] * 300)
    return frame.assign(south=1.0 * (frame["zone"] == "south"), double=2 * frame["price"])


def lazily(frame):
    return dd.from_pandas(frame, npartitions=3, sort=False)


def of_arrays(frame):
    return frame[COLUMNS].to_numpy(), frame["price"].to_numpy()


def of_frame(convert):
    return lambda frame: (convert(frame[COLUMNS]), frame["price"].to_numpy())


# How to fit a table, and how to give the fit new rows.
WAYS = {
    "arrays": (lambda frame: fit(*of_arrays(frame)), of_arrays),
    **{
        name: (lambda frame, to=to: fit(*of_frame(to)(frame)), of_frame(to))
        for name, to in LIBRARIES.items()
    },
    "formula": (lambda frame: fit_formula("price ~ area + age", frame), lambda frame: (frame,)),
    "groups": (
        lambda frame: fit_groups(frame[[*COLUMNS, "shop"]], frame["price"], "shop"),
        lambda frame: (frame,),
    ),
    "grouped formula": (
        lambda frame: fit_formula("price ~ area + age", LIBRARIES["polars"](frame), groups="shop"),
        lambda frame: (LIBRARIES["polars"](frame),),
    ),
    "targets": (
        lambda frame: fit(frame[COLUMNS], frame[["price", "double"]]),
        lambda frame: (frame,),
    ),
    "dask arrays": (
        lambda frame: fit(*(da.from_array(each, 250) for each in of_arrays(frame))),
        of_arrays,
    ),
    "dask formula": (
        lambda frame: fit_formula("price ~ area + age", lazily(frame)),
        lambda frame: (frame,),
    ),
}


def as_pandas(found):
    if isinstance(found, np.ndarray):
        return pd.DataFrame(found)
    return nw.from_native(found).to_pandas().reset_index(drop=True)


def lone_fits(way, frame):
    """The rows of each model, and its plain fit."""
    if way == "targets":
        X, y = of_arrays(frame)
        return [(np.arange(600), fit(X, factor * y)) for factor in (1, 2)]
    parts = [np.arange(0, 600, 2), np.arange(1, 600, 2)] if "group" in way else [np.arange(600)]
    return [(rows, fit(*of_arrays(frame.iloc[rows]))) for rows in parts]


@pytest.mark.parametrize("saved", [False, True], ids=["live", "loaded"])
@pytest.mark.parametrize("way", WAYS)
def test_every_feature(way, saved, tmp_path):
    (make, new_rows), frame = WAYS[way], table()
    result, expected = make(frame), lone_fits(way, frame)
    if saved:
        result.save(tmp_path / "fit")
        result = load(tmp_path / "fit")
    label = ["target"] if way == "targets" else ["group"] if "group" in way else []

    tidy = as_pandas(result.tidy())
    assert list(tidy.columns[: len(label) + 7]) == [*label, *TIDY]
    assert tidy["term"][0] == "intercept"
    errors = [[own.intercept_stderr, *own.stderr] for _, own in expected]
    assert_allclose(tidy["std_error"], np.ravel(errors), rtol=1e-6)
    slopes = tidy[tidy["term"] != "intercept"]
    assert_allclose(
        slopes[TIDY[-2:]], np.vstack([own.conf_int() for _, own in expected]), rtol=1e-6
    )
    assert_allclose(slopes["p_value"], np.ravel([own.p_values for _, own in expected]), rtol=1e-3)

    flagged = as_pandas(result.outliers())
    assert list(flagged.columns) == [*label, "row", "residual", "distance", "fault", "column"]
    listed = np.concatenate([rows[own.outliers()["row"]] for rows, own in expected])
    assert list(flagged["row"]) == list(listed)
    residuals = np.concatenate([own.outliers()["residual"] for _, own in expected])
    assert_allclose(flagged["residual"], residuals, rtol=1e-6)

    tomorrow = table(seed=1)
    screened = as_pandas(result.outliers(*new_rows(tomorrow)))
    assert list(screened.columns) == list(flagged.columns)
    assert len(screened) < 8 * len(expected)
    faults = dict(zip(screened["row"], screened["fault"], strict=True))
    assert (faults[3], faults[5]) == ("X", "y")

    assert result.names[0] in str(result.summary())
    assert "<table>" in result.summary()._repr_html_()
    result.plot().canvas.draw()
    plt.close("all")


def test_tables_are_of_the_inputs_kind():
    for name, convert in LIBRARIES.items():
        frame = convert(table())
        result = fit_formula("price ~ area", frame)
        for found in (result.tidy(), result.contrast("2 * area"), result.outliers(frame)):
            assert type(found) is type(frame), name
    assert fit_formula("price ~ area", lazily(table())).outliers().index[0] == "h5"


@pytest.mark.parametrize("n", [2, 12, 400, 9000])
def test_an_intercept_alone_is_a_robust_mean(n):
    y = np.random.default_rng(0).normal(5, 1, n)
    y[: n // 10] = -999
    honest, data = y[n // 10 :], pd.DataFrame({"y": y})
    for result in (fit_formula("y ~ 1", data), fit_formula("y ~ 1", lazily(data))):
        error = honest.std(ddof=1) / len(honest) ** 0.5
        assert result.coef.shape == (0,)
        assert abs(result.intercept - honest.mean()) < error
        assert_allclose(result.tidy()["std_error"], error, rtol=0.3)
        assert_allclose(result.predict(data[:2]), result.intercept)
        assert set(result.outliers()["row"]) >= set(range(n // 10))
        assert "Intercept" in str(result.summary())
    means = fit_formula("y ~ 1", data.assign(g=np.arange(n) % 2), groups="g", eps=0)
    assert_allclose(means.intercept, [y[::2].mean(), y[1::2].mean()])


@pytest.mark.parametrize(
    "formula",
    [
        "log(price) ~ scale(area) + bs(age, df=4) + zone",
        "scale(price) ~ poly(area, 2) * C(zone, contr.sum) + C(age > 50)",
    ],
)
def test_a_dask_formula_learns_from_all_its_partitions(formula):
    frame = table().sort_values("zone").reset_index(drop=True)
    frame.loc[::50, "age"] = np.nan
    lazy, exact = (fit_formula(formula, each, missing="drop") for each in (lazily(frame), frame))
    assert lazy.names == exact.names
    pd.testing.assert_frame_equal(lazy.tidy(), exact.tidy(), rtol=1e-4)
    assert_allclose(lazy.predict(lazily(frame)).compute(), exact.fitted)
    with pytest.raises(ValueError, match=r"log\(area - 30\) is nan at row 450"):
        fit_formula(
            "price ~ log(area - 30)", lazily(frame.assign(area=99.0 - 90 * (frame.index == 450)))
        )


def test_unseen_levels_and_groups():
    frame = table()
    frame.loc[(frame["shop"] == "b") & (frame["zone"] == "south"), "zone"] = "north"
    weight = 1.0 * (frame["zone"] != "east")
    new = pd.DataFrame({"area": 99.0, "zone": ["north", "east", "west", "south"], "shop": "b"})
    lone = fit_formula("price ~ area + zone", frame, sample_weight=weight)
    grouped = fit_formula("price ~ area + zone", frame, groups="shop")
    for result, known in ((lone, [0, 3]), (grouped, [0, 1]), (grouped["b"], [0, 1])):
        fitted = result.predict(new, unseen="nan")
        assert list(np.flatnonzero(~np.isnan(fitted))) == known
        assert_allclose(fitted[known], result.predict(new.iloc[known]))
        for row in {0, 1, 2, 3} - set(known):
            with pytest.raises(ValueError, match=f"level '{new['zone'][row]}' at row 0"):
                result.predict(new.iloc[[row]])
    assert np.isnan(lone.predict_interval(new, unseen="nan")[1:3]).all()
    assert np.isnan(grouped.predict(new.assign(shop="c"), unseen="nan")).all()
    with pytest.raises(ValueError, match="row 0 is in group 'c'"):
        grouped.predict(new.assign(shop="c"))
    with pytest.raises(ValueError, match="unseen must be"):
        lone.predict(new, unseen="ignore")


def test_a_column_with_no_effect_is_not_blamed_for_a_wrong_target():
    X, y = line(2000)
    y -= X[:, 3]
    X[:100, 3] += 60
    found = fit(X, y).outliers()
    assert set(found["column"][found["row"] < 200]) <= {"y", ""}


def test_no_cell_is_blamed_where_two_are_wrong():
    X, y = line(2000)
    X[500, :2] = 30, 20
    found = fit(X, y).outliers()
    assert found[found["row"] == 500][["fault", "column"]].tolist() == [("X", "")]


def test_new_rows_need_their_target_and_their_columns():
    X, y = line()
    result = fit(X, y)
    assert len(result.outliers(X[:0], y[:0])) == 0
    assert set(result.outliers((X, y))["row"]) == set(result.outliers()["row"])
    with pytest.raises(ValueError, match=r"outliers\(X, y\)"):
        result.outliers(X)
    with pytest.raises(ValueError, match="3 columns but the fit has 4"):
        result.outliers(X[:, :3], y)
    with pytest.raises(ValueError, match=r"y has NaN .* at row 0"):
        result.outliers(X, y * np.nan)
