"""The granular SVM beside the exact one and the usual shortcuts."""

import math
from contextlib import nullcontext
from typing import Any
from unittest import mock

import numpy as np
from apg_rs import APGSVC, KMeans
from apg_rs._granular import trainer
from apg_rs._granular.goals import Classes
from apg_rs._granular.options import Options
from measure import (
    Rows,
    Run,
    Tables,
    best_time,
    exact,
    granular,
    granular_once,
    in_own_process,
    load,
    mean,
    run,
    score,
    table,
)
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from workloads import SVM_CHOICE, WORKLOADS, noisy_rows

#: `SVC` gets a subsample of the larger sets, as a user in a hurry would give it.
EXACT_ROWS = 100_000


def _outcome(runs: list[Run]) -> str:
    sizes = sorted(
        {one.model.centers_.shape[0] for one in runs if one.model.history_[-1]["stage"] != "exact"}
    )
    is_exact = any(one.model.history_[-1]["stage"] == "exact" for one in runs)
    parts = [f"{' or '.join(f'{size:,}' for size in sizes)} centres"] if sizes else []
    return ", ".join(parts + ["exact"] * is_exact)


def defaults() -> Tables:
    def rows() -> Rows:
        for name in SVM_CHOICE:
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

    yield table(
        "At the defaults",
        "workload | outcome | score | exact score | seconds | exact seconds | share",
        rows(),
    )


def rare_classes() -> Tables:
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

    yield table(
        "Mean F1 of the classes with under 5% of the rows",
        "workload | exact | defaults | `max_granules=500`",
        rows(),
    )


def _beside_exact(title: str, cases: list[tuple[str, int | None]], **options: Any) -> Tables:
    def rows() -> Rows:
        for name, cap in cases:
            runs = granular(name, solver="granular", max_granules=cap, **options)
            reference = exact("ours", name, EXACT_ROWS)
            scores = score(name, mean(runs, "score")), score(name, reference.score)
            times = mean(runs, "fit"), reference.fit, reference.predict / mean(runs, "predict")
            yield [name, cap or "none", _outcome(runs), *scores, *times]

    yield table(
        title,
        "workload | `max_granules` | outcome | score | `SVC`'s score | seconds | `SVC`'s seconds"
        " | `predict`, × `SVC`",
        rows(),
    )


def given_kernel() -> Tables:
    cases = [(name, 256) for name in ("ijcnn1", "cod_rna", "a9a", "letter")]
    cases += [(name, cap) for name in ("covtype-smooth", "noisy") for cap in (64, None)]
    yield from _beside_exact("Under the workload's own gamma", cases)


def learned_kernel() -> Tables:
    cases = [(name, 256) for name in ("ijcnn1", "cod_rna", "a9a", "letter", "kin40k")]
    cases += [("covtype-smooth", 256), ("noisy", None)]
    yield from _beside_exact('With `gamma="learn"`', cases, gamma="learn")


def _kmeans_centres(rows: Any, count: int, seed: int, job: Any) -> Any:
    return (
        KMeans(count, n_init=1, random_state=seed % 2**32)
        .fit(rows.X)
        .cluster_centers_.astype(float)
    )


def ablations() -> Tables:
    changes = {
        "none": nullcontext(),
        "k-means for affinity propagation": mock.patch.object(
            trainer, "granulate", _kmeans_centres
        ),
        "a constant mixing degree": mock.patch.object(Classes, "mixing_degree", return_value=0.5),
        "centres that stay": mock.patch.object(Options, "MIN_DESCENT_STEPS", math.inf),
    }
    cases = [("covtype-smooth", 64), ("noisy", 64), ("ijcnn1", 256), ("cod_rna", 256), ("a9a", 256)]

    def rows() -> Rows:
        for label, change in changes.items():
            with change:
                runs = [
                    [granular_once(name, seed, max_granules=cap) for seed in range(3)]
                    for name, cap in cases
                ]
            yield [label, *(f"{mean(own, 'score'):.2f}" for own in runs)]

    headings = " | ".join(["change", *(f"{name}, {cap} centres" for name, cap in cases)])
    yield table("Accuracy with one step changed", headings, rows())


def nystroem() -> Tables:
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

    yield table(
        "Beside `Nystroem` + `LinearSVC`",
        "workload | centres | our score | theirs | our seconds | theirs | ratio",
        rows(),
    )


def _fit_noisy(rows: int, gamma: str) -> tuple[float, int, float, float]:
    X, y = noisy_rows(rows)
    seconds, model = best_time(lambda: APGSVC(gamma=gamma, random_state=0).fit(X, y), repeats=1)
    return (
        seconds,
        len(model.centers_),
        100 * model.score(*noisy_rows(100_000, seed=1)),
        X.nbytes / 2**20,
    )


def scaling() -> Tables:
    def rows() -> Rows:
        for gamma in ("scale", "learn"):
            (seconds, centres, accuracy, data), peak = in_own_process(_fit_noisy, 10**7, gamma)
            yield [f'`"{gamma}"`', seconds, f"{centres:,}", f"{accuracy:.2f}", data, peak]

    yield table(
        "Ten million noisy rows",
        "`gamma` | seconds | centres | accuracy | data, MB | peak, MB",
        rows(),
    )
