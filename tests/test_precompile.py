"""`precompile` reaches every kernel."""

import subprocess
import sys

import numba
import pytest

SCRIPT = """
import importlib, pkgutil
import numba, numpy as np
import fastfilter, fastfilter.kernels as package

fastfilter.precompile()
kernels = [
    each
    for module in pkgutil.iter_modules(package.__path__, "fastfilter.kernels.")
    for each in vars(importlib.import_module(module.name)).values()
    if numba.extending.is_jitted(each) and each.targetoptions.get("inline") != "always"
]
before = [len(each.signatures) for each in kernels]
assert len(kernels) > 20 and all(before), [k for k in kernels if not k.signatures]
X = np.random.default_rng(0).lognormal(size=(40_000, 30))
for held in X, X[:50, ::9], np.asfortranarray(X), X.astype(np.float32):
    fastfilter.fit(held, held.sum(1) + X[: len(held), 1] ** 2).summary()
assert before == [len(each.signatures) for each in kernels]
"""


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_later_fits_compile_nothing():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
