"""The search, from top to bottom: try each candidate on held-out rows, and blend them.

Most candidates start from the best one so far and change one thing, so whatever the time allows is
a sensible model.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from apg_rs._auto.candidates import try_moving_granules, try_process, try_ridge, try_trend
from apg_rs._auto.cases import Case
from apg_rs._auto.ensemble import Logarithm
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.intervals import Intervals
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan
from apg_rs._auto.population import Population
from apg_rs._auto.preparation import Target
from apg_rs._auto.routing import Expert
from apg_rs._auto.trials import Blend, Candidate, Trials
from apg_rs._base.kernels import Rbf
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._local_ridge.geometry import Geometry, MetricTrainable
from apg_rs._numerics.linear_map import LinearMap


class Searched(NamedTuple):
    case: Case
    trials: Trials
    expert: Expert
    #: Its answers on the held-out rows.
    estimates: Floats


def search_case(
    case: Case,
    target: Target,
    rng: np.random.Generator,
    plan: SearchPlan,
    population: Population | None = None,
) -> Searched:
    """The blend for one kind of row, with what tells how sure it is."""
    trials, intervals = Trials(case.validation, rng, plan, plan.search, population), None
    ensemble, estimates = search(trials, case)
    if case.validation.codes is None:
        intervals = Intervals.fit(trials, target.bounded(estimates), case)
    elif trials.prior:
        ensemble.warp = trials.prior.warp
    return Searched(case, trials, Expert(case.known, ensemble, intervals), estimates)


def search(trials: Trials, case: Case) -> Blend:
    validation, X = trials.validation, trials.rows.X
    usable = _of_columns(Geometry.first(X), np.union1d(case.steady, case.drifting))
    first = try_ridge(trials, "scales", [usable] * len(validation.splits), MetricTrainable.SCALES)
    if case.later_time is not None and validation.codes is None:
        (widest,) = _narrowed(first.geometries[:1], X, Options.MAX_MIXED_COLUMNS)
        try_trend(trials, case.later_time, widest.linear_map.columns)
    trials.in_branches(partial(_try_others, case=case, first=first, start=usable))
    ensemble, estimates = trials.blend()
    estimate = partial(ensemble.estimate, job=trials.budget.untimed())
    targets = validation.rows.task.targets if validation.codes is None else None
    ensemble.extrapolation = Extrapolation.fit(validation.rows.X, targets, case, estimate)
    return Blend(ensemble, estimates)


def _try_others(trials: Trials, case: Case, first: Candidate, start: Geometry) -> None:
    rows, validation, best = trials.rows, trials.validation, first
    if len(case.drifting) and len(case.steady):
        steady = _of_columns(start, np.searchsorted(start.linear_map.columns, case.steady))
        found = try_ridge(
            trials, "steady", [steady] * len(validation.splits), MetricTrainable.SCALES
        )
        best = trials.better(best, found)

    count = _count_that_matters(best.geometries[0], rows.X)
    best = replace(best, geometries=_narrowed(best.geometries, rows.X, count))
    if validation.codes is None and (logarithm := Logarithm.suiting(np.asarray(rows.task.targets))):
        found = try_ridge(
            trials, "logarithm", best.geometries, MetricTrainable.SCALES, logarithm, is_brief=True
        )
        best = trials.better(best, found)

    trials.in_branches(
        partial(_try_warps, case=case, best=best),
        partial(_try_shapes, case=case, unmixed=best, start=start),
    )


def _try_warps(trials: Trials, case: Case, best: Candidate) -> None:
    """The Gaussian process, and then a ridge on the columns as that has warped them."""
    if (rows := trials.rows).classes > Options.MAX_PROCESS_CLASSES:
        return
    widest = _narrowed(best.geometries, rows.X, Options.MAX_PROCESS_FEATURES)
    features = [
        case.features.among(np.r_[geometry.linear_map.columns, case.drifting])
        for geometry in widest
    ]
    # Learned warps find what sets a group or a time apart, which is of no use for new ones.
    if (priors := try_process(trials, features, case, best.logarithm)) and not case.is_unfamiliar:
        pairs = zip(best.geometries, priors, strict=True)
        starts = [geometry.warped(prior.warp, rows.X) for geometry, prior in pairs]
        try_ridge(trials, "warped", starts, MetricTrainable.SCALES, best.logarithm, is_brief=True)


def _try_shapes(trials: Trials, case: Case, unmixed: Candidate, start: Geometry) -> None:
    """Smoother kernels, and those that mix the columns."""
    rows, validation, logarithm, best = trials.rows, trials.validation, unmixed.logarithm, unmixed
    if validation.has_few_rows and not len(case.drifting):
        starts = _smooth([start], rows.X) * len(validation.splits)
        try_ridge(trials, "even scales", starts, MetricTrainable.WIDTH, is_brief=True)

    most = math.isqrt(Options.MAX_MIXING_PARAMETERS_PER_ROW * len(rows))
    starts = _narrowed(unmixed.geometries, rows.X, min(Options.MAX_MIXED_COLUMNS, most))
    if len(starts[0].linear_map.columns) > 1:
        best = trials.better(
            best, try_ridge(trials, "mixing", starts, MetricTrainable.MIXING, logarithm)
        )

    def has_paid(*tried: Candidate) -> bool:
        least = min(validation.error(candidate.estimates) for candidate in tried)
        return least < Options.CLEAR_GAIN * validation.error(unmixed.estimates)

    if trials.is_noisy and not (has_paid(best) or case.is_unfamiliar):
        return
    trainable = MetricTrainable.SCALES if best is unmixed else MetricTrainable.MIXING
    smooth = try_ridge(trials, "RBF", _smooth(best.geometries, rows.X), trainable, logarithm)

    # Granules that move are smooth and mix the columns too, so they win only where that has paid.
    suits = validation.codes is not None and rows.classes <= Options.MAX_MOVING_CLASSES
    if has_paid(best, smooth) and suits and not (validation.has_few_rows or case.effects):
        try_moving_granules(trials)


def _smooth(geometries: list[Geometry], X: Rows) -> list[Geometry]:
    return [geometry.restarted(Rbf(1.0), X) for geometry in geometries]


def _count_that_matters(unmixed: Geometry, X: Rows) -> int:
    totals = np.sort(np.square(unmixed.spreads(X))).cumsum()
    matter = int(np.sum(totals > Options.DROPPED_VARIANCE_SHARE * totals[-1]))
    return max(Options.MAX_MIXED_COLUMNS, matter)


def _narrowed(unmixed: list[Geometry], X: Rows, count: int) -> list[Geometry]:
    """Each split's geometry, with only the `count` columns that it gives the most spread.

    The splits choose separately, since one split's metric has seen the others' test rows.
    """
    return [
        _of_columns(geometry, np.sort(np.argsort(-geometry.spreads(X), kind="stable")[:count]))
        for geometry in unmixed
    ]


def _of_columns(unmixed: Geometry, kept: Indices) -> Geometry:
    """With only those of its map's columns."""
    columns, shifts, factors, _, scales = unmixed.linear_map
    linear_map = LinearMap(columns[kept], shifts[kept], factors[kept], None, scales[kept])
    return unmixed._replace(linear_map=linear_map)
