"""`TableModel`."""

import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from apg_rs._auto.base import AutoKernel
from apg_rs._auto.estimators import AutoKernelClassifier, AutoKernelRegressor
from apg_rs._base.estimator import Estimator, State, export_of
from apg_rs._base.inputs import canonical, check_sample_weight, has_input_names, input_names
from apg_rs._base.parameters import BOOLEAN, NONE, WORDS, generator, number
from apg_rs._base.pipelines import adjusted, best_of, last_step
from apg_rs._base.record import require
from apg_rs._base.types import Data, Floats, Indices, Labels, Rows, Seed
from apg_rs._exact.one_class import OneClassSVM
from apg_rs._table_model import fitting
from apg_rs._table_model.dataset import CLUSTERS, OUTLIERS, Dataset, Labelled
from apg_rs._table_model.fitting import FittedTable
from apg_rs._table_model.scores import Score, class_outputs, score_for
from apg_rs._table_model.unsupervised import fit_unsupervised
from apg_rs._tables.cells import counted, locate, quoted, target_cells
from apg_rs._tables.encode.columns import CategoryColumn, NumberColumn, TextColumn
from apg_rs._tables.encode.frames import (
    column_names,
    count_rows,
    get_columns,
    is_numeric_array,
    name_array_columns,
    read_columns,
)
from apg_rs._tables.encode.inference import ColumnInference
from apg_rs._tables.encode.layouts import Layout, NamedColumns, NumberedColumns
from apg_rs._tables.encode.learning import Encoding, Kinds
from apg_rs._tables.encode.roles import Roles
from apg_rs._tables.encode.targets import ClassTarget, Target, ValueTarget, infer_target
from apg_rs._tables.encode.wild import without_totals
from apg_rs._tables.notation import Notation
from apg_rs._tuning.estimator import KernelSearchCV

MAX_HOLDOUT = 0.9
#: The parameters that an auto model has too, with their defaults.
_SHARED = {
    "split_by": "auto",
    "time": "auto",
    "categorical": None,
    "numeric": None,
    "text": None,
    "missing": None,
}


class Evaluation(NamedTuple):
    """What a fit has seen beyond its report, for the figures."""

    score: Score | None = None
    search: KernelSearchCV | None = None
    #: The model that was scored, and the rows that it was fitted without.
    trial: tuple[FittedTable, Dataset] | None = None


def _estimator_has(method: str) -> Callable[["TableModel"], bool]:
    return lambda model: hasattr(model._fitted_or_given, method)


