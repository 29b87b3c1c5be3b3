"""The granular SVM beside the exact one and the usual shortcuts."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from apg_rs import APGSVC, SVC
from measure import Run, best_time, exact, granular, in_own_process, load, mean, run, score, table
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from workloads import WORKLOADS, noisy_rows

SLOW = ("mnist", "covtype", "covtype-7", "covtype-smooth")

Rows = Iterator[list[Any]]


def _outcome(runs: list[Run]) -> str:
    sizes = sorted(
        {one.model.centers_.shape[0] for one in runs if one.model.history_[-1]["stage"] != "exact"}
    )
    handed_over = sum(one.model.history_[-1]["stage"] == "exact" for one in runs)
    parts = [f"{' or '.join(f'{size:,}' for size in sizes)} centres"] if sizes else []
    return ", ".join(parts + [f"handed over ({handed_over} of {len(runs)})"] * bool(handed_over))


def defaults(slow: bool) -> None:
    def rows() -> Rows:
        for name in (name for name in WORKLOADS if slow or name not in SLOW):
            runs, reference = granular(name), exact("ours", name)
            scores = score(name, mean(runs, "score")), score(name, reference.score)
            yield [
                name,
                _outcome(runs),
                *scores,
                mean(runs, "fit"),
                reference.fit,
                mean(runs, "fit") / reference.fit,
            ]

    table(
        "At the defaults",
        "workload | outcome | score | exact score | seconds | exact seconds | share",
        rows(),
    )


def rare_classes(slow: bool) -> None:
    def rows() -> Rows:
        for name in ("mammography", "shuttle"):
            labels, counts = np.unique(load(name).y, return_counts=True)
            rare = labels[counts < 0.05 * counts.sum()]
            groups = [exact("ours", name)], granular(name), granular(name, max_granules=500)
            scores = (
                [
                    f1_score(load(name).y_test, one.predicted, labels=rare, average="macro")
                    for one in runs
                ]
                for runs in groups
            )
            yield [name, *(float(np.mean(values)) for values in scores)]

    table(
        "Mean F1 of the classes with under 5% of the rows",
        "workload | exact | defaults | `max_granules=500`",
        rows(),
    )


def capped(slow: bool) -> None:
    def rows() -> Rows:
        for name, cap in [("a9a", 4096), ("a9a", 250), ("cod_rna", 500), ("ijcnn1", 500)]:
            runs, reference = granular(name, max_granules=cap), exact("ours", name)
            seconds, peers = (
                mean(runs, "fit"),
                [exact(peer, name).fit for peer in ("scikit-learn", "intelex")],
            )
            scores = score(name, mean(runs, "score")), score(name, reference.score)
            speeds = (
                peers[0] / seconds,
                peers[1] / seconds,
                reference.predict / mean(runs, "predict"),
            )
            yield [name, cap, _outcome(runs), *scores, seconds, *speeds]

    headings = "workload | `max_granules` | outcome | score | exact score | seconds"
    table(
        "Without the hand-over",
        f"{headings} | × scikit-learn | × intelex | `predict`, × exact",
        rows(),
    )


def nystroem(slow: bool) -> None:
    def rows() -> Rows:
        for name, size in [("a9a", 250), ("cod_rna", 500)]:
            workload, ours = WORKLOADS[name], granular(name, max_granules=size)
            maps = (
                Nystroem(gamma=workload.gamma, n_components=size, random_state=seed)
                for seed in range(3)
            )
            theirs = [
                run(make_pipeline(features, LinearSVC(C=workload.C)), load(name), 1)
                for features in maps
            ]
            scores, times = (
                [mean(runs, field) for runs in (ours, theirs)] for field in ("score", "fit")
            )
            yield [
                name,
                size,
                *(score(name, value) for value in scores),
                *times,
                times[1] / times[0],
            ]

    table(
        "Beside `Nystroem` + `LinearSVC`",
        "workload | centres | our score | theirs | our seconds | theirs | ratio",
        rows(),
    )


def budgets(slow: bool) -> None:
    name = "covtype-smooth"

    def rows() -> Rows:
        subset = exact("ours", name, 100_000)
        yield ["`SVC` on 100,000 rows", subset.fit, score(name, subset.score)]
        for option, value in [
            ("max_granules", 500),
            ("max_granules", 1000),
            ("max_granules", 2500),
            ("max_time", 2),
            ("max_time", 5),
        ]:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                runs = granular(name, **{option: value})
            yield [f"`{option}={value}`", mean(runs, "fit"), score(name, mean(runs, "score"))]

    if slow:
        table("Budgets on covtype-smooth", "model | seconds | accuracy", rows())


def _fit_noisy(rows: int) -> tuple[float, int, float, float]:
    X, y = noisy_rows(rows)
    seconds, model = best_time(lambda: APGSVC(random_state=0).fit(X, y), repeats=1)
    return (
        seconds,
        len(model.centers_),
        100 * model.score(*noisy_rows(100_000, seed=1)),
        X.nbytes / 2**20,
    )


def scaling(slow: bool) -> None:
    def rows() -> Rows:
        for count in (1_000_000, 10_000_000):
            (seconds, centres, accuracy, data), peak = in_own_process(_fit_noisy, count)
            yield [f"{count:,}", seconds, f"{centres:,}", f"{accuracy:.2f}", data, peak]

    if slow:
        table(
            "Generated noisy rows of 20 columns",
            "rows | seconds | centres | accuracy | data, MB | peak, MB",
            rows(),
        )


def _fit_workload(make: type, name: str) -> None:
    X, y = load(name)[:2]
    make(**WORKLOADS[name].parameters).fit(X, y)


def memory(slow: bool) -> None:
    cases = [(APGSVC, "skin"), (APGSVC, "cover_2v4")] + [(SVC, "covtype")] * slow
    rows = (
        [name, f"`{make.__name__}`", in_own_process(_fit_workload, make, name)[1]]
        for make, name in cases
    )
    table("Peak memory of the process, with loading the data", "workload | model | MB", rows)
