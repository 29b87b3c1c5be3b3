"""The search, from top to bottom: try each candidate on held-out rows, and blend them.

Most candidates start from the best one so far and change one thing, so whatever the time allows is
a sensible model.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from apg_rs._auto.ensemble import Logarithm
from apg_rs._auto.options import Options
from apg_rs._auto.trials import Blend, Candidate, Trials
from apg_rs._base.kernels import Rbf
from apg_rs._base.types import Indices, Rows
from apg_rs._core import DeadlineError
from apg_rs._gaussian_process.bins import Features
from apg_rs._local_ridge.geometry import Geometry, MetricTrainable
from apg_rs._numerics.linear_map import LinearMap


def search(trials: Trials, drifting: Indices, features: Features) -> Blend:
    """`drifting` are the columns in which later rows will be unlike all training rows."""
    everything, count = Geometry.first(trials.rows.X), len(trials.validation.splits)
    steady = np.setdiff1d(everything.linear_map.columns, drifting)
    is_either = 0 < len(steady) < len(everything.linear_map.columns)
    first = [_of_columns(everything, steady) if is_either else everything] * count
    best = trials.ridge("scales", first, MetricTrainable.SCALES)
    with suppress(DeadlineError):
        if is_either:
            found = trials.ridge("trend", [everything] * count, MetricTrainable.SCALES)
            best = trials.better(best, found)
        _try_others(trials, first, best, features.among(steady))
    return trials.blend()


def _try_others(trials: Trials, first: list[Geometry], best: Candidate, features: Features) -> None:
    rows, validation = trials.rows, trials.validation
    if validation.has_few_rows:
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
    by_split = [features.among(geometry.linear_map.columns) for geometry in widest]
    has_few_classes = rows.classes <= Options.MAX_PROCESS_CLASSES
    if has_few_classes and (priors := trials.gaussian_process(by_split, logarithm)):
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

    if not (is_quantity or validation.has_few_rows) and rows.classes <= Options.MAX_MOVING_CLASSES:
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
