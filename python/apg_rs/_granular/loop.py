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
from functools import cached_property
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from apg_rs._backends import InMemory, Sampler
from apg_rs._granular import granules as steps
from apg_rs._granular.costs import Costs
from apg_rs._granular.goals import MAX_PAIRED_CLASSES, Goal
from apg_rs._granular.refit import Start, refit
from apg_rs._jobs import Timetable
from apg_rs._kernel import Kernel
from apg_rs._model import KernelModel
from apg_rs._svm.solver import Problem, Solution

#: The most centres, whose Hessian takes 512 MB, and the most unless the user allows more.
MAX_GRANULES, _DEFAULT_MAX_GRANULES = 8192, 4096
#: The first round has between half as many granules and this many.
_FIRST_GRANULES = 96
#: The rows that are granulated.
_FIRST_ROWS = 1024
#: A round's sample has so many rows for each centre, and at least enough that what a round gains
#: is the centres' doing and not the sample's.
_ROWS_PER_CENTRE, _LEAST_ROWS = 40, 32_768
#: Splitting needs fewer.
_SPLITTING_ROWS_PER_CENTRE = 24
#: No sample is larger than this many values, half a gigabyte.
_SAMPLE_VALUES = 1 << 26
#: Every so many rows of a sample are held out, to tell whether a round has paid.
_HELD_OUT_EVERY = 4
#: Fewer held-out rows than this cannot tell.
_LEAST_HELD_OUT = 1000
#: In feature space, where unrelated rows are √2 apart, granules wider than the first radius do not
#: cover their rows. Nor do those wider than the second, if a round shrinks them to this share.
#: Until they do, a round may gain nothing although later ones would.
_WIDE_RADIUS, _NARROW_RADIUS, _SHRINKING = 1.0, 0.5, 0.9
#: The linear kernel's refit loses a column whose range is this much below the largest value.
_LINEAR_RANGE = 1e3
#: The share of the objective to which a round, and the last refit, are solved.
_ROUND_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 3e-4

#: The exact solver takes a fraction of a second on so few rows, and no granule can save time.
_FEW_ROWS = 10_000
#: More rows or more cycles than these, about half an hour of two cores, are never handed over.
_EXACT_MAX_ROWS, _EXACT_MAX_CYCLES = 2_000_000, 1e13
#: Granules that would take more than this share of the exact solver's work are not worth it.
_HAND_OVER_SHARE = 0.5
#: The share of `max_time` for training. The rest is for the last pass and for calibration.
_TIME_SHARE = 0.92
#: Needing this many times the most centres, granules would fall a point or more short.
_HOPELESS = 4
#: A cautious speed, to tell whether the exact solver fits into `max_time`.
_CYCLES_PER_SECOND = 2e9
_PILOT_SHARE, _PILOT_MAX_ROWS = 1 / 24, 4096

Stage = Literal["exemplars", "split", "all rows", "exact"]


