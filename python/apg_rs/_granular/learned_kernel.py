"""Training under a kernel that is learned too. Each training is one descent on the model.

At first only the centres and the coefficients are trained. The columns' scales, their mixing and
the granules' widths each join them once held-out rows show that it pays.
"""

from contextlib import suppress
from dataclasses import replace
from enum import Flag, auto
from typing import Any, NamedTuple, Self

import numpy as np

from apg_rs._base.kernels import GranularKernel, Rbf
from apg_rs._base.parameters import draw_seed
from apg_rs._base.status import Status
from apg_rs._base.types import Floats
from apg_rs._core import DeadlineError, Job
from apg_rs._granular.history import History
from apg_rs._granular.model import LearnedModel
from apg_rs._granular.moving import StepRule, StepRules, descend
from apg_rs._granular.options import Options
from apg_rs._granular.plan import StepBudget
from apg_rs._granular.samples import Sample
from apg_rs._granular.trainer import Trainer
from apg_rs._numerics.gain import Gain
from apg_rs._numerics.linear_map import LinearMap
from apg_rs._numerics.training_set import TrainingSet

#: Each precision is that of a normal prior, beside a loss that is summed over the rows with C = 1.
_STEP_RULES = StepRules(
    centres=StepRule(0.03),
    log_widths=StepRule(0.02, precision=1.0),
    coefficients=StepRule(0.3, precision=0.05),
    intercepts=StepRule(0.3),
    log_scales=StepRule(0.02, precision=5.0),
    mixing=StepRule(0.02, precision=1.0),
)


class Trainable(Flag):
    SCALES = auto()
    MIXING = auto()
    WIDTHS = auto()


class TrainingState(NamedTuple):
    """How to descend, as far as held-out rows have shown."""

    trainable: Trainable
    lr_scale: float

    def slower(self) -> Self:
        return self._replace(lr_scale=self.lr_scale * Options.SLOWING_FACTOR)


