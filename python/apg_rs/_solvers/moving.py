"""Moving the centres down the loss's gradient, by Adam. `src/svm/network` takes the steps."""

from typing import NamedTuple

import numpy as np

from apg_rs import _core
from apg_rs._base.inputs import to_core
from apg_rs._base.learned_model import LearnedModel, Parameters
from apg_rs._base.parameters import draw_seed
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices
from apg_rs._solvers.goals import Goal
from apg_rs._solvers.rows import InMemory
from apg_rs._solvers.rows.sampling import class_boosts

#: The rows of one step.
BATCH = 256
#: The rows that settle the width of the Huberised hinge.
_WIDTH_ROWS = 2048


class StepRule(NamedTuple):
    """How one kind of parameter moves."""

    #: Its largest step. With 0 it stays.
    rate: float | Floats = 0.0
    #: The summed loss gains ½ · precision · (its distance from where it rests)².
    precision: float = 0.0


class StepRules(NamedTuple):
    """One for each of `Parameters`. They rest at 0, and the mixing at the identity."""

    centres: StepRule
    log_widths: StepRule = StepRule()
    coefficients: StepRule = StepRule()
    intercepts: StepRule = StepRule()
    log_scales: StepRule = StepRule()
    mixing: StepRule = StepRule()


def descend(
    goal: Goal,
    model: LearnedModel,
    rows: InMemory,
    rules: StepRules,
    steps: int,
    rng: np.random.Generator,
    job: _core.Job,
) -> tuple[LearnedModel, Status]:
    """The rules are for standardised outputs. Near the job's deadline the steps shrink sooner."""
    head, (task, origin, unit) = rows.take(slice(_WIDTH_ROWS)), goal.standardised(rows)
    width = goal.huber_width(head, head.evaluate(model, job.without_deadline())) / unit
    model = model.scaled(1 / unit, -origin / unit)
    start, (deck, weights) = model.parameters(), _deck(rows)
    rates, precisions = (
        Parameters(*map(np.broadcast_to, values, map(np.shape, start))).flat()
        for values in zip(*rules, strict=True)
    )
    anchors = Parameters(*map(np.zeros_like, start))._replace(mixing=np.eye(len(start.mixing)))
    found, has_finished = _core.descend(
        job,
        model.for_core(),
        to_core(model.linear_map.select(rows.X)),
        task,
        weights,
        width,
        rates=rates.astype(np.float32),
        precisions=(precisions / rows.bounds.sum()).clip(max=1e6).astype(np.float32),
        anchors=anchors.flat().astype(np.float32),
        deck=deck,
        batch=BATCH,
        steps=steps,
        moves_metric=bool(np.any(rules.log_scales.rate) or np.any(rules.mixing.rate)),
        seed=draw_seed(rng),
    )
    status = Status.CONVERGED if has_finished else Status.OUT_OF_TIME
    return model.with_parameters(start.filled(found)).scaled(unit, origin), status


def _deck(rows: InMemory) -> tuple[Indices, Floats]:
    """Rows to draw from, with heavy ones and rare classes repeated, and each row's weight.

    The weights make a batch's summed loss an estimate of the mean loss.
    """
    odds = rows.odds(class_boosts(rows.class_totals()))
    counts = np.maximum(1, np.round(odds / odds.mean())).astype(np.intp)
    deck = np.repeat(np.arange(len(rows), dtype=np.uint32), counts)
    return deck, rows.bounds / rows.bounds.sum() * (len(deck) / BATCH) / counts
