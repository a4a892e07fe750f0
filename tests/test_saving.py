import json
import pickle
import tracemalloc
import weakref
from dataclasses import replace
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pandas as pd
import pytest
from dateutil.tz import tzoffset
from houses import FORMULA, LIBRARIES, houses, line
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter import fit, fit_formula, load


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "model"
    fit_formula(FORMULA, houses()).save(path)
    return path


def rewrite_header(path, change):
    with np.load(path) as file:
        arrays = dict(file)
    header = change(arrays["fastfilter"].tobytes().decode())
    with path.open("wb") as file:
        np.savez(file, **arrays | {"fastfilter": np.frombuffer(header.encode(), np.uint8)})


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
@pytest.mark.parametrize(
    "formula", [FORMULA, "log(price) ~ poly(area, 2) + bs(age, df=4) + C(zone, contr.sum)"]
)
def test_a_loaded_result_is_the_same(path, convert, formula):
    frame = houses()
    frame.loc["h1", "age"] = None
    frame = convert(frame)
    result = fit_formula(formula, frame, missing="drop")
    result.save(path)
    load(path).save(path)
    for other in (load(path), pickle.loads(pickle.dumps(result))):
        assert_array_equal(other.predict_interval(frame), result.predict_interval(frame))
        assert_allclose(other.predict(frame[:4]), result.fitted[:4])
        assert str(other.summary()) == str(result.summary())
        assert other.outliers().equals(result.outliers())
        assert repr((other, other.rounds)) == repr((result, result.rounds))
        assert not other.coef.flags.writeable


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(7, 307),
        pd.date_range("2020", periods=300, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=300, freq="M"),
        pd.MultiIndex.from_product([["a", "b"], range(150)], names=["site", None]),
    ],
)
def test_an_index_survives(path, index):
    X, y = line()
    result = fit(pd.DataFrame(X, index), y)
    result.save(path)
    assert list(load(path).outliers().index) == list(result.outliers().index)
    assert load(path).outliers().index.names == index.names


def doubtful(n=400):
    """A result with a cause, a bend and a rival."""
    frame = houses(n)
    frame["price"] += (frame["age"] - 40) ** 2 / 10
    frame.iloc[10:30, 0] = -999
    return replace(fit_formula(FORMULA, frame), rival=fit_formula(FORMULA, frame, eps=0))


def test_a_rival_is_kept_whole(path):
    result = doubtful()
    result = replace(result.rival, rival=replace(result, rival=None))
    result.save(path)
    load(path).save(path)
    for other in (load(path), pickle.loads(pickle.dumps(result))):
        assert other.summary() == result.summary()
        assert other.rival.summary() == result.rival.summary()
        assert other.rival.outliers().equals(result.rival.outliers())
        assert repr(other.rival.rounds) == repr(result.rival.rounds)
        assert_array_equal(other.rival.weights, result.rival.weights)
        assert_array_equal(other.rival.predict(houses()), result.rival.predict(houses()))
        assert other.rival.rival is None


@pytest.mark.parametrize(
    "change", [{"findings": 3}, {"findings": {}}, {"schema": {"record": "law"}}, {"rival": {}}]
)
def test_a_damaged_header(path, change):
    rewrite_header(path, lambda text: json.dumps(json.loads(text) | change))
    with pytest.raises(ValueError, match="truncated or damaged"):
        load(path)


def test_after_a_summary_the_data_may_change(path):
    X, y = line()
    result, expected, new = fit(X, y), fit(X.copy(), y.copy()), X[:3].copy()
    result.summary()
    X[:] = y[:] = 0.0
    result.save(path)
    for each in result, load(path):
        np.testing.assert_allclose(each.residuals, expected.residuals)
        np.testing.assert_allclose(each.predict_interval(new), expected.predict_interval(new))


def test_a_rival_keeps_its_labels_if_the_data_changed_after_the_summary(path):
    X, y = line()
    frame = pd.DataFrame(X, [f"r{k}" for k in range(len(y))])
    result = replace(fit(frame, y, eps=0), rival=fit(frame, y))
    summary = result.summary()
    y += 1
    with pytest.warns(UserWarning, match="the rival without a summary") as caught:
        result.save(path)
    assert caught[0].filename == __file__
    assert load(path).summary() == summary


