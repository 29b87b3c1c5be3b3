"""What differs between classes and values: the loss's hinge, the mixing degree, the score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import expit

from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices
from apg_rs._solvers.rows import Granules, InMemory

#: Ten classes have 45 pairs, each with a Hessian of its own.
MAX_PAIRED_CLASSES = 10
#: A residual beyond this many times the median is an outlier, and counts as that much.
_OUTLYING = 10


class Goal(Protocol):
    """A kind of learning. `values` are a model's outputs, with a row for each of `rows`."""

    @property
    def signs(self) -> Floats:
        """A row for each output: 1 for its positive classes, −1 for its negative, or else 0."""

    @property
    def paired_classes(self) -> int | None:
        """The number of classes, if there are several outputs and each is for a pair of them."""

    def huber_width(self, rows: InMemory, values: Floats) -> float:
        """Half the width of the quadratic part of the Huberised hinge."""

    def from_hinge(self, rows: InMemory, values: Floats) -> Floats:
        """Each value's distance from the nearest hinge of its loss."""

    def nearness(self, rows: InMemory, values: Floats) -> Floats:
        """From 0 to 1: how near each row is to the boundary, or to the wrong side of it."""

    def mixing_degree(self, rows: InMemory, values: Floats, granules: Granules) -> Floats:
        """From 0 to 1: how far each granule's members disagree."""

    def error(self, rows: InMemory, values: Floats) -> float:
        """A smooth measure of the error on held-out rows."""

    def least_gain(self, error: float) -> float:
        """By how much a round must lower `error` to have paid."""

    def exemplar_task(self, rows: InMemory, granules: Granules) -> Task:
        """The task in which each granule counts as one row."""


def class_totals(task: Task, weights: Floats, membership: Indices, granules: int) -> Floats:
    """For each granule, the weight of its members in each class."""
    assert task.labels is not None
    cells = membership.astype(np.intp) * task.classes + task.labels
    totals = np.bincount(cells, weights, granules * task.classes)
    return totals.astype(np.float64).reshape(granules, task.classes)


def class_mixing(totals: Floats) -> Floats:
    """(1 − the largest class's share) · K / (K − 1): 0 when pure, 1 when evenly mixed."""
    weights, count = totals.sum(axis=1), totals.shape[1]
    largest = np.divide(totals.max(axis=1), weights, out=np.ones_like(weights), where=weights > 0)
    return np.asarray((1 - largest) * count / (count - 1))


def without_outliers(residuals: Floats, epsilon: float) -> Floats:
    """Clipped, so that a few wild targets do not decide a mean."""
    limit = _OUTLYING * (np.median(np.abs(residuals)) + epsilon) or np.inf
    return np.asarray(residuals.clip(-limit, limit))


def _mean(values: Floats, rows: InMemory) -> float:
    return float(np.average(values, weights=rows.bounds))


