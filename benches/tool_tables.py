"""The command line, the search, model files and the exports."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import apg_rs
import duckdb
import numpy as np
import pandas as pd
import psutil
import sklearn.svm
from measure import Rows, Tables, best_time, first_rows, in_own_process, load, table
from sklearn.base import is_regressor
from sklearn.datasets import dump_svmlight_file
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from workloads import DATA, WORKLOADS, noisy_rows

APG = Path(sys.executable).with_name("apg")
NATIVE = {
    "heart_scale": "label",
    "vehicle.scale": "label",
    "iris.csv": "species",
    "penguins.csv": "species",
    "winequality-red.csv": "quality",
}


def apg(*arguments: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run([APG, *arguments], check=True, capture_output=True, text=True)


def _published(folder: Path) -> Iterator[tuple[Path, str]]:
    """Each file and its target."""
    yield from ((DATA / "native" / name, target) for name, target in NATIVE.items())
    for path in sorted((DATA / "tables").glob("*.parquet")):
        frame, text = pd.read_parquet(path), folder / f"{path.stem}.csv"
        frame.to_csv(text, index=False)
        yield from ((each, frame.columns[-1]) for each in (path, text))


def native_files() -> Tables:
    def row(data: Path, target: str, model: Path) -> list[Any]:
        started = time.perf_counter()
        fitted = apg("fit", data, "--target", target, "--out", model, "--json")
        predicted = apg("predict", model, data).stdout.splitlines()[1:]
        seconds, held = time.perf_counter() - started, json.loads(fitted.stdout)["held_out"]
        name, form = ("rmse", "{:.5g} RMSE") if "rmse" in held else ("accuracy", "{:.1%}")
        scores = (form.format(held[key]) for key in (name, f"baseline_{name}"))
        ranking = f"{held['roc_auc']:.3f}" if "roc_auc" in held else ""
        return [data.name, f"{len(predicted):,}", *scores, ranking, seconds]

    with TemporaryDirectory() as folder:
        yield table(
            "`apg fit`, then `apg predict`",
            "file | rows predicted | held-out score | a constant's | ROC AUC | seconds for both",
            (row(*each, Path(folder, "model.apg")) for each in _published(Path(folder))),
        )


def table_sizes() -> Tables:
    def row(rows: int, columns: int, folder: Path) -> list[Any]:
        X = np.random.default_rng(0).normal(size=(rows, columns)).round(4)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] > 0)
        frame.to_csv(data := folder / "data.csv", index=False)
        flags = "-t", "y", "--model", "exact"
        seconds, _ = best_time(lambda: apg("fit", data, *flags, "-o", folder / "model.apg"), 1)
        return [f"{rows:,}", f"{columns:,}", seconds]

    sizes = [(1000, 500), (1000, 5000), (10_000, 500), (1000, 50_000), (10_000, 5000)]
    with TemporaryDirectory() as folder:
        rows = (row(*size, Path(folder)) for size in sizes)
        yield table("`apg fit` on a CSV file of numbers", "rows | columns | seconds", rows)


def one_record() -> Tables:
    def row(name: str, path: Path) -> list[Any]:
        frame = pd.read_parquet(data := DATA / "tables" / f"{name}.parquet")
        apg("fit", data, "-t", frame.columns[-1], "-o", path, "--holdout", "0", "-C", "1")
        model, records = apg_rs.load(path), frame[:500].to_dict("records")
        seconds, _ = best_time(lambda: list(map(model.predict, records)))
        return [name, frame.shape[1] - 1, 1e3 * seconds / len(records)]

    with TemporaryDirectory() as folder:
        rows = (row(name, Path(folder, "model.apg")) for name in ("adult", "flights", "ames"))
        yield table("A saved table model on one record", "table | columns | milliseconds", rows)


def start_up() -> Tables:
    ours, _ = best_time(lambda: apg("--help"))
    command = [sys.executable, "-c", "import sklearn.svm"]
    theirs, _ = best_time(lambda: subprocess.run(command, check=True))
    headings = "`apg --help` | `import sklearn.svm` | share"
    yield table("Start-up, seconds", headings, [[ours, theirs, ours / theirs]])


def tuning_row(name: str) -> list[Any]:
    """Both searches get the same folds and the default grid, and both fit their best to all."""
    data = first_rows(load(name), 20_000)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    ours = apg_rs.KernelSearchCV(cv=folds, random_state=0)
    our_time, _ = best_time(lambda: ours.fit(data.X, data.y), 1)
    grid = {key: np.unique(ours.cv_results_[f"param_{key}"]) for key in ("C", "gamma")}
    theirs = GridSearchCV(apg_rs.SVC(), grid, cv=folds)
    their_time, _ = best_time(lambda: theirs.fit(data.X, data.y), 1)
    scores = (f"{100 * each.score(data.X_test, data.y_test):.2f}" for each in (ours, theirs))
    return [name, our_time, their_time, their_time / our_time, *scores]


def tuning() -> Tables:
    yield table(
        "A 7 × 7 grid with 5 folds on 20,000 rows, seconds",
        "workload | `KernelSearchCV` | `GridSearchCV` | ratio | our score | its score",
        map(tuning_row, ("ijcnn1", "cod_rna")),
    )


def _write_table(path: Path, rows: int, seed: int) -> None:
    X, y = noisy_rows(rows, 10, seed)
    columns = {f"x{at}": column for at, column in enumerate(X.T.copy())} | {"y": y}
    with duckdb.connect() as database:
        database.register("columns", columns)
        query = "COPY (SELECT *, ['north', 'south'][1 + (x9 > 0)::INT] AS side FROM columns) TO $1"
        database.execute(query, [str(path)])


def _predict(*arguments: Path) -> float:
    from apg_rs._cli import app

    started = time.perf_counter()
    app(["predict", "--probabilities", *map(str, arguments)], standalone_mode=False)
    return time.perf_counter() - started


def streaming() -> Tables:
    def rows(folder: Path) -> Rows:
        model, out = folder / "model.apg", folder / "out.csv"
        _write_table(folder / "train.csv", 20_000, seed=0)
        apg(
            "fit",
            folder / "train.csv",
            "--target",
            "y",
            "--model",
            "granular",
            "--max-granules",
            "500",
            "--out",
            model,
        )
        for suffix, count in (("csv", 500_000), ("csv", 5_000_000), ("parquet", 5_000_000)):
            data = folder / f"data.{suffix}"
            _write_table(data, count, seed=1)
            seconds, peak = in_own_process(_predict, model, data, "--out", out)
            with out.open() as lines:
                written = sum(1 for _ in lines) - 1
            yield [suffix, f"{written:,}", data.stat().st_size / 2**20, seconds, peak]

    with TemporaryDirectory() as folder:
        title = "`apg predict --probabilities` on 12 columns, with 500 centres"
        yield table(title, "format | rows | file, MB | seconds | peak, MB", rows(Path(folder)))


def _outputs(model: Any, X: np.ndarray) -> np.ndarray:
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def _by_onnxruntime(model: Any, X: np.ndarray, folder: Path) -> list[np.ndarray]:
    import onnxruntime

    apg_rs.save(model, folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    parts = np.array_split(X.astype(np.float32), len(X) // 1000)
    results = [session.run(None, {"X": part}) for part in parts]
    return list(map(np.concatenate, zip(*results, strict=True)))


def _by_svm_predict(model: Any, X: np.ndarray, folder: Path) -> np.ndarray:
    paths = [str(folder / name) for name in ("test", "model.libsvm", "predicted")]
    dump_svmlight_file(X, np.zeros(len(X)), paths[0], zero_based=False)
    apg_rs.save(model, paths[1])
    subprocess.run(["svm-predict", "-q", *paths], check=True)
    return np.loadtxt(paths[2])


def _served(path: Path, rows: np.ndarray) -> list[float]:
    """The seconds for all rows, the milliseconds for one, and the megabytes in use before."""
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    session.run(None, {"X": rows[:1]})
    before = psutil.Process().memory_info().rss / 2**20
    seconds, _ = best_time(lambda: session.run(None, {"X": rows}), 2)
    one_row, _ = best_time(lambda: session.run(None, {"X": rows[:1]}), 200)
    return [seconds, 1e3 * one_row, before]


def onnx_serving() -> Tables:
    def row(name: str, queries: int, columns: int, y: Any, folder: Path) -> list[Any]:
        from skl2onnx import to_onnx

        X = noisy_rows(queries, columns)[0]
        ours, theirs = (getattr(home, name)().fit(X[: len(y)], y) for home in (apg_rs, sklearn.svm))
        paths = [folder / each for each in ("ours.onnx", "theirs.onnx", "ours.apg")]
        for path in paths[::2]:
            apg_rs.save(ours, path)
        options = {"zipmap": False} if name == "SVC" else None
        paths[1].write_bytes(to_onnx(theirs, X[:1], options=options).SerializeToString())
        ((seconds, one, before), peak), (other, _) = (
            in_own_process(_served, path, X) for path in paths[:2]
        )
        native, _ = best_time(lambda: ours.predict(X))
        sizes = (paths[at].stat().st_size / 2**20 for at in (0, 2))
        title = f"`{name}`, {len(X):,} × {len(ours.support_):,} × {columns}"
        title += f", {len(ours.classes_)} classes" if name == "SVC" else ""
        return [title, seconds, other[0], native, max(peak - before, 0.0), one, other[1], *sizes]

    rng = np.random.default_rng(0)
    cases = [
        ("SVC", 100_000, 20, rng.integers(2, size=5200)),
        ("SVR", 100_000, 4, 2 * rng.normal(size=5200)),
        ("SVC", 10_000, 200, rng.integers(5, size=5000)),
        ("SVC", 10_000, 20, np.arange(2000) % 100),
    ]
    with TemporaryDirectory() as folder:
        yield table(
            "One call of onnxruntime",
            "model, rows × vectors × columns | seconds | skl2onnx's of scikit-learn | `predict`"
            " | further MB | ms for one row | skl2onnx's | file, MB | as `.apg`",
            (row(*case, Path(folder)) for case in cases),
        )


def model_files() -> Tables:
    def row(name: str, make: type, options: dict[str, Any], folder: Path) -> list[Any]:
        data = load(name)
        y = data.y if WORKLOADS[name].regression else np.unique(data.y, return_inverse=True)[1]
        model = make(**WORKLOADS[name].parameters, **options).fit(data.X, y)
        # ONNX takes float32, so every side gets numbers that it can hold.
        X = data.X_test.astype(np.float32).astype(np.float64)
        labels, values = model.predict(X), _outputs(model, X)
        apg_rs.save(model, folder / "model.apg")
        is_same = _outputs(apg_rs.load(folder / "model.apg"), X).tobytes() == values.tobytes()
        libsvm, onnx = _by_svm_predict(model, X, folder), _by_onnxruntime(model, X, folder)
        if is_regressor(model):
            agreement, found = [f"within {np.abs(libsvm - values).max():.0e}", ""], onnx[0]
        else:
            agreement = [f"{np.mean(each == labels):.2%}" for each in (libsvm, onnx[0])]
            found = onnx[1]
        error = np.max(np.abs(found - values) / np.maximum(np.abs(values), 1))
        kind = f"`{make.__name__}`"
        return [name, kind, f"{len(X):,}", "yes" if is_same else "no", *agreement, f"{error:.0e}"]

    capped = {"max_granules": 500, "random_state": 0}
    cases = [
        ("ijcnn1", apg_rs.SVC, {}),
        ("cod_rna", apg_rs.APGSVC, capped),
        ("letter", apg_rs.SVC, {}),
        ("protein", apg_rs.APGSVR, capped),
    ]
    with TemporaryDirectory() as folder:
        yield table(
            "Saved and exported models",
            "workload | model | test rows | loaded: same bits | `svm-predict`: same labels"
            " | ONNX: same labels | ONNX: largest error",
            (row(*case, Path(folder)) for case in cases),
        )
