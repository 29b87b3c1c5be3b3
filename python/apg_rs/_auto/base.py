"""What the two auto models share: the search for each kind of row, and the explanations."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from apg_rs._auto import attribution
from apg_rs._auto.cases import CASES
from apg_rs._auto.export import SmallExport
from apg_rs._auto.options import Options
from apg_rs._auto.plan import SearchPlan, affordable_rows
from apg_rs._auto.population import Population
from apg_rs._auto.preparation import EncodedRows, Target, as_table, prepare, single
from apg_rs._auto.remote import Given, Rest
from apg_rs._auto.routing import Answerer, routes
from apg_rs._auto.search import Searched, search_case
from apg_rs._auto.small import fit_small
from apg_rs._auto.student import Student
from apg_rs._auto.validation import Validation
from apg_rs._base.budget import TimeBudget
from apg_rs._base.estimator import Estimator, State
from apg_rs._base.inputs import (
    default_names,
    has_input_names,
    input_names,
)
from apg_rs._base.parameters import draw_seed, generator
from apg_rs._base.record import is_finite, require
from apg_rs._base.resources import one_blas_thread
from apg_rs._base.status import Status
from apg_rs._base.task import Task
from apg_rs._base.types import Data, Floats, Indices, Seed, Singles
from apg_rs._rows.collection import is_frame, is_lazy
from apg_rs._rows.lazy import lazily
from apg_rs._tables.cells import counted, quoted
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
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.learning import Kinds
from apg_rs._tables.encode.roles import Roles
from apg_rs._tables.encode.training import TrainingTable
from apg_rs._tables.notation import Notation


def _names_in(X: Any) -> tuple[list[str], bool]:
    """The columns, and whether they have names of their own."""
    names = list(X.raw) if isinstance(X, TrainingTable) else column_names(X)
    return default_names(X.shape[1]) if names is None else list(map(str, names)), names is not None


class Fit(NamedTuple):
    columns: NamedColumns
    experts: list[Answerer]
    #: Encoded rows against which answers are explained, and how many rows each stands for.
    sample: tuple[Singles, Floats]
    #: The held-out rows of the general case, and the answers on those.
    validation: Validation
    estimates: Floats
    status: Status


class AutoKernel(Estimator):
    split_by: str | None
    time: str | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    text: Sequence[str] | None
    missing: Sequence[str] | None
    max_granules: int | None
    random_state: Seed

    _encoder: TableEncoder
    #: The general one first.
    _experts: list[Answerer]
    #: Some encoded training rows, against which answers are explained.
    _sample: Singles
    _sample_weights: Floats
    #: The general case's answers, as `Score.add` takes them. No file or pickle has them.
    _held_out: dict[str, Any] | None = None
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
    def _fitting_to(
        self, X: Data, y: ArrayLike | None, weights: ArrayLike | None
    ) -> Iterator[tuple[Given, TimeBudget]]:
        """A `TableModel` on a cluster has drawn the sample already, and passes that as `X`."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        self.__dict__.pop("_explainers", None)
        with self._fitting() as budget, one_blas_thread, ExitStack() as stack:
            given = X if isinstance(X, Given) else Given(X, y, weights)
            if is_lazy(X):
                from apg_rs._auto.dask_input import sample_in_place

                seed = draw_seed(generator(self.random_state))
                is_small = self.max_granules is not None
                given = stack.enter_context(
                    sample_in_place(
                        X, y, weights, has_classes=is_classifier(self), is_small=is_small, seed=seed
                    )
                )
            yield given._replace(X=as_table(given.X)), budget

    def _check_state(self) -> None:
        super()._check_state()
        self._check_parameters()
        encoder, sample, weights = self._encoder, self._sample, self._sample_weights
        fits = isinstance(encoder, TableEncoder) and encoder.n_features_in_ == self.n_features_in_
        fits = fits and isinstance(self._experts, list) and len(self._experts) > 0
        require(
            fits and all(isinstance(expert, Answerer) for expert in self._experts),
            "the estimator lacks a part",
        )
        is_valid = is_finite(sample, 2) and is_finite(weights, 1) and sample.dtype == np.float32
        fits = is_valid and sample.shape == (len(weights), encoder._columns.width)
        require(fits and len(sample) > 0, "the sample does not fit the encoder")
        for expert in self._experts:
            expert.check_shape(sample.shape[1], self._n_outputs)
        self._explainer()

    def _describe(self, summary: State) -> None:
        if "granules" in self.report_:
            summary |= {name: self.report_[name] for name in ("granules", "teacher")}
            summary["small"] = {
                name: self.report_[name] for name in ("held_out", *summary["teacher"])
            }
            return
        summary["blend"] = {tried["name"]: tried["weight"] for tried in self.report_["candidates"]}
        for name in filter(self.report_.__contains__, CASES):
            summary[name] = {
                key: value for key, value in self.report_[name].items() if key != "candidates"
            }

    def _export(self) -> SmallExport:
        if not isinstance(student := self._experts[0], Student):
            raise ValueError(
                "The full auto model holds its training rows, and cannot be exported. Fit it with "
                "`max_granules`, such as 256, for one that ONNX can hold."
            )
        return SmallExport(type(self).__name__, student, self._encoder._columns)

    def _search(self, given: Given, classes: int, budget: TimeBudget) -> Fit:
        """Encode the table and fit the full or the small model.

        `given.y` has each row's scaled value or, with `classes`, its class's number.
        """
        X, y, weights, rest = given
        if (count := count_rows(X)) != len(y):
            raise ValueError(f"X has {count:,} rows, which is inconsistent with y's {len(y):,}.")
        weighted = np.flatnonzero(weights > Options.MIN_WEIGHT_SHARE * weights.max())
        if len(weighted) < Options.MIN_ROWS:
            raise ValueError(
                f"Got {counted(len(weighted), 'sample')} with weight, and need {Options.MIN_ROWS}."
            )
        if (self.max_granules or classes) < classes:
            raise ValueError(
                f"{counted(self.max_granules or 0, 'granule')} cannot tell {classes:,} classes "
                f"apart. Set `max_granules` to at least {classes:,}, or better several times that."
            )
        rng, read = generator(self.random_state), partial(self._read, X, y, classes, weights)
        names, has_names = _names_in(X)
        strata = y if classes else np.zeros(len(y), np.intp)
        used = affordable_rows(
            read, self._task, len(names), weighted, strata, rng.spawn(1)[0], budget
        )
        table = read(used)
        if rest and table.inference.left_out and not isinstance(X, TrainingTable):
            table.inference.notices.append(
                f"That was judged on a sample of {len(table):,} rows. "
                "To keep a column, set `categorical` or `numeric`."
            )
        table.inference.warn()
        target = Target(self._task, self._bounded)
        fit_to = self._fit_full if self.max_granules is None else self._fit_small
        is_cut = len(used) < len(weighted)
        fit = fit_to(table, None if is_cut else rest, target, rng, budget)
        self._encoder = TableEncoder()._keep(fit.columns, names, has_names=has_names)
        self._sample, self._sample_weights = fit.sample
        self.n_features_in_ = len(names)
        if has_names:
            self.feature_names_in_ = self._encoder.feature_names_in_
        self._held_out = self._held_out_answers(fit.validation, fit.estimates)
        return fit._replace(status=Status.OUT_OF_TIME) if is_cut else fit

    def _fit_full(
        self,
        table: TrainingTable,
        rest: Rest | None,
        target: Target,
        rng: np.random.Generator,
        budget: TimeBudget,
    ) -> Fit:
        columns, cases, lookup = prepare(table, target.task, rng)
        sample = attribution.sample_of(general := cases[0].validation, rng.spawn(1)[0])
        population, statuses = None, []
        if rest and Population.is_affordable(rest, budget):
            population = Population.of(rest, table, columns, general)
        elif rest:
            statuses.append(Status.OUT_OF_TIME)
        plans = SearchPlan.for_cases(len(cases), budget)
        found = [
            search_case(case, target, rng, plan, population)
            for case, plan in zip(cases, plans, strict=True)
        ]
        for searched in found:
            searched.expert.ensemble.lookup = lookup
        reports = {searched.case.name: self._report(searched) for searched in found}
        self.report_ = {
            "rows": len(population.vectors if population else general.rows),
            **table.structure.report(),
            **reports.pop(""),
            **reports,
        }
        status = Status.worst(statuses + [searched.trials.status for searched in found])
        return Fit(
            columns,
            [searched.expert for searched in found],
            sample,
            general,
            found[0].estimates,
            status,
        )

    def _fit_small(
        self,
        table: TrainingTable,
        rest: Rest | None,
        target: Target,
        rng: np.random.Generator,
        budget: TimeBudget,
    ) -> Fit:
        distilled, validation, estimates, teacher_estimates = fit_small(
            table, rest, target, self.max_granules or 0, rng, budget
        )
        self.report_ = {
            "rows": distilled.rows,
            **table.structure.report(),
            "granules": len(distilled.student.network.widths),
            "held_out": len(validation.held),
            **self._scores(validation, estimates),
            "teacher": self._scores(validation, teacher_estimates),
            "candidates": self._report(distilled.teacher)["candidates"],
        }
        return Fit(
            distilled.columns,
            [distilled.student],
            distilled.sample,
            validation,
            estimates,
            distilled.status,
        )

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

    def _report(self, searched: Searched) -> dict[str, Any]:
        (_, trials, _, estimates), validation = searched, searched.case.validation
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

    def _by_expert(self, rows: Singles, answer: Callable[[Answerer, Singles], Floats]) -> Floats:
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

    def _bounded(self, estimates: Floats) -> Floats:
        """The `estimates`, clipped to the range that the targets allow."""
        return estimates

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
        return self._filled(self._encode_with_gaps(X))

    def _filled(self, rows: Singles) -> Singles:
        """Rows from `_encode_with_gaps` as the experts take them. It warns of far values."""
        columns, trends = self._encoder._columns, self._experts[0].extrapolation
        if trends and len(far := trends.columns_with_codes(rows)):
            names = quoted(dict.fromkeys(columns.names[i] for i in columns.owners[far]))
            warnings.warn(
                f"A value in {names} lies over {Options.MAX_RANGES:g} times the training rows' "
                "range outside it. It is taken for a code or a slip, and answered as at that "
                "range's edge.",
                stacklevel=2,
            )
        return columns.filled(rows)

    def _encode_with_gaps(self, X: Data) -> Singles:
        """A gap in a column that had none in training is NaN."""
        check_is_fitted(self)
        if isinstance(X, EncodedRows):
            return single(X.X)
        table = as_table(X)
        if isinstance(table, np.ndarray) or not has_input_names(self):
            table = name_array_columns(table, self)
        return single(self._encoder._columns.transform(table, keeps_new_gaps=True))

    def _row_like(self, X: Data) -> EncodedRows:
        """Any row to answer, once the columns of a Dask collection have been checked."""
        if is_frame(X) and has_input_names(self):
            self._encoder._columns.select(X._meta)
        return EncodedRows(self._sample[:1])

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
        return super().__getstate__() | {"_explainers": {}, "_held_out": None}

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X, its share of the change that all make in the answers."""
        return self._explainer().importances.copy()

    @lazily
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
