"""Dask input gives the fit in memory, and leaves the rows where they are."""

import os
import pickle
import signal
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastfilter import fit, load
from fastfilter.data.sampling import sample_size
from fastfilter.datasets import make_regression

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
ChunkedRows = pytest.importorskip("fastfilter.data.chunked").ChunkedRows

UNEVEN = (0, 7000, 1, 0, 2999, 2000, 0)
NAMES = ["a", "b", "c", "d"]


@pytest.fixture
def data():
    """All the bad rows are in the last chunk that has any rows."""
    problem = make_regression(sum(UNEVEN), 4, eps=0.1)
    order = np.argsort(problem.corrupted, kind="stable")
    return problem.X[order], problem.y[order]


def chunked(X, y):
    return da.from_array(X, (UNEVEN, 3)), da.from_array(y, 5000)


def assert_same(lazy, exact):
    assert isinstance(lazy.inliers, da.Array)
    assert isinstance(lazy.weights, da.Array)
    result = lazy.compute()
    for name in ("coef", "intercept", "scale", "weights"):
        assert_allclose(getattr(result, name), getattr(exact, name), rtol=1e-8, atol=1e-10)
    assert_allclose(result.conf_int(), exact.conf_int(), rtol=1e-6, atol=1e-9)
    assert_allclose(result.r_squared, exact.r_squared)
    assert_array_equal(result.inliers, exact.inliers)
    assert_array_equal(result.dropped, exact.dropped)
    assert (result.aliased, result.names) == (exact.aliased, exact.names)
    for ours, theirs in zip(result.rounds, exact.rounds, strict=True):
        assert ours.test == theirs.test
        assert_array_equal(ours.rows, theirs.rows)


@pytest.mark.parametrize(
    "options", [{}, {"eps": 0}, {"eps": 0.2, "alpha": 50.0}, {"fit_intercept": False}], ids=str
)
def test_uneven_and_empty_chunks_give_the_fit_in_memory(data, options):
    assert_same(fit(*chunked(*data), **options), fit(*data, **options))


def test_bad_rows_in_one_chunk_are_flagged(data):
    result = fit(*chunked(*data))
    assert not result.inliers[-1200:].any().compute()
    assert "flagged=12" in repr(result)


@pytest.mark.parametrize("kind", ["counts", "survey", "precision"])
def test_weights(data, kind):
    (X, y), rng = data, np.random.default_rng(0)
    weight = rng.integers(0, 4, len(y)) ** 3
    if kind == "precision":
        y = y + 30 * rng.normal(size=len(y)) / np.sqrt(weight + 0.01)
    keywords = {"weight_kind": "counts" if kind == "counts" else "relative"}
    lazy = fit(*chunked(X, y), sample_weight=da.from_array(weight, 3333), **keywords)
    assert_same(lazy, fit(X, y, sample_weight=weight, **keywords))
    assert_array_equal(pickle.loads(pickle.dumps(lazy)).stderr, lazy.stderr)


def test_aliased_columns(data):
    X, y = data
    X[:, 3] = X[:, 0] - X[:, 1]
    assert_same(fit(*chunked(X, y)), fit(X, y))


