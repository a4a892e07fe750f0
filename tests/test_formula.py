import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from houses import FORMULA, LIBRARIES, houses
from numpy.testing import assert_allclose

from fastfilter import fit, fit_formula, load

pytestmark = pytest.mark.filterwarnings("error")

each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@each_library
@pytest.mark.parametrize("kind", [str, "category"])
def test_a_formula_is_its_dummies(convert, kind):
    frame = houses().astype({"zone": kind}).assign(w=np.linspace(1, 2, 400))
    X = pd.get_dummies(frame[["area", "age", "zone"]], drop_first=True)
    expected = fit(X, frame["price"], sample_weight=frame["w"], eps=0.2)
    for formula in (FORMULA, "price ~ ."):
        result = fit_formula(formula, convert(frame), sample_weight="w", eps=0.2)
        assert_allclose(result.conf_int(), expected.conf_int())
        assert result.wald_test("zone").df == 2
        assert_allclose(result.predict(convert(frame[7:8])), expected.fitted[7:8])


def test_names_baselines_and_intercepts():
    frame = houses().assign(rooms=np.arange(400) % 2 + 3.0)
    frame["zone"] = pd.Categorical(frame["zone"], ["south", "unused", "north", "east"])
    result = fit_formula("price ~ zone + C(rooms)", frame)
    assert result.names == ("zone[T.north]", "zone[T.east]", "C(rooms)[T.4]")
    with pytest.raises(ValueError, match="'unused'"):
        result.predict({"zone": ["unused"], "rooms": [3]})
    bare = fit_formula(FORMULA, frame, fit_intercept=False)
    assert (len(bare.coef), bare.intercept) == (5, 0)
    assert_allclose(fit_formula(FORMULA + " - 1", frame).coef, bare.coef)


@each_library
def test_new_rows_must_match(convert):
    frame = houses().assign(rooms=np.arange(400) % 3)
    result = fit_formula(FORMULA + " + C(rooms)", convert(frame))
    for change, error, message in [
        ({"zone": ["east", "west"]}, ValueError, "'west' at row 1"),
        ({"zone": [1, 2]}, ValueError, "level 1 at row 0"),
        ({"rooms": [1, 7]}, ValueError, "level 7 at row 1"),
        ({"age": ["old", "new"]}, TypeError, "'age'.*has text"),
        ({"zone": ["east", None]}, ValueError, "'zone' has a missing value at row 1"),
    ]:
        with pytest.raises(error, match=message):
            result.predict(convert(frame[:2].assign(**change)))


@each_library
def test_missing_values(convert):
    frame = houses().assign(unused=np.nan)
    frame.loc["h1", "zone"] = frame.loc["h2", "price"] = None
    with pytest.raises(ValueError, match="'price' has a missing value at row 2"):
        fit_formula(FORMULA, convert(frame))
    result = fit_formula(FORMULA, convert(frame), missing="drop")
    assert list(result.dropped) == [1, 2]
    assert_allclose(result.coef, fit_formula(FORMULA, frame.drop(["h1", "h2"])).coef)
    assert list(np.asarray(result.outliers()["row"])[:2]) == [5, 3]
    assert list(np.flatnonzero(np.isnan(result.predict(convert(frame))))) == [1]
    assert np.isnan(result.predict(convert(frame[1:2]))).all()
    assert result.predict(convert(frame[:0])).shape == (0,)


def test_awkward_names_are_only_names():
    names = {"area": "a b", "age": "a-b", "zone": "C", "price": "1 / 0"}
    frame = houses().rename(columns=names)
    expected = fit_formula("price ~ scale(area) + scale(age) + C(zone)", houses())
    result = fit_formula("`1 / 0` ~ scale(`a b`) + scale(`a-b`) + C(`C`)", frame)
    assert_allclose(result.predict(frame[:9]), expected.fitted[:9])
    assert list(result.outliers()["column"][:2]) == ["1 / 0", "a b"]
    accents = houses().rename(columns={"price": "coût", "age": "âge"})
    assert fit_formula("coût ~ . - âge - zone", accents).names == ("area",)
    assert fit_formula("`1 / 0` ~ .", frame).names[:2] == ("a b", "a-b")


