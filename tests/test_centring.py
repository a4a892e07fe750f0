"""The parts of the centring step, against naive references and planted truth."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from fastfilter.filter import centre, pursuit
from fastfilter.filter.balance import Gap, trim
from fastfilter.filter.roughness import ALONE, JOINT, OF_T, Roughness
from fastfilter.filter.streamed import Streamed
from fastfilter.kernels.histogram import BINS, REACH, count_cells, pull_back
from fastfilter.kernels.products import STRETCH


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def all_the_way(monkeypatch):
    """No Gaussian counts as safe, so the answer is the middle itself."""
    monkeypatch.setattr(centre, "SAFE", 0.0)


def test_cells_and_tables_match_numpy(rng):
    Z, U = (
        rng.integers(-40, 40, (4, 1008)).astype(np.float32) / 16,
        np.float32(rng.choice(3, (3, 4))),
    )
    Z[0, 7:10], U[:, 0] = (np.inf, -np.inf, np.nan), 1
    offsets, room = (
        (BINS * rng.integers(4, size=1001)).astype(np.uint16),
        np.empty((3, STRETCH), "f"),
    )
    cells, counts = np.empty((3, 1001), np.uint16), np.zeros((3, 4 * BINS), np.int32)
    count_cells(U, Z, 7, offsets, (cells, counts, room))
    edges, scores = np.linspace(-REACH, REACH, BINS + 1)[1:-1], np.einsum("kj,ji", U, Z[:, 7:]).T
    assert_array_equal(cells, np.digitize(np.nan_to_num(scores, nan=-REACH), edges) + offsets)
    assert_array_equal(counts, [np.bincount(row, minlength=4 * BINS) for row in cells])
    tables, sums, Z[0] = rng.random(counts.shape, np.float32), np.zeros_like(U), 1
    pull_back(tables, cells, Z, 7, room, sums)
    assert_allclose(sums, np.take_along_axis(tables, cells.astype(int), 1) @ Z[:, 7:].T, 1e-4, 1e-3)


@pytest.mark.parametrize("paired", [False, True])
def test_roughness_of_gaussian_rows_averages_its_weights(rng, paired):
    Z = rng.standard_normal((401, 10_000), np.float32)
    terms = (Z[0], JOINT & (OF_T > 0)) if paired else (None, ALONE)
    roughness = Roughness(Z[1:], *terms, range(10_000))
    values = roughness.climb(np.eye(400), 0)[0]
    assert values.mean() == pytest.approx(roughness.weights.sum(), rel=0.15)


def test_pursuit_finds_a_planted_direction_and_no_other(rng):
    X, v = rng.normal(size=(20_000, 12)), np.full(12, 12**-0.5)
    t = X @ v
    X -= np.outer(2 * t * (t < norm.ppf(0.05)), v)
    kept = Streamed(X, np.zeros(len(X)), 0.05, np.eye(12), 0)
    found = pursuit.directions(kept)
    assert len(found) == 1
    assert abs(kept.user_direction(found[0]) @ v) > 0.99


def test_the_centre_on_a_line_is_the_middle_of_the_near_means(rng, all_the_way):
    t = rng.normal(size=200_000)
    t[t < norm.ppf(0.1)] = 0.6
    edges = np.r_[-np.inf, centre.EDGES[1], np.inf]
    seen = np.histogram(t, edges)[0] / len(t)
    means = np.linspace(-1, 1, 2001)
    distance = np.abs(np.diff(norm.cdf(edges - means[:, None])) - seen).sum(1) / 2
    theta = centre.central_gaussian(t[None], 0.15, [centre.MEAN])
    assert theta[centre.MEAN] == pytest.approx(means[distance <= 0.15].mean(), abs=0.01)


def test_the_centre_in_a_plane_ignores_a_pile(rng, all_the_way):
    mean, root = np.array([0.2, -0.1]), np.array([[0.9, 0], [0.2, 0.85]])
    scores = mean[:, None] + root @ rng.normal(size=(2, 100_000))
    scores[:, :10_000] = 1.7
    theta = centre.central_gaussian(scores, 0.1, centre.PARAMETERS)
    first, level, slope = theta[[centre.MEAN, centre.LEVEL, centre.SLOPE]]
    assert_allclose([first, level + slope * first], mean, atol=0.05)
    assert_allclose(centre.covariance_root(theta, 2), root, atol=0.05)


def test_a_safe_mean_stays_where_it_is(rng):
    t = (rng.gamma(100, size=200_000) - 100) / 10
    assert centre.central_gaussian(t[None], 0.1, [centre.MEAN])[centre.MEAN] == 0


def test_rows_far_from_every_gaussian_have_no_centre(rng):
    assert centre.central_gaussian(rng.choice([-1.0, 1.0], (1, 5000)), 0.1, [centre.MEAN]) is None


@pytest.mark.parametrize("room", [0, 50, 5000])
def test_trim_closes_the_gap_within_its_room(rng, room):
    X = rng.normal(size=(20_000, 2))
    pulls = X.T + np.array([[0.2], [-0.1]])
    cut = trim(Streamed(X, np.zeros(len(X)), 0.1, None, 0), [Gap(pulls, np.ones(2))], room)
    if room < 5000:
        assert (len(cut.rows) if cut else 0) == room
    else:
        assert np.linalg.norm(np.delete(pulls, cut.rows, 1).mean(1)) < 0.01
