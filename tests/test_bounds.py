"""Kernels index without checks, so one process runs awkward shapes with the checks turned on."""

import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import naive
import numba
import numpy as np
import pytest
from scipy import sparse

import fastfilter as ff
from fastfilter.algorithms import auto
from fastfilter.algorithms.wide import NARROW
from fastfilter.data.sampling import sample_size
from fastfilter.datasets import ATTACKS, make_regression
from fastfilter.filter.readings import READ_ROWS
from fastfilter.kernels.columns import TILE_ROWS
from fastfilter.kernels.moments import BLAS_COLUMNS
from fastfilter.kernels.starts import PROBES, TRIALS
from fastfilter.kernels.units import pick_pilot
from fastfilter.kernels.whiten import LEAST_ROWS


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_no_index_is_out_of_bounds(tmp_path):
    # numba's cache does not record the flag, so these kernels need a folder of their own.
    settings = {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": str(Path(ff.__file__).parents[1]),
    }
    run = subprocess.run(
        [sys.executable, __file__], env=os.environ | settings, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.strip() == "in bounds"


def checks_are_on():
    drawn = naive.batch((np.zeros((2, 1)), np.zeros(2)))
    with pytest.raises(IndexError):
        pick_pilot(drawn._replace(sizes=np.array([3])), np.empty((1, 2, 3)))


def fit(problem, **keywords):
    result = ff.fit(problem.X, problem.y, **keywords)
    assert np.isfinite(result.coef).all(), (problem, keywords)
    return result


def run_default():
    for n in (1, 2, 3):
        for d in (1, 2):
            for keywords in ({}, {"alpha": 1.0}, {"fit_intercept": False}, {"eps": 0}):
                fit(make_regression(n, d), **keywords)
    for edge in (16, TRIALS, PROBES, LEAST_ROWS, TILE_ROWS, READ_ROWS, sample_size(3)):
        for n in (edge - 1, edge, edge + 1):
            for d in (1, 3):
                for covariates in ("gaussian", "skewed"):
                    fit(make_regression(n, d, eps=0.2, covariates=covariates))
    for attack in ATTACKS:
        for covariates in ("gaussian", "skewed", "factors"):
            fit(make_regression(601, 7, eps=0.3, attack=attack, covariates=covariates))
        fit(make_regression(77, 2, eps=0.45, attack=attack, noise="student"))
    for d in (BLAS_COLUMNS - 1, BLAS_COLUMNS):
        fit(make_regression(1001, d, eps=0.1))
        fit(make_regression(1101, d, eps=0.1, covariates="skewed"))
    for d in (40, NARROW + 1):
        fit(make_regression(31, d, eps=0.1), alpha=1.0)
    problem, labels = make_regression(301, 3, eps=0.1), np.arange(301) % 7
    for keywords in (
        {"weight_kind": "counts"},
        {"cluster": [labels, labels[::-1] // 2]},
        {"lags": 2},
    ):
        assert fit(problem, sample_weight=np.arange(301) % 3, **keywords).stderr.all()
        assert ff.fit_groups(problem.X, problem.y, np.arange(301) // 101, **keywords).stderr.all()


def adopt_every_reading(tables, settings):
    """Whichever of them the judge would choose."""
    search = auto.Search(naive.batch(*tables), settings)
    search.decide()
    if study := search.study:
        for k in range(study.readings.counts.max()):
            study.verdicts["winner"] = np.minimum(k, study.readings.counts - 1)
            assert np.isfinite(search.settle(search.sample.copy()).model.beta).all()
    return search.studied


def run_judge():
    tables = []
    for n in (1, 2, 3, 5, 6, 7, 40, READ_ROWS, READ_ROWS + 1):
        tables += naive.awkward_tables(n).values()
    for eps, fit_intercept, alpha in ((None, True, 0.0), (None, False, 0.0), (0.05, True, 1.0)):
        settings = auto.Settings(eps, fit_intercept, alpha)
        for table in tables:
            adopt_every_reading([table], settings)
        studied = adopt_every_reading(tables, settings)
        assert studied.mean() > 0.9 and studied[-1]


def run_groups():
    sizes = [1, 2, 3, 4, 5, 17, 19, TILE_ROWS - 1, TILE_ROWS + 1, READ_ROWS + 1]
    problem = make_regression(sum(sizes), 2, eps=0.2)
    for alpha in (0.0, 1.0):
        result = ff.fit_groups(problem.X, problem.y, np.repeat(sizes, sizes), alpha=alpha)
        assert "failed" not in result.status


def run_sparse():
    rng = np.random.default_rng(0)
    for n in (sample_size(9) + 1, 11 * TILE_ROWS):
        X = rng.lognormal(size=(n, 9)) * (rng.random((n, 9)) < [1, *[0.05] * 8])
        result = ff.fit(sparse.csr_array(X), X.sum(1) + rng.standard_t(2, n))
        assert len(result.outliers())


def run_paper():
    for n, d in ((1, 1), (2, 1), (3, 2), (13, 1), (TILE_ROWS + 1, 3), (2001, 5)):
        problem = make_regression(n, d, eps=0.1, leverage=6.0)
        known = problem.covariance
        for method, covariance in (("yx", known), ("residual", known), ("residual", None)):
            fit(problem, method=method, covariance=covariance)
        for covariance in (known, None):
            assert np.isfinite(ff.robust_mean(problem.X, covariance=covariance).mean).all()
        assert np.isfinite(ff.robust_covariance(problem.X).covariance).all()


def direct_calls_have_one_signature():
    """With checks on, they go through numba's dispatch, which notes each."""
    source = "".join(path.read_text() for path in Path(ff.__file__).parent.rglob("*.py"))
    modules = [each for name, each in sys.modules.items() if name.startswith("fastfilter.kernels.")]
    named = (item for module in modules for item in vars(module).items())
    kernels = {name: each for name, each in named if numba.extending.is_jitted(each)}
    for name in set(re.findall(r"(\w+)\.direct\(", source)) - {"dispatcher"}:
        expected = 2 if name == "sweep" else 1  # sparse rows are not passed directly
        assert len(kernels[name].signatures) == expected, (name, kernels[name].signatures)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # tiny tables are meant to draw these
    checks_are_on()
    run_default()
    run_judge()
    run_groups()
    run_sparse()
    run_paper()
    direct_calls_have_one_signature()
    print("in bounds")
