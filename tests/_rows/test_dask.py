"""Dask input, against the same rows in memory."""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse as sp
from apg_rs import APGSVC, APGSVR, SVC, SVR, NuSVC, NuSVR, OneClassSVM, paper
from apg_rs._granular.options import Options
from apg_rs._rows.dask import scheduler as schedulers
from clusters import eventually, is_idle, local_cluster, relay_to, using, whenever
from dask.callbacks import Callback
from distributed import Client
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from support import alarm, curved, noisy, posix_only

ROWS = 6000
UNEVEN = (0, 1, 2500, 0, 499, 3000, 0)
# The last bit of gamma="scale" depends on the chunks, and can lead a solver along another path.
classifier = partial(APGSVC, gamma=0.25, max_granules=60, random_state=0)
regressor = partial(APGSVR, gamma=0.25, max_granules=60, random_state=0)


@pytest.fixture
def client(cluster):
    with using(cluster):
        yield cluster


@pytest.fixture(params=["cluster", "local"])
def anywhere(request):
    if request.param == "cluster":
        request.getfixturevalue("client")


def chunked(values, sizes=UNEVEN):
    return da.from_array(values, (sizes, *values.shape[1:]))


def assert_alike(model, expected):
    """Only the order of the sums differs."""
    assert [entry["granules"] for entry in model.history_] == [
        entry["granules"] for entry in expected.history_
    ]
    assert model.history_[-1]["rows"] == expected.history_[-1]["rows"]
    np.testing.assert_allclose(model.centers_, expected.centers_, atol=1e-6)
    rows = np.asarray(expected.centers_)
    values = (
        rbf_kernel(rows, each.centers_, each._model.kernel.gamma) @ each.dual_coef_.T
        + each.intercept_
        for each in (model, expected)
    )
    np.testing.assert_allclose(*values, atol=2e-3)


@pytest.mark.sampled(1)
def test_uneven_and_empty_chunks_sorted_by_class(anywhere):
    X, target = curved(ROWS)
    X, target = X[np.argsort(target)], np.sort(target)
    y = np.array(["low", "mid", "high"])[np.digitize(target, [-1, 0.2])]
    weights = np.random.default_rng(0).integers(3, size=ROWS) * (np.arange(ROWS) > 0)
    make = partial(classifier, class_weight="balanced")
    model, expected = make().fit(*map(chunked, (X, y, weights))), make().fit(X, y, weights)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    assert_alike(model, expected)
    np.testing.assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=2e-3)


@pytest.mark.sampled(1)
def test_regression_on_more_chunks_than_one_task_adds_up(anywhere):
    X, y = curved(ROWS)
    model = regressor().fit(da.from_array(X, (300, 3)), da.from_array(y, 300))
    assert_alike(model, regressor().fit(X, y))


@pytest.mark.parametrize("form", ["array", "series", "numpy", "list", "unknown"])
def test_targets_that_are_chunked_differently_are_aligned(client, form):
    X, y = noisy(ROWS)
    other = {
        "array": lambda: chunked(y, (7, 0, 2494, 3499)),
        "series": lambda: dd.from_pandas(pd.Series(y), 7),
        "numpy": lambda: y,
        "list": y.tolist,
        "unknown": lambda: dd.from_pandas(pd.Series(y), 7).values,
    }[form]()
    assert_alike(classifier().fit(chunked(X), other), classifier().fit(X, y))


@pytest.mark.sampled(1)
def test_a_filtered_frame_from_parquet(anywhere, tmp_path):
    X, target = curved(ROWS)
    table = pd.DataFrame(X, columns=list("abcd")).assign(y=np.where(target > 0, "yes", "no"))
    table = table.sort_values("a", ignore_index=True)
    dd.from_pandas(table, 8).to_parquet(tmp_path)
    frame, table = dd.read_parquet(tmp_path).query("a > -0.9"), table.query("a > -0.9")
    columns = list("abcd")
    model = classifier().fit(frame[columns], frame["y"])
    assert model.feature_names_in_.tolist() == columns
    assert_alike(model, classifier().fit(table[columns], table["y"]))

    expected = model.predict(table[columns])
    np.testing.assert_array_equal(model.predict(frame[columns]).compute(), expected)
    assert model.score(frame[columns], frame["y"]) == np.mean(expected == table["y"])
    labels = da.from_array(table["y"].to_numpy(str), 999)
    assert model.score(table[columns], labels[labels != ""]) == np.mean(expected == table["y"])
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("bacd")])


