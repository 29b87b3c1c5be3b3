"""A monotone map of each column, after which distances say how unlike two rows' targets are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from apg_rs._base.record import Record, Signed, Vector, require, without_caches
from apg_rs._base.types import Floats, Rows, Singles
from apg_rs._core import Embedding, WarpedKernel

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
        return without_caches(self)

    @property
    def width(self) -> int:
        return len(self.numbers) + len(self.categories)

    @cached_property
    def kernel(self) -> WarpedKernel:
        """Of rows that `apply` has made."""
        return WarpedKernel(self.mismatches.tolist())

    @property
    def curves(self) -> dict[int, list[Floats]]:
        """For each of `numbers`, its knots and its heights."""
        return {
            int(column): [np.asarray(values, np.float64) for values in points]
            for column, *points in zip(self.numbers, self.knots, self.heights, strict=True)
        }

    @cached_property
    def embedding(self) -> Embedding:
        return Embedding(
            [*self.curves.items(), *((int(column), None) for column in self.categories)], None
        )

    def apply(self, X: Rows) -> Singles:
        """The warped numbers, each held within its range, and then the categories."""
        return self.embedding.apply(np.asarray(X, np.float32))

    def formula(self, rows: Any) -> Any:
        """The warped numbers, as the export to ONNX traces them: a sum of ramps for each."""
        starts, widths, slopes = np.zeros((3, len(self.knots), max(map(len, self.knots)) - 1))
        for i, (knots, heights) in enumerate(self.curves.values()):
            used = i, slice(len(knots) - 1)
            starts[used], widths[used] = knots[:-1], np.diff(knots)
            slopes[used] = np.diff(heights) / np.diff(knots)
        ramps = np.expand_dims(np.take(rows, self.numbers, axis=1), 2) - starts
        rises = np.sum(np.minimum(np.maximum(ramps, 0.0), widths) * slopes, axis=2, keepdims=False)
        return rises + np.array([heights[0] for heights in self.heights], np.float64)

    @cached_property
    def _box(self) -> Floats:
        """A row each for the numbers' lows, their highs, and their warped widths."""
        pairs = zip(self.knots, self.heights, strict=True)
        return (
            np.array([[knots[0], knots[-1], np.ptp(heights)] for knots, heights in pairs])
            .reshape(-1, 3)
            .T
        )

    def distance_outside(self, X: Singles) -> Floats:
        """From each row to the box of the training rows, with each warp at its mean slope."""
        (lows, highs, widths), values = self._box, X[:, self.numbers]
        ranges = np.abs(values - values.clip(lows, highs)) / (highs - lows)
        return np.asarray(np.einsum("ij,j->i", ranges.clip(max=MAX_RANGES), widths))
