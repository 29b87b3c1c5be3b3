"""Chunks of rows, each of which is checked by itself. Rows in memory are one chunk."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from apg_rs._base.inputs import (
    borrowable,
    check_classes,
    check_targets,
    check_training_rows,
    distinct_labels,
    read_weights,
    require_weight,
)
from apg_rs._base.task import Task, scale_bounds
from apg_rs._base.types import Data, Floats, Indices, Labels, Rows
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._rows.backend import Backend


class ClassCounts(NamedTuple):
    """The classes, and the rows and the weight of each. For regression all rows are of one."""

    classes: Labels | None
    counts: Indices
    totals: Floats

    @classmethod
    def of(cls, classes: Labels | None, y: Any, weights: Floats) -> Self:
        """`y` has the targets, or their indices among the `classes`."""
        if classes is None:
            return cls(None, np.array([len(y)]), weights.sum(keepdims=True))
        return cls(classes, np.bincount(y), np.bincount(y, weights).astype(np.float64))

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        """That of all chunks, which must leave something to learn."""
        classes, indices = None, np.zeros(len(parts), np.intp)
        if chunk_classes := [part.classes for part in parts if part.classes is not None]:
            classes, codes = distinct_labels(np.concatenate(chunk_classes))
            check_classes(classes)
            indices = codes.astype(np.intp)
        counts = np.bincount(indices, np.concatenate([part.counts for part in parts]))
        totals = np.bincount(indices, np.concatenate([part.totals for part in parts]))
        require_weight(totals.astype(np.float64))
        return cls(classes, counts.astype(np.int64), totals.astype(np.float64))


class ChunkSettings(NamedTuple):
    """What all chunks must agree on."""

    C: float
    #: The classes of all rows, and a factor on the weight of each.
    classes: Labels | None
    factors: Floats
    epsilon: float = 0.0


class Chunk(NamedTuple):
    """Checked rows. `y` has their targets, or their indices among the chunk's own `classes`."""

    X: Rows
    y: Any
    weights: Floats
    classes: Labels | None
    #: Tells these rows from those of the same chunk made again, which may be in another order.
    identity: UUID

    @classmethod
    def check(cls, estimator: Any, X: Data, y: ArrayLike, weights: ArrayLike | None) -> Self:
        # A mapped file is read in pieces, so it keeps its type and order.
        options = {"dtype": "numeric"} if isinstance(X, np.memmap) else {}
        X, y = check_training_rows(estimator, X, y, **options)
        classes, y = distinct_labels(y) if is_classifier(estimator) else (None, check_targets(y))
        return cls(X, y, read_weights(weights, X.shape[0]), classes, uuid4())

    def class_counts(self) -> ClassCounts:
        return ClassCounts.of(self.classes, self.y, self.weights)

    def with_settings(self, settings: ChunkSettings) -> TrainingSet:
        if settings.classes is None or self.classes is None:
            task, weights = Task(targets=borrowable(self.y), epsilon=settings.epsilon), self.weights
        else:
            codes = np.searchsorted(settings.classes, self.classes).astype(np.uint32)[self.y]
            task = Task(codes, len(settings.classes))
            weights = self.weights * settings.factors[codes]
        return TrainingSet(self.X, task, scale_bounds(settings.C, weights))


class CheckedInput(NamedTuple):
    """All checked rows."""

    class_counts: ClassCounts
    with_settings: Callable[[ChunkSettings], Backend]