@dataclass(frozen=True)
class Classes:
    """An output for each pair of classes, as in the exact SVM.

    Past `MAX_PAIRED_CLASSES` there is one for each class against the rest. That is far cheaper,
    but less accurate where a class lies between others and the kernel is wide.
    """

    count: int

    @property
    def paired_classes(self) -> int | None:
        return self.count if 2 < self.count <= MAX_PAIRED_CLASSES else None

    @cached_property
    def signs(self) -> Floats:
        own = np.eye(self.count)
        if self.paired_classes:
            first, second = np.triu_indices(self.count, 1)
            return np.asarray(own[first] - own[second])
        return np.array([[-1.0, 1.0]]) if self.count == 2 else 2 * own - 1

    def _margins(self, rows: InMemory, values: Floats) -> Floats:
        """y · f for each output, and infinity where the row is of neither side."""
        signs = self.signs.T[rows.task.labels]
        return np.where(signs == 0, np.inf, signs * values)

    def _class_totals(self, rows: InMemory, granules: Granules) -> Floats:
        return class_totals(rows.task, rows.bounds, granules.membership, granules.number)

    def huber_width(self, rows: InMemory, values: Floats) -> float:
        """Wide where many rows are in the margin: that averages their noise out, and converges
        fast. Narrow where few are, or the many rows just beyond it would outvote a rare class."""
        inside = _mean(self._margins(rows, values).min(axis=1) < 0.9, rows)
        return float(np.clip(3 * inside, 0.25, 1.0))

    def from_hinge(self, rows: InMemory, values: Floats) -> Floats:
        return np.asarray(np.abs(1 - self._margins(rows, values)))

    def nearness(self, rows: InMemory, values: Floats) -> Floats:
        """1 for a row inside the margin or beyond it, fading on the right side."""
        return np.asarray(expit(4 * (1 - self._margins(rows, values).min(axis=1))))

    def mixing_degree(self, rows: InMemory, values: Floats, granules: Granules) -> Floats:
        return class_mixing(self._class_totals(rows, granules))

    def error(self, rows: InMemory, values: Floats) -> float:
        """The error rate, with a sigmoid for the 0-1 loss, so that few rows measure it well."""
        margins = self._margins(rows, values)
        lead = margins.min(axis=1)
        if self.count > MAX_PAIRED_CLASSES:
            # The own class's output against the largest other.
            is_own = self.signs.T[rows.task.labels] > 0
            lead = (values[is_own] + np.where(is_own, np.inf, margins).min(axis=1)) / 2
        return _mean(expit(-4 * lead), rows)

    def least_gain(self, error: float) -> float:
        """A fifth of a point, or less where errors are rare: they may all be one class's."""
        return min(0.002, 0.05 * error)

    def exemplar_task(self, rows: InMemory, granules: Granules) -> Task:
        majority = self._class_totals(rows, granules).argmax(axis=1)
        return rows.task._replace(labels=majority.astype(np.uint32))


@dataclass(frozen=True)
class Values:
    """One output, within `epsilon` of the target."""

    epsilon: float

    @property
    def signs(self) -> Floats:
        return np.empty((1, 0))

    @property
    def paired_classes(self) -> None:
        return None

    def _residuals(self, rows: InMemory, values: Floats) -> Floats:
        assert rows.task.targets is not None
        return without_outliers(rows.task.targets - values[:, 0], self.epsilon)

    def huber_width(self, rows: InMemory, values: Floats) -> float:
        """A share of the typical residual, which has the targets' unit."""
        return 0.5 * max(
            _mean(np.abs(self._residuals(rows, values)), rows), self.epsilon / 2, 1e-100
        )

    def from_hinge(self, rows: InMemory, values: Floats) -> Floats:
        return np.asarray(np.abs(np.abs(self._residuals(rows, values)) - self.epsilon)[:, None])

    def nearness(self, rows: InMemory, values: Floats) -> Floats:
        """1 for a row outside the tube, fading inside it."""
        excess = np.abs(self._residuals(rows, values)) - self.epsilon
        return np.asarray(expit(2 * excess / self.huber_width(rows, values)))

    def mixing_degree(self, rows: InMemory, values: Floats, granules: Granules) -> Floats:
        """The spread of the granule's residuals, as a share of the largest spread."""
        weights = np.maximum(granules.total(rows.bounds), 1e-300)
        spread = np.sqrt(granules.total(rows.bounds * self._residuals(rows, values) ** 2) / weights)
        return np.asarray(spread / max(spread.max(), 1e-300))

    def error(self, rows: InMemory, values: Floats) -> float:
        """The root-mean-square error."""
        return float(np.sqrt(_mean(self._residuals(rows, values) ** 2, rows)))

    def least_gain(self, error: float) -> float:
        return 0.008 * error

    def exemplar_task(self, rows: InMemory, granules: Granules) -> Task:
        assert rows.task.targets is not None
        weights = np.maximum(granules.total(rows.bounds), 1e-300)
        return rows.task._replace(targets=granules.total(rows.bounds * rows.task.targets) / weights)
