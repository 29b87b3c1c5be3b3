"""What the neighbour estimators share: fitting an index, and asking it for the k nearest."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
import sklearn.neighbors
from sklearn import get_config
from sklearn.metrics import DistanceMetric
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from apg_rs._base.estimator import Estimator, State
from apg_rs._base.inputs import canonical, check_rows
from apg_rs._base.metric import NAMES, Metric
from apg_rs._base.parameters import ABOVE_ZERO, CALLABLE, COUNT, DICT, NONE, Rule, one_of
from apg_rs._base.types import Data, Floats, Indices, Rows
from apg_rs._neighbors.distance_table import METRIC, DistanceTable, MetricChoice, changes_metric
from apg_rs._neighbors.trees import SearchTree
from apg_rs._numerics.neighbor_index import NeighborIndex, NeighborLists, check_count


class Neighbors(Estimator):
    """An estimator whose fitted state is its training rows, indexed."""

    algorithm: str
    metric: MetricChoice
    metric_params: dict[str, Any] | None
    n_neighbors: int
    p: float | None

    _search: NeighborIndex | DistanceTable
    _fitted_attribute = "_search"
    _saved_parts: ClassVar = {"rows": "_search.rows"}
    _parameter_rules: ClassVar = {
        "algorithm": one_of("auto", "kd_tree", "cover_tree", "ball_tree", "brute"),
        "leaf_size": COUNT,
        "metric": METRIC,
        "metric_params": NONE.otherwise(DICT),
        "n_neighbors": NONE.otherwise(COUNT),
        "p": NONE.otherwise(ABOVE_ZERO),
        "radius": NONE.otherwise(ABOVE_ZERO).otherwise(Rule("0", lambda value: value == 0)),
        "weights": NONE.otherwise(one_of("uniform", "distance", "rank")).otherwise(CALLABLE),
    }

    @property
    def _fit_X(self) -> Rows:
        """scikit-learn's name for the training rows, which other packages read."""
        return self._search.rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    @classmethod
    def _restore(cls, parameters: State, attributes: State, parts: State) -> Self:
        """Fitting to the stored rows builds the index again, and checks all that it is given."""
        estimator: Self = cls(**parameters).fit(parts["rows"], parts.get("targets"))
        for name in attributes.keys() & {"classes_", "feature_names_in_"}:
            setattr(estimator, name, attributes[name])
        estimator._check_state()
        return estimator

    def _check_training_input(self, X: Data, y: Any = "no_validation", **options: Any) -> Any:
        if isinstance(X, Neighbors):
            X = X._queries(None)
        elif isinstance(X, SearchTree | sklearn.neighbors.KDTree | sklearn.neighbors.BallTree):
            X = np.asarray(X.data)
        self._start_fit()
        self._check_table_format(X)
        return validate_data(self, X, y, order="C", **self._input_options(), **options)

    def _check_table_format(self, X: Data) -> None:
        if self.metric == "precomputed" and sp.issparse(X) and X.format in ("bsr", "dia", "dok"):
            raise TypeError(
                f"The {X.format} format is not supported due to its handling of explicit zeros, "
                "which are distances here. Use csr."
            )

    def _input_options(self) -> dict[str, Any]:
        finite = "allow-nan" if self.metric == "nan_euclidean" else True
        return {"accept_sparse": "csr", "ensure_all_finite": finite}

    def _index(self, X: Rows) -> None:
        """Index a copy of checked rows."""
        rows, parameters = canonical(X.copy()), dict(self.metric_params or {})
        if "p" in parameters and self.p is not None:
            warnings.warn("The p in metric_params overrides p.", SyntaxWarning, stacklevel=3)
        p = parameters.get("p", self.p)
        if self.metric in ("minkowski", "p"):
            if not ABOVE_ZERO.accepts(p):
                raise ValueError(f"p must be {ABOVE_ZERO.description}. Got {p!r} instead.")
            parameters["p"] = p
        metric = Metric.named(self.metric, p or 2.0)
        if metric and not changes_metric(parameters):
            search: NeighborIndex | DistanceTable = self._native(rows, metric)
            self.effective_metric_: MetricChoice = metric.name
            parameters = {"p": p} if metric.name == "minkowski" else {}
        else:
            search = self._tabled(rows, parameters)
            self.effective_metric_ = self.metric
        self.effective_metric_params_, self.algorithm_ = parameters, search.algorithm
        self.n_samples_fit_, self._search = rows.shape[0], search

    def _native(self, rows: Rows, metric: Metric) -> NeighborIndex:
        algorithm = "cover_tree" if self.algorithm == "ball_tree" else self.algorithm
        if metric.name == "minkowski" and metric.p < 1 and algorithm not in ("auto", "brute"):
            raise ValueError(
                f'algorithm="{self.algorithm}" does not support 0 < p < 1 for the Minkowski '
                'metric. To resolve this problem either set p >= 1 or algorithm="brute".'
            )
        if sp.issparse(rows) and algorithm not in ("auto", "brute"):
            warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=4)
            algorithm = "brute"
        return NeighborIndex.build(rows, metric, algorithm, self._job)

    def _tabled(self, rows: Rows, parameters: dict[str, Any]) -> DistanceTable:
        # scikit-learn's ball tree takes such metrics, so that name must keep working.
        is_object = isinstance(self.metric, DistanceMetric)
        if self.algorithm == "kd_tree" and not is_object:
            raise ValueError(
                f"Metric {self.metric!r} not valid for algorithm={self.algorithm!r}. Use "
                f"algorithm='auto' or 'brute', or one of {', '.join(NAMES)} without metric_params."
            )
        if self.metric == "braycurtis" and not sp.issparse(rows):
            # scikit-learn's neighbours divide by Σ|x| + |y|, and `pairwise_distances` by Σ|x + y|.
            return DistanceTable.build(rows, DistanceMetric.get_metric(self.metric), parameters)
        return DistanceTable.build(rows, self.metric, parameters)

    def _queries(self, X: Data | None) -> Rows:
        """Checked rows, or for None the training rows."""
        check_is_fitted(self)
        if X is None:
            return self._search.rows
        self._check_table_format(X)
        return check_rows(self, X, for_core=False, dtype="numeric", **self._input_options())

    def _nearest(self, X: Data | None, k: int) -> tuple[Floats, Indices]:
        queries, k, size = self._queries(X), check_count(k, "n_neighbors"), self.n_samples_fit_
        if k + (X is None) > size:
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {size}, n_samples = {queries.shape[0]}. "
                f"Use an n_neighbors of at most {size - (X is None)}."
            )
        distances, indices = self._search.nearest(queries, k + (X is None), self._job)
        if X is not None:
            return distances, indices
        others = indices != np.arange(size)[:, None]
        # Among more than k equal rows, a row need not find itself.
        others[others.all(axis=1), -1] = False
        return distances[others].reshape(size, k), indices[others].reshape(size, k)

    def kneighbors(
        self, X: Data | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """`(distances, indices)` of each row's nearest, ordered by distance and then by index.

        Without `X`, these are for the training rows, each without itself.
        """
        found = self._nearest(X, self.n_neighbors if n_neighbors is None else n_neighbors)
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Data | None = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """The same as a sparse matrix of ones or, with `mode="distance"`, of distances."""
        distances, indices = self.kneighbors(X, n_neighbors)
        counts = np.full(len(indices), indices.shape[1])
        return self._graph(NeighborLists(distances.ravel(), indices.ravel(), counts), mode)

    def _graph(self, lists: NeighborLists, mode: str) -> Any:
        if mode not in ("connectivity", "distance"):
            raise ValueError(
                'Unsupported mode, must be one of "connectivity", or "distance" but got '
                f'"{mode}" instead.'
            )
        values = lists.distances if mode == "distance" else np.ones(len(lists.indices))
        kind = sp.csr_array if get_config().get("sparse_interface") == "sparray" else sp.csr_matrix
        starts = np.concatenate([[0], np.cumsum(lists.counts)])
        return kind((values, lists.indices, starts), shape=(len(lists.counts), self.n_samples_fit_))
