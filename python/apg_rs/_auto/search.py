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
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._auto.trials import Blend, Candidate, Trials
from apg_rs._base.kernels import Rbf
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import DeadlineError
from apg_rs._local_ridge.geometry import Geometry, MetricTrainable
from apg_rs._numerics.linear_map import LinearMap


def search(trials: Trials, drifting: Indices) -> Blend:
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
        _try_others(trials, first, best)
    return trials.blend()


def _try_others(trials: Trials, first: list[Geometry], best: Candidate) -> None:
    rows, validation = trials.rows, trials.validation
    if validation.has_few_rows:
        trials.ridge("even scales", first, MetricTrainable.WIDTH, is_brief=True)
        trials.ridge(
            "even scales, RBF", _smooth(first, rows.X), MetricTrainable.WIDTH, is_brief=True
        )

    best = replace(best, geometries=_narrowed(best, rows.X, _count_that_matters(best, rows.X)))
    is_quantity = validation.codes is None
    if is_quantity and (logarithm := Logarithm.suiting(np.asarray(rows.task.targets))):
        found = trials.ridge(
            "logarithm", best.geometries, MetricTrainable.SCALES, logarithm, is_brief=True
        )
        best = trials.better(best, found)

    columns = _narrowed(best, rows.X, Options.MAX_STEPPED_COLUMNS)[0].linear_map.columns
    logarithm = best.logarithm
    may_step = len(rows) >= Options.MIN_STEP_FUNCTION_ROWS and not rows.classes
    if may_step and (steps := StepFunctions.flat(rows.X, columns)):
        trials.add_steps(steps, logarithm)
        starts = [
            _widened(geometry, trials.rows.X, rows.X.shape[1]) for geometry in best.geometries
        ]
        rows = trials.rows
        found = trials.ridge(
            "step functions", starts, MetricTrainable.SCALES, logarithm, is_brief=True
        )
        best = trials.better(best, found)

    unmixed, count = (
        best,
        min(
            Options.MAX_MIXED_COLUMNS, math.isqrt(Options.MAX_MIXING_PARAMETERS_PER_ROW * len(rows))
        ),
    )
    starts = _narrowed(unmixed, rows.X, count)
    if len(starts[0].linear_map.columns) > 1:
        best = trials.better(
            best, trials.ridge("mixing", starts, MetricTrainable.MIXING, logarithm)
        )

    trainable = MetricTrainable.SCALES if best is unmixed else MetricTrainable.MIXING
    trials.ridge("RBF", _smooth(best.geometries, rows.X), trainable, logarithm)

    if not validation.has_few_rows and rows.classes <= Options.MAX_MOVING_CLASSES:
        trials.moving_granules()


def _smooth(geometries: list[Geometry], X: Rows) -> list[Geometry]:
    return [geometry.restarted(Rbf(1.0), X) for geometry in geometries]


def _variances(unmixed: Candidate, X: Rows) -> Floats:
    """Of each of its columns, as its metrics scale them."""
    return np.asarray(
        np.mean([geometry.spreads(X) for geometry in unmixed.geometries], axis=0) ** 2
    )


def _count_that_matters(unmixed: Candidate, X: Rows) -> int:
    totals = np.sort(_variances(unmixed, X)).cumsum()
    return max(
        Options.MAX_MIXED_COLUMNS, int(np.sum(totals > Options.DROPPED_VARIANCE_SHARE * totals[-1]))
    )


def _narrowed(unmixed: Candidate, X: Rows, count: int) -> list[Geometry]:
    """Its geometries, of only the `count` columns that they spread widest."""
    kept = np.sort(np.argsort(-_variances(unmixed, X), kind="stable")[:count])
    return [_of_columns(geometry, kept) for geometry in unmixed.geometries]


def _of_columns(unmixed: Geometry, kept: Indices) -> Geometry:
    """With only those of its map's columns."""
    columns, shifts, factors, _, scales = unmixed.linear_map
    linear_map = LinearMap(columns[kept], shifts[kept], factors[kept], None, scales[kept])
    return unmixed._replace(linear_map=linear_map)


def _widened(geometry: Geometry, X: Rows, first: int) -> Geometry:
    """For rows that have step functions from the column `first` on, and last their sum."""
    columns, shifts, factors, _, scales = geometry.linear_map
    scale, more = np.exp(np.log(scales).mean()), (0, X.shape[1] - first)
    wanted = Options.STEPS_SPREAD_SHARE * math.hypot(*geometry.spreads(X))
    factor = wanted / (scale * max(float(X[:, -1].std()), 1e-6)) or 1.0
    factors = np.pad(factors, more, constant_values=factor)
    scales = np.pad(scales, more, constant_values=scale)
    columns = np.append(columns, range(first, X.shape[1]))
    linear_map = LinearMap(columns, np.pad(shifts, more), factors, None, scales)
    return geometry._replace(linear_map=linear_map)
