"""Calibrating `APGSVC`. The classes' `factors` move the boundary, but not the probabilities."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.calibration import Calibration
from apg_rs._base.learned_model import LearnedModel
from apg_rs._base.outputs import Model
from apg_rs._base.status import Status
from apg_rs._base.types import Floats
from apg_rs._granular.rounds import Outcome
from apg_rs._solvers.copies import splitter_for
from apg_rs._solvers.held_out import HeldOutValues, calibrate
from apg_rs._solvers.rows import Backend, InMemory
from apg_rs._solvers.smo import Problem, Solution

#: The most rows that calibrate a granular model, and the most outputs of theirs.
_ROWS, _VALUES = 4096, 200_000
#: A model overfits fewer rows than this for each centre.
_ROWS_PER_CENTRE = 16
#: Up to this many rows, a model that can overfit them is cross-validated, in this many folds.
_FEW_ROWS = 2000
_FOLDS = 3
#: An exact model is calibrated by its support vectors and this many other rows,
_OTHER_ROWS = 1000
#: in as many folds as it takes to hold out this many of each class's support vectors.
_HELD_OUT_VECTORS = 32


def calibrate_granular(
    outcome: Outcome,
    rows: Backend,
    factors: Floats,
    rng: np.random.Generator,
    time: TimeBudget,
    refit: Callable[[InMemory], Outcome] | None = None,
) -> Calibration:
    """On training rows, if they are too many to be overfitted, and else on held-out ones.

    Few rows are cross-validated, if there is a way to `refit` the model.
    """
    model: Model = outcome.model
    size, job = max(min(_ROWS, _VALUES // model.n_outputs), 2 * rows.classes), time.untimed()
    sample, counts = rows.sampler(rng)(size)
    sample = sample.scaled(counts)

    def values_of(model: Model, part: InMemory) -> HeldOutValues:
        return HeldOutValues.of(model, part.X, part.codes, part.bounds / factors[part.codes], job)

    parts = []
    if splitter := splitter_for(sample, job):
        units = splitter.clusters()
        # Kish's effective size, in which copies are one row. A sample's row stands for its count.
        squares = np.square(np.bincount(units, sample.bounds / np.sqrt(counts))).sum()
        is_small = sample.bounds.sum() ** 2 < _ROWS_PER_CENTRE * model.vectors.shape[0] * squares
        is_few = len(sample) == len(rows) and units.max() < _FEW_ROWS
        if refit and is_few and (is_small or isinstance(model, LearnedModel)):
            for train, test in splitter.splits(_FOLDS, _FOLDS, rng):
                parts.append(values_of(refit(sample.take(train)).model, sample.take(test)))
        elif is_small and outcome.validation and outcome.validation[1].class_totals().all():
            parts = [values_of(*outcome.validation)]
    return HeldOutValues.joined(parts or [values_of(model, sample)]).calibration(model)


def calibrate_exact(
    problem: Problem,
    solution: Solution,
    factors: Floats,
    rng: np.random.Generator,
    time: TimeBudget,
) -> tuple[Calibration, Status]:
    """The support vectors alone give the same model, so the other rows are only represented."""
    support = solution.multipliers.support
    is_other = problem.bounds > 0
    is_other[support] = False
    others = np.flatnonzero(is_other)
    drawn = rng.choice(others, min(len(others), _OTHER_ROWS), replace=False)
    chosen = np.concatenate([support, drawn])
    counts = np.repeat([1.0, len(others) / max(len(drawn), 1)], [len(support), len(drawn)])
    subset = InMemory(problem.X, problem.task, problem.bounds).take(chosen)
    problem = replace(problem, X=subset.X, task=subset.task, bounds=subset.bounds)
    solution = solution._replace(
        multipliers=solution.multipliers._replace(support=np.arange(len(support)))
    )
    weights = counts * subset.bounds / factors[subset.codes]
    return calibrate(problem, solution, weights, rng, time.part(0.8, 1.0), _HELD_OUT_VECTORS)
