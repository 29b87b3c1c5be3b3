"""What differs between classes and values: the loss's hinge, the mixing degree, the score."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from apg_rs._base.moments import location_and_spread
from apg_rs._base.task import Task
from apg_rs._base.types import Floats
from apg_rs._solvers.rows import Granules, InMemory

#: A residual beyond this many times the median is an outlier, and counts as that much.
_OUTLYING = 10
#: Likewise for a held-out row's hinge loss.
_LARGEST_HINGE = 4
#: How fast a row's nearness to a boundary fades with its margin.
_SHARPNESS = 4
#: The share of a class's rivalry that goes to all classes alike, and keeps them connected.
_LEAST_RIVALRY = 1e-3


class Standardised(NamedTuple):
    """A task whose outputs are of the size of 1. The real ones are origin + unit · those."""

    task: Task
    origin: float = 0.0
    unit: float = 1.0


class Goal(Protocol):
    """A kind of learning. `values` are a model's outputs, with a row for each of `rows`."""

    @property
    def outputs(self) -> int: ...

    def huber_width(self, rows: InMemory, values: Floats) -> float:
        """Half the width of the quadratic part of the Huberised hinge."""

    def curvatures(self, rows: InMemory, values: Floats, width: float) -> Floats:
        """The loss's second derivative by each value, smoothed since the values will change."""

    def coupling(self, rows: InMemory, values: Floats) -> Floats:
        """The matrix L among the outputs in the penalty ½ Σ Lₐᵦ βₐᵀKβᵦ."""

    def nearness(self, rows: InMemory, values: Floats) -> Floats:
        """From 0 to 1: how near each row is to the boundary, or to the wrong side of it."""

    def mixing_degree(self, rows: InMemory, values: Floats, granules: Granules) -> Floats:
        """From 0 to 1: how far each granule's members disagree."""

    def losses(self, rows: InMemory, values: Floats) -> Floats:
        """Each held-out row's loss, which few rows measure better than an error rate."""

    def least_gain(self, loss: float) -> float:
        """By how much a round must lower the mean `loss` to have paid."""

    def standardised(self, rows: InMemory) -> Standardised: ...

    def in_own_unit(self, rows: InMemory) -> Self:
        """The goal whose tube is as many of the targets' spreads wide as this one's is units."""


def class_mixing(totals: Floats) -> Floats:
    """(1 − the largest class's share) · K / (K − 1): 0 when pure, 1 when evenly mixed."""
    weights, count = totals.sum(axis=1), totals.shape[1]
    largest = np.divide(totals.max(axis=1), weights, out=np.ones_like(weights), where=weights > 0)
    return np.asarray((1 - largest) * count / (count - 1))


def without_outliers(residuals: Floats, epsilon: float) -> Floats:
    """Clipped, so that a few wild targets do not decide a mean."""
    limit = _OUTLYING * (np.median(np.abs(residuals)) + epsilon) or np.inf
    return np.asarray(residuals.clip(-limit, limit))


def _mean(values: Floats, rows: InMemory) -> float:
    return float(np.average(values, weights=rows.capped_bounds))


def _smoothed_curvature(from_hinge: Floats, width: float) -> Floats:
    distances = np.minimum(np.abs(from_hinge) / width, 1e6)
    return np.asarray(0.5 / width / (1 + distances * distances * distances))


