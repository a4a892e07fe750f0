"""Fit with the installed package. ci/install.sh runs this in each new environment."""

import sys
from importlib.metadata import version
from pathlib import Path

import fastfilter
from fastfilter.datasets import make_regression

folder = Path(fastfilter.__file__).resolve().parent
assert folder.is_relative_to(Path(sys.prefix).resolve()), f"{folder} is not the installed copy"
assert (folder / "py.typed").exists()
assert fastfilter.__version__ == version("fastfilter-regression")

problem = make_regression(2000, 5, eps=0.1)
result = fastfilter.fit(problem.X, problem.y)
error = problem.error(result.coef, result.intercept)
assert error < 0.3, f"the fit is {error:.2f} sigma off"
print(f"It fits: {error:.2f} sigma from the truth")
