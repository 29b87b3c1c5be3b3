"""A straight line in time, which goes on from the last training row."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._base.record import Finite, Record, require
from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._core import Job
from apg_rs._numerics.training_set import TrainingSet


@dataclass
class Trend(Record):
    """The targets' `mean`, plus `slope` times how far the time is past `end`, up to `limit`."""

    column: int
    mean: Finite
    slope: Finite
    end: Finite
    limit: Finite
    n_outputs: ClassVar[int] = 1

    def check_columns(self, width: int) -> None:
        require(0 <= self.column < width, "a trend has no column")

    @classmethod
    def fit(cls, rows: TrainingSet, among: Indices, column: int, others: Indices) -> Self:
        """The slope is that of a linear ridge which has the `others` features too."""
        assert rows.task.targets is not None
        mean = float(np.average(rows.task.targets[among], weights=rows.weights[among]))
        times, some = rows.X[among, column], among[:: len(among) // Options.TREND_ROWS + 1]
        X, weights = rows.X[np.ix_(some, np.append(others, column))], rows.weights[some]
        X = X - np.average(X, axis=0, weights=weights)
        weighted = X.T * (weights / weights.sum())
        ridges = np.append(np.full(len(others), Options.TREND_RIDGE), Options.TREND_RIDGE**4)
        coefficients = np.linalg.solve(
            weighted @ X + np.diag(ridges), weighted @ rows.task.targets[some]
        )
        limit = Options.MAX_TREND_SPANS * float(np.ptp(times))
        return cls(column, mean, float(coefficients[-1]), float(times.max()), limit)

    def evaluate(self, X: Singles, job: Job) -> Floats:
        past = X[:, self.column, None].astype(np.float64) - self.end
        return np.asarray(self.mean + self.slope * past.clip(0, self.limit))
