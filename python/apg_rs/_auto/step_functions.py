"""A step function of each column, as further columns. Only model files of format 2 have them."""

from dataclasses import dataclass

import numpy as np

from apg_rs._base.record import Record, Signed, Vector, require
from apg_rs._base.types import Singles


@dataclass(eq=False)
class StepFunctions(Record):
    """For each of `columns`, ascending edges and a height for each interval that they make."""

    columns: Signed
    edges: list[Vector]
    heights: list[Vector]

    def check(self) -> None:
        fits = [len(edges) + 1 for edges in self.edges] == list(map(len, self.heights))
        require(fits and len(self.columns) == len(self.edges), "a step lacks its height")

    def extend(self, X: Singles) -> Singles:
        """The rows, then each function's height, and then the sum of those."""
        steps = zip(self.columns, self.edges, self.heights, strict=True)
        found = [heights[np.searchsorted(edges, X[:, column])] for column, edges, heights in steps]
        heights = np.column_stack(found).astype(np.float32)
        return np.hstack([X, heights, heights.sum(axis=1, keepdims=True)])
