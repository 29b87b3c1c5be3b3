"""Accuracy against time: granules, the same fit on random centres, and exact on a subsample."""

from pathlib import Path
from typing import Any

import numpy as np
from apg_rs import SVC
from apg_rs._base.kernels import Rbf
from apg_rs._base.resources import job
from apg_rs._base.task import Task
from apg_rs._solvers.goals import Classes
from apg_rs._solvers.granulation import train_on_exemplars
from apg_rs._solvers.nystrom import Start, fit_nystrom
from apg_rs._solvers.rows import InMemory
from measure import Run, exact, granular, load, mean, run
from sklearn.base import BaseEstimator, ClassifierMixin
from workloads import WORKLOADS

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "accuracy-against-time.png"
CENTRES = (60, 125, 250, 500, 1000)
SEEDS = range(3)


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


def _subsample(name: str, rows: int, seed: int) -> Run:
    data = load(name)
    chosen = np.random.default_rng(seed).choice(len(data.y), rows, replace=False)
    return run(
        SVC(**WORKLOADS[name].parameters), data._replace(X=data.X[chosen], y=data.y[chosen]), 1
    )


def _draw(axes: Any, name: str) -> None:
    most, options = min(len(load(name).y), 64_000), WORKLOADS[name].parameters
    series = {
        "APGSVC, 60 to 1,000 granules": [granular(name, max_granules=size) for size in CENTRES],
        "the same fit, random centres": [
            [run(RandomCentres(size, seed=seed, **options), load(name), 1) for seed in SEEDS]
            for size in CENTRES
        ],
        "SVC on a random subsample": [
            [_subsample(name, most // part, seed) for seed in SEEDS] for part in (16, 8, 4, 2, 1)
        ],
    }
    for (label, points), marker in zip(series.items(), "os^", strict=True):
        times, scores = ([mean(runs, field) for runs in points] for field in ("fit", "score"))
        axes.plot(times, scores, marker=marker, label=label)
        print(
            f"- {name}, {label}:",
            ", ".join(f"{s:.2f} in {t:.2f} s" for s, t in zip(scores, times, strict=True)),
        )
    axes.axhline(exact("ours", name).score, color="grey", linestyle=":", label="SVC on all rows")
    axes.set(title=name, xscale="log", xlabel="seconds to fit", ylabel="test accuracy, %")


def curves(slow: bool) -> None:
    if not slow:
        return
    from matplotlib.figure import Figure

    print("\n### Accuracy against time\n")
    figure = Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplots(2, 2).ravel()
    for axes, name in zip(panels, ("a9a", "cod_rna", "ijcnn1", "covtype-smooth"), strict=True):
        _draw(axes, name)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(FIGURE, dpi=90)
