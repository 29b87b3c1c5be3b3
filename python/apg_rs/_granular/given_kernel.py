"""The granular SVM under the user's kernel.

The steps are those of Cheng and Wang, "Granular SVM algorithm based on affinity propagation",
Journal of Frontiers of Computer Science and Technology 14(7), 2020. Here each training is a Nyström
SVM on a sample, and the centres also move: see Burges, "Simplified support vector decision rules",
ICML 1996.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from apg_rs._base.budget import TRAINING_SHARE, TimeBudget
from apg_rs._base.inputs import stack
from apg_rs._base.kernels import GranularKernel, Rbf
from apg_rs._base.learned_model import FARTHEST, LearnedModel, LinearMap
from apg_rs._base.model import KernelModel
from apg_rs._base.parameters import draw_seed
from apg_rs._base.status import Status
from apg_rs._base.types import Rows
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
from apg_rs._solvers.granulation import expected_radius, granulate, measure, split, without_isolated
from apg_rs._solvers.history import Round, record
from apg_rs._solvers.moving import StepRule, StepRules, descend
from apg_rs._solvers.nystrom import MAX_PASSES, fit_nystrom
from apg_rs._solvers.rows import Backend, InMemory

#: Few, so that most centres are placed by a model.
_FIRST_GRANULES = 24
#: The share of the objective to which a round, and the last fit, are solved.
_ROUND_TOLERANCE, _FINAL_TOLERANCE = 1e-2, 1e-3
#: The first fit has no deadline, so it gets few passes. The last is begun anew so many times.
_FIRST_PASSES, _FINAL_ATTEMPTS = 8, 5
#: The values in the last descent's sample.
_DESCENT_VALUES = 1 << 22
#: With fewer steps than this, the centres stay.
_LEAST_STEPS = 250
#: A centre's steps are shorter in proportion where its coefficient is above this.
_LARGE_COEFFICIENT = 3.0
#: Past so many centres, a round costs more than all before it.
_COSTLY_CENTRES = 512
#: Fewer held-out rows cannot show that more centres would not pay.
_FEW_HELD_OUT = 1000
#: In feature space, where unrelated rows are √2 apart, granules wider than the first radius do not
#: cover their rows. Nor do those wider than the second, if a round shrinks them to this share.
_WIDE_RADIUS, _NARROW_RADIUS, _SHRINKING = 1.0, 0.5, 0.89
#: The linear kernel's fit loses a column whose range is this much below the largest value.
_LINEAR_RANGE = 1e3


class _Descent(NamedTuple):
    length: Length
    #: The largest step of a centre, in the kernel's widths. A coefficient's is ten times that.
    rate: float


#: The rounds' are gentle, since a centre that has left its rows makes a poor granule to split.
_ROUND_DESCENT, _LAST_DESCENT = (
    _Descent(Length(1500, 3e9), 0.01),
    _Descent(Length(8000, 3e10), 0.03),
)


def refine(
    goal: Goal,
    kernel: GranularKernel,
    rows: Backend,
    max_granules: int | None,
    rng: np.random.Generator,
    time: TimeBudget,
) -> Outcome:
    """Granulate and train. Then measure, split, train and move, for as long as that pays."""
    sizes, samples = (
        round_sizes(max_granules, rows.classes, _FIRST_GRANULES),
        Samples(rows, rng, time),
    )
    job, untimed = time.until(TRAINING_SHARE), time.untimed()
    history, status, has_moved = list[Round](), Status.CONVERGED, False
    descent = _ROUND_DESCENT._replace(
        length=_ROUND_DESCENT.length.within(DESCENT_SHARE * time.seconds)
    )

    sample = Sample(samples.first(sizes[0]), None)
    ordinary = without_isolated(sample.training, kernel, untimed)
    centres = granulate(ordinary, sizes[0], draw_seed(rng), untimed)
    model = KernelModel(kernel, centres, *constant(goal, centres, sample.training))
    model = _train(goal, model, sample.training, rng, untimed, _FIRST_PASSES)
    record(history, time, "exemplars", model, len(sample.training))
    try:
        for size in sizes[1:]:
            check_time(history, time)
            sample, before = samples.for_round(size), model
            granules = measure(goal, kernel, model, sample.to_split(size), job)
            centres, parents = split(granules, size, draw_seed(rng), job)
            model = _train(goal, _with_centres(model, centres), sample.training, rng, job)
            if has_moved or size == sizes[1]:
                model, has_moved = _move_if_it_pays(goal, model, sample, descent, rng, job)
            record(history, time, "split", model, len(sample.training), len(set(parents.tolist())))
            time.report(ROUNDS_SHARE * len(history) / len(sizes))

            gain = Gain.of(goal, sample.held_out, before, model, job)
            if not len(parents) or (
                _has_stopped_paying(gain, size, bool(max_granules))
                and _covers(sample.to_split(size), size, kernel, job)
            ):
                break
            if has_moved and descent != _ROUND_DESCENT and gain.mean < gain.worthwhile:
                # Time is short, and is better spent on moving these centres than on more of them.
                break
    except DeadlineError:
        model, status = cast(KernelModel, history[-1]["model"]), Status.OUT_OF_TIME

    validation = (model, sample.held_out) if sample.held_out else None
    if has_moved and time.remaining(0.7) > 0:
        model, own = _move_at_length(goal, model, samples, sample, rng, time)
        status = Status.worst([status, own])
    model, own = _fit_to_all_rows(goal, model, rows, sample.training, rng, job)
    if model is not history[-1]["model"]:
        record(history, time, "all rows", model, len(rows))
    return Outcome(model, history, Status.worst([status, own]), validation)


def _train(
    goal: Goal,
    model: KernelModel,
    rows: InMemory,
    rng: np.random.Generator,
    job: Job,
    passes: int = MAX_PASSES,
) -> KernelModel:
    return fit_nystrom(goal, model, rows, rows, _ROUND_TOLERANCE, rng, job, passes)[0]


def _with_centres(model: KernelModel, centres: Rows) -> KernelModel:
    """The same function over these further centres."""
    coefficients = np.pad(model.coefficients, ((0, 0), (0, centres.shape[0])))
    return replace(model, vectors=stack([model.vectors, centres]), coefficients=coefficients)


def _move_if_it_pays(
    goal: Goal,
    model: KernelModel,
    sample: Sample,
    descent: _Descent,
    rng: np.random.Generator,
    job: Job,
) -> tuple[KernelModel, bool]:
    """The better of `model` and the one trained on moved centres, and whether it is the second."""
    training, held_out = sample
    if held_out is None or not (moved := _move(goal, model, training, descent, rng, job)):
        return model, False
    trained = _train(goal, moved[0], training, rng, job)
    has_paid = Gain.of(goal, held_out, model, trained, job).mean > 0
    return trained if has_paid else model, has_paid


def _move_at_length(
    goal: Goal,
    model: KernelModel,
    samples: Samples,
    last: Sample,
    rng: np.random.Generator,
    time: TimeBudget,
) -> tuple[KernelModel, Status]:
    """The last descent, unless it does worse even on held-out rows that it has now seen."""
    rows, job = samples.for_last_descent(_DESCENT_VALUES), time.part(ROUNDS_SHARE, 0.8)
    moved, status = _move(goal, model, rows, _LAST_DESCENT, rng, job) or (model, Status.CONVERGED)
    gain = Gain.of(goal, last.held_out, model, moved, time.untimed())
    return model if gain.is_setback else moved, status


def _move(
    goal: Goal,
    model: KernelModel,
    rows: InMemory,
    descent: _Descent,
    rng: np.random.Generator,
    job: Job,
) -> tuple[KernelModel, Status] | None:
    """A descent on the centres and the coefficients, unless it costs too much or needs float64.

    Under the linear kernel any centres span the same functions, so they stay.
    """
    count, columns = model.vectors.shape
    steps = descent.length.steps(model, columns, len(rows))
    if steps < _LEAST_STEPS or not isinstance(model.kernel, Rbf) or not model.kernel.gamma:
        return None
    linear_map = LinearMap.of_rbf(model.kernel.gamma, rows.X)
    if np.abs(linear_map.mixed(model.vectors)).max() >= FARTHEST:
        return None
    start = LearnedModel(
        model.vectors, model.coefficients, model.intercepts, linear_map, np.ones(count)
    )
    sizes = np.abs(model.coefficients).max(axis=0)[:, None] / goal.standardised(rows).unit
    rules = StepRules(
        centres=StepRule(descent.rate / np.maximum(1.0, sizes / _LARGE_COEFFICIENT)),
        coefficients=StepRule(10 * descent.rate),
        intercepts=StepRule(10 * descent.rate),
    )
    moved, status = descend(goal, start, rows, rules, steps, rng, job)
    return replace(moved.expansion(), kernel=model.kernel), status


def _has_stopped_paying(gain: Gain, size: int, has_cap: bool) -> bool:
    """Rounds grow costly, so without the user's cap each must gain twice as much as the last."""
    if size < FEW_CENTRES or gain.rows < _FEW_HELD_OUT:
        return False
    return gain.mean < gain.worthwhile * (1 if has_cap else max(1, size / _COSTLY_CENTRES))


