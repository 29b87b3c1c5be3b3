"""Searching a table of distances: a precomputed one, or one of a metric that the core lacks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.spatial import distance
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.neighbors import VALID_METRICS
from sklearn.utils.validation import check_non_negative

from apg_rs._base.metric import NAMES
from apg_rs._base.parameters import Rule
from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.types import Floats, Indices, Rows
from apg_rs._core import Job
from apg_rs._numerics.neighbor_index import NeighborLists

#: Those that `pairwise_distances` computes between sparse rows.
_SPARSE_METRICS = ("cosine", "euclidean", "l2", "manhattan", "cityblock", "l1")

MetricChoice: TypeAlias = str | Callable[..., float] | DistanceMetric


@dataclass(eq=False)
class DistanceTable:
    """Has `Search`'s methods. In a sparse table, only the stored entries are neighbours."""

    algorithm: ClassVar = "brute"

    rows: Rows
    metric: MetricChoice
    parameters: dict[str, Any]

    @classmethod
    def build(cls, rows: Rows, metric: MetricChoice, parameters: dict[str, Any]) -> Self:
        """Refuses now what a query would refuse."""
        table = cls(rows, metric, parameters)
        if metric == "precomputed":
            check_non_negative(rows, "precomputed distance matrix.")
            if rows.shape[0] != rows.shape[1]:
                raise ValueError(
                    f"Precomputed matrix must be square. Input is a {rows.shape[0]}x"
                    f"{rows.shape[1]} matrix."
                )
        elif isinstance(metric, str):
            if sp.issparse(rows) and metric not in _SPARSE_METRICS:
                raise ValueError(
                    f"Metric {metric!r} not valid for sparse input. Make the rows dense."
                )
            try:
                cls(rows[:1], metric, parameters)._distances(rows[:1])
            except TypeError as error:
                raise ValueError(
                    f"Metric {metric!r} does not work with the metric_params {list(parameters)}: "
                    f"{error}"
                ) from error
        return table

    def nearest(self, queries: Rows, k: int, job: Job) -> tuple[Floats, Indices]:
        def limits(block: Floats, _: slice) -> Floats:
            return np.partition(block, k - 1, axis=1)[:, k - 1]

        lists = self._select(queries, limits)
        if lists.counts.min() < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only "
                f"{lists.counts.min()}. Store more entries, or lower n_neighbors."
            )
        indices = (np.cumsum(lists.counts) - lists.counts)[:, None] + np.arange(k)
        return lists.distances[indices], lists.indices[indices]

    def within(self, queries: Rows, radii: Floats, job: Job) -> NeighborLists:
        lists = self._select(queries, lambda _, part: radii[part])
        return lists.where(lists.distances <= radii[lists.queries])

    def _select(self, queries: Rows, limits: Callable[[Floats, slice], Floats]) -> NeighborLists:
        """In order, all stored entries of a sparse table, or a dense one's up to each limit."""
        if self.metric == "precomputed":
            check_non_negative(queries, "precomputed distance matrix.")
        if self.metric == "precomputed" and sp.issparse(queries):
            lists = NeighborLists(queries.data, queries.indices, np.diff(queries.indptr))
        else:
            parts = []
            for part, block in self._blocks(queries):
                keep = block <= limits(block, part)[:, None]
                parts.append((block[keep], np.nonzero(keep)[1], keep.sum(axis=1)))
            lists = NeighborLists(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((lists.indices, lists.distances, lists.queries))
        distances, indices = lists.distances[order], lists.indices[order]
        return NeighborLists(distances.astype(np.float64), indices.astype(np.intp), lists.counts)

    def _blocks(self, queries: Rows) -> Iterator[tuple[slice, Floats]]:
        for part in row_slices(queries.shape[0], CHUNK_VALUES // self.rows.shape[0]):
            block = self._distances(queries[part])
            # A distance that the metric cannot tell is the farthest.
            yield part, np.where(np.isnan(block), np.inf, block)

    def _distances(self, queries: Rows) -> Any:
        if self.metric == "precomputed":
            return queries
        metric = self.metric
        if isinstance(metric, str) and _needs_distance_metric(metric, self.parameters):
            metric = DistanceMetric.get_metric(metric, **self.parameters)
        if isinstance(metric, DistanceMetric):
            return metric.pairwise(queries, self.rows)
        return pairwise_distances(
            queries, self.rows, metric, ensure_all_finite="allow-nan", **self.parameters
        )


def _needs_distance_metric(name: str, parameters: dict[str, Any]) -> bool:
    """Whether only scikit-learn's trees take this form of a metric, and not its brute force."""
    return name in ("p", "pyfunc", "sokalmichener") or (name == "mahalanobis" and "V" in parameters)


def changes_metric(parameters: dict[str, Any]) -> bool:
    """Whether these `metric_params` make one of the core's metrics another, as weights do."""
    return any(name != "p" and value is not None for name, value in parameters.items())


def _is_metric(value: Any) -> bool:
    if not isinstance(value, str):
        return callable(value) or isinstance(value, DistanceMetric)
    return any(value in names for names in (NAMES, *VALID_METRICS.values(), distance.__all__))


METRIC = Rule(
    f"one of {', '.join(NAMES)}, precomputed, a metric of scikit-learn or SciPy, or a callable",
    _is_metric,
)
