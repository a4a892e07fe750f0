"""Small inputs of the kinds that break robust regressions. All use the default settings."""

import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from draws import always, generators, usually
from numpy.testing import assert_allclose, assert_array_equal
from reference import (
    assert_close_to_least_squares,
    flagged,
    least_squares,
    parameters,
    standard_errors,
)

import fastfilter
from fastfilter import fit
from fastfilter.datasets import make_regression

pytestmark = pytest.mark.filterwarnings("error")

PACKAGE = Path(fastfilter.__file__).parent
# Only turns a hang into a failure: far more than compiling on a busy machine takes.
HANG_SECONDS = 600


def plane(rng, X, noise=1.0):
    return 1 + X @ rng.standard_normal(X.shape[1]) + noise * rng.standard_normal(len(X))


def run_python(script, folder, env):
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == 0, done.stderr


def test_y_is_all_zero():
    result = fit(np.arange(100)[:, None], np.zeros(100))
    assert_array_equal(parameters(result), 0)
    assert result.scale == 0
    assert result.inliers.all()
    assert np.isfinite(result.weights).all()


def test_an_exact_line_with_one_wild_row():
    x = np.arange(1.0, 17)
    result = fit(x[:, None], np.r_[x[:-1], 1000])
    assert_allclose(parameters(result), [0, 1], atol=1e-12)
    assert flagged(result) == [15]
    assert result.scale == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("whole", [False, True], ids=["continuous", "whole"])
@usually()
def test_ties_in_a_rating_are_not_an_exact_fit(rng, whole):
    X = rng.standard_normal((600, 1))
    y = np.r_[np.ones(360), rng.integers(2, 6, 240) if whole else rng.uniform(2, 5, 240)]
    result = fit(X, y)
    assert_close_to_least_squares(result, X, y)
    assert result.intercept == pytest.approx(2, abs=0.2)
    assert result.scale > 0
    assert len(flagged(result)) < 30


def test_timestamps():
    t = np.linspace(1.7e12, 1.7e12 + 2e4, 24)
    y = 0.002 * (t - t[0]) + 5
    result = fit(t[:, None], y)
    assert result.coef[0] == pytest.approx(0.002, rel=1e-9)
    assert_allclose(result.predict(t[:, None]), y, atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "target"), [([1e8, 1e-8, 1, 1e8], 1), (1, 1e100), ([1e-8, 1e8, 1e-8, 1], 1e100)]
)
@always
def test_units_do_not_matter(rng, columns, target):
    problem = make_regression(500, 4, eps=0.1, random_state=rng)
    X, y = problem.X, problem.y
    plain, scaled = fit(X, y), fit(X * columns, y * target)
    assert flagged(scaled) == flagged(plain)
    assert_allclose(scaled.predict(X * columns) / target, plain.predict(X), atol=1e-7)


