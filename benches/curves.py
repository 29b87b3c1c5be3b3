"""The points of the charts: accuracy against time beside the peers, and against centres."""

from functools import partial

import numpy as np
from apg_rs import AutoKernelClassifier, LocalSVC
from apg_rs._base.kernels import Rbf
from apg_rs._base.resources import new_job
from apg_rs._base.task import Task
from apg_rs._granular.goals import Classes
from apg_rs._granular.nystrom import fit_nystrom
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.training_set import TrainingSet
from boosting import LONG, fit_trees, raw_table
from measure import Run, Tables, best_time, exact_on, granular, load, mean, run, table
from sklearn.base import BaseEstimator, ClassifierMixin
from workloads import Split, workload

CENTRES = (16, 64, 256, 1024)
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


def _random_centres(name: str, size: int) -> list[Run]:
    models = (RandomCentres(size, seed=seed, **workload(name).parameters) for seed in SEEDS)
    return [run(model, load(name), 1, 1) for model in models]


def _by_centres(name: str) -> Series:
    return {
        "APGSVC": [granular(name, max_granules=size) for size in CENTRES],
        "its fit on random centres": [_random_centres(name, size) for size in CENTRES],
    }


def centre_curves() -> Tables:
    names = ("a9a", "cod_rna", "ijcnn1", "covtype-smooth")
    rows = (
        [name, label, size, mean(runs, "score")]
        for name in names
        for label, points in _by_centres(name).items()
        for size, runs in zip(CENTRES, points, strict=True)
    )
    yield table("Accuracy against centres", "workload | method | centres | accuracy", rows)


def overview() -> Tables:
    """Every model is scored on 10,000 test rows, since scikit-learn's takes minutes for all."""

    def part(data: Split, rows: int | None = None) -> Split:
        return Split(data.X[:rows], data.y[:rows], data.X_test[:10_000], data.y_test[:10_000])

    def exact_series(library: str, *sizes: int | None) -> list[Run]:
        return [exact_on(library, own, part(load("covtype"), rows)) for rows in sizes]

    def trees(peer: str) -> list[Run]:
        seconds, model = best_time(partial(fit_trees, peer, raw, False), 1)
        predicted = model.predict(raw.X_test).ravel()
        return [Run(model, seconds, 0.0, predicted, 100 * np.mean(predicted == raw.y_test))]

    own, raw, sizes = workload("covtype"), part(raw_table("covtype")), [4000 << s for s in range(4)]
    series = {
        "apg_rs AutoKernelClassifier": [run(AutoKernelClassifier(random_state=0), raw, 1)],
        "apg_rs LocalSVC": [run(LocalSVC(random_state=0, **own.parameters), part(load("covtype")))],
        "apg_rs SVC": exact_series("ours", *sizes, 64_000, 128_000, None),
        "scikit-learn-intelex SVC": exact_series("intelex", *sizes),
        "scikit-learn SVC": exact_series("scikit-learn", *sizes),
    } | {peer: trees(peer) for peer in ("LightGBM", LONG, "CatBoost")}
    yield table(
        "Accuracy against time on covtype",
        "method | seconds | accuracy",
        ([label, point.fit, point.score] for label, points in series.items() for point in points),
    )