@pytest.mark.parametrize("n", [3, 300])
def test_few_rows(data, n):
    X, y = data[0][-n * 10 :: 10], data[1][-n * 10 :: 10]
    with warnings.catch_warnings(action="ignore"):
        assert_same(fit(da.from_array(X, (n // 3, 4)), y), fit(X, y))


def test_unknown_chunk_sizes_and_one_column(data):
    X, y = da.from_array(data[0][:, 0], 5000), da.from_array(data[1], 5000)
    keep = data[0][:, 0] > -1
    assert_same(fit(X[X > -1], y[X > -1]), fit(data[0][keep, 0], data[1][keep]))


def test_parquet_with_missing_rows_and_empty_partitions(data, tmp_path):
    table = pd.DataFrame(data[0], columns=NAMES).assign(price=data[1], note="text", w=2.0)
    table.loc[1000:2999, "b"] = table.loc[5, "w"] = np.nan
    dd.from_pandas(table, npartitions=12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    assert_same(
        fit(frame[NAMES], frame.price, sample_weight=frame.w, missing="drop"),
        fit(table[NAMES], table.price, sample_weight=table.w, missing="drop"),
    )
    with pytest.raises(ValueError, match="row 1000, column 'b'"):
        fit(frame[NAMES], frame.price)
    frame, table = frame.dropna(), table.dropna()
    exact = fit(table[NAMES], table.price)
    assert_same(fit(frame[NAMES], table.price.to_numpy()), exact)
    assert_same(fit(frame[NAMES].values, frame.price), fit(table[NAMES].values, table.price))
    result = fit(frame[NAMES], frame.price)
    assert_same(result, exact)
    assert_allclose(result.predict(frame).compute(), exact.predict(table))


def test_predictions_are_lazy_and_results_save(data, tmp_path):
    X, y = chunked(*data)
    result = fit(X, y)
    assert isinstance(result.predict(X), da.Array)
    assert_allclose(result.predict(X).compute(), result.predict(data[0]))
    result.save(tmp_path / "fit")
    assert_same(result, load(tmp_path / "fit"))
    assert str(load(tmp_path / "fit").summary()) == str(result.summary())


def test_bad_input_is_named_by_its_row_among_all(data):
    X, y = data
    frame = dd.from_pandas(pd.DataFrame(X, columns=NAMES).assign(y=y, note="x"), npartitions=3)
    with pytest.raises(TypeError, match="column 'note' of X has text"):
        fit(frame[["a", "note"]], frame.y)
    with pytest.raises(ValueError, match="indexes of X and y differ"):
        fit(frame[NAMES], pd.Series(y)[::-1])
    with pytest.raises(ValueError, match="3 partitions but y has 2"):
        fit(frame[NAMES], frame.y.repartition(npartitions=2))
    with pytest.raises(ValueError, match="y has 11999"):
        fit(*chunked(X, y[1:]))
    with pytest.raises(ValueError, match="one column"):
        fit(*chunked(X, X))
    with pytest.raises(ValueError, match="paper's methods"):
        fit(*chunked(X, y), method="residual")
    with pytest.raises(ValueError, match=r"negative \(-1\) at row 9000"):
        fit(*chunked(X, y), sample_weight=np.where(np.arange(len(y)) == 9000, -1, 1))
    with pytest.raises(ValueError, match="zero in all rows"):
        fit(*chunked(X, y), sample_weight=0 * y)
    with pytest.raises(ValueError, match="all 12000 rows have a missing"):
        fit(*chunked(X, y * np.nan), missing="drop")
    X[11_111, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 11111, column 2"):
        fit(*chunked(X, y))


def test_rows_that_move_between_passes_are_refused(data):
    table = da.from_array(np.column_stack(data), (4000, -1))
    table = table.map_blocks(lambda block: np.random.default_rng().permutation(block), dtype=float)
    with pytest.raises(ValueError, match="changed between two passes"):
        fit(table[:, :-1], table[:, -1])


def test_the_missing_extra_is_named(data, monkeypatch):
    X, y = chunked(*data)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(ImportError, match=r'pip install ".\[dask\]"'):
        fit(X, y)


def test_progress(data, capsys):
    fit(*chunked(*data), progress=True)
    assert "4/4" in capsys.readouterr().err


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        # Without a dashboard, the scheduler still serves HTTP, by default on a fixed port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=50,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def test_only_a_sample_and_sums_reach_the_client(client, monkeypatch, capsys):
    rng = da.random.default_rng(0)
    X = rng.standard_normal((400_000, 4), chunks=(50_000, 4))
    y = X.sum(1) + rng.standard_normal(400_000, chunks=50_000) + 9 * (X[:, 0] * 1e3 % 1 < 0.1)
    gathered, gather = [], client.gather

    def spy(*args, **options):
        gathered.append(gather(*args, **options))
        return gathered[-1]

    monkeypatch.setattr(client, "gather", spy)
    result = fit(X, y, progress=True)
    size = len(distributed.protocol.pickle.dumps(gathered))
    sample = sample_size(4) * 5 * 8
    assert sample < size < sample + 30_000  # less than a bit a row beside the sample
    assert "8/8" in capsys.readouterr().err
    assert_same(result, fit(*dask.compute(X, y)))


def test_a_worker_killed_in_mid_fit_changes_nothing(client, data, tmp_path, monkeypatch):
    table = pd.DataFrame(data[0], columns=NAMES).assign(y=data[1])
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    workers, killed, sweep = client.run(os.getpid), [], ChunkedRows.sweep

    def sweep_then_kill(source, *args, **keywords):
        total = sweep(source, *args, **keywords)
        if not killed:  # a worker that holds weights which the next pass needs
            holders = client.who_has(distributed.futures_of(source.visits))
            killed.append(workers[next(iter(holders.values()))[0]])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))
        return total

    monkeypatch.setattr(ChunkedRows, "sweep", sweep_then_kill)
    assert_same(fit(frame[NAMES], frame.y), fit(table[NAMES], table.y))
    assert killed


def test_any_result_reads_a_dask_frame_by_name(data):
    table = pd.DataFrame(data[0], columns=NAMES)
    result, frame = fit(table, data[1]), dd.from_pandas(table[NAMES[::-1]], npartitions=3)
    assert_allclose(result.predict(frame).compute(), result.fitted)
    assert_allclose(result.predict_interval(frame), result.predict_interval(table))
    with pytest.raises(ValueError, match="no column 'a'"):
        result.predict(frame[NAMES[1:]])
    backwards = dd.from_pandas(pd.Series(data[1])[::-1], npartitions=3, sort=False)
    with pytest.raises(ValueError, match="indexes of X and y"):
        fit(table, backwards)


@pytest.mark.parametrize("noise", ["gaussian", "student"])
def test_the_summary_is_that_in_memory(noise):
    problem = make_regression(200_000, 3, eps=0.1, noise=noise)
    X, y = problem.X, problem.y
    result, exact = fit(da.from_array(X, (60_000, 3)), y), fit(X, y)
    with pytest.raises(ValueError, match="pickled before"):
        pickle.loads(pickle.dumps(result)).summary()
    assert_allclose(result.stderr, exact.stderr, rtol=1e-6)
    assert result.summary() == exact.summary()
    assert str(pickle.loads(pickle.dumps(result)).summary()) == str(result.summary())
    with pytest.raises(ValueError, match="every row in memory"):
        result.residuals.sum()


def test_parquet_columns_pair_with_arrays(data, tmp_path):
    X, y = data
    weight = 1.0 + np.arange(len(y)) % 2
    table = pd.DataFrame(X, columns=NAMES).assign(y=y, w=weight)
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)  # Dask merges its partitions when few columns are read
    expected = fit(table[NAMES], table["y"], sample_weight=weight)
    assert_same(fit(stored[NAMES], stored["y"], sample_weight=weight), expected)
    lazy = fit(da.from_array(X, 5000), stored["y"], sample_weight=stored["w"])
    assert_same(lazy, fit(X, y, sample_weight=weight))