def test_truncated_and_damaged_files(path):
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(b"price")] ^= 1
    for content in (whole[:2], whole[:100], whole[: len(whole) // 2], whole[:-1], flipped):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(path):
    fit(*line(1200, 1)).save(path)  # arrays longer than the 4 kB that zipfile reads ahead
    whole, expected = path.read_bytes(), pickle.dumps(load(path))
    with ZipFile(path) as archive:
        members, directory = archive.infolist(), archive.start_dir
    longest = max(members, key=lambda member: member.file_size).header_offset
    every_bit = [*range(40), *range(longest, longest + 140), *range(len(whole) - 22, len(whole))]
    one_bit = [*range(directory, len(whole)), *range(0, directory, 101)]
    flips = [(at, bit) for at in every_bit for bit in range(8)] + [(at, at % 8) for at in one_bit]
    for at, bit in flips:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
        try:
            loaded = load(path)
        except ValueError as error:
            assert "truncated or damaged" in str(error), (at, bit)
        else:
            assert pickle.dumps(loaded) == expected, (at, bit)


@pytest.mark.parametrize(
    ("cells", "size", "compression"),
    [(10**12, 8, ZIP_STORED), (10**8, 8, ZIP_STORED), (2**22, 2**25, ZIP_DEFLATED)],
    ids=["impossible shape", "large shape", "inflating"],
)
def test_a_small_file_cannot_ask_for_much_memory(path, cells, size, compression):
    with ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()[1:]}
    with ZipFile(path, "w", compression) as archive:
        with archive.open("array0.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": (cells,)}
            np.lib.format.write_array_header_1_0(member, header)
            member.write(bytes(size))
        for name, content in members.items():
            archive.writestr(name, content, ZIP_STORED)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_foreign_and_newer_files(path):
    rewrite_header(path, lambda text: json.dumps(json.loads(text) | {"format": 3}))
    with pytest.raises(ValueError, match=r"format 3.*upgrade"):
        load(path)
    with path.open("wb") as file:
        np.savez(file, coef=np.ones(3))
    for content in (path.read_bytes(), b"", b"a,b\n", pickle.dumps([1])):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a fastfilter file"):
            load(path)


@pytest.mark.parametrize(
    "term", ["print(age)", "np.load(age)", "I(age.real)", "{[x for x in age]}", "C(age, 'a\"b')"]
)
def test_a_formula_in_a_file_is_checked_before_it_is_evaluated(path, term):
    rewrite_header(path, lambda text: text.replace(FORMULA, json.dumps(f"price ~ {term}")[1:-1]))
    with pytest.raises(ValueError, match="a formula cannot hold"):
        load(path).predict(houses())


def test_the_target_in_a_file_is_checked_before_it_is_evaluated(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    rewrite_header(path, lambda text: text.replace("price ~", "center(open('x', 'w').close()) ~"))
    with pytest.raises(ValueError, match="a formula cannot hold"):
        load(path).predict(houses())
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"PK")
        raise OSError("disk full")

    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="disk full"):
        fit(*line()).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_the_model_is_saved_even_if_the_data_changed(path):
    X, y = line()
    result = fit(X, y)
    X *= 2
    with pytest.warns(UserWarning, match="without a summary"):
        result.save(path)
    assert_array_equal(load(path).predict(X), result.predict(X))
    with pytest.raises(ValueError, match="changed in place"):
        load(path).summary()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(pd.date_range("2020", periods=400).date),
        pd.date_range("2020", periods=400, tz=tzoffset("JST", 9 * 3600)),
        pd.CategoricalIndex(pd.date_range("2020", periods=400)),
        pd.Index([None if k == 5 else 2**60 + k for k in range(400)], dtype="Int64"),
    ],
    ids=["dates", "dateutil", "categorical", "nullable"],
)
def test_loaded_labels_still_find_their_rows(index, tmp_path):
    frame = houses().set_axis(index)
    fit(frame[["area", "age"]], frame["price"]).save(tmp_path / "fit")
    flagged = load(tmp_path / "fit").outliers()
    assert list(index.get_indexer(flagged.index)) == list(flagged["row"])


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(IsADirectoryError, match="it is a folder"):
        fit(*line()).save(tmp_path)


def test_a_summarised_result_lets_go_of_x_at_once():
    X, y = line()
    result, alive = fit(X := X.copy(), y), weakref.ref(X)
    result.summary()
    del result, X
    assert alive() is None
