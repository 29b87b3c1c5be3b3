"""The metrics that the core computes, and how rows are put to it for each."""

import math
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from apg_rs._base.types import Floats, Rows

_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_BY_POWER = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}

NAMES = (
    "euclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "cosine",
    "hamming",
    "packed_hamming",
    "haversine",
)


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

    @property
    def in_core(self) -> "Metric":
        """What the core measures between prepared rows. Chords are ordered as their arcs are."""
        return Metric("euclidean") if self.name == "haversine" else self

    def prepare(self, X: Rows) -> Rows:
        """Checked rows as the core measures them: of unit length for angles, in words for bits."""
        if self.name == "cosine":
            # Dividing by the largest value first keeps the squares in range.
            return normalize(normalize(X.astype(np.float64), norm="max", copy=False), copy=False)
        if self.name == "haversine":
            return _on_the_sphere(X)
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

    def from_core(self, distances: Floats, columns: int) -> Floats:
        """The core's distances in this metric's units."""
        if self.name == "haversine":
            return np.asarray(2 * np.arcsin(np.minimum(distances / 2, 1.0)))
        return distances / columns if self.name == "hamming" else distances

    def core_radii(self, radii: Floats, columns: int) -> Floats:
        """The radii that include the same rows in the core's units, or for an arc a hair more."""
        if self.name == "haversine":
            return np.asarray(2 * np.sin(np.minimum(radii, np.pi) / 2) * (1 + 1e-14))
        if self.name != "hamming":
            return radii
        counts = np.rint(np.minimum(radii, 1.0) * columns)
        return np.asarray(counts - (counts / columns > radii))


def _on_the_sphere(X: Rows) -> Floats:
    """The unit vector of each (latitude, longitude), in radians."""
    if X.shape[1] != 2:
        raise ValueError(
            "Haversine distance only valid in 2 dimensions: latitude and longitude, in radians. "
            f"X has {X.shape[1]} columns."
        )
    latitude, longitude = np.asarray(X.toarray() if sp.issparse(X) else X, np.float64).T
    radius = np.cos(latitude)
    return np.column_stack(
        [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
    )
