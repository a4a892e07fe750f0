import numpy as np
import pytest
from houses import FORMULA, houses, line
from numpy.testing import assert_allclose

from fastfilter import fit, fit_formula


def test_the_table_is_worst_first_under_the_index():
    frame = houses()
    result = fit_formula(FORMULA, frame)
    table = result.outliers()
    assert list(table.index[:2]) == ["h5", "h3"]
    assert table.index.name == "id"
    assert table[["fault", "column"]][:2].to_numpy().tolist() == [["y", "price"], ["X", "area"]]
    assert sorted(table["row"]) == list(np.flatnonzero(~result.inliers))
    assert_allclose(result.residuals, frame["price"] - result.predict(frame))
    assert_allclose(table["residual"], result.residuals[table["row"]] / result.scale)


def test_planted_cells_are_named():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(2000, 6)) + rng.normal(size=(2000, 1))
    cells = np.c_[X, X.sum(1) + rng.normal(size=2000)]
    planted = rng.integers(0, 7, 100)
    cells[np.arange(100), planted] += 8 * cells.std(0)[planted]
    table = fit(cells[:, :6], cells[:, 6]).outliers()
    table = table[table["row"] < 100]
    names = np.array([*(f"x{j}" for j in range(6)), "y"])
    assert len(table) == 100
    assert np.mean(table["column"] == names[planted[table["row"]]]) >= 0.9


def test_a_cluster_is_a_group():
    X, y = line(1000)
    X[:100] = 3 + X[:100] / 10
    y[:100] = -20 + X[:100, 0]
    table = fit(X, y).outliers()
    assert (table["fault"][table["row"] < 100] == "group").sum() == 100


def test_a_rare_level_is_not_far_out_and_takes_no_blame():
    frame = houses(1000)
    frame.iloc[5:15, -1] = "island"
    first = fit_formula(FORMULA, frame).outliers().iloc[0]
    assert (first["row"], first["column"]) == (5, "price")
    assert first["distance"] < 4


def test_a_wrong_level_is_named():
    frame = houses()
    frame["price"] += 500 * (frame["zone"] == "south")
    row = frame.index[frame["zone"] == "south"][-1]
    frame.loc[row, "zone"] = "east"
    assert fit_formula(FORMULA, frame).outliers().loc[row, "column"] == "zone"


def test_a_variable_in_several_terms_is_named_once():
    table = fit_formula("price ~ area * age + zone", houses()).outliers()
    assert table.loc["h3", "column"] == "area"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1e15, 1e300])
def test_wild_cells(size):
    X, y = line()
    X[50, 2] = y[60] = size
    result = fit(X, y)
    assert dict(result.outliers()[["row", "column"]][:2].tolist()) == {50: "x2", 60: "y"}
    assert np.isfinite(result.stderr).all()
    assert "x2" in str(result.summary())


def test_no_outliers_is_an_empty_table():
    assert fit(*line(), eps=0).outliers().shape == (0,)
    assert fit_formula(FORMULA, houses(), eps=0).outliers().shape == (0, 5)
