"""A fitted kernel model, f(x) = Σⱼ βⱼ K(vⱼ, x) + b."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from apg_rs._base.inputs import borrowable, canonical, dense, stack, to_core
from apg_rs._base.kernels import Kernel, Pairs
from apg_rs._base.record import Matrix, Signed, Vector, are_finite_rows, is_array, require
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Expansion, Job
from apg_rs._numerics.model import FittedModel, pair_number

#: Puts an export's rows beside a model's vectors.
MakePairs = Callable[[Any, Rows], Pairs]


class ExpansionModel(FittedModel):
    """A model that is one sum over all its vectors. It can grow, and it can be exported."""

    coefficients: Floats
    intercepts: Floats

    @property
    def n_outputs(self) -> int:
        return len(self.intercepts)

    def scaled(self, factor: float, offset: float = 0.0) -> Self:
        """The model of factor · f + offset."""
        coefficients, intercepts = factor * self.coefficients, factor * self.intercepts + offset
        return replace(self, coefficients=coefficients, intercepts=intercepts)  # type: ignore[type-var]

    def with_centres(self, centres: Rows, parents: Indices) -> Self:
        """The same function over further, embedded `centres`, which were split from `parents`."""
        vectors = stack([self.vectors, centres])
        coefficients = np.pad(self.coefficients, ((0, 0), (0, len(parents))))
        return replace(self, vectors=vectors, coefficients=coefficients)  # type: ignore[type-var]

    @abstractmethod
    def formula(self, rows: Any, make_pairs: MakePairs) -> Any:
        """The outputs, in NumPy's terms. The export to ONNX traces this."""


@dataclass(eq=False)
class KernelModel(ExpansionModel):
    """Vectors, their coefficients and the intercepts.

    `coefficients` has a row for each output, unless `class_sizes` asks for LIBSVM's layout: vectors
    grouped by class, and a row for each other class.

    For a precomputed kernel, `vectors` holds the numbers of the columns that count.
    """

    kernel: Kernel
    vectors: Rows
    coefficients: Matrix
    intercepts: Vector
    paired_classes: int | None = None
    class_sizes: Signed | None = None
    tie_order: Signed | None = None

    def check(self) -> None:
        vectors, sizes, classes = self.vectors, self.class_sizes, self.paired_classes
        if self.kernel.is_precomputed:
            require(is_array(vectors, 1, "iu") and (vectors >= 0).all(), "a column is negative")
        else:
            require(are_finite_rows(vectors), "the vectors are not rows of finite numbers")
        if classes is not None:
            has_pairs = classes > 2 and self.n_outputs == classes * (classes - 1) // 2
            require(has_pairs, "there is not one intercept for each pair of classes")
        if sizes is not None:
            adds_up = len(sizes) == classes and sum(sizes.tolist()) == vectors.shape[0]
            require(adds_up and sizes.min() >= 0, "the classes' numbers of vectors do not add up")
        if self.tie_order is not None:
            is_order = sorted(self.tie_order.tolist()) == list(range(classes or 2))
            require(is_order and (classes or self.n_outputs == 1), "the order of ties is wrong")
        shape = self.n_outputs if sizes is None else len(sizes) - 1, vectors.shape[0]
        require(shape[0] and self.coefficients.shape == shape, "the coefficients do not fit")

    def formula(self, rows: Any, make_pairs: MakePairs) -> Any:
        # With many classes, a direction for each pair takes more room than the vectors.
        if self.kernel.is_linear and self.n_outputs <= max(self.vectors.shape[0], 1):
            return rows @ self.directions().T + self.intercepts
        vectors = self.vectors if self.kernel.is_precomputed else self.vectors.astype(np.float64)
        values = self.kernel.formula(make_pairs(rows, vectors))
        if self.class_sizes is None or not vectors.shape[0]:
            return values @ self.weights.T + self.intercepts
        # In LIBSVM's layout, a class's vectors give a sum for each other class. A pair adds two.
        ends, count = np.cumsum(self.class_sizes), len(self.class_sizes)
        parts = zip(np.split(values, ends, 1), np.split(self.coefficients, ends, 1), strict=False)
        sums = np.concatenate([block @ weights.T for block, weights in parts], axis=1)
        first, second = np.triu_indices(count, 1)
        of_first = np.take(sums, first * (count - 1) + second - 1, axis=1)
        return of_first + np.take(sums, second * (count - 1) + first, axis=1) + self.intercepts

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        if self.kernel.is_precomputed:
            return dense(self.weights @ X[:, self.vectors].T).T + self.intercepts
        if "_expansion" not in vars(self):
            self._expansion = self._pack(job)
        return self._expansion.evaluate(job, to_core(X), signs_only)

    @cached_property
    def weights(self) -> Any:
        """The coefficients as a sparse matrix with a row for each output."""
        if self.class_sizes is None:
            return sp.csr_array(self.coefficients)
        rows, columns = np.nonzero(self.coefficients)
        vector_class = np.repeat(np.arange(len(self.class_sizes)), self.class_sizes)[columns]
        outputs = pair_number(vector_class, rows + (rows >= vector_class), len(self.class_sizes))
        shape = (len(self.intercepts), self.coefficients.shape[1])
        return sp.csr_array((self.coefficients[rows, columns], (outputs, columns)), shape=shape)

    def directions(self) -> Rows:
        """For the linear kernel, each output's w = Σⱼ βⱼ vⱼ. Sparse if the vectors are."""
        vectors = self.vectors
        if not sp.issparse(vectors):
            return self.weights @ vectors
        # SciPy's product takes memory for every column, so it gets only those in use.
        used, indices = np.unique(vectors.indices, return_inverse=True)
        narrow = sp.csr_array(
            (vectors.data, indices, vectors.indptr), (vectors.shape[0], len(used))
        )
        sums = canonical(self.weights @ narrow)
        shape = (sums.shape[0], vectors.shape[1])
        return sp.csr_array((sums.data, used[sums.indices], sums.indptr), shape)

    def _pack(self, job: Job) -> Expansion:
        vectors, coefficients = self.vectors, self.coefficients
        sizes = None if self.class_sizes is None else self.class_sizes.tolist()
        if self.kernel.is_linear and len(self.intercepts) ** 2 < coefficients.size:
            vectors, coefficients, sizes = self.directions(), np.eye(len(self.intercepts)), None
        coefficients = borrowable(coefficients)
        intercepts = self.intercepts.tolist()
        return Expansion(job, self.kernel, to_core(vectors), coefficients, intercepts, sizes)
