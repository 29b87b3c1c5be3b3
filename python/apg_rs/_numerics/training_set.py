"""The rows that a solver trains on, in memory or mapped from a file, and the passes over them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from apg_rs import _core
from apg_rs._base.inputs import from_core, stack, to_core
from apg_rs._base.moments import Moments
from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.task import Task
from apg_rs._base.types import CoreRows, Floats, Indices, Rows
from apg_rs._numerics.basis import Basis, Pass
from apg_rs._numerics.model import FittedModel
from apg_rs._numerics.sampling import class_boosts, highest_priorities, priorities, weight_cap

#: Memory for encoded rows, or for wide rows' kernel values, between the passes of a Nyström fit.
_CACHE_BYTES = 1 << 30
#: Among capped weights, none counts for more than one part in this many.
_MIN_EFFECTIVE_ROWS = 400

#: Maps a size to that many rows, and to how many rows each of them stands for.
Sampler = Callable[[int], tuple["TrainingSet", Floats]]


class Assignment(NamedTuple):
    """Each row's granule, and its squared distance from that granule's centre."""

    membership: Indices
    squared_distances: Floats
    number: int

    def total(self, values: Floats) -> Floats:
        """The sum over each granule of a value for each row."""
        return np.bincount(self.membership, values, self.number).astype(np.float64)

    def largest(self, values: Floats) -> Floats:
        """The most in each granule of a value for each row, which is at least 0."""
        largest = np.zeros(self.number)
        np.maximum.at(largest, self.membership, values)
        return largest


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows, what to learn of them, and their weights. For an SVM, those include the factor C."""

    X: Rows
    task: Task
    weights: Floats

    @classmethod
    def joined(cls, parts: list["TrainingSet"]) -> "TrainingSet":
        """The rows of all `parts`, which have the same task."""
        task = Task.joined([part.task for part in parts])
        weights = np.hstack([part.weights for part in parts])
        return cls(stack([part.X for part in parts]), task, weights)

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def classes(self) -> int:
        return self.task.classes

    @property
    def codes(self) -> Indices:
        """Each row's class."""
        assert self.task.labels is not None
        return self.task.labels

    @property
    def values_per_row(self) -> int:
        return int(self.X.nnz // len(self) + 1 if sp.issparse(self.X) else self.X.shape[1])

    @cached_property
    def capped_weights(self) -> Floats:
        """The weights, capped so that a few rows of extreme weight do not outweigh all others."""
        size = min(_MIN_EFFECTIVE_ROWS, len(self) / 4)
        return np.minimum(self.weights, weight_cap(self.weights, size))

    def balanced_weights(self) -> Floats:
        """Like `capped_weights`, but half of the sum is shared evenly among the classes."""
        capped = replace(self, weights=self.capped_weights)
        return capped.boosted_weights(class_boosts(capped.class_totals()))

    def cycles_per_value(self) -> float:
        """For one kernel value, with 16 lanes and an exponential that is worth 14 multiply-adds."""
        X = self.X[:128]
        entries = (X.nnz if sp.issparse(X) else np.count_nonzero(X[:1] != X)) / X.shape[0]
        return float(min(X.shape[1], 1.5 * entries) + 14) / 16

    def take(self, rows: Indices | slice) -> "TrainingSet":
        """Some of the rows."""
        X = self.X[rows]
        X = X if sp.issparse(X) else to_core(X)
        return TrainingSet(X, self.task.take(rows), self.weights[rows])

    def scaled(self, factors: Floats) -> "TrainingSet":
        """The same rows, with each weight times its factor."""
        return replace(self, weights=self.weights * factors)

    def moments(self) -> Moments:
        return Moments.of(self.X)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        weights = self.boosted_weights(class_boosts(self.class_totals()))
        ranks = priorities(weights, rng)

        def sample(size: int) -> tuple[TrainingSet, Floats]:
            rows, counts = highest_priorities(ranks, weights, size)
            return self.take(rows), counts

        return sample

    def class_totals(self) -> Floats:
        """The sum of the weights for each class. Without classes, all rows are of one."""
        if self.task.labels is None:
            return np.array([self.weights.sum()])
        return np.bincount(self.task.labels, self.weights, self.classes).astype(np.float64)

    def boosted_weights(self, boosts: Floats) -> Floats:
        """Each row's weight times its class's boost."""
        return self.weights * boosts[0 if self.task.labels is None else self.task.labels]

    def dynamic_range(self) -> float:
        """The largest value, over the least difference between a column's highest and lowest."""
        X = self.X.data[:, None] if sp.issparse(self.X) else self.X
        lows, highs = X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)
        spans = (highs - lows)[highs > lows]
        return float(np.maximum(-lows, highs).max() / spans.min()) if len(spans) else 1.0

    def evaluate(self, model: FittedModel, job: _core.Job) -> Floats:
        """The model's outputs on each row, to float32's precision."""
        return model.evaluate(self.X, job, signs_only=True)

    def assign(self, centres: Rows, job: _core.Job) -> Assignment:
        """Put each row in the granule of its nearest centre."""
        return Assignment(*_core.assign(job, self.core_rows, to_core(centres)), centres.shape[0])

    def split(
        self, granules: Assignment, weights: Floats, factors: Indices, seed: int, job: _core.Job
    ) -> tuple[Rows, Indices]:
        """Split each granule into its factor's parts by k-means. Returns centres and parents."""
        factors = factors.astype(np.uint32)
        centres, parents = _core.split_granules(
            job, self.core_rows, granules.membership, weights, factors, seed
        )
        return from_core(centres), parents

    def loss_and_gradient(self, basis: Basis) -> Pass:
        return self.pass_with(self.designs(basis, _CACHE_BYTES))

    def designs(self, basis: Basis, cache_bytes: int) -> list[_core.Design]:
        """What the core keeps of these rows between passes. It holds no reference to them."""
        parts = self._parts()
        budget = cache_bytes // len(parts)
        return [_core.Design(basis.packed, len(self.weights[part]), budget) for part in parts]

    def pass_with(self, designs: list[_core.Design]) -> Pass:
        parts = self._parts()

        def run(job: _core.Job, width: float, parameters: Floats) -> tuple[float, Floats]:
            total, gradients = 0.0, np.zeros_like(parameters)
            for part, design in zip(parts, designs, strict=True):
                rows = self.core_rows if len(parts) == 1 else to_core(self.X[part])
                problem = rows, self.task.take(part), self.weights[part]
                loss, gradient = design.loss_and_gradient(job, *problem, width, parameters)
                total += loss
                gradients += gradient
            return total, gradients

        return run

    @cached_property
    def core_rows(self) -> CoreRows:
        return to_core(self.X)

    def _parts(self) -> list[slice]:
        """All rows at once if the core can borrow them, or else pieces small enough to convert."""
        X = self.X
        if sp.issparse(X) or (X.dtype in (np.float32, np.float64) and X.flags.c_contiguous):
            return [slice(None)]
        return row_slices(len(self), CHUNK_VALUES // X.shape[1])