@usually()
def test_rare_dummies_are_kept(rng):
    X = np.zeros((1000, 10))
    X[np.arange(50), np.arange(50) // 5] = 1
    y = 10 * X.sum(axis=1) + 0.1 * rng.standard_normal(1000)
    y[-100:] += 30
    result = fit(X, y)
    assert_allclose(result.coef, 10, atol=0.2)
    assert result.inliers[:50].all()
    assert not result.inliers[-100:].any()


@usually()
def test_columns_that_are_mostly_zero(rng):
    n = 1000
    X = np.column_stack([rng.random(n) < 0.1, (rng.random(n) < 0.3) * rng.lognormal(size=n)])
    y = 1 + X @ [3, -2] + rng.standard_normal(n)
    result = fit(X, y)
    assert_close_to_least_squares(result, X, y)
    assert_allclose(result.coef, [3, -2], atol=0.35)
    assert len(flagged(result)) <= 10


@pytest.mark.parametrize("kind", ["duplicate", "zero", "constant", "last dummy"])
@always
def test_a_redundant_column_is_named_and_changes_nothing(rng, kind):
    level = rng.integers(3, size=400)
    X = np.column_stack([rng.standard_normal((400, 2)), level == 0, level == 1])
    y = plane(rng, X)
    y[:20] += 30
    extra = {
        "duplicate": X[:, 0],
        "zero": np.zeros(400),
        "constant": np.full(400, 0.7),
        "last dummy": level == 2,
    }
    full = np.column_stack([X, extra[kind]])
    result = fit(full, y)
    assert result.aliased == (4,)
    assert_allclose(result.predict(full), fit(X, y).predict(X), atol=1e-7)


@pytest.mark.parametrize("place", ["X", "y"])
@pytest.mark.parametrize("n", [200, 50_000])
@usually(0.85, 20)
def test_one_astronomical_cell(rng, n, place):
    X = rng.standard_normal((n, 3))
    y = plane(rng, X)
    others = fit(np.delete(X, 7, axis=0), np.delete(y, 7))
    errors = standard_errors(X, y)
    (y if place == "y" else X[:, 1])[7] = 1e300
    result = fit(X, y)
    assert not result.inliers[7]
    assert_allclose((parameters(result) - parameters(others)) / errors, 0, atol=0.5)
    assert result.scale == pytest.approx(others.scale, rel=0.05)


@usually()
def test_few_rows_for_each_column(rng):
    X = rng.standard_normal((100, 60))
    y = plane(rng, X)
    y[:2] += [100, -150]
    assert_close_to_least_squares(fit(X, y), X[2:], y[2:])


@always
def test_more_columns_than_rows(rng):
    X = rng.standard_normal((15, 30)) * rng.lognormal(size=30) + 5
    y = rng.standard_normal(15)
    with pytest.warns(UserWarning, match="outliers cannot be told"):
        result = fit(X, y)
    sd = X.std(axis=0)
    shortest = np.linalg.pinv((X - X.mean(axis=0)) / sd, rtol=1e-10) @ (y - y.mean())
    assert_allclose(result.coef * sd, shortest, atol=1e-9)
    assert_allclose(result.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("width", [0.1, 1])
@pytest.mark.parametrize("shift", [0.3, 0.6, 1, 2])
@usually(0.85, 20)
def test_a_cluster_at_every_distance(rng, shift, width):
    X = rng.standard_normal((1000, 50))
    X[:200] = shift + width * X[:200]
    y = plane(rng, X)
    y[:200] += 30
    assert_close_to_least_squares(fit(X, y), X[200:], y[200:])


@pytest.mark.parametrize("kind", ["shifted", "scattered", "sentinel"])
@usually()
def test_forty_percent_of_y_is_grossly_wrong(rng, kind):
    X = rng.standard_normal((1000, 5))
    y = plane(rng, X)
    wrong = {"shifted": y[:400] + 50, "scattered": rng.normal(0, 500, 400), "sentinel": -999}
    y[:400] = wrong[kind]
    assert_close_to_least_squares(fit(X, y), X[400:], y[400:])


@usually()
def test_cauchy_covariates_are_not_outliers(rng):
    X = rng.standard_cauchy((1000, 5))
    y = plane(rng, X)
    assert_close_to_least_squares(fit(X, y), X, y)


@pytest.mark.parametrize("n", [60, 500, 60_000])
@always
def test_whole_weights_drop_and_repeat_rows(rng, n):
    problem = make_regression(n, 3, eps=0.1, random_state=rng)
    counts = rng.integers(4, size=n)
    weighted = fit(problem.X, problem.y, sample_weight=counts, weight_kind="counts")
    repeated = fit(problem.X.repeat(counts, axis=0), problem.y.repeat(counts))
    assert_array_equal(weighted.inliers.repeat(counts), repeated.inliers)
    assert_allclose(parameters(weighted), parameters(repeated), atol=1e-8)
    assert weighted.scale == pytest.approx(repeated.scale)


@pytest.mark.parametrize("kind", ["shares", "survey", "whole survey"])
@usually()
def test_weights_that_are_not_counts(rng, kind):
    problem = make_regression(1000, 5, eps=0.1, pull=20, random_state=rng)
    survey = rng.uniform(1000, 9000, 1000)
    weights = {"shares": survey / survey.sum(), "survey": survey, "whole survey": survey.round()}
    result = fit(problem.X, problem.y, sample_weight=weights[kind])
    honest = ~problem.corrupted
    assert_close_to_least_squares(result, problem.X[honest], problem.y[honest])
    assert not result.inliers[problem.corrupted].any()
    assert result.inliers[honest].mean() > 0.98


@pytest.mark.parametrize("n", [500, 50_000])
@usually(0.85, 20)
def test_repeating_and_shuffling(rng, n):
    problem = make_regression(n, 5, eps=0.1, random_state=rng)
    X, y, honest = problem.X, problem.y, ~problem.corrupted
    first, second = fit(X, y), fit(X, y)
    assert_array_equal(parameters(first), parameters(second))
    assert_array_equal(first.weights, second.weights)

    order = rng.permutation(n)
    gap = parameters(fit(X[order], y[order])) - parameters(first)
    assert_allclose(gap / standard_errors(X[honest], y[honest]), 0, atol=0.5)


@pytest.mark.parametrize("seed", [0, None])
def test_the_global_generator_is_untouched(seed):
    problem = make_regression(50_000, 5, eps=0.1)
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    fit(problem.X, problem.y, random_state=seed)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@usually()
def test_one_column_and_no_intercept(rng):
    X = rng.standard_normal((100, 1))
    result = fit(X, 2 * X[:, 0] + 0.1 * rng.standard_normal(100), fit_intercept=False)
    assert result.coef.shape == (1,)
    assert result.coef[0] == pytest.approx(2, abs=0.04)
    assert result.intercept == 0


def test_clean_data_cost_almost_nothing():
    scales, ours, theirs = [], [], []
    for rng in generators(1000):
        problem = make_regression(1000, 10, random_state=rng)
        result, plain = fit(problem.X, problem.y), least_squares(problem.X, problem.y)
        scales.append(result.scale)
        ours.append(problem.error(result.coef, result.intercept) ** 2)
        theirs.append(problem.error(plain[1:], plain[0]) ** 2)
    assert np.mean(scales) == pytest.approx(1, rel=0.02)
    assert np.mean(theirs) / np.mean(ours) >= 0.97


@usually()
def test_skewed_noise_leaves_the_slope_alone(rng):
    X = rng.standard_normal((2000, 1))
    y = X[:, 0] + rng.lognormal(size=2000)
    result = fit(X, y)
    errors = 2 * standard_errors(X, y)
    assert result.coef[0] == pytest.approx(1, abs=errors[1])
    median, mean = 1, np.exp(0.5)
    assert median - errors[0] < result.intercept < mean + errors[0]


def read_only(values):
    values = values.copy()
    values.setflags(write=False)
    return values


FORMS = {
    "float64": np.copy,
    "float32": lambda values: values.astype(np.float32),
    "integer": lambda values: (10 * values).astype(np.int32),
    "boolean": lambda values: values > 0.5,
    "fortran": np.asfortranarray,
    "strided": lambda values: values.repeat(2, axis=-1)[..., ::2],
    "reversed": lambda values: values[::-1],
    "read-only": read_only,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n", [300, 50_000])
def test_types_and_layouts(n, form):
    problem = make_regression(n, 4, eps=0.1)
    X, y = FORMS[form](problem.X), FORMS[form](problem.y)
    X64, y64 = np.array(X, dtype=float, order="C"), np.array(y, dtype=float)
    result = fit(X, y)
    assert_array_equal(X, X64)
    assert_array_equal(y, y64)
    expected = fit(X64, y64)
    assert flagged(result) == flagged(expected)
    assert_allclose(result.predict(X), expected.predict(X64), atol=1e-8)


FORKED_POOL = f"""
import multiprocessing
import numpy as np
from fastfilter import fit
from fastfilter.datasets import make_regression

def slopes(seed):
    problem = make_regression(100_000, 20, eps=0.1, random_state=seed)
    return fit(problem.X, problem.y).coef

serial = [slopes(seed) for seed in range(4)]
with multiprocessing.get_context("fork").Pool(2) as pool:
    forked = pool.map_async(slopes, range(4)).get({HANG_SECONDS // 2})
np.testing.assert_allclose(forked, serial, atol=1e-10)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fits_in_a_forked_pool():
    run_python(FORKED_POOL, PACKAGE.parent, os.environ)


def test_four_threads_at_once():
    def slopes(n):
        problem = make_regression(n, 20, eps=0.1, random_state=n)
        return fit(problem.X, problem.y).coef

    sizes = [100_000, 100_001, 500, 501] * 2
    serial = [slopes(n) for n in sizes]
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(slopes, sizes)), serial, atol=1e-10)


FIRST_FIT = """
import os
import fastfilter

assert os.path.samefile(fastfilter.__path__[0], "fastfilter")
result = fastfilter.fit([[x] for x in range(30)], [*range(29), 1000])
assert abs(result.coef[0] - 1) < 1e-9
"""


def test_no_folder_is_writable(tmp_path):
    # A file where each folder would go blocks writing for root too, unlike permissions.
    copy = tmp_path / "fastfilter"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    for module in copy.rglob("__init__.py"):
        module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    env = {**os.environ, "HOME": str(tmp_path / "home")}
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        env.pop(name, None)
    run_python(FIRST_FIT, tmp_path, env)


@pytest.mark.parametrize("share", [0.05, 0.2])
@pytest.mark.parametrize("kind", ["mostly zero", "dummy", "counts"])
@usually()
def test_a_code_for_missing_values_in_a_column_of_ties(rng, kind, share):
    X, count = rng.standard_normal((2000, 4)), int(2000 * share)
    X[:, 0] = {
        "mostly zero": rng.lognormal(size=2000) * (rng.random(2000) < 0.3),
        "dummy": rng.random(2000) < 0.15,
        "counts": rng.poisson(0.4, 2000),
    }[kind]
    y = X @ [3, 1, 1, 1] + rng.standard_normal(2000)
    X[:count, 0] = -999
    assert_close_to_least_squares(fit(X, y), X[count:], y[count:])


@pytest.mark.parametrize("idle", [0.35, 0.45, 0.55])
@usually(0.85, 100)
def test_rows_of_zeros_are_not_an_exact_fit(rng, idle):
    active = rng.random(3000) > idle
    X = rng.lognormal(1, 0.5, (3000, 4)) * active[:, None]
    result = fit(X, X.sum(1) + rng.standard_normal(3000) * active)
    assert result.inliers.mean() > 0.98 and result.scale > 0.5


@usually(0.97, 100)
def test_a_shifted_join_does_not_hand_a_small_level_to_its_bad_rows(rng):
    effects = [5, 25, 12.5, 0, -7.5, 1]
    level = rng.choice(6, 2000, p=[0.8] + [0.04] * 5)
    X = np.column_stack([np.eye(6)[level, 1:], rng.standard_normal(2000)])
    y = X @ effects + rng.standard_normal(2000)
    y[:100] = np.roll(y[:100], 1)
    assert np.abs(fit(X, y).coef - effects).max() < 1
