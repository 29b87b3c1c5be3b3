"""The small model of `max_granules`: one expansion over centres, none of which is a training row.

It answers as an `Expert` does. The export to ONNX traces `formula` and the methods that it calls.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from apg_rs._auto.deviation import Deviation
from apg_rs._auto.ensemble import of_each_class, softmax
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.known import Known
from apg_rs._auto.options import SmallOptions
from apg_rs._base.record import Record, Signed, Vector, are_columns, require, without_caches
from apg_rs._base.types import Floats, Singles
from apg_rs._core import Embedding, Job
from apg_rs._granular.model import LearnedModel
from apg_rs._numerics.expansion import MakePairs
from apg_rs._numerics.warp import Warp


@dataclass(eq=False)
class Inputs(Record):
    """Some `columns` as they are, for smooth effects, and then some warped, for sudden ones."""

    columns: Signed
    warp: Warp | None

    @property
    def width(self) -> int:
        return len(self.columns) + (self.warp.width if self.warp else 0)

    def check_columns(self, width: int) -> None:
        require(are_columns(self.columns, width), "the inputs do not fit the columns")
        if self.warp:
            self.warp.check_columns(width)
            require(not len(self.warp.categories), "an input is a category's code")

    def apply(self, X: Singles) -> Singles:
        return self._embedding.apply(X)

    def formula(self, rows: Any) -> Any:
        plain = np.take(rows, self.columns, axis=1)
        return np.concatenate([plain, self.warp.formula(rows)], axis=1) if self.warp else plain

    @cached_property
    def _embedding(self) -> Embedding:
        curves = self.warp.curves if self.warp else {}
        return Embedding(
            [*((column, None) for column in self.columns.tolist()), *curves.items()], None
        )

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


@dataclass(eq=False)
class Student(Record):
    """The outputs are the classes' logits, or else a value and the logarithm of its usual error."""

    inputs: Inputs
    network: LearnedModel
    extrapolation: Extrapolation
    #: Of that logarithm, by each plain input. The centres ignore one that changes only the noise.
    error_slopes: Vector | None = None
    #: Each held-out row's error over its expected one, ascending. Classes have neither.
    scores: Vector | None = None
    deviation: Deviation = field(default_factory=Deviation)
    known: ClassVar[list[Known]] = []

    def check(self) -> None:
        self.network.check_columns(self.inputs.width)
        fits = len(self.network.linear_map.columns) == self.inputs.width
        require(fits, "the centres do not fit the inputs")
        wanted = None if self.scores is None else self.inputs.columns.shape
        found = None if self.error_slopes is None else self.error_slopes.shape
        require(found == wanted, "the errors' slopes do not fit the inputs")

    def check_shape(self, width: int, outputs: int) -> None:
        self.inputs.check_columns(width)
        fits = self.network.n_outputs == outputs + (self.scores is not None)
        fits &= self.extrapolation.edges.shape == (2, width)
        require(fits, "the centres do not fit the estimator")

    def estimate(self, X: Singles, job: Job, along_paths: bool = False) -> Floats:
        """A column for the standardised target."""
        return np.asarray(self._values(X, self.outputs(X, job)))

    def probabilities(self, X: Singles, job: Job, along_paths: bool = False) -> Floats:
        return np.asarray(softmax(self.outputs(X, job), self.network.n_outputs))

    def estimate_with_errors(
        self, X: Singles, bounded: Callable[[Floats], Floats], job: Job
    ) -> tuple[Floats, Floats]:
        """The `bounded` estimates and their expected errors, from one pass through the network."""
        outputs = self.outputs(X, job)
        estimates = bounded(np.asarray(self._values(X, outputs)))
        return estimates, np.asarray(self._errors(X, outputs))[:, 0]

    def outputs(self, X: Singles, job: Job) -> Floats:
        return self.network.evaluate(self.inputs.apply(self.extrapolation.held(X)), job)

    def formula(self, rows: Any, make_pairs: MakePairs) -> tuple[Any, ...]:
        """The probabilities, or else a column each for the values and their expected errors."""
        inputs = self.inputs.formula(self.extrapolation.clipped(rows))
        outputs = self.network.formula(inputs, make_pairs)
        if self.scores is None:
            return (softmax(outputs, self.network.n_outputs),)
        return self._values(rows, outputs), self._errors(rows, outputs)

    def _values(self, X: Any, outputs: Any) -> Any:
        return self.extrapolation.extended(X, np.take(outputs, [0], axis=1))

    def _errors(self, X: Any, outputs: Any) -> Any:
        """They grow with the distance outside the training rows, in the kernel's widths."""
        given, held = (
            np.take(rows, self.inputs.columns, axis=1)
            for rows in (X, self.extrapolation.clipped(X))
        )
        distances = np.sum(np.abs(given - held) * self._sharpness, axis=1, keepdims=True)
        logs = np.take(outputs, [1], axis=1) + np.sum(
            held * self.error_slopes, axis=1, keepdims=True
        )
        errors = np.exp(logs) * (1.0 + np.minimum(distances, SmallOptions.MAX_ERROR_GROWTH))
        return np.maximum(errors, self.extrapolation.withheld(X))

    @cached_property
    def _sharpness(self) -> Floats:
        """For each plain input, how far a unit of it moves a row in the kernel's space."""
        matrix = self.network.linear_map.matrix(self.network.vectors).toarray()
        lengths = np.sqrt(np.square(matrix).sum(axis=0) * np.median(self.network.widths))
        return np.asarray(lengths[: len(self.inputs.columns)])

    def __getstate__(self) -> dict[str, object]:
        return without_caches(self)


def logits_of(shares: Floats) -> Floats:
    """Of one row's probabilities, as a blend gives them."""
    logs = np.log(of_each_class(shares[None])[0] + 1e-12)
    return np.asarray(np.diff(logs) if len(shares) == 1 else logs)
