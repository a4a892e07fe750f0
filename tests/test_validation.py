"""Bad input gets an error that names the cause and the place."""

import numpy as np
import pytest

from fastfilter import fit, fit_formula, fit_rolling, robust_mean
from fastfilter.datasets import make_regression

pytestmark = pytest.mark.filterwarnings("error")

NOT_FINITE = [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]


def table(n=40):
    problem = make_regression(n, 3)
    return {"X": problem.X, "y": problem.y, "sample_weight": np.ones(n)}


@pytest.mark.parametrize(("value", "cause"), NOT_FINITE)
@pytest.mark.parametrize("eps", [None, 0])
@pytest.mark.parametrize(("n", "row"), [(4, 3), (40, 3), (100_000, 87_654)])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_a_cell_that_is_not_finite(name, n, row, eps, value, cause):
    data = table(n)
    data[name][(row, 1) if name == "X" else row] = value
    place = f"row {row}, column 1" if name == "X" else f"row {row}"
    with pytest.raises(ValueError, match=f"{name} .*{cause}.*{place}"):
        fit(**data, eps=eps)


@pytest.mark.parametrize(
    ("value", "error", "cause"),
    [("n/a", TypeError, "text"), (2j, TypeError, "complex"), (None, ValueError, "missing")],
)
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_a_cell_that_is_not_a_real_number(name, value, error, cause):
    data = table()
    cells = data[name].astype(object)
    cells[(3, 1) if name == "X" else 3] = value
    place = "row 3, column 1" if name == "X" else "row 3"
    with pytest.raises(error, match=f"{name} .*{cause}.*{place}"):
        fit(**{**data, name: cells.tolist()})


def test_numerals_are_still_text():
    data = table()
    with pytest.raises(TypeError, match="text"):
        fit(data["X"].astype(str), data["y"])


def test_a_masked_cell_is_not_read_through_its_mask():
    data = table()
    X = np.ma.array(data["X"])
    X[3, 1] = np.ma.masked
    with pytest.raises(ValueError, match=r"masked.*row 3, column 1"):
        fit(X, data["y"])


@pytest.mark.parametrize("name", ["y", "sample_weight"])
def test_lengths_that_differ(name):
    with pytest.raises(ValueError, match=f"40 rows.*{name} has 39"):
        fit(**{**table(), name: np.ones(39)})


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.empty((0, 3)), [], "empty"),
        (np.empty((5, 0)), np.ones(5), "empty"),
        ([], [], "empty"),
        (np.ones((5, 2, 2)), np.ones(5), r"X .*\(5, 2, 2\)"),
        (1.0, [1.0], "X .*shape"),
        (np.ones((5, 2)), np.ones((5, 2, 2)), r"y .*\(5, 2, 2\)"),
        ([[1, 2], [3]], [1, 2], "X differ in length"),
    ],
)
def test_a_wrong_shape(X, y, message):
    with pytest.raises(ValueError, match=message):
        fit(X, y)


def test_a_negative_weight():
    data = table()
    data["sample_weight"][3] = -1
    with pytest.raises(ValueError, match=r"sample_weight .*negative.*row 3"):
        fit(**data)


def test_weights_that_are_all_zero():
    with pytest.raises(ValueError, match=r"sample_weight .*zero"):
        fit(**{**table(), "sample_weight": np.zeros(40)})


@pytest.mark.parametrize("eps", [-0.1, 0.5, 10, np.nan, np.inf, True, "0.1", [0.1]])
def test_a_bad_eps(eps):
    with pytest.raises(ValueError, match=r"eps .*0\.5"):
        fit(**table(), eps=eps)


def test_a_request_too_large_is_refused_with_its_size():
    X = np.broadcast_to(0.0, (200_000, 200_000))
    with pytest.raises(ValueError, match=r"200,000 columns.*limit"):
        fit(X, np.zeros(200_000))


def test_predict_checks_its_input():
    data = table()
    result = fit(**data)
    with pytest.raises(ValueError, match=r"2 columns.*3"):
        result.predict(np.ones((5, 2)))
    data["X"][3, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*row 3, column 1"):
        result.predict(data["X"])


@pytest.mark.parametrize("seed", [-1, 1.5, "a"])
def test_a_bad_seed_is_refused_even_where_nothing_is_drawn(seed):
    with pytest.raises(ValueError, match="random_state must be"):
        fit(np.arange(9.0), np.arange(9.0), random_state=seed)


def test_dropping_missing_rows_keeps_finite_rows_whose_sum_overflows():
    X = np.random.default_rng(0).standard_normal((50, 2))
    y = X.sum(1)
    X[3], X[7, 0] = 1.5e308, np.nan
    assert fit(X, y, missing="drop").dropped.tolist() == [7]


def test_requests_that_cannot_be_met_say_why():
    import dask.array as da

    data = {"y": np.arange(9.0), "x": np.arange(9.0) % 4, "g": list("abc") * 3}
    with pytest.raises(TypeError, match="must be in memory"):
        fit(da.ones((50, 1200)), da.ones(50), alpha=1.0)
    with pytest.raises(ValueError, match="needs a window"):
        fit_formula("y ~ x", data, step=2)
    with pytest.raises(ValueError, match="window must be"):
        fit_rolling("y ~ x", data, None)
    with pytest.raises(ValueError, match=r"knows only 'a', 'b'$"):
        fit_formula("y ~ C(g, levels=['a', 'b'])", data)
    with pytest.raises(ValueError, match=r"row 0, column 1; fill it in, or leave the row out"):
        robust_mean([[1, None], [2, 3]])
