"""Answers for rows outside the training rows' range.

A kernel model goes on there with whatever curve it had at the edge, so a bounded effect can run far
off. Instead each column is held at its edge, and only a steady trend goes on, as a straight line.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from apg_rs._auto.cases import Case
from apg_rs._auto.options import Options
from apg_rs._base.record import Matrix, Record, is_array, require, without_caches
from apg_rs._base.types import Floats, Indices, Singles


@dataclass(eq=False)
class Extrapolation(Record):
    """How to answer outside the training range. Each array has the low end, then the high end."""

    #: Each column's range in the training rows.
    edges: Floats
    #: The answer's slope past each column's edge. It is 0 for classes.
    slopes: Matrix
    #: The range to which answers are clipped, before any trend is added.
    limits: Floats

    def check(self) -> None:
        fits = is_array(self.edges, 2, "f") and self.edges.shape == self.slopes.shape
        require(fits and self.limits.shape == (2,), "the columns' ranges do not fit their trends")

    @classmethod
    def fit(
        cls,
        X: Singles,
        targets: Floats | None,
        case: Case,
        estimate: Callable[[Singles], Floats],
    ) -> Self:
        """`targets` is None for classes.

        The columns of groups and time are not clipped: the splits have tested new values of those.
        """
        free = np.union1d(case.drifting, [effect.column for effect in case.effects]).astype(np.intp)
        edges = np.array([X.min(axis=0), X.max(axis=0)], np.float64)
        slopes, limits = np.zeros_like(edges), np.array([-np.inf, np.inf])
        if targets is not None:
            some = slice(None, None, len(X) // Options.QUANTILE_ROWS + 1)
            columns = _most_correlated(X[some], targets[some], free)
            slopes[:, columns] = _steady_slopes(X[some], columns, estimate)
        if targets is not None and not len(case.drifting):
            margin = Options.OVERSHOOT * np.ptp(targets)
            rises = slopes * (edges - np.median(X[:: len(X) // Options.QUANTILE_ROWS + 1], axis=0))
            low = min(targets.min(), np.median(targets) + rises.min(axis=0, initial=0).sum())
            high = max(targets.max(), np.median(targets) + rises.max(axis=0, initial=0).sum())
            limits = np.array([low - margin, high + margin])
        edges[:, free] = [[-np.inf], [np.inf]]
        return cls(edges, slopes, limits)

    def held(self, X: Singles) -> Singles:
        """The rows with each column within its range."""
        return np.clip(X, *self.edges.astype(np.float32))

    def clipped(self, X: Any) -> Any:
        """The same in float64. The export to ONNX traces this and `extended`."""
        return np.minimum(np.maximum(X, self.edges[0]), self.edges[1])

    def extended(self, X: Any, estimates: Any) -> Any:
        """The `estimates` for the `held` rows, plus the trends for how far `X` lies outside."""
        estimates = np.minimum(np.maximum(estimates, self.limits[0]), self.limits[1])
        if not len(columns := np.flatnonzero(self.slopes.any(axis=0))):
            return estimates
        (low, high), slopes = self.edges[:, columns], self.slopes[:, columns]
        values = np.take(X, columns, axis=1)
        past = values - np.minimum(np.maximum(values, low), high)
        past = np.where(np.abs(past) > Options.MAX_RANGES * (high - low), 0.0, past)
        return estimates + np.sum(
            past * np.where(past > 0.0, slopes[1], slopes[0]), axis=1, keepdims=True
        )

    def withheld(self, X: Any) -> Any:
        """A column of what the trends would at least have added, for values taken for codes.

        Such a value may be real, so the answer is in doubt by that much.
        """
        if not len(columns := np.flatnonzero(self.slopes.any(axis=0))):
            return 0.0
        (low, high), values = self._plausible[:, columns], np.take(X, columns, axis=1)
        edges = self.edges[:, columns]
        below, above = np.abs(self.slopes[:, columns]) * Options.MAX_RANGES * (edges[1] - edges[0])
        trends = np.where(low - values > 0.0, below, 0.0) + np.where(values > high, above, 0.0)
        return np.sum(trends, axis=1, keepdims=True)

    def columns_with_codes(self, X: Singles) -> Indices:
        """Those in which a value lies too far out for the trend to go on."""
        low, high = self._plausible
        return np.flatnonzero(((low > X) | (high < X)).any(axis=0))

    @cached_property
    def _plausible(self) -> Floats:
        """How far each trend goes on. An end without a trend has no limit."""
        reach = Options.MAX_RANGES * (self.edges[1] - self.edges[0])
        return np.asarray(self.edges + [[-1], [1]] * np.where(self.slopes, reach, np.inf))

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


def _most_correlated(X: Singles, targets: Floats, free: Indices) -> Indices:
    """The columns to test for a trend. Each has three values or more, since two show none."""
    is_spread = ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)
    columns = np.setdiff1d(np.flatnonzero(is_spread), free)
    values = X[:, columns].astype(np.float64)
    strengths = np.abs(np.einsum("ij,i", values, targets - targets.mean())) / values.std(axis=0)
    return columns[np.argsort(-strengths, kind="stable")[: Options.MAX_TREND_COLUMNS]]


def _steady_slopes(X: Singles, columns: Indices, estimate: Callable[[Singles], Floats]) -> Floats:
    """From the median to each end, the least slope of the partial dependence, if all have one sign.

    That is the minmod limiter of Roe, "Characteristic-based schemes for the Euler equations",
    Annual Review of Fluid Mechanics 18, 1986.
    """
    slopes, middle = np.zeros((2, len(columns))), len(Options.TREND_QUANTILES) // 2
    if not len(columns):
        return slopes
    grids = np.array(
        [
            np.quantile(np.unique(X[:, i]), Options.TREND_QUANTILES, method="nearest")
            for i in columns
        ]
    )
    rows = X[:: len(X) // Options.AVERAGED_ROWS + 1]
    asked = np.tile(rows, (*grids.shape, 1, 1))
    for i, column in enumerate(columns):
        asked[i, :, :, column] = grids[i, :, None]
    effects = estimate(asked.reshape(-1, X.shape[1])).reshape(*grids.shape, -1).mean(axis=2)
    for i, (grid, effect) in enumerate(zip(grids, effects, strict=True)):
        for end, half in enumerate([slice(middle + 1), slice(middle, None)]):
            steps, rises = np.diff(grid[half]), np.diff(effect[half])
            found = rises[steps > 0] / steps[steps > 0]
            least, last = found[np.abs(found).argmin()], found[-end]
            goes_on = abs(last) * steps.sum() >= Options.MIN_LAST_SLOPE * abs(rises.sum())
            is_large = abs(least) * steps.sum() >= Options.MIN_TREND_EFFECT
            if goes_on and is_large and (found * least > 0).all():
                slopes[end, i] = least
    return slopes
