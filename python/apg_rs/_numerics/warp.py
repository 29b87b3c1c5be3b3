"""A monotone map of each column, after which distances say how unlike two rows' targets are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from apg_rs._base.record import Record, Signed, Vector, require
from apg_rs._base.types import Floats, Rows, Singles
from apg_rs._core import WarpedKernel

#: Past a column's range, its warp goes on for this many times that range.
MAX_RANGES = 4.0


@dataclass(eq=False)
class Warp(Record):
    """Each of `numbers` is piecewise linear. Two values of one of `categories` are equal or not."""

    numbers: Signed
    #: For each number, ascending values and what they become.
    knots: list[Vector]
    heights: list[Vector]
    categories: Signed
    #: For each of those, the distance between two different values.
    mismatches: Vector

    def check(self) -> None:
        sizes = list(map(len, self.knots))
        fits = sizes == list(map(len, self.heights)) and len(sizes) == len(self.numbers)
        fits &= len(self.categories) == len(self.mismatches) and self.width > 0
        is_ascending = all(len(knots) > 1 and (np.diff(knots) > 0).all() for knots in self.knots)
        require(fits and is_ascending and (self.mismatches >= 0).all(), "a warp is damaged")

    def check_columns(self, width: int) -> None:
        columns = np.append(self.numbers, self.categories)
        require(columns.min() >= 0 and columns.max() < width, "a warp does not fit the columns")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "kernel"}

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.categories)

    @cached_property
    def kernel(self) -> WarpedKernel:
        """Of rows that `apply` has made."""
        return WarpedKernel(self.mismatches.tolist())

    def apply(self, X: Rows) -> Singles:
        """The warped numbers, each held within its range, and then the categories."""
        warped = np.empty((len(X), self.width), np.float32)
        for i, column in enumerate(self.numbers):
            warped[:, i] = np.interp(X[:, column], self.knots[i], self.heights[i])
        warped[:, len(self.numbers) :] = X[:, self.categories]
        return warped

    def in_place(self, X: Rows) -> Rows:
        """A copy of the rows in which the numbers are warped, and all other features are kept."""
        warped = X.copy()
        warped[:, self.numbers] = self.apply(X)[:, : len(self.numbers)]
        return warped

    def distance_outside(self, X: Singles) -> Floats:
        """From each row to the box of the training rows, with each warp at its mean slope."""
        lows, highs = np.array([knots[[0, -1]] for knots in self.knots]).reshape(-1, 2).T
        values = X[:, self.numbers]
        ranges = np.abs(values - values.clip(lows, highs)) / (highs - lows)
        widths = np.array([heights[-1] - heights[0] for heights in self.heights])
        return np.asarray(np.einsum("ij,j->i", ranges.clip(max=MAX_RANGES), widths))
