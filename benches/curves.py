"""Accuracy against time: the granular and the local SVM, beside the usual shortcuts."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from apg_rs import SVC, LocalSVC
from apg_rs._base.kernels import Rbf
from apg_rs._base.resources import job
from apg_rs._base.task import Task
from apg_rs._solvers.goals import Classes
from apg_rs._solvers.granulation import train_on_exemplars
from apg_rs._solvers.nystrom import Start, fit_nystrom
from apg_rs._solvers.rows import InMemory
from measure import Run, exact, granular, load, local, mean, run
from sklearn.base import BaseEstimator, ClassifierMixin
from workloads import WORKLOADS

DOCS = Path(__file__).resolve().parents[1] / "docs"
CENTRES = (60, 125, 250, 500, 1000)
SEEDS = range(3)

#: For each curve's label, the runs at each of its points.
Series = dict[str, list[list[Run]]]


class RandomCentres(ClassifierMixin, BaseEstimator):
    """The Nyström SVM over rows drawn at random: once on a sample, and then on all rows."""

    def __init__(self, centres: int, C: float, gamma: float, seed: int) -> None:
        self.centres, self.C, self.gamma, self.seed = centres, C, gamma, seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> "RandomCentres":
        self.classes_, codes = np.unique(y, return_inverse=True)
        goal, rng, work = Classes(2), np.random.default_rng(self.seed), job(None)
        rows = InMemory(X, Task(codes.astype(np.uint32), 2), np.full(len(X), float(self.C)))
        sample, counts = rows.sampler(rng)(24 * self.centres)
        sample = sample.scaled(counts)
        centres = X[rng.choice(len(X), self.centres, replace=False)]
        model = train_on_exemplars(goal, Rbf(self.gamma), centres, sample, work)
        for data, tolerance in [(sample, 1e-2), (rows, 3e-4)]:
            start = Start(model, sample, sample.evaluate(model, work))
            model, _ = fit_nystrom(goal, centres, data, start, tolerance, rng, work)
        self.model_ = model
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.model_.classify(X, job(None))]


def _subsample(make: Any, name: str, rows: int) -> list[Run]:
    data, runs = load(name), []
    for seed in SEEDS:
        chosen = np.sort(np.random.default_rng(seed).choice(len(data.y), rows, replace=False))
        model = make(random_state=seed, **WORKLOADS[name].parameters)
        runs.append(run(model, data._replace(X=data.X[chosen], y=data.y[chosen]), 1))
    return runs


def _granular_series(name: str) -> Series:
    most, options = min(len(load(name).y), 64_000), WORKLOADS[name].parameters
    return {
        "APGSVC, 60 to 1,000 granules": [granular(name, max_granules=size) for size in CENTRES],
        "SVC on a random subsample": [
            _subsample(SVC, name, most // part) for part in (16, 8, 4, 2, 1)
        ],
        "APGSVC's fit on random centres": [
            [run(RandomCentres(size, seed=seed, **options), load(name), 1) for seed in SEEDS]
            for size in CENTRES
        ],
    }


def _local_series(name: str) -> Series:
    """Below the time that all rows take, the local SVM gets a subsample too."""
    rows, small = len(load(name).y), partial(LocalSVC, granule_size=250)
    shares = [rows >> shift for shift in range(6, -1, -1) if rows >> shift > 2000]
    return {
        "LocalSVC: size 250 on a growing subsample, then 1,000 and 4,000": [
            *(_subsample(small, name, count) for count in shares),
            *(local(name, granule_size=size) for size in (1000, 4000)),
        ],
        "SVC on a random subsample": [_subsample(SVC, name, count) for count in shares],
    }


def _draw(axes: Any, name: str, series: Series) -> None:
    for (label, points), marker in zip(series.items(), "o^s", strict=False):
        times, scores = ([mean(runs, field) for runs in points] for field in ("fit", "score"))
        axes.plot(times, scores, marker=marker, label=label)
        print(
            f"- {name}, {label}:",
            ", ".join(f"{s:.2f} in {t:.2f} s" for s, t in zip(scores, times, strict=True)),
        )
    axes.axhline(exact("ours", name).score, color="grey", linestyle=":", label="SVC on all rows")
    axes.set(title=name, xscale="log", xlabel="seconds to fit", ylabel="test accuracy, %")


def _write(file: str, names: list[str], series: Callable[[str], Series]) -> None:
    from matplotlib.figure import Figure

    print(f"\n### {file}\n")
    figure = Figure(figsize=(10, 1 + 1.5 * len(names)), layout="constrained")
    panels = figure.subplots(len(names) // 2, 2).ravel()
    for axes, name in zip(panels, names, strict=True):
        _draw(axes, name, series(name))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(DOCS / file, dpi=90)


def curves(slow: bool) -> None:
    if slow:
        names = ["a9a", "cod_rna", "ijcnn1", "covtype-smooth"]
        _write("accuracy-against-time.png", names, _granular_series)


def local_curves(slow: bool) -> None:
    if slow:
        _write("local-against-time.png", ["covtype", "electricity"], _local_series)
