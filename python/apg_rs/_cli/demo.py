"""`apg demo`: each estimator on the job that it is for, beside what a user would pick instead."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import sklearn.svm
from rich.console import Console
from rich.table import Table
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import KFold

from apg_rs import APGSVC, SVC, AutoKernelRegressor, LocalSVC, _core
from apg_rs._base.resources import thread_count
from apg_rs._base.types import Floats, Labels

_FOLDS = 3
_TEST_ROWS = 5000
#: The rows of each generated set, over those that are asked for.
_CLUSTERS_FACTOR = 0.32
_CHESSBOARD_FACTOR = 4
_NOISY_FACTOR = 40
_SQUARES = 40

#: Makes this many rows, and their labels.
_Generator = Callable[[int], tuple[Floats, Labels]]


class _Task(NamedTuple):
    title: str
    X: Floats
    y: Any
    #: The training and the test rows of each fit.
    splits: list[tuple[Any, Any]]
    #: Ours is first.
    models: list[Any]

    @classmethod
    def generated(cls, title: str, make: _Generator, rows: int, models: list[Any]) -> "_Task":
        splits = [(slice(rows), slice(rows, None))]
        return cls(f"{title}: {rows:,} generated rows", *make(rows + _TEST_ROWS), splits, models)


def run(rows: int) -> None:
    console = Console(highlight=False)
    console.print(f"{thread_count(None)} threads, {_core.instruction_set()} vectors")
    for task in _tasks(rows):
        score = "accuracy" if is_classifier(task.models[0]) else "error (RMSE)"
        table = Table("model", title=task.title, title_justify="left", min_width=70)
        for heading in ("fit (s)", score):
            table.add_column(heading, justify="right")
        for model in task.models:
            with console.status(f"Training {_name(model)}"):
                table.add_row(_name(model), *_measure(model, task))
        console.print(table)


def _tasks(rows: int) -> Iterator[_Task]:
    X, y = load_diabetes(return_X_y=True, scaled=False)
    yield _Task(
        f"A real table, with nothing to tune: {len(X)} patients with diabetes",
        X,
        y,
        list(KFold(_FOLDS, shuffle=True, random_state=0).split(X)),
        [AutoKernelRegressor(random_state=0), RandomForestRegressor(random_state=0, n_jobs=-1)],
    )
    exact = [SVC(), sklearn.svm.SVC(cache_size=1000)]
    yield _Task.generated("The same SVM, sooner", _clusters, int(_CLUSTERS_FACTOR * rows), exact)
    local = [LocalSVC(C=30, gamma=4, random_state=0), SVC(C=30, gamma=4)]
    yield _Task.generated("An intricate boundary", _chessboard, _CHESSBOARD_FACTOR * rows, local)
    granular = [
        APGSVC(gamma="learn", random_state=0),
        HistGradientBoostingClassifier(random_state=0),
    ]
    yield _Task.generated("Noisy labels", _noisy, _NOISY_FACTOR * rows, granular)


def _clusters(rows: int) -> tuple[Floats, Labels]:
    X, y = make_classification(rows, 12, n_informative=8, n_clusters_per_class=4, random_state=0)
    return X, y


def _chessboard(rows: int) -> tuple[Floats, Labels]:
    X = np.random.default_rng(0).uniform(0, _SQUARES, (rows, 2))
    return X, X.astype(int).sum(axis=1) % 2


def _noisy(rows: int) -> tuple[Floats, Labels]:
    """A curved boundary in four of six columns. No model can be right on more than about 86%."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, 6))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(0, 0.7, rows) > 0


def _name(model: Any) -> str:
    is_ours = type(model).__module__.startswith("apg_rs")
    return f"{'apg_rs' if is_ours else 'scikit-learn'} {type(model).__name__}"


def _measure(model: Any, task: _Task) -> tuple[str, str]:
    """The mean seconds of a fit, and the score on all test rows."""
    seconds, answers = [], []
    for train, test in task.splits:
        started = time.perf_counter()
        fitted = clone(model).fit(task.X[train], task.y[train])
        seconds.append(time.perf_counter() - started)
        answers.append((task.y[test], fitted.predict(task.X[test])))
    truth, predicted = np.hstack(answers)
    if is_classifier(model):
        return f"{np.mean(seconds):.2f}", f"{np.mean(predicted == truth):.1%}"
    return f"{np.mean(seconds):.2f}", f"{root_mean_squared_error(truth, predicted):.1f}"
