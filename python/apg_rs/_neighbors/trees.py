"""`KDTree` and `CoverTree`."""

from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.metrics import DistanceMetric
from sklearn.utils import check_array

from apg_rs._base.estimator import Persistent, State
from apg_rs._base.metric import NAMES, Metric
from apg_rs._base.parameters import ABOVE_ZERO, COUNT
from apg_rs._base.resources import new_job
from apg_rs._base.types import Data, Rows
from apg_rs._neighbors.distance_table import METRIC, DistanceTable, MetricChoice, changes_metric
from apg_rs._numerics.neighbor_index import NeighborIndex, check_count, check_radii

#: Counting holds at most this many neighbours at once, or those of a few queries.
_COUNTED_NEIGHBORS = 1 << 22
_MIN_COUNTED_QUERIES = 64


class SearchTree(Persistent):
    _algorithm: ClassVar[str]
    _saved_parts: ClassVar = {"rows": "data"}
    _parameter_rules: ClassVar = {"leaf_size": COUNT, "p": ABOVE_ZERO, "metric": METRIC}

    def __init__(
        self,
        X: Data,
        leaf_size: int = 40,
        metric: MetricChoice = "minkowski",
        sample_weight: ArrayLike | None = None,
        *,
        p: float = 2,
        n_jobs: int | None = None,
        **metric_params: Any,
    ) -> None:
        self.leaf_size, self.metric, self.p, self.n_jobs = leaf_size, metric, p, n_jobs
        self.metric_params = metric_params
        self._check_parameters()
        if sp.issparse(X) or metric == "precomputed":
            raise TypeError(
                f"{type(self).__name__} needs dense rows. For sparse ones, or for precomputed "
                "distances, use NearestNeighbors."
            )
        rows = check_array(X, order="C", copy=True, input_name="X")
        native = Metric.named(metric, p)
        self._search: NeighborIndex | DistanceTable
        if native and not changes_metric(metric_params):
            self._search = NeighborIndex.build(rows, native, self._algorithm, new_job(n_jobs))
        elif self._algorithm == "kd_tree" and not (native or isinstance(metric, DistanceMetric)):
            raise ValueError(
                f"KDTree cannot serve the metric {metric!r}. Use one of {', '.join(NAMES)}, or "
                "use CoverTree or NearestNeighbors, which take any metric."
            )
        else:
            power = {"p": p} if metric in ("minkowski", "p") else {}
            self._search = DistanceTable.build(rows, metric, power | metric_params)

    @classmethod
    def _restore(cls, parameters: State, attributes: State, parts: State) -> Self:
        metric_params = parameters.pop("metric_params", {})
        return cls(parts["rows"], **parameters, **metric_params)

    @property
    def data(self) -> Rows:
        """The tree's own copy of the rows, which cannot be written to."""
        view = self._search.rows.view()
        view.flags.writeable = False
        return view

    def query(
        self,
        X: Data,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> Any:
        """`(distances, indices)` of the `k` nearest rows, with a row for each query.

        They are always sorted. The last three arguments are scikit-learn's, and have no effect.
        """
        k, size = check_count(k, "k"), len(self._search.rows)
        if k > size:
            raise ValueError(f"k is {k}, but the tree has {size} rows. Use a k from 1 to {size}.")
        distances, indices = self._search.nearest(self._check(X), k, self._job)
        return (distances, indices) if return_distance else indices

    def query_radius(
        self,
        X: Data,
        r: ArrayLike,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Any:
        """For each row of `X`, an array of the indices at a distance of at most `r`.

        `r` is one radius, or one for each row. As in scikit-learn, `return_distance` gives
        `(indices, distances)`, and `count_only` their number. They are always sorted.
        """
        queries = self._check(X)
        radii = check_radii(r, len(queries))
        if count_only and return_distance:
            raise ValueError("count_only and return_distance cannot both be true.")
        if count_only:
            return self._count(queries, radii)
        lists = self._search.within(queries, radii, self._job)
        indices = lists.split(lists.indices)
        return (indices, lists.split(lists.distances)) if return_distance else indices

    def _count(self, queries: Rows, radii: Any) -> Any:
        counts, start, step = np.empty(len(queries), np.intp), 0, _MIN_COUNTED_QUERIES
        while start < len(queries):
            part = slice(start, start + step)
            counts[part] = self._search.within(queries[part], radii[part], self._job).counts
            affordable = _COUNTED_NEIGHBORS // (counts[part].max() + 1)
            start, step = part.stop, max(_MIN_COUNTED_QUERIES, min(2 * step, affordable))
        return counts

    def _check(self, X: Data) -> Rows:
        queries, width = check_array(X, input_name="X"), self._search.rows.shape[1]
        if queries.shape[1] != width:
            raise ValueError(f"X has {queries.shape[1]} columns, but the tree's rows have {width}.")
        return queries


class KDTree(SearchTree):
    """An exact index for dense rows of few columns. It serves every metric but Hamming's.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
        The rows, which are copied. Results are ordered by distance, and then by index.
    sample_weight : array of shape (n_samples,), optional
        Accepted as in scikit-learn, where it changes no search either.
    metric : str, default="minkowski"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine" or "haversine" (the angle
        between two of latitude and longitude, all in radians).
    p : float, default=2
        The power of the "minkowski" metric.
    leaf_size : int
        Accepted as in scikit-learn, and without effect: leaves are sized for the CPU's vectors.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    **metric_params
        For scikit-learn's other metrics. Those are not fast.

    Examples
    --------
    >>> from apg_rs import KDTree
    >>> KDTree([[0, 0], [3, 4], [9, 9]]).query([[0, 0]], k=2)
    (array([[0., 5.]]), array([[0, 1]]))
    """

    _algorithm = "kd_tree"


class CoverTree(SearchTree):
    """An exact index for dense rows of any width that lie near a surface of few dimensions.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
        The rows, which are copied. Results are ordered by distance, and then by index.
    sample_weight : array of shape (n_samples,), optional
        Accepted as in scikit-learn, where it changes no search either.
    metric : str, default="minkowski"
        "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming" (the share of
        the columns that differ), "packed_hamming" (the number of bits that differ, in bytes
        from `numpy.packbits`) or "haversine" (the angle between two of latitude and longitude,
        all in radians).
    p : float, default=2
        The power of the "minkowski" metric.
    leaf_size : int
        Accepted as in scikit-learn, and without effect: leaves are sized for the CPU's vectors.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    **metric_params
        For scikit-learn's other metrics. Those are not fast.

    Examples
    --------
    >>> from apg_rs import CoverTree
    >>> tree = CoverTree([[1, 2, 3, 4], [1, 2, 0, 0], [7, 7, 7, 7]], metric="hamming")
    >>> tree.query_radius([[1, 2, 3, 0]], r=0.25)[0]
    array([0, 1])
    """

    _algorithm = "cover_tree"
