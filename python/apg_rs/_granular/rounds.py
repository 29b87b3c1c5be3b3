"""What both loops decide alike: a round's size, a descent's length, and whether a change paid."""

import math
from typing import NamedTuple, Self

import numpy as np

from apg_rs._base.budget import CYCLES_PER_SECOND, TimeBudget
from apg_rs._base.learned_model import LearnedModel
from apg_rs._base.model import KernelModel
from apg_rs._base.outputs import Model
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Rows
from apg_rs._core import DeadlineError, Job
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.history import Round
from apg_rs._solvers.moving import BATCH
from apg_rs._solvers.rows import InMemory

#: The most centres, whose Hessian takes 512 MB, and the most unless the user allows more.
_MAX_GRANULES, _DEFAULT_MAX_GRANULES = 8192, 4096
#: Rounds of fewer centres are quick, so a small gain does not end the loop there.
FEW_CENTRES = 256
#: The share of `max_time`, and of the progress bar, for the rounds.
ROUNDS_SHARE = 0.6
#: The most of `max_time` for one round's descent.
DESCENT_SHARE = 0.06
#: A descent visits a row at most so many times, unless that makes fewer than so many steps.
_MOST_EPOCHS, _FEW_STEPS = 64, 500


class Outcome(NamedTuple):
    model: KernelModel | LearnedModel
    history: list[Round]
    status: Status
    #: The last round's model, and rows that it was trained without.
    validation: tuple[Model, InMemory] | None = None


class Length(NamedTuple):
    """The most steps of a descent, and the most multiply-adds in their forward passes."""

    most_steps: int
    most_work: float

    def steps(self, model: Model, columns: int, rows: int) -> int:
        # The exponential is worth about 16 columns.
        work = BATCH * model.vectors.shape[0] * (columns + model.n_outputs + 16)
        by_rows = max(_MOST_EPOCHS * rows // BATCH, _FEW_STEPS)
        return int(min(self.most_steps, self.most_work / work, by_rows))

    def within(self, seconds: float) -> Self:
        """With its gradient and its step, a multiply-add takes about a cycle."""
        return self._replace(most_work=min(self.most_work, seconds * CYCLES_PER_SECOND))


def round_sizes(max_granules: int | None, classes: int, first: int) -> list[int]:
    """Doublings up to the limit, from at most `first` granules or two for each class."""
    last = min(max_granules or _DEFAULT_MAX_GRANULES, _MAX_GRANULES)
    sizes = [math.ceil(last / 2), last]
    while sizes[0] > max(first, 2 * classes):
        sizes.insert(0, math.ceil(sizes[0] / 2))
    return sizes


def constant(goal: Goal, centres: Rows, rows: InMemory) -> tuple[Floats, Floats]:
    """The coefficients and the intercepts to start from."""
    origin = goal.standardised(rows).origin
    return np.zeros((goal.outputs, centres.shape[0])), np.full(goal.outputs, origin)


class Gain(NamedTuple):
    """By how much a change lowered the mean loss on held-out rows."""

    mean: float
    standard_error: float
    #: The least that is worth doubling the centres for.
    worthwhile: float
    rows: int

    @classmethod
    def of(cls, goal: Goal, held_out: InMemory | None, old: Model, new: Model, job: Job) -> Self:
        """Without rows, nothing speaks against the change, and nothing for it is certain."""
        if held_out is None:
            return cls(math.inf, math.inf, 0.0, 0)
        before, after = (goal.losses(held_out, held_out.evaluate(each, job)) for each in (old, new))
        shares = held_out.bounds / held_out.bounds.sum()
        gains, loss = shares * (before - after), float((shares * after).sum())
        error = math.sqrt(np.square(gains - shares * gains.sum()).sum())
        return cls(float(gains.sum()), error, goal.least_gain(loss), len(held_out))

    @property
    def is_certain(self) -> bool:
        return self.mean > 2 * self.standard_error

    @property
    def is_negligible(self) -> bool:
        return self.mean + 2 * self.standard_error < self.worthwhile / 2

    @property
    def is_setback(self) -> bool:
        return self.mean < -max(self.standard_error, self.worthwhile)


def check_time(history: list[Round], time: TimeBudget) -> None:
    """A `DeadlineError` if another round would leave too little time for the last fit.

    A round takes about twice as long as the one before. The first is no guide, since it
    also checked the input.
    """
    expected = 2 * history[-1]["seconds"] if len(history) > 1 else 0.0
    if expected > time.remaining(ROUNDS_SHARE):
        raise DeadlineError
