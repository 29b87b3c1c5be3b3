"""What the two auto models share: the search for each kind of row, and the explanations."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._auto import attribution
from apg_rs._auto.cases import CASES, Case
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan, affordable_rows
from apg_rs._auto.preparation import EncodedRows, as_table, prepare, single
from apg_rs._auto.routing import Expert, routes
from apg_rs._auto.search import search
from apg_rs._auto.trials import Trials
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.estimator import Estimator, State
from apg_rs._base.inputs import (
    default_names,
    has_input_names,
    input_names,
)
from apg_rs._base.parameters import generator
from apg_rs._base.record import is_finite, require
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Seed, Singles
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
from apg_rs._tables.encode.learning import Kinds
from apg_rs._tables.encode.roles import Roles
from apg_rs._tables.encode.training import TrainingTable
from apg_rs._tables.notation import Notation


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

    def _answer(self, rows: Singles, along_paths: bool = False) -> Floats:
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
