"""The exact SVMs beside scikit-learn and scikit-learn-intelex."""

import os
from functools import cache, partial
from typing import Any

import numpy as np
from apg_rs import SVC
from apg_rs._base.inputs import encode_labels
from apg_rs._base.kernels import Rbf
from apg_rs._base.resources import new_job, thread_count
from apg_rs._base.task import Task
from apg_rs._numerics.smo import Problem
from measure import (
    Rows,
    Run,
    Tables,
    best_in_turns,
    best_time,
    exact,
    in_own_process,
    load,
    mean_line,
    score,
    table,
)
from workloads import TWO_CLASS, WORKLOADS

PEERS = ("scikit-learn", "intelex")
#: The other workloads, with the peers that are worth waiting for. scikit-learn needs many minutes
#: for the wide ones, where intelex needs seconds.
OTHERS = {"letter": PEERS, "protein": PEERS} | dict.fromkeys(
    ("sparse-text", "mnist", "mnist-embedded"), PEERS[1:]
)


def _seconds_with_avx2(name: str) -> tuple[float, float]:
    os.environ["APG_RS_SIMD"] = "avx2"
    ours = exact("ours", name)
    return ours.fit, ours.predict


@cache
def with_avx2(name: str) -> tuple[float, float]:
    """The seconds to fit and to predict. A process chooses its instruction set only once."""
    return in_own_process(_seconds_with_avx2, name)[0]


def fit() -> Tables:
    def line(name: str, libraries: tuple[str, ...]) -> list[Any]:
        ours, peers = exact("ours", name), {library: exact(library, name) for library in libraries}
        best = min(peers.values(), key=lambda peer: peer.fit)
        times = [peers[library].fit if library in peers else "not run" for library in PEERS]
        ratios = best.fit / ours.fit, best.fit / with_avx2(name)[0]
        return [name, ours.fit, *times, *ratios, score(name, ours.score), score(name, best.score)]

    def rows() -> Rows:
        lines = [line(name, PEERS) for name in TWO_CLASS]
        yield from [*lines, mean_line(lines, 4, 5)]
        yield from (line(name, peers) for name, peers in OTHERS.items())

    yield table(
        "`fit`, seconds",
        "workload | ours | scikit-learn | intelex | ratio | with AVX2 | our score | peer's score",
        rows(),
    )


def kernel_values() -> Tables:
    """The floor is one product of the distinct rows with the distinct support vectors."""

    def line(name: str) -> list[Any]:
        (X, y, _, _), own, job = load(name), WORKLOADS[name], new_job(None)
        task, bounds = Task(encode_labels(y)[1], 2), np.full(len(y), float(own.C))
        vectors = Problem(X, Rbf(own.gamma), task, bounds).solve(job).model.vectors
        floor = len(np.unique(X, axis=0)) * len(np.unique(vectors, axis=0)) / 1e6
        return [name, job.kernel_values / 1e6, floor, job.kernel_values / 1e6 / floor]

    headings = "workload | computed | the floor | ratio"
    yield table("Millions of kernel values in a fit", headings, map(line, TWO_CLASS))


def threads() -> Tables:
    """By Amdahl's law, a gain of g on n threads leaves a serial share of (n/g − 1) / (n − 1)."""
    count = thread_count(None)

    def line(name: str) -> list[Any]:
        X, y, _, _ = load(name)
        models = [SVC(**WORKLOADS[name].parameters, n_jobs=n_jobs) for n_jobs in (1, count)]
        alone, shared = best_in_turns([partial(model.fit, X, y) for model in models])
        serial = max((count * shared / alone - 1) / (count - 1), 0.0)
        return [name, alone, shared, alone / shared, 1 / (serial + (1 - serial) / 16)]

    if count > 1:
        lines = [line(name) for name in ("ijcnn1", "cod_rna", "a9a", "w8a", "letter-binary")]
        yield table(
            f"`fit` on one thread and on {count}",
            f"workload | one, s | {count}, s | gain | forecast for 16 cores",
            [*lines, mean_line(lines, 3)],
        )


def predict() -> Tables:
    def one_row(name: str, run: Run) -> float:
        row = load(name).X_test[:1]
        return 1e6 * best_time(lambda: run.model.predict(row), repeats=200)[0]

    lines = []
    for name in TWO_CLASS:
        ours, peers = exact("ours", name), [exact(library, name) for library in PEERS]
        times = [1e3 * run.predict for run in (ours, *peers)]
        ratios = (min(times[1:]) / own for own in (times[0], 1e3 * with_avx2(name)[1]))
        lines.append([name, *times, *ratios, one_row(name, ours), one_row(name, peers[0])])
    lines.append(mean_line(lines, 4, 5))
    headings = (
        "workload | ours | scikit-learn | intelex | ratio | with AVX2 | one row: ours, µs"
        " | scikit-learn, µs"
    )
    yield table("`predict` on the test rows, milliseconds", headings, lines)
