"""Sparse matrices and memory maps: the dense result, in few passes and little memory."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastfilter import fit, fit_groups
from fastfilter.data import memory
from fastfilter.data.memory import MemoryRows
from fastfilter.datasets import ATTACKS, make_regression

MOST_PASSES = 12


def assert_same(result, exact):
    assert_allclose(result.coef, exact.coef, rtol=1e-9, atol=1e-12)
    assert_array_equal(result.inliers, exact.inliers)
    assert result.aliased == exact.aliased


def one_hot(n, levels):
    rng = np.random.default_rng(0)
    cells = np.ones(n), (np.arange(n), rng.integers(levels, size=n))
    X = sparse.csr_array(cells, shape=(n, levels))
    y = X @ rng.standard_normal(levels) + rng.standard_normal(n) + 10 * (rng.random(n) < 0.1)
    return X, y


def peak_bytes(X, y):
    """On one thread, so that the number of blocks in memory does not depend on the machine."""
    fit(X[:3000], y[:3000])  # compiling allocates too
    with mock.patch.object(memory, "parallel_map", map):
        tracemalloc.start()
        try:
            fit(X, y)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    "layout", [sparse.csr_array, sparse.csc_array, sparse.csr_matrix, sparse.coo_array]
)
@pytest.mark.parametrize("n", [500, 30_000])
def test_sparse_gives_the_dense_result(layout, n):
    X, y = one_hot(n, 20)
    assert_same(fit(layout(X.astype(np.int8)), y), fit(X.toarray(), y))


def test_a_sparse_matrix_is_never_made_dense():
    X, y = one_hot(200_000, 80)
    assert peak_bytes(X.tocsc(), y) < 0.3 * 8 * X.shape[0] * X.shape[1]


def test_a_bad_sparse_cell_is_named():
    X, y = one_hot(30_000, 20)
    X.data[20_001] = np.nan
    with pytest.raises(ValueError, match=f"row 20001, column {X.indices[20_001]}"):
        fit(X.tocsc(), y)


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float32, "F")])
def test_a_memory_map_is_read_a_block_at_a_time(tmp_path, dtype, order):
    problem = make_regression(300_000, 40, eps=0.1)
    X = problem.X.astype(dtype, order)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_same(fit(mapped, problem.y), fit(X, problem.y))
    assert peak_bytes(mapped, problem.y) < 8 * (2 * memory.BLOCK_CELLS + 5 * len(X))


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize("tails", ["gaussian", "skewed"])
def test_passes_are_few(attack, tails):
    problem = make_regression(60_000, 8, eps=0.2, attack=attack, noise=tails, covariates=tails)
    X = np.column_stack([problem.X, problem.X[:, 0]])  # an aliased column costs more passes
    with mock.patch.object(
        MemoryRows, "sweep", autospec=True, side_effect=MemoryRows.sweep
    ) as sweep:
        fit(X, problem.y)
    assert 0 < sweep.call_count <= MOST_PASSES


def test_progress_shows_passes_and_groups_only_when_asked(capsys):
    problem = make_regression(200_000, 5)
    labels = np.arange(200_000) % 7
    fit(problem.X, problem.y)
    assert capsys.readouterr().err == ""
    fit(problem.X, problem.y, progress=True)
    assert "pass 2: 100%" in capsys.readouterr().err
    fit_groups(problem.X, problem.y, labels, progress=True)
    shown = capsys.readouterr().err
    assert "7/7" in shown
    assert "pass" not in shown
