"""The kernels that explain flagged rows, against plain linear algebra."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter.kernels import mending
from fastfilter.kernels.ranges import find_ranges


def placed(z, r, precision):
    pull = z @ precision
    return mending.Placed(z, pull, np.vecdot(z, pull), r, np.ones_like(r))


def test_the_best_change_is_the_least_squares_one_for_its_cell():
    rng, d = np.random.default_rng(0), 4
    root, slopes = np.eye(d) + 0.3 * rng.normal(size=(d, d)), 2 + rng.random((1, d))
    z, r = 4 * rng.normal(size=(1, 50, d)), 9 * rng.normal(size=(1, 50))
    precision, no_levels = root.T @ root, np.full((1, 2, d), np.nan)
    honest = mending.Honest(slopes, precision.diagonal()[None].copy(), no_levels, np.ones((1, 2)))
    verdicts, changes = np.empty((1, 50), mending.BLAME), np.empty((1, 50, 1), mending.CHANGE)
    mending.blame_rows(placed(z, r, precision), honest, np.arange(d), changes, verdicts)
    white, moves = np.vstack([root @ z[0].T, r]), np.vstack([root, -slopes])
    left = [np.linalg.lstsq(moves[:, [j]], white)[1] for j in range(d)]
    assert_allclose(verdicts["least"][0], np.min([*left, (white[:-1] ** 2).sum(0)], 0))


def test_company_is_counted_by_distance():
    rng, d = np.random.default_rng(0), 3
    cells = 2 * rng.normal(size=(2, 90, d + 1))
    rows, anchors = (
        placed(own[..., :d].copy(), own[..., d].copy(), np.eye(d)) for own in (cells, cells[:, :30])
    )
    asked, needed = rng.random((2, 90)) < 0.8, np.array([3.0, 7.5])
    gaps = np.linalg.norm(cells[:, :, None] - cells[:, None, :30], axis=3)
    expected = asked & ((gaps < np.sqrt(2 * d + 2) + 1).sum(2) >= needed[:, None])
    mending.keep_company(rows, anchors, needed, asked)
    assert_array_equal(asked, expected)
    assert 0.1 < expected.mean() < 0.7


def test_ranges_are_those_of_the_rows_in_use():
    X, used = np.random.default_rng(0).integers(3, size=(2, 40, 3)).astype(float), np.ones((2, 40))
    used[0, X[0, :, 1] == 2] = 0
    ranges, two_valued = np.empty((2, 2, 3)), np.empty((2, 3), bool)
    find_ranges(X, used, ranges, two_valued)
    assert_array_equal(ranges, [[[0, 0, 0], [2, 1, 2]], [[0, 0, 0], [2, 2, 2]]])
    assert_array_equal(two_valued, [[False, True, False], [False] * 3])
