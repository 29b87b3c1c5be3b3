"""`KNeighborsClassifier` and `KNeighborsRegressor`."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.neighbors._classification import KNeighborsClassifier as SklearnClassifier
from sklearn.utils import Tags, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from apg_rs._base.estimator import State
from apg_rs._base.record import require
from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.types import Data, Floats, Indices, Labels
from apg_rs._neighbors.base import Neighbors
from apg_rs._neighbors.distance_table import MetricChoice


class _Learner(MultiOutputMixin, Neighbors):
    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Floats], ArrayLike] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricChoice = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._set_parameters(locals())

    def _check_rows_and_targets(self, X: Data, y: ArrayLike) -> Any:
        X, targets = self._check_training_input(X, y, multi_output=True)
        return X, targets.toarray() if sp.issparse(targets) else targets

    def _weighted(self, X: Data | None, k: int) -> tuple[Floats, Indices]:
        """The weights and the indices of each row's `k` nearest."""
        distances, indices = self._nearest(X, k)
        if callable(self.weights):
            weights = np.asarray(self.weights(distances), dtype=np.float64)
        elif self.weights == "distance":
            # Relative to the nearest, so that nothing overflows. Equal rows outvote all others.
            nearest = distances[:, :1]
            weights = np.divide(
                nearest, distances, out=np.ones_like(distances), where=distances != nearest
            )
        else:
            weights = 1 / np.arange(1, k + 1) if self.weights == "rank" else np.ones(k)
        weights = np.broadcast_to(weights, indices.shape)
        if not weights.any(axis=1).all():
            raise ValueError(
                "All neighbors of some sample is getting zero weights. "
                "Give at least one neighbour of each row a weight."
            )
        return weights, indices


class KNeighborsClassifier(ClassifierMixin, _Learner):
    """Classification by the vote of the k nearest rows. A tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance", "rank"} or callable, default="uniform"
        The i-th nearest, at distance d, counts 1, 1 / d or 1 / i. A callable maps the array of
        distances to one of weights.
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
    classes_ : ndarray, or a list with one for each output
    outputs_2d_ : bool
        Whether there are several outputs.
    algorithm_ : str
        The algorithm in use.
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from apg_rs import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KNeighborsClassifier(weights="rank").fit(X, y)
    >>> model.predict(X[[0, 70, 149]])
    array([0, 1, 2])
    >>> model.leave_one_out_scores(3).round(2)
    array([0.96, 0.96, 0.96])
    """

    _saved_parts: ClassVar = {"rows": "_search.rows", "codes": "_codes"}

    @classmethod
    def _restore(cls, parameters: State, attributes: State, parts: State) -> Self:
        codes, classes, is_2d = parts["codes"], attributes["classes_"], attributes["outputs_2d_"]
        counts = [len(set(output.tolist())) for output in codes]
        fits = counts == list(map(len, classes if is_2d else [classes]))
        require(fits, "the rows' classes do not fit the labels")
        parts["targets"] = codes.T if is_2d else codes[0]
        return super()._restore(parameters, attributes, parts)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Keep a copy of the rows of `X`, and their labels: one, or a column for each output."""
        X, labels = self._check_rows_and_targets(X, y)
        self.outputs_2d_ = labels.ndim == 2 and labels.shape[1] > 1
        labels = labels if self.outputs_2d_ else column_or_1d(labels, warn=True)
        check_classification_targets(labels)
        columns = labels.reshape(len(labels), -1).T
        classes, codes = zip(
            *(np.unique(column, return_inverse=True) for column in columns), strict=True
        )
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._codes = np.array(codes)
        self._index(X)
        return self

    def predict(self, X: Data | None) -> Labels:
        """Each row's class. For None, each training row's, without its own vote."""
        weights, indices = self._weighted(X, self.n_neighbors)
        columns = []
        for classes, codes in self._outputs():
            parts = row_slices(len(indices), CHUNK_VALUES // len(classes))
            votes = (_votes(weights[part], codes[indices[part]], len(classes)) for part in parts)
            columns.append(classes[np.concatenate([vote.argmax(axis=1) for vote in votes])])
        return np.column_stack(columns) if self.outputs_2d_ else columns[0]

    def predict_proba(self, X: Data | None) -> Floats | list[Floats]:
        """Each class's share of the vote. With several outputs, a list with an array for each."""
        weights, indices = self._weighted(X, self.n_neighbors)
        votes = [
            _votes(weights, codes[indices], len(classes)) for classes, codes in self._outputs()
        ]
        shares = [vote / vote.sum(axis=1, keepdims=True) for vote in votes]
        return shares if self.outputs_2d_ else shares[0]

    def leave_one_out_scores(self, max_neighbors: int) -> Floats:
        """The leave-one-out accuracy for each k from 1 to `max_neighbors`, from one search.

        A callable `weights` is called once, with all those neighbours' distances.
        """
        weights, indices = self._weighted(None, max_neighbors)
        is_right = np.ones(indices.shape, bool)
        for classes, codes in self._outputs():
            for part in row_slices(len(indices), CHUNK_VALUES // len(classes)):
                true_codes = codes[part]
                votes, rows = np.zeros((len(true_codes), len(classes))), np.arange(len(true_codes))
                for k in range(max_neighbors):
                    votes[rows, codes[indices[part, k]]] += weights[part, k]
                    is_right[part, k] &= votes.argmax(axis=1) == true_codes
        return np.asarray(is_right.mean(axis=0))

    def _outputs(self) -> Iterator[tuple[Labels, Indices]]:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        return zip(classes, self._codes, strict=True)

    @property
    def _y(self) -> Indices:
        """As in scikit-learn, for the packages that read it."""
        return self._codes.T if self.outputs_2d_ else self._codes[0]


def _votes(weights: Floats, codes: Indices, classes: int) -> Floats:
    """For each row, the weight of its neighbours in each class."""
    cells = codes + classes * np.arange(len(codes))[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), len(codes) * classes)
    return np.asarray(votes, dtype=np.float64).reshape(-1, classes)


