"""The paper's experiment: its data sets, each method's parameters, and one fit on each split."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sklearn.svm
from apg_rs import APGSVC, SVC, paper
from measure import best_time, load
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.model_selection import StratifiedKFold, train_test_split
from workloads import DATA, Split

#: Rätsch's benchmark.
SMALL = (
    *("banana", "breast_cancer", "diabetis", "german", "heart", "image"),
    *("ringnorm", "splice", "thyroid", "titanic", "twonorm", "waveform"),
)
#: The official number of training rows of the sets that get seeded splits, for lack of stored ones.
_TRAINING_ROWS, _SEEDED_SPLITS = (
    {"diabetis": 468, "splice": 1000, "thyroid": 140, "twonorm": 400},
    10,
)
#: These have one split, on which each method runs with several seeds.
LARGE, _SEEDS = ("ijcnn1", "cod_rna", "a9a"), 3

PAPER, TUNED = SETTINGS = "the paper's settings", "tuned"
BASELINES = ("GSVM", "DGSVM", "HGSVM")
#: The exact SVM is tuned over these C, and these multiples of gamma="scale".
_C, _GAMMA = (0.3, 3, 30, 300), (1 / 16, 1 / 4, 1, 4, 16)
#: Fewer training points want other values, so each method then tries these multiples of the best.
_OWN_C, _OWN_GAMMA = (1, 10, 100), (1 / 4, 1)
#: Tuning cross-validates on at most this many of the training rows.
_FOLDS, _TUNING_ROWS = 3, 6000


class Trial(NamedTuple):
    """One model on one split. The accuracy is in percent."""

    accuracy: float
    size: int
    seconds: float


class RandomRows(ClassifierMixin, BaseEstimator):
    """The exact SVM on `size` rows drawn at random, which include both classes."""

    def __init__(self, size: int, C: float, gamma: float, random_state: int) -> None:
        self.size, self.C, self.gamma, self.random_state = size, C, gamma, random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "RandomRows":
        order = np.random.default_rng(self.random_state).permutation(len(y))
        other = np.argmax(y[order] != y[order[0]])
        order[[1, other]] = order[[other, 1]]
        self.rows_ = order[: self.size]
        self.model_ = SVC(C=self.C, gamma=self.gamma).fit(X[self.rows_], y[self.rows_])
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.model_.predict(X)


@cache
def splits(name: str) -> list[Split]:
    if name in LARGE:
        return [load(name)]
    stored = np.load(DATA / f"ida_{name}.npz")
    X, y = stored["X"].astype(np.float64), stored["y"]
    if name in _TRAINING_ROWS:
        orders = (np.random.default_rng(seed).permutation(len(y)) for seed in range(_SEEDED_SPLITS))
        pairs = (np.split(order, [_TRAINING_ROWS[name]]) for order in orders)
    else:
        pairs = zip(stored["train"], stored["test"], strict=True)
    return [Split(X[train], y[train], X[test], y[test]) for train, test in pairs]


def choose_models(X: np.ndarray, y: np.ndarray, setting: str, seed: int) -> dict[str, Any]:
    """Each method with its parameters, chosen from the training rows `X` and `y` alone."""
    best = _Judge(X, y, seed).best
    exact, steps = SVC(C=1000.0, gamma=1.0), [{}]
    if setting == TUNED:
        scale = 1 / (X.shape[1] * X.var())
        exact = best(SVC(C=C, gamma=gamma * scale) for C in _C for gamma in _GAMMA)
        steps = [{"C": C * exact.C, "gamma": g * exact.gamma} for C in _OWN_C for g in _OWN_GAMMA]
    shared = {"C": exact.C, "gamma": exact.gamma}

    def tuned(model: Any) -> Any:
        return best(clone(model).set_params(**step) for step in steps)

    models = {"APG_SVM": tuned(paper.APG_SVM(random_state=seed, **shared))}
    for name in BASELINES:
        mixed = tuned(getattr(paper, name)(random_state=seed, **shared))
        models[name] = best([mixed, clone(mixed).set_params(by_class=True)])
    size = len(clone(models["APG_SVM"]).fit(X, y).centers_)
    return models | {
        "random rows": tuned(RandomRows(size, random_state=seed, **shared)),
        "APGSVC, capped": APGSVC(max_granules=size, random_state=seed, **shared),
        "SVC": exact,
        "scikit-learn": sklearn.svm.SVC(cache_size=2000, **shared),
    }


class _Judge:
    """Cross-validation, with the same folds for every model."""

    def __init__(self, X: np.ndarray, y: np.ndarray, seed: int) -> None:
        if len(y) > _TUNING_ROWS:
            X, _, y, _ = train_test_split(X, y, train_size=_TUNING_ROWS, random_state=seed)
        folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=seed).split(X, y)
        self._folds = [Split(X[train], y[train], X[out], y[out]) for train, out in folds]

    def best(self, models: Iterable[Any]) -> Any:
        first, *others = models
        return max([first, *others], key=self._score) if others else first

    def _score(self, model: Any) -> float:
        return sum(trial(model, fold).accuracy for fold in self._folds)


def trial(model: Any, data: Split) -> Trial:
    model = clone(model)
    seconds, _ = best_time(lambda: model.fit(data.X, data.y), repeats=1)
    accuracy = 100 * np.mean(model.predict(data.X_test) == data.y_test)
    trained_on = getattr(model, "centers_", getattr(model, "rows_", data.y))
    return Trial(float(accuracy), len(trained_on), seconds)


def trials(name: str, models: list[Any]) -> list[Trial]:
    """Of one method, given its model for each split. On a single split, its seed varies."""
    if name in LARGE and not isinstance(models[0], SVC | sklearn.svm.SVC):
        models = [clone(models[0]).set_params(random_state=seed) for seed in range(_SEEDS)]
        return [trial(model, splits(name)[0]) for model in models]
    return [trial(model, data) for model, data in zip(models, splits(name), strict=True)]
