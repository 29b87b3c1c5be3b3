"""The samples on which the rounds train, and the held-out rows that validate them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from apg_rs._core import Job
from apg_rs._granular.options import Options
from apg_rs._granular.plan import GranularPlan
from apg_rs._numerics.copies import splitter_for
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._rows.backend import Backend


class Sample(NamedTuple):
    training: TrainingSet
    held_out: TrainingSet | None

    def to_split(self, centres: int) -> TrainingSet:
        """Held-out rows are among them, or a rare one would never get a centre."""
        size = Options.SPLITTING_ROWS_PER_CENTRE * centres
        if self.held_out is None:
            return self.training.take(slice(size))
        held = size // Options.VALIDATION_EVERY
        parts = [self.training.take(slice(size - held)), self.held_out.take(slice(held))]
        return TrainingSet.joined(parts)


class Samples:
    """Growing samples, whose weights are scaled up to stand for all rows.

    Each begins with the smaller ones' rows, so a row is held out of every round or of none.
    """

    def __init__(self, rows: Backend, plan: GranularPlan, rng: np.random.Generator) -> None:
        self.all_rows, self._plan, self._draw = rows, plan, rows.sampler(rng)
        self._size = 0

    @cached_property
    def to_granulate(self) -> TrainingSet:
        size = Options.GRANULATED_ROWS_PER_CENTRE * self._plan.sizes[0]
        return self._take(max(Options.MIN_GRANULATED_ROWS, size))

    def for_round(self, centres: int) -> Sample:
        size = max(self._plan.min_round_rows, Options.ROUND_ROWS_PER_CENTRE * centres)
        if (size := min(size, self._plan.max_round_rows)) != self._size:
            self._size, self._latest = size, _with_held_out(self._take(size), self._plan.untimed)
        return self._latest

    def for_last_descent(self) -> TrainingSet:
        """At least the last round's rows, held out or not."""
        return self._take(max(self._size, self._plan.last_descent_rows))

    def _take(self, size: int) -> TrainingSet:
        rows, counts = self._draw(size)
        return rows.scaled(counts)


def _with_held_out(rows: TrainingSet, job: Job) -> Sample:
    if splitter := splitter_for(rows, job):
        train, test = splitter.every(Options.VALIDATION_EVERY)
        if len(test) >= Options.MIN_VALIDATION_ROWS:
            return Sample(rows.take(train), rows.take(test))
    return Sample(rows, None)
