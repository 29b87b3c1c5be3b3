"""Classifying by a vote of one SVM for each pair of classes."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from apg_rs._base.calibration import Calibration
from apg_rs._base.estimator import KernelEstimator
from apg_rs._base.resources import job
from apg_rs._base.types import Data, Floats, Labels, Seed
from apg_rs._dask.methods import LazyScore, lazily


def _has_probabilities(estimator: "PairwiseClassifier") -> bool:
    if not estimator._is_probabilistic:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class PairwiseClassifier(LazyScore, ClassifierMixin, KernelEstimator):
    """The methods of scikit-learn's `SVC` that follow a fit."""

    class_weight: dict[Any, float] | str | None
    probability: bool | str
    decision_function_shape: str
    break_ties: bool
    random_state: Seed

    classes_: Labels
    _calibration: Calibration | None

    @property
    def _is_probabilistic(self) -> bool:
        # From 1.9 on, this word is scikit-learn's default, and means False.
        return bool(self.probability) and self.probability != "deprecated"

    @lazily
    def decision_function(self, X: Data) -> Floats:
        """Each row's scores.

        With two classes there is one, positive for `classes_[1]`. With more, there is a column
        for each class or each pair, as `decision_function_shape` says.
        """
        values = self._evaluate(X)
        if len(self.classes_) == 2:
            return values[:, 0]
        return (
            np.asarray(self._model.scores(values))
            if self.decision_function_shape == "ovr"
            else values
        )

    @lazily
    def predict(self, X: Data) -> Labels:
        """Each row's class."""
        break_ties, rows = self._breaks_ties(), self._check_input(X)
        codes = self._model.classify(rows, job(self.n_jobs), break_ties=break_ties)
        labels: Labels = self.classes_[codes]
        return labels

    @available_if(_has_probabilities)
    @lazily
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class.

        A row's likeliest is the one that `predict` gives, unless `class_weight` moves that.
        """
        values = self._evaluate(X)
        if self._calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        if len(self.classes_) == 1:
            return np.ones_like(values)
        return self._calibration.probabilities(self._model, values, self._breaks_ties())

    @available_if(_has_probabilities)
    @lazily
    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def _breaks_ties(self) -> bool:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self.break_ties
