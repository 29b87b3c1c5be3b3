"""Running `apg` in this process, on a small table of our own."""

import csv
import io
import sys
from pathlib import Path

import numpy as np
from apg_rs._cli import app
from typer.testing import CliRunner

#: For the tests that need a process of its own: signals, pipes and terminals.
COMMAND = [sys.executable, "-c", "from apg_rs._cli import app; app()"]


def apg(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def refusal(*arguments):
    """The one line with which the command fails."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    *notes, error = result.stderr.splitlines()
    assert result.exit_code != 0
    assert result.stdout == ""
    assert all(note.startswith(("apg: note: ", "apg: warning: ")) for note in notes)
    assert error.startswith("apg: error: ")
    # An exception that nobody expected is shown by its repr.
    assert "Error(" not in error
    assert "Exception(" not in error
    return error


def plants(count=80, seed=0):
    """A dict of columns of text: two of numbers, one of categories, and a target of each kind."""
    rng = np.random.default_rng(seed)
    height, width = rng.normal(50, 10, count).round(1), rng.normal(0, 0.5, count).round(3)
    soil = rng.choice(["clay", "löss", "wet sand"], count)
    crop = (height - 50) / 10 + 2 * width + (soil == "clay") + rng.normal(0, 0.3, count)
    columns = {
        "height": height,
        "soil": soil,
        "leaf width": width,
        "kind": np.take(["fern", "moss", "reed"], np.digitize(crop, [-0.3, 1])),
        "crop": (1000 + 200 * crop).round(2),
    }
    return {name: list(map(str, cells.tolist())) for name, cells in columns.items()}


def visits(count=300, seed=0):
    """A dict with a column of each kind, as Python has them."""
    rng = np.random.default_rng(seed)
    minutes = rng.integers(0, 10**6, count).astype("m8[m]")
    return {
        "age": [None, *rng.normal(50, 10, count - 1).round(1).tolist()],
        "ward": rng.choice(["east", "west"], count).tolist(),
        "doctor": [f"Dr {at % 45}" for at in range(count)],
        "arrived": (np.datetime64("2023-01-01T00:00:00") + minutes).tolist(),
        "signs": [*rng.normal(size=(count - 1, 3)).round(2).tolist(), None],
    }


def without(table, *names):
    return {name: cells for name, cells in table.items() if name not in names}


def text_of(table, **dialect):
    text = io.StringIO()
    writer = csv.writer(text, **{"lineterminator": "\n"} | dialect)
    writer.writerows([table, *zip(*table.values(), strict=True)])
    return text.getvalue()


def write(content, name="data.csv"):
    """Write a table, text or bytes, and return the name."""
    content = text_of(content) if isinstance(content, dict) else content
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def columns_of(text):
    header, *rows = csv.reader(io.StringIO(text))
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


#: With one of these, the test says which model it wants.
_MODEL_FLAGS = {"--model", "--neighbors", "--granule-size", "--max-granules", "--gamma", "--alpha"}


def fit_default(content, *flags, target="kind"):
    """Fit `model.apg` to the content, which stays in `data.csv`."""
    return apg("fit", write(content), "--target", target, "--out", "model.apg", *flags)


def fit(content, *flags, target="kind"):
    """The same with an exact SVM, which is quick and has a peer, unless the flags say otherwise."""
    model = [] if _MODEL_FLAGS.intersection(flags) else ["--model", "exact"]
    return fit_default(content, *model, *flags, target=target)


def predict(content, *flags):
    return apg("predict", "model.apg", write(content, "new.csv"), *flags)
