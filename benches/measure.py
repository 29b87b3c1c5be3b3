"""Timing, scoring and printing, shared by the benchmark's tables."""

import resource
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context
from typing import Any

import apg_rs
import numpy as np
import sklearn.svm
from results import Table, line
from sklearn.base import clone
from workloads import Split, Workload, workload

#: What a benchmark yields, and what a table is made of.
Tables, Rows = Iterator[Table], Iterator[list[Any]]

#: Short work is repeated, for every library alike, and its best time counts.
REPEATS, REPEAT_SECONDS = 5, 3.0


def best_time(work: Callable[[], Any], repeats: int = REPEATS) -> tuple[float, Any]:
    times: list[float] = []
    while len(times) < repeats and sum(times) < REPEAT_SECONDS:
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return min(times), result


def best_in_turns(works: list[Callable[[], Any]], repeats: int = 2 * REPEATS) -> list[float]:
    """The best time of each, run in turns so that a slow spell of the machine hits all alike."""
    rounds: list[list[float]] = []
    while len(rounds) < repeats and np.sum(rounds) < 2 * REPEAT_SECONDS * len(works):
        rounds.append([best_time(work, 1)[0] for work in works])
    return np.min(rounds, axis=0).tolist()


@dataclass
class Run:
    """One model on one workload. The score is accuracy in percent, or the RMSE."""

    model: Any
    fit: float
    predict: float
    predicted: np.ndarray
    score: float


def run(model: Any, data: Split, repeats: int = REPEATS, predictions: int = REPEATS) -> Run:
    """Time up to `repeats` fits. Lower `predictions` only where their time is not reported."""
    fit, fitted = best_time(lambda: clone(model).fit(data.X, data.y), repeats)
    predict, predicted = best_time(lambda: fitted.predict(data.X_test), predictions)
    if model.__sklearn_tags__().estimator_type == "regressor":
        score = np.sqrt(np.mean((predicted - data.y_test) ** 2))
    else:
        score = 100 * np.mean(predicted == data.y_test)
    return Run(fitted, fit, predict, predicted, float(score))


@cache
def load(name: str) -> Split:
    return workload(name).load()


def first_rows(data: Split, rows: int) -> Split:
    return data._replace(X=data.X[:rows], y=data.y[:rows])


@cache
def exact(library: str, name: str, rows: int | None = None) -> Run:
    """A library's exact SVM at its best settings: "ours", "scikit-learn" or "intelex"."""
    own, data = workload(name), first_rows(load(name), rows) if rows else load(name)
    return exact_on(library, own, data)


def exact_on(library: str, own: Workload, data: Split) -> Run:
    home, options = apg_rs, own.parameters
    if library == "scikit-learn":
        home, options = sklearn.svm, options | {"cache_size": 2000}
    elif library == "intelex":
        import sklearnex.svm as home

        data = data._replace(X=data.X.astype(np.float32), X_test=data.X_test.astype(np.float32))
    return run((home.SVR if own.regression else home.SVC)(**options), data)


def granular_once(name: str, seed: int, **options: Any) -> Run:
    make = apg_rs.APGSVR if workload(name).regression else apg_rs.APGSVC
    model = make(random_state=seed, **workload(name).parameters | options)
    return run(model, load(name), repeats=3 if len(load(name).y) < 100_000 and not options else 1)


@cache
def granular(name: str, **options: Any) -> list[Run]:
    """The granular SVM with three seeds, or with one if that takes over ten seconds."""
    first = granular_once(name, 0, **options)
    return [first, *(granular_once(name, seed, **options) for seed in (1, 2) if first.fit < 10)]


@cache
def local(name: str, **options: Any) -> list[Run]:
    """The local SVM with three seeds."""
    own = workload(name)
    make = apg_rs.LocalSVR if own.regression else apg_rs.LocalSVC
    models = (make(random_state=seed, **own.parameters, **options) for seed in range(3))
    return [run(model, load(name), repeats=3) for model in models]


def mean(runs: list[Run], field: str) -> float:
    return float(np.mean([getattr(one, field) for one in runs]))


def geometric_mean(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


def mean_line(lines: list[list[Any]], *columns: int) -> list[Any]:
    """A table's last line, with the geometric means of some columns."""
    last: list[Any] = ["**geometric mean**", *[""] * (len(lines[0]) - 1)]
    for column in columns:
        last[column] = geometric_mean([line[column] for line in lines])
    return last


def in_own_process(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result of `work`, and the peak megabytes of a fresh process that does only that."""
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_with_peak, work, arguments).result()


def _with_peak(work: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, float]:
    return work(*arguments), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def table(title: str, headings: str, rows: Iterable[Iterable[Any]]) -> Table:
    """Prints each row as soon as it is measured. Bars part the `headings`."""
    found = Table(title, headings.split(" | "), [])
    print(f"\n### {title}\n\n{found.markdown()}", flush=True)
    for row in rows:
        found.rows.append([_plain(cell) for cell in row])
        print(line(found.rows[-1]), flush=True)
    return found


def _plain(cell: Any) -> Any:
    if isinstance(cell, float):
        return float(f"{cell:.5g}")
    return cell if isinstance(cell, int) else str(cell)


def score(name: str, value: float) -> str:
    return f"{value:.4f} RMSE" if workload(name).regression else f"{value:.2f}"
