"""Files of every format open whole, and give the numbers that their writer gave."""

import datetime
import json
import re
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import saved_cases
from houses import houses, line
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter import fit, fit_formula, fit_groups, load
from fastfilter.results.layout import RECORDS

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def new_rows():
    return {name: new for name, _, new in saved_cases.fits()}


def assert_says(result, new, expected):
    for question, answer in saved_cases.answers(result, new).items():
        if np.asarray(answer).dtype.kind == "f":
            assert_allclose(answer, expected[question], rtol=1e-9, atol=1e-11, err_msg=question)
        else:
            assert answer == expected[question], question


@pytest.mark.parametrize("number", [1, 2])
def test_old_files_say_what_they_said(number, new_rows, tmp_path):
    folder = DATA / f"format{number}"
    for name, expected in json.loads((folder / "answers.json").read_text()).items():
        result = load(folder / f"{name.replace(' ', '_')}.fastfilter")
        assert_says(result, new_rows[name], expected)
        result.save(tmp_path / "again")
        assert_says(load(tmp_path / "again"), new_rows[name], expected)


def test_a_model_of_format_1_screens_new_rows_by_their_residuals():
    new = houses(50, seed=1).iloc[4:]
    found = load(DATA / "format1" / "gappy.fastfilter").outliers(new)
    assert (found.index[0], found["column"].iloc[0]) == ("h5", "price")
    assert found["distance"].isna().all()
    assert "h5" in load(DATA / "format1" / "curved.fastfilter").outliers(saved_cases.frame()).index
    with pytest.raises(ValueError, match=r"does not hold what scale\(price\) learnt"):
        load(DATA / "format1" / "polars.fastfilter").outliers(saved_cases.frame())


def test_the_docs_name_every_key():
    page = (Path(__file__).parents[1] / "docs" / "saving.md").read_text()
    for record, (_, keys) in RECORDS.items():
        (row,) = re.findall(rf"^\| `{record}` \| (.*) \|$", page.partition("## Records")[2], re.M)
        assert set(keys.split()) <= set(re.findall(r"`(\w+)`", row)), record


@pytest.mark.parametrize(
    "names",
    [
        ["a", "b"],
        [1, "1"],
        [(1, "a"), (2, "b")],
        [2**100, 2**100 + 1],
        [b"a", b"b"],
        [Decimal("0.1"), Decimal("0.2")],
        [UUID(int=1), UUID(int=2)],
        [datetime.date(2020, 1, day) for day in (1, 2)],
        [datetime.timedelta(day) for day in (1, 2)],
        list(pd.date_range("2020", periods=2, tz="Asia/Tokyo")),
        list(pd.period_range("2020", periods=2, freq="M")),
        list(pd.interval_range(0.0, 1.0, 2)),
        list(np.array(["2020-01-01", "2020-01-02"], "datetime64[ns]")),
    ],
    ids=lambda names: type(names[1]).__name__,
)
def test_group_labels_come_back_as_they_were(names, tmp_path):
    X, y = line()
    labels = names * 150
    result = fit_groups(X, y, labels)
    result.save(tmp_path / "fit")
    loaded = load(tmp_path / "fit")
    assert list(map(repr, loaded)) == list(map(repr, result))
    assert_array_equal(loaded.predict(X, labels), result.predict(X, labels))


def test_a_label_that_would_be_lost_is_refused(tmp_path):
    with pytest.raises(TypeError, match="cannot save the label frozenset"):
        fit_groups(*line(), [frozenset("a"), frozenset("b")] * 150).save(tmp_path / "fit")
    assert not list(tmp_path.iterdir())


def test_one_of_many_loaded_models_is_a_result(tmp_path):
    frame = houses(600)
    frame.iloc[8, 1] = np.nan
    result = fit_formula("price ~ area + age", frame, groups="zone", missing="drop")
    result.save(tmp_path / "fit")
    for zone in result:
        live, loaded = result[zone], load(tmp_path / "fit")[zone]
        assert_allclose(loaded.conf_int(), live.conf_int())
        assert_allclose(loaded.predict_interval(frame[:3]), live.predict_interval(frame[:3]))
        assert_allclose(loaded.weights, live.weights)
        assert_allclose(loaded.residuals, live.residuals)
        assert_array_equal(loaded.dropped, live.dropped)
        pd.testing.assert_frame_equal(loaded.outliers(), live.outliers())
        assert loaded.summary().table == live.summary().table


def test_a_file_of_many_models_holds_no_X(tmp_path):
    X, y = line(6000, 60)
    fit_groups(X, y, np.arange(6000) % 2).save(tmp_path / "fit")
    content = (tmp_path / "fit").read_bytes()
    assert len(content) < X.nbytes / 4
    assert not any(cell.tobytes() in content for cell in X[::50, 0])


def test_a_wide_ridge_fit_saves_in_the_room_of_its_rows(tmp_path):
    X, y = line(40, 6000)
    result = fit(X, y, alpha=100.0)
    result.save(tmp_path / "fit")
    assert (tmp_path / "fit").stat().st_size < 1.5 * X.nbytes
    assert load(tmp_path / "fit").summary() == result.summary()
