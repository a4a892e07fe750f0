"""A formula runs no code, and gives each row a value that does not depend on the other rows."""

import builtins
from contextlib import suppress
from unittest.mock import Mock, patch

import numpy as np
import pandas as pd
import pytest
from houses import houses
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fastfilter import Result, fit_formula, load

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 40
TABLE = houses(ROWS).assign(
    other=np.resize(["east", "west", "south"], ROWS),
    grade=pd.Categorical(np.resize(["low", "mid", "high"], ROWS), ["low", "mid", "high"], True),
)
ONE_FOR_EACH_ROW = str(list(range(ROWS)))
# These examples are cheap, so they get more than the profile gives.
many_examples = settings(max_examples=5 * settings().max_examples)


def nested(leaves: list[str], templates: list[str]) -> st.SearchStrategy[str]:
    def wrap(inner: st.SearchStrategy[str]) -> st.SearchStrategy[str]:
        return st.builds(str.format, st.sampled_from(templates), inner, inner)

    return st.recursive(st.sampled_from(leaves), wrap, max_leaves=4)


CODE = nested(
    [
        "tripwire()",
        "tripwire.attribute()",
        "[tripwire() for _ in [1]]",
        "(lambda: tripwire())()",
        "f'{tripwire()}'",
        "eval('tripwire()')",
        "(x := tripwire())",
        "\N{FULLWIDTH LATIN SMALL LETTER T}ripwire()",
        "`tripwire()`",
        "'\"+str(tripwire())+\"'",
        r"'\x22+str(tripwire())+\x22'",
        r"'\\', '\x60', tripwire(), '\x60'",
        "age",
    ],
    [
        *("center({})", "scale(1, center={})", "bs({}, {})", "C(1, {})", "Q({})", "I({})"),
        *("np.log({})", "{} + {}", "[{}]", "{{{}}}", "`{}`", "'{}'", "{}(1)", "center(*{})"),
    ],
)
PLACES = [
    *("center({}) ~ age", "{} ~ age", "{{{}}} ~ .", "price ~ center({})", "price ~ {{{}}}"),
    *("price | center({}) ~ age", "price ~ age | center({})", "center({}) ~ price ~ age"),
    *("price + scale({0}) - scale({0}) ~ age", "price ~ [center({}) ~ age]", "center({})"),
]


@many_examples
@given(st.sampled_from(PLACES), CODE)
@example("center({}) ~ age", "tripwire()")
def test_no_formula_runs_code(place: str, code: str) -> None:
    tripwire = Mock()
    with patch.object(builtins, "tripwire", tripwire, create=True), suppress(TypeError, ValueError):
        fit_formula(place.format(code), TABLE)
    assert not tripwire.mock_calls


def assert_rows_stand_alone(result: Result) -> None:
    for rows in ([7], [0, 1], [9, 2, 2], list(range(ROWS))[::-1]):
        assert_allclose(result.predict(TABLE.iloc[rows]), result.fitted[rows], rtol=1e-6, atol=1e-4)


@many_examples
@given(
    nested(
        ["age", "area", "center(age)", "scale(area)", "2", "[1, 2]", ONE_FOR_EACH_ROW],
        [
            *("({0} * {0})", "({} + {})", "({} @ {})", "({} > {})", "center({})", "scale({})"),
            *("scale({}, center={})", "poly({}, 2, raw=True)", "poly({}, 1)", "np.abs({})"),
            *("np.maximum({}, {})", "np.where({})", "np.where(age > 30, {}, {})", "[{}, {}]"),
        ],
    )
)
@example("center(age) * center(age)")
def test_a_term_is_refused_or_treats_each_row_alone(term: str) -> None:
    try:
        result = fit_formula(f"price ~ area + I({term})", TABLE, eps=0)
    except ValueError:
        return
    assert_rows_stand_alone(result)


@pytest.mark.parametrize(
    "term",
    [
        "I(center(age) * center(age))",
        "I(center(scale(age)) * scale(age)) + scale(age)",
        "I(poly(age, 2) * poly(age, 2))",
        "I(poly(age, 2) @ [1, 2])",
        "I(poly(age, 2) * [1, 2])",
        "bs(scale(age), df=4)",
        "center(bs(scale(age), df=4))",
        "cr(log(area), knots=np.log([100, 120]), constraints='center')",
        "scale(data=age, center=40)",
        "np.clip(age, 10, 60) + np.round(area, decimals=-1) + np.sin(np.pi * age / 80)",
        "C(center(age) * center(age) > 400)",
        "C(np.where(age > 30, 'old', 'new'), Treatment('old'))",
        "C(age // 30, contr.poly)",
        "C(zone, [[1, 0], [0, 1], [-1, -1]], levels=['south', 'east', 'north'])",
        "I((zone == other) * area) + I(zone != 'east')",
        "I(grade > 'low')",
        "I(zone):{-age}",
    ],
)
def test_terms_that_treat_each_row_alone(term: str, tmp_path) -> None:
    result = fit_formula(f"price ~ {term}", TABLE, eps=0)
    assert_rows_stand_alone(result)
    result.save(tmp_path / "fit")
    assert_rows_stand_alone(load(tmp_path / "fit"))


@pytest.mark.parametrize(
    "term",
    [
        "I(age * (age @ area))",
        "I(age * (3 in age))",
        "I(age * np.where(area)[0])",
        "I(age * np.where(area))",
        f"I({ONE_FOR_EACH_ROW})",
        f"I(age * {ONE_FOR_EACH_ROW})",
        f"scale(age, center={ONE_FOR_EACH_ROW})",
        "scale(age, center=area)",
        "center([age, area])",
        "I(poly(age, 1) * center(area))",
        "np.sqrt(center(age), center(area))",
        "np.sqrt(age, where=age > 30)",
        "poly(age, 2, _state=0)",
    ],
)
def test_terms_that_could_mix_rows_are_refused(term: str) -> None:
    with pytest.raises(ValueError, match="a formula cannot hold"):
        fit_formula(f"price ~ {term}", TABLE)
