"""What NCA and LMNN share: the map to start from, descending from it, and applying the result."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.extmath import row_norms
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from apg_rs._base.budget import OnProgress, progress_bar
from apg_rs._base.estimator import Estimator
from apg_rs._base.parameters import ARRAY, CALLABLE, COUNT, NON_NEGATIVE, NONE, one_of
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.types import Data, Floats, Indices, Seed
from apg_rs._metric_learning.options import Options

#: Maps the mapped rows to the loss, and to its gradient for those rows.
Loss = Callable[[Floats], tuple[float, Floats]]


class MetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer that learns `components_` from labelled rows."""

    callback: Callable[[Floats, int], object] | None
    init: str | ArrayLike
    max_iter: int
    n_components: int | None
    random_state: Seed
    tol: float
    warm_start: bool

    _fitted_attribute = "components_"
    _parameter_rules: ClassVar = {
        "callback": NONE.otherwise(CALLABLE),
        "init": one_of("auto", "identity", "pca", "lda", "random").otherwise(ARRAY),
        "max_iter": COUNT,
        "n_components": NONE.otherwise(COUNT),
        "tol": NON_NEGATIVE,
    }
    components_: Floats

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def fit(self, X: Data, y: ArrayLike) -> Self:
        """Learn the map from the rows of `X` and their labels `y`."""
        earlier = vars(self).get("components_")
        self._start_fit()
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        codes = np.unique(y, return_inverse=True)[1]
        order = np.argsort(codes, kind="stable")
        rows, codes = X[order], codes[order]
        unit = _standardise(rows)
        given = earlier if self.warm_start and earlier is not None else self.init
        with one_blas_thread, progress_bar(type(self).__name__, self.verbose) as on_progress:
            if isinstance(given, str):
                start = self._named_start(given, rows, codes)
            else:
                start = unit * self._given_start(given, rows.shape[1])
            optimiser = Optimiser(self, rows, unit, on_progress)
            self.components_ = self._learn(optimiser, start, codes, isinstance(given, str)) / unit
        self.n_iter_ = optimiser.iterations
        # As in scikit-learn: these maps are usually stopped early, which does them no harm.
        if self.verbose:
            name, limit = type(self).__name__, self.max_iter
            optimiser.status.warn(f"{name} did not converge in max_iter={limit} iterations.")
        return self

    def transform(self, X: Data) -> Floats:
        """The mapped rows."""
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False) @ self.components_.T)

    def _learn(
        self, optimiser: "Optimiser", start: Floats, codes: Indices, may_scale: bool
    ) -> Floats:
        """The map for the optimiser's rows, which are grouped by their `codes`."""
        raise NotImplementedError

    def _named_start(self, name: str, rows: Floats, codes: Indices) -> Floats:
        width, count = rows.shape[1], self.n_components or rows.shape[1]
        if count > width:
            raise ValueError(
                f"The preferred dimensionality of the projected space `n_components` ({count}) "
                f"cannot be greater than the given data dimensionality ({width})!"
            )
        if name == "auto" and count <= codes[-1] and _vary_within_classes(rows, codes):
            name = "lda"
        elif name == "auto":
            name = "pca" if count < min(rows.shape) and rows.any() else "identity"
        rng = check_random_state(self.random_state)
        if name == "lda":
            analysis = LinearDiscriminantAnalysis(n_components=min(count, codes[-1]))
            found = analysis.fit(rows, codes).scalings_.T[:count]
            # A row of zeros has no gradient, so directions that LDA lacks start small.
            return np.vstack([found, 1e-3 * rng.standard_normal((count - len(found), width))])
        if name == "pca":
            return np.asarray(PCA(count, random_state=rng).fit(rows).components_)
        return np.eye(count, width) if name == "identity" else rng.standard_normal((count, width))

    def _given_start(self, given: ArrayLike, width: int) -> Floats:
        start: Floats = check_array(given, dtype=np.float64, input_name="init")
        if start.shape[1] != width or len(start) > width:
            raise ValueError(
                f"The map to start from has shape {start.shape}, but X has {width} columns. "
                f"It needs {width} columns, and at most {width} rows."
            )
        if self.n_components not in (None, len(start)):
            raise ValueError(
                f"n_components is {self.n_components}, but the map to start from has "
                f"{len(start)} rows."
            )
        return start


def usual(rows: Floats) -> Floats:
    """The rows without outliers, any one of which would make all others seem to be one point."""
    squares = row_norms(rows - np.median(rows, axis=0), squared=True)
    if not squares.any():
        return rows
    is_usual = squares <= Options.OUTLIER_DISTANCE**2 * np.median(squares[squares > 0])
    return np.asarray(rows[is_usual])


def _standardise(rows: Floats) -> float:
    """Centre the rows in place, and divide them by the one unit that makes the mean variance 1."""
    largest = np.abs(rows).max() or 1.0
    rows /= largest
    rows -= rows[0].copy()
    kept = usual(rows)
    spread = np.sqrt(kept.var(axis=0).mean()) or 1.0
    rows -= kept.mean(axis=0)
    rows /= spread
    return float(largest * spread)


def _vary_within_classes(rows: Floats, codes: Indices) -> bool:
    return bool(((rows[1:] != rows[:-1]).any(axis=1) & (codes[1:] == codes[:-1])).any())


class Optimiser:
    """L-BFGS on the map, in one or more runs that share the estimator's `max_iter`."""

    def __init__(
        self, owner: MetricLearner, rows: Floats, unit: float, on_progress: OnProgress | None
    ) -> None:
        self.rows, self.iterations, self.status = rows, 0, Status.CONVERGED
        self._owner, self._unit, self._on_progress = owner, unit, on_progress

    def run(self, loss: Loss, start: Floats, most: int) -> Floats:
        """The map after at most `most` iterations."""

        def evaluate(flat: Floats) -> tuple[float, Floats]:
            value, gradient = loss(self.rows @ flat.reshape(start.shape).T)
            return value, (gradient.T @ self.rows).ravel()

        before = self.iterations
        options = {"maxiter": min(most, self._owner.max_iter - before)}
        found: Any = minimize(
            evaluate,
            start.ravel(),
            method="L-BFGS-B",
            jac=True,
            tol=self._owner.tol,
            callback=self._count,
            options=options,
        )
        self.iterations = max(self.iterations, before + 1)
        has_converged = found.success or self.iterations < self._owner.max_iter
        self.status = Status.CONVERGED if has_converged else Status.OUT_OF_STEPS
        return np.asarray(found.x.reshape(start.shape))

    def _count(self, flat: Floats) -> None:
        self.iterations += 1
        if self._owner.callback:
            self._owner.callback(flat / self._unit, self.iterations)
        if self._on_progress:
            self._on_progress(self.iterations / self._owner.max_iter)
