"""The methods of every SVM classifier that follow a fit."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from apg_rs._base.inputs import weigh_classes
from apg_rs._base.record import require
from apg_rs._base.types import Data, Floats, Labels, Seed
from apg_rs._kernel_machine.base import KernelEstimator
from apg_rs._kernel_machine.export import Export
from apg_rs._numerics.calibration import Calibration, are_even
from apg_rs._numerics.expansion import KernelModel
from apg_rs._rows.chunks import ClassCounts
from apg_rs._rows.lazy import LazyScore, lazily


class KernelClassifier(LazyScore, ClassifierMixin, KernelEstimator):
    classes_: Labels
    class_weight: dict[Any, float] | str | None
    decision_function_shape = "ovr"
    break_ties = True
    _calibration: Calibration | None = None

    @lazily
    def decision_function(self, X: Data) -> Floats:
        """Each row's scores.

        With two classes there is one, positive for `classes_[1]`. With more, there is a column
        for each class, or for each pair if `decision_function_shape` is "ovo".
        """
        values = self._evaluate(X)
        if len(self.classes_) == 2:
            return values[:, 0]
        shows_pairs = self.decision_function_shape == "ovo"
        return values if shows_pairs else np.asarray(self._model.scores(values))

    @lazily
    def predict(self, X: Data) -> Labels:
        """Each row's class."""
        break_ties, rows = self._breaks_ties(), self._check_input(X)
        labels: Labels = self.classes_[self._model.classify(rows, self._job, break_ties=break_ties)]
        return labels

    def _breaks_ties(self) -> bool:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self.break_ties

    def _weigh_classes(self, found: ClassCounts) -> Floats:
        """Set `classes_` and `class_weight_`, and return the latter."""
        classes, counts, totals = found
        assert classes is not None
        self.classes_ = classes
        self.class_weight_ = weigh_classes(self.class_weight, classes, counts, totals)
        return self.class_weight_

    def _keep_calibration(self, calibration: Calibration | None) -> None:
        agrees = are_even(self.class_weight_)
        self._calibration = calibration and replace(calibration, agrees=agrees)

    def _probabilities(self, X: Data) -> Floats:
        values = self._evaluate(X)
        if self._calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        if len(self.classes_) == 1:
            return np.ones_like(values)
        return self._calibration.probabilities(self._model, values, self._breaks_ties())

    def _check_state(self) -> None:
        super()._check_state()
        model, calibration = self._model, self._calibration
        count = model.paired_classes or max(model.n_outputs, 2)
        # LIBSVM can make a model of one class, which never chooses a second.
        is_constant = isinstance(model, KernelModel) and count == 2 and not model.vectors.shape[0]
        fewest = count - (is_constant and cast(KernelModel, model).intercepts[0] < 0)
        require(self.classes_.shape in ((count,), (fewest,)), "the classes do not fit the model")
        fits = calibration is None or len(calibration.slopes) == model.n_outputs
        require(fits, "the probabilities' parameters do not fit the model's outputs")

    def _export(self) -> Export:
        export = replace(super()._export(), classes=self.classes_, calibration=self._calibration)
        shows_pairs = self.decision_function_shape == "ovo"
        return replace(export, breaks_ties=self.break_ties, shows_pairs=shows_pairs)


def _has_probabilities(estimator: "PairwiseClassifier") -> bool:
    if not estimator._is_probabilistic:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class PairwiseClassifier(KernelClassifier):
    """One SVM for each pair of classes and a vote, with the probabilities of scikit-learn's."""

    probability: bool | str
    random_state: Seed
    _saved_parts: ClassVar = {"kernel_model": "_model", "calibration": "_calibration"}

    @property
    def _is_probabilistic(self) -> bool:
        # From 1.9 on, this word is scikit-learn's default, and means False.
        return bool(self.probability) and self.probability != "deprecated"

    @available_if(_has_probabilities)
    @lazily
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class.

        A row's likeliest is the one that `predict` gives, unless `class_weight` moves that.
        """
        return self._probabilities(X)

    @available_if(_has_probabilities)
    @lazily
    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))
