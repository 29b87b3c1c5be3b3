"""Random effects: what the rows of one group, or of about one time, share beyond their columns.

Each is a further term in the covariance, as in Sigrist, "Gaussian process boosting", JMLR 23, 2022.
It vanishes by itself for a new group, and fades after the last date.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dtbtrs

from apg_rs._base.record import Finite, Matrix, Record, Vector, require
from apg_rs._base.types import Floats, Rows
from apg_rs._gaussian_process.options import Options


@dataclass(frozen=True)
class Effect(Record):
    """The covariance `variance` · exp(−|a − b| / `length`) of the values in one `column`."""

    column: int
    length: Finite
    variance: Finite = Options.FIRST_EFFECT_VARIANCE

    def check(self) -> None:
        require(self.column >= 0 and self.length > 0 and self.variance > 0, "an effect is damaged")

    @classmethod
    def of_groups(cls, X: Rows, column: int) -> list[Self]:
        """An effect whose length is so short that different groups are independent."""
        steps = np.diff(np.unique(X[:, column]).astype(np.float64))
        return [cls(column, steps.min() / Options.LENGTHS_BETWEEN_GROUPS)] if len(steps) else []

    @classmethod
    def of_time(cls, X: Rows, column: int) -> list[Self]:
        """Effects at several time scales, from one moment to a slow drift.

        Those far shorter than the step between two times would be alike, and become one.
        """
        times = np.unique(X[:, column]).astype(np.float64)
        if len(times) < 2:
            return []
        least = np.median(np.diff(times)) * Options.MIN_LENGTH_IN_STEPS
        span = np.ptp(np.quantile(times, Options.SPAN_QUANTILES))
        lengths = np.maximum(span * np.array(Options.TIME_LENGTHS), least)
        return [cls(column, length) for length in np.unique(lengths).tolist()]

    def positions(self, X: Rows) -> Floats:
        return np.asarray(X[:, self.column], np.float64) / self.length


@dataclass(eq=False)
class FittedEffect(Record):
    """For each output, the sum of `coefficients` · exp(−the distance to each of the `knots`)."""

    effect: Effect
    #: Ascending positions.
    knots: Vector
    coefficients: Matrix

    def check(self) -> None:
        fits = self.coefficients.shape[1] == len(self.knots) > 0
        require(fits and (np.diff(self.knots) > 0).all(), "an effect does not fit its knots")

    def at_knots(self) -> Floats:
        earlier, later = self._running_sums()
        return earlier + later - self.coefficients

    def for_core(self) -> tuple[int, float, Floats, Floats, Floats]:
        knots = np.asarray(self.knots, np.float64)
        return self.effect.column, self.effect.length, knots, *self._running_sums()

    def _running_sums(self) -> tuple[Floats, Floats]:
        """At each knot, the terms of those up to it, and of those from it on."""
        bands = np.ones((2, len(self.knots)))
        bands[1, :-1] = -np.exp(-np.diff(self.knots))
        earlier, later = (dtbtrs(bands, self.coefficients.T, "L", way)[0].T for way in "NT")
        return earlier, later


class EffectCovariance:
    """Among some rows. A product with it takes time in proportion to their number."""

    def __init__(self, effect: Effect, X: Rows) -> None:
        self.effect, self.positions = effect, effect.positions(X)
        self.knots, self.knot_of = np.unique(self.positions, return_inverse=True)
        self._members = sp.csr_array((np.ones(len(X)), (self.knot_of, np.arange(len(X)))))

    def sums(self, vectors: Floats) -> Floats:
        """Over the rows at each knot."""
        return np.ascontiguousarray((self._members @ vectors.T).T)

    def function(self, vectors: Floats) -> FittedEffect:
        """Whose values on the rows are `times(vectors)`."""
        return FittedEffect(self.effect, self.knots, self.effect.variance * self.sums(vectors))

    def times(self, vectors: Floats) -> Floats:
        return self.function(vectors).at_knots()[:, self.knot_of]
