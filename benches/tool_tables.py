"""The search for C and gamma, and ONNX."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import apg_rs
import numpy as np
import psutil
import sklearn.svm
from measure import Tables, best_time, first_rows, in_own_process, load, table
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from workloads import noisy_rows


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
        [tuning_row("ijcnn1")],
    )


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
    ]
    with TemporaryDirectory() as folder:
        yield table(
            "One call of onnxruntime",
            "model, rows × vectors × columns | seconds | skl2onnx's of scikit-learn | `predict`"
            " | further MB | ms for one row | skl2onnx's | file, MB | as `.apg`",
            (row(*case, Path(folder)) for case in cases),
        )