@dataclass(frozen=True)
class Classes:
    """One output for two classes. More have one each, and a row's own is to lead every other."""

    count: int

    @property
    def outputs(self) -> int:
        return 1 if self.count == 2 else self.count

    def _margins(self, rows: InMemory, values: Floats) -> Floats:
        """y · f, or the own output's lead over each other one, and infinity in its own place."""
        if self.count == 2:
            return np.where(rows.codes[:, None] == 1, values, -values)
        own = np.arange(len(values)), rows.codes
        margins = values[own][:, None] - values
        margins[own] = np.inf
        return np.asarray(margins)

    def huber_width(self, rows: InMemory, values: Floats) -> float:
        """Wide where many rows are in the margin: that averages their noise out, and converges
        fast. Narrow where few are, or the many rows just beyond it would outvote a rare class."""
        inside = _mean(self._margins(rows, values).min(axis=1) < 0.9, rows)
        return float(np.clip(3 * inside, 0.25, 1.0))

    def curvatures(self, rows: InMemory, values: Floats, width: float) -> Floats:
        curvatures = _smoothed_curvature(1 - self._margins(rows, values), width)
        if self.count > 2:
            curvatures[np.arange(len(values)), rows.codes] = curvatures.sum(axis=1)
        return curvatures

    def coupling(self, rows: InMemory, values: Floats) -> Floats:
        """The Laplacian of the graph in which each class has a weight of 1 for its rivals.

        So only the differences between rivals are penalised, as in an SVM for each pair. A penalty
        on each output by itself would flatten classes in a row, whose differences add up along it.
        """
        if self.count == 2:
            return np.ones((1, 1))
        margins = self._margins(rows, values)
        least = margins.min(axis=1, keepdims=True)
        shares = np.exp(_SHARPNESS * (least - margins))
        shares *= rows.capped_bounds[:, None] * expit(_SHARPNESS * (1 - least).clip(-5))
        own = sp.csr_array(
            (np.ones(len(rows)), (rows.codes, np.arange(len(rows)))), shares.shape[::-1]
        )
        rivals = own @ shares
        rivals = (
            rivals / rivals.sum(axis=1, keepdims=True).clip(1e-300) + _LEAST_RIVALRY / self.count
        )
        rivals += rivals.T
        return np.asarray(np.diag(rivals.sum(axis=0)) - rivals)

    def nearness(self, rows: InMemory, values: Floats) -> Floats:
        """1 for a row inside the margin or beyond it, fading on the right side."""
        excess = 1 - self._margins(rows, values).min(axis=1)
        return np.asarray(expit(_SHARPNESS * excess / self.huber_width(rows, values)))

    def mixing_degree(self, rows: InMemory, values: Floats, granules: Granules) -> Floats:
        cells = granules.membership.astype(np.intp) * self.count + rows.codes
        totals = np.bincount(cells, rows.capped_bounds, granules.number * self.count)
        return class_mixing(totals.astype(np.float64).reshape(granules.number, self.count))

    def losses(self, rows: InMemory, values: Floats) -> Floats:
        """The hinge loss against the nearest rival."""
        return np.asarray((1 - self._margins(rows, values).min(axis=1)).clip(0, _LARGEST_HINGE))

    def least_gain(self, loss: float) -> float:
        """About a fifth of a point, or less where errors are rare: they may be one class's."""
        return min(0.004, 0.05 * loss)

    def standardised(self, rows: InMemory) -> Standardised:
        return Standardised(rows.task)

    def in_own_unit(self, rows: InMemory) -> Self:
        return self


@dataclass(frozen=True)
class Values:
    """One output, within `epsilon` of the target."""

    epsilon: float

    @property
    def outputs(self) -> int:
        return 1

    def _residuals(self, rows: InMemory, values: Floats) -> Floats:
        assert rows.task.targets is not None
        return without_outliers(rows.task.targets - values[:, 0], self.epsilon)

    def huber_width(self, rows: InMemory, values: Floats) -> float:
        """A share of the typical residual, which has the targets' unit."""
        return 0.5 * max(
            _mean(np.abs(self._residuals(rows, values)), rows), self.epsilon / 2, 1e-100
        )

    def curvatures(self, rows: InMemory, values: Floats, width: float) -> Floats:
        excess = np.abs(self._residuals(rows, values)) - self.epsilon
        return _smoothed_curvature(excess, width)[:, None]

    def coupling(self, rows: InMemory, values: Floats) -> Floats:
        return np.ones((1, 1))

    def nearness(self, rows: InMemory, values: Floats) -> Floats:
        """1 for a row outside the tube, fading inside it."""
        excess = np.abs(self._residuals(rows, values)) - self.epsilon
        return np.asarray(expit(2 * excess / self.huber_width(rows, values)))

    def mixing_degree(self, rows: InMemory, values: Floats, granules: Granules) -> Floats:
        """The spread of the granule's residuals, as a share of the largest spread."""
        squares = granules.total(rows.capped_bounds * self._residuals(rows, values) ** 2)
        spread = np.sqrt(squares / np.maximum(granules.total(rows.capped_bounds), 1e-300))
        return np.asarray(spread / max(spread.max(), 1e-300))

    def losses(self, rows: InMemory, values: Floats) -> Floats:
        return np.square(self._residuals(rows, values))

    def least_gain(self, loss: float) -> float:
        return 0.016 * loss

    def standardised(self, rows: InMemory) -> Standardised:
        assert rows.task.targets is not None
        (origin,), (spread,) = location_and_spread(rows.task.targets[:, None])
        # Most targets may differ only by rounding, and a few others be all there is to learn.
        unit = max(spread, np.ptp(np.quantile(rows.task.targets, [0.01, 0.99])) / 20) or 1.0
        task = Task(targets=(rows.task.targets - origin) / unit, epsilon=self.epsilon / unit)
        return Standardised(task, origin, unit)

    def in_own_unit(self, rows: InMemory) -> Self:
        return type(self)(self.epsilon * self.standardised(rows).unit)