@pytest.mark.parametrize("form", ["sparse", "float32", "integers", "linear"])
def test_other_kinds_of_chunk(client, form):
    X, y = noisy(ROWS, 5)
    X = {"sparse": X * (X > 0), "float32": X.astype("f4"), "integers": (9 * X).astype(int)}.get(
        form, X
    )
    lazy, make = chunked(X), partial(classifier, kernel="linear" if form == "linear" else "rbf")
    if form == "sparse":
        X, lazy = sp.csr_matrix(X), lazy.map_blocks(sp.csr_matrix)
    values = make().fit(lazy, y).decision_function(lazy).compute()
    np.testing.assert_allclose(values, make().fit(X, y).decision_function(X), atol=0.01)


def test_gamma_comes_from_all_chunks():
    def gamma(X):
        return classifier(gamma="scale").fit(chunked(X), np.arange(ROWS) % 2)._model.kernel.gamma

    X = 1e6 + np.sort(noisy(ROWS)[0], axis=0)
    assert gamma(X) == pytest.approx(1 / (2 * X.var()), rel=1e-8)
    assert gamma(np.full((ROWS, 3), 0.1)) == 1


def test_the_solver_is_the_granular_one():
    X, y = noisy(500)
    assert APGSVC().fit(X, y).history_[-1]["stage"] == "exact"
    assert APGSVC().fit(da.from_array(X, 200), y).history_[-1]["stage"] == "all rows"
    with pytest.raises(ValueError, match="Dask input needs the granular solver"):
        APGSVC(solver="exact").fit(da.from_array(X, 200), y)


def test_a_learned_kernel_is_the_one_learned_in_memory(anywhere):
    X, y = noisy(ROWS)
    here, there = (classifier(gamma="learn").fit(rows, y) for rows in (X, chunked(X)))
    np.testing.assert_array_equal(here.centers_, there.centers_)
    np.testing.assert_array_equal(there.predict(chunked(X)).compute(), here.predict(X))


def test_every_scheduler_gives_the_same_bits(cluster):
    X, y = noisy(ROWS)
    lazy = da.from_array(X, (250, 2))
    with dask.config.set(scheduler="sync"):
        alone = classifier(n_jobs=1).fit(lazy, y)
    with using(cluster):
        np.testing.assert_array_equal(classifier().fit(lazy, y).dual_coef_, alone.dual_coef_)


def test_what_reaches_the_client_does_not_grow_with_the_rows(client, monkeypatch):
    def received(rows):
        sizes, gather = [], client.gather
        X = da.random.default_rng(0).normal(size=(rows, 4), chunks=(rows // 4, 4))

        def counting(futures):
            values = gather(futures)
            sizes.append(len(pickle.dumps(values)))
            return values

        with monkeypatch.context() as patch:
            patch.setattr(client, "gather", counting)
            classifier().fit(X, X[:, 0] > 0)
        return sorted(sizes)

    # The samples do grow, up to sizes that would make this test slow.
    monkeypatch.setattr(Options, "MIN_ROUND_ROWS_RANGE", (32_768, 32_768))
    monkeypatch.setattr(Options, "MAX_DESCENT_ROWS", 32_768)
    few, many = received(100_000), received(1_000_000)
    # The largest is the sample, and the smallest but one a gradient.
    assert many[-1] < 1.1 * few[-1] < 2_000_000
    assert sum(many) < 3 * few[-1]


def broken(values, value):
    values = values.astype(float)
    values[2600] = value
    return values


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X, y: (broken(X, np.nan), y),
        lambda X, y: (broken(X, np.inf), y),
        lambda X, y: (X, broken(y, np.nan)),
        lambda X, y: (X, broken(y, 0.5)),
        lambda X, y: (X, y[1:]),
        lambda X, y: (X, y | True),
        lambda X, y: (X, None),
        lambda X, y: (X[:0], y[:0]),
        lambda X, y: (X * 1e200, y),
        lambda X, y: (X, y, broken(y, np.nan)),
        lambda X, y: (X, y, 0 * y),
        lambda X, y: (X, y, 1 * y),
        lambda X, y: (X, y, y[1:]),
    ],
)
def test_bad_input_is_the_same_error_as_in_memory(client, spoil):
    arguments = spoil(*noisy(ROWS))
    with pytest.raises(ValueError, match=r"\w") as expected:
        classifier(gamma="scale").fit(*arguments)
    with pytest.raises(ValueError, match=r"\w") as found:
        classifier(gamma="scale").fit(
            *(None if each is None else da.from_array(each, 999) for each in arguments)
        )
    assert str(found.value) == str(expected.value)
    eventually(partial(is_idle, client))


def test_max_time_leaves_the_first_model(anywhere):
    X = da.random.default_rng(0).normal(size=(2000, 2), chunks=(100, 2))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = classifier(max_time=1e-3).fit(X, X[:, 0] > 0)
    assert model.predict([[-2, 0], [2, 0]]).tolist() == [False, True]


