"""Which blend answers a row: one for rows of a known group or date, or else the general one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from apg_rs._auto.deviation import Deviation
from apg_rs._auto.ensemble import Ensemble, of_each_class
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.intervals import Intervals
from apg_rs._auto.known import Known
from apg_rs._auto.student import Student
from apg_rs._base.record import Record, require
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._core import Job


@dataclass(eq=False)
class Expert(Record):
    """A blend that was chosen and calibrated for the rows that meet all of `known`."""

    known: list[Known]
    ensemble: Ensemble
    #: None for classes.
    intervals: Intervals | None = None

    def check_shape(self, width: int, outputs: int) -> None:
        require(all(known.column < width for known in self.known), "a known value has no column")
        self.ensemble.check_shape(width, outputs)
        if self.intervals:
            self.intervals.check_columns(width)

    @property
    def scores(self) -> Floats | None:
        """Each held-out row's error over its expected one, ascending."""
        return self.intervals.scores if self.intervals else None

    @property
    def deviation(self) -> Deviation:
        assert self.intervals
        return self.intervals.deviation

    @property
    def extrapolation(self) -> Extrapolation | None:
        return self.ensemble.extrapolation

    def estimate(self, X: Singles, job: Job, along_paths: bool = False) -> Floats:
        return self.ensemble.estimate(X, job, along_paths)

    def probabilities(self, X: Singles, job: Job, along_paths: bool = False) -> Floats:
        return self.ensemble.with_doubt(X, of_each_class(self.estimate(X, job, along_paths)))

    def expected_errors(self, X: Singles, estimates: Floats, job: Job) -> Floats:
        assert self.intervals is not None
        errors = self.intervals.expected_errors(X, self.ensemble.within_range(X), estimates, job)
        withheld = np.ravel(self.extrapolation.withheld(X)) if self.extrapolation else 0.0
        return np.maximum(errors, withheld / (self.deviation.factor or 1.0))

    def estimate_with_errors(
        self, X: Singles, bounded: Callable[[Floats], Floats], job: Job
    ) -> tuple[Floats, Floats]:
        """The `bounded` estimates, and their expected errors."""
        estimates = bounded(self.estimate(X, job))
        return estimates, self.expected_errors(X, estimates, job)


#: What answers encoded rows.
Answerer = Expert | Student


def routes(experts: Sequence[Answerer], X: Singles) -> Iterator[tuple[Answerer, Indices]]:
    """Each expert that has rows, and those. A row goes to the last one that suits it."""
    expert_of = np.zeros(len(X), np.intp)
    for i, expert in enumerate(experts[1:], 1):
        expert_of[np.all([known.holds(X) for known in expert.known], axis=0)] = i
    return ((experts[i], np.flatnonzero(expert_of == i)) for i in np.unique(expert_of))
