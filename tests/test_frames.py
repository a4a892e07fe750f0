import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from houses import FORMULA, LIBRARIES, houses, line
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from fastfilter import fit, fit_formula, fit_groups

COLUMNS = ["area", "age"]
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@each_library
def test_a_frame_fits_like_its_array_and_predicts_by_name(convert):
    frame = houses()
    result = fit(convert(frame[COLUMNS]), convert(frame)["price"])
    plain = fit(frame[COLUMNS].to_numpy(), frame["price"].to_numpy())
    assert_array_equal(result.coef, plain.coef)
    assert result.names == ("area", "age")
    assert_allclose(result.predict(convert(frame.iloc[:, ::-1])), plain.fitted)
    assert type(result.outliers()) is type(convert(frame))
    with pytest.raises(ValueError, match="no column 'age'"):
        result.predict(convert(frame[["area"]]))


@each_library
@pytest.mark.parametrize("kinds", ["one block", "split", "mixed"])
def test_a_long_frame_is_read_in_place(convert, kinds):
    X, y = line(200_000, 20)
    X[:, 3] = X[:, 3].round()
    frame = pd.DataFrame(X).add_prefix("x")
    if kinds != "one block":
        frame = frame.astype({"x3": float if kinds == "split" else int})
        frame["x4"] = X[:, 4].copy()
    frame, plain = convert(frame), fit(X, y)
    result = fit(frame, y)
    assert_allclose(result.coef, plain.coef, atol=1e-10)
    assert_allclose(result.stderr, plain.stderr)
    assert_allclose(result.predict(frame), plain.predict(X), atol=1e-9)
    with threadpool_limits(1):
        tracemalloc.start()
        fit(frame, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_editing_a_long_frame_after_the_fit_changes_nothing():
    X, y = line(30_000)
    frame = pd.DataFrame(X)
    result = fit(frame, y)
    frame.iloc[:, 0] = 0.0
    assert_allclose(result.stderr, fit(X, y).stderr)


def test_float_frames_series_and_numbered_columns():
    X, y = line(3000, 30)
    frame = pd.DataFrame(X)
    result = fit(frame, y)
    assert_array_equal(result.coef, fit(X, y).coef)
    assert_allclose(result.predict(frame.iloc[:, ::-1]), result.predict(frame))
    for column in (frame[0], frame[0].array, pl.Series(X[:, 0]), pa.array(X[:, 0])):
        assert_array_equal(fit(column, pa.array(y)).coef, fit(X[:, 0], y).coef)


@each_library
@pytest.mark.parametrize("kind", ["Int64", "Float64", "boolean", "int64[pyarrow]", "decimal"])
def test_nullable_columns(convert, kind):
    frame = houses()
    numbers = frame["age"] % 2 if kind == "boolean" else frame["age"]
    age = numbers.map(Decimal) if kind == "decimal" else numbers.astype(kind)
    age.iloc[9] = None
    X, y = convert(frame[COLUMNS].assign(age=age)), frame["price"].to_numpy()
    with pytest.raises(ValueError, match=r"row 9, column 'age'.*missing=\"drop\""):
        fit(X, y)
    expected = fit(np.delete(np.c_[frame["area"], numbers], 9, 0), np.delete(y, 9))
    assert_array_equal(fit(X, y, missing="drop").coef, expected.coef)


@each_library
@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1"] * 7 + ["n/a"] * 393, r"'extra'.*'n/a'.*row 7.*fit_formula"),
        (pd.Categorical(["a", "b"] * 200), "'extra'.*fit_formula"),
        (pd.date_range("2020", periods=400), "'extra'.*dates"),
    ],
)
def test_other_columns_say_what_to_do(convert, column, message):
    frame = houses()
    with pytest.raises(TypeError, match=message):
        fit(convert(frame[COLUMNS].assign(extra=column)), frame["price"].to_numpy())


