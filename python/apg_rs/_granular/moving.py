"""Moving the centres down the loss's gradient, by Adam. `src/network` takes the steps."""

from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.parameters import draw_seed
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._granular.goals import Goal
from apg_rs._granular.model import LearnedModel, NetworkParameters
from apg_rs._granular.options import Options
from apg_rs._numerics.adam import flatten, for_each_parameter, unflatten
from apg_rs._numerics.sampling import class_boosts
from apg_rs._numerics.training_set import TrainingSet


class StepRule(NamedTuple):
    """How one kind of parameter moves."""

    #: Its largest step. With 0 it stays.
    rate: float | Floats = 0.0
    #: The summed loss gains ½ · precision · (its distance from where it rests)².
    precision: float = 0.0


class StepRules(NamedTuple):
    """One for each of `NetworkParameters`. They rest at 0, and the mixing at the identity."""

    centres: StepRule
    log_widths: StepRule = StepRule()
    coefficients: StepRule = StepRule()
    intercepts: StepRule = StepRule()
    log_scales: StepRule = StepRule()
    mixing: StepRule = StepRule()


class Batches(NamedTuple):
    """The rows of a descent, and what their outputs should be."""

    X: Rows
    #: Labels or values, or else probabilities with a column for each output.
    targets: Task | Floats
    huber_width: float
    #: The rows to draw from. One may be in it many times.
    pool: Indices
    #: They make a batch's summed loss an estimate of the mean loss.
    weights: Floats
    #: The rows that the priors are weighed against.
    total_weight: float


def descend(
    goal: Goal,
    model: LearnedModel,
    rows: TrainingSet,
    rules: StepRules,
    steps: int,
    rng: np.random.Generator,
    job: _core.Job,
) -> tuple[LearnedModel, Status]:
    """The rules are for standardised outputs. Near the job's deadline the steps shrink sooner."""
    head, (task, origin, unit) = rows.take(slice(Options.HUBER_WIDTH_ROWS)), goal.standardised(rows)
    width = goal.huber_width(head, head.evaluate(model, job.without_deadline())) / unit
    indices, weights = _oversampled_indices(rows)
    batches = Batches(rows.X, task, width, indices, weights, float(rows.weights.sum()))
    model, status = take_steps(
        model.scaled(1 / unit, -origin / unit), batches, rules, steps, rng, job
    )
    return model.scaled(unit, origin), status


def take_steps(
    model: LearnedModel,
    batches: Batches,
    rules: StepRules,
    steps: int,
    rng: np.random.Generator,
    job: _core.Job,
) -> tuple[LearnedModel, Status]:
    start = model.parameters()
    rates, precisions = (for_each_parameter(values, start) for values in zip(*rules, strict=True))
    anchors = NetworkParameters(*map(np.zeros_like, start))._replace(
        mixing=np.eye(len(start.mixing))
    )
    values, has_finished = _core.descend(
        job,
        model.for_core(),
        to_core(model.linear_map.select(batches.X)),
        batches.targets,
        batches.weights,
        batches.huber_width,
        rates=rates.astype(np.float32),
        precisions=(precisions / batches.total_weight).clip(max=1e6).astype(np.float32),
        anchors=flatten(anchors).astype(np.float32),
        row_pool=batches.pool,
        batch=Options.BATCH_ROWS,
        steps=steps,
        moves_metric=bool(np.any(rules.log_scales.rate) or np.any(rules.mixing.rate)),
        seed=draw_seed(rng),
    )
    status = Status.CONVERGED if has_finished else Status.OUT_OF_TIME
    return model.with_parameters(unflatten(values.astype(np.float64), start)), status


def _oversampled_indices(rows: TrainingSet) -> tuple[Indices, Floats]:
    """Rows to draw from, with heavy ones and rare classes repeated, and each row's weight."""
    boosted = rows.boosted_weights(class_boosts(rows.class_totals()))
    counts = np.maximum(1, np.round(boosted / boosted.mean())).astype(np.intp)
    indices = np.repeat(np.arange(len(rows), dtype=np.uint32), counts)
    return indices, rows.weights / rows.weights.sum() * (len(indices) / Options.BATCH_ROWS) / counts
