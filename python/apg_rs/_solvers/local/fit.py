"""The local SVM from top to bottom: choose the size, grow each part, train, calibrate."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import TimeBudget
from apg_rs._base.calibration import Calibration
from apg_rs._base.local_model import LocalModel
from apg_rs._base.status import Status
from apg_rs._base.types import Floats, Indices
from apg_rs._solvers.copies import splitter_for
from apg_rs._solvers.held_out import FOLDS, HeldOutValues
from apg_rs._solvers.local import sizing
from apg_rs._solvers.local.parts import Part, Parts, Stage
from apg_rs._solvers.local.training import Trained, Trainer

#: The share of the time for choosing the size, and the most parts that are tried.
_TRIAL_TIME, _TRIAL_PARTS = 0.2, 8
#: For the sigmoids, folds are held out until they have this many rows for each class.
_HELD_OUT_PER_CLASS = 5000
#: One fold has at most this many rows.
_MOST_HELD_OUT = 200_000


class LocalFit(NamedTuple):
    trained: Trained
    size: int
    calibration: Calibration | None


def fit_local(
    parts: Parts, trainer: Trainer, size: int | None, factors: Floats | None, time: TimeBudget
) -> LocalFit:
    """Without a `size`, one is chosen. With the classes' `factors`, the model is calibrated."""
    count, begin = len(parts.top.leaves), 0.0
    if size is None and parts.rows <= sizing.FEW_ROWS:
        size = parts.rows
    elif size is None:
        places, begin = range(0, count, math.ceil(count / _TRIAL_PARTS)), _TRIAL_TIME
        attempt = partial(_try_part, trainer, sizing.trial_rows(parts.rows) // len(places))
        trial = sizing.Trial.pooled(list(parts.map(attempt, places, time.within(0.0, begin))))
        size = min(sizing.choose_size(trial, parts.rows, time.seconds), parts.largest_size)

    work = partial(_fit_part, trainer, size, None if factors is None else parts.rows)
    branches, folds = zip(*parts.map(work, range(count), time.within(begin, 1.0)), strict=True)
    models, steps, statuses = zip(*branches, strict=True)
    model = LocalModel.grafted(parts.top, list(models))
    calibration = None
    if factors is not None:
        held_out = HeldOutValues.joined(fold for own in folds for fold in own)
        held_out = held_out._replace(weights=held_out.weights / factors[held_out.codes])
        calibration = held_out.calibration(model)
    return LocalFit(Trained(model, sum(steps), Status.worst(statuses)), size, calibration)


def _try_part(trainer: Trainer, count: int, part: Part, time: TimeBudget) -> sizing.Trial:
    large, rng = part.grown(sizing.LARGE, time), part.generator(Stage.TRIAL)
    return sizing.try_sizes(part.rows, large, count, trainer, rng, time)


def _fit_part(
    trainer: Trainer, size: int, calibrated_rows: int | None, part: Part, time: TimeBudget
) -> tuple[Trained, list[HeldOutValues]]:
    """`calibrated_rows` is the number of rows in all parts, if there are to be probabilities."""
    rows, partition = part.rows, part.grown(size, time)
    folds = [] if calibrated_rows is None else _folds(part, calibrated_rows, time)
    own_job, *fold_jobs = time.within(0.0, 1.0).parts(0.0, 1.0, 1 + len(folds))
    trained, held_out = trainer.train(rows, partition, own_job), []
    for fold, job in zip(folds, fold_jobs, strict=True):
        values, own = trainer.predict_held_out(rows, partition, fold, job)
        held_out.append(HeldOutValues(values, rows.codes[fold], rows.bounds[fold]))
        trained = trained._replace(status=trained.status.with_fold(own.status))
    if calibrated_rows and not folds:
        own_rows = rows.take(part.root.granules[0].members)
        arrays = own_rows.X, own_rows.codes, own_rows.bounds
        held_out = [HeldOutValues.of(trained.model, *arrays, time.untimed())]
    return trained, held_out


def _folds(part: Part, all_rows: int, time: TimeBudget) -> list[Indices]:
    """The members of `part` to hold out in turn. None are, of a tally."""
    rng, is_member = part.generator(Stage.FOLDS), np.zeros(len(part.rows), bool)
    is_member[part.root.granules[0].members] = True
    parts = max(FOLDS, math.ceil(all_rows / _MOST_HELD_OUT))
    if (splitter := splitter_for(part.rows, time.untimed())) is None:
        return []
    fold_of = splitter.folds(parts, rng, among=is_member)
    count = min(FOLDS, math.ceil(FOLDS * _HELD_OUT_PER_CLASS * part.rows.classes / all_rows))
    return [np.flatnonzero(fold_of == fold) for fold in range(count)]
