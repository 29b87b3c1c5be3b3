"""What `solver="auto"` chooses, once, before any round.

Work is counted in CPU cycles, from a small pilot fit. No clock is read, so the choice, and with it
the model, is the same under any load and on any number of threads.
"""

import math
from typing import NamedTuple

import numpy as np

from apg_rs._base.budget import CYCLES_PER_SECOND, TimeBudget
from apg_rs._base.kernels import Kernel
from apg_rs._base.status import Status
from apg_rs._granular.options import Options
from apg_rs._numerics.smo import Problem, SolverLimits
from apg_rs._numerics.training_set import TrainingSet


class Forecast(NamedTuple):
    """Of the exact solver on all rows."""

    cycles: float
    #: The share of the support vectors that are not at their bound.
    free_share: float
    #: Whether even the pilot needed too many steps, as on unscaled columns.
    is_stuck: bool


def chooses_exact(
    rows: TrainingSet, kernel: Kernel, rng: np.random.Generator, budget: TimeBudget
) -> bool:
    if len(rows) <= Options.ALWAYS_EXACT_ROWS and math.isinf(budget.seconds):
        return True
    if len(rows) > Options.MAX_EXACT_ROWS:
        return False
    return favours_exact(_pilot(rows, kernel, rng, budget), kernel, budget.seconds)


def favours_exact(forecast: Forecast, kernel: Kernel, seconds: float) -> bool:
    """Whether it should finish, within `seconds` and in not far more time than granules need."""
    if forecast.is_stuck and (kernel.is_linear or math.isfinite(seconds)):
        return False
    allowance = math.exp(
        np.interp(forecast.free_share, Options.FREE_SHARE_RANGE, np.log(Options.EXACT_CYCLES_RANGE))
    )
    return forecast.cycles <= min(allowance, CYCLES_PER_SECOND * seconds)


def _pilot(
    rows: TrainingSet, kernel: Kernel, rng: np.random.Generator, budget: TimeBudget
) -> Forecast:
    """Judge by the support vectors that the exact solver finds in a sample."""
    sample, counts = rows.sampler(rng)(
        int(np.clip(Options.PILOT_SHARE * len(rows), *Options.PILOT_ROWS_RANGE))
    )
    sample, limits = (
        sample.scaled(counts / counts.mean()),
        SolverLimits(0.05, Options.PILOT_STEPS_PER_ROW * len(sample)),
    )
    solution = Problem(sample.X, kernel, sample.task, sample.weights, limits).solve(
        budget.until(0.2)
    )
    support, coefficients, _ = solution.multipliers
    is_free = np.abs(coefficients).max(axis=0) < sample.weights[support]
    growth = len(rows) / len(sample)
    vectors = (
        np.array([counts[support[~is_free]].sum() / growth, is_free.sum()])
        * growth**Options.VECTOR_GROWTH_POWERS
    )
    return Forecast(
        len(rows) * sample.cycles_per_value() * float((Options.VISITS_PER_VECTOR * vectors).sum()),
        is_free.sum() / max(len(support), 1),
        solution.status in (Status.OUT_OF_STEPS, Status.OUT_OF_TIME),
    )
