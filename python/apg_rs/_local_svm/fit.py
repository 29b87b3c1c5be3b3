"""The local SVM from top to bottom: choose the size, grow each part, train, calibrate."""

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices
from apg_rs._local_svm import sizing
from apg_rs._local_svm.model import LocalModel
from apg_rs._local_svm.options import Options
from apg_rs._local_svm.training import LeafTrainer, TrainedLeaves
from apg_rs._numerics.calibration import Calibration
from apg_rs._numerics.copies import splitter_for
from apg_rs._numerics.held_out import FOLDS, HeldOutValues
from apg_rs._rows.parts import Part, Parts, RandomStream


class LocalFit(NamedTuple):
    trained: TrainedLeaves
    size: int
    calibration: Calibration | None


def fit_local(
    parts: Parts, trainer: LeafTrainer, size: int | None, factors: Floats | None, budget: TimeBudget
) -> LocalFit:
    """Without a `size`, one is chosen. With the classes' `factors`, the model is calibrated."""
    count, begin = len(parts.top.leaves), 0.0
    if size is None and parts.rows <= Options.ONE_GRANULE_ROWS:
        size = parts.rows
    elif size is None:
        indices = range(0, count, math.ceil(count / Options.MAX_TRIAL_PARTS))
        begin = Options.TRIAL_TIME_SHARE
        attempt = partial(_try_part, trainer, sizing.trial_rows(parts.rows) // len(indices))
        trial = sizing.SizeTrial.pooled(
            list(parts.map(attempt, indices, budget.within(0.0, begin)))
        )
        size = min(sizing.choose_size(trial, parts.rows, budget.cycles), parts.largest_size)

    work = partial(_fit_part, trainer, size, None if factors is None else parts.rows)
    branches, folds = zip(*parts.map(work, range(count), budget.within(begin, 1.0)), strict=True)
    models, steps, statuses = zip(*branches, strict=True)
    model = LocalModel.grafted(parts.top, list(models))
    calibration = None
    if factors is not None:
        held_out = HeldOutValues.joined(fold for part_folds in folds for fold in part_folds)
        held_out = held_out._replace(weights=held_out.weights / factors[held_out.codes])
        calibration = held_out.calibration(model)
    return LocalFit(TrainedLeaves(model, sum(steps), Status.worst(statuses)), size, calibration)


def _try_part(trainer: LeafTrainer, count: int, part: Part, budget: TimeBudget) -> sizing.SizeTrial:
    large = part.grown(Options.LARGE_SIZE, Options.LARGE_SIZE, budget.untimed())
    rng = part.generator(RandomStream.TRIAL)
    return sizing.try_sizes(part.rows, large, count, trainer, rng, budget)


def _fit_part(
    trainer: LeafTrainer, size: int, calibrated_rows: int | None, part: Part, budget: TimeBudget
) -> tuple[TrainedLeaves, list[HeldOutValues]]:
    """`calibrated_rows` is the number of rows in all parts, if there are to be probabilities."""
    rows, partition = part.rows, part.grown(size, Options.LARGE_SIZE, budget.untimed())
    folds = [] if calibrated_rows is None else _folds(part, calibrated_rows, budget)
    rest, shares = budget.within(0.0, 1.0), np.linspace(0.0, 1.0, len(folds) + 2).tolist()
    model_job, *fold_jobs = (rest.part(begin, end) for begin, end in pairwise(shares))
    trained, held_out = trainer.train(rows, partition, model_job), []
    for fold, job in zip(folds, fold_jobs, strict=True):
        values, fold_model = trainer.predict_held_out(rows, partition, fold, job)
        held_out.append(HeldOutValues(values, rows.codes[fold], rows.weights[fold]))
        trained = trained._replace(status=trained.status.with_fold(fold_model.status))
    if calibrated_rows and not folds:
        members = rows.take(part.root.granules[0].members)
        arrays = members.X, members.codes, members.weights
        held_out = [HeldOutValues.of(trained.model, *arrays, budget.untimed())]
    return trained, held_out


def _folds(part: Part, all_rows: int, budget: TimeBudget) -> list[Indices]:
    """The members of `part` to hold out in turn. None are, of a tally."""
    rng, is_member = part.generator(RandomStream.FOLDS), np.zeros(len(part.rows), bool)
    is_member[part.root.granules[0].members] = True
    parts = max(FOLDS, math.ceil(all_rows / Options.MAX_FOLD_ROWS))
    if (splitter := splitter_for(part.rows, budget.untimed())) is None:
        return []
    fold_of = splitter.folds(parts, rng, among=is_member)
    count = min(
        FOLDS, math.ceil(FOLDS * Options.HELD_OUT_ROWS_PER_CLASS * part.rows.classes / all_rows)
    )
    return [np.flatnonzero(fold_of == fold) for fold in range(count)]
