"""Fitting an estimator to a `Dataset`, so that all it learns from the target follows the split."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline

from apg_rs._auto.base import AutoKernel
from apg_rs._auto.options import Options as AutoOptions
from apg_rs._auto.options import SmallOptions
from apg_rs._auto.preparation import EncodedRows
from apg_rs._base.parameters import generator
from apg_rs._base.pipelines import first_steps, last_step
from apg_rs._base.types import Indices, Rows
from apg_rs._kernel_machine.classifiers import KernelClassifier
from apg_rs._numerics.held_out import HeldOutValues
from apg_rs._table_model.dataset import Dataset
from apg_rs._table_model.scores import Score, class_outputs, score_for
from apg_rs._tables.encode.layouts import Layout, NamedColumns
from apg_rs._tables.encode.targets import Target, ValueTarget
from apg_rs._tables.encode.training import TrainingTable
from apg_rs._tuning.estimator import KernelSearchCV

#: The splits on which an SVM's probabilities are calibrated, where there are groups or a time.
CALIBRATION_SPLITS = 3
#: On fewer rows, or fewer of a class, the blend's weights would flatter an auto model's own score.
MIN_SELF_SCORED_ROWS = 1000
MIN_SELF_SCORED_CLASS_ROWS = 50


class FittedTable(NamedTuple):
    columns: Layout
    estimator: Any

    @property
    def encodes_itself(self) -> bool:
        """Whether the columns are the estimator's own."""
        estimator = self.estimator
        return isinstance(estimator, AutoKernel) and estimator._encoder._columns is self.columns

    def given(self, rows: Rows) -> Any:
        """Encoded rows as the estimator takes them."""
        return EncodedRows(rows) if self.encodes_itself else rows


def takes_table(estimator: Any, data: Dataset) -> bool:
    """Whether it is an auto model, which learns its target encodings inside its own splits."""
    is_named = isinstance(data.table.encoding.columns, NamedColumns)
    return is_named and isinstance(estimator, AutoKernel)


def fit(estimator: Any, data: Dataset, seed: int) -> FittedTable:
    """A copy of `estimator`, fitted to all of `data`."""
    if takes_table(estimator, data):
        given = data.for_auto_model()
        estimator = clone(estimator).fit(given, given.y)
        return FittedTable(estimator._encoder._columns, estimator)
    if isinstance(last_step(estimator), AutoKernel) and data.table.structure.has_groups_or_time:
        raise ValueError(
            "Inside a pipeline, an auto model would not know the table's groups or time. Pass it "
            "alone: it encodes and scales by itself."
        )
    columns, batch = data.for_training(generator(seed))
    estimator = batch.fit(clone(estimator))
    if needs_calibration(estimator, data) and last_step(estimator)._calibration:
        _calibrate(estimator, data.at_hand(), seed)
    return FittedTable(columns, estimator)


def scores_itself(estimator: Any, data: Dataset, share: float) -> bool:
    """Whether the rows that an auto model holds out anyway will do in place of this `share`.

    A few groups or stretches of time would not: its choices could fit those.
    """
    if not (takes_table(estimator, data) and 0 < share <= 1 / AutoOptions.PARTS_RANGE[0]):
        return False
    table, weights = data.table, data.table.weights / data.table.weights.max()
    effective = weights.sum() ** 2 / np.square(weights).sum()
    rarest = np.bincount(table.splitter.strata, weights > 0).min()
    enough = min(effective / MIN_SELF_SCORED_ROWS, rarest / MIN_SELF_SCORED_CLASS_ROWS)
    has_enough = enough >= (SmallOptions.PARTS if estimator.max_granules else 1)
    # On a cluster, a second fit would have only the sample.
    return bool(has_enough or len(data) > len(table)) and table.splitter.is_independent


def internal_score(estimator: AutoKernel, target: Target) -> Score:
    """An auto model's score on the rows that it held out itself. It must be freshly fitted."""
    assert estimator._held_out is not None
    (score := score_for(target)).add(**estimator._held_out)
    return score


def needs_calibration(estimator: Any, data: Dataset) -> bool:
    """Whether an SVM's calibration, which is on random rows, has ignored groups or a time."""
    is_svm = isinstance(last_step(estimator), KernelClassifier)
    return is_svm and data.table.structure.has_groups_or_time


