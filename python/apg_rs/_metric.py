"""The metrics that the core computes, and how rows are put to it for each."""

import math
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from apg_rs._types import Floats, Rows

_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_BY_POWER = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}

NAMES = ("euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming", "packed_hamming")


class Metric(NamedTuple):
    """One of `NAMES`, and Minkowski's p."""

    name: str
    p: float = 2.0

    @classmethod
    def named(cls, name: object, p: float = 2.0) -> Self | None:
        """The metric under its plainest name, or None if the core does not have it."""
        name = _ALIASES.get(name, name) if isinstance(name, str) else None
        if name == "minkowski":
            name = _BY_POWER.get(p, name)
        return cls(str(name), float(p)) if name in NAMES else None

    def prepare(self, X: Rows) -> Rows:
        """Checked rows as the core measures them: of unit length for cosines, in words for bits."""
        if self.name == "cosine":
            # Dividing by the largest value first keeps the squares in range.
            return normalize(normalize(X.astype(np.float64), norm="max", copy=False), copy=False)
        if self.name != "packed_hamming":
            return X
        if sp.issparse(X) or (X.dtype != np.uint8 and not np.isin(X, range(256)).all()):
            raise ValueError(
                "metric='packed_hamming' takes a dense array of bytes, as numpy.packbits makes "
                "them. For one value in each column, use metric='hamming'."
            )
        padded = np.zeros((len(X), 4 * math.ceil(X.shape[1] / 4)), np.uint8)
        padded[:, : X.shape[1]] = X
        return padded.view(np.uint32).astype(np.float64)

    def unit(self, columns: int) -> int:
        """How many of the core's units make a distance of 1. Hamming's is a share of columns."""
        return columns if self.name == "hamming" else 1

    def core_radii(self, radii: Floats, columns: int) -> Floats:
        """The radii that include the same rows, in the core's units."""
        if self.name != "hamming":
            return radii
        counts = np.rint(np.minimum(radii, 1.0) * columns)
        return np.asarray(counts - (counts / columns > radii))
