"""The commands on a folder of Parquet files, here and on a cluster, against one file here."""

import json
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import apg_rs
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from apg_rs._auto.options import RemoteOptions
from apg_rs._rows.dask import scheduler as schedulers
from apg_rs._table_model import remote as remote_data
from clusters import eventually, is_idle
from terminal import apg, columns_of, plants, refusal

pytestmark = pytest.mark.usefixtures("in_empty_folder")

GRANULAR = ["--max-granules", 40, "--gamma", 0.25]


@pytest.fixture
def remote(cluster):
    yield ["--scheduler", cluster.scheduler.address]
    eventually(partial(is_idle, cluster))


@pytest.fixture(params=["here", "cluster"])
def where(request):
    return request.getfixturevalue("remote") if request.param == "cluster" else []


def table(rows=600):
    """Sorted by class, with gaps in a column and in the targets."""
    frame = pd.DataFrame(plants(rows)).astype({"height": float, "leaf width": float, "crop": float})
    frame = frame.sort_values("kind", ignore_index=True)
    frame.loc[::50, "height"] = frame.loc[7, "crop"] = frame.loc[7, "kind"] = None
    return frame


def store(frame, files=12):
    """As `all.parquet`, and in `parts`, where one file is empty and one has its columns turned."""
    frame.to_parquet("all.parquet")
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    edges = np.linspace(0, len(frame), files).astype(int)
    parts = [frame[start:end] for start, end in zip([0, *edges], edges, strict=False)]
    parts[2] = parts[2][frame.columns[::-1]]
    for number, part in enumerate(parts):
        part.to_parquet(f"parts/part.{number}.parquet", index=False)


def fit(data, *flags, target="kind", out="model.apg"):
    other = "crop" if target == "kind" else "kind"
    arguments = data, "-t", target, "--ignore", other, "-o", out, "--json", *GRANULAR, *flags
    return json.loads(apg("fit", *arguments).stdout)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("target", ["kind", "crop"])
def test_a_folder_gives_the_model_of_one_file(where, target):
    store(frame := table())
    found = fit("parts", *where, "--plot", "fit.png", target=target)
    expected = fit("all.parquet", target=target, out="one.apg")
    assert found["notices"] == expected["notices"] != []
    model, one = apg_rs.load("model.apg"), apg_rs.load("one.apg")
    assert (model._columns, model._target) == (one._columns, one._target)
    assert model.report_["rows"] == len(frame) - 1
    if target == "kind":
        np.testing.assert_allclose(model.predict_proba(frame), one.predict_proba(frame), atol=0.01)
    else:
        np.testing.assert_allclose(model.predict(frame), one.predict(frame), atol=1)
    # Each file rounds its share down.
    assert 105 < model.report_["held_out"]["rows"] <= 120
    assert model.report_["held_out"]["accuracy" if target == "kind" else "r2"] > 0.75
    assert Path("fit.png").stat().st_size


def test_a_folder_gives_the_predictions_of_one_file_in_order(where):
    table(200).query("soil != 'clay'").to_parquet("old.parquet", index=False)
    fit("old.parquet")
    store(table())
    flags = "--probabilities", "--keep", "crop", "--json"
    found = apg("predict", "model.apg", "parts", *flags, *where)
    expected = apg("predict", "model.apg", "all.parquet", *flags)
    assert "clay" in expected.stderr
    assert found.stderr == expected.stderr
    for name, cells in columns_of(expected.stdout).items():
        if name.startswith("probability"):
            own = np.array(columns_of(found.stdout)[name], float)
            np.testing.assert_allclose(own, np.array(cells, float), atol=1e-5)
        else:
            assert columns_of(found.stdout)[name] == cells


def test_a_class_outside_the_sample_is_learnt(remote, monkeypatch):
    monkeypatch.setattr(remote_data, "_SAMPLE_CELLS", 0)
    monkeypatch.setattr(remote_data, "_MIN_SAMPLE_ROWS", 100)
    frame = table()
    frame.loc[[100, 200, 300, 400], "kind"] = list("wxyz")
    store(frame)
    notices = fit("parts", *remote)["notices"]
    assert "of the 600 rows" in notices[0]
    assert apg_rs.load("model.apg").classes_.tolist() == ["fern", "moss", "reed", *"wxyz"]


@pytest.mark.parametrize(("target", "out"), [("kind", "model.apg"), ("crop", "model.onnx")])
def test_a_cluster_makes_the_auto_model_too(remote, monkeypatch, target, out):
    monkeypatch.setattr(RemoteOptions, "SAMPLE_ROWS_RANGE", (200, 200))
    monkeypatch.setattr(RemoteOptions, "MAX_SMALL_SAMPLE_ROWS", 200)
    store(table())
    other = "crop" if target == "kind" else "kind"
    flags = "-t", target, "--ignore", other, "-o", out, "--json", "--plot", "fit.png"
    found = json.loads(apg("fit", "parts", *flags, *remote).stdout)
    assert found["model"]["class"].startswith("AutoKernel")
    assert found["rows"] == 599
    assert "Left out 1 row without a target." in found["notices"]
    assert found["held_out"]["accuracy" if target == "kind" else "r2"] > 0.7
    if out == "model.apg":
        assert apg_rs.load(out).estimator_.report_["rows"] == 599


