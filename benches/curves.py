"""Accuracy against time: the granular and the local SVM, beside the usual shortcuts."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from apg_rs import SVC, LocalSVC
from apg_rs._base.kernels import Rbf
from apg_rs._base.model import KernelModel
from apg_rs._base.resources import job
from apg_rs._base.task import Task
from apg_rs._solvers.goals import Classes
from apg_rs._solvers.nystrom import fit_nystrom
from apg_rs._solvers.rows import InMemory
from measure import Run, exact, granular, load, local, mean, run
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from workloads import workload

DOCS = Path(__file__).resolve().parents[1] / "docs"
CENTRES = (16, 32, 64, 128, 256, 512, 1024)
SECONDS = (0.5, 1, 2, 4, 8)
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
        sample, counts = rows.sampler(rng)(max(24 * self.centres, 8192))
        sample = sample.scaled(counts)
        centres = X[rng.choice(len(X), self.centres, replace=False)].astype(float)
        model = KernelModel(Rbf(self.gamma), centres, np.zeros((1, self.centres)), np.zeros(1))
        for data, tolerance in [(sample, 1e-2), (rows, 1e-3)]:
            model, _ = fit_nystrom(goal, model, data, sample, tolerance, rng, work)
        self.model_ = model
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.model_.classify(X, job(None))]


def _subsample(make: Any, name: str, rows: int) -> list[Run]:
    data, runs = load(name), []
    for seed in SEEDS:
        chosen = np.sort(np.random.default_rng(seed).choice(len(data.y), rows, replace=False))
        model = make(random_state=seed, **workload(name).parameters)
        runs.append(run(model, data._replace(X=data.X[chosen], y=data.y[chosen]), 1))
    return runs


@cache
def _random_centres(name: str, size: int) -> list[Run]:
    models = (RandomCentres(size, seed=seed, **workload(name).parameters) for seed in SEEDS)
    return [run(model, load(name), 1) for model in models]


def _by_centres(name: str) -> Series:
    return {
        "APGSVC": [granular(name, max_granules=size) for size in CENTRES],
        "its fit on random centres": [_random_centres(name, size) for size in CENTRES],
    }


def _by_time(name: str) -> Series:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        given = [granular(name, solver="granular", max_time=seconds) for seconds in SECONDS]
        learned = [granular(name, gamma="learn", max_time=seconds) for seconds in SECONDS]
    return {
        "APGSVC with max_time": given,
        "its fit on 16 to 2,048 random centres": [
            _random_centres(name, size) for size in (*CENTRES, 2048)
        ],
        "SVC on a random subsample": [_subsample(SVC, name, 4000 << shift) for shift in range(6)],
        'APGSVC(gamma="learn") with max_time': learned,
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


def _draw(axes: Any, name: str, series: Series, is_by_time: bool) -> None:
    for (label, points), marker in zip(series.items(), "o^sD", strict=False):
        times, scores = ([mean(runs, field) for runs in points] for field in ("fit", "score"))
        axes.plot(times if is_by_time else CENTRES, scores, marker=marker, label=label)
        print(
            f"- {name}, {label}:",
            ", ".join(f"{s:.2f} in {t:.2f} s" for s, t in zip(scores, times, strict=True)),
        )
    across = "seconds to fit" if is_by_time else "most centres"
    axes.set(title=name, xscale="log", xlabel=across, ylabel="test accuracy, %")


def _write(
    file: str, names: list[str], series: Callable[[str], Series], is_by_time: bool = True
) -> None:
    from matplotlib.figure import Figure

    print(f"\n### {file}\n")
    figure = Figure(figsize=(10, 1 + 1.5 * len(names)), layout="constrained")
    panels = figure.subplots(len(names) // 2, 2).ravel()
    for axes, name in zip(panels, names, strict=True):
        _draw(axes, name, series(name), is_by_time)
        if series is _local_series:
            best = exact("ours", name).score
            axes.axhline(best, color="grey", linestyle=":", label="SVC on all rows")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(DOCS / file, dpi=90)


def curves(slow: bool) -> None:
    if slow:
        names = ["a9a", "cod_rna", "ijcnn1", "covtype-smooth"]
        _write("accuracy-against-centres.png", names, _by_centres, is_by_time=False)


def time_curves(slow: bool) -> None:
    if slow:
        _write("accuracy-against-time.png", ["covtype-smooth", "noisy"], _by_time)


def local_curves(slow: bool) -> None:
    if slow:
        _write("local-against-time.png", ["covtype", "electricity"], _local_series)
