"""With NUMBA_DISABLE_JIT=1 the kernels are plain Python, and give the same fits."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import fastfilter as ff


def answers():
    found, labels = [], np.arange(160) % 20
    for covariates in ("gaussian", "skewed"):
        problem = ff.datasets.make_regression(160, 2, eps=0.1, covariates=covariates)
        for keywords in ({"cluster": labels}, {"absorb": labels}, {"method": "residual"}):
            result = ff.fit(problem.X, problem.y, **keywords)
            found += [*result.coef, *result.stderr]
    wide = ff.datasets.make_regression(40, 24)  # which reaches LAPACK
    return [*found, *ff.fit(wide.X, wide.y, eps=0).coef, *ff.robust_covariance(problem.X).mean]


def test_the_fits_are_the_same():
    settings = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(ff.__file__).parents[1])}
    run = subprocess.run(
        [sys.executable, __file__], env=os.environ | settings, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert_allclose(np.array(run.stdout.split(), float), answers(), rtol=1e-6)


if __name__ == "__main__":
    print(*answers())
