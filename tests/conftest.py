"""Settings of the property tests, and of a run with the kernels uncompiled."""

import os

import numba
import pytest
from hypothesis import HealthCheck, settings

from fastfilter.filter.model import Model

# Uncompiled, kernels take about a second for so many cells, or for a sixth as many fits.
UNCOMPILED_CELLS, CELLS_OF_A_FIT = 3000, 500

# No deadlines: the first example of a run pays for compilation.
settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=1000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=numba.config.DISABLE_JIT)
def only_small_inputs(monkeypatch):
    """With NUMBA_DISABLE_JIT=1, skip a test once it has asked for too much."""
    start, spent = Model.__init__, []

    def counted(model, drawn, *others):
        spent.append(drawn.sizes.sum() * drawn.X.shape[2] + CELLS_OF_A_FIT)
        if sum(spent) > UNCOMPILED_CELLS:
            pytest.skip("too large to run uncompiled")
        start(model, drawn, *others)

    monkeypatch.setattr(Model, "__init__", counted)
