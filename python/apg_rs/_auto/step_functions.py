"""A step function of each column, as further columns, for tables in which single values matter.

They are an additive model, fitted by backfitting: Hastie and Tibshirani, "Generalized additive
models", Statistical Science 1(3), 1986.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._base.record import Record, Signed, Vector, require
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._numerics.splitter import Splitter
from apg_rs._numerics.training_set import TrainingSet


@dataclass(eq=False)
class StepFunctions(Record):
    """For each of `columns`, ascending edges and a height for each interval that they make."""

    columns: Signed
    edges: list[Vector]
    heights: list[Vector]

    def check(self) -> None:
        fits = [len(edges) + 1 for edges in self.edges] == list(map(len, self.heights))
        require(fits and len(self.columns) == len(self.edges), "a step lacks its height")

    @classmethod
    def flat(cls, X: Singles, columns: Indices) -> Self | None:
        """For those of `columns` that have many values, if any has."""
        sample = X[:: len(X) // Options.EDGE_ROWS + 1]
        found = {column: _edges(sample[:, column]) for column in columns.tolist()}
        if not (
            kept := [column for column, edges in found.items() if len(edges) >= Options.MIN_STEPS]
        ):
            return None
        edges = [found[column] for column in kept]
        return cls(np.array(kept), edges, [np.zeros(len(found[column]) + 1) for column in kept])

    def fitted(
        self, rows: TrainingSet, splitter: Splitter, train: Indices, rng: np.random.Generator
    ) -> tuple[Self, Singles]:
        """From the rows `train`. Also returns all rows, extended without their own targets."""
        assert rows.task.targets is not None
        is_train = np.zeros(len(rows), bool)
        is_train[train] = True
        indices, fold_of = (
            self._step_indices(rows.X),
            splitter.folds(Options.STEP_FOLDS, rng, among=is_train),
        )
        targets = rows.task.targets
        crossed, folds = np.zeros((len(rows), len(indices)), np.float32), []
        for fold in range(Options.STEP_FOLDS):
            weights = rows.weights * (is_train & (fold_of != fold))
            mean = (targets * weights).sum() / (weights.sum() or 1.0)
            folds.append(self._backfit(indices, targets - mean, weights))
            test = np.flatnonzero(fold_of == fold)
            for i, heights in enumerate(folds[-1]):
                crossed[test, i] = heights[indices[i][test]]
        means = [np.mean(fold_heights, axis=0) for fold_heights in zip(*folds, strict=True)]
        # Held-out rows get what new rows will.
        for i, heights in enumerate(means):
            crossed[~is_train, i] = heights[indices[i][~is_train]]
        return replace(self, heights=means), _extended(rows.X, crossed)

    def extend(self, X: Singles) -> Singles:
        """The rows, then each function's height, and then the sum of those."""
        found = [
            heights[step_of]
            for heights, step_of in zip(self.heights, self._step_indices(X), strict=True)
        ]
        return _extended(X, np.column_stack(found).astype(np.float32))

    def _step_indices(self, X: Singles) -> list[Indices]:
        pairs = zip(self.columns, self.edges, strict=True)
        return [np.searchsorted(edges, X[:, column]) for column, edges in pairs]

    def _backfit(self, indices: list[Indices], targets: Floats, weights: Floats) -> list[Floats]:
        heights, residuals = list(map(np.zeros_like, self.heights)), weights * targets
        sizes = [
            np.bincount(step_of, weights, len(step_heights))
            for step_of, step_heights in zip(indices, heights, strict=True)
        ]
        for _ in range(Options.BACKFITTING_SWEEPS):
            for step_of, step_heights, size in zip(indices, heights, sizes, strict=True):
                change = (
                    np.bincount(step_of, residuals, len(step_heights))
                    - Options.STEP_SMOOTHING_ROWS * step_heights
                ) / (size + Options.STEP_SMOOTHING_ROWS)
                step_heights += change
                residuals -= weights * change[step_of]
        return heights


def _edges(column: Singles) -> Floats:
    """Each lies halfway between two values."""
    values, counts = np.unique(column.astype(np.float64), return_counts=True)
    most = len(column) // Options.MIN_ROWS_PER_STEP
    middles = (values[:-1] + values[1:]) / 2
    if len(values) <= min(most, Options.MAX_SINGLE_VALUE_STEPS):
        return middles
    quantiles = np.cumsum(counts) * min(most, Options.QUANTILE_STEPS) // (len(column) + 1)
    before = np.concatenate([[0], quantiles[:-2]])
    return np.asarray(middles[(quantiles[:-1] > before) | (quantiles[1:] > quantiles[:-1] + 1)])


def _extended(X: Singles, heights: Singles) -> Singles:
    return np.hstack([X, heights, heights.sum(axis=1, keepdims=True)])