class LearnedKernel(Trainer[LearnedModel]):
    #: That of the accepted model, and that of the one which was trained last.
    _state: TrainingState
    _latest_state: TrainingState

    def __init__(self, *common: Any) -> None:
        super().__init__(*common)
        self.first_sample = self.samples.for_round(self.plan.sizes[0])
        self.goal = self.goal.in_target_units(self.first_sample.training)
        # Without held-out rows, nothing would show that more centres only learn the noise.
        self.later_sizes = self.plan.sizes[1:] if self.first_sample.held_out else []
        self._descent = StepBudget(*Options.LEARNED_ROUND_DESCENT)
        self._last_descent = self.plan.last_descent

    def granulate(self, rows: TrainingSet, count: int) -> LearnedModel:
        linear_map = LinearMap.standardising(self.first_sample.training.X)
        centres = self.find_centres(replace(rows, X=linear_map.mixed(rows.X)), Rbf(1.0), count)
        vectors, widths = linear_map.restored(centres, rows.X), np.ones(len(centres))
        return LearnedModel(vectors, *self.constant(centres), linear_map, widths)

    def train_first(self, model: LearnedModel) -> LearnedModel:
        sample, plan, descent = self.first_sample, self.plan, StepBudget(*Options.FIRST_DESCENT)
        self._state = self._first_state(model)
        model, _ = self._move(model, sample.training, self._state, descent, self.rng, plan.untimed)
        with suppress(DeadlineError):
            model, self._state = self._move_as_pays(model, sample, plan.first_round)
        return model

    def kernel_of(self, model: LearnedModel) -> GranularKernel:
        return Rbf(float(np.median(model.widths)))

    def train_again(self, model: LearnedModel, sample: Sample) -> LearnedModel:
        model, self._latest_state = self._move_as_pays(model, sample, self.plan.training)
        return model

    def accepts(self, gain: Gain) -> bool:
        if gain.mean <= 0 or gain.is_negligible:
            # The model has found all that there is, so it needs only to settle.
            self._last_descent = min(self._last_descent, StepBudget(*Options.SETTLING_DESCENT))
            return False
        self._state = self._latest_state
        return True

    def has_converged(self, gain: Gain, sample: Sample, size: int) -> bool:
        return size >= Options.FEW_CENTRES and gain.mean < gain.worthwhile

    def finish(self, model: LearnedModel, sample: Sample, history: History) -> Status:
        rows, job = self.samples.for_last_descent(), self.plan.last_descent_job
        for state in (self._state, self._state.slower()):
            moved, status = self._move(model, rows, state, self._last_descent, self.rng, job)
            if not self.gain(sample, model, moved, self.plan.untimed).is_setback:
                model = moved
                break
        history.add("all rows", model, len(rows))
        return status

    def _first_state(self, model: LearnedModel) -> TrainingState:
        """Where the trials would take the time that learning needs, all is trained at once.

        Descents that short see each of many rows too seldom to learn its noise.
        """
        training, held_out = self.first_sample
        size = model, len(model.linear_map.columns), len(training)
        trial = self._descent.within(self.plan.round_descent_work / len(Trainable))
        is_hurried = trial.steps(*size) < self._descent.steps(*size)
        skips_trials = is_hurried and len(training) >= Options.MIN_ROWS_TO_SKIP_TRIALS
        trainable = _all_trainable(model) if skips_trials else Trainable(0)
        return TrainingState(trainable, 1.0 if held_out else Options.SLOWING_FACTOR)

    def _move_as_pays(
        self, start: LearnedModel, sample: Sample, job: Job
    ) -> tuple[LearnedModel, TrainingState]:
        """Descend as so far, and again with each further kind of parameter, on the same batches."""
        seed, state = draw_seed(self.rng), self._state

        def move(state: TrainingState) -> LearnedModel:
            rng = np.random.default_rng(seed)
            model, status = self._move(start, sample.training, state, self._descent, rng, job)
            if status is Status.OUT_OF_TIME:
                raise DeadlineError
            return model

        best = move(state)
        if sample.held_out is None:
            return best, state
        if self.gain(sample, start, best, job).is_setback:
            best = move(state := state.slower())
        for further in _all_trainable(start) & ~state.trainable:
            model = move(trial := state._replace(trainable=state.trainable | further))
            if self.gain(sample, best, model, job).is_certain:
                best, state = model, trial
        return best, state

    def _move(
        self,
        model: LearnedModel,
        rows: TrainingSet,
        state: TrainingState,
        descent: StepBudget,
        rng: np.random.Generator,
        job: Job,
    ) -> tuple[LearnedModel, Status]:
        linear_map, columns = model.linear_map, len(model.linear_map.columns)
        if Trainable.MIXING in state.trainable and linear_map.mixing is None:
            model = replace(model, linear_map=linear_map._replace(mixing=np.eye(columns)))
        least = min(descent.max_steps, Options.MIN_DESCENT_STEPS)
        steps = max(descent.steps(model, columns, len(rows)), least)
        return descend(self.goal, model, rows, _step_rules(model, state), steps, rng, job)


def _all_trainable(model: LearnedModel) -> Trainable:
    is_narrow = len(model.linear_map.columns) <= Options.MAX_MIXED_COLUMNS
    return ~Trainable(0) if is_narrow else ~Trainable.MIXING


def _step_rules(model: LearnedModel, state: TrainingState) -> StepRules:
    def slowed(rule: StepRule, sharpness: Floats) -> StepRule:
        """Steps shrink with the kernel's width, as far as that has become narrower."""
        return rule._replace(rate=rule.rate / np.maximum(1.0, sharpness))

    rules, scales, fixed = _STEP_RULES, model.linear_map.scales, StepRule()
    mixing = slowed(rules.mixing, scales[:, None])
    rules = rules._replace(
        centres=slowed(rules.centres, scales * np.sqrt(model.widths)[:, None]),
        log_widths=rules.log_widths if Trainable.WIDTHS in state.trainable else fixed,
        log_scales=rules.log_scales if Trainable.SCALES in state.trainable else fixed,
        mixing=mixing if Trainable.MIXING in state.trainable else fixed,
    )
    return StepRules(*(rule._replace(rate=state.lr_scale * rule.rate) for rule in rules))