class Round(TypedDict):
    """One entry of `history_`."""

    stage: Stage
    granules: int
    split: int
    rows: int
    seconds: float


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
        self.limit = min(max_granules or _DEFAULT_MAX_GRANULES, MAX_GRANULES)
        self.may_hand_over = max_granules is None and len(rows) <= _EXACT_MAX_ROWS
        self.history: list[Round] = []
        #: The mean radius of the granules that each round split.
        self._radii: list[float] = []
        self._samples: dict[int, tuple[InMemory, InMemory | None]] = {}

    def run(self) -> Outcome:
        if self.may_hand_over and len(self.rows) <= _FEW_ROWS:
            return self._hand_over()
        first, *targets = self._sizes()
        sample = self._sample(_FIRST_ROWS)
        costs = self._estimate_costs(sample)
        # One class against the rest may never match the exact model, however many centres it has.
        is_unpaired = self.rows.task.classes > MAX_PAIRED_CLASSES
        if self._exact_is_cheaper(
            costs, centres=math.inf if is_unpaired else max(4 * first, costs.least_centres)
        ):
            return self._hand_over()

        job = self.time.untimed()
        centres = steps.granulate(sample, first, self._seed(), job)
        model = steps.train_on_exemplars(self.goal, self.kernel, centres, sample, job)
        self._record("exemplars", model, 0, len(sample))

        status = "converged"
        try:
            for target in targets:
                self._check_time_for_round()
                sample, held_out = self._round_sample(max(_LEAST_ROWS, _ROWS_PER_CENTRE * target))
                previous = model
                model = self._split_and_refit(model, sample, target)
                rounds_left = self._rounds_that_will_pay(previous, model, held_out)
                if rounds_left == 0:
                    break
                if self._exact_is_cheaper(costs, centres=target * 2**rounds_left):
                    return self._hand_over()
                self.time.report(0.7 * len(self.history) / (len(targets) + 1))
        except TimeoutError:
            status = "out_of_time"

        with suppress(TimeoutError):
            job = self.time.until(_TIME_SHARE)
            start = Start(model, sample, sample.evaluate(model, job))
            model = refit(
                self.goal, model.vectors, self.rows, start, _FINAL_TOLERANCE, self.rng, job
            )
            self._record("all rows", model, 0, len(self.rows))
        if self.time.remaining(_TIME_SHARE) <= 0:
            status = "out_of_time"
        elif self.kernel.name == "linear" and sample.dynamic_range() > _LINEAR_RANGE:
            status = "imprecise"
        return Outcome(model, self.history, status)

    @cached_property
    def _draw(self) -> Sampler:
        return self.rows.sampler(self.rng)

    def _sizes(self) -> list[int]:
        """The number of granules in each round: doublings that end at the limit."""
        sizes = [self.limit]
        most = max(_FIRST_GRANULES, 4 * self.rows.task.classes)
        while sizes[0] > most or (len(sizes) == 1 and sizes[0] > 1):
            sizes.insert(0, math.ceil(sizes[0] / 2))
        return sizes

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

    def _estimate_costs(self, sample: InMemory) -> Costs:
        costs = Costs.of(len(self.rows), len(self.goal.signs), sample.take(slice(128)))
        if not self.may_hand_over:
            return costs
        rows, counts = self._draw(min(int(_PILOT_SHARE * len(self.rows)), _PILOT_MAX_ROWS))
        return costs.with_pilot(self.kernel, self.rows.take(rows), counts, self.time.until(0.2))

    def _exact_is_cheaper(self, costs: Costs, centres: float) -> bool:
        """Whether to hand over, if the granules would have to grow to `centres`."""
        if costs.exact > min(_EXACT_MAX_CYCLES, _CYCLES_PER_SECOND * self.time.remaining()):
            return False
        if centres > _HOPELESS * self.limit:
            return True
        centres = min(centres, self.limit)
        # The rounds before the last add up to about half of it.
        rounds = 1.5 * costs.refit(min(costs.rows, _ROWS_PER_CENTRE * centres), centres)
        return _HAND_OVER_SHARE * costs.exact < rounds + costs.refit(costs.rows, centres)

    def _check_time_for_round(self) -> None:
        """A round takes about four times as long as the last, and the last refit needs as much."""
        if len(self.history) > 1 and 8 * self.history[-1]["seconds"] > self.time.remaining():
            raise TimeoutError

    def _sample(self, size: int) -> InMemory:
        """Rows whose bounds are scaled up to stand for all."""
        rows, counts = self._draw(size)
        return self.rows.take(rows, self.rows.bounds[rows] * counts)

    def _round_sample(self, size: int) -> tuple[InMemory, InMemory | None]:
        """Rows to train on and rows to judge by.

        Samples begin with the smaller ones' rows, so a row is held out of every round or of none.
        """
        size = min(
            size, len(self.rows), max(_FIRST_ROWS, _SAMPLE_VALUES // self.rows.values_per_row)
        )
        if size not in self._samples:
            rows, counts = self._draw(size)
            bounds = self.rows.bounds[rows] * counts
            out = np.arange(1, len(rows) + 1) % _HELD_OUT_EVERY == 0
            if np.count_nonzero(out) < _LEAST_HELD_OUT:
                self._samples = {size: (self.rows.take(rows, bounds), None)}
            else:
                self._samples = {
                    size: (
                        self.rows.take(rows[~out], bounds[~out]),
                        self.rows.take(rows[out], bounds[out]),
                    )
                }
        return self._samples[size]

    def _seed(self) -> int:
        return int(self.rng.integers(2**63))

    def _record(self, stage: Stage, model: KernelModel, split: int, rows: int) -> None:
        seconds = self.time.elapsed() - sum(earlier["seconds"] for earlier in self.history)
        granules = model.coefficients.shape[1]
        self.history.append(
            Round(stage=stage, granules=granules, split=split, rows=rows, seconds=seconds)
        )
