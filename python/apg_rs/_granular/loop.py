"""The refinement loop of the granular SVM.

1. Granulate a sample of the rows by affinity propagation.
2. Train an SVM on the exemplars.
3. Split the granules that are mixed, wide or near the boundary.
4. Refit over the new centres, on a sample that grows with them. While that pays, go to 3.
5. Refit on all rows.

Steps 1 to 3 are those of Cheng and Wang, "Granular SVM algorithm based on affinity propagation",
Journal of Frontiers of Computer Science and Technology 14(7), 2020. The limit of refinement is the
exact SVM, so the loop hands over to that as soon as it looks the cheaper way to the same accuracy.
"""

import math
from contextlib import suppress
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from apg_rs._backends import InMemory
from apg_rs._granular import granules as steps
from apg_rs._granular import handover
from apg_rs._granular.goals import Goal
from apg_rs._granular.refit import Start, refit
from apg_rs._granular.samples import Samples
from apg_rs._jobs import Timetable
from apg_rs._kernel import Kernel
from apg_rs._model import KernelModel
from apg_rs._svm.solver import Problem, Solution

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
#: The linear kernel's refit loses a column whose range is this much below the largest value.
_LINEAR_RANGE = 1e3
#: The share of the objective to which a round, and the last refit, are solved.
_ROUND_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 3e-4
#: The share of `max_time` for training. The rest is for the last pass and for calibration.
_TIME_SHARE = 0.92

Stage = Literal["exemplars", "split", "all rows", "exact"]


class Round(TypedDict):
    """One entry of `history_`."""

    stage: Stage
    granules: int
    split: int
    rows: int
    seconds: float
    model: KernelModel


class Outcome(NamedTuple):
    model: KernelModel
    history: list[Round]
    #: "converged", or the reason for a warning.
    status: str
    #: If the loop handed over, the exact problem and its solution.
    exact: tuple[Problem, Solution] | None = None


