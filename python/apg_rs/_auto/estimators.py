"""`AutoKernelClassifier` and `AutoKernelRegressor`."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from sklearn.base import ClassifierMixin, RegressorMixin

from apg_rs._auto.base import AutoKernel
from apg_rs._auto.ensemble import of_each_class
from apg_rs._auto.export import SmallExport
from apg_rs._auto.intervals import quantile
from apg_rs._auto.options import Options
from apg_rs._auto.preparation import count_total_rows
from apg_rs._auto.remote import Given
from apg_rs._auto.routing import Answerer, Expert
from apg_rs._auto.validation import Validation
from apg_rs._base.inputs import (
    check_sample_weight,
    check_targets,
    encode_labels,
    weigh_classes,
)
from apg_rs._base.parameters import InvalidParameterError, number
from apg_rs._base.record import is_finite, require
from apg_rs._base.slices import CHUNK_VALUES, row_slices
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Labels, Seed, Singles
from apg_rs._numerics.sharpening import Sharpening
from apg_rs._rows.lazy import LazyScore, lazily
from apg_rs._tables.encode.learning import target_outputs
from apg_rs._tables.encode.targets import ValueTarget
from apg_rs._tables.encode.wild import totals_notice

_COVERAGE = number("a number above 0 and below 1", lambda value: 0 < value < 1)


class AutoKernelClassifier(LazyScore, ClassifierMixin, AutoKernel):
    """A classifier of raw tables, with nothing to tune.

    It encodes the columns as `TableEncoder` does, and learns how much each one matters. It fits one
    Gaussian process to all rows, and a kernel ridge in each granule of rows under a few metrics. It
    blends them on held-out rows, which also calibrate its probabilities.

    Parameters
    ----------
    split_by : str or None, default="auto"
        The column of groups, such as patients. The model is scored on whole groups, and answers a
        new one from its other columns. A row of a known group gains from that group's rows. "auto"
        takes a repeated identifier, and None says that there is none.
    time : str or None, default="auto"
        The column of time: dates or numbers. The model is scored on the latest rows, and forecasts
        later ones. A row within the training dates gains from its neighbours in time. "auto" takes
        a column of event dates, and None says that there is none.
    categorical, numeric : list of str, optional
        Columns to use as that kind, whatever they look like.
    text : list of str, optional
        The columns of free text, and no others. By default they are found.
    missing : list of str, optional
        Further marks of a missing value, besides such as "", "NA" and "?".
    max_granules : int, optional
        Make a small model of at most this many centres, such as 256, which the full one teaches. It
        holds no training row, exports to ONNX, and takes every group for a new one.
    max_time : float, optional
        Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`. It
        then tries fewer models, or uses fewer rows.
    class_weight : dict or "balanced", optional
        `predict` gives the class with the largest probability times weight. The probabilities
        themselves stay frequencies.
    random_state : int or RandomState, optional
        Draws the held-out rows and the samples.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    feature_importances_ : ndarray of shape (n_features_in_,)
        By the columns of X, with the sum 1. They are worked out when they are asked for.
    expected_value_ : float or ndarray of shape (n_classes,)
        What the shares from `explain` are added to.
    report_ : dict
        The "rows" that were used, how many were "held_out", and the blend's "accuracy" and "brier"
        score on those. "candidates" has the same two for each model that was tried, with its
        "name", its "weight" in the blend and its "seconds". "split" says how the rows were held
        out, and "split_by" and "time" name the columns. With either, those figures are for new
        groups or later rows, and "known" has them for rows of known groups and dates. With both,
        "known_groups" has them for later rows of known groups. A small model has its "granules",
        and its "teacher" has the full model's score on the same held-out rows.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from apg_rs import AutoKernelClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = AutoKernelClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2])
    0.97
    """

    #: None, except from a model file of format 2. There it turns the blend into probabilities.
    _sharpening: Sharpening | None
    _saved_parts: ClassVar = AutoKernel._saved_parts | {
        "sharpening": "_sharpening",
        "factors": "_factors",
    }

    def __init__(
        self,
        *,
        split_by: str | None = "auto",
        time: str | None = "auto",
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        missing: Sequence[str] | None = None,
        max_granules: int | None = None,
        max_time: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a pandas, polars, Arrow or Dask table, a dict of columns or an array."""
        with self._fitting_to(X, y, sample_weight) as (given, budget):
            classes, codes = encode_labels(given.y)
            weights, count = check_sample_weight(given.weights, len(codes)), len(classes)
            totals = np.bincount(codes, weights, count).astype(np.float64)
            self._factors = weigh_classes(self.class_weight, classes, np.bincount(codes), totals)
            self.classes_, self._sharpening = classes, None
            fit = self._search(given._replace(y=codes, weights=weights), count, budget)
        self._keep(fit)
        return self

    @lazily
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class."""
        return self._answer(self._encode(X))

    @lazily
    def decision_function(self, X: Data) -> Floats:
        """Each class's probability times its weight. Of two, the second's less the first's."""
        scores = self.predict_proba(X) * self._factors
        return scores if len(self.classes_) > 2 else scores[:, 1] - scores[:, 0]

    @lazily
    def predict(self, X: Data) -> Labels:
        """Each row's likeliest class, unless `class_weight` favours another."""
        codes = self._choose(self._encode(X))
        labels: Labels = self.classes_[codes]
        return labels

    def _check_state(self) -> None:
        super()._check_state()
        count, has_parts = len(self.classes_), isinstance(self._sharpening, Sharpening | None)
        fits = is_finite(self._factors, 1) and self.classes_.shape == self._factors.shape
        fits &= all(expert.scores is None for expert in self._experts)
        require(has_parts and fits and count > 1, "the probabilities do not fit the classes")

    def _export(self) -> SmallExport:
        return super()._export()._replace(classes=self.classes_, factors=self._factors)

    @property
    def _n_outputs(self) -> int:
        return target_outputs(len(self.classes_))

    def _task(self, y: Any) -> Task:
        count = len(self.classes_)
        return Task(y, count) if count > 2 else Task(targets=y.astype(np.float64))

    def _answer(self, rows: Singles, along_paths: bool = False) -> Floats:
        def proba(expert: Answerer, rows: Singles) -> Floats:
            if self._sharpening:
                return self._sharpening.probabilities(expert.estimate(rows, self._job, along_paths))
            return expert.probabilities(rows, self._job, along_paths)

        return self._by_expert(rows, proba)

    def _held_out_answers(self, validation: Validation, estimates: Floats) -> dict[str, Any]:
        scores = (proba := of_each_class(estimates)) * self._factors
        return {
            "truth": _likeliest(validation.truth).astype(np.float64),
            "weights": validation.rows.weights[validation.held],
            "answers": scores.argmax(axis=1),
            "values": scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else None,
            "proba": proba,
        }

    def _choose(self, rows: Singles) -> Indices:
        return np.asarray((self._answer(rows) * self._factors).argmax(axis=1))

    def _explained(self, rows: Singles) -> Indices:
        return self._choose(rows) if len(self.classes_) > 2 else np.ones(len(rows), np.intp)

    def _scores(self, validation: Validation, estimates: Floats) -> dict[str, float]:
        answers = (of_each_class(estimates) * self._factors).argmax(axis=1)
        is_right = answers == _likeliest(validation.truth)
        accuracy = float(np.average(is_right, weights=validation.weights))
        return {"accuracy": accuracy, "brier": validation.error(estimates)}


def _likeliest(estimates: Floats) -> Indices:
    is_binary = estimates.shape[1] == 1
    return (estimates[:, 0] > 0.5).astype(np.intp) if is_binary else estimates.argmax(axis=1)


class AutoKernelRegressor(LazyScore, RegressorMixin, AutoKernel):
    """A regressor of raw tables, with nothing to tune.

    It encodes the columns as `TableEncoder` does, and learns how much each one matters. It fits one
    Gaussian process to all rows, and a kernel ridge in each granule of rows under a few metrics,
    perhaps to a skewed target's logarithm. It blends them on held-out rows, which also size its
    intervals.

    Parameters
    ----------
    split_by : str or None, default="auto"
        The column of groups, such as patients. The model is scored on whole groups, and answers a
        new one from its other columns. A row of a known group gains from that group's rows. "auto"
        takes a repeated identifier, and None says that there is none.
    time : str or None, default="auto"
        The column of time: dates or numbers. The model is scored on the latest rows, and forecasts
        later ones. A row within the training dates gains from its neighbours in time. "auto" takes
        a column of event dates, and None says that there is none.
    categorical, numeric : list of str, optional
        Columns to use as that kind, whatever they look like.
    text : list of str, optional
        The columns of free text, and no others. By default they are found.
    missing : list of str, optional
        Further marks of a missing value, besides such as "", "NA" and "?".
    max_granules : int, optional
        Make a small model of at most this many centres, such as 256, which the full one teaches. It
        holds no training row, exports to ONNX, and takes every group for a new one.
    max_time : float, optional
        Seconds after which `fit` returns the best model so far, with a `ConvergenceWarning`. It
        then tries fewer models, or uses fewer rows.
    random_state : int or RandomState, optional
        Draws the held-out rows and the samples.
    n_jobs : int, optional
        The number of threads. None and -1 mean all cores. It never changes the result.
    verbose : bool, default=False
        Show a progress bar on standard error.

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_features_in_,)
        By the columns of X, with the sum 1. They are worked out when they are asked for.
    expected_value_ : float
        What the shares from `explain` are added to.
    report_ : dict
        The "rows" that were used, how many were "held_out", and the blend's "rmse" on those:
        with a time, on the latest of the stretches that were held out.
        "candidates" has the same for each model that was tried, with its "name", its "weight" in
        the blend and its "seconds". "split" says how the rows were held out, and "split_by" and
        "time" name the columns. With either, those figures are for new groups or later rows, and
        "known" has them for rows of known groups and dates. With both, "known_groups" has them for
        later rows of known groups. A small model has its "granules",
        and its "teacher" has the full model's score on the same held-out rows.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from apg_rs import AutoKernelRegressor
    >>> X, y = make_friedman1(1000, noise=1, random_state=0)
    >>> model = AutoKernelRegressor(random_state=0).fit(X, y)
    >>> (model.feature_importances_ > 0.02).nonzero()[0].tolist()
    [0, 1, 2, 3, 4]
    >>> model.predict_interval(X[:3], coverage=0.8).shape
    (3, 2)
    """

    _saved_parts: ClassVar = AutoKernel._saved_parts | {"target": "_target"}

    def __init__(
        self,
        *,
        split_by: str | None = "auto",
        time: str | None = "auto",
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        missing: Sequence[str] | None = None,
        max_granules: int | None = None,
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a pandas, polars, Arrow or Dask table, a dict of columns or an array."""
        with self._fitting_to(X, y, sample_weight) as (given, budget):
            targets = check_targets(given.y)
            weights, notices = check_sample_weight(given.weights, len(targets)), list[str]()
            if totals := count_total_rows(given.X, targets):
                weights = weights * (np.arange(len(weights)) < len(weights) - totals)
                notices.append(totals_notice(totals))
            self._target = target = ValueTarget.of("", targets, weights, notices)
            if notices:
                warnings.warn(" ".join(notices), stacklevel=2)
            weights = weights * ~np.isin(targets, target.wild)
            scaled = (np.where(weights > 0, targets, target.centre) - target.centre) / target.scale
            rest = given.rest and given.rest.with_target(target)
            fit = self._search(Given(given.X, scaled, weights, rest), 0, budget)
        self._keep(fit)
        return self

    @overload
    def predict(self, X: Data, return_std: Literal[False] = False) -> Floats: ...

    @overload
    def predict(self, X: Data, return_std: Literal[True]) -> tuple[Floats, Floats]: ...

    def predict(self, X: Data, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Each row's value and, with `return_std`, the standard deviation of its target about that.

        It includes the noise, and is scaled to the errors on the held-out rows. It grows away from
        the training rows as the Gaussian process's does, unless `max_time` has left that out.
        """
        if not return_std:
            return self._values(X)
        both = self._with_deviations(X)
        return both[:, 0], both[:, 1]

    @lazily
    def _values(self, X: Data) -> Floats:
        return self._answer(self._encode(X))[:, 0]

    @lazily
    def _with_deviations(self, X: Data) -> Floats:
        estimates, deviations = self._with_errors(
            X, lambda expert, errors: expert.deviation.of(errors), 1.0
        ).T
        return np.column_stack([self._target.decode(estimates), self._target.scale * deviations])

    @lazily
    def predict_interval(self, X: Data, coverage: float = 0.9) -> Floats:
        """Conformal intervals about the predictions, wider where rows are noisy or unfamiliar.

        About the share `coverage` of rows like the held-out ones have their value inside.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            Each row's lower end and upper end.
        """
        if not _COVERAGE.accepts(coverage):
            raise InvalidParameterError(
                f"coverage must be {_COVERAGE.description}. Got {coverage!r} instead."
            )
        estimates, halves = self._with_errors(
            X,
            lambda expert, errors: errors * _half_width(coverage, np.asarray(expert.scores)),
            ndtri(0.5 + coverage / 2),
        ).T
        return self._target.decode(estimates[:, None] + np.outer(halves, [-1, 1]))

    def _with_errors(
        self, X: Data, spread: Callable[[Answerer, Floats], Floats], deviations: float
    ) -> Floats:
        """Two columns: the scaled answers, and the `spread` for their expected errors.

        That is worth this many standard `deviations`, by which the doubt from gaps joins it.
        """

        def both(expert: Answerer, rows: Singles) -> Floats:
            estimates, errors = expert.estimate_with_errors(rows, self._bounded, self._job)
            return np.column_stack([estimates, spread(expert, errors)])

        rows = self._encode_with_gaps(X)
        found = self._by_expert(self._filled(rows), both)
        # A small model's graph could not do the same.
        is_full = isinstance(self._experts[0], Expert)
        if is_full and len(some := np.flatnonzero(np.isnan(rows).any(axis=1))):
            doubt = self._doubt_from_gaps(rows[some], found[some, :1])
            found[some, 1] = np.hypot(found[some, 1], deviations * doubt)
        return found

    def _doubt_from_gaps(self, rows: Singles, estimates: Floats) -> Floats:
        """How far the scaled answers move as the gaps take other rows' values.

        No held-out row had such gaps, so none can tell. This is multiple imputation (Rubin 1987).
        """
        count, squares = Options.IMPUTATIONS, np.empty(len(rows))
        donors, weights = self._sample[:count], self._sample_weights[:count]
        for some in row_slices(len(rows), CHUNK_VALUES // donors.size):
            imputed = np.where(np.isnan(rows[some, None]), donors, rows[some, None])
            others = self._by_expert(
                imputed.reshape(-1, rows.shape[1]), lambda expert, X: expert.estimate(X, self._job)
            )
            moves = self._bounded(others).reshape(-1, len(donors)) - estimates[some]
            squares[some] = np.average(moves**2, axis=1, weights=weights)
        return np.sqrt(squares)

    def _check_state(self) -> None:
        require(isinstance(self._target, ValueTarget), "the estimator lacks its target")
        super()._check_state()
        require(
            all(expert.scores is not None for expert in self._experts),
            "the estimator lacks its intervals",
        )

    def _export(self) -> SmallExport:
        return super()._export()._replace(target=self._target)

    def _bounded(self, estimates: Floats) -> Floats:
        return np.asarray(self._target.bounded(estimates))

    def _task(self, y: Any) -> Task:
        return Task(targets=y)

    def _held_out_answers(self, validation: Validation, estimates: Floats) -> dict[str, Any]:
        return {
            "truth": self._target.centre + self._target.scale * validation.truth[:, 0],
            "weights": validation.rows.weights[validation.held],
            "answers": self._target.decode(estimates[:, 0]),
        }

    def _answer(self, rows: Singles, along_paths: bool = False) -> Floats:
        estimates = self._by_expert(
            rows, lambda expert, X: expert.estimate(X, self._job, along_paths)
        )
        return self._target.decode(estimates)

    def _scores(self, validation: Validation, estimates: Floats) -> dict[str, float]:
        error = validation.error(self._target.bounded(estimates), validation.nearest_to_new)
        return {"rmse": self._target.scale * math.sqrt(error)}


def _half_width(coverage: float, scores: Floats) -> float:
    if (width := quantile(scores, coverage)) == math.inf:
        raise ValueError(
            f"{len(scores):,} held-out rows are too few for a coverage of {coverage}. The "
            f"most is {math.floor(1e4 * len(scores) / (len(scores) + 1)) / 1e4}."
        )
    return width
