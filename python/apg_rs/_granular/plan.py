"""What a fit may spend. `max_time` becomes rows, steps and deadlines here, once, at the start."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from apg_rs._base.budget import TRAINING_SHARE, TimeBudget
from apg_rs._core import DeadlineError, Job
from apg_rs._granular.history import History
from apg_rs._granular.options import Options
from apg_rs._numerics.model import FittedModel
from apg_rs._rows.backend import Backend


class StepBudget(NamedTuple):
    """The most steps of a descent, and the most multiply-adds in their forward passes."""

    max_steps: int
    max_work: float

    def steps(self, model: FittedModel, columns: int, rows: int) -> int:
        # The exponential is worth about 16 columns.
        work = Options.BATCH_ROWS * model.vectors.shape[0] * (columns + model.n_outputs + 16)
        by_rows = max(
            Options.MAX_EPOCHS * rows // Options.BATCH_ROWS, Options.MIN_STEPS_OVER_EPOCHS
        )
        return int(min(self.max_steps, self.max_work / work, by_rows))

    def within(self, work: float) -> Self:
        return self._replace(max_work=min(self.max_work, work))


@dataclass(frozen=True)
class GranularPlan:
    #: The centres in each round, and whether the user has set the last number.
    sizes: list[int]
    is_capped: bool
    min_round_rows: int
    max_round_rows: int
    last_descent_rows: int
    #: The work that the time leaves for one round's descent.
    round_descent_work: float
    last_descent: StepBudget
    #: Each job has the deadline of its stage.
    untimed: Job
    first_round: Job
    rounds: Job
    before_last_descent: Job
    last_descent_job: Job
    training: Job
    #: For the history's seconds and the progress bar.
    budget: TimeBudget

    @classmethod
    def of(
        cls, rows: Backend, max_granules: int | None, budget: TimeBudget, *, learns_kernel: bool
    ) -> Self:
        if learns_kernel:
            first, descent = Options.LEARNED_FIRST_CENTRES, Options.LEARNED_LAST_DESCENT
            values, end = Options.LEARNED_LAST_DESCENT_VALUES, TRAINING_SHARE
        else:
            first, descent = Options.GIVEN_FIRST_CENTRES, Options.GIVEN_LAST_DESCENT
            values, end = Options.GIVEN_LAST_DESCENT_VALUES, Options.LAST_DESCENT_END_SHARE
        width = rows.values_per_row
        affordable = budget.cycles / (Options.CYCLES_PER_SAMPLED_VALUE * width)
        affordable = max(Options.MIN_AFFORDABLE_ROWS, affordable)
        least = np.clip(Options.MIN_ROUND_SHARE * len(rows), *Options.MIN_ROUND_ROWS_RANGE)
        most = max(Options.MIN_GRANULATED_ROWS, Options.MAX_ROUND_VALUES // (width + rows.classes))
        return cls(
            sizes=round_sizes(max_granules, rows.classes, first),
            is_capped=bool(max_granules),
            min_round_rows=int(min(least, affordable / 2)),
            max_round_rows=min(len(rows), most),
            last_descent_rows=int(min(values // width, Options.MAX_DESCENT_ROWS, affordable)),
            round_descent_work=Options.ROUND_DESCENT_SHARE * budget.cycles,
            last_descent=StepBudget(*descent),
            untimed=budget.untimed(),
            first_round=budget.until(Options.FIRST_ROUND_SHARE),
            rounds=budget.until(Options.ROUNDS_SHARE),
            before_last_descent=budget.until(Options.LAST_DESCENT_START_SHARE),
            last_descent_job=budget.part(Options.ROUNDS_SHARE, end),
            training=budget.until(TRAINING_SHARE),
            budget=budget,
        )

    def start_round(self, history: History) -> None:
        """Raise a `DeadlineError` if another round would leave too little time for the last fit.

        A round takes about twice as long as the one before. The first is no guide, since it also
        checked the input.
        """
        self.budget.report(Options.ROUNDS_SHARE * len(history.rounds) / len(self.sizes))
        expected = 2 * history.rounds[-1]["seconds"] if len(history.rounds) > 1 else 0.0
        if expected >= self.rounds.remaining():
            raise DeadlineError


def round_sizes(max_granules: int | None, classes: int, first: int) -> list[int]:
    """Doublings up to the limit, from at most `first` granules or two for each class."""
    last = min(max_granules or Options.DEFAULT_MAX_CENTRES, Options.MAX_CENTRES)
    sizes = [math.ceil(last / 2), last]
    while sizes[0] > max(first, 2 * classes):
        sizes.insert(0, math.ceil(sizes[0] / 2))
    return sizes
