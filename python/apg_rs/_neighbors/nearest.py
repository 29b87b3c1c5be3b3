"""`NearestNeighbors`."""

from typing import Any, Self

from numpy.typing import ArrayLike

from apg_rs._base.types import Data
from apg_rs._neighbors.base import Neighbors
from apg_rs._neighbors.distance_table import MetricChoice
from apg_rs._numerics.neighbor_index import NeighborLists, check_radii


class NearestNeighbors(Neighbors):
    """Exact neighbour search in dense or sparse rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    algorithm : {"auto", "kd_tree", "cover_tree", "brute"}, default="auto"
        It never changes the result. "ball_tree" is taken for "cover_tree".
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
    metric_params : dict, optional
        `metric` may also be "precomputed", a callable, or any other name that
        `sklearn.metrics.pairwise_distances` takes, which gets these. Those are not fast.

    Attributes
    ----------
    algorithm_ : str
        The algorithm in use.
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int

    Examples
    --------
    >>> from apg_rs import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).kneighbors(return_distance=False)
    array([[1],
           [0],
           [1]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricChoice = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: object = None) -> Self:
        """Index a copy of the rows of `X`."""
        self._index(self._check_training_input(X))
        return self

    def radius_neighbors(
        self,
        X: Data | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """`(distances, indices)` of the rows at most `radius` away, an array for each row of `X`.

        They are always sorted. Without `X`, they are for the training rows, each without itself.
        """
        if sort_results and not return_distance:
            raise ValueError("return_distance must be True with sort_results, as in scikit-learn.")
        lists = self._within(X, radius)
        indices = lists.split(lists.indices)
        return (lists.split(lists.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Data | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """The same as a sparse matrix of ones or, with `mode="distance"`, of distances."""
        return self._graph(self._within(X, radius), mode)

    def _within(self, X: Data | None, radius: ArrayLike | None) -> NeighborLists:
        queries = self._queries(X)
        radii = check_radii(self.radius if radius is None else radius, queries.shape[0])
        lists = self._search.within(queries, radii, self._job)
        return lists.where(lists.indices != lists.queries) if X is None else lists