def test_small_integers_do_not_overflow():
    frame, formula = houses(), "price ~ area + I(age**2)"
    small = fit_formula(formula, frame.astype({"age": "int8"}))
    assert_allclose(small.coef, fit_formula(formula, frame).coef)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("price ~ size", ValueError, "no column 'size'"),
        ("price ~ `lot size`", ValueError, "no column 'lot size'"),
        ("price ~ log(age - 90)", ValueError, "nan at row 0"),
        ("price ~ I(area - area.mean())", ValueError, "as a column first"),
        ("price ~ sold", TypeError, "'sold' holds dates"),
        ("price ~ lot", TypeError, r"'lot' has text \('\?'\) at row 4"),
        ("zone ~ area", TypeError, "target 'zone'"),
        ("area + age", ValueError, "one target"),
        ("price + age ~ area", ValueError, "one target"),
        ("price ~ 0", ValueError, "at least one term"),
        ("price ~ (area", ValueError, "cannot read"),
    ],
)
def test_bad_formulas(formula, error, message):
    lot = ["?" if row == 4 else str(row) for row in range(400)]
    with pytest.raises(error, match=message):
        fit_formula(formula, houses().assign(sold=pd.Timestamp("2020"), lot=lot))


DAYS = pd.date_range("2020", periods=3)
LEVELS = {
    "large integers": ([2**60, 2**60 + 1, 2**60 + 2], str(2**60 + 2)),
    "codes": ([20200101.0, 20200102.0, 20200103.0], "20200103"),
    "decimals": ([Decimal("1.0"), Decimal("1.5"), Decimal("2.5")], "2.5"),
    "timestamps": (DAYS, "2020-01-03"),
    "dates": (DAYS.date, "2020-01-03"),
    "zoned": (DAYS.tz_localize("Asia/Tokyo"), "2020-01-03 00:00:00+09:00"),
}


@each_library
@pytest.mark.parametrize(("levels", "last"), LEVELS.values(), ids=LEVELS)
def test_any_column_can_be_a_factor(convert, levels, last, tmp_path):
    frame = houses()
    expected = fit_formula(FORMULA, frame)
    frame["zone"] = pd.Index(levels)[pd.factorize(frame["zone"], sort=True)[0]]
    result = fit_formula(FORMULA, convert(frame))
    assert result.names[-1] == f"C(zone)[T.{last}]"
    assert_allclose(result.coef, expected.coef)
    result.save(tmp_path / "fit")
    for other in LIBRARIES.values():
        assert_allclose(load(tmp_path / "fit").predict(other(frame[:2])), expected.fitted[:2])


@pytest.mark.parametrize("term", ["C(new)", "new"])
def test_a_level_is_known_by_its_value_whatever_its_type(term):
    frame = houses().assign(new=pd.Categorical(np.arange(400) % 2 == 0))
    result = fit_formula(f"price ~ area + {term}", frame)
    for new in (True, 1, 1.0, pd.Categorical([1])):
        assert_allclose(result.predict(frame[:1].assign(new=new)), result.fitted[:1])


@pytest.mark.parametrize("name", ["Floor.Area", "class", "yield", "scale", "log"])
def test_names_that_python_would_misread_need_no_backticks(name):
    frame = houses().rename(columns={"area": name})
    result = fit_formula(f"price ~ log({name}) + scale(age, scale=False) + zone", frame)
    assert result.names[0] == f"log({name})"
    expected = fit_formula("price ~ log(area) + center(age) + zone", houses())
    assert_allclose(result.predict(frame[:5]), expected.fitted[:5])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["€1 200", "€950"] * 200, "has text .*convert it to numbers"),
        (["2020-01-31", "2020-02-01"] * 200, "has text .*convert it to numbers"),
        (["31/01/2020", "01/02/2020"] * 200, "has text .*convert it to numbers"),
        ([f"id{k}" for k in range(400)], "different text in every row"),
        ([1, "1", "a", "b"] * 100, "both 1 and '1'"),
    ],
)
def test_text_that_is_not_meant_as_a_factor(cells, message):
    with pytest.raises((TypeError, ValueError), match=f"'extra'.*{message}"):
        fit_formula("price ~ .", houses().assign(extra=cells))


