"""`AutoKernelClassifier` and `AutoKernelRegressor`."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._auto import attribution
from apg_rs._auto.cases import CASES, Case
from apg_rs._auto.ensemble import of_each_class
from apg_rs._auto.intervals import Intervals
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan, affordable_rows
from apg_rs._auto.preparation import EncodedRows, as_table, count_foot, prepare, single
from apg_rs._auto.routing import Expert, routes
from apg_rs._auto.search import search
from apg_rs._auto.trials import Trials
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.estimator import Estimator, State
from apg_rs._base.inputs import (
    check_sample_weight,
    check_targets,
    default_names,
    encode_labels,
    has_input_names,
    input_names,
    weigh_classes,
)
from apg_rs._base.parameters import InvalidParameterError, generator, number
from apg_rs._base.record import is_finite, require
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Labels, Seed, Singles
from apg_rs._numerics.sharpening import Sharpening
from apg_rs._tables.cells import counted
from apg_rs._tables.encode.encoder import TableEncoder
from apg_rs._tables.encode.frames import (
    column_names,
    count_rows,
    is_numeric_array,
    name_array_columns,
    read_columns,
    take_rows,
)
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.learning import Kinds, target_outputs
from apg_rs._tables.encode.roles import Roles
from apg_rs._tables.encode.targets import ValueTarget
from apg_rs._tables.encode.training import TrainingTable
from apg_rs._tables.encode.wild import totals_notice
from apg_rs._tables.notation import Notation

_COVERAGE = number("a number above 0 and below 1", lambda value: 0 < value < 1)


def _names_in(X: Any) -> tuple[list[str], bool]:
    """The columns, and whether they have names of their own."""
    names = list(X.raw) if isinstance(X, TrainingTable) else column_names(X)
    return default_names(X.shape[1]) if names is None else list(map(str, names)), names is not None


class Fit(NamedTuple):
    experts: list[Expert]
    status: Status


class AutoKernel(Estimator):
    split_by: str | None
    time: str | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    text: Sequence[str] | None
    missing: Sequence[str] | None
    random_state: Seed

    _encoder: TableEncoder
    #: The general one first.
    _experts: list[Expert]
    #: Some encoded training rows, against which answers are explained.
    _sample: Singles
    _sample_weights: Floats
    #: For a `TableModel` to score: the general case's answers, as its `Score.add` takes them.
    _held_out: dict[str, Any]
    _fitted_attribute = "_experts"
    _saved_parts: ClassVar = {
        "encoder": "_encoder",
        "experts": "_experts",
        "sample": "_sample",
        "sample_weights": "_sample_weights",
    }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @contextmanager
    def _fitting_to(self, y: ArrayLike | None) -> Iterator[TimeBudget]:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        self.__dict__.pop("_explainers", None)
        with self._fitting() as budget, one_blas_thread:
            yield budget

    def _check_state(self) -> None:
        super()._check_state()
        self._check_parameters()
        encoder, sample, weights = self._encoder, self._sample, self._sample_weights
        fits = isinstance(encoder, TableEncoder) and encoder.n_features_in_ == self.n_features_in_
        fits = fits and isinstance(self._experts, list) and len(self._experts) > 0
        require(
            fits and all(isinstance(each, Expert) for each in self._experts),
            "the estimator lacks a part",
        )
        is_valid = is_finite(sample, 2) and is_finite(weights, 1) and sample.dtype == np.float32
        fits = is_valid and sample.shape == (len(weights), encoder._columns.width)
        require(fits and len(sample) > 0, "the sample does not fit the encoder")
        for expert in self._experts:
            expert.check_shape(sample.shape[1], self._n_outputs)
        self._explainer()

    def _describe(self, summary: State) -> None:
        summary["blend"] = {tried["name"]: tried["weight"] for tried in self.report_["candidates"]}
        for name in filter(self.report_.__contains__, CASES):
            summary[name] = {
                key: value for key, value in self.report_[name].items() if key != "candidates"
            }

    def _search(self, X: Any, y: Any, classes: int, weights: Floats, budget: TimeBudget) -> Fit:
        """`y` has each row's value or, with `classes`, its class's number."""
        if (count := count_rows(X)) != len(y):
            raise ValueError(f"X has {count:,} rows, which is inconsistent with y's {len(y):,}.")
        weighted = np.flatnonzero(weights > Options.MIN_WEIGHT_SHARE * weights.max())
        if len(weighted) < Options.MIN_ROWS:
            raise ValueError(
                f"Got {counted(len(weighted), 'sample')} with weight, and need {Options.MIN_ROWS}."
            )
        rng, read = generator(self.random_state), partial(self._read, X, y, classes, weights)
        names, has_names = _names_in(X)
        strata = y if classes else np.zeros(len(y), np.intp)
        used = affordable_rows(
            read, self._task, len(names), weighted, strata, rng.spawn(1)[0], budget
        )
        table = read(used)
        table.inference.warn()
        columns, cases, lookup = prepare(table, self._task, rng)
        self._encoder = TableEncoder()._keep(columns, names, has_names=has_names)
        rows, codes = cases[0].validation.rows, cases[0].validation.codes
        surprises = (
            np.abs(np.asarray(rows.task.targets))
            if codes is None
            else 1 / np.bincount(codes)[codes]
        )
        self._sample, self._sample_weights = attribution.sample_of(
            rows.X, surprises, rng.spawn(1)[0]
        )
        self.n_features_in_ = len(names)
        if has_names:
            self.feature_names_in_ = self._encoder.feature_names_in_
        experts, reports = [], {}
        status = Status.OUT_OF_TIME if len(used) < len(weighted) else Status.CONVERGED
        for case, plan in zip(cases, SearchPlan.for_cases(len(cases), budget), strict=True):
            trials = Trials(case.validation, rng, plan, plan.search)
            ensemble, estimates = search(trials, case)
            ensemble.lookup = lookup
            if isinstance(X, TrainingTable) and not case.known:
                self._held_out = self._held_out_answers(case.validation, estimates)
            experts.append(self._calibrated(Expert(case.known, ensemble), case, trials, estimates))
            reports[case.name], status = (
                self._report(trials, estimates),
                Status.worst([status, trials.status]),
            )
        self.report_ = {"rows": len(rows), **table.structure.report(), **reports.pop(""), **reports}
        return Fit(experts, status)

    def _calibrated(self, expert: Expert, case: Case, trials: Trials, estimates: Floats) -> Expert:
        """With what tells how sure it is, from its `estimates` on the held-out rows."""
        raise NotImplementedError

    def _read(self, X: Any, y: Any, classes: int, weights: Floats, rows: Indices) -> TrainingTable:
        """Those `rows`, with their columns inferred and encoded. A `TableModel` has done that."""
        if isinstance(X, TrainingTable):
            return replace(
                X, inference=replace(X.inference, notices=[]), y=y, classes=classes
            ).take(rows)
        raw, nominal = read_columns(X if len(rows) == count_rows(X) else take_rows(X, rows))
        inference = ColumnInference(Notation(tuple(self.missing or ())), True, [], nominal)
        roles = Roles(
            None, Kinds.of(self.categorical, self.numeric, self.text), self.split_by, self.time
        )
        roles = roles.of_array(list(raw)) if is_numeric_array(X) else roles
        return TrainingTable.of(raw, roles, inference, y[rows], classes, weights[rows])

    def _report(self, trials: Trials, estimates: Floats) -> dict[str, Any]:
        validation = trials.validation
        candidates = [
            {"name": candidate.name, **self._scores(validation, candidate.estimates)}
            | {"weight": candidate.weight, "seconds": candidate.seconds}
            for candidate in trials.candidates
        ]
        scores = self._scores(validation, estimates)
        return {"held_out": len(validation.held), **scores, "candidates": candidates}

    def _keep(self, fit: Fit) -> None:
        self._experts = fit.experts
        fit.status.warn("The search ended early, at max_time. The model is the best so far.")

    def _by_expert(self, rows: Singles, answer: Callable[[Expert, Singles], Floats]) -> Floats:
        """The `answer` of each row's expert."""
        if len(self._experts) == 1:
            return answer(self._experts[0], rows)
        found = [(some, answer(expert, rows[some])) for expert, some in routes(self._experts, rows)]
        indices, answers = map(np.concatenate, zip(*found, strict=True))
        return np.asarray(answers[indices.argsort(kind="stable")])

    @property
    def _n_outputs(self) -> int:
        return 1

    def _task(self, y: Any) -> Task:
        """What the local ridges learn of some rows' `y`."""
        raise NotImplementedError

    def _scores(self, validation: Validation, estimates: Floats) -> dict[str, float]:
        raise NotImplementedError

    def _held_out_answers(self, validation: Validation, estimates: Floats) -> dict[str, Any]:
        raise NotImplementedError

    def _answer(self, rows: Singles) -> Floats:
        """What is explained of encoded rows: the value, or a column for each class."""
        raise NotImplementedError

    def _explained(self, rows: Singles) -> Indices:
        """For each row, the column of `_answer` that is explained."""
        return np.zeros(len(rows), np.intp)

    def _encode(self, X: Data) -> Singles:
        check_is_fitted(self)
        if isinstance(X, EncodedRows):
            return single(X.X)
        table = as_table(X)
        if isinstance(table, np.ndarray) or not has_input_names(self):
            table = name_array_columns(table, self)
        return single(self._encoder._columns.transform(table))

    def _explainer(self, groups: Indices | None = None) -> attribution.Explainer:
        """Of the columns of X, or of the `groups` that they are in. It keeps what it works out."""
        check_is_fitted(self)
        known = self.__dict__.setdefault("_explainers", {})
        key = None if groups is None else groups.tobytes()
        if key not in known:
            indices = {name: i for i, name in enumerate(input_names(self))}
            groups = np.arange(len(indices)) if groups is None else groups
            owners = groups[[indices[name] for name in self._encoder.source_columns_]]
            known[key] = attribution.Explainer(
                self._answer, self._sample, owners, int(groups.max()) + 1, self._sample_weights
            )
        explainer: attribution.Explainer = known[key]
        return explainer

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_explainers": {}, "_held_out": {}}

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X, its share of the change that all make in the answers."""
        return self._explainer().importances.copy()

    def explain(self, X: Data) -> Floats:
        """Each column's share in each row's answer: its Shapley value, estimated by sampling.

        A row's shares sum to its answer less `expected_value_`. The answer is the predicted value,
        or the probability of `classes_[1]` or, among more classes, that of the predicted one. It
        takes up to 32 predictions for each row and column.

        Returns
        -------
        ndarray of shape (n_rows, n_features_in_)
        """
        return self._explain(X, None)

    def _explain(self, X: Data, groups: Indices | None) -> Floats:
        rows = self._encode(X)
        return self._explainer(groups).explain(rows, self._explained(rows))

    @property
    def expected_value_(self) -> Any:
        """The mean answer on the rows that `explain` compares with: one, or one for each class."""
        means = self._answer(self._explainer().background).mean(axis=0)
        return means if len(means) > 2 else float(means[-1])


class AutoKernelClassifier(ClassifierMixin, AutoKernel):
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
        "known_groups" has them for later rows of known groups.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from apg_rs import AutoKernelClassifier
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = AutoKernelClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.95
    True
    """

    #: What makes probabilities of a blend of format 2, which is a plain sum.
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
        max_time: float | None = None,
        class_weight: dict[Any, float] | str | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a pandas, polars or Arrow table, a dict of columns or an array, and its labels."""
        with self._fitting_to(y) as budget:
            table, (classes, codes) = as_table(X), encode_labels(y)
            weights, count = check_sample_weight(sample_weight, len(codes)), len(classes)
            totals = np.bincount(codes, weights, count).astype(np.float64)
            self._factors = weigh_classes(self.class_weight, classes, np.bincount(codes), totals)
            self.classes_ = classes
            fit, self._sharpening = self._search(table, codes, count, weights, budget), None
        self._keep(fit)
        return self

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class."""
        return self._answer(self._encode(X))

    def decision_function(self, X: Data) -> Floats:
        """Each class's probability times its weight. Of two, the second's less the first's."""
        scores = self.predict_proba(X) * self._factors
        return scores if len(self.classes_) > 2 else scores[:, 1] - scores[:, 0]

    def predict(self, X: Data) -> Labels:
        """Each row's likeliest class, unless `class_weight` favours another."""
        codes = self._choose(self._encode(X))
        labels: Labels = self.classes_[codes]
        return labels

    def _check_state(self) -> None:
        super()._check_state()
        count, has_parts = len(self.classes_), isinstance(self._sharpening, Sharpening | None)
        fits = is_finite(self._factors, 1) and self.classes_.shape == self._factors.shape
        require(has_parts and fits and count > 1, "the probabilities do not fit the classes")

    @property
    def _n_outputs(self) -> int:
        return target_outputs(len(self.classes_))

    def _calibrated(self, expert: Expert, case: Case, trials: Trials, estimates: Floats) -> Expert:
        expert.ensemble.warp = trials.prior.warp if trials.prior else None
        return expert

    def _task(self, y: Any) -> Task:
        count = len(self.classes_)
        return Task(y, count) if count > 2 else Task(targets=y.astype(np.float64))

    def _answer(self, rows: Singles) -> Floats:
        def proba(expert: Expert, rows: Singles) -> Floats:
            estimates = expert.ensemble.estimate(rows, self._job)
            if self._sharpening:
                return self._sharpening.probabilities(estimates)
            return expert.ensemble.with_doubt(rows, of_each_class(estimates))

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
        is_right = _likeliest(estimates) == _likeliest(validation.truth)
        accuracy = float(np.average(is_right, weights=validation.weights))
        return {"accuracy": accuracy, "brier": validation.error(estimates)}


