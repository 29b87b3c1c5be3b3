"""The rules by which `APGSVC` and `APGSVR` run the loop.

The first granules come from affinity propagation on a sample. Each round doubles them, by splitting
those that are mixed, wide or near the boundary, and fits a Nyström SVM to a sample that grows with
them. Once that no longer pays, the model is fitted to all rows.

The limit of refinement is the exact SVM, so the loop hands over to that as soon as it looks the
cheaper way to the same accuracy.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import TRAINING_SHARE, TimeBudget
from apg_rs._base.kernels import GranularKernel
from apg_rs._base.model import KernelModel
from apg_rs._base.status import Status
from apg_rs._base.types import Indices, Rows
from apg_rs._core import DeadlineError
from apg_rs._granular import handover
from apg_rs._granular.samples import Sample, Samples
from apg_rs._solvers import granulation as steps
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.loop import Choice, Loop, Round, Trained
from apg_rs._solvers.nystrom import Start, fit_nystrom
from apg_rs._solvers.rows import Backend, InMemory
from apg_rs._solvers.smo import Problem, Solution

#: The most centres, whose Hessian takes 512 MB, and the most unless the user allows more.
_MAX_GRANULES, _DEFAULT_MAX_GRANULES = 8192, 4096
#: The first round has between half as many granules and this many.
_FIRST_GRANULES = 96
#: Granules are measured and split on this many of a sample's rows for each centre.
_SPLITTING_ROWS_PER_CENTRE = 24
#: In feature space, where unrelated rows are √2 apart, granules wider than the first radius do not
#: cover their rows. Nor do those wider than the second, if a round shrinks them to this share.
#: Until they do, a round may gain nothing although later ones would.
_WIDE_RADIUS, _NARROW_RADIUS, _SHRINKING = 1.0, 0.5, 0.9
#: The linear kernel's fit loses a column whose range is this much below the largest value.
_LINEAR_RANGE = 1e3
#: The share of the objective to which a round, and the last fit, are solved.
_ROUND_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 3e-4
_FINAL_ATTEMPTS = 5


class Outcome(NamedTuple):
    model: KernelModel
    history: list[Round]
    status: Status
    #: If the loop handed over, the exact problem and its solution.
    exact: tuple[Problem, Solution] | None = None


class Doubling(Loop):
    """`max_granules` caps the centres. It rules out the hand-over, as do rows outside memory."""

    _samples: Samples
    #: The latest round's rows, and what its fit starts from.
    _sample: Sample
    _start: Start

    def __init__(
        self,
        goal: Goal,
        kernel: GranularKernel,
        rows: Backend,
        max_granules: int | None,
        rng: np.random.Generator,
        time: TimeBudget,
    ) -> None:
        super().__init__(rng, time)
        self.goal, self.kernel, self.rows = goal, kernel, rows
        self.limit = min(max_granules or _DEFAULT_MAX_GRANULES, _MAX_GRANULES)
        self.may_hand_over = max_granules is None and len(rows) <= handover.MAX_ROWS
        #: The number of granules in each round: doublings that end at the limit.
        self._sizes = _doublings(max(_FIRST_GRANULES, 4 * rows.classes), self.limit)
        #: The mean radius of the granules that each round split.
        self._radii: list[float] = []
        self._forecast: handover.Forecast | None = None
        self._stopped_for_exact = False

    def run(self) -> Outcome:
        local = self.rows if self.may_hand_over and isinstance(self.rows, InMemory) else None
        if local and len(local) <= handover.FEW_ROWS:
            return self._hand_over(local)
        self._samples = Samples(self.rows, self.rng)
        self._sample = Sample(self._samples.first, None)
        if local:
            pilot = (self.goal, self.kernel, len(local), self._samples.draw, self.time.until(0.2))
            self._forecast = handover.Forecast.from_pilot(*pilot)
            # Even easy data takes about three doublings to show that the granules have converged.
            if self._favours_exact(max(8 * self._sizes[0], self._forecast.least_centres)):
                return self._hand_over(local)

        self.refine()
        if local and self._stopped_for_exact:
            return self._hand_over(local)
        sample = self._sample.training
        self._fit_to_all_rows(sample)

        if self.time.remaining(TRAINING_SHARE) <= 0:
            self.status = Status.OUT_OF_TIME
        elif self.kernel.is_linear and sample.dynamic_range() > _LINEAR_RANGE:
            self.status = Status.IMPRECISE
        return Outcome(self.model, self.history, self.status)

    def _granulate(self) -> Rows:
        sample = self._sample.training
        return steps.granulate(sample, self._sizes[0], self._seed(), self.time.untimed())

    def _train(self, centres: Rows) -> Trained:
        sample, job = self._sample.training, self.time.untimed()
        model = steps.train_on_exemplars(self.goal, self.kernel, centres, sample, job)
        return Trained(model, len(sample))

    def _choose(self, model: KernelModel) -> Choice | None:
        if len(self.history) > 1 and not self._goes_on():
            return None
        target, job = self._sizes[len(self.history)], self.time.until(TRAINING_SHARE)
        self._sample = self._samples.for_round(target)
        sample = self._sample.training
        self._start = Start(model, sample, sample.evaluate(model, job))

        head = slice(_SPLITTING_ROWS_PER_CENTRE * target)
        rows, values = sample.take(head), self._start.values[head]
        granules = rows.assign(model.vectors, job)
        measures, weights = steps.measure(self.goal, self.kernel, rows, values, granules)
        self._radii.append(np.average(measures.radius, weights=measures.boundary_weight))
        return Choice(
            rows, granules, weights, steps.split_factors(measures, target - granules.number)
        )

    def _retrain(self, centres: Rows, parents: Indices) -> Trained:
        start, job = self._start, self.time.until(TRAINING_SHARE)
        model, _ = fit_nystrom(
            self.goal, centres, start.sample, start, _ROUND_TOLERANCE, self.rng, job
        )
        return Trained(model, len(start.sample))

    def _goes_on(self) -> bool:
        """Whether another round would pay. A `DeadlineError` if it would, but time is short."""
        done, rounds_left = len(self.history), self._rounds_that_will_pay()
        if rounds_left == 0:
            return False
        self._stopped_for_exact = self._favours_exact(self._sizes[done - 1] * 2**rounds_left)
        self.time.report(0.7 * done / len(self._sizes))
        if self._stopped_for_exact or done == len(self._sizes):
            return False
        # A round takes about four times as long as the last, and the last fit needs as much.
        if 8 * self.history[-1]["seconds"] > self.time.remaining():
            raise DeadlineError
        return True

    def _rounds_that_will_pay(self) -> int:
        """The fewest further rounds that should be worth their while, judging by the last."""
        before, after = self.history[-2:]
        held_out, job = self._sample.held_out, self.time.until(TRAINING_SHARE)
        if after["split"] == 0:
            return 0
        if held_out is None or before["stage"] == "exemplars":
            return 1
        old, new = (
            self.goal.error(held_out, held_out.evaluate(entry["model"], job))
            for entry in (before, after)
        )
        gain = (old - new) / max(self.goal.least_gain(new), 1e-300)
        if gain > 1:
            # At best, each round gains half as much as the last.
            return math.ceil(math.log2(min(gain, 1e6)))
        earlier, radius = self._radii[-2:]
        is_uncovered = radius > _WIDE_RADIUS or _NARROW_RADIUS < radius < _SHRINKING * earlier
        return int(self.kernel.is_bounded and is_uncovered)

    def _fit_to_all_rows(self, sample: InMemory) -> None:
        """For as long as there is time. Each attempt takes its Hessian where the last ended."""
        goal, model, job = self.goal, self.model, self.time.until(TRAINING_SHARE)
        with suppress(DeadlineError):
            for _ in range(_FINAL_ATTEMPTS):
                start = Start(model, sample, sample.evaluate(model, job))
                model, status = fit_nystrom(
                    goal, model.vectors, self.rows, start, _FINAL_TOLERANCE, self.rng, job
                )
                if status is not Status.OUT_OF_PASSES:
                    break
            else:
                self.status = Status.OUT_OF_PASSES
        if model is not self.model:
            self._record("all rows", Trained(model, len(self.rows)))

    def _favours_exact(self, centres: float) -> bool:
        forecast, seconds = self._forecast, self.time.remaining()
        return forecast is not None and forecast.favours_exact(centres, self.limit, seconds)

    def _hand_over(self, rows: InMemory) -> Outcome:
        problem = Problem(rows.X, self.kernel, rows.task, rows.bounds)
        solution = problem.solve(self.time.part(0.0, 0.8))
        self._record("exact", Trained(solution.model, len(rows)))
        return Outcome(solution.model, self.history, solution.status, (problem, solution))


def _doublings(most_at_first: int, last: int) -> list[int]:
    sizes = [math.ceil(last / 2), last]
    while sizes[0] > most_at_first:
        sizes.insert(0, math.ceil(sizes[0] / 2))
    return sizes