def _calibrate(estimator: Any, data: Dataset, seed: int) -> None:
    """Calibrate anew on the splitter's rows. Together these fits have the SVM's `max_time`."""
    svm = last_step(estimator)
    rng, found, classes = generator(seed), [], svm.classes_
    seconds = svm.max_time and svm.max_time / CALIBRATION_SPLITS
    for train, test in data.table.splitter.splits(CALIBRATION_SPLITS, CALIBRATION_SPLITS, rng):
        training, scored = data.take(train), data.take(test[np.isin(data.table.y[test], classes)])
        if len(np.unique(training.table.y)) < len(classes) or not len(scored):
            continue
        columns, batch = training.for_training(rng)
        last_step(trial := clone(estimator)).set_params(
            probability=False, max_time=seconds, verbose=False
        )
        model = last_step(batch.fit(trial))._model
        if model.paired_classes == svm._model.paired_classes:
            X, codes = scored.for_scoring(columns).X, np.searchsorted(classes, scored.table.y)
            X = X if (front := first_steps(trial)) is None else front.transform(X)
            found.append(HeldOutValues.of(model, X, codes, scored.table.weights, svm._job))
    if found:
        calibration = HeldOutValues.joined(found).calibration(svm._model)
        svm._calibration = replace(calibration, agrees=svm._calibration.agrees)


def scored(trial: FittedTable, test: Dataset) -> Score:
    """The score of a model on rows that it was fitted without."""
    score, estimator = score_for(test.target), trial.estimator
    batch, classes = test.for_scoring(trial.columns), len(test.target.labels)
    X, truth = trial.given(batch.X), batch.y.astype(np.float64)
    weights = 1 + 0 * truth if batch.weights is None else batch.weights
    arrays = {"truth": truth, "weights": weights, "answers": estimator.predict(X)}
    if isinstance(test.target, ValueTarget):
        arrays["answers"] = test.target.bounded(arrays["answers"])
    arrays |= class_outputs(estimator, X, classes)
    if "proba" in arrays:
        # A class that only the latest rows have gets the probability 0.
        arrays["proba"] = arrays["proba"] @ np.eye(classes)[estimator.classes_]
    for piece in test.pieces(list(arrays.values())):
        score.add(**dict(zip(arrays, piece, strict=True)))
    return score


def count_folds(cv: Any) -> int:
    """The folds to draw from the table's split, or 0 if `cv` has its own."""
    return int(check_cv(cv).get_n_splits()) if isinstance(cv, Integral | None) else 0


def tuned(search: KernelSearchCV, data: Dataset, seed: int) -> tuple[Any, KernelSearchCV]:
    """The best estimator, unfitted, and the search. Each fold learns its own encoding."""
    data, template = data.splittable(), search._estimator
    table, cv = data.table, search.cv
    if folds := count_folds(cv):
        cv = table.splitter.splits(folds, folds, generator(seed))
        sizes = np.bincount(table.y) if table.classes else np.array([len(table) // 2])
        if sizes.max() < folds or np.count_nonzero(sizes > 1) < min(len(sizes), 2):
            raise ValueError(f"There are too few rows for {folds} folds.")
        if len(cv) < (1 if table.structure.time else folds):
            what = "times" if table.structure.time else "groups"
            raise ValueError(f"There are too few {what} for {folds} folds.")
    steps = template.steps if isinstance(template, Pipeline) else [("svm", template)]
    pipeline = Pipeline([("table", _FoldEncoder(table, seed)), *steps])
    _, y, weights = data.batch(None)
    search = clone(search).set_params(estimator=pipeline, cv=cv, refit=False)
    search.fit(np.arange(len(table))[:, None], y, weights, table.structure.groups)
    prefix = "" if isinstance(template, Pipeline) else "svm__"
    best = {name.removeprefix(prefix): value for name, value in search.best_params_.items()}
    return clone(template).set_params(**best), search


class _FoldEncoder(BaseEstimator):
    """Turns row numbers into the table's rows, encoded by the targets of those it was fitted to."""

    def __init__(self, table: TrainingTable, seed: int) -> None:
        self.table, self.seed = table, seed

    def __sklearn_clone__(self) -> Self:
        """Without a copy of the table."""
        return type(self)(self.table, self.seed)

    def fit(self, rows: Indices, y: Any = None) -> Self:
        self.fit_transform(rows)
        return self

    def fit_transform(self, rows: Indices, y: Any = None) -> Rows:
        table = replace(self.table, raw={}).take(rows[:, 0])
        self.columns_, X = table.encode(generator(self.seed))
        return X

    def transform(self, rows: Indices) -> Rows:
        return self.table.encoding.take(rows[:, 0]).under(self.columns_)