def _covers(rows: InMemory, size: int, kernel: GranularKernel, job: Job) -> bool:
    """Until the granules cover their rows, a round may gain nothing although later ones would."""
    if not kernel.is_bounded:
        return True
    earlier, radius = (expected_radius(rows, size // each, kernel, job) for each in (4, 2))
    return radius <= _NARROW_RADIUS or _SHRINKING * earlier <= radius <= _WIDE_RADIUS


def _fit_to_all_rows(
    goal: Goal,
    model: KernelModel,
    rows: Backend,
    sample: InMemory,
    rng: np.random.Generator,
    job: Job,
) -> tuple[KernelModel, Status]:
    """For as long as there is time. Each attempt takes its Hessian where the last ended."""
    try:
        for _ in range(_FINAL_ATTEMPTS):
            model, status = fit_nystrom(goal, model, rows, sample, _FINAL_TOLERANCE, rng, job)
            if status in (Status.CONVERGED, Status.OUT_OF_TIME):
                break
        else:
            status = Status.OUT_OF_PASSES
    except DeadlineError:
        status = Status.OUT_OF_TIME
    is_lost = model.kernel.is_linear and sample.dynamic_range() > _LINEAR_RANGE
    return model, Status.IMPRECISE if is_lost and status is not Status.OUT_OF_TIME else status
