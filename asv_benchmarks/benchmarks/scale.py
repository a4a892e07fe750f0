"""Many groups, many targets, ridge, sparse matrices, memory maps and Dask, small and large."""

import tempfile
from pathlib import Path

import numpy as np

import fastfilter
from fastfilter import fit

from .common import make_problem, peak_bytes, unit

# The share of rows whose y is shifted, and the shift in sigma: the usual gross outliers.
BAD_SHARE, SHIFT = 0.1, 10.0
# Rows that are drawn at a time for a file, so that writing it takes little memory.
WRITTEN_ROWS = 50_000


def noise(rng, shape):
    return rng.standard_normal(shape) + SHIFT * (rng.random(shape) < BAD_SHARE)


def make_groups(count, rows=200, d=5):
    """X, y and shuffled labels. Each group has its own slopes."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(count), rows))
    X = rng.standard_normal((len(labels), d))
    y = (X * rng.standard_normal((count, d))[labels]).sum(1) + noise(rng, len(labels))
    return X, y, labels


def make_one_hot(n, d, factors=10):
    """A CSR matrix with every level of each factor, y, and the true mean of y."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    levels = d // factors
    columns = rng.integers(levels, size=(n, factors), dtype=np.int32)
    columns += levels * np.arange(factors, dtype=np.int32)
    starts = np.arange(0, columns.size + 1, factors, dtype=np.int32)
    X = csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(n, d))
    mean = X @ rng.standard_normal(d)
    return X, mean + noise(rng, n), mean


def make_file(path, n, d):
    """A read-only memory map, y, and the true slopes."""
    rng = np.random.default_rng(0)
    coef, y = rng.standard_normal(d), noise(rng, n)
    with open(path, "wb") as file:
        for start in range(0, n, WRITTEN_ROWS):
            block = rng.standard_normal((min(WRITTEN_ROWS, n - start), d))
            y[start : start + len(block)] += block @ coef
            block.tofile(file)
    return np.memmap(path, np.float64, "r", shape=(n, d)), y, coef


def in_chunks(X, y, count):
    import dask.array as da

    rows = -(-len(y) // count)
    return da.from_array(X, (rows, -1), name=False), da.from_array(y, rows, name=False)


class _Path:
    """`setup` leaves the call in `self.call`."""

    timeout = 600

    def time_fit(self, *_):
        self.call()

    @unit("bytes")
    def track_peak_bytes(self, *_):
        self.call()  # the first call imports and compiles
        return peak_bytes(self.call)


class Groups(_Path):
    params = [100, 10_000]
    param_names = ["groups"]

    def setup(self, count):
        data = make_groups(count)
        self.call = lambda: fastfilter.fit_groups(*data)


class Targets(_Path):
    params = [["200x5", "100000x20"], [4, 32]]
    param_names = ["shape", "targets"]

    def setup(self, shape, count):
        X, rng = make_problem(shape, eps=0).X, np.random.default_rng(1)
        Y = X @ rng.standard_normal((X.shape[1], count)) + noise(rng, (len(X), count))
        self.call = lambda: fit(X, Y)


class Ridge(_Path):
    params = ["100x120", "4000x400"]
    param_names = ["shape"]

    def setup(self, shape):
        problem = make_problem(shape)
        self.call = lambda: fit(problem.X, problem.y, alpha=1.0)


class Sparse(_Path):
    params = [["5000x50", "1000000x500"], ["csr", "csc"]]
    param_names = ["shape", "format"]

    def setup(self, shape, layout):
        X, y, _ = make_one_hot(*map(int, shape.split("x")))
        X = X.asformat(layout)
        self.call = lambda: fit(X, y)


class MemoryMap(_Path):
    params = ["5000x10", "2000000x50"]
    param_names = ["shape"]

    def setup(self, shape):
        self.folder = tempfile.TemporaryDirectory()
        X, y, _ = make_file(Path(self.folder.name) / "X", *map(int, shape.split("x")))
        self.call = lambda: fit(X, y)

    def teardown(self, _):
        del self.call
        self.folder.cleanup()


class Dask(_Path):
    params = ["5000x10", "5000000x20"]
    param_names = ["shape"]

    def setup(self, shape):
        problem = make_problem(shape)
        X, y = in_chunks(problem.X, problem.y, 16)
        self.call = lambda: fit(X, y)
