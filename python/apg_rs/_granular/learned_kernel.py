"""The granular SVM under a kernel that it learns.

The steps are those of `given_kernel`, in the space of the learned map, and every training is one
descent on all that is free. At first that is the centres and the coefficients. The columns' scales,
their mixing and the granules' widths are each set free once held-out rows show that it pays.
"""

import math
from contextlib import suppress
from dataclasses import replace
from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import TRAINING_SHARE, TimeBudget
from apg_rs._base.inputs import stack
from apg_rs._base.kernels import Rbf
from apg_rs._base.learned_model import LearnedModel, LinearMap
from apg_rs._base.parameters import draw_seed
from apg_rs._base.status import Status
from apg_rs._base.types import Floats
from apg_rs._core import DeadlineError, Job
from apg_rs._granular.rounds import (
    DESCENT_SHARE,
    FEW_CENTRES,
    ROUNDS_SHARE,
    Gain,
    Length,
    Outcome,
    check_time,
    constant,
    round_sizes,
)
from apg_rs._granular.samples import Sample, Samples
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.granulation import granulate, measure, split, without_isolated
from apg_rs._solvers.history import Round, record
from apg_rs._solvers.moving import StepRule, StepRules, descend
from apg_rs._solvers.rows import Backend, InMemory

#: With fewer, any freedom would pay, by making up for the centres that are missing.
_FIRST_GRANULES = 48
_ROUND_DESCENT, _LAST_DESCENT = Length(1000, 1e10), Length(12_000, 6e10)
_SETTLING = Length(5000, 2.5e10)
#: The values in the last descent's sample.
_DESCENT_VALUES = 1 << 24
#: However costly, a descent has at least so many steps.
_LEAST_STEPS = 250
#: The first descent has no deadline, and only has to make a model.
_FIRST_DESCENT = Length(50, math.inf)
#: Each precision is that of a normal prior, beside a loss that is summed over the rows with C = 1.
_RULES = StepRules(
    centres=StepRule(0.03),
    log_widths=StepRule(0.02, precision=1.0),
    coefficients=StepRule(0.3, precision=0.05),
    intercepts=StepRule(0.3),
    log_scales=StepRule(0.02, precision=5.0),
    mixing=StepRule(0.02, precision=1.0),
)
#: Long steps can throw a sharp model off, or learn the noise of few rows. They then shrink by this.
_SLOWING = 0.2
#: More columns are not mixed, which takes a parameter for each pair of them.
_MOST_MIXED = 256
#: Fewer training rows get the trials however short the time.
_MANY_ROWS = 3000


class Freedom(Flag):
    SCALES = auto()
    MIXING = auto()
    WIDTHS = auto()


class _Manner(NamedTuple):
    """How to descend, as far as held-out rows have shown."""

    free: Freedom
    #: A factor on all rates.
    pace: float

    def slower(self) -> "_Manner":
        return self._replace(pace=self.pace * _SLOWING)


def refine(
    goal: Goal,
    rows: Backend,
    max_granules: int | None,
    rng: np.random.Generator,
    time: TimeBudget,
    length: Length = _LAST_DESCENT,
) -> Outcome:
    """Granulate and move. Then measure, split and move, for as long as that pays.

    `length` is that of the last descent.
    """
    sizes, samples = (
        round_sizes(max_granules, rows.classes, _FIRST_GRANULES),
        Samples(rows, rng, time),
    )
    job, untimed, sample = time.until(TRAINING_SHARE), time.untimed(), samples.for_round(sizes[0])
    goal, history, status = goal.in_own_unit(sample.training), list[Round](), Status.CONVERGED

    model = _granulate(goal, samples.first(sizes[0]), sample.training, sizes[0], rng, untimed)
    manner = _first_manner(model, sample, time)
    model, _ = _move(goal, model, sample.training, manner, _FIRST_DESCENT, rng, untimed)
    with suppress(DeadlineError):
        model, manner = _move_as_pays(goal, model, sample, manner, rng, time.until(0.4))
    record(history, time, "exemplars", model, len(sample.training))
    try:
        # Without held-out rows, nothing would show that more centres only learn the noise.
        for size in sizes[1:] if sample.held_out else ():
            check_time(history, time)
            sample = samples.for_round(size)
            grown, parents = _split(goal, model, sample.to_split(size), size, rng, job)
            grown, its_manner = _move_as_pays(goal, grown, sample, manner, rng, job)
            gain = Gain.of(goal, sample.held_out, model, grown, job)
            if gain.mean <= 0 or gain.is_negligible:
                # The model has found all that there is, so it needs only to settle.
                length = min(length, _SETTLING)
                break
            model, manner = grown, its_manner
            record(history, time, "split", model, len(sample.training), parents)
            time.report(ROUNDS_SHARE * len(history) / len(sizes))
            if not parents or (size >= FEW_CENTRES and gain.mean < gain.worthwhile):
                break
    except DeadlineError:
        status = Status.OUT_OF_TIME

    most = samples.for_last_descent(_DESCENT_VALUES)
    for attempt in (manner, manner.slower()):
        share = time.part(ROUNDS_SHARE, TRAINING_SHARE)
        last, own = _move(goal, model, most, attempt, length, rng, share)
        if not Gain.of(goal, sample.held_out, model, last, untimed).is_setback:
            break
    else:
        last = model
    record(history, time, "all rows", last, len(most))
    validation = (model, sample.held_out) if sample.held_out else None
    return Outcome(last, history, Status.worst([status, own]), validation)


