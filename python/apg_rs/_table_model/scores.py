"""Scores that are added up batch by batch, in constant memory."""

import math
from typing import Any

import numpy as np
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score

from apg_rs._base.types import Floats, Indices
from apg_rs._tables.encode.targets import ClassTarget, Target, ValueTarget

#: Curves and ROC AUC come from all rows up to this many, and then from a random half, and so on.
_MAX_SAMPLED_ROWS = 1 << 19
#: Neighbours can give the true class no chance at all, which would make the log loss infinite.
_MIN_PROBABILITY = 1e-7
#: An error is clearly lower than the baseline's under this share of it.
_CLEAR_GAIN = 0.995
#: The 0.95 quantile of the normal distribution.
_NORMAL_95 = 1.645


def decision_values(estimator: Any, X: Any) -> Any:
    """For kNN, which has none, the probabilities: of two classes, the second's less ½."""
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(X)
    probabilities = estimator.predict_proba(X)
    return probabilities[:, 1] - 0.5 if probabilities.shape[1] == 2 else probabilities


def class_outputs(estimator: Any, X: Any, classes: int) -> dict[str, Any]:
    """The `values` and `proba` for `ClassScore.add`, as far as the estimator has them."""
    outputs = {}
    if classes == 2:
        outputs["values"] = decision_values(estimator, X)
    if classes and hasattr(estimator, "predict_proba"):
        outputs["proba"] = estimator.predict_proba(X)
    return outputs


class _Reservoir:
    """A uniform sample of the rows of some columns."""

    def __init__(self) -> None:
        self._rng, self._share = np.random.default_rng(0), 1.0
        self._parts: list[Floats] = []

    def add(self, *columns: Any) -> None:
        self._parts.append(np.array(columns)[:, self._rng.random(len(columns[0])) < self._share])
        while sum(part.shape[1] for part in self._parts) > _MAX_SAMPLED_ROWS:
            rows, self._share = self.columns, self._share / 2
            self._parts = [rows[:, self._rng.random(rows.shape[1]) < 0.5]]

    @property
    def columns(self) -> Floats:
        return np.hstack(self._parts)


