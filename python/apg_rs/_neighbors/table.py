"""Searching a table of distances: a precomputed one, or one of a metric that the core lacks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import DistanceMetric, pairwise_distances
from sklearn.metrics.pairwise import PAIRWISE_DISTANCE_FUNCTIONS
from sklearn.utils.validation import check_non_negative

from apg_rs._core import Job
from apg_rs._neighbors.search import Lists
from apg_rs._types import Floats, Indices, Rows

#: The most distances that are held at once.
_BLOCK_VALUES = 1 << 22

MetricChoice: TypeAlias = str | Callable[..., float] | DistanceMetric


@dataclass(eq=False)
class Table:
    """Has `Search`'s methods. In a sparse table, only the stored entries are neighbours."""

    algorithm: ClassVar = "brute"

    rows: Rows
    metric: MetricChoice
    parameters: dict[str, Any]

    def nearest(self, queries: Rows, k: int, job: Job) -> tuple[Floats, Indices]:
        def limits(block: Floats, _: slice) -> Floats:
            return np.partition(block, k - 1, axis=1)[:, k - 1]

        lists = self._select(queries, limits)
        if lists.counts.min() < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only "
                f"{lists.counts.min()}. Store more entries, or lower n_neighbors."
            )
        places = (np.cumsum(lists.counts) - lists.counts)[:, None] + np.arange(k)
        return lists.distances[places], lists.indices[places]

    def within(self, queries: Rows, radii: Floats, job: Job) -> Lists:
        lists = self._select(queries, lambda _, part: radii[part])
        return lists.where(lists.distances <= radii[lists.queries])

    def _select(self, queries: Rows, limits: Callable[[Floats, slice], Floats]) -> Lists:
        """In order, all stored entries of a sparse table, or a dense one's up to each limit."""
        if self.metric == "precomputed":
            check_non_negative(queries, "precomputed distance matrix.")
        if self.metric == "precomputed" and sp.issparse(queries):
            lists = Lists(queries.data, queries.indices, np.diff(queries.indptr))
        else:
            parts = []
            for part, block in self._blocks(queries):
                keep = block <= limits(block, part)[:, None]
                parts.append((block[keep], np.nonzero(keep)[1], keep.sum(axis=1)))
            lists = Lists(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((lists.indices, lists.distances, lists.queries))
        distances, indices = lists.distances[order], lists.indices[order]
        return Lists(distances.astype(np.float64), indices.astype(np.intp), lists.counts)

    def _blocks(self, queries: Rows) -> Iterator[tuple[slice, Floats]]:
        step = max(1, _BLOCK_VALUES // self.rows.shape[0])
        for start in range(0, queries.shape[0], step):
            part = slice(start, start + step)
            block = self._distances(queries[part])
            # A distance that the metric cannot tell is the farthest.
            yield part, np.where(np.isnan(block), np.inf, block)

    def _distances(self, queries: Rows) -> Any:
        if self.metric == "precomputed":
            return queries
        if isinstance(self.metric, DistanceMetric):
            return self.metric.pairwise(queries, self.rows)
        return pairwise_distances(
            queries, self.rows, self.metric, ensure_all_finite="allow-nan", **self.parameters
        )


def is_known(name: str) -> bool:
    """Whether scikit-learn or SciPy has a metric of this name."""
    from scipy.spatial import distance

    return name == "precomputed" or name in PAIRWISE_DISTANCE_FUNCTIONS or name in distance.__all__


def takes_sparse(name: str) -> bool:
    """Whether `pairwise_distances` computes the metric of this name between sparse rows."""
    return name in ("precomputed", "cosine", "euclidean", "l2", "manhattan", "cityblock", "l1")