def test_the_index_that_dask_writes_is_left_out():
    frame = dd.from_pandas(table(), 3).reset_index(drop=True)
    frame.to_parquet("parts", write_index=True)
    assert "data frame's index" in fit("parts")["notices"][0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "5.parquet': The Parquet file is"),
        (lambda file: table(9).drop(columns="soil").to_parquet(file), "5.parquet': There is no"),
    ],
)
def test_a_bad_file_is_one_line(where, spoil, cause):
    store(table())
    fit("all.parquet")
    spoil(Path("parts/part.5.parquet"))
    assert cause in refusal("fit", "parts", "-t", "kind", "-o", "new", *where)
    assert cause in refusal("predict", "model.apg", "parts", "-o", "new", *where)
    assert not Path("new").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("all.csv", "needs a Parquet file"),
        ("nowhere", "No such file"),
        ("all.parquet --model exact", "only the auto model, the granular"),
        ("all.parquet --kernel poly", "only the auto model, the granular"),
        ("none.parquet", "no rows"),
        ("all.parquet --scheduler 127.0.0.1:port", "address is like"),
    ],
)
def test_what_a_cluster_cannot_do(remote, arguments, cause):
    table().to_csv("all.csv")
    table().to_parquet("all.parquet")
    table()[:0].to_parquet("none.parquet")
    remote = [] if "--scheduler" in arguments else remote
    assert cause in refusal("fit", *remote, *arguments.split(), "-t", "kind", "-o", "new")


@pytest.mark.parametrize("listens", [False, True])
def test_a_scheduler_that_does_not_answer(listens, monkeypatch):
    monkeypatch.setattr(schedulers, "ANSWER_SECONDS", 0.5)
    table().to_parquet("all.parquet")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        error = refusal("fit", "all.parquet", "-t", "kind", "-o", "new", "--scheduler", address)
    assert f"{address} did not answer within 0.5 seconds" in error


def test_without_dask_a_folder_works_and_the_error_says_what_to_install(remote):
    store(table())
    script = "import sys; sys.modules.update(dask=None); from apg_rs._cli import app; app()"
    command = [sys.executable, "-c", script, "fit", "parts", "-t", "kind", "-o", "model.apg"]
    subprocess.run(command, check=True, capture_output=True)
    failure = subprocess.run([*command, *remote], capture_output=True, text=True)
    assert "pip install 'apg_rs[dask]'" in failure.stderr


def test_a_local_model_is_fitted_on_the_cluster(remote):
    store(table())
    arguments = "-t", "kind", "--ignore", "crop", "-o", "model.apg", "--granule-size", 99, "--json"
    report = json.loads(apg("fit", "parts", *arguments, *remote).stdout)
    assert report["model"]["granules"] > 5
    assert report["held_out"]["accuracy"] > 0.8


def test_weights_on_a_cluster_give_the_model_of_one_file(remote):
    frame = table()
    store(frame.assign(weight=np.where(frame["kind"] == "moss", 10, 0.2)))
    fit("parts", "--weights", "weight", *remote)
    fit("all.parquet", "--weights", "weight", out="one.apg")
    fit("all.parquet", "--ignore", "weight", out="plain.apg")
    found, one, plain = (apg_rs.load(f"{n}.apg").predict(frame) for n in ("model", "one", "plain"))
    assert np.mean(found == one) > 0.98 > 0.9 > np.mean(found == plain)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("column", ["patient_id", "day"])
def test_a_cluster_holds_out_whole_groups_or_the_latest_rows(remote, column):
    """Coin flips, each on six like rows."""
    rng, own = np.random.default_rng(0), np.random.default_rng(1).permutation(2400) // 6
    X = rng.normal(size=(400, 3))[own] + rng.normal(0, 0.01, (2400, 3))
    cells = own if column == "patient_id" else pd.Timestamp("2020") + pd.to_timedelta(own, "D")
    frame = pd.DataFrame(X, columns=list("abc"))
    store(frame.assign(kind=rng.integers(2, size=400)[own], **{column: cells}))
    arguments = "fit", "parts", "-t", "kind", "-o", "model.apg", "--gamma", 9, "-C", 9, *remote
    arguments += "--model", "local", "--json"
    flattered = json.loads(apg(*arguments, "--split-by", "none", "--time", "none").stdout)
    report = json.loads(apg(*arguments).stdout)
    assert column in report["split"]
    assert report["held_out"]["accuracy"] < 0.65 < 0.9 < flattered["held_out"]["accuracy"]
    new = frame.assign(a=rng.normal(size=2400), **{column: cells})
    assert abs(apg_rs.load("model.apg").predict_proba(new) - 0.5).mean() < 0.1
