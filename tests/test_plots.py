import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from houses import FORMULA, houses, line

from fastfilter import fit, fit_formula

matplotlib.use("Agg")
# Older matplotlib calls pyparsing by names that newer pyparsing deprecates.
pytestmark = pytest.mark.filterwarnings("error", "ignore:'.*' (argument is )?deprecated.* use '")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_every_flagged_row_and_round_is_drawn():
    result = fit_formula(FORMULA, houses())
    figure = result.plot()
    figure.canvas.draw()
    for ax in figure.axes[:2]:
        kept, *flagged = (len(points.get_offsets()) for points in ax.collections)
        assert (kept, sum(flagged)) == (result.inliers.sum(), (~result.inliers).sum())
    for text, cut in zip(figure.axes[2].texts, result.rounds, strict=True):
        assert f"{cut.threshold:.3g}" in text.get_text()


def test_many_rows_draw_few_points():
    figure = fit(*line(200_000)).plot("map")
    assert sum(len(points.get_offsets()) for points in figure.axes[0].collections) < 15_000


@pytest.mark.parametrize("case", ["no outliers", "exact", "wild", "only a factor", "dollars"])
def test_awkward_fits_draw(case):
    X, y = line()
    if case == "exact":
        y = np.where(y > 20, y, 1.0)
    elif case == "wild":
        X[50, 0] = y[60] = 1e300
    elif case == "only a factor":
        X = X[:, 0] > 0
    elif case == "dollars":
        y = pd.Series(y, name=r"$\nonsense{$")
    fit(X, y, eps=0 if case == "no outliers" else None).plot().canvas.draw()


def test_given_axes():
    result, (figure, ax) = fit(*line()), plt.subplots()
    assert result.plot("rounds", ax) is figure
    with pytest.raises(ValueError, match="one axes for each"):
        result.plot(ax=ax)
    with pytest.raises(ValueError, match="kind must be"):
        result.plot("qq")