class TableModel(Estimator):
    """Any estimator as a model of raw tables, with a held-out score beside a baseline.

    `fit` infers and encodes the columns, scores the estimator on rows that it has not seen, and
    then fits it to all. Whatever is learned from the target is learned inside that split. This is
    what `apg fit` makes, and what `load` returns for it.

    Its methods take a pandas, polars or Arrow table, a dict of columns, one record as a dict, or a
    list of those, and match the columns by name.

    Parameters
    ----------
    estimator : estimator, optional
        A classifier, a regressor, an outlier detector or a clusterer. A `KernelSearchCV` gets its
        folds from the table's split. The default is the auto model that suits the target.
    features : list of str, optional
        The columns to learn from. The default is all but the target.
    split_by : str or None, default="auto"
        The column of groups, such as patients. Whole groups are held out, for the score, the
        tuning and the probabilities. An auto model answers known groups better by it. For any other
        it is no feature, unless `categorical` or `numeric` lists it. "auto" takes a repeated
        identifier, and None says that there is none.
    time : str or None, default="auto"
        The column of time: dates or numbers. The latest rows are held out. "auto" takes a column
        of event dates, and None says that there is none.
    categorical, numeric : list of str, optional
        Columns to use as that kind, whatever they look like.
    text : list of str, optional
        The columns of free text, and no others. By default they are found.
    missing : list of str, optional
        Further marks of a missing value, besides such as "", "NA" and "?".
    scale : bool, default=True
        False leaves numbers, and a target of numbers, as they are. An auto model always scales.
    holdout : float, default=0.2
        The share of the rows to score on, from 0 to 0.9. Up to 0.25, an auto model of 1,000 or
        more independent rows is fitted only once, and is scored on those that it holds out itself.
    contamination : float, optional
        For a `OneClassSVM`, the share of the training rows to call outliers, in place of its `nu`.
        It is then fitted to at most 30,000 of them, and its edge is placed by all.
    random_state : int or RandomState, default=0
        Draws the held-out rows and the folds.

    Attributes
    ----------
    estimator_ : estimator
        Fitted to all rows, with classes as their numbers. An auto model takes the table itself,
        and any other the encoded rows.
    classes_ : ndarray
        For classification, the labels, in the target's own type.
    feature_names_in_ : ndarray of str
        The columns that it uses. `explain` and `feature_importances_` are by these.
    report_ : dict
        The "rows", the "held_out" scores beside those of always answering the same, and any
        "tuning". "split" says how the rows were held out, and "split_by" and "time" name the
        columns. Of "clusters", it has the ten largest, each with its "exemplar" and its "traits".

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from apg_rs import SVC, TableModel
    >>> model = TableModel(SVC()).fit(load_wine(as_frame=True).frame, "target")
    >>> score = model.report_["held_out"]
    >>> score["accuracy"], score["baseline_accuracy"]
    (1.0, 0.4)
    """

    _columns: Layout
    _target: Target
    #: On the held-out rows, for `plot.report`. No file or pickle has it.
    _score: Score | None = None
    _fitted_attribute = "estimator_"
    _saved_parts: ClassVar = {"target": "_target", "columns": "_columns"}
    _parameter_rules: ClassVar = {
        "features": WORDS,
        "scale": BOOLEAN,
        "holdout": number(f"a share from 0 to {MAX_HOLDOUT}", lambda x: 0 <= x <= MAX_HOLDOUT),
        "contamination": NONE.otherwise(number("a share above 0 and below 1", lambda x: 0 < x < 1)),
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        features: Sequence[str] | None = None,
        split_by: str | None = "auto",
        time: str | None = "auto",
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        text: Sequence[str] | None = None,
        missing: Sequence[str] | None = None,
        scale: bool = True,
        holdout: float = 0.2,
        contamination: float | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._set_parameters(locals())

    @classmethod
    def _around(cls, estimator: Any, first_index: int | None = None) -> Self:
        """An estimator as it was fitted in Python or, given its `first_index`, by LIBSVM."""
        if not hasattr(estimator, "predict"):
            raise ValueError(f"A {type(estimator).__name__} makes no predictions.")
        pipeline = best_of(estimator)
        marks = ("transformers_", "categories_", "source_columns_")
        if isinstance(pipeline, Pipeline) and any(
            hasattr(pipeline[0], attribute) for attribute in marks
        ):
            raise ValueError(
                "A pipeline that encodes its own columns can predict only in Python. "
                "For the command line, make the model with apg fit."
            )
        columns: Layout
        if not has_input_names(estimator):
            columns = NumberedColumns(first_index, estimator.n_features_in_)
        elif isinstance(estimator, AutoKernel):
            columns = estimator._encoder._columns
        else:
            columns = NamedColumns.unchanged(estimator.feature_names_in_.tolist())
        classes = classes_of(estimator)
        labels = list(map(str, classes.tolist()))
        target = ClassTarget("", labels, classes.dtype.kind in "iuf") if labels else ValueTarget("")
        report = {"imported": first_index is not None}
        return cls(estimator)._keep(FittedTable(columns, estimator), target, report)

    @property
    def _fitted_or_given(self) -> Any:
        return vars(self).get("estimator_", self.estimator)

    def __sklearn_tags__(self) -> Tags:
        estimator = self._fitted_or_given
        tags = super().__sklearn_tags__() if estimator is None else deepcopy(get_tags(estimator))
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.sparse = estimator is None or tags.input_tags.sparse
        # A pipeline does not say that its last step needs a target.
        is_supervised = tags.estimator_type in ("classifier", "regressor")
        tags.target_tags.required |= estimator is None or is_supervised
        tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags

    def fit(self, X: Data, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Score the estimator on held-out rows, and fit it to all.

        `y` is the target, or the name of its column. Rows without one are left out. Weights that
        are whole numbers are counts of rows, and others are divided by their mean.
        """
        self._start_fit()
        data = self._read(X, y, sample_weight)
        data.table.inference.warn()
        self._score = self._fit(data).score
        if not sp.issparse(X) and column_names(X) is None:
            self.n_features_in_ = np.shape(np.asarray(X))[1]
            del self.feature_names_in_
        return self

    def _setting(self, name: str) -> Any:
        """One of `_SHARED`. Where this model has the default, an auto model's setting counts."""
        is_default = vars(self)[name] is _SHARED[name] or vars(self)[name] == "auto"
        is_shared = is_default and isinstance(self.estimator, AutoKernel)
        return vars(self.estimator if is_shared else self)[name]

    def _read(self, X: Data, y: Any, sample_weight: ArrayLike | None) -> Dataset:
        raw, nominal = ({}, set()) if sp.issparse(X) else read_columns(X)
        scales = self.scale or self.estimator is None or isinstance(self.estimator, AutoKernel)
        inference = ColumnInference(
            Notation(tuple(self._setting("missing") or ())), scales, [], nominal
        )
        count, name = X.shape[0] if sp.issparse(X) else count_rows(raw), getattr(y, "name", None)
        if isinstance(y, str):
            name, y = _column(X, y)
            del raw[name]
        weights = None if sample_weight is None else check_sample_weight(sample_weight, count)
        raw, kept = without_totals(raw, inference.notices) if raw else (raw, count)
        labelled = self._infer_target(y, str(name or "y"), (count, kept), inference)
        weights = None if weights is None else weights[:kept]
        if sp.issparse(X):
            if named := {self._setting("split_by"), self._setting("time")} - {"auto", None}:
                raise ValueError(
                    f"There is no column {quoted(sorted(named))}: X is a sparse matrix."
                )
            rows = canonical(sp.csr_array(check_array(X, accept_sparse="csr", dtype=np.float64)))
            encoding = Encoding(*NumberedColumns.of(rows, None, scales))
            return Dataset.of_matrix(encoding, labelled, weights, inference)
        kinds = Kinds.of(*map(self._setting, Kinds._fields))
        roles = Roles(self.features, kinds, self._setting("split_by"), self._setting("time"))
        roles = roles.of_array(list(raw)) if is_numeric_array(X) else roles
        return Dataset.of(raw, labelled, weights, roles, inference)

    def _infer_target(
        self, y: Any, name: str, rows: tuple[int, int], inference: ColumnInference
    ) -> Labelled:
        """`rows` counts the table's rows: all, and those before any totals at its foot."""
        count, kept = rows
        if not get_tags(self).target_tags.required:
            return Labelled(OUTLIERS if is_outlier_detector(self) else CLUSTERS)
        if y is None:
            raise ValueError("TableModel requires y to be passed, but the target y is None.")
        if isinstance(y, np.ndarray) and y.ndim == 2:
            y = column_or_1d(y, warn=True)
        if len(cells := target_cells(y)) != count:
            raise ValueError(
                f"X has {count:,} rows, which is inconsistent with y's {len(cells):,}."
            )
        cells, codes = cells[:kept], np.full(count, np.nan)
        has_classes = None if self.estimator is None else is_classifier(self.estimator)
        target = infer_target(name, cells, name in inference.nominal or has_classes, inference)
        if isinstance(target, ClassTarget):
            codes[:kept] = target.encode(cells, inference.notation)
            target = target.as_in(y, codes)
            if len(target.labels) > 2 and type_of_target(target.classes) == "continuous":
                raise ValueError(f"The target, {name!r}, is continuous. Use a regressor.")
        return Labelled(target, cells)

    def _fit(self, data: Dataset, *, scores_probabilities: bool = True) -> Evaluation:
        """Tune and score on a split, and then fit to all rows.

        Without `scores_probabilities`, only that last fit calibrates an SVM's probabilities.
        """
        seed, estimator = int(generator(self.random_state).integers(2**31)), self._template(data)
        if data.target is OUTLIERS or data.target is CLUSTERS:
            fitted, report = fit_unsupervised(estimator, data, self.contamination, seed)
            self._keep(fitted, data.target, report)
            return Evaluation()
        if fitting.takes_table(estimator, data) and isinstance(data.target, ValueTarget):
            data = replace(data, target=ValueTarget(data.target.name, wild=data.target.wild))
        report = {"rows": len(data), **data.table.structure.report(), "held_out": None}
        if fitting.scores_itself(estimator, data, self.holdout):
            fitted = fitting.fit(estimator, data, seed)
            internal = fitting.internal_score(fitted.estimator, data.target)
            self._keep(fitted, data.target, report | {"held_out": internal.summary()})
            return Evaluation(internal)
        training, test = data.hold_out(self.holdout, generator(seed)) or (data, None)
        score = search = tested = None
        if isinstance(estimator, KernelSearchCV):
            folds = estimator.cv
            estimator, search = fitting.tuned(estimator, training, seed)
            report["tuning"] = _tuning_report(search, folds)
        if test is not None:
            trial = estimator if scores_probabilities else adjusted(estimator, probability=False)
            tested = fitting.fit(trial, training, seed), test
            score = fitting.scored(*tested)
            report["held_out"] = score.summary()
        self._keep(fitting.fit(estimator, data, seed), data.target, report)
        return Evaluation(score, search, tested)

    def _template(self, data: Dataset) -> Any:
        """The estimator to fit. It gets classes as numbers, so its `class_weight` does too."""
        target, estimator = data.target, self.estimator
        if self.contamination is not None and not isinstance(last_step(estimator), OneClassSVM):
            raise ValueError("`contamination` is only for apg_rs's OneClassSVM.")
        if estimator is None:
            kind = AutoKernelClassifier if isinstance(target, ClassTarget) else AutoKernelRegressor
            return kind(random_state=self.random_state)
        if not hasattr(estimator, "predict"):
            raise ValueError(f"A {type(estimator).__name__} makes no predictions.")
        numbered = {}
        for name, weights in estimator.get_params().items():
            if name.endswith("class_weight") and isinstance(weights, dict):
                classes = target.classes.tolist() if isinstance(target, ClassTarget) else []
                if unknown := [label for label in weights if label not in classes]:
                    raise ValueError(f"class_weight has {unknown}, and the classes are {classes}.")
                numbered[name] = {i: weights.get(label, 1.0) for i, label in enumerate(classes)}
        return clone(estimator).set_params(**numbered)

    def _keep(self, fitted: FittedTable, target: Target, report: dict[str, Any]) -> Self:
        self._columns, self._target, self.report_ = fitted.columns, target, report
        self.n_features_in_ = len(fitted.columns.names)
        if isinstance(fitted.columns, NamedColumns):
            self.feature_names_in_ = np.array(fitted.columns.names, object)
        self.estimator_ = fitted.estimator
        return self

    def _state(self) -> State:
        """An estimator that is also the fitted one is stored once, like an auto model's columns."""
        state = super()._state() | ({"columns": None} if self._fitted.encodes_itself else {})
        if self.estimator is self.estimator_:
            del state["estimator"]
        return state

    def __getstate__(self) -> State:
        return super().__getstate__() | {"_score": None}

    @classmethod
    def _restore(cls, parameters: State, attributes: State, parts: State) -> Self:
        estimator = attributes["estimator_"]
        parts["columns"] = parts["columns"] or estimator._encoder._columns
        return super()._restore({"estimator": estimator} | parameters, attributes, parts)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_parameters()
        has_parts = isinstance(self._columns, Layout) and isinstance(self._target, Target)
        require(has_parts and isinstance(self.report_, dict), "the table's model lacks a part")
        classes, width = classes_of(self.estimator_), self.estimator_.n_features_in_
        require((classes[1:] > classes[:-1]).all(), "the classes are not sorted")
        require(len(classes) == len(self._target.labels), "the estimator does not fit the labels")
        fits = self._fitted.encodes_itself or self._columns.width == width
        require(fits, "the estimator does not fit the table's columns")

    def _export(self) -> Any:
        if self._fitted.encodes_itself:
            small = export_of(self.estimator_)
            return small if small.classes is None else small._replace(classes=self.classes_)
        if isinstance(self.estimator_, AutoKernel):
            raise ValueError("An auto model exports only if it was fitted to named columns.")
        export, target = replace(export_of(self.estimator_), columns=self._columns), self._target
        if isinstance(target, ValueTarget):
            model = export.model.scaled(target.scale, target.centre)
            return replace(export, model=model, bounds=(target.low, target.high))
        return export if export.classes is None else replace(export, classes=self.classes_)

    def _pin_columns(self) -> Self:
        """Set the parameters so that a new fit has the same estimator, and the same columns."""
        self.estimator = self.estimator_
        self.split_by, self.time = self.report_.get("split_by"), self.report_.get("time")
        if isinstance(columns := self._columns, NamedColumns):
            self.features, self.missing = columns.names, columns.missing
            kinds = CategoryColumn, NumberColumn, TextColumn
            self.categorical, self.numeric, self.text = map(columns.names_of, kinds)
        return self

    @property
    def _fitted(self) -> FittedTable:
        return FittedTable(self._columns, self.estimator_)

    def _encode(self, table: Data) -> Any:
        """The rows as the estimator takes them."""
        check_is_fitted(self)
        is_array = column_names(table) is None or not has_input_names(self)
        if is_array and isinstance(self._columns, NamedColumns):
            table = name_array_columns(table, self)
        if (fitted := self._fitted).encodes_itself:
            assert isinstance(self._columns, NamedColumns)
            return fitted.given(self._columns.transform(table, keeps_new_gaps=True))
        return self._columns.transform(table)

    @property
    def classes_(self) -> Labels:
        if not isinstance(self._target, ClassTarget):
            raise AttributeError("A regression model has no classes_")
        return self._target.classes

    def predict(self, table: Data, return_std: bool = False) -> Any:
        """Each row's label among `classes_`, or its value in the target's unit.

        `return_std` adds each value's standard deviation, if the estimator has that parameter.
        """
        rows = self._encode(table)
        if not return_std:
            return self._target.decode(self._answers(rows))
        if not isinstance(self._target, ValueTarget):
            raise ValueError("`return_std` is only for a target of numbers.")
        values, deviations = self.estimator_.predict(rows, return_std=True)
        return self._target.decode(values), deviations * self._target.scale

    @available_if(_estimator_has("predict_proba"))
    def predict_proba(self, table: Data) -> Floats:
        """Each row's probability of each of `classes_`."""
        rows = self._encode(table)
        return np.asarray(self.estimator_.predict_proba(rows))

    @available_if(_estimator_has("decision_function"))
    def decision_function(self, table: Data) -> Floats:
        """The estimator's decision values. Of two `classes_`, the second has those above 0."""
        rows = self._encode(table)
        return np.asarray(self.estimator_.decision_function(rows))

    @available_if(_estimator_has("predict_interval"))
    def predict_interval(self, table: Data, coverage: float = 0.9) -> Floats:
        """Each row's lower and upper end, in the target's unit."""
        rows = self._encode(table)
        return self._target.decode(self.estimator_.predict_interval(rows, coverage))

    @available_if(_estimator_has("explain"))
    def explain(self, table: Data) -> Floats:
        """Each column's share in each row's answer, as the auto models define those."""
        return self._shares(self._encode(table))

    @property
    def expected_value_(self) -> Any:
        """What the shares from `explain` are added to."""
        value = self.estimator_.expected_value_
        return self._target.decode(value) if isinstance(self._target, ValueTarget) else value

    @property
    def feature_importances_(self) -> Floats:
        """By the table's own columns, if the estimator is an auto model."""
        if not isinstance(self.estimator_, AutoKernel):
            raise AttributeError("Only an auto model has importances by the table's columns.")
        return np.asarray(self.estimator_._explainer(self._owners()).importances.copy())

    @available_if(lambda model: get_tags(model).target_tags.required)
    def score(self, table: Data, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy, however `y` spells the labels, or R². `y` may name a column.

        Rows without a target are left out, as in `fit`.
        """
        y = _column(table, y)[1] if isinstance(y, str) else y
        answers = self._answers(self._encode(table))
        truth = self._target.encode(target_cells(y), Notation())
        if is_classifier(self) and (unknown := int(np.sum(truth < 0))):
            known = quoted(map(str, self.classes_), 12)
            warnings.warn(f"y has none of {known} in {counted(unknown, 'row')}.", stacklevel=2)
        measure = accuracy_score if is_classifier(self) else r2_score
        check_consistent_length(truth, answers, sample_weight)
        kept = ~np.isnan(truth)
        weights = None if sample_weight is None else np.asarray(sample_weight)[kept]
        return float(measure(truth[kept], answers[kept], sample_weight=weights))

    def _answers(self, rows: Rows) -> Any:
        """For rows from `_encode`, each one's index among the labels, or its scaled value."""
        predicted = self.estimator_.predict(rows)
        if isinstance(self._target, ValueTarget):
            return self._target.bounded(predicted)
        return np.searchsorted(classes_of(self.estimator_), predicted)

    def _scored(self, table: Data, y: Any) -> Score:
        """The fitted model's score on a new table. `y` may name a column."""
        y, rows = _column(table, y)[1] if isinstance(y, str) else y, self._encode(table)
        truth, answers = self._target.encode(target_cells(y), Notation()), self._answers(rows)
        check_consistent_length(truth, answers)
        outputs = class_outputs(self.estimator_, rows, len(self._target.labels))
        (score := score_for(self._target)).add(truth, np.ones(len(truth)), answers, **outputs)
        return score

    def _shares(self, rows: Rows) -> Floats:
        """`explain` for rows from `_encode`."""
        shares = self.estimator_._explain(rows, self._owners())
        return np.asarray(
            shares * (self._target.scale if isinstance(self._target, ValueTarget) else 1)
        )

    def _owners(self) -> Indices:
        """For each of the estimator's columns, the index of the table's column behind it."""
        if not self._fitted.encodes_itself:
            return self._columns.owners
        indices = {name: index for index, name in enumerate(self._columns.names)}
        # A column that the estimator leaves out has no effect to credit.
        return np.array([indices.get(name, 0) for name in input_names(self.estimator_)])


def _column(table: Data, name: str) -> tuple[str, Any]:
    """Its name as the table spells it, and the column in its own type."""
    keys = column_names(table) or []
    key = keys[locate([name], list(map(str, keys)))[0]]
    return str(key), get_columns(table, [key])[0]


def _tuning_report(search: KernelSearchCV, folds: Any) -> dict[str, Any]:
    default = "accuracy" if is_classifier(search) else "r2"
    return {
        "candidates": int(np.count_nonzero(search.cv_results_["n_resources"])),
        "folds": len(search.cv) if fitting.count_folds(folds) else str(folds),
        "scoring": str(search.scoring or default),
        "score": search.best_score_,
        "best": {name.rpartition("__")[2]: value for name, value in search.best_params_.items()},
    }


def classes_of(estimator: Any) -> Labels:
    if hasattr(estimator, "classes_"):
        return np.asarray(estimator.classes_)
    return np.asarray((-1, 1) if is_outlier_detector(estimator) else ())
