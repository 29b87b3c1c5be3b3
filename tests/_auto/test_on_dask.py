"""The auto models on Dask, with so small a sample that most rows stay on the workers."""

import os

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from apg_rs import AutoKernelClassifier, AutoKernelRegressor
from apg_rs._auto import remote
from apg_rs._auto.options import Options, RemoteOptions
from apg_rs._rows.dask import shuffle
from clusters import eventually, is_idle, using, whenever
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

ROWS, SAMPLE = 9000, 600


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(RemoteOptions, "SAMPLE_ROWS_RANGE", (SAMPLE, SAMPLE))
    monkeypatch.setattr(RemoteOptions, "MAX_SMALL_SAMPLE_ROWS", SAMPLE)
    monkeypatch.setattr(RemoteOptions, "SHARED_VALUES", 2000)
    monkeypatch.setattr(Options, "FEW_ROWS", 100)
    monkeypatch.setattr(shuffle, "_MIN_PART_ROWS", 4000)


@pytest.fixture
def client(cluster):
    with using(cluster):
        yield cluster


def ripples(count, seed):
    """Too fine for the sample alone."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(0, 1, (count, 2)), columns=["east", "north"])
    table["soil"] = rng.choice(["clay", "sand"], count)
    values = np.sin(22 * table["east"]) * np.sin(22 * table["north"]) + (table["soil"] == "sand")
    return table, values.to_numpy()


(X, VALUES), (NEW, NEW_VALUES) = ripples(ROWS, 0), ripples(2000, 1)


def lazy(y, parts=4, rows=X):
    frame = dd.from_pandas(rows.assign(y=y), parts, sort=False)
    return frame.drop(columns="y"), frame["y"]


def labels(values):
    return np.array(["low", "middle", "high"])[np.digitize(values, [0.2, 0.8])]


@pytest.mark.parametrize("kind", ["skewed", "two", "three"])
def test_all_rows_count_as_in_memory_and_the_report_is_true(kind):
    target = {"skewed": lambda y: np.exp(2 * y), "two": lambda y: y > 0.5, "three": labels}[kind]
    make = AutoKernelRegressor if kind == "skewed" else AutoKernelClassifier
    model, y = make(random_state=0).fit(*lazy(target(VALUES))), target(VALUES)
    here, of_sample = (make(random_state=0).fit(X[:rows], y[:rows]) for rows in (ROWS, SAMPLE))
    error, best, worst = (
        1 - each.score(NEW, target(NEW_VALUES)) for each in (model, here, of_sample)
    )
    assert error < best + 0.2 * (worst - best)
    assert model.report_["rows"] == ROWS
    if kind != "skewed":
        assert model.report_["accuracy"] == pytest.approx(1 - error, abs=0.06)


def test_predictions_are_lazy_and_those_of_memory():
    model, rows = AutoKernelRegressor(random_state=0).fit(X[:200], VALUES[:200]), NEW[:50]
    frame = dd.from_pandas(rows[["soil", "north", "east"]], 3)
    found = [
        *model.predict(frame, return_std=True),
        model.predict_interval(frame, 0.5),
        model.explain(frame),
    ]
    expected = [
        *model.predict(rows, return_std=True),
        model.predict_interval(rows, 0.5),
        model.explain(rows),
    ]
    for answers, wanted in zip(found, expected, strict=True):
        assert isinstance(answers, da.Array)
        assert_allclose(answers.compute(), wanted)
    assert model.score(frame, NEW_VALUES[:50]) == pytest.approx(model.score(rows, NEW_VALUES[:50]))
    with pytest.raises(ValueError, match="soil"):
        model.predict(frame[["north", "east"]])


def test_rows_that_all_fit_the_sample_give_the_model_of_memory():
    rows, y = X[:300].to_numpy()[:, :2].astype(float), VALUES[:300] > 0.5
    models = (
        AutoKernelClassifier(random_state=0).fit(each, y)
        for each in (rows, da.from_array(rows, (70, 1)))
    )
    assert_array_equal(*(model.predict_proba(rows) for model in models))


def test_a_small_model_has_rare_classes_and_true_shares_however_the_rows_are_cut():
    y = np.where(np.arange(ROWS) >= ROWS - 3, "rare", np.where(X["east"] > 0.95, "few", "usual"))
    one, other = (
        AutoKernelClassifier(max_granules=16, random_state=0).fit(*lazy(y, parts))
        for parts in (2, 5)
    )
    assert one.classes_.tolist() == ["few", "rare", "usual"]
    assert one.report_["rows"] > 10 * SAMPLE
    for model in (one, other):
        assert_allclose(model.predict_proba(NEW).mean(axis=0), [0.05, 0.0, 0.95], atol=0.015)


@pytest.mark.parametrize("granules", [None, 16])
def test_a_killed_worker_changes_nothing(client, granules):
    model = AutoKernelRegressor(max_granules=granules, random_state=0)
    expected, pids, killed = model.fit(*lazy(VALUES)).predict(NEW), client.run(os.getpid), []

    def kill(key):
        if not killed:
            (holder,) = client.cluster.scheduler.tasks[key].who_has
            killed.append(pids[holder.address])
            psutil.Process(killed[0]).kill()

    with whenever(client, "_encode", "memory", kill):
        model.fit(*lazy(VALUES))
    eventually(lambda: len(client.nthreads()) == 2 and is_idle(client))
    assert killed
    assert_array_equal(model.predict(NEW), expected)


def test_too_many_rows_for_the_client_or_for_the_time(monkeypatch):
    monkeypatch.setattr(RemoteOptions, "CYCLES_PER_ROW", 1e9)
    with pytest.warns(ConvergenceWarning):
        model = AutoKernelRegressor(max_time=60, random_state=0).fit(*lazy(VALUES))
    assert model.report_["rows"] < 2 * SAMPLE
    monkeypatch.setattr(remote, "memory_limit", lambda: 100_000)
    with pytest.raises(MemoryError, match=r"all 9,000 rows.*Set `max_granules`"):
        AutoKernelRegressor().fit(*lazy(VALUES))


def test_rows_without_weight_take_no_room_in_the_sample():
    weights = 1.0 * (np.arange(ROWS) % 100 == 0)
    model = AutoKernelRegressor(random_state=0).fit(*lazy(VALUES), sample_weight=weights)
    assert model.report_["rows"] == 90
