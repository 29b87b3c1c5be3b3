"""The search, from top to bottom: try each candidate on held-out rows, and blend them.

Most candidates start from the best one so far and change one thing, so whatever the time allows is
a sensible model.
"""

import math
from contextlib import suppress

import numpy as np

from apg_rs._auto.ensemble import Logarithm
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._auto.trials import Blend, Candidate, Trials
from apg_rs._base.kernels import Rbf
from apg_rs._base.learned_model import LinearMap
from apg_rs._base.types import Indices, Rows
from apg_rs._core import DeadlineError
from apg_rs._solvers.local.metric import Freedom, Geometry

#: The columns that matter most are mixed, and get step functions: so many of them.
_MOST_MIXED, _MOST_STEPPED = 128, 32
#: Mixing is tried with at least so many rows for each of its parameters.
_ROWS_PER_PARAMETER = 0.5
#: The most classes for granules that move.
_MOVING_CLASSES = 64
#: The sum of the step functions starts with this share of the other columns' spread.
_STEPS_SHARE = 0.5


def search(trials: Trials, has_quantity: bool) -> Blend:
    """Without `has_quantity`, the rows have classes, or a target of 0 or 1 for two of them."""
    rows, has_few_rows = trials.rows, trials.validation.has_few_rows
    first = [Geometry.first(rows.X)] * trials.validation.folds
    best = trials.ridge("scales", first, Freedom.SCALES)

    def attempt(
        name: str, starts: list[Geometry], freedom: Freedom, **changes: Logarithm
    ) -> Candidate:
        found = trials.ridge(name, starts, freedom, changes.get("logarithm", best.logarithm))
        return found if found.error < best.error else best

    with suppress(DeadlineError):
        if has_few_rows:
            trials.ridge("even scales", first, Freedom.WIDTH)
            trials.ridge("even scales, RBF", _smooth(first), Freedom.WIDTH)
        if has_quantity and (logarithm := Logarithm.suiting(rows.task.targets)):
            best = attempt("logarithm", best.geometries, Freedom.SCALES, logarithm=logarithm)
        if not has_few_rows and not rows.classes and (stepped := _with_steps(trials, best)):
            best = attempt("step functions", [stepped], Freedom.SCALES)
        count = min(_MOST_MIXED, math.isqrt(int(len(rows) / _ROWS_PER_PARAMETER)))
        if len(places := _most_important(best, trials.rows.X, count)) > 1:
            best = attempt(
                "mixing", [_narrowed(each, places) for each in best.geometries], Freedom.MIXING
            )
        attempt("RBF", _smooth(best.geometries), best.freedom)
        if not has_few_rows and rows.classes <= _MOVING_CLASSES:
            trials.moving_granules(has_quantity)
    return trials.blend()


def _smooth(geometries: list[Geometry]) -> list[Geometry]:
    return [each._replace(kernel=Rbf(1.0)) for each in geometries]


def _most_important(candidate: Candidate, X: Rows, count: int) -> Indices:
    """Ascending places among the columns of a candidate that does not mix them."""
    spreads = Geometry.mean(candidate.geometries).spreads(X)
    return np.sort(np.argsort(-spreads, kind="stable")[:count])


def _narrowed(geometry: Geometry, places: Indices) -> Geometry:
    columns, shifts, factors, _, scales = geometry.linear_map
    linear_map = LinearMap(columns[places], shifts[places], factors[places], None, scales[places])
    return geometry._replace(linear_map=linear_map)


def _with_steps(trials: Trials, best: Candidate) -> Geometry | None:
    """Extend the rows by step functions, if any column has many values. Returns where to start."""
    trials.check_time()
    rows, (geometry,) = trials.taught(best.logarithm), best.geometries
    columns = _most_important(best, rows.X, _MOST_STEPPED)
    steps, X = StepFunctions.fit(rows, columns, ~trials.validation.is_held, trials.rng)
    if not len(steps.columns) or not (spread := float(X[:, -1].std())):
        return None
    trials.extend(steps, X)
    _, shifts, factors, _, scales = geometry.linear_map
    scale, more = np.exp(np.log(scales).mean()), (0, X.shape[1] - len(scales))
    factor = _STEPS_SHARE * math.hypot(*geometry.spreads(rows.X)) / (spread * scale)
    factors, scales = (
        np.pad(old, more, constant_values=new) for old, new in [(factors, factor), (scales, scale)]
    )
    linear_map = LinearMap(np.arange(X.shape[1]), np.pad(shifts, more), factors, None, scales)
    return geometry._replace(linear_map=linear_map)