def _likeliest(estimates: Floats) -> Indices:
    is_binary = estimates.shape[1] == 1
    return (estimates[:, 0] > 0.5).astype(np.intp) if is_binary else estimates.argmax(axis=1)


class AutoKernelRegressor(RegressorMixin, AutoKernel):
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
        later rows of known groups.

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
        max_time: float | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: int = False,
    ) -> None:
        self._set_parameters(locals())

    def fit(self, X: Data, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to a pandas, polars or Arrow table, a dict of columns or an array, and its values."""
        with self._fitting_to(y) as budget:
            table, targets = as_table(X), check_targets(y)
            weights, notices = check_sample_weight(sample_weight, len(targets)), list[str]()
            if totals := count_foot(table, targets):
                weights = weights * (np.arange(len(weights)) < len(weights) - totals)
                notices.append(totals_notice(totals))
            self._target = target = ValueTarget.of("", targets, weights, notices)
            if notices:
                warnings.warn(" ".join(notices), stacklevel=2)
            weights = weights * ~np.isin(targets, target.wild)
            scaled = (np.where(weights > 0, targets, target.centre) - target.centre) / target.scale
            fit = self._search(table, scaled, 0, weights, budget)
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
            return self._answer(self._encode(X))[:, 0]
        estimates, deviations = self._with_errors(X, Intervals.deviation).T
        return self._target.decode(estimates), self._target.scale * deviations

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
        estimates, halves = self._with_errors(X, partial(Intervals.quantile, coverage=coverage)).T
        return self._target.decode(estimates[:, None] + np.outer(halves, [-1, 1]))

    def _with_errors(self, X: Data, factor: Callable[[Intervals], float]) -> Floats:
        """Two columns: the scaled answers, and the errors to expect of them times a `factor`."""

        def both(expert: Expert, rows: Singles) -> Floats:
            ensemble, intervals, job = expert.ensemble, expert.intervals, self._job
            assert intervals is not None
            estimates = self._target.bounded(ensemble.estimate(rows, job))
            errors = intervals.expected_errors(rows, ensemble.within_range(rows), estimates, job)
            return np.column_stack([estimates, factor(intervals) * errors])

        return self._by_expert(self._encode(X), both)

    def _check_state(self) -> None:
        require(isinstance(self._target, ValueTarget), "the estimator lacks its target")
        super()._check_state()
        require(all(each.intervals for each in self._experts), "the estimator lacks its intervals")

    def _calibrated(self, expert: Expert, case: Case, trials: Trials, estimates: Floats) -> Expert:
        return replace(
            expert, intervals=Intervals.fit(trials, self._target.bounded(estimates), case)
        )

    def _task(self, y: Any) -> Task:
        return Task(targets=y)

    def _held_out_answers(self, validation: Validation, estimates: Floats) -> dict[str, Any]:
        return {
            "truth": self._target.centre + self._target.scale * validation.truth[:, 0],
            "weights": validation.rows.weights[validation.held],
            "answers": self._target.decode(estimates[:, 0]),
        }

    def _answer(self, rows: Singles) -> Floats:
        estimates = self._by_expert(rows, lambda expert, X: expert.ensemble.estimate(X, self._job))
        return self._target.decode(estimates)

    def _scores(self, validation: Validation, estimates: Floats) -> dict[str, float]:
        error = validation.error(self._target.bounded(estimates), validation.nearest_to_new)
        return {"rmse": self._target.scale * math.sqrt(error)}
