"""The search, from top to bottom: try each candidate on held-out rows, and blend them.

Most candidates start from the best one so far and change one thing, so whatever the time allows is
a sensible model.
"""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from apg_rs._auto.cases import Case
from apg_rs._auto.ensemble import Logarithm
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.options import Options
from apg_rs._auto.trials import Blend, Candidate, Trials
from apg_rs._base.kernels import Rbf
from apg_rs._base.types import Indices, Rows
from apg_rs._core import DeadlineError
from apg_rs._local_ridge.geometry import Geometry, MetricTrainable
from apg_rs._numerics.linear_map import LinearMap


def search(trials: Trials, case: Case) -> Blend:
    rows, validation = trials.validation.rows, trials.validation
    everything, count = Geometry.first(trials.rows.X), len(validation.splits)
    usable = np.union1d(case.steady, case.drifting)
    first = [_of_columns(everything, usable)] * count
    best = trials.ridge("scales", first, MetricTrainable.SCALES)
    if len(case.drifting) and validation.codes is None:
        trials.trend(
            int(case.drifting[0]),
            _narrowed(best.geometries, trials.rows.X, Options.MAX_MIXED_COLUMNS)[
                0
            ].linear_map.columns,
        )
    with suppress(DeadlineError):
        if len(case.drifting) and len(case.steady):
            steady = [_of_columns(everything, case.steady)] * count
            best = trials.better(best, trials.ridge("steady", steady, MetricTrainable.SCALES))
        _try_others(trials, first, best, case)
    ensemble, estimates = trials.blend()
    estimate = partial(ensemble.estimate, job=trials.plan.search.untimed())
    targets = rows.task.targets if validation.codes is None else None
    ensemble.extrapolation = Extrapolation.fit(rows.X, targets, case, estimate)
    return Blend(ensemble, estimates)


def _try_others(trials: Trials, first: list[Geometry], best: Candidate, case: Case) -> None:
    rows, validation = trials.rows, trials.validation
    if validation.has_few_rows and not len(case.drifting):
        trials.ridge("even scales", _smooth(first, rows.X), MetricTrainable.WIDTH, is_brief=True)

    count = _count_that_matters(best.geometries[0], rows.X)
    best = replace(best, geometries=_narrowed(best.geometries, rows.X, count))
    is_quantity = validation.codes is None
    if is_quantity and (logarithm := Logarithm.suiting(np.asarray(rows.task.targets))):
        found = trials.ridge(
            "logarithm", best.geometries, MetricTrainable.SCALES, logarithm, is_brief=True
        )
        best = trials.better(best, found)

    logarithm = best.logarithm
    widest = _narrowed(best.geometries, rows.X, Options.MAX_PROCESS_FEATURES)
    by_split = [
        case.features.among(np.r_[each.linear_map.columns, case.drifting]) for each in widest
    ]
    has_few_classes = rows.classes <= Options.MAX_PROCESS_CLASSES
    priors = trials.gaussian_process(by_split, case, logarithm) if has_few_classes else []
    # Learned warps find what sets a group or a time apart, which is of no use for new ones.
    if priors and not case.is_unfamiliar:
        pairs = zip(best.geometries, priors, strict=True)
        starts = [geometry.warped(prior.warp, rows.X) for geometry, prior in pairs]
        trials.ridge("warped", starts, MetricTrainable.SCALES, logarithm, is_brief=True)

    unmixed, most = best, math.isqrt(Options.MAX_MIXING_PARAMETERS_PER_ROW * len(rows))
    starts = _narrowed(unmixed.geometries, rows.X, min(Options.MAX_MIXED_COLUMNS, most))
    if len(starts[0].linear_map.columns) > 1:
        best = trials.better(
            best, trials.ridge("mixing", starts, MetricTrainable.MIXING, logarithm)
        )

    trainable = MetricTrainable.SCALES if best is unmixed else MetricTrainable.MIXING
    trials.ridge("RBF", _smooth(best.geometries, rows.X), trainable, logarithm)

    if (
        not (is_quantity or validation.has_few_rows or case.effects)
        and rows.classes <= Options.MAX_MOVING_CLASSES
    ):
        trials.moving_granules()


def _smooth(geometries: list[Geometry], X: Rows) -> list[Geometry]:
    return [geometry.restarted(Rbf(1.0), X) for geometry in geometries]


def _count_that_matters(unmixed: Geometry, X: Rows) -> int:
    totals = np.sort(np.square(unmixed.spreads(X))).cumsum()
    matter = int(np.sum(totals > Options.DROPPED_VARIANCE_SHARE * totals[-1]))
    return max(Options.MAX_MIXED_COLUMNS, matter)


def _narrowed(unmixed: list[Geometry], X: Rows, count: int) -> list[Geometry]:
    """Each with its own `count` widest columns, since the others have seen its test rows."""
    return [
        _of_columns(geometry, np.sort(np.argsort(-geometry.spreads(X), kind="stable")[:count]))
        for geometry in unmixed
    ]


def _of_columns(unmixed: Geometry, kept: Indices) -> Geometry:
    """With only those of its map's columns."""
    columns, shifts, factors, _, scales = unmixed.linear_map
    linear_map = LinearMap(columns[kept], shifts[kept], factors[kept], None, scales[kept])
    return unmixed._replace(linear_map=linear_map)
