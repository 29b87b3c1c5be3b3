"""The commands lose no row, destroy no file and leak no data."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import apg_rs
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_digits
from support import noisy
from terminal import COMMAND, apg, columns_of, fit, plants, predict, refusal, text_of, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and signals")

FRAME = pd.DataFrame(plants(300)).astype({"height": float, "leaf width": float, "crop": float})
FIT = "-t", "kind", "-o", "model.apg", "--model", "exact", "--json"


def store(*names):
    for at, name in enumerate(names):
        Path("rows", name).parent.mkdir(parents=True, exist_ok=True)
        FRAME[at :: len(names)].to_parquet(Path("rows", name), index=False)


def test_a_folder_has_the_rows_that_pandas_reads(monkeypatch):
    store("a.parquet", "b.parquet.gzip", "2024/c.parquet", "000000_0", "_temporary/d.parquet")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(Path.cwd()))
    apg("fit", "~/rows", *FIT)
    assert apg_rs.load("model.apg").report_["rows"] == len(pd.read_parquet("rows")) == 240


def test_the_names_of_partitions_are_a_column():
    FRAME.to_parquet("rows", partition_cols=["soil"])
    apg("fit", "rows", *FIT)
    found = columns_of(apg("predict", "model.apg", "rows", "--keep", "soil").stdout)
    assert sorted(found["soil"]) == sorted(FRAME.soil)


def test_no_file_of_the_input_is_overwritten():
    store("part.0.parquet", "part.1.parquet")
    apg("fit", "rows", *FIT)
    assert "overwritten" in refusal("predict", "model.apg", "rows", "-o", "rows/part.0.parquet")
    assert "part of the data" in refusal("predict", "model.apg", "rows", "-o", "rows/new.parquet")
    assert len(pd.read_parquet("rows")) == 300


def test_parquet_is_written_with_its_cells_unchanged():
    frame = FRAME.assign(id=2**60 + np.arange(300), note="=1+1", size=pd.Timestamp(0, tz="UTC"))
    frame.to_parquet("new.parquet")
    fit(plants(300))
    kept = "--keep", "id", "--keep", "note", "--keep", "size"
    apg("predict", "model.apg", "new.parquet", *kept, "-o", "answers.parquet")
    found = pd.read_parquet("answers.parquet")
    pd.testing.assert_frame_equal(found.iloc[:, :3], frame[["id", "note", "size"]])
    assert found.iloc[:, 3].tolist() == apg_rs.load("model.apg").predict(frame).tolist()


@posix_only
def test_a_log_that_is_standard_output_is_appended_to():
    fit(plants())
    write("earlier\n", "log")
    with open("log", "ab") as log:
        command = [*COMMAND, "predict", "model.apg", "data.csv", "--out", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    lines = Path("log").read_text().splitlines()
    assert (lines[0], len(lines)) == ("earlier", 82)


@posix_only
def test_a_hang_up_leaves_no_copy_of_the_data():
    fit(plants())
    (folder := Path("temporary").absolute()).mkdir()
    with subprocess.Popen(
        [*COMMAND, "predict", "model.apg", "-"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as child:
        child.stdin.write(text_of(plants(1000)).encode() * 300)
        child.stdin.flush()
        while not any(path.is_file() for path in folder.rglob("*")):
            assert child.poll() is None
            time.sleep(0.05)
        child.send_signal(signal.SIGHUP)
    assert not list(folder.iterdir())


def test_a_granular_models_file_holds_no_training_row():
    X, y = noisy(5000)
    apg_rs.save(apg_rs.APGSVC(max_granules=64, random_state=0).fit(X, y), "model.apg")
    content = Path("model.apg").read_bytes()
    assert not any(row.tobytes() in content for row in X)


@posix_only
def test_no_output_is_more_open_than_its_input():
    Path(write(plants())).chmod(0o600)
    Path(write("old", "answers.csv")).chmod(0o644)
    apg("fit", "data.csv", *FIT, "--plot", "fit.png")
    apg("predict", "model.apg", write(plants(), "new.csv"), "-o", "answers.csv")
    modes = {Path(name).stat().st_mode & 0o777 for name in ("model.apg", "fit.png", "answers.csv")}
    assert modes == {0o600}


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("shows", [True, False])
def test_libsvm_text_is_never_shifted(first, shows):
    X, y = load_digits(return_X_y=True)
    X[:, 0], X[:, -1] = shows, shows
    apg_rs.save(apg_rs.SVC().fit(X, y), "model.apg")
    dump_svmlight_file(X, y, "digits", zero_based=not first)
    flags = [] if shows else ["--first-index", first]
    if not shows:
        assert "--first-index" in refusal("predict", "model.apg", "digits")
    (answers,) = columns_of(apg("predict", "model.apg", "digits", *flags).stdout).values()
    assert np.mean(np.array(answers, float) == y) > 0.99


@pytest.mark.parametrize(
    ("label", "written"),
    [("+A1+A2", "'+A1+A2"), ("-2+3", "'-2+3"), ("@SUM(A1)", "'@SUM(A1)"), ("-2.5", "-2.5")],
)
def test_a_formula_stays_text(label, written):
    table = plants()
    table["kind"] = [label if kind == "fern" else kind for kind in table["kind"]]
    fit(table)
    (answers,) = columns_of(predict(table).stdout).values()
    assert set(answers) == {written, "moss", "reed"}


@posix_only
def test_a_colour_code_does_not_reach_a_terminal():
    table = plants(20)
    table["kind"] = [f"\x1b[35m{kind}" for kind in table["kind"]]
    fit(table, "--holdout", 0)
    ours, theirs = os.openpty()
    subprocess.run([*COMMAND, "predict", "model.apg", "data.csv"], stdout=theirs, check=True)
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"35m" in shown
    assert b"\x1b[35m" not in shown


def test_tune_offers_only_what_it_takes():
    offered = "".join(apg("tune", "--help").stdout.split())
    assert not any(word in offered for word in ("knn", "outliers|", "auto|"))
    assert json.loads(apg("tune", write(plants()), *FIT, "-C", "1,10").stdout)
