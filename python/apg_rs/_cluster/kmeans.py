"""k-means: Lloyd's iteration (1982), from k-means++ (Arthur and Vassilvitskii, 2007)."""

import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.sparsefuncs import mean_variance_axis
from sklearn.utils.validation import check_is_fitted

from apg_rs import _core
from apg_rs._base.budget import progress_bar
from apg_rs._base.estimator import Estimator
from apg_rs._base.inputs import (
    check_rows,
    check_sample_weight,
    check_training_rows,
    dense,
    from_core,
    to_core,
)
from apg_rs._base.metric import Metric
from apg_rs._base.parameters import ARRAY, BOOLEAN, CALLABLE, COUNT, NON_NEGATIVE, one_of
from apg_rs._base.record import are_finite_rows, is_array, require
from apg_rs._base.types import CoreRows, Data, Floats, Indices, Rows, Seed
from apg_rs._cluster.options import Options


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """k-means clustering. The same `random_state` draws the same start as in scikit-learn.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, callable or array, default="k-means++"
        How to choose the first centres, or those centres. A callable takes (X, n_clusters,
        random_state).
    n_init : "auto" or int, default="auto"
        The best of this many starts is kept. "auto" is 10 for "random" and a callable, and else 1.
    max_iter : int, default=300
        The most iterations from each start.
    tol : float, default=1e-4
        Stop when the centres' squared shifts sum to this share of the columns' mean variance.
    verbose : bool, default=False
        Show a progress bar on standard error.
    random_state : int or RandomState, optional
        Draws the starts.
    copy_x, algorithm
        Accepted as in scikit-learn, and without effect: X is never changed, and Lloyd's iteration
        always skips the rows that cannot have moved.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of the rows' squared distances from their centres.
    n_iter_ : int

    Examples
    --------
    >>> from apg_rs import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0], [1], [2], [10], [11], [12]])
    >>> sorted(model.cluster_centers_.ravel().round(6).tolist()), round(model.inertia_, 6)
    ([1.0, 11.0], 4.0)
    """

    _fitted_attribute = "cluster_centers_"
    _parameter_rules: ClassVar = {
        "algorithm": one_of("lloyd", "elkan"),
        "copy_x": BOOLEAN,
        "init": one_of("k-means++", "random").otherwise(CALLABLE).otherwise(ARRAY),
        "max_iter": COUNT,
        "n_clusters": COUNT,
        "n_init": one_of("auto").otherwise(COUNT),
        "tol": NON_NEGATIVE,
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Callable[..., ArrayLike] | ArrayLike = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def fit(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of `X`."""
        self._start_fit()
        X, _ = check_training_rows(self, X, None)
        if X.shape[0] < self.n_clusters:
            raise ValueError(f"n_samples={X.shape[0]} should be >= n_clusters={self.n_clusters}.")
        rows, weights = to_core(X), check_sample_weight(sample_weight, X.shape[0])
        tolerance, state = self.tol * _mean_variance(X), check_random_state(self.random_state)
        best, runs = None, self._count_runs()
        with progress_bar(type(self).__name__, self.verbose) as on_progress:
            for run in range(runs):
                start = self._start(X, weights, state)
                found = _core.kmeans(self._job, rows, weights, start, self.max_iter, tolerance)
                # The same clusters in another order can differ by a rounding.
                if best is None or found[2] < best[2] * (1 - 1e-12):
                    best = found
                if on_progress:
                    on_progress((run + 1) / runs)
        assert best is not None
        centres, labels, self.inertia_, self.n_iter_ = best
        if not math.isfinite(self.inertia_):
            raise ValueError("The squared distances are not finite: X needs to be scaled.")
        self.labels_ = labels.astype(np.int32)
        self.cluster_centers_ = dense(from_core(centres)).astype(X.dtype)
        if (distinct := np.count_nonzero(np.bincount(labels))) < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({distinct}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def predict(self, X: Data) -> Indices:
        """Each row's nearest centre."""
        return self._assign(X, None)[0].astype(np.int32)

    def score(self, X: Data, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Minus the inertia of these rows."""
        return -self._assign(X, sample_weight)[1]

    def transform(self, X: Data) -> Floats:
        """The distance from each row to each centre."""
        check_is_fitted(self)
        rows, centres = check_rows(self, X, for_core=False), self.cluster_centers_
        table = _core.distances(self._job, to_core(rows), to_core(centres), Metric("euclidean"))
        return table.astype(np.result_type(rows.dtype, centres.dtype), copy=False)

    def _check_state(self) -> None:
        super()._check_state()
        require(is_array(self.labels_, 1, "i"), "the labels are not whole numbers")
        check_centres(self.cluster_centers_, self.n_features_in_)

    def _assign(self, X: Data, sample_weight: ArrayLike | None) -> tuple[Indices, float]:
        check_is_fitted(self)
        rows = check_rows(self, X, for_core=False)
        weights, centres = check_sample_weight(sample_weight, rows.shape[0]), self.cluster_centers_
        return _core.kmeans(self._job, to_core(rows), weights, to_core(centres), 0, 0.0)[1:3]

    def _count_runs(self) -> int:
        if isinstance(self.init, str) or callable(self.init):
            default = 1 if self.init == "k-means++" else 10
            return default if self.n_init == "auto" else int(self.n_init)
        if self.n_init not in ("auto", 1):
            warnings.warn(
                "Explicit initial center position passed: performing only one init in KMeans "
                f"instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=3,
            )
        return 1

    def _start(
        self, X: Rows, weights: Floats, state: np.random.RandomState
    ) -> CoreRows | tuple[int, int, Floats]:
        k = self.n_clusters
        if isinstance(self.init, str):
            if self.init == "k-means++":
                trials = 2 + int(math.log(k))
                return k, trials, state.random_sample(1 + (k - 1) * trials)
            size = min(k, int(np.count_nonzero(weights)))
            drawn = state.choice(len(weights), size, replace=False, p=weights / weights.sum())
            return to_core(X[np.resize(drawn, k)])
        given = self.init(X, k, random_state=state) if callable(self.init) else self.init
        centres = check_array(given, dtype=X.dtype, input_name="init")
        names = "clusters", "features of the data"
        for length, wanted, name in zip(centres.shape, (k, X.shape[1]), names, strict=True):
            if length != wanted:
                raise ValueError(
                    f"The shape of the initial centers {centres.shape} does not match the number "
                    f"of {name} {wanted}."
                )
        return to_core(centres)


def _mean_variance(X: Rows) -> float:
    if sp.issparse(X):
        return float(mean_variance_axis(X, axis=0)[1].mean())
    if X.size > Options.MAX_VARIANCE_VALUES:
        size = max(Options.MAX_VARIANCE_VALUES // X.shape[1], 64)
        X = X[np.random.default_rng(0).integers(len(X), size=size)]
    with np.errstate(over="ignore"):
        return float(X.var(axis=0, dtype=np.float64).mean())


def check_centres(centres: Any, width: int) -> None:
    fits = are_finite_rows(centres) and centres.shape[0] and centres.shape[1] == width
    require(fits, "the centres are not finite rows with the estimator's columns")
