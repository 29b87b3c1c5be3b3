"""A kernel function with its parameters settled."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from apg_rs._types import Floats, Rows

#: Values for each step of a pass over dense rows, which must not be copied whole.
_CHUNK_VALUES = 1 << 16


class Kernel(NamedTuple):
    """A kernel as the core takes it."""

    name: str
    gamma: float = 0.0
    coef0: float = 0.0
    degree: int = 0

    def in_feature_space(self, squared_distances: Floats) -> Floats:
        """The squared distances between the images of rows, for the RBF and the linear kernel."""
        is_radial = self.name == "rbf"
        return -2 * np.expm1(-self.gamma * squared_distances) if is_radial else squared_distances


def resolve_gamma(gamma: float | str, X: Rows) -> float:
    """The number that `gamma` stands for: "scale" is 1 / (columns × the variance of X)."""
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1.0 / int(X.shape[1])
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        variance = np.float64(_variance(X))
        scale = 1.0 / (X.shape[1] * variance) if variance != 0 else 1.0
    if not (np.isfinite(variance) and np.isfinite(scale)):
        raise ValueError(
            "gamma='scale' is not finite: X contains very large values or very small ones, "
            "and needs to be scaled."
        )
    return float(scale)


def _variance(X: Rows) -> float:
    """The variance of all values. Measuring from one of them makes a constant X's exactly 0."""
    size = X.shape[0] * X.shape[1]
    if sp.issparse(X):
        origin = X.data[0] if X.nnz == size else 0.0
        chunks = [X.data]
    else:
        origin = X[0, 0]
        step = max(1, _CHUNK_VALUES // X.shape[1])
        chunks = [X[start : start + step] for start in range(0, len(X), step)]
    total = squares = np.float64(0.0)
    for chunk in chunks:
        shifted = np.subtract(chunk, origin, dtype=np.float64, order="C").ravel()
        total += shifted.sum()
        squares += np.einsum("i,i", shifted, shifted)
    return float(np.maximum(squares / size - (total / size) ** 2, 0.0))
