"""The local SVM on Dask, in parts that are made small for these tests."""

import os
from functools import partial

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
from apg_rs import SVC, LocalSVC, LocalSVR, load, save
from apg_rs._local_svm.training import LeafTrainer
from clusters import eventually, is_idle, using, whenever
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from support import chessboard, noisy

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")
X, Y = chessboard(24_000, squares=8, classes=3)
TEST = chessboard(20_000, squares=8, classes=3, seed=1)
NARROW = {"C": 30, "gamma": 4}
local = partial(LocalSVC, granule_size=500, random_state=0, **NARROW)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr("apg_rs._rows.dask.shuffle._MIN_PART_ROWS", 4000)


@pytest.fixture
def client(cluster):
    with using(cluster):
        yield cluster
        eventually(partial(is_idle, cluster))


def chunked(values, sizes=3000):
    return da.from_array(values, (sizes, *values.shape[1:]))


def test_the_model_is_as_good_as_exact_and_the_same_however_it_is_run(cluster, tmp_path):
    order = np.lexsort((X[:, 0], Y))
    rows, y, weights = X[order], Y[order], np.arange(len(Y)) % 9 > 0
    expected = local(probability=True).fit(chunked(rows), y, weights)
    assert expected.score(*TEST) > SVC(**NARROW).fit(rows, y, weights).score(*TEST) - 0.003
    with using(cluster):
        uneven = chunked(rows, (0, 1, 9999, 0, 14_000))
        model = local(probability=True).fit(uneven, chunked(y), chunked(weights, 7000))
        assert_array_equal(model.apply(chunked(TEST[0])).compute(), expected.apply(TEST[0]))
    save(model, tmp_path / "model.apg")
    found = load(tmp_path / "model.apg").predict_proba(TEST[0])
    assert_array_equal(found, expected.predict_proba(TEST[0]))
    assert_allclose(found.sum(axis=0), np.bincount(TEST[1]), rtol=0.02)


def test_all_training_runs_on_the_workers_in_parts(client, monkeypatch):
    monkeypatch.setattr(LeafTrainer, "train", None)
    frame, tasks = dd.from_pandas(pd.DataFrame(X, columns=["a", "b"]).assign(y=Y), 5), set()
    with whenever(client, "_work_on", "memory", tasks.add):
        model = local(granule_size="auto").fit(frame[["a", "b"]], frame["y"])
    assert len(tasks) > 10
    assert model.granule_size_ <= 4000
    assert model.score(pd.DataFrame(TEST[0], columns=["a", "b"]), TEST[1]) > 0.97


def test_one_part_gives_the_model_of_rows_in_memory():
    model, expected = (local().fit(rows, Y[:3500]) for rows in (chunked(X[:3500], 999), X[:3500]))
    assert_array_equal(model.decision_function(X), expected.decision_function(X))


def test_regression_on_sparse_chunks(client):
    y = np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1])
    rows = chunked(X).map_blocks(sp.csr_matrix)
    model = LocalSVR(gamma=4, epsilon=0.01, granule_size=500, random_state=0).fit(rows, y)
    assert sp.issparse(model.support_vectors_)
    assert np.abs(model.predict(X) - y).max() < 0.05


def test_parts_of_one_class_and_parts_without_weight():
    y, weights = X[:, 0] > 7.5, X[:, 1] > 3
    model = local(granule_size="auto", probability=True).fit(chunked(X), y, weights)
    assert model.score(X, y, weights) > 0.995
    assert np.isfinite(model.predict_proba(X)).all()


def test_max_time_is_shared_among_the_parts(client):
    rows, y = noisy(40_000, 10)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = local(C=1e4, gamma=0.1, granule_size=4000, max_time=0.1).fit(chunked(rows), y)
    assert model.score(rows, y) > 0.55


@pytest.mark.sampled(1)
@posix_only
@pytest.mark.parametrize("function", ["_cut", "_work_on"])
def test_a_killed_worker_changes_nothing(client, function):
    expected = local().fit(chunked(X), Y)
    pids, done, killed = client.run(os.getpid), [], []

    def kill_at_the_third(key):
        done.append(key)
        if len(done) == 3:
            (holder,) = client.cluster.scheduler.tasks[key].who_has
            killed.append(pids[holder.address])
            psutil.Process(killed[0]).kill()

    with whenever(client, function, "memory", kill_at_the_third):
        model = local().fit(chunked(X), Y)
    eventually(lambda: len(client.nthreads()) == 2)
    assert killed[0] not in client.run(os.getpid).values()
    assert_array_equal(model.decision_function(X), expected.decision_function(X))