def test_series_in_a_dict_keep_and_must_share_their_index():
    frame = houses()
    assert fit_formula(FORMULA, dict(frame)).outliers().index[0] == "h5"
    with pytest.raises(ValueError, match=r"indexes of .* and sample_weight differ"):
        fit_formula(FORMULA, dict(frame), sample_weight=frame["age"][::-1])


def test_a_frozendict_is_a_table_or_a_row():
    frame = houses()
    result = fit_formula(FORMULA, frozendict(dict(frame)))
    row = frozendict(frame.iloc[0].to_dict())
    for new in (row, [row]):
        assert_allclose(result.predict(new), result.fitted[:1])


@pytest.mark.parametrize("order", [["south", "unused", "east", "north"], [3, 9, 1, 2]])
@pytest.mark.parametrize("in_pandas", [False, True])
def test_an_ordered_arrow_dictionary_keeps_its_order(order, in_pandas):
    frame = houses()
    zones = frame["zone"].map({"south": order[0], "east": order[2], "north": order[3]})
    frame["zone"] = pd.Categorical(zones, order, ordered=True)
    frame.loc["h9", "zone"] = None
    table = pa.concat_tables(map(LIBRARIES["pyarrow"], (frame[:100], frame[100:])))
    data = table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table
    result = fit_formula(FORMULA, data, missing="drop")
    assert result.names[2:] == (f"C(zone)[T.{order[2]}]", f"C(zone)[T.{order[3]}]")
    assert_allclose(result.predict(data[:3]), result.fitted[:3])


def test_the_warning_filters_of_the_process_are_left_alone(monkeypatch):
    frame = houses()
    fit_formula(FORMULA, frame)  # imports set filters
    filters, seen = warnings.filters, []
    get_dummies = pd.get_dummies

    def watched(*arguments, **keywords):
        seen.append(warnings.filters is filters)
        return get_dummies(*arguments, **keywords)

    monkeypatch.setattr(pd, "get_dummies", watched)
    fit_formula(FORMULA, frame).predict(frame)
    assert seen and all(seen)


@pytest.mark.parametrize("term", ["C(zone, levels=['east', 'north'])", "C(log(age - 90))"])
def test_a_row_outside_the_levels_is_refused_in_the_fit(term):
    with pytest.raises(ValueError, match=r"has the level ('south'|nan) at row"):
        fit_formula(f"price ~ area + {term}", houses())


@pytest.mark.parametrize("target", ["scale(price)", "center(log(price))"])
def test_a_dot_leaves_out_a_transformed_target(target):
    assert fit_formula(f"{target} ~ . - zone", houses()).names == ("area", "age")


@pytest.mark.parametrize("penalty", ["alpha", "l1"])
def test_a_mean_has_nothing_to_penalise(penalty):
    result = fit_formula("price ~ 1", houses(), **{penalty: "auto"})
    assert result.alpha == result.l1 == 0
    assert result.summary() == fit_formula("price ~ 1", houses()).summary()


@each_library
def test_fit_takes_the_name_of_a_column_of_weights(convert):
    frame = houses().assign(w=np.linspace(1, 2, 400))
    named = fit(convert(frame[["area", "w", "age"]]), frame["price"], sample_weight="w")
    given = fit(frame[["area", "age"]], frame["price"], sample_weight=frame["w"])
    assert named.names == given.names
    assert_allclose(named.conf_int(), given.conf_int())
