"""Accuracy against time: the granular and the local SVM, beside the usual shortcuts."""

import warnings
from functools import cache, partial
from typing import Any

import numpy as np
from apg_rs import SVC, AutoKernelClassifier, LocalSVC
from apg_rs._base.kernels import Rbf
from apg_rs._base.resources import new_job
from apg_rs._base.task import Task
from apg_rs._granular.goals import Classes
from apg_rs._granular.nystrom import fit_nystrom
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.training_set import TrainingSet
from boosting import PEERS, fit_trees, raw_table
from measure import Run, Tables, best_time, exact, exact_on, granular, load, local, mean, run, table
from results import Table
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from workloads import Split, workload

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
        goal, rng, work = Classes(2), np.random.default_rng(self.seed), new_job(None)
        rows = TrainingSet(X, Task(codes.astype(np.uint32), 2), np.full(len(X), float(self.C)))
        sample, counts = rows.sampler(rng)(max(24 * self.centres, 8192))
        sample = sample.scaled(counts)
        centres = X[rng.choice(len(X), self.centres, replace=False)].astype(float)
        model = KernelModel(Rbf(self.gamma), centres, np.zeros((1, self.centres)), np.zeros(1))
        for data, tolerance in [(sample, 1e-2), (rows, 1e-3)]:
            model, _ = fit_nystrom(goal, model, data, sample, tolerance, rng, work)
        self.model_ = model
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.model_.classify(X, new_job(None))]


def _subsample(make: Any, name: str, rows: int) -> list[Run]:
    data, runs = load(name), []
    for seed in SEEDS:
        chosen = np.sort(np.random.default_rng(seed).choice(len(data.y), rows, replace=False))
        model = make(random_state=seed, **workload(name).parameters)
        runs.append(run(model, data._replace(X=data.X[chosen], y=data.y[chosen]), 1, 1))
    return runs


@cache
def _random_centres(name: str, size: int) -> list[Run]:
    models = (RandomCentres(size, seed=seed, **workload(name).parameters) for seed in SEEDS)
    return [run(model, load(name), 1, 1) for model in models]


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
        "SVC on a growing subsample, up to all rows": [
            _subsample(SVC, name, count) for count in shares[:-1]
        ]
        + [[exact("ours", name)]],
    }


def _points(title: str, series: dict[str, Series]) -> Table:
    rows = (
        [name, label, mean(runs, "fit"), mean(runs, "score")]
        for name, curves in series.items()
        for label, points in curves.items()
        for runs in points
    )
    return table(title, "workload | method | seconds | accuracy", rows)


def centre_curves() -> Tables:
    names = ("a9a", "cod_rna", "ijcnn1", "covtype-smooth")
    rows = (
        [name, label, size, mean(runs, "score")]
        for name in names
        for label, points in _by_centres(name).items()
        for size, runs in zip(CENTRES, points, strict=True)
    )
    yield table("Accuracy against centres", "workload | method | centres | accuracy", rows)


def time_curves() -> Tables:
    yield _points("Accuracy against time", {n: _by_time(n) for n in ("covtype-smooth", "noisy")})


def local_curves() -> Tables:
    series = {name: _local_series(name) for name in ("covtype", "electricity")}
    yield _points("The local SVM's accuracy against time", series)


def overview() -> Tables:
    """Every model is scored on 10,000 test rows, since scikit-learn's takes minutes for all."""

    def part(data: Split, rows: int | None = None) -> Split:
        return Split(data.X[:rows], data.y[:rows], data.X_test[:10_000], data.y_test[:10_000])

    def exact_series(library: str, *sizes: int | None) -> list[list[Run]]:
        return [[exact_on(library, own, part(load("covtype"), rows))] for rows in sizes]

    def trees(peer: str) -> list[Run]:
        seconds, model = best_time(partial(fit_trees, peer, raw, False), 1)
        predicted = model.predict(raw.X_test).ravel()
        return [Run(model, seconds, 0.0, predicted, 100 * np.mean(predicted == raw.y_test))]

    own, raw, sizes = workload("covtype"), part(raw_table("covtype")), [4000 << s for s in range(4)]
    series = {
        "apg_rs AutoKernelClassifier": [[run(AutoKernelClassifier(random_state=0), raw, 1)]],
        "apg_rs LocalSVC": [
            [run(LocalSVC(random_state=0, **own.parameters), part(load("covtype")))]
        ],
        "apg_rs SVC": exact_series("ours", *sizes, 64_000, 128_000, None),
        "scikit-learn-intelex SVC": exact_series("intelex", *sizes),
        "scikit-learn SVC": exact_series("scikit-learn", *sizes),
    } | {peer: [trees(peer)] for peer in PEERS}
    yield _points("Accuracy against time beside the peers", {"covtype": series})
