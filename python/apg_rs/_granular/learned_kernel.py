"""The granular SVM under a kernel that it learns.

The steps are those of `given_kernel`, in the space of the learned map, and every training is one
descent on all that is free. At first that is the centres and the coefficients. The columns' scales,
their mixing and the granules' widths are each set free once held-out rows show that it pays.
"""

import math
from contextlib import suppress
from dataclasses import replace
from enum import Flag, auto

import numpy as np

from apg_rs._base.budget import TRAINING_SHARE, TimeBudget
from apg_rs._base.inputs import stack
from apg_rs._base.kernels import Rbf
from apg_rs._base.learned_model import LearnedModel, LinearMap
from apg_rs._base.status import Status
from apg_rs._base.types import Floats
from apg_rs._core import DeadlineError, Job
from apg_rs._granular.rounds import (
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
from apg_rs._solvers.granulation import draw_seed, find_exemplars, measure, split, without_isolated
from apg_rs._solvers.history import Round, record
from apg_rs._solvers.moving import Rule, Rules, descend
from apg_rs._solvers.rows import Backend, InMemory

_ROUND_DESCENT, _LAST_DESCENT = Length(1000, 1e10), Length(12_000, 6e10)
#: The values in the last descent's sample.
_DESCENT_VALUES = 1 << 24
#: However costly, a descent has at least so many steps.
_LEAST_STEPS = 250
#: The first descent has no deadline, and only has to make a model.
_FIRST_DESCENT = Length(50, math.inf)
#: Each pull is a normal prior, beside a loss that is summed over the rows with C = 1.
_RULES = Rules(
    centres=Rule(0.03),
    log_widths=Rule(0.02, pull=1.0),
    coefficients=Rule(0.3, pull=0.05),
    intercepts=Rule(0.3),
    log_scales=Rule(0.02, pull=5.0),
    mixing=Rule(0.02, pull=1.0),
)
#: More columns are not mixed, which takes a parameter for each pair of them.
_MOST_MIXED = 256


class Freedom(Flag):
    SCALES = auto()
    MIXING = auto()
    WIDTHS = auto()


def refine(
    goal: Goal, rows: Backend, max_granules: int | None, rng: np.random.Generator, time: TimeBudget
) -> Outcome:
    """Granulate and move. Then measure, split and move, for as long as that pays."""
    sizes, samples = round_sizes(max_granules, rows.classes), Samples(rows, rng)
    history, status, free = list[Round](), Status.CONVERGED, Freedom(0)
    job, untimed, sample = time.until(TRAINING_SHARE), time.untimed(), samples.for_round(sizes[0])
    goal = goal.in_own_unit(sample.training)

    model = _granulate(goal, samples.first(sizes[0]), sample.training, sizes[0], rng, untimed)
    model, _ = _move(goal, model, sample.training, free, _FIRST_DESCENT, rng, untimed)
    with suppress(DeadlineError):
        model, free = _move_as_freely_as_pays(goal, model, sample, free, rng, time.until(0.4))
    record(history, time, "exemplars", model, len(sample.training))
    try:
        for size in sizes[1:]:
            check_time(history, time)
            sample = samples.for_round(size)
            grown, parents = _split(goal, model, sample.to_split(size), size, rng, job)
            grown, freer = _move_as_freely_as_pays(goal, grown, sample, free, rng, job)
            gain = Gain.of(goal, sample.held_out, model, grown, job)
            if gain.mean <= 0:
                break
            model, free = grown, freer
            record(history, time, "split", model, len(sample.training), parents)
            time.report(ROUNDS_SHARE * len(history) / len(sizes))
            if not parents or (size >= FEW_CENTRES and gain.mean < gain.worthwhile):
                break
    except DeadlineError:
        status = Status.OUT_OF_TIME

    most = samples.for_last_descent(_DESCENT_VALUES)
    model, own = _move(
        goal, model, most, free, _LAST_DESCENT, rng, time.part(ROUNDS_SHARE, TRAINING_SHARE)
    )
    record(history, time, "all rows", model, len(most))
    return Outcome(model, history, Status.worst([status, own]))


def _granulate(
    goal: Goal, rows: InMemory, sample: InMemory, count: int, rng: np.random.Generator, job: Job
) -> LearnedModel:
    """Exemplars of `rows`, once their columns are standardised as in `sample`."""
    linear_map = LinearMap.standardising(sample.X)
    mapped = without_isolated(replace(rows, X=linear_map.mixed(rows.X)), Rbf(1.0), job)
    centres = mapped.X[find_exemplars(mapped.X, count, draw_seed(rng), job)]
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


def _move_as_freely_as_pays(
    goal: Goal,
    start: LearnedModel,
    sample: Sample,
    free: Freedom,
    rng: np.random.Generator,
    job: Job,
) -> tuple[LearnedModel, Freedom]:
    """Descend with what is `free`, and again with each further freedom, on the same batches."""
    seed, (training, held_out) = draw_seed(rng), sample

    def move(freedom: Freedom) -> LearnedModel:
        own = np.random.default_rng(seed)
        model, status = _move(goal, start, training, freedom, _ROUND_DESCENT, own, job)
        if status is Status.OUT_OF_TIME:
            raise DeadlineError
        return model

    best = move(free)
    if held_out is None:
        return best, free
    for further in ~free:
        if further is not Freedom.MIXING or len(start.linear_map.columns) <= _MOST_MIXED:
            model = move(free | further)
            if Gain.of(goal, held_out, best, model, job).is_certain:
                best, free = model, free | further
    return best, free


def _move(
    goal: Goal,
    model: LearnedModel,
    rows: InMemory,
    free: Freedom,
    length: Length,
    rng: np.random.Generator,
    job: Job,
) -> tuple[LearnedModel, Status]:
    linear_map, columns = model.linear_map, len(model.linear_map.columns)
    if Freedom.MIXING in free and linear_map.mixing is None:
        model = replace(model, linear_map=linear_map._replace(mixing=np.eye(columns)))

    def slowed(rule: Rule, sharpness: Floats) -> Rule:
        """Steps shrink with the kernel's width, as far as that has become narrower."""
        return rule._replace(rate=rule.rate / np.maximum(1.0, sharpness))

    rules = _RULES._replace(
        centres=slowed(_RULES.centres, linear_map.scales * np.sqrt(model.widths)[:, None]),
        log_widths=_RULES.log_widths if Freedom.WIDTHS in free else Rule(),
        log_scales=_RULES.log_scales if Freedom.SCALES in free else Rule(),
        mixing=slowed(_RULES.mixing, linear_map.scales[:, None])
        if Freedom.MIXING in free
        else Rule(),
    )
    steps = max(length.steps(model, columns, len(rows)), min(length.most_steps, _LEAST_STEPS))
    return descend(goal, model, rows, rules, steps, rng, job)
