"""Training under the user's kernel: a Nyström SVM over the centres, which also move if that pays.

For moving centres, see Burges, "Simplified support vector decision rules", ICML 1996.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from apg_rs._base.kernels import GranularKernel, Rbf
from apg_rs._base.status import Status
from apg_rs._core import DeadlineError, Job
from apg_rs._granular.history import History
from apg_rs._granular.model import LearnedModel
from apg_rs._granular.moving import StepRule, StepRules, descend
from apg_rs._granular.nystrom import fit_nystrom
from apg_rs._granular.options import Options
from apg_rs._granular.plan import StepBudget
from apg_rs._granular.samples import Sample
from apg_rs._granular.splitting import expected_radius
from apg_rs._granular.trainer import Trainer
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.gain import Gain
from apg_rs._numerics.linear_map import MAX_STANDARDISED, LinearMap
from apg_rs._numerics.training_set import TrainingSet


class GivenKernel(Trainer[KernelModel]):
    def __init__(self, kernel: GranularKernel, *common: Any) -> None:
        super().__init__(*common)
        self.first_sample = Sample(self.samples.to_granulate, None)
        self.later_sizes, self._kernel = self.plan.sizes[1:], kernel
        self._descent = StepBudget(*Options.GIVEN_ROUND_DESCENT).within(
            self.plan.round_descent_work
        )
        #: Whether moving the centres paid in the last round. Once it has not, it is given up.
        self._moving_paid: bool | None = None

    def granulate(self, rows: TrainingSet, count: int) -> KernelModel:
        centres = self.find_centres(rows, self._kernel, count)
        return KernelModel(self._kernel, centres, *self.constant(centres))

    def train_first(self, model: KernelModel) -> KernelModel:
        return self._train(model, self.first_sample, self.plan.untimed, Options.FIRST_PASSES)

    def kernel_of(self, model: KernelModel) -> GranularKernel:
        return self._kernel

    def train_again(self, model: KernelModel, sample: Sample) -> KernelModel:
        job, moved = self.plan.training, None
        model = self._train(model, sample, job, Options.MAX_PASSES)
        if self._moving_paid is not False and sample.held_out is not None:
            moved = self._move(model, sample.training, self._descent, Options.ROUND_RATE, job)
        if not moved:
            self._moving_paid = False
            return model
        trained = self._train(moved[0], sample, job, Options.MAX_PASSES)
        gain = self.gain(sample, model, trained, job, in_errors=True)
        self._moving_paid = gain.mean > Options.MOVING_GAIN_SHARE * gain.worthwhile
        return trained if gain.mean > 0 else model

    def has_converged(self, gain: Gain, sample: Sample, size: int) -> bool:
        is_hurried = self._descent != Options.GIVEN_ROUND_DESCENT
        if self._moving_paid and is_hurried and gain.mean < gain.worthwhile:
            # The time is better spent on moving these centres than on more of them.
            return True
        if size < Options.COSTLY_CENTRES or len(sample.held_out or ()) < Options.MIN_ROWS_TO_STOP:
            return False
        # Rounds grow costly, so without the user's cap each must gain twice as much as the last.
        least = gain.worthwhile * (1 if self.plan.is_capped else size / Options.COSTLY_CENTRES)
        # A rare class has few held-out rows, so a gain that may be enough gets its chance.
        return gain.at_most < least and self._covers(sample.to_split(size), size)

    def finish(self, model: KernelModel, sample: Sample, history: History) -> Status:
        plan, rows, last_round, status = self.plan, self.samples.all_rows, model, Status.CONVERGED
        if self._moving_paid and plan.before_last_descent.remaining() > 0:
            most, job = self.samples.for_last_descent(), plan.last_descent_job
            if found := self._move(model, most, plan.last_descent, Options.LAST_RATE, job):
                moved, status = found
                # It must at least do no worse on the held-out rows, which it has now seen.
                model = model if self.gain(sample, model, moved, plan.untimed).is_setback else moved
        model, last_status = self._fit_to_all_rows(model, sample.training)
        if model is not last_round:
            history.add("all rows", model, len(rows))
        return Status.worst([status, last_status])

    def _train(self, model: KernelModel, sample: Sample, job: Job, passes: int) -> KernelModel:
        rows, tolerance = sample.training, Options.ROUND_TOLERANCE
        return fit_nystrom(self.goal, model, rows, rows, tolerance, self.rng, job, passes)[0]

    def _move(
        self, model: KernelModel, rows: TrainingSet, descent: StepBudget, rate: float, job: Job
    ) -> tuple[KernelModel, Status] | None:
        """A descent on the centres and the coefficients, unless it costs too much or needs float64.

        Under the linear kernel any centres span the same functions, so they stay.
        """
        (count, columns), kernel = model.vectors.shape, self._kernel
        steps = descent.steps(model, columns, len(rows))
        if steps < Options.MIN_DESCENT_STEPS or not isinstance(kernel, Rbf) or not kernel.gamma:
            return None
        linear_map = LinearMap.of_rbf(kernel.gamma, rows.X)
        if np.abs(linear_map.mixed(model.vectors)).max() >= MAX_STANDARDISED:
            return None
        arrays = model.vectors, model.coefficients, model.intercepts
        start = LearnedModel(*arrays, linear_map, np.ones(count))
        sizes = np.abs(model.coefficients).max(axis=0)[:, None] / self.goal.standardised(rows).unit
        linear = StepRule(Options.COEFFICIENT_RATE_FACTOR * rate)
        centres = StepRule(rate / np.maximum(1.0, sizes / Options.LARGE_COEFFICIENT))
        rules = StepRules(centres, coefficients=linear, intercepts=linear)
        moved, status = descend(self.goal, start, rows, rules, steps, self.rng, job)
        return replace(moved.expansion(), kernel=kernel), status

    def _covers(self, rows: TrainingSet, size: int) -> bool:
        """Until the granules cover their rows, a round may gain nothing though later ones would."""
        if not self._kernel.is_bounded:
            return True
        job = self.plan.training
        earlier, radius = (expected_radius(rows, size // n, self._kernel, job) for n in (4, 2))
        has_settled = Options.RADIUS_SHRINK_FACTOR * earlier <= radius <= Options.WIDE_RADIUS
        return radius <= Options.NARROW_RADIUS or has_settled

    def _fit_to_all_rows(
        self, model: KernelModel, sample: TrainingSet
    ) -> tuple[KernelModel, Status]:
        """For as long as there is time. Each attempt takes its Hessian where the last ended."""
        rows, size, job = self.samples.all_rows, model.vectors.shape[0], self.plan.training
        tolerance = Options.FINAL_TOLERANCE
        if size * len(rows) > Options.COSTLY_PASS_VALUES:
            # Chance alone moves the objective by about the parameters over the rows: Bottou and
            # Bousquet, "The tradeoffs of large scale learning", NIPS 2007.
            tolerance = min(max(size / len(rows), tolerance), Options.MAX_FINAL_TOLERANCE)
        try:
            for _ in range(Options.FINAL_ATTEMPTS):
                model, status = fit_nystrom(
                    self.goal, model, rows, sample, tolerance, self.rng, job
                )
                if status in (Status.CONVERGED, Status.OUT_OF_TIME):
                    break
            else:
                status = Status.OUT_OF_PASSES
        except DeadlineError:
            status = Status.OUT_OF_TIME
        is_lost = model.kernel.is_linear and sample.dynamic_range() > Options.MAX_LINEAR_RANGE
        return model, Status.IMPRECISE if is_lost and status is not Status.OUT_OF_TIME else status