# imbalanced-learn asks for an instance of that class, and uses only its public methods.
SklearnClassifier.register(KNeighborsClassifier)


class KNeighborsRegressor(RegressorMixin, _Learner):
    """Regression by the weighted mean of the k nearest rows' targets.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance", "rank"} or callable, default="uniform"
        The i-th nearest, at distance d, counts 1, 1 / d or 1 / i. A callable maps the array of
        distances to one of weights.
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
    >>> from apg_rs import KNeighborsRegressor
    >>> KNeighborsRegressor(2, weights="rank").fit([[0], [1], [5]], [3, 6, 50]).predict([[0.2]])
    array([4.])
    """

    _saved_parts: ClassVar = {"rows": "_search.rows", "targets": "_targets"}

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Keep a copy of the rows of `X`, and their targets: one, or a column for each output."""
        X, targets = self._check_rows_and_targets(X, y)
        self._targets: Floats = check_array(
            targets, ensure_2d=False, dtype=np.float64, copy=True, input_name="y"
        )
        self._index(X)
        return self

    def predict(self, X: Data | None) -> Floats:
        """Each row's value. For None, each training row's, without its own target."""
        weights, indices = self._weighted(X, self.n_neighbors)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), len(self._targets)
        sums = sp.csr_array((weights.ravel(), indices.ravel(), starts), shape) @ self._targets
        return np.asarray((sums.T / weights.sum(axis=1)).T)

    def leave_one_out_scores(self, max_neighbors: int) -> Floats:
        """The leave-one-out R² for each k from 1 to `max_neighbors`, from one search.

        A callable `weights` is called once, with all those neighbours' distances.
        """
        weights, indices = self._weighted(None, max_neighbors)
        targets = self._targets.reshape(len(indices), -1)
        sums, totals, scores = np.zeros(targets.shape), weights.cumsum(axis=1), []
        for k in range(max_neighbors):
            sums += weights[:, k, None] * targets[indices[:, k]]
            scores.append(r2_score(targets, sums / totals[:, k, None]))
        return np.array(scores)

    @property
    def _y(self) -> Floats:
        """As in scikit-learn, for the packages that read it."""
        return self._targets
