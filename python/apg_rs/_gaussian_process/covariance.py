"""The covariance among some rows, as products with it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from apg_rs._base.types import Floats, Indices, Singles
from apg_rs._core import Job, StoredKernel, WarpedKernel
from apg_rs._gaussian_process.effects import EffectCovariance
from apg_rs._gaussian_process.options import Options


class Basis:
    """Warped rows Z, and the factor of the kernel among them."""

    def __init__(self, kernel: WarpedKernel, rows: Singles, job: Job) -> None:
        self.rows, self._kernel, self._job = rows, kernel, job
        self._lower = _cholesky(kernel.matrix(job, rows, rows))

    def solve(self, vectors: Floats) -> Floats:
        """K_ZZ⁻¹ times each row."""
        return np.asarray(
            scipy.linalg.cho_solve((self._lower, True), vectors.T, check_finite=False).T
        )

    def features(self, rows: Singles) -> Singles:
        """F, such that FFᵀ is what the basis can express of the kernel among `rows`."""
        return self._kernel.matrix(self._job, rows, self.rows) @ _inverse_root(self._lower)

    def variances(self, rows: Singles) -> tuple[float, float]:
        """At an amplitude of 1: what the basis cannot express of `rows`, and what varies in all."""
        values = self._kernel.matrix(self._job, rows, self.rows).astype(np.float64)
        explained = float(np.einsum("ij,ij->", values, self.solve(values))) / len(rows)
        return max(0.0, 1 - explained), 1 - float(values.mean())


@dataclass(frozen=True, eq=False)
class Covariance:
    """The `effects`, plus `amplitude` · K or, over a basis Z, `amplitude` · K_XZ · K_ZZ⁻¹ · K_ZX.

    That form of Nyström's costs rows × basis. See Quiñonero-Candela and Rasmussen, "A unifying view
    of sparse approximate Gaussian process regression", JMLR 6, 2005.
    """

    kernel: WarpedKernel
    amplitude: float
    #: Warped.
    rows: Singles
    basis: Basis | None
    job: Job
    effects: Sequence[EffectCovariance] = ()

    @property
    def centres(self) -> Singles:
        """The rows that a function is a sum over."""
        return self.rows if self.basis is None else self.basis.rows

    def times(self, vectors: Floats) -> Floats:
        products = self._values.times(self.job, self.coefficients(vectors))
        return sum((effect.times(vectors) for effect in self.effects), products)

    def coefficients(self, vectors: Floats) -> Floats:
        """On the centres, of the functions whose values on the rows are `times(vectors)`."""
        if self.basis is not None:
            vectors = self.basis.solve(self._values.transposed_times(self.job, vectors))
        return self.amplitude * vectors

    def approximation(self, rank: int, rng: np.random.Generator) -> tuple[Singles, Floats]:
        """F and a diagonal, whose sum with FFᵀ is close to the covariance."""
        landmarks = self.centres[rng.permutation(len(self.centres))[:rank]]
        factor = Basis(self.kernel, landmarks, self.job).features(self.rows)
        factor *= math.sqrt(self.amplitude)
        diagonal = _left(self.amplitude, factor) * (self.basis is None)
        if not self.effects:
            return factor, diagonal
        further = self._effects_factor(rng.permutation(len(self.rows))[: Options.EFFECT_LANDMARKS])
        variance = sum(term.effect.variance for term in self.effects)
        return np.hstack([factor, further]), diagonal + _left(variance, further)

    def _effects_factor(self, landmarks: Indices) -> Singles:
        values, line = np.zeros((len(self.rows), len(landmarks)), np.float32), WarpedKernel([])
        for term in self.effects:
            positions = term.positions.astype(np.float32)[:, None]
            values += term.effect.variance * line.matrix(self.job, positions, positions[landmarks])
        return values @ _inverse_root(_cholesky(values[landmarks]))

    @cached_property
    def _values(self) -> StoredKernel:
        return self.kernel.stored(self.job, self.rows, self.centres)


def _cholesky(values: Singles) -> Floats:
    matrix = values.astype(np.float64)
    matrix.flat[:: len(matrix) + 1] *= 1 + Options.JITTER
    # The transpose is the same matrix, in LAPACK's order.
    return np.asarray(scipy.linalg.cholesky(matrix.T, lower=True, overwrite_a=True))


def _inverse_root(lower: Floats) -> Singles:
    return np.asarray(scipy.linalg.lapack.dtrtri(lower, lower=True)[0].T, np.float32)


def _left(variance: float, factor: Singles) -> Floats:
    """What FFᵀ leaves of each row's `variance`."""
    return np.asarray(variance - np.einsum("ij,ij->i", factor, factor).astype(np.float64)).clip(0)
