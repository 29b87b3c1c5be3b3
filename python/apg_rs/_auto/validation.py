"""Which rows validate the candidates, and how much their answers on those rows tell."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Mask
from apg_rs._numerics.sampling import weight_cap
from apg_rs._numerics.splitter import Split, Splitter
from apg_rs._numerics.training_set import TrainingSet


def draw_splits(splitter: Splitter, outputs: int, rng: np.random.Generator) -> list[Split]:
    rows, units = len(splitter), splitter.units
    if rows < Options.FEW_ROWS or (
        units is not None and len(np.unique(units)) < Options.FEW_GROUPS
    ):
        return splitter.splits(Options.FOLDS, Options.FOLDS, rng)
    parts = int(np.clip(rows // Options.ENOUGH_HELD_OUT_ROWS, *Options.PARTS_RANGE))
    parts = max(parts, math.ceil(rows * outputs / Options.MAX_HELD_OUT_VALUES))
    if splitter.times is None:
        return splitter.splits(parts, 1, rng)
    # One stretch says little of the next, but each takes a search of its own.
    return splitter.splits(
        Options.STRETCH_PARTS, Options.FOLDS if rows < Options.ONE_STRETCH_ROWS else 1, rng
    )


@dataclass(frozen=True, eq=False)
class Validation:
    """Each split learns its encoding and its metric without its test rows."""

    #: All rows, as the final model learns them.
    rows: TrainingSet
    #: Each row's class, or None for a quantity. For two classes, the rows' targets are 0 and 1.
    codes: Indices | None
    splitter: Splitter
    splits: list[Split]
    #: All rows as each split encodes them. They are `rows` itself unless that takes the target.
    encoded: list[TrainingSet]
    #: Whether the splitter's units are groups, and not just copies, which new rows may well equal.
    has_groups: bool = False

    @property
    def metric_clusters(self) -> Indices | None:
        """Rows with the same number are left out of a metric's loss together."""
        is_dependent = self.has_groups or self.splitter.times is not None
        return self.splitter.clusters() if is_dependent else None

    def labelled(self, rows: TrainingSet) -> TrainingSet:
        """All `rows` with two classes as labels, where a ridge has them as targets."""
        return (
            rows
            if self.codes is None
            else replace(rows, task=Task(self.codes, max(rows.classes, 2)))
        )

    @property
    def leaves_one_out(self) -> bool:
        """Whether a test row is answered by a ridge of all other rows, which is then the final one.

        Otherwise the ridge has only the split's training rows, and is fitted anew at the end.
        """
        return self.splitter.is_independent and self.encoded[0] is self.rows

    @property
    def has_few_rows(self) -> bool:
        return len(self.rows) < Options.FEW_ROWS

    @property
    def is_folded(self) -> bool:
        """If so, each split's descents are short, and the mean of their models makes up for it."""
        return self.has_few_rows or len(self.splits) > 1

    @cached_property
    def held(self) -> Indices:
        """The test rows of one split after another. Held-out answers are in this order."""
        return np.concatenate([split.test for split in self.splits])

    @cached_property
    def weights(self) -> Floats:
        """Of the held-out rows, with the mean 1. One heavy row alone must not judge a model."""
        weights = self.rows.weights[self.held]
        size = min(Options.MIN_EFFECTIVE_ROWS, len(weights) / 4)
        weights = np.minimum(weights, weight_cap(weights, size))
        return np.asarray(weights / weights.mean())

    @cached_property
    def truth(self) -> Floats:
        """What each output should be on the held-out rows."""
        return self.rows.task.take(self.held).outputs()

    @cached_property
    def means(self) -> Floats:
        """The best constant for each output."""
        return self._means_of(slice(None))

    @cached_property
    def baseline(self) -> Floats:
        """For each held-out row, the best constant on the rows that its model is fitted to."""
        means = [
            self.means if self.leaves_one_out else self._means_of(split.train)
            for split in self.splits
        ]
        return np.asarray(np.array(means)[self.split_of])

    @cached_property
    def split_of(self) -> Indices:
        """For each held-out row, the split that tests it."""
        return np.repeat(np.arange(len(self.splits)), [len(split.test) for split in self.splits])

    @property
    def nearest_to_new(self) -> Mask | slice:
        """Of the held-out rows, the latest stretch of time, or else all."""
        return slice(None) if self.splitter.times is None else self.split_of == 0

    def drifts(self, misses: Floats) -> Floats:
        """With a time, the mean of the `misses` in each held-out row's cluster. Otherwise 0."""
        if self.splitter.times is None:
            return np.zeros_like(misses)
        cluster_of = np.unique(self.clusters, return_inverse=True)[1]
        sums, sizes = (
            np.bincount(cluster_of, self.weights * values) for values in (misses[:, 0], 1)
        )
        return np.asarray((sums / sizes)[cluster_of, None])

    def error(self, estimates: Floats, rows: Mask | slice = slice(None)) -> float:
        """The mean squared error on held-out `rows`, which for classes is Brier's score."""
        return float(np.average(self.losses(estimates)[rows], weights=self.weights[rows]))

    def losses(self, estimates: Floats) -> Floats:
        """Each held-out row's squared error."""
        errors = estimates - self.truth
        return _dots(errors, errors)

    def evidence(self, estimates: Floats) -> Floats:
        """The weights, scaled to sum to the number of independent rows that would tell as much.

        That is Kish's effective sample size over the design effect of the clusters, for the slope
        of the truth on these `estimates`. See Kish, "Survey sampling", 1965, section 5.4.
        """
        weights = self.weights / np.square(self.weights).mean()
        if self.splitter.is_independent:
            return np.asarray(weights)
        predicted, observed = estimates - self.baseline, self.truth - self.baseline
        slope = (weights * _dots(predicted, observed)).sum() / (
            (weights * _dots(predicted, predicted)).sum() or 1.0
        )
        scores = weights * _dots(predicted, observed - slope * predicted)
        clustered = np.square(np.bincount(self.clusters, scores)).sum()
        return np.asarray(weights / max(1.0, clustered / (np.square(scores).sum() or 1.0)))

    @cached_property
    def clusters(self) -> Indices:
        """Of the held-out rows."""
        return self.splitter.take(self.held).clusters()

    def _means_of(self, rows: Indices | slice) -> Floats:
        task, weights = self.rows.task.take(rows), self.rows.weights[rows]
        if task.labels is not None:
            return np.asarray(np.bincount(task.labels, weights, task.classes) / weights.sum())
        assert task.targets is not None
        return np.average(task.targets, weights=weights, keepdims=True)


def _dots(a: Floats, b: Floats) -> Floats:
    """The product of each row of `a` with that of `b`."""
    return np.asarray(np.einsum("ij,ij->i", a, b))