def test_ambiguous_frames_are_refused():
    frame = houses()
    X, y = frame[COLUMNS], frame["price"]
    with pytest.raises(ValueError, match="indexes of X and y differ, first at row 0"):
        fit(X, y[::-1])
    with pytest.raises(ValueError, match="indexes of y and sample_weight"):
        fit(X.to_numpy(), y, sample_weight=frame["age"][::-1])
    with pytest.raises(ValueError, match="'area'"):
        fit(frame[["area", "area"]], y)
    with pytest.raises(TypeError, match="collect"):
        fit(pl.from_pandas(X).lazy(), y)
    with pytest.raises(ValueError, match="empty"):
        fit(X[:0], y[:0])


@pytest.mark.parametrize(
    "form", [np.asarray, pd.DataFrame, sp.csr_array, np.ma.masked_invalid, np.ndarray.tolist]
)
@pytest.mark.parametrize("n", [300, 4000])
def test_dropped_rows_keep_their_places(form, n):
    X, y = line(n)
    weight = np.linspace(0.5, 2, n)
    X[1, 2] = y[50] = weight[70] = np.nan
    rest = np.delete(np.arange(n), [1, 50, 70])
    result = fit(form(X), y, sample_weight=weight, missing="drop")
    clean = fit(X[rest], y[rest], sample_weight=weight[rest])
    assert_allclose(result.conf_int(), clean.conf_int())
    assert list(result.dropped) == [1, 50, 70]
    assert_array_equal(np.flatnonzero(result.inliers), rest[clean.inliers])
    assert_allclose(result.weights[rest], clean.weights)
    assert_array_equal(result.outliers()["row"], rest[clean.outliers()["row"]])
    assert_array_equal(result.rounds[0].rows, rest[clean.rounds[0].rows])
    assert list(np.flatnonzero(np.isnan(result.residuals))) == [1, 50, 70]
    assert list(np.flatnonzero(np.isnan(result.predict(form(X))))) == [1]
    assert "dropped=3" in repr(result)
    assert "dropped 3" in str(result.summary())


def test_a_memory_map_is_never_copied(tmp_path):
    X, y = line(300_000, 50)
    X[50_000, 3] = np.nan
    np.save(tmp_path / "X.npy", X)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    fit(X[:9000], y[:9000]).summary()
    with threadpool_limits(1):  # each thread holds a few blocks
        tracemalloc.start()
        fit(X, y, missing="drop").summary()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 2


def test_dropping_hides_no_other_fault():
    X, y = line()
    y[0], X[8, 1] = np.nan, np.inf
    with pytest.raises(ValueError, match="infinity at row 8, column 1"):
        fit(X, y, missing="drop")
    with pytest.raises(ValueError, match="none is left"):
        fit(X[:5], y[:5] * np.nan, missing="drop")
    with pytest.raises(ValueError, match="missing must be"):
        fit(X, y, missing="omit")


def test_names_stay_text():
    X, y = line(d=2)
    summary = fit(pd.DataFrame(X, columns=["<b>&", "a\n\x1b[2J"]), y).summary()
    assert "&lt;b&gt;&amp;" in summary._repr_html_()
    assert r"a\n\x1b[2J" in str(summary)


