"""Searching rows through the core's index, and the checks that all searches share."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike, NDArray

from apg_rs._base.inputs import to_core
from apg_rs._base.metric import Metric
from apg_rs._base.types import CoreRows, Floats, Indices, Rows
from apg_rs._core import Index, Job


class NeighborLists(NamedTuple):
    """The neighbours of one query after another, and how many each query has."""

    distances: Floats
    indices: Indices
    counts: Indices

    @property
    def queries(self) -> Indices:
        """The query that each neighbour belongs to."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def split(self, values: Floats | Indices) -> NDArray[np.object_]:
        """An array for each query, of one value for each neighbour."""
        ends = np.cumsum(self.counts).tolist()
        parts = (values[start:end] for start, end in zip([0, *ends], ends, strict=False))
        return np.fromiter(parts, object, len(ends))

    def where(self, keep: NDArray[np.bool_]) -> "NeighborLists":
        counts = np.bincount(self.queries[keep], minlength=len(self.counts))
        return NeighborLists(self.distances[keep], self.indices[keep], counts)


@dataclass(eq=False)
class NeighborIndex:
    """Rows that nothing else may change, and an index that is built again after unpickling."""

    rows: Rows
    metric: Metric
    algorithm: str

    @classmethod
    def build(cls, rows: Rows, metric: Metric, algorithm: str, job: Job) -> Self:
        search = cls(rows, metric, algorithm)
        search.algorithm = search._index(job, search._has_bits)[0].algorithm
        return search

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self.rows, "metric": self.metric, "algorithm": self.algorithm}

    def nearest(self, queries: Rows, k: int, job: Job) -> tuple[Floats, Indices]:
        """The distances and the indices of each query's `k` nearest, a row for each query."""
        index, data, asked = self._prepare(queries, job)
        distances, indices = index.nearest(job, data, asked, k)
        return self._in_metric_units(distances).reshape(-1, k), indices.reshape(-1, k)

    def within(self, queries: Rows, radii: Floats, job: Job) -> NeighborLists:
        index, data, asked = self._prepare(queries, job)
        core_radii = self.metric.core_radii(radii, self.rows.shape[1])
        distances, indices, counts = index.within(job, data, asked, core_radii)
        lists = NeighborLists(self._in_metric_units(distances), indices, counts)
        is_converted = self.metric.in_core != self.metric
        return lists.where(lists.distances <= radii[lists.queries]) if is_converted else lists

    def _in_metric_units(self, distances: Floats) -> Floats:
        return self.metric.from_core(distances, self.rows.shape[1])

    def _prepare(self, queries: Rows, job: Job) -> tuple[Index, CoreRows, CoreRows]:
        packed = self._has_bits and _is_packable(queries, self.metric)
        return *self._index(job, packed), self._for_core(queries, packed)[0]

    @cached_property
    def _has_bits(self) -> bool:
        return _is_packable(self.rows, self.metric)

    def _for_core(self, rows: Rows, packed: bool) -> tuple[CoreRows, Metric]:
        metric = Metric("packed_hamming") if packed else self.metric
        prepared = metric.prepare(np.packbits(rows != 0, axis=1) if packed else rows)
        return to_core(prepared), metric.in_core

    def _index(self, job: Job, packed: bool) -> tuple[Index, CoreRows]:
        built: dict[bool, tuple[Index, CoreRows]] = vars(self).setdefault("_built", {})
        if packed not in built:
            data, metric = self._for_core(self.rows, packed)
            built[packed] = Index(job, data, metric, self.algorithm), data
        return built[packed]


def _is_packable(rows: Rows, metric: Metric) -> bool:
    """Whether the Hamming distance of these rows is that of their bits."""
    if metric.name != "hamming" or sp.issparse(rows):
        return False
    return rows.dtype == bool or bool(((rows == 0) | (rows == 1)).all())


def check_count(k: object, name: str) -> int:
    if not isinstance(k, Integral):
        raise TypeError(f"{name} does not take {type(k)} value, enter integer value")
    if int(k) < 1:
        raise ValueError(f"Expected {name} > 0. Got {k}")
    return int(k)


def check_radii(radius: ArrayLike, count: int) -> Floats:
    """A radius for each of `count` queries, from one for all or one for each."""
    radii = np.asarray(radius, dtype=np.float64)
    if radii.shape not in ((), (1,), (count,)):
        raise ValueError(f"There are {count} queries, but the radii have shape {radii.shape}.")
    if not (radii >= 0).all():
        raise ValueError("A radius must be a number of at least 0.")
    return np.full(count, radii)
