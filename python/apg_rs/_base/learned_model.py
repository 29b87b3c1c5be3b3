"""A fitted model under a learned kernel, f(x) = Σⱼ βⱼ exp(−sⱼ ‖A(x − vⱼ)‖²) + b."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from apg_rs._base.inputs import dense, to_core
from apg_rs._base.kernels import Rbf
from apg_rs._base.model import KernelModel
from apg_rs._base.moments import location_and_spread, without_codes
from apg_rs._base.outputs import Model
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.types import Floats, Indices, Rows, Singles
from apg_rs._core import Job, Network

#: Standardised values are clipped here, as in `src/svm/network`, so that float32 can hold them.
FARTHEST = 1000.0
#: The rows for a rough median, and the values for the columns' spreads.
_MEDIAN_ROWS, _SPREAD_VALUES = 255, 1 << 19
#: Centres that move are dense, so of sparse rows a learned map uses only the most frequent columns.
_MOST_SPARSE_COLUMNS = 1024
#: So many values are mapped at once, within the cache.
_CACHED_VALUES = 1 << 15


class LinearMap(NamedTuple):
    """A, in its steps: take some columns, standardise them, mix them, and scale the results.

    No step calls BLAS, whose bits depend on its threads.
    """

    columns: Indices
    shifts: Floats
    factors: Floats
    mixing: Floats | None
    scales: Floats

    @classmethod
    def of_rbf(cls, gamma: float, sample: Rows) -> Self:
        """The map under which exp(−‖Ax − Ay‖²) is the RBF kernel, and `sample` is near 0."""
        width = sample.shape[1]
        shifts = np.median(dense(sample[:_MEDIAN_ROWS]), axis=0)
        return cls(np.arange(width), shifts, np.full(width, math.sqrt(gamma)), None, np.ones(width))

    @classmethod
    def standardising(cls, sample: Rows) -> Self:
        """The map that evens out the columns' spreads, and gives a typical row the length 1."""
        columns = np.arange(sample.shape[1]) if not sp.issparse(sample) else _most_frequent(sample)
        sample = _selected(sample, columns)
        selected = without_codes(dense(sample[: _SPREAD_VALUES // len(columns) + 1]))
        shifts, spreads = location_and_spread(selected)
        # A rare indicator may be constant in those rows, and not in the rest.
        ranges = dense(sample.max(axis=0)).ravel() - dense(sample.min(axis=0)).ravel()
        spreads = np.where(spreads > 0, spreads, ranges / 2.56)
        varying = np.flatnonzero(spreads) if spreads.any() else [0]
        shifts, factors = shifts[varying], 1 / np.where(spreads > 0, spreads, 1.0)[varying]
        norms = np.square((selected[:, varying] - shifts) * factors).sum(axis=1)
        factors /= math.sqrt(np.median(norms[norms > 0])) if norms.any() else 1.0
        return cls(columns[varying], shifts, factors, None, np.ones(len(shifts)))

    def select(self, X: Rows) -> Rows:
        return _selected(X, self.columns)

    def mixed(self, X: Rows) -> Floats:
        """The rows before the last step."""
        standard = ((dense(self.select(X)) - self.shifts) * self.factors).clip(-FARTHEST, FARTHEST)
        if self.mixing is None:
            return np.asarray(standard)
        return np.asarray(np.einsum("ik,jk->ij", standard, self.mixing))

    def apply(self, X: Rows) -> Floats:
        return np.asarray(self.mixed(X) * self.scales)

    def single(self, X: Rows) -> Singles:
        """The same in float32, with no larger copy on the way."""
        mapped = np.empty((X.shape[0], len(self.columns)), np.float32)
        step = _CACHED_VALUES // len(self.columns) + 1
        for start in range(0, len(mapped), step):
            mapped[start : start + step] = self.apply(X[start : start + step])
        return mapped

    def restored(self, mixed: Floats, like: Rows) -> Rows:
        """The rows that `mixed` came from, in the form of `like`, with 0 in unused columns."""
        if self.mixing is not None:
            mixed = np.einsum("ik,jk->ij", mixed, _inverse(self.mixing))
        return self._widened(mixed / self.factors + self.shifts, like)

    def matrix(self, like: Rows) -> Rows:
        """A as a sparse matrix, with a column for each of `like`."""
        if self.mixing is None:
            return self._widened(sp.diags(self.scales * self.factors), sp.csr_array(like[:0]))
        return self._widened(
            self.scales[:, None] * self.mixing * self.factors, sp.csr_array(like[:0])
        )

    def _widened(self, values: Rows, like: Rows) -> Rows:
        narrow = sp.csr_array(values)
        parts = narrow.data, self.columns[narrow.indices], narrow.indptr
        shape = (values.shape[0], like.shape[1])
        return (
            type(like)(parts, shape) if sp.issparse(like) else sp.csr_array(parts, shape).toarray()
        )


def _most_frequent(X: Rows) -> Indices:
    columns, counts = np.unique(np.append(X.indices, 0), return_counts=True)
    return np.sort(columns[np.argsort(-counts, kind="stable")[:_MOST_SPARSE_COLUMNS]])


def _selected(X: Rows, columns: Indices) -> Rows:
    """Some ascending columns. Memory follows a sparse matrix's entries, and not its width."""
    if len(columns) == X.shape[1]:
        return X
    if not sp.issparse(X):
        return np.take(X, columns, axis=1)
    places = np.searchsorted(columns, X.indices).clip(max=len(columns) - 1)
    is_kept = columns[places] == X.indices
    starts = np.concatenate([[0], is_kept.cumsum()])[X.indptr]
    return sp.csr_array((X.data[is_kept], places[is_kept], starts), (X.shape[0], len(columns)))


def _inverse(matrix: Floats) -> Floats:
    with one_blas_thread:
        return np.asarray(np.linalg.pinv(matrix))


class Parameters(NamedTuple):
    """What the core descends on, in its order. Or a value for each, in the same shapes."""

    centres: Floats
    log_widths: Floats
    #: A row for each centre.
    coefficients: Floats
    intercepts: Floats
    log_scales: Floats
    #: Empty if columns are not mixed.
    mixing: Floats

    def flat(self) -> Floats:
        return np.concatenate([part.ravel() for part in self])

    def filled(self, values: Floats) -> "Parameters":
        """The inverse of `flat`."""
        parts = np.split(values.astype(np.float64), np.cumsum([part.size for part in self[:-1]]))
        return Parameters(*(new.reshape(old.shape) for new, old in zip(parts, self, strict=True)))


@dataclass(eq=False)
class LearnedModel(Model):
    """`coefficients` has a row for each output, and `widths` has each vector's sⱼ."""

    vectors: Rows
    coefficients: Floats
    intercepts: Floats
    linear_map: LinearMap
    widths: Floats

    kernel = Rbf(1.0)
    paired_classes = None

    @property
    def n_outputs(self) -> int:
        return len(self.intercepts)

    def expansion(self) -> KernelModel:
        """The vectors, coefficients and intercepts, without the map and the widths."""
        return KernelModel(self.kernel, self.vectors, self.coefficients, self.intercepts)

    def embed(self, X: Rows) -> Rows:
        return self.linear_map.apply(X)

    def parameters(self) -> Parameters:
        mapping = self.linear_map
        return Parameters(
            mapping.mixed(self.vectors),
            np.log(self.widths),
            self.coefficients.T,
            self.intercepts,
            np.log(mapping.scales),
            np.empty(0) if mapping.mixing is None else mapping.mixing,
        )

    def with_parameters(self, new: Parameters) -> "LearnedModel":
        mixing = new.mixing if new.mixing.size else None
        mapping = self.linear_map._replace(mixing=mixing, scales=np.exp(new.log_scales))
        vectors, coefficients = (
            mapping.restored(new.centres, self.vectors),
            new.coefficients.T.copy(),
        )
        return LearnedModel(vectors, coefficients, new.intercepts, mapping, np.exp(new.log_widths))

    def scaled(self, factor: float, offset: float) -> Self:
        """The model of factor · f + offset."""
        intercepts = factor * self.intercepts + offset
        return replace(self, coefficients=factor * self.coefficients, intercepts=intercepts)

    def for_core(self) -> tuple[int, int, bool, list[float], list[float], Floats]:
        _, shifts, factors, mixing, _ = self.linear_map
        shape = len(self.widths), self.n_outputs, mixing is not None
        return *shape, shifts.tolist(), factors.tolist(), self.parameters().flat()

    def _outputs(self, X: Rows, job: Job, signs_only: bool) -> Floats:
        if "_network" not in vars(self):
            self._network = Network(self.for_core())
        return self._network.evaluate(job, to_core(self.linear_map.select(X)))
