"""A learned linear map of the columns, under which a kernel measures distances."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from apg_rs._base.inputs import dense
from apg_rs._base.moments import location_and_spread, without_codes
from apg_rs._base.record import Matrix, Signed, Vector, are_columns, require
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.types import Floats, Indices, Rows

#: Standardised values are clipped here, as in `src/blend`, so that float32 can hold them.
MAX_STANDARDISED = 1000.0


#: The rows for a rough median, and the values for the columns' spreads.
_MEDIAN_ROWS = 255
_SPREAD_VALUES = 1 << 19
#: Centres that move are dense, so of sparse rows a learned map uses only the most frequent columns.
_MAX_SPARSE_COLUMNS = 1024


class LinearMap(NamedTuple):
    """A, in its steps: take some columns, standardise them, mix them, and scale the results.

    No step calls BLAS, whose bits depend on its threads.
    """

    columns: Signed
    shifts: Vector
    factors: Vector
    mixing: Matrix | None
    scales: Vector

    def check(self) -> None:
        shape, mixing = self.columns.shape, self.mixing
        fits = shape == self.shifts.shape == self.factors.shape == self.scales.shape
        fits &= mixing is None or mixing.shape == shape * 2
        require(fits and (self.scales > 0).all(), "the map's steps do not fit one another")

    def check_columns(self, width: int) -> None:
        require(are_columns(self.columns, width), "the map does not fit the vectors' columns")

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
        standard = (dense(self.select(X)) - self.shifts) * self.factors
        standard = standard.clip(-MAX_STANDARDISED, MAX_STANDARDISED)
        if self.mixing is None:
            return np.asarray(standard)
        return np.asarray(np.einsum("ik,jk->ij", standard, self.mixing))

    def formula(self, rows: Any) -> Any:
        """`apply`, as the export to ONNX traces it."""
        rows = (np.take(rows, self.columns.astype(np.int64), axis=1) - self.shifts) * self.factors
        rows = np.clip(rows, -MAX_STANDARDISED, MAX_STANDARDISED)
        return (rows if self.mixing is None else rows @ self.mixing.T) * self.scales

    def apply(self, X: Rows) -> Floats:
        return np.asarray(self.mixed(X) * self.scales)

    def restored(self, mixed: Floats, like: Rows) -> Rows:
        """The rows that `mixed` came from, in the form of `like`, with 0 in unused columns."""
        if self.mixing is not None:
            mixed = np.einsum("ik,jk->ij", mixed, _inverse(self.mixing))
        return self._widened(mixed / self.factors + self.shifts, like)

    def matrix(self, like: Rows) -> Rows:
        """A as a sparse matrix, with a column for each of `like`."""
        if self.mixing is None:
            return self._widened(sp.diags(self.scales * self.factors), sp.csr_array(like[:0]))
        values = self.scales[:, None] * self.mixing * self.factors
        return self._widened(values, sp.csr_array(like[:0]))

    def _widened(self, values: Rows, like: Rows) -> Rows:
        narrow = sp.csr_array(values)
        parts = narrow.data, self.columns[narrow.indices], narrow.indptr
        shape = (values.shape[0], like.shape[1])
        if sp.issparse(like):
            return type(like)(parts, shape)
        return sp.csr_array(parts, shape).toarray()


def _most_frequent(X: Rows) -> Indices:
    columns, counts = np.unique(np.append(X.indices, 0), return_counts=True)
    return np.sort(columns[np.argsort(-counts, kind="stable")[:_MAX_SPARSE_COLUMNS]])


def _selected(X: Rows, columns: Indices) -> Rows:
    """Some ascending columns. Memory follows a sparse matrix's entries, and not its width."""
    if len(columns) == X.shape[1]:
        return X
    if not sp.issparse(X):
        return np.take(X, columns, axis=1)
    indices = np.searchsorted(columns, X.indices).clip(max=len(columns) - 1)
    is_kept = columns[indices] == X.indices
    starts = np.concatenate([[0], is_kept.cumsum()])[X.indptr]
    return sp.csr_array((X.data[is_kept], indices[is_kept], starts), (X.shape[0], len(columns)))


def _inverse(matrix: Floats) -> Floats:
    with one_blas_thread:
        return np.asarray(np.linalg.pinv(matrix))
