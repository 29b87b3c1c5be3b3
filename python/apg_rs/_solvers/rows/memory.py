"""Passes over rows that this process can address: in memory, or mapped from a file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from apg_rs import _core
from apg_rs._base.inputs import from_core, stack, to_core
from apg_rs._base.moments import Moments
from apg_rs._base.outputs import Model
from apg_rs._base.task import Task
from apg_rs._base.types import CoreRows, Floats, Indices, Rows
from apg_rs._solvers.rows.basis import Basis, Pass
from apg_rs._solvers.rows.sampling import ceiling, class_boosts, highest, priorities

#: Memory for encoded rows, or for wide rows' kernel values, between the passes of a Nyström fit.
_CACHE_BYTES = 1 << 30
#: Rows of another type or order than the core's are converted this many values at a time.
_PART_VALUES = 1 << 22
#: Where rows steer the granules, none counts for more than one part in this many.
_LEAST_ROWS_THAT_STEER = 400

#: Maps a size to that many rows, and to how many rows each of them stands for.
Sampler = Callable[[int], tuple["InMemory", Floats]]


class Granules(NamedTuple):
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
class InMemory:
    """Rows, what to learn of them, and each row's bound: C times its weight."""

    X: Rows
    task: Task
    bounds: Floats

    @classmethod
    def joined(cls, parts: list["InMemory"]) -> "InMemory":
        """The rows of all `parts`, which have the same task."""
        task = Task.joined([part.task for part in parts])
        return cls(
            stack([part.X for part in parts]), task, np.hstack([part.bounds for part in parts])
        )

    def __len__(self) -> int:
        return len(self.bounds)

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
    def capped_bounds(self) -> Floats:
        """The bounds, but that a few rows of extreme weight do not outweigh all others."""
        size = min(_LEAST_ROWS_THAT_STEER, len(self) / 4)
        return np.minimum(self.bounds, ceiling(self.bounds, size))

    def evened_bounds(self) -> Floats:
        """Like `capped_bounds`, but half of the sum is shared evenly among the classes."""
        capped = replace(self, bounds=self.capped_bounds)
        return capped.odds(class_boosts(capped.class_totals()))

    def cycles_per_value(self) -> float:
        """For one kernel value, with 16 lanes and an exponential that is worth 14 multiply-adds."""
        X = self.X[:128]
        entries = (X.nnz if sp.issparse(X) else np.count_nonzero(X[:1] != X)) / X.shape[0]
        return float(min(X.shape[1], 1.5 * entries) + 14) / 16

    def take(self, rows: Indices | slice) -> "InMemory":
        """Some of the rows."""
        X = self.X[rows]
        X = X if sp.issparse(X) else to_core(X)
        return InMemory(X, self.task.take(rows), self.bounds[rows])

    def scaled(self, factors: Floats) -> "InMemory":
        """The same rows, with each bound times its factor."""
        return replace(self, bounds=self.bounds * factors)

    def moments(self) -> Moments:
        return Moments.of(self.X)

    def sampler(self, rng: np.random.Generator) -> Sampler:
        odds = self.odds(class_boosts(self.class_totals()))
        ranks = priorities(odds, rng)

        def sample(size: int) -> tuple[InMemory, Floats]:
            rows, counts = highest(ranks, odds, size)
            return self.take(rows), counts

        return sample

    def class_totals(self) -> Floats:
        """The sum of the bounds for each class. Without classes, all rows are of one."""
        if self.task.labels is None:
            return np.array([self.bounds.sum()])
        return np.bincount(self.task.labels, self.bounds, self.classes).astype(np.float64)

    def odds(self, boosts: Floats) -> Floats:
        """Each row's bound times its class's boost."""
        return self.bounds * boosts[0 if self.task.labels is None else self.task.labels]

    def dynamic_range(self) -> float:
        """The largest value, over the least difference between a column's highest and lowest."""
        X = self.X.data[:, None] if sp.issparse(self.X) else self.X
        lows, highs = X.min(axis=0, initial=np.inf), X.max(axis=0, initial=-np.inf)
        spans = (highs - lows)[highs > lows]
        return float(np.maximum(-lows, highs).max() / spans.min()) if len(spans) else 1.0

    def evaluate(self, model: Model, job: _core.Job) -> Floats:
        """The model's outputs on each row, to float32's precision."""
        return model.evaluate(self.X, job, signs_only=True)

    def assign(self, centres: Rows, job: _core.Job) -> Granules:
        """Put each row in the granule of its nearest centre."""
        return Granules(*_core.assign(job, self.core_rows, to_core(centres)), centres.shape[0])

    def split(
        self, granules: Granules, weights: Floats, factors: Indices, seed: int, job: _core.Job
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
        return [_core.Design(basis.packed, len(self.bounds[part]), budget) for part in parts]

    def pass_with(self, designs: list[_core.Design]) -> Pass:
        parts = self._parts()

        def run(job: _core.Job, width: float, parameters: Floats) -> tuple[float, Floats]:
            total, gradients = 0.0, np.zeros_like(parameters)
            for part, design in zip(parts, designs, strict=True):
                rows = self.core_rows if len(parts) == 1 else to_core(self.X[part])
                task, bounds = self.task.take(part), self.bounds[part]
                loss, gradient = design.loss_and_gradient(
                    job, rows, task, bounds, width, parameters
                )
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
        step = max(1, _PART_VALUES // X.shape[1])
        return [slice(start, start + step) for start in range(0, len(self), step)]
