"""What a fit may spend. `max_time` becomes rows and deadlines here, once, at the start."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._auto.preparation import single
from apg_rs._base.budget import TimeBudget
from apg_rs._base.task import Task
from apg_rs._base.types import Indices
from apg_rs._local_ridge.fit import fit_local_ridge
from apg_rs._local_ridge.geometry import Geometry
from apg_rs._numerics.training_set import TrainingSet
from apg_rs._tables.encode.training import TrainingTable


@dataclass(frozen=True)
class SearchPlan:
    search: TimeBudget
    intervals: TimeBudget
    #: The held-out outputs that calibrate probabilities, and the rows that size intervals.
    calibration_values: float
    interval_rows: int

    @classmethod
    def for_cases(cls, count: int, budget: TimeBudget) -> Iterator[Self]:
        """One for each of `count` searches, which is made as that one begins."""
        ends = np.linspace(Options.GENERAL_CASE_TIME_SHARE if count > 1 else 1.0, 1.0, count)
        return (cls.of(budget.within(start, end)) for start, end in pairwise([0.0, *ends.tolist()]))

    @classmethod
    def of(cls, budget: TimeBudget) -> Self:
        share = Options.SEARCH_SHARE
        values = share * budget.cycles / Options.CYCLES_PER_CALIBRATION_VALUE
        count = (1 - share) * budget.cycles / Options.CYCLES_PER_INTERVAL_ROW
        return cls(
            budget.within(0.0, share),
            budget.within(share, 1.0),
            min(values, Options.MAX_CALIBRATION_VALUES),
            int(np.clip(count, Options.MIN_INTERVAL_ROWS, Options.MAX_INTERVAL_ROWS)),
        )


def affordable_rows(
    read: Callable[[Indices], TrainingTable],
    task: Callable[[Any], Task],
    width: int,
    rows: Indices,
    strata: Indices,
    rng: np.random.Generator,
    budget: TimeBudget,
) -> Indices:
    """As many of `rows` as the time allows, ascending, and among them some of each of `strata`.

    A pilot fit is timed, since reading a table has no cost in cycles that could be counted.
    `read` makes a table of some rows, with `width` columns.
    """
    least = int(np.clip(Options.PILOT_CELLS // width, *Options.PILOT_ROWS_RANGE))
    if budget.seconds == math.inf or len(rows) <= 2 * least:
        return rows
    order = rng.permutation(rows)
    firsts = order[np.unique(strata[order], return_index=True)[1]]
    pilot, started = np.union1d(firsts, order[:least]), budget.elapsed()
    table = read(pilot)
    sample = TrainingSet(single(table.encode(rng)[1]), task(table.y), np.ones(len(pilot)))
    none_checked = np.zeros(len(pilot), bool)
    fit_local_ridge(sample, Geometry.first(sample.X), none_checked, rng, budget.untimed())
    count = Options.FIRST_FIT_SHARE * budget.remaining() * len(pilot) / (budget.elapsed() - started)
    return np.union1d(firsts, order[: max(least, int(count))])