def test_a_plain_fit_imports_nothing_heavy_and_extras_say_how_to_get_them():
    script = """
import sys, numpy as np, fastfilter
result = fastfilter.fit(np.arange(30.0), np.sin(np.arange(30)))
assert not {"narwhals", "pandas", "scipy.stats", "sklearn", "matplotlib"} & set(sys.modules)
sys.modules["matplotlib"] = sys.modules["formulaic"] = None
for call in (result.plot, lambda: fastfilter.fit_formula("y ~ x", {})):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'pip install ".[plot]"' in run.stdout, run.stderr
    assert 'pip install ".[formula]"' in run.stdout


ONE_ROW = {
    "series": lambda frame: frame.iloc[7],
    "dict": lambda frame: frame.iloc[7].to_dict(),
    "dict of lists": lambda frame: frame[7:8].to_dict("list"),
    "list of dicts": lambda frame: frame[7:8].to_dict("records"),
    "structured": lambda frame: frame[7:8].to_records(),
    "record": lambda frame: frame.to_records()[7],
}


@pytest.mark.parametrize("row", ONE_ROW.values(), ids=ONE_ROW)
def test_one_row_is_matched_by_name(row):
    frame = houses()
    results = [fit(frame[names], frame["price"]) for names in (COLUMNS[::-1], ["area"])]
    for result in (*results, fit_formula(FORMULA, frame)):
        assert_allclose(result.predict(row(frame)), result.fitted[7:8])
        assert_allclose(result.predict_interval(row(frame)), result.predict_interval(frame[7:8]))


def test_one_row_without_names():
    X, y = line()
    result, simple = fit(X, y), fit(X[:, 0], y)
    for row in (X[7], list(X[7]), pd.Series(X[7])):
        assert_allclose(result.predict(row), result.fitted[7:8])
    assert_allclose(simple.predict(X[7, 0]), simple.fitted[7:8])
    with pytest.raises(ValueError, match="1 columns but the fit has 4"):
        result.predict(X[:4, :1])


def test_dicts_and_structured_arrays_are_named_columns():
    frame = houses()
    X, y = frame[COLUMNS], frame["price"].to_numpy()
    for form in (dict(X), X.to_dict("list"), X.to_dict("records"), X.to_records(index=False)):
        result = fit(form, y)
        assert result.names == tuple(COLUMNS)
        assert_array_equal(result.coef, fit(X, y).coef)
    with pytest.raises(ValueError, match=r"indexes of X\['area'\] and X\['age'\]"):
        fit({"area": X["area"], "age": X["age"][::-1]}, y)
    with pytest.raises(ValueError, match="'area' has 400 rows but column 'age' has 2"):
        fit({"area": X["area"], "age": [1, 2]}, y)


def test_na_is_missing_outside_a_frame_too():
    frame = houses().astype({"age": "Int64"})
    frame.loc["h9", "age"] = pd.NA
    X, y = frame[COLUMNS].to_numpy(), frame["price"]
    with pytest.raises(ValueError, match=r"missing value \(<NA>\) at row 9, column 1"):
        fit(X, y)
    assert list(fit(X, y, missing="drop").dropped) == [9]
    assert X[9, 1] is pd.NA


def test_errors_name_their_cause():
    frame = houses().assign(blank=np.nan)
    X, y = frame[COLUMNS], frame["price"]
    with pytest.raises(ValueError, match="column 'blank' of X is empty"):
        fit(frame[["area", "blank"]], y, missing="drop")
    with pytest.raises(ValueError, match="column 'blank' of X is empty"):
        fit_groups(frame[["area", "blank"]], y, frame["zone"], missing="drop")
    with pytest.raises(ValueError, match="column 'blank' is empty"):
        fit_formula("price ~ .", frame, missing="drop")
    with pytest.raises(TypeError, match=r"y must hold numbers.*'price'"):
        fit(X, "price")
    with pytest.raises(ValueError, match="fit_intercept must be True or False"):
        fit(X, y, fit_intercept="False")


def test_a_column_named_by_a_tuple_is_one_term():
    X, y = line(d=2)
    frame = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["a"], ["x", "y"]]))
    assert_allclose(fit(frame, y).wald_test(("a", "y")), fit(X, y).wald_test(1))


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_128_bit_integers_are_numbers(dtype):
    frame = pl.from_pandas(houses()).with_columns(pl.col("price").cast(int), w=pl.col("age") % 3)
    wide = frame.with_columns(pl.col("price", "age", "w").cast(dtype))
    result, expected = (
        fit(each["area", "age"], each["price"], sample_weight=each["w"]) for each in (wide, frame)
    )
    assert_allclose(result.predict(wide), expected.predict(frame))