def _first_manner(model: LearnedModel, sample: Sample, time: TimeBudget) -> _Manner:
    """Nothing is free yet, unless the trials would take the time that learning needs.

    Descents that short see each of many rows too seldom to learn its noise.
    """
    size = model, len(model.linear_map.columns), len(sample.training)
    trial = _ROUND_DESCENT.within(DESCENT_SHARE * time.seconds / len(Freedom))
    is_hurried = trial.steps(*size) < _ROUND_DESCENT.steps(*size) and size[2] >= _MANY_ROWS
    free = _possible(model) if is_hurried else Freedom(0)
    return _Manner(free, 1.0 if sample.held_out else _SLOWING)


def _possible(model: LearnedModel) -> Freedom:
    return ~Freedom(0) if len(model.linear_map.columns) <= _MOST_MIXED else ~Freedom.MIXING


def _granulate(
    goal: Goal, rows: InMemory, sample: InMemory, count: int, rng: np.random.Generator, job: Job
) -> LearnedModel:
    """Exemplars of `rows`, once their columns are standardised as in `sample`."""
    linear_map = LinearMap.standardising(sample.X)
    mapped = without_isolated(replace(rows, X=linear_map.mixed(rows.X)), Rbf(1.0), job)
    centres = granulate(mapped, count, draw_seed(rng), job)
    vectors, widths = linear_map.restored(centres, rows.X), np.ones(len(centres))
    return LearnedModel(vectors, *constant(goal, centres, sample), linear_map, widths)


def _split(
    goal: Goal, model: LearnedModel, rows: InMemory, size: int, rng: np.random.Generator, job: Job
) -> tuple[LearnedModel, int]:
    """The same function over up to `size` centres, and how many granules were split for them."""
    granules = measure(goal, Rbf(float(np.median(model.widths))), model, rows, job)
    centres, parents = split(granules, size, draw_seed(rng), job)
    vectors = model.linear_map.restored(centres / model.linear_map.scales, rows.X)
    grown = replace(
        model,
        vectors=stack([model.vectors, vectors]),
        coefficients=np.pad(model.coefficients, ((0, 0), (0, len(parents)))),
        widths=np.append(model.widths, model.widths[parents]),
    )
    return grown, len(set(parents.tolist()))


def _move_as_pays(
    goal: Goal,
    start: LearnedModel,
    sample: Sample,
    manner: _Manner,
    rng: np.random.Generator,
    job: Job,
) -> tuple[LearnedModel, _Manner]:
    """Descend in this `manner`, and again with each further freedom, on the same batches."""
    seed, (training, held_out) = draw_seed(rng), sample

    def move(manner: _Manner) -> LearnedModel:
        own = np.random.default_rng(seed)
        model, status = _move(goal, start, training, manner, _ROUND_DESCENT, own, job)
        if status is Status.OUT_OF_TIME:
            raise DeadlineError
        return model

    best = move(manner)
    if held_out is None:
        return best, manner
    if Gain.of(goal, held_out, start, best, job).is_setback:
        best = move(manner := manner.slower())
    for further in _possible(start) & ~manner.free:
        model = move(freer := manner._replace(free=manner.free | further))
        if Gain.of(goal, held_out, best, model, job).is_certain:
            best, manner = model, freer
    return best, manner


def _move(
    goal: Goal,
    model: LearnedModel,
    rows: InMemory,
    manner: _Manner,
    length: Length,
    rng: np.random.Generator,
    job: Job,
) -> tuple[LearnedModel, Status]:
    free, pace = manner
    linear_map, columns = model.linear_map, len(model.linear_map.columns)
    if Freedom.MIXING in free and linear_map.mixing is None:
        model = replace(model, linear_map=linear_map._replace(mixing=np.eye(columns)))

    def slowed(rule: StepRule, sharpness: Floats) -> StepRule:
        """Steps shrink with the kernel's width, as far as that has become narrower."""
        return rule._replace(rate=rule.rate / np.maximum(1.0, sharpness))

    rules = _RULES._replace(
        centres=slowed(_RULES.centres, linear_map.scales * np.sqrt(model.widths)[:, None]),
        log_widths=_RULES.log_widths if Freedom.WIDTHS in free else StepRule(),
        log_scales=_RULES.log_scales if Freedom.SCALES in free else StepRule(),
        mixing=slowed(_RULES.mixing, linear_map.scales[:, None])
        if Freedom.MIXING in free
        else StepRule(),
    )
    rules = StepRules(*(rule._replace(rate=pace * rule.rate) for rule in rules))
    steps = max(length.steps(model, columns, len(rows)), min(length.most_steps, _LEAST_STEPS))
    return descend(goal, model, rows, rules, steps, rng, job)
