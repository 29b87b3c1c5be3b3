"""The covariance among some rows, as products with it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._core import Job, StoredKernel, WarpedKernel
from apg_rs._gaussian_process.options import Options


class Basis:
    """Warped rows Z, and the factor of the kernel among them."""

    def __init__(self, kernel: WarpedKernel, rows: Singles, job: Job) -> None:
        self.rows, self._kernel, self._job = rows, kernel, job
        matrix = kernel.matrix(job, rows, rows).astype(np.float64)
        matrix.flat[:: len(rows) + 1] += Options.JITTER
        # The transpose is the same matrix, in LAPACK's order.
        self._lower = scipy.linalg.cholesky(matrix.T, lower=True, overwrite_a=True)

    def solve(self, vectors: Floats) -> Floats:
        """K_ZZ⁻¹ times each row."""
        return np.asarray(
            scipy.linalg.cho_solve((self._lower, True), vectors.T, check_finite=False).T
        )

    def features(self, rows: Singles) -> Singles:
        """F, such that FFᵀ is what the basis can express of the kernel among `rows`."""
        inverse, _ = scipy.linalg.lapack.dtrtri(self._lower, lower=True)
        return self._kernel.matrix(self._job, rows, self.rows) @ np.asarray(inverse.T, np.float32)

    def variances(self, rows: Singles) -> tuple[float, float]:
        """At an amplitude of 1: what the basis cannot express of `rows`, and what varies in all."""
        values = self._kernel.matrix(self._job, rows, self.rows).astype(np.float64)
        explained = float(np.einsum("ij,ij->", values, self.solve(values))) / len(rows)
        return max(0.0, 1 - explained), 1 - float(values.mean())


@dataclass(frozen=True, eq=False)
class Covariance:
    """`amplitude` · K or, over a basis Z, Nyström's `amplitude` · K_XZ · K_ZZ⁻¹ · K_ZX.

    The latter costs rows × basis. See Quiñonero-Candela and Rasmussen, "A unifying view of sparse
    approximate Gaussian process regression", JMLR 6, 2005.
    """

    kernel: WarpedKernel
    amplitude: float
    #: Warped.
    rows: Singles
    basis: Basis | None
    job: Job

    @property
    def centres(self) -> Singles:
        """The rows that a function is a sum over."""
        return self.rows if self.basis is None else self.basis.rows

    def times(self, vectors: Floats) -> Floats:
        return self._values.times(self.job, self.coefficients(vectors))

    def coefficients(self, vectors: Floats) -> Floats:
        """On the centres, of the functions whose values on the rows are `times(vectors)`."""
        if self.basis is not None:
            vectors = self.basis.solve(self._values.transposed_times(self.job, vectors))
        return self.amplitude * vectors

    def factor(self, landmarks: Indices) -> Singles:
        """F, with a column for each of those centres, such that FFᵀ is close to the covariance."""
        features = Basis(self.kernel, self.centres[landmarks], self.job).features(self.rows)
        features *= math.sqrt(self.amplitude)
        return features

    @cached_property
    def _values(self) -> StoredKernel:
        return self.kernel.stored(self.job, self.rows, self.centres)
