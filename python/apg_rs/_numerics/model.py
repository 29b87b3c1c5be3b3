"""What every fitted kernel model is: a function with outputs, from which a class is chosen."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from apg_rs._base.kernels import Kernel
from apg_rs._base.record import Record, require, without_caches
from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job


class FittedModel(Record, ABC):
    """The base of dataclasses.

    With `paired_classes` there is an output for each pair of that many classes, positive for the
    first. One output alone is positive for the second of two classes.

    A tied vote goes to the first class, and an output of 0 to the one that it is not positive for.
    LIBSVM does the same by the order of the labels in its file. `tie_order` lists the classes in
    that order.

    The export to ONNX runs `choose` and `scores` on its own tensors, so they index nothing.
    """

    kernel: Kernel
    #: The support vectors, or the centres.
    vectors: Rows
    paired_classes: int | None
    tie_order: Indices | None = None

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    def check_columns(self, width: int) -> None:
        """Raise unless the model takes rows of this `width`."""
        is_precomputed = self.kernel.is_precomputed
        fits = (self.vectors < width).all() if is_precomputed else self.vectors.shape[1] == width
        require(fits, "the vectors do not have the estimator's columns")

    def describe(self, summary: dict[str, Any]) -> None:
        """Add its size to a report's `summary`, and its gamma to the "parameters" there."""
        summary["vectors"] = self.vectors.shape[0]
        if self.kernel.gamma:
            summary["parameters"]["gamma"] = self.kernel.gamma

    def embed(self, X: Rows) -> Rows:
        """The rows in the space where the kernel measures distances."""
        return X

    def evaluate(self, X: Rows, job: Job, *, signs_only: bool = False) -> Floats:
        """A column for each output. With `signs_only` it is faster, and only signs are exact."""
        values = self._outputs(X, job, signs_only)
        if not self.kernel.is_bounded and not np.isfinite(values).all():
            raise ValueError("The decision values are not finite: X contains large values.")
        return np.ascontiguousarray(values)

    @abstractmethod
    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats: ...

    def classify(self, X: Rows, job: Job, *, break_ties: bool = False) -> Indices:
        """Each row's class, as `choose` gives it for the row's exact outputs."""
        if not self.paired_classes:
            values = self.evaluate(X, job, signs_only=self.n_outputs == 1)
            return np.asarray(self.choose(values))
        classes = []
        for chunk in (X[rows] for rows in row_slices(X.shape[0], CHUNK_VALUES // self.n_outputs)):
            votes = self.votes(self.evaluate(chunk, job, signs_only=True))
            classes.append(self._winners(votes))
            if break_ties:
                tied = np.flatnonzero((votes == votes.max(axis=1, keepdims=True)).sum(axis=1) > 1)
                classes[-1][tied] = self.choose(self.evaluate(chunk[tied], job), break_ties=True)
        return np.concatenate(classes)

    def choose(self, values: Any, *, break_ties: bool = False) -> Any:
        """Each row's class: by the sign of one output, by the pairs' votes, or by the largest."""
        if self.n_outputs == 1:
            return (np.take(values, 0, axis=1) > self.thresholds[0]).astype(np.int64)
        if self.paired_classes and not break_ties:
            return self._winners(self.votes(values))
        return np.argmax(self.scores(values), axis=1)

    def _winners(self, votes: Any) -> Any:
        if self.tie_order is not None:
            votes = votes - np.argsort(self.tie_order) / len(self.tie_order)
        return np.argmax(votes, axis=1)

    @cached_property
    def thresholds(self) -> Floats:
        """What each output must exceed: 0, or the next number below if 0 itself counts."""
        if self.tie_order is None:
            return np.zeros(self.n_outputs)
        indices = np.argsort(self.tie_order)
        positive, negative = np.triu_indices(len(indices), 1) if self.paired_classes else ([1], [0])
        return np.where(indices[positive] > indices[negative], np.nextafter(0.0, -1.0), 0.0)

    def votes(self, values: Any) -> Any:
        """How many of its pairs each class wins."""
        # A class starts with every pair in which it comes second, and loses those the first wins.
        wins = (values > self.thresholds).astype(np.float64)
        return self._net(wins) + np.arange(float(self._sides.shape[0]))

    def scores(self, values: Any) -> Any:
        """A column for each class: the outputs, or the votes with ties broken by confidence."""
        if not self.paired_classes:
            return values
        confidence = self._net(values)
        return self.votes(values) + confidence / (3.0 * (np.abs(confidence) + 1.0))

    def _net(self, values: Any) -> Any:
        """For each class, the sum over the pairs in which it is first, less the other pairs."""
        if isinstance(values, np.ndarray):
            # SciPy is several times quicker with its own matrix on the left.
            return (self._sides @ values.T).T
        # A graph has no sparse matrices. Each class has as many pairs, which it gathers.
        shape = self._sides.shape[0], -1
        pairs, signs = self._sides.indices.reshape(shape), self._sides.data.reshape(shape)
        return np.sum(np.take(values, pairs, axis=1) * signs, axis=2, keepdims=False)

    @cached_property
    def _sides(self) -> Any:
        first, second = np.triu_indices(self.paired_classes or 2, 1)
        pairs = np.tile(np.arange(len(first)), 2)
        signs = np.repeat([1.0, -1.0], len(first))
        return sp.csr_array((signs, (np.concatenate([first, second]), pairs)))


def pair_number(a: Indices, b: Indices, n_classes: int) -> Indices:
    """The output of the classes `a` and `b`, in the order (0, 1), (0, 2), … (1, 2), …"""
    first, second = np.minimum(a, b).astype(np.intp), np.maximum(a, b).astype(np.intp)
    return np.asarray(first * (2 * n_classes - first - 1) // 2 + second - first - 1)


def pair_sign(n_classes: int) -> float:
    """The factor from the core's outputs, which are positive for a pair's first class, to ours.

    Of two classes alone, scikit-learn makes the second the positive one.
    """
    return -1.0 if n_classes == 2 else 1.0