@posix_only
def test_a_killed_worker_changes_nothing(client):
    X, y = noisy(ROWS)
    lazy = da.from_array(X, (500, 2))
    expected = classifier().fit(lazy, y)
    pids, done, killed = client.run(os.getpid), [], []

    def kill_in_the_second_pass(key):
        done.append(key)
        if len(done) == lazy.numblocks[0] + 3:
            (holder,) = client.cluster.scheduler.tasks[key].who_has
            killed.append(pids[holder.address])
            psutil.Process(killed[0]).kill()

    with whenever(client, "_gradient", "memory", kill_in_the_second_pass):
        model = classifier().fit(lazy, y)
    eventually(lambda: len(client.nthreads()) == 2)
    assert killed[0] not in client.run(os.getpid).values()
    np.testing.assert_array_equal(model.dual_coef_, expected.dual_coef_)


@posix_only
def test_ctrl_c_cancels_the_work_on_the_cluster(client):
    X = da.random.default_rng(0).normal(size=(400_000, 4), chunks=(20_000, 4))
    model, interrupted, finished = classifier(), [], []

    def interrupt(key):
        finished.append(key)
        if not interrupted:
            interrupted.append(key)
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with whenever(client, "_gradient", "processing", interrupt):
            with pytest.raises(KeyboardInterrupt) as held:
                model.fit(X, X[:, 0] > 0)
            # The traceback is still held, as it is in a notebook.
            eventually(partial(is_idle, client))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert held.traceback
    assert len(finished) <= X.numblocks[0]
    assert model.fit(X[:999], X[:999, 0] > 0).predict([[2, 0, 0, 0]])


def test_a_cancelled_task_stops_in_the_core(client):
    def endless():
        from apg_rs._base.kernels import Rbf
        from apg_rs._numerics.expansion import KernelModel
        from apg_rs._rows.worker import task_job

        # Left alone, this takes over ten minutes.
        X = np.random.default_rng(0).normal(size=(2_000_000, 2))
        model = KernelModel(Rbf(0.01), X, np.ones((1, len(X))), np.zeros(1))
        return model.evaluate(X, task_job(None))

    future = client.submit(endless)
    eventually(lambda: any(client.run(lambda dask_worker: len(dask_worker.active_keys)).values()))
    future.release()
    eventually(partial(is_idle, client))


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_scheduler_that_does_not_answer(cluster, when, monkeypatch):
    monkeypatch.setattr(schedulers, "ANSWER_SECONDS", 1)
    X, y = noisy(100)
    with (
        relay_to(cluster) as (address, is_open),
        Client(address, set_as_default=False) as client,
        using(client),
        dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
        whenever(cluster, "_gradient", "processing", lambda _: is_open.clear()),
    ):
        if when == "before":
            is_open.clear()
        try:
            with pytest.raises(ConnectionError, match=f"{address} did not answer"):
                classifier().fit(da.from_array(X), y)
        finally:
            is_open.set()


def test_a_chunk_that_times_out_is_not_taken_for_max_time():
    def read(rows):
        if next(reads) == 4:
            raise TimeoutError("the store is slow")
        return rows

    (X, y), reads = noisy(ROWS), itertools.count()
    with pytest.raises(TimeoutError, match="the store is slow"):
        classifier().fit(da.from_array(X).map_blocks(read, meta=X[:0]), y)


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")
def test_a_worker_runs_as_many_threads_in_the_core_as_it_has():
    def core_threads():
        from pathlib import Path

        names = (path.read_text() for path in Path("/proc/self/task").glob("*/comm"))
        return sum(name.startswith("apg_rs") for name in names)

    X, y = noisy(ROWS)
    with local_cluster(1, threads=3) as client, using(client):
        lazy = da.from_array(X, (500, 2))
        classifier(n_jobs=8).fit(lazy, y).predict(lazy).compute()
        assert list(client.run(core_threads).values()) == [3]


METHODS = ["predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples"]


