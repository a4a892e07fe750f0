"""Frames that are too long to copy, whose columns the kernels read where they lie."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from houses import LIBRARIES
from numpy.testing import assert_allclose

from fastfilter import fit, fit_formula
from fastfilter.data.frames import UNCOPIED_ROWS, to_matrix
from fastfilter.data.memory import MemoryRows
from fastfilter.filter.model import Model

each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def long_frame():
    rng, n = np.random.default_rng(0), 2 * UNCOPIED_ROWS + 3
    frame = pd.DataFrame(
        {
            "a": rng.normal(size=n),
            "b": rng.integers(100, size=n),
            "c": rng.lognormal(size=n).astype(np.float32),
            "d": rng.random(n) < 0.3,
            "e e": rng.normal(size=n),
        }
    )
    return frame, frame.to_numpy(float).sum(1) + rng.normal(size=n) + 20 * (rng.random(n) < 0.1)


@each_library
def test_columns_of_any_type_give_the_fit_of_their_array(convert):
    frame, y = long_frame()
    result, expected = fit(convert(frame), y), fit(np.array(frame, float, order="C"), y)
    assert_allclose(result.tidy()["std_error"][1:], expected.stderr, rtol=1e-9)
    assert_allclose(result.weights, expected.weights, rtol=1e-9)


def test_a_copy_of_the_columns_reads_its_own_memory():
    frame, y = long_frame()
    X = to_matrix(frame.astype(float).assign(z=1), "X")[0]
    X.addresses(slice(0, 1))
    for twin in copy.deepcopy(X), pickle.loads(pickle.dumps(X)):
        twin.arrays[0] = np.zeros(len(y))
        model = Model(MemoryRows(twin, y).lend(np.arange(9)), True)
        model.refit_source(MemoryRows(twin, y))
        assert model.gram[0, 1, 1] == 0 < model.gram[0, 2, 2]


@each_library
@pytest.mark.parametrize("terms", ["a + b + np.log(c) + `e e`", "center(a) + I(b / 3) - 1"])
def test_plain_terms_are_what_formulaic_makes_of_them(convert, terms):
    frame, y = long_frame()
    data = convert(frame.assign(y=y, one=1.0))
    plain = fit_formula(f"y ~ {terms}", data, eps=0)
    built = fit_formula(f"y ~ {terms} + a:one", data, eps=0)
    assert built.names[:-1] == plain.names
    if "center" not in terms:
        assert_allclose(plain.predict(data), built.predict(data), atol=1e-9)
    assert_allclose(plain.predict(data[:5]), plain.fitted[:5])


def test_later_edits_do_not_reach_the_fit_of_a_formula():
    frame, y = long_frame()
    frame["y"] = y
    result, expected = (fit_formula("y ~ a + b", each) for each in (frame, frame.copy()))
    frame.loc[:, ["a", "y"]] = 0.0
    assert_allclose(result.stderr, expected.stderr)


def test_a_term_that_is_not_finite_is_named():
    frame, y = long_frame()
    with pytest.raises(ValueError, match=rf"np.log\(b\) is -inf at row {frame['b'].argmin()}$"):
        fit_formula("y ~ a + np.log(b)", frame.assign(y=y))


@pytest.mark.parametrize("rows", [500, None])
@pytest.mark.parametrize("columns", [["a"], ["a", "e e"]])
def test_later_edits_do_not_reach_a_lone_column(rows, columns):
    frame, y = long_frame()
    frame = frame.assign(y=y)[:rows].copy()
    result, expected = (fit(each[columns], each["y"]) for each in (frame, frame.copy()))
    frame.loc[frame["a"] > 0, ["a", "y"]] = 0.0
    assert_allclose(result.stderr, expected.stderr)
