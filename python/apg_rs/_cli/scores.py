"""Scores that are added up batch by batch, in constant memory."""

import math
from typing import Any

import numpy as np

from apg_rs._base.types import Floats, Indices
from apg_rs._io.tables import ClassTarget, ValueTarget

#: The pairs of true and predicted values that are kept for a plot.
_PLOTTED = 5000


class ClassScore:
    def __init__(self, target: ClassTarget) -> None:
        self.target = target
        #: A line for each true class, and a last one for labels that the model does not know.
        self.confusion = np.zeros((len(target.labels) + 1, len(target.labels)), np.int64)

    def add(self, truth: Floats, answers: Indices) -> None:
        """As from `ClassTarget.encode` and `TableModel.answers`."""
        known = ~np.isnan(truth)
        np.add.at(self.confusion, (truth[known].astype(np.intp), answers[known]), 1)

    def summary(self) -> dict[str, Any] | None:
        totals, right = self.confusion.sum(axis=1), np.append(self.confusion.diagonal(), 0)
        if not totals.any():
            return None
        return {
            "rows": int(totals.sum()),
            "accuracy": float(right.sum() / totals.sum()),
            "balanced_accuracy": float(np.mean(right[totals > 0] / totals[totals > 0])),
        }


class ValueScore:
    def __init__(self, target: ValueTarget) -> None:
        self.target = target
        self.first_pairs = np.empty((0, 2))
        self._rows, self._sums = 0, np.zeros(4)

    def add(self, truth: Floats, answers: Floats) -> None:
        """As from `ValueTarget.encode` and `TableModel.answers`."""
        pairs = np.column_stack([truth, answers])[~np.isnan(truth)]
        self.first_pairs = np.vstack([self.first_pairs, pairs[: _PLOTTED - len(self.first_pairs)]])
        if len(pairs):
            # Measured from one of them, the targets' variance loses nothing to an offset.
            errors, offsets = pairs[:, 0] - pairs[:, 1], pairs[:, 0] - self.first_pairs[0, 0]
            self._sums += np.sum([errors**2, np.abs(errors), offsets, offsets**2], axis=1)
            self._rows += len(pairs)

    def summary(self) -> dict[str, Any] | None:
        if not self._rows:
            return None
        squared, absolute, offset, squared_offset = (self._sums / self._rows).tolist()
        variance = squared_offset - offset**2
        return {
            "rows": self._rows,
            "r2": 1 - squared / variance if variance > 0 else None,
            "rmse": math.sqrt(squared) * self.target.scale,
            "mae": absolute * self.target.scale,
        }


Score = ClassScore | ValueScore


def score_for(target: ClassTarget | ValueTarget) -> Score:
    return ClassScore(target) if isinstance(target, ClassTarget) else ValueScore(target)
