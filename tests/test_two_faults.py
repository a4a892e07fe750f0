"""A gross fault does not hide a moderate one."""

import numpy as np
import pytest
from draws import rate

from fastfilter import fit


def one_y_times_1000(X, y):
    y[0] *= 1000
    return [0]


def code_in_y(X, y):
    y[:20] = -999
    return range(20)


def code_in_x(X, y):
    X[:20, 1] = 9999
    return range(20)


def shift_in_one_level(X, y, rng):
    rows = np.flatnonzero(X[:, 2])[-20:]
    y[rows] += 8
    return rows


def wrong_units(X, y, rng):
    X[-30:, 0] *= rng.choice([2.54, 10, 100])
    return range(-30, 0)


def cluster(X, y, rng):
    X[-30:, :2], y[-30:] = rng.normal([8, 6], 0.2, (30, 2)), rng.normal(22, 0.5, 30)
    return range(-30, 0)


@pytest.mark.parametrize("gross", [one_y_times_1000, code_in_y, code_in_x])
@pytest.mark.parametrize("moderate", [shift_in_one_level, wrong_units, cluster])
def test_both_are_flagged(gross, moderate):
    def holds(rng):
        level = np.eye(4)[rng.integers(4, size=400), 1:]
        X = np.column_stack([rng.normal(5, 1, 400), rng.lognormal(1, 0.5, 400), level])
        y = 10 + X @ [2, 1, 1, 2, 3] + rng.normal(size=400)
        second, first = moderate(X, y, rng), gross(X, y)
        kept = fit(X, y).inliers
        honest = np.delete(kept, [*first, *second])
        return not kept[first].any() and kept[second].mean() <= 0.1 and honest.mean() > 0.97

    assert rate(holds, 100) >= 0.85
