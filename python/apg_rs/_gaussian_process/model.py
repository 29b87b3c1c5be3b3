"""A fitted Gaussian process: its mean, and how far from that a target may lie."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from apg_rs._base.kernels import Laplacian
from apg_rs._base.record import (
    FiniteRows,
    Matrix,
    Record,
    Unsigned,
    Vector,
    require,
    without_caches,
)
from apg_rs._base.types import Floats, Indices, Rows, Singles
from apg_rs._core import GaussianProcess, Job
from apg_rs._gaussian_process.effects import FittedEffect
from apg_rs._gaussian_process.options import Options
from apg_rs._gaussian_process.prior import Prior
from apg_rs._numerics.copies import row_keys
from apg_rs._numerics.model import FittedModel
from apg_rs._numerics.nearest_values import distances_to
from apg_rs._numerics.warp import Warp


@dataclass(eq=False)
class GaussianProcessModel(FittedModel):
    """The outputs estimate a target, or else each class's probability.

    `vectors` are warped training rows: all, or a basis.
    """

    warp: Warp
    vectors: FiniteRows
    coefficients: Matrix
    intercepts: Vector
    has_classes: bool
    effects: list[FittedEffect] = field(default_factory=list)

    kernel = Laplacian(1.0)
    paired_classes = None

    def check(self) -> None:
        require(isinstance(self.vectors, np.ndarray), "the vectors are sparse")
        fits = self.coefficients.shape == (len(self.intercepts), len(self.vectors))
        fits &= self.vectors.shape[1] == self.warp.width and self.coefficients.size > 0
        fits &= all(len(fitted.coefficients) == self.n_outputs for fitted in self.effects)
        require(fits, "the coefficients do not fit the vectors")

    def check_columns(self, width: int) -> None:
        self.warp.check_columns(width)
        require(
            all(fitted.effect.column < width for fitted in self.effects), "an effect has no column"
        )

    @property
    def n_outputs(self) -> int:
        return len(self.intercepts)

    def embed(self, X: Rows) -> Rows:
        return self.warp.apply(X)

    def latent(self, X: Rows, job: Job) -> Floats:
        """The target's mean, or each class's log odds against the rest."""
        return self.packed(job).latent(job, np.asarray(X, np.float32))

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        return self.packed(job).evaluate(job, np.asarray(X, np.float32))

    def packed(self, job: Job) -> GaussianProcess:
        """The core's form of the model."""
        if "_process" not in vars(self):
            self._process = GaussianProcess(
                self.warp.kernel,
                self.warp.embedding,
                np.ascontiguousarray(self.vectors, np.float32),
                np.asarray(self.coefficients, np.float32),
                np.asarray(self.intercepts, np.float64),
                [fitted.for_core() for fitted in self.effects],
                self.has_classes,
            )
        return self._process


@dataclass(eq=False)
class Posterior(Record):
    """What the training rows `vectors` leave unknown of a new row's target."""

    prior: Prior
    vectors: Matrix

    def check(self) -> None:
        require(len(self.vectors) > 0, "a variance rests on no rows")
        self.prior.warp.check_columns(width := self.vectors.shape[1])
        require(
            all(effect.column < width for effect in self.prior.effects), "an effect has no column"
        )

    @classmethod
    def of_sample(cls, prior: Prior, X: Singles, among: Indices) -> Self:
        """With a copy of only those of the rows `among` that it will use."""
        return cls(prior, np.asarray(X[among[:: _stride(len(among))]]))

    def deviations(self, X: Singles, job: Job) -> Floats:
        """Each row's standard deviation, with the noise.

        One of `vectors` that equals the row is left out, since its noise may pass for the function.
        """
        prior, (warped, keys, order), asked = self.prior, self._searched, row_keys(X)
        warp, noise = prior.warp, prior.noise / prior.amplitude
        equals = order[keys.searchsorted(asked, sorter=order).clip(max=len(keys) - 1)]
        left_out = np.where(keys[equals] == asked, equals, -1).astype(np.int64)
        at_edge = warp.kernel.variances(job, warp.apply(X), warped, noise, left_out)
        # The process is Markov along each column, so only the row at the edge tells of one outside.
        known = (1 + noise - at_edge) * np.exp(-2 * warp.distance_outside(X))
        variances, spans = prior.amplitude * (1 + noise - known), np.zeros(len(X))
        for effect, knots in zip(prior.effects, self._knots, strict=True):
            distances = distances_to(knots, effect.positions(X))
            variances += effect.variance * -np.expm1(-2 * distances)
            spans = np.maximum(spans, distances / (np.ptp(knots) or np.inf))
        # No span of time shows what may change over a longer one.
        return np.asarray(np.sqrt(variances * (1 + spans.clip(max=Options.MAX_SPANS))))

    @cached_property
    def _searched(self) -> tuple[Singles, Unsigned, Indices]:
        """The warped rows among which neighbours are sought, their keys, and the order of those."""
        vectors = self.vectors[:: _stride(len(self.vectors))]
        keys = row_keys(vectors)
        return self.prior.warp.apply(vectors), keys, keys.argsort(kind="stable")

    @cached_property
    def _knots(self) -> list[Floats]:
        return [np.unique(effect.positions(self.vectors)) for effect in self.prior.effects]

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


def _stride(rows: int) -> int:
    return (rows - 1) // Options.MAX_VARIANCE_ROWS + 1