class ClassScore:
    def __init__(self, target: ClassTarget, positive: str | None = None) -> None:
        self.target, self._positive = target, positive
        #: A row for each true class, and a last one for labels that the model does not know.
        self.confusion = np.zeros((len(target.labels) + 1, len(target.labels)))
        self._rows, self._sample = 0, _Reservoir()
        #: Whether the likeliest class is the true one, the weight, and that class's probability.
        self.confidence = _Reservoir()
        #: The sum over the rows, if there are probabilities.
        self._log_loss: float | None = None

    def add(
        self,
        truth: Floats,
        weights: Floats,
        answers: Indices,
        values: Floats | None = None,
        proba: Floats | None = None,
    ) -> None:
        """`values` are the decision values of two classes, and `proba` has a column for each."""
        known = ~np.isnan(truth)
        np.add.at(self.confusion, (truth[known].astype(np.intp), answers[known]), weights[known])
        self._rows += int(known.sum())
        rows = np.flatnonzero(truth >= 0)
        if proba is not None:
            of_truth = proba[rows, truth[rows].astype(np.intp)].clip(_MIN_PROBABILITY)
            self._log_loss = (self._log_loss or 0.0) - float(weights[rows] @ np.log(of_truth))
            is_right = proba[rows].argmax(axis=1) == truth[rows]
            self.confidence.add(is_right, weights[rows], proba[rows].max(axis=1))
        if values is not None:
            columns = [truth, weights, values, *([] if proba is None else [proba[:, 1]])]
            self._sample.add(*(column[rows] for column in columns))

    @property
    def positive(self) -> int:
        """Of two classes the given one, or the rarer, whose precision and recall are harder won."""
        if self._positive in self.target.labels:
            return self.target.labels.index(str(self._positive))
        return int(self.confusion[1].sum() <= self.confusion[0].sum())

    def ranking(self) -> list[Floats]:
        """Whether rows are `positive`, their weights, and their values for that class, if any."""
        if len(self.target.labels) != 2 or not self.confusion[:2].any(axis=1).all():
            return []
        truth, weights, scores, *proba = self._sample.columns
        if not self.positive:
            scores, proba = -scores, [1 - column for column in proba]
        return [truth == self.positive, weights, scores, *proba] if np.ptp(truth) else []

    def summary(self) -> dict[str, Any] | None:
        totals, right = self.confusion.sum(axis=1), np.append(self.confusion.diagonal(), 0)
        if not totals.any():
            return None
        summary: dict[str, Any] = {
            "rows": self._rows,
            "accuracy": float(right.sum() / totals.sum()),
            "balanced_accuracy": float(np.mean(right[totals > 0] / totals[totals > 0])),
            "baseline_accuracy": float(totals[:-1].max() / totals.sum()),
            "baseline_balanced_accuracy": 1 / int(np.count_nonzero(totals)),
        }
        if self._log_loss is not None and totals[:-1].any():
            # The last digits would depend on how the rows came in batches.
            summary["log_loss"] = round(self._log_loss / float(totals[:-1].sum()), 10)
            summary["baseline_log_loss"] = float(entropy(totals[:-1]))
        if ranking := self.ranking():
            (truth, weights, scores, *_), positive = ranking, self.positive
            found, answered = right[positive], self.confusion[:, positive].sum()
            summary |= {
                "positive": self.target.labels[positive],
                "roc_auc": float(roc_auc_score(truth, scores, sample_weight=weights)),
                "precision": float(found / answered) if found else 0.0,
                "recall": float(found / totals[positive]),
            }
        return summary

    def beats_baseline(self) -> bool:
        """Accuracy is the last word only without a ranking: of a rare class it says nothing."""
        if not (figures := self.summary()):
            return True
        if figures.get("log_loss", math.inf) < _CLEAR_GAIN * figures.get("baseline_log_loss", 0):
            return True
        if "roc_auc" not in figures:
            names = ("accuracy", "balanced_accuracy")
            return any(figures[name] > figures[f"baseline_{name}"] for name in names)
        # Above chance by a one-sided Mann-Whitney test at 5%.
        is_positive = self.ranking()[0]
        pairs = is_positive.sum() * (1 - is_positive).sum()
        return bool(
            figures["roc_auc"] > 0.5 + _NORMAL_95 * math.sqrt((len(is_positive) + 1) / (12 * pairs))
        )


class ValueScore:
    def __init__(self, target: ValueTarget) -> None:
        self.target = target
        #: Of true and predicted values, and their weights.
        self.sample = _Reservoir()
        self._rows, self._sums, self._origin = 0, np.zeros(5), math.nan

    def add(self, truth: Floats, weights: Floats, answers: Floats) -> None:
        truth, weights, answers = (column[~np.isnan(truth)] for column in (truth, weights, answers))
        if len(truth):
            # Measured from one of them, the targets' variance loses nothing to an offset.
            self._origin = self._origin if self._rows else truth[0]
            errors, offsets = truth - answers, truth - self._origin
            terms = [np.ones(len(truth)), errors**2, np.abs(errors), offsets, offsets**2]
            self._sums += np.sum(weights * terms, axis=1)
            self._rows += len(truth)
            self.sample.add(truth, answers, weights)

    def summary(self) -> dict[str, Any] | None:
        if not self._sums[0]:
            return None
        squared, absolute, offset, squared_offset = (self._sums[1:] / self._sums[0]).tolist()
        variance = max(squared_offset - offset**2, 0.0)
        return {
            "rows": self._rows,
            "r2": 1 - squared / variance if variance > 0 else None,
            "rmse": math.sqrt(squared) * self.target.scale,
            "mae": absolute * self.target.scale,
            "baseline_rmse": math.sqrt(variance) * self.target.scale,
        }

    def beats_baseline(self) -> bool:
        figures = self.summary()
        return not figures or bool(figures["rmse"] < _CLEAR_GAIN * figures["baseline_rmse"])


Score = ClassScore | ValueScore


def score_for(target: Target, positive: str | None = None) -> Score:
    """Its `add` takes targets as `Target.encode` gives them, and answers in the same form."""
    return ClassScore(target, positive) if isinstance(target, ClassTarget) else ValueScore(target)
