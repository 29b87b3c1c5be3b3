"""Whether a row's group, or its time, is one that the training rows have."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from apg_rs._auto.options import Options
from apg_rs._base.record import Finite, Record, Vector, require
from apg_rs._base.types import Mask, Singles
from apg_rs._numerics.nearest_values import distances_to


@dataclass(eq=False)
class Known(Record):
    """Values of a `column` from the first to the last of `values`, and within `reach` of one."""

    column: int
    values: Vector
    reach: Finite = 0.0

    def check(self) -> None:
        is_ascending = len(self.values) > 0 and (np.diff(self.values) > 0).all()
        require(is_ascending and self.column >= 0, "the known values are damaged")

    @classmethod
    def groups(cls, X: Singles, column: int) -> Self:
        return cls(column, np.unique(X[:, column]))

    @classmethod
    def times(cls, X: Singles, column: int) -> Self:
        """A time is known within a few usual gaps of a training row's, so not in a long gap."""
        gaps = np.diff(np.sort(X[:, column]), prepend=-np.inf, append=np.inf)
        usual = np.quantile(np.minimum(gaps[:-1], gaps[1:]), Options.USUAL_GAP_QUANTILE)
        return cls(column, np.unique(X[:, column]), Options.REACH_IN_GAPS * float(usual))

    def holds(self, X: Singles) -> Mask:
        asked = X[:, self.column].astype(np.float64)
        is_within = (self.values[0] <= asked) & (asked <= self.values[-1])
        return np.asarray(is_within & (distances_to(self.values, asked) <= self.reach))