class Loop:
    """One fit. `max_granules` caps the centres, and rules out the hand-over."""

    def __init__(
        self,
        goal: Goal,
        kernel: Kernel,
        rows: InMemory,
        max_granules: int | None,
        rng: np.random.Generator,
        time: Timetable,
    ) -> None:
        self.goal, self.kernel, self.rows, self.rng, self.time = goal, kernel, rows, rng, time
        self.limit = min(max_granules or _DEFAULT_MAX_GRANULES, _MAX_GRANULES)
        self.may_hand_over = max_granules is None and len(rows) <= handover.MAX_ROWS
        self.history: list[Round] = []
        #: The mean radius of the granules that each round split.
        self._radii: list[float] = []
        self._forecast: handover.Forecast | None = None

    def run(self) -> Outcome:
        if self.may_hand_over and len(self.rows) <= handover.FEW_ROWS:
            return self._hand_over()
        first, *targets = self._sizes()
        samples = Samples(self.rows, self.rng)
        if self.may_hand_over:
            pilot = (self.goal, self.kernel, self.rows, samples.draw, self.time.until(0.2))
            self._forecast = handover.Forecast.from_pilot(*pilot)
            # Even easy data takes about three doublings to show that the granules have converged.
            if self._favours_exact(max(8 * first, self._forecast.least_centres)):
                return self._hand_over()

        sample, status = samples.first, "converged"
        model = self._granulate_and_train(sample, first)
        try:
            for target in targets:
                self._check_time_for_round()
                sample, held_out = samples.for_round(target)
                previous, model = model, self._split_and_refit(model, sample, target)
                rounds_left = self._rounds_that_will_pay(previous, model, held_out)
                if rounds_left == 0:
                    break
                if self._favours_exact(target * 2**rounds_left):
                    return self._hand_over()
                self.time.report(0.7 * len(self.history) / (len(targets) + 1))
        except TimeoutError:
            status = "out_of_time"
        model = self._refit_on_all_rows(model, sample)

        if self.time.remaining(_TIME_SHARE) <= 0:
            status = "out_of_time"
        elif self.kernel.name == "linear" and sample.dynamic_range() > _LINEAR_RANGE:
            status = "imprecise"
        return Outcome(model, self.history, status)

    def _sizes(self) -> list[int]:
        """The number of granules in each round: doublings that end at the limit."""
        sizes = [self.limit]
        most = max(_FIRST_GRANULES, 4 * self.rows.task.classes)
        while sizes[0] > most or (len(sizes) == 1 and sizes[0] > 1):
            sizes.insert(0, math.ceil(sizes[0] / 2))
        return sizes

    def _granulate_and_train(self, sample: InMemory, count: int) -> KernelModel:
        job = self.time.untimed()
        centres = steps.granulate(sample, count, self._seed(), job)
        model = steps.train_on_exemplars(self.goal, self.kernel, centres, sample, job)
        self._record("exemplars", model, 0, len(sample))
        return model

    def _split_and_refit(self, model: KernelModel, sample: InMemory, target: int) -> KernelModel:
        """The model over up to `target` centres."""
        goal, job = self.goal, self.time.until(_TIME_SHARE)
        values = sample.evaluate(model, job)
        head = slice(_SPLITTING_ROWS_PER_CENTRE * target)
        rows = sample.take(head)
        granules = rows.assign(model.vectors, job)
        measures, pull = steps.measure(goal, self.kernel, rows, values[head], granules)
        factors = steps.split_factors(measures, target - granules.number)
        centres, split = steps.split(
            rows, model.vectors, granules, pull, factors, self._seed(), job
        )
        model = refit(
            goal, centres, sample, Start(model, sample, values), _ROUND_TOLERANCE, self.rng, job
        )
        self._record("split", model, split, len(sample))
        self._radii.append(np.average(measures.radius, weights=measures.boundary_weight))
        return model

    def _refit_on_all_rows(self, model: KernelModel, sample: InMemory) -> KernelModel:
        """For as long as there is time."""
        goal, job = self.goal, self.time.until(_TIME_SHARE)
        with suppress(TimeoutError):
            start = Start(model, sample, sample.evaluate(model, job))
            model = refit(goal, model.vectors, self.rows, start, _FINAL_TOLERANCE, self.rng, job)
            self._record("all rows", model, 0, len(self.rows))
        return model

    def _rounds_that_will_pay(
        self, before: KernelModel, after: KernelModel, held_out: InMemory | None
    ) -> int:
        """The fewest further rounds that should be worth their while, judging by the last."""
        if self.history[-1]["split"] == 0:
            return 0
        if held_out is None or self.history[-2]["stage"] == "exemplars":
            return 1
        job = self.time.until(_TIME_SHARE)
        old, new = (
            self.goal.error(held_out, held_out.evaluate(model, job)) for model in (before, after)
        )
        gain = (old - new) / max(self.goal.least_gain(new), 1e-300)
        if gain > 1:
            # At best, each round gains half as much as the last.
            return math.ceil(math.log2(min(gain, 1e6)))
        earlier, radius = self._radii[-2:]
        is_uncovered = radius > _WIDE_RADIUS or _NARROW_RADIUS < radius < _SHRINKING * earlier
        return int(self.kernel.name == "rbf" and is_uncovered)

    def _hand_over(self) -> Outcome:
        problem = Problem(self.rows.X, self.kernel, self.rows.task, self.rows.bounds)
        solution = problem.solve(self.time.part(0.0, 0.8))
        self._record("exact", solution.model, 0, len(self.rows))
        return Outcome(solution.model, self.history, solution.status, (problem, solution))

    def _favours_exact(self, centres: float) -> bool:
        forecast, seconds = self._forecast, self.time.remaining()
        return forecast is not None and forecast.favours_exact(centres, self.limit, seconds)

    def _check_time_for_round(self) -> None:
        """A round takes about four times as long as the last, and the last refit needs as much."""
        if len(self.history) > 1 and 8 * self.history[-1]["seconds"] > self.time.remaining():
            raise TimeoutError

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))

    def _record(self, stage: Stage, model: KernelModel, split: int, rows: int) -> None:
        seconds = self.time.elapsed() - sum(earlier["seconds"] for earlier in self.history)
        granules = model.coefficients.shape[1]
        self.history.append(
            Round(
                stage=stage, granules=granules, split=split, rows=rows, seconds=seconds, model=model
            )
        )
