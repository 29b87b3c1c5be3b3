"""What the commands compute, against scikit-learn's pipeline, and how they end."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import apg_rs
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics
import sklearn.neighbors
import sklearn.svm
from apg_rs._tables.read import files
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import posix_only
from terminal import (
    COMMAND,
    apg,
    columns_of,
    fit,
    plants,
    predict,
    refusal,
    text_of,
    without,
    write,
)
from workloads import DATA

pytestmark = pytest.mark.usefixtures("in_empty_folder")

NUMBERS = ["height", "leaf width"]
TRAIN, NEW = without(plants(), "crop"), plants(60, seed=1)


def frame(table):
    return pd.DataFrame(table).astype({name: float for name in (*NUMBERS, "crop") if name in table})


def pipeline(estimator, scaler=None):
    encoder = (scaler or StandardScaler(), NUMBERS), (OneHotEncoder(), ["soil"])
    return make_pipeline(make_column_transformer(*encoder), estimator)


@pytest.mark.parametrize(
    ("flags", "peer"),
    [
        ("", pipeline(sklearn.svm.SVC())),
        ("-C 20 --gamma 2", pipeline(sklearn.svm.SVC(C=20, gamma=2))),
        ("--no-scale", pipeline(sklearn.svm.SVC(), "passthrough")),
        ("--balanced -C 0.3", pipeline(sklearn.svm.SVC(C=0.3, class_weight="balanced"))),
        (
            "--kernel poly --degree 2 --coef0 1",
            pipeline(sklearn.svm.SVC(kernel="poly", degree=2, coef0=1)),
        ),
        ("--model knn --neighbors 1", pipeline(sklearn.neighbors.KNeighborsClassifier(1))),
    ],
)
def test_classes_are_those_of_scikit_learns_pipeline(flags, peer):
    fit(TRAIN, *flags.split())
    expected = peer.fit(frame(TRAIN), TRAIN["kind"]).predict(frame(without(NEW, "crop")))
    result = predict(NEW, "--json")
    assert columns_of(result.stdout) == {"prediction": expected.tolist()}
    assert json.loads(result.stderr)["score"] == pytest.approx(
        {
            "rows": 60,
            "baseline_accuracy": pd.Series(NEW["kind"]).value_counts(normalize=True).max(),
            "baseline_balanced_accuracy": 1 / len(set(NEW["kind"])),
            "accuracy": sklearn.metrics.accuracy_score(NEW["kind"], expected),
            "balanced_accuracy": sklearn.metrics.balanced_accuracy_score(NEW["kind"], expected),
        }
    )


def test_values_are_those_of_scikit_learns_pipeline(monkeypatch):
    train, truth = frame(without(plants(), "kind")), frame(NEW)["crop"]
    fit(without(plants(), "kind"), "--epsilon", 15, target="crop")
    svr = pipeline(sklearn.svm.SVR(epsilon=15 / np.std(train["crop"])))
    peer = TransformedTargetRegressor(svr, transformer=StandardScaler()).fit(train, train["crop"])
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 300)
    result = predict(NEW, "--json")
    values = np.array(columns_of(result.stdout)["prediction"], float)
    np.testing.assert_allclose(values, peer.predict(frame(NEW)), atol=1)
    assert json.loads(result.stderr)["score"] == pytest.approx(
        {
            "rows": 60,
            "baseline_rmse": np.std(truth),
            "r2": sklearn.metrics.r2_score(truth, values),
            "rmse": sklearn.metrics.root_mean_squared_error(truth, values),
            "mae": sklearn.metrics.mean_absolute_error(truth, values),
        }
    )


def test_the_score_is_of_rows_that_the_model_has_not_seen():
    table = without(plants(400), "crop") | {"kind": ["a", "b"] * 200}
    report = json.loads(fit(table, "--neighbors", 1, "--json").stdout)
    assert report["held_out"]["rows"] == 80
    assert report["held_out"]["accuracy"] < 0.7
    assert json.loads(predict(table, "--json").stderr)["score"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("flags", "size"), [(["--model", "local"], 600), (["--granule-size", 99], 99)]
)
def test_a_local_model_predicts_and_info_describes_it(flags, size):
    table = without(plants(600), "crop")
    fit(table, *flags)
    model = json.loads(apg("info", "model.apg", "--json").stdout)["model"]
    assert (model["class"], model["parameters"]["granule_size"]) == ("LocalSVC", size)
    assert (model["granules"] > 1) == (size < 600)
    assert json.loads(predict(table, "--json", "-p").stderr)["score"]["accuracy"] > 0.85
    assert "an SVM for each granule" in refusal(
        "fit", "data.csv", *flags, "-t", "kind", "-o", "model.onnx"
    )


def test_a_budget_makes_a_granular_model_and_info_describes_it():
    fitted = json.loads(
        fit(
            without(plants(2000), "crop"), "--model", "granular", "--max-granules", 20, "--json"
        ).stdout
    )
    info = json.loads(apg("info", "model.apg", "--json").stdout)
    assert info.items() <= fitted.items()
    assert info["model"]["class"] == "APGSVC"
    assert info["model"]["vectors"] <= 20
    assert info["held_out"]["accuracy"] > 0.8
    assert info["classes"] == ["fern", "moss", "reed"]
    assert info["columns"] == {"numbers": NUMBERS, "categories": ["soil"], "scaled": True}
    assert "'fern', 'moss', 'reed'" in apg("info", "model.apg").stdout


def test_tune_saves_the_best_candidate():
    flags = ["-t", "kind", "-C", "0.001,10", "--gamma", "0.1,1000", "-o", "model.apg", "--json"]
    report = json.loads(apg("tune", write(TRAIN), *flags).stdout)
    assert report["tuning"]["best"] == {"C": 10, "gamma": 0.1}
    tuned = predict(NEW, "-p").stdout
    fit(TRAIN, "-C", 10, "--gamma", 0.1)
    assert predict(NEW, "-p").stdout == tuned


def test_columns_are_matched_by_name_and_kept_on_request():
    fit(TRAIN)
    expected = columns_of(predict(NEW, "-p").stdout)
    assert list(expected) == ["prediction", *(f"probability_{k}" for k in ("fern", "moss", "reed"))]
    table = {"tag": [f"{at:03}" for at in range(60)]} | dict(reversed(without(NEW, "kind").items()))
    result = predict(table, "-p", "--keep", "tag", "--out", "out.csv")
    assert result.stdout == result.stderr == ""
    assert columns_of(Path("out.csv").read_text()) == {"tag": table["tag"]} | expected


@pytest.mark.parametrize("make", [dict, frame, pl.DataFrame])
def test_python_predicts_as_the_command_does(make):
    fit(TRAIN)
    labels, *probabilities = columns_of(predict(NEW, "-p").stdout).values()
    model = apg_rs.load("model.apg")
    assert model.predict(make(NEW)).tolist() == labels
    np.testing.assert_array_equal(model.predict_proba(make(NEW)).T, np.array(probabilities, float))


@pytest.mark.parametrize("has_names", [False, True])
def test_the_command_predicts_with_a_model_from_python(has_names):
    shape = (lambda rows: rows) if has_names else np.asarray
    model = apg_rs.SVC().fit(shape(frame(TRAIN)[NUMBERS]), TRAIN["kind"])
    apg_rs.save(model, "model.apg")
    result = predict(without(NEW, "soil", "crop"), "--target", "kind")
    expected = model.predict(shape(frame(NEW)[NUMBERS])).tolist()
    assert columns_of(result.stdout) == {"prediction": expected}


def test_the_command_writes_clusters_as_whole_numbers():
    model = apg_rs.KMeans(3, random_state=0).fit(frame(TRAIN)[NUMBERS])
    apg_rs.save(model, "model.apg")
    assert columns_of(predict(TRAIN).stdout)["prediction"] == list(map(str, model.labels_))


@pytest.mark.parametrize(("target", "output"), [("kind", "label"), ("crop", "prediction")])
def test_onnx_holds_the_scaling_the_categories_and_the_filling(target, output):
    fit(plants(), target=target)
    apg("fit", "data.csv", "-t", target, "--model", "exact", "-o", "model.onnx")
    table = NEW | {"height": ["nan", *NEW["height"][1:]]}
    expected = columns_of(predict(table).stdout)["prediction"]
    session = onnxruntime.InferenceSession("model.onnx")
    types = {"tensor(float)": np.float32, "tensor(string)": object}
    inputs = {x.name: np.array(table[x.name], types[x.type])[:, None] for x in session.get_inputs()}
    (found,) = session.run([output], inputs)
    assert found.tolist() == (
        expected if target == "kind" else pytest.approx(list(map(float, expected)), rel=1e-6)
    )


@pytest.mark.skipif(not (DATA / "native").is_dir(), reason="the published files are not here")
@pytest.mark.parametrize(
    ("name", "target", "rows", "least"),
    [
        ("heart_scale", "label", 270, 0.8),
        ("vehicle.scale", "label", 846, 0.7),
        ("iris.csv", "species", 150, 0.95),
        ("penguins.csv", "species", 344, 0.98),
        ("winequality-red.csv", "quality", 1599, 0.6),
    ],
)
def test_published_files_are_read_as_they_are(name, target, rows, least):
    report = apg("fit", DATA / "native" / name, "--target", target, "--out", "model.apg").stdout
    assert ("AutoKernel" in report) == name.endswith(".csv")
    result = apg("predict", "model.apg", DATA / "native" / name, "--json")
    assert len(columns_of(result.stdout)["prediction"]) == rows
    assert json.loads(result.stderr.splitlines()[-1])["score"]["accuracy"] > least


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit nowhere.csv -t kind -o old", "'nowhere.csv': No such file"),
        ("fit . -t kind -o old", "has no Parquet file"),
        ("fit data.csv -t kind", "--out"),
        ("fit data.csv -o old", "Set --target to one of the columns: 'height', 'soil'"),
        ("fit data.csv -t kind -o data.csv", "would be overwritten"),
        ("fit data.csv -t kind -o nowhere/model", "folder that is missing"),
        ("fit data.csv -t kind -o old -C -1", "'C' parameter"),
        ("fit data.csv -t kind -o old --gamma nan", "'gamma' parameter"),
        ("fit data.csv -t kind -o old --holdout nan", "--holdout"),
        ("fit data.csv -t kind -o old --model knn -C 1", "-C does not apply"),
        ("fit data.csv -t kind -o old --neighbors 81 --holdout 0", "at most the 80 rows"),
        ("fit data.csv -t kind -o old --plot a.doc", ".png"),
        ("fit data.csv -t kind -o old --model knn --holdout 0 --plot a.png", "nothing to plot"),
        ("fit data.csv -t kind -o old --encoding base64", "not a text encoding"),
        ("fit data.csv -t kind -o old --task regression", "row 1 has"),
        ("fit data.csv -t kind -o a.libsvm", "LIBSVM's format cannot"),
        ("fit data.csv -t kind -o a.onnx --model knn", "knn cannot be exported"),
        ("fit data.csv -t kind -o old --model ridge", "--task regression"),
        ("fit data.csv -t height -o old --model ridge -C 3", "-C does not apply"),
        ("tune data.csv -t height --alpha 1,2", "Ridge has --alpha"),
        ("fit model.apg -t kind -o old", "a model, and not data"),
        ("tune data.csv -t kind -o old -C 1;2", "numbers with commas"),
        ("tune data.csv -t kind -o old --folds 70", "too few rows"),
        ("tune data.csv -t kind -o old --scoring best", "f1_macro"),
        ("tune data.csv -t kind -o old --model knn", "is not one of"),
        ("predict data.csv model.apg -o old", "not an apg_rs model"),
        ("predict model.apg data.csv -o model.apg", "would be overwritten"),
        ("predict model.apg data.csv -o old --keep tag", "no column 'tag'"),
        ("predict model.apg new.csv -o old --plot a.png", "--plot needs the target"),
        ("fit data.csv -t soil -t kind -o old", "--target takes one value"),
        ("fit data.csv -t kind -o old --delimiter ab", "one character"),
        ("fit data.csv -t kind -o old --skip 999", "--skip too large"),
        ("fit data.csv -t kind -o old --weights soil", "holds numbers"),
        ("fit data.csv -t kind -o old --weights leaf_width", "missing or negative"),
        ("fit data.csv -t kind -o old --weights height --model knn", "--weights does not apply"),
        ("fit data.csv -t kind -o old --task outliers", "has no target"),
        ("fit data.csv -t kind -o old --clusters 3", "--clusters does not apply"),
        ("fit data.csv -o a.onnx --task clusters", "Clusters cannot be exported"),
        ("tune data.csv --task clusters", "is not one of"),
        ("tune data.csv -t kind --split-by soil", "too few groups"),
        ("predict model.apg data.csv -o old --threshold 1", "two classes"),
        ("fit data.csv -t kind -o old --time soil", "--time needs dates or numbers"),
        ("fit data.csv -t kind -o old --time day", "no column 'day'"),
        ("fit data.csv -t kind -o old --split-by bed", "no column 'bed'"),
        ("fit data.csv -t kind -o old --split-by kind", "the target itself"),
        ("info old", "not an apg_rs model"),
        ("train", "No such command"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(command, cause):
    fit(TRAIN)
    write(without(NEW, "kind"), "new.csv")
    write("old", "old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cause in refusal(*command.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_late_failure_leaves_the_old_predictions(monkeypatch):
    fit(TRAIN)
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 300)
    write(NEW | {"height": [*NEW["height"][:-1], "tall"]})
    assert "row 60 has 'tall'" in refusal("predict", "model.apg", "data.csv", "-o", write("a", "a"))
    assert sorted(os.listdir()) == ["a", "data.csv", "model.apg"]
    assert Path("a").read_text() == "a"


def many_rows():
    """More text than is read at once."""
    header, rows = text_of(NEW).encode().split(b"\n", 1)
    return header + b"\n" + rows * (3 * files._PIECE_CHARACTERS // 2 // len(rows))


@pytest.mark.sampled(1)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@posix_only
def test_an_interrupted_run_leaves_the_old_predictions(number):
    fit(TRAIN)
    with subprocess.Popen(
        [*COMMAND, "predict", "model.apg", "-", "-o", write("a", "a")],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdin.write(many_rows())
        process.stdin.flush()
        while not any(Path().glob(".apg-*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
        assert process.wait(60) == 128 + number
        assert process.stderr.read().strip() == b""
    assert sorted(os.listdir()) == ["a", "data.csv", "model.apg"]
    assert Path("a").read_text() == "a"


@posix_only
def test_a_reader_that_leaves_early_causes_no_message():
    fit(TRAIN)
    command = [*COMMAND, "predict", "model.apg", write(many_rows())]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@posix_only
def test_progress_is_shown_on_a_terminal_only():
    assert fit(TRAIN).stderr == ""
    ours, theirs = os.openpty()
    command = [*COMMAND, "fit", "data.csv", "-t", "kind", "-o", "model.apg", "--json"]
    assert json.loads(subprocess.check_output(command, stderr=theirs))["rows"] == 80
    assert b"Reading" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_a_report_survives_a_narrow_code_page():
    data = write(
        text_of({"身長" if at == 0 else name: own for at, (name, own) in enumerate(TRAIN.items())})
    )
    command = [
        sys.executable,
        "-c",
        "from apg_rs._cli import app; app()",
        "fit",
        data,
        "-t",
        "kind",
    ]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u8eab" in subprocess.check_output([*command, "-o", "model.apg"], env=environment)


def test_an_output_under_another_name_of_the_input_is_refused():
    os.link(write(text_of(TRAIN)), "other.csv")
    assert "overwritten" in refusal("fit", "data.csv", "-t", "kind", "-o", "other.csv")