@pytest.mark.parametrize(
    ("make", "classes"),
    [
        (partial(SVC, probability=True), 3),
        (partial(SVC, decision_function_shape="ovo"), 4),
        (partial(SVC, kernel=rbf_kernel), 2),
        (partial(SVC, kernel="precomputed"), 2),
        (NuSVC, 2),
        (SVR, 0),
        (NuSVR, 0),
        (OneClassSVM, 0),
        (APGSVC, 2),
        (classifier, 3),
        (regressor, 0),
        (paper.APG_SVM, 2),
    ],
)
def test_predictions_are_lazy_and_as_in_memory(client, make, classes):
    X, y = curved(300)
    y = np.array(list("abcd"))[np.argsort(y).argsort() * classes // 300] if classes else y
    X = rbf_kernel(X) if make().kernel == "precomputed" else X
    model, lazy = make().fit(X, y), da.from_array(X, ((0, 100, 1, 199), X.shape[1] // 2))
    for name in filter(partial(hasattr, model), METHODS):
        result, expected = getattr(model, name)(lazy), getattr(model, name)(X)
        assert isinstance(result, da.Array)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert result.compute() == pytest.approx(expected, abs=1e-9)


def test_a_lazy_prediction_reads_nothing_and_outlives_a_new_fit():
    X, y = noisy(300)
    model, read = SVC().fit(X, y), threading.Event()
    lazy = da.from_array(X, (100, 2)).map_blocks(lambda rows: read.set() or rows, meta=X[:0])
    result, expected = model.predict(lazy), model.predict(X)
    assert not read.is_set()
    model.fit(X, ~y)
    np.testing.assert_array_equal(result.compute(), expected)


@pytest.mark.parametrize("form", ["array", "frame"])
def test_the_model_is_in_the_graph_once(form):
    X, y = noisy(2000, 20)
    X = pd.DataFrame(X).add_prefix("x") if form == "frame" else X
    model = SVC().fit(X, y)
    lazy = dd.from_pandas(X, 50) if form == "frame" else da.from_array(X, (40, 20))
    # Each task is pickled by itself, as it is on its way to a worker.
    tasks = dict(model.predict(lazy).__dask_graph__()).values()
    assert sum(len(pickle.dumps(task)) > model.support_vectors_.nbytes for task in tasks) == 1


def test_bad_rows_to_predict_on(client):
    X, y = noisy(ROWS)
    with pytest.raises(NotFittedError):
        classifier().predict(chunked(X))
    model = classifier().fit(X, y)
    with pytest.raises(ValueError, match="1 features"):
        model.predict(chunked(X[:, :1]))
    with pytest.raises(ValueError, match="1 dimensions"):
        model.predict(chunked(X[:, 0]))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(chunked(broken(X, np.nan))).compute()


def test_all_else_works_without_dask():
    script = (
        "import sys; sys.modules.update(dask=None, distributed=None); import apg_rs;"
        "model = apg_rs.APGSVC(max_granules=2).fit([[0], [1], [8], [9]], list('aabb'));"
        "print(model.predict([[7]]))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "['b']"


def quadrants(rows=4000):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    table = pd.DataFrame(X, columns=["a", "b"]).assign(y=X[:, 0] * X[:, 1] > 0)
    return table.assign(key=np.arange(rows) % 97, weight=1.0 * (np.arange(rows) % 3 > 0))


REORDERINGS = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "merge": lambda frame: frame.merge(dd.from_dict({"key": range(97)}, 8), on="key"),
    "set_index": lambda frame: frame.set_index("key"),
    "a function": lambda frame: frame.map_partitions(lambda part: part.sample(frac=1)),
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("name", REORDERINGS)
def test_rows_keep_their_labels_though_each_run_reorders_them(anywhere, name):
    table, columns = quadrants(), ["a", "b"]
    # The rows without weight have the wrong label.
    spoilt = table.assign(y=table.y == (table.weight > 0))
    with dask.config.set(num_workers=8):
        frame = REORDERINGS[name](dd.from_pandas(spoilt, 8))
        model = classifier(C=10).fit(frame[columns], frame.y, frame.weight)
        score = model.score(frame[columns], frame.y, frame.weight)
    assert model.score(table[columns], table.y) > 0.98
    assert score == pytest.approx(model.score(table[columns], table.y, table.weight))


def test_columns_of_one_array_keep_together_though_each_run_reorders_them(anywhere):
    table = quadrants()[["a", "b", "y"]].to_numpy(float)
    lazy = da.from_array(table, (500, 3)).map_blocks(
        lambda rows: np.random.default_rng().permutation(rows), meta=table[:0]
    )
    assert classifier(C=10).fit(lazy[:, :2], lazy[:, 2]).score(table[:, :2], table[:, 2]) > 0.98


def test_arrays_from_two_shuffles_are_refused(anywhere):
    frame = dd.from_pandas(quadrants(400), 4).shuffle("key")
    with pytest.raises(ValueError, match="same Dask shuffle"):
        classifier().fit(frame[["a", "b"]].values, frame.y.values)


def test_only_the_columns_in_use_are_read(tmp_path):
    dd.from_pandas(quadrants(), 2).to_parquet(tmp_path)
    frame, seen = dd.read_parquet(tmp_path), set()
    with Callback(posttask=lambda key, result, *_: seen.update(getattr(result, "columns", ()))):
        classifier().fit(frame[["a", "b"]], frame.y)
    assert {"a", "b"} <= seen <= {"a", "b", "y"}


@posix_only
def test_a_signal_handlers_timeout_is_raised_while_waiting_for_the_cluster(client):
    def slow(rows):
        time.sleep(1.5)
        return rows

    X, y = noisy(500)
    with pytest.raises(TimeoutError, match="the user's"), alarm(0.7):
        classifier().fit(da.from_array(X).map_blocks(slow, meta=X[:0]), y)
