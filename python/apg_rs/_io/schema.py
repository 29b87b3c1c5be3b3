"""What a model file holds of each class, and under which names.

A file never names a module, a private class or a private attribute. It has an estimator's
parameters and public attributes, which are stable already, and the parts and records that are
named here. So private code may change freely: the names on the left stay, and the rest follows.
What can be worked out again, such as a tree's nodes, is not stored at all.
"""

import inspect
import re
from collections.abc import Callable
from operator import attrgetter
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_selector

from apg_rs._auto.copies import Lookup
from apg_rs._auto.ensemble import Ensemble, Fold, Logarithm, Member
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.intervals import Intervals
from apg_rs._auto.probabilities import Sharpening
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._base.calibration import Calibration
from apg_rs._base.kernels import KERNELS, Kernel
from apg_rs._base.learned_model import LearnedModel, LinearMap
from apg_rs._base.local_model import Leaves, LocalModel, Tree
from apg_rs._base.local_ridge_model import LocalRidgeModel, RidgeLeaves
from apg_rs._base.model import KernelModel
from apg_rs._base.parameters import check_parameters
from apg_rs._base.pipelines import last_step
from apg_rs._io import auto_checks, consistency, table_checks
from apg_rs._io.consistency import require
from apg_rs._io.migrations import table_model
from apg_rs._io.sklearn_steps import STEPS, State, Step, is_at
from apg_rs._solvers.history import without_earlier_models
from apg_rs._table_model import TableModel
from apg_rs._tables.columns import CategoryColumn, DateColumn, NumberColumn, VectorColumn
from apg_rs._tables.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.targets import ClassTarget, ValueTarget
from apg_rs.paper import Level


class Record(NamedTuple):
    """A private class. A file has its `fields` by name, and they are its constructor's too."""

    cls: type
    fields: str
    check: Callable[[Any], None] | None = consistency.check_fields
    #: Takes the constructor's place where a subclass has to be chosen.
    make: Callable[..., Any] | None = None

    def holds(self, cls: type) -> bool:
        return issubclass(cls, self.cls) if self.make else cls is self.cls

    def state(self, instance: Any) -> State:
        return {name: getattr(instance, name) for name in self.fields.split()}

    def restore(self, state: State) -> Any:
        # Fields that are younger than the file take their defaults.
        given = {name: state[name] for name in self.fields.split() if name in state}
        instance = (self.make or self.cls)(**given)
        if self.check:
            self.check(instance)
        return instance


class Model(NamedTuple):
    """A public class. `parts` maps the file's names to the private attributes that it needs."""

    home: str
    parts: dict[str, str]
    #: Makes the instance from its class and its parameters, attributes and parts.
    make: Callable[[type, State, State, State], Any]

    def holds(self, cls: type) -> bool:
        return is_at(self.home, cls)

    def state(self, instance: Any) -> State:
        own, names = vars(instance), inspect.signature(type(instance)).parameters
        if "history_" in own:
            own = own | {"history_": without_earlier_models(own["history_"])}
        return (
            {name: own[name] for name in names if name in own}
            | {name: value for name, value in own.items() if _ATTRIBUTE.fullmatch(name)}
            | {name: attrgetter(path)(instance) for name, path in self.parts.items()}
        )

    def unfitted(self, parameters: State) -> Any:
        return resolve_name(self.home)(**parameters)

    def restore(self, state: State) -> Any:
        # A part that is younger than the file is None.
        cls, parts = resolve_name(self.home), {name: state.pop(name, None) for name in self.parts}
        attributes = {name: state.pop(name) for name in list(state) if _ATTRIBUTE.fullmatch(name)}
        # Parameters that are younger than the file take their defaults.
        for name in state.keys() - inspect.signature(cls).parameters:
            raise ValueError(f"it has the unknown parameter {name!r}, perhaps of a newer apg_rs")
        return self.make(cls, state, attributes, parts)


class _TableModel(Model):
    """An estimator that is also the fitted one is stored once, as are an auto model's columns."""

    def state(self, instance: Any) -> State:
        columns = None if instance._fitted.encodes_itself else instance._columns
        state = super().state(instance) | {"columns": columns}
        if instance.estimator is instance.estimator_:
            del state["estimator"]
        return state

    def restore(self, state: State) -> Any:
        estimator = state["estimator_"]
        columns = state.pop("columns") or estimator._encoder._columns
        model = super().restore({"estimator": estimator} | state)
        model._columns = columns
        table_checks.check_model(model)
        return model


_ATTRIBUTE = re.compile(r"[A-Za-z]\w*_")


def _estimator(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    estimator = cls(**parameters)
    vars(estimator).update(attributes)
    consistency.check_estimator(estimator)
    return estimator


def _svm(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    svm = _estimator(cls, parameters, attributes, parts)
    check_parameters(svm)
    svm._model = parts.get("kernel_model") or parts["local_model"]
    if "calibration" in parts:
        svm._calibration = parts["calibration"]
    consistency.check_svm(svm)
    svm._gamma = svm._model.kernel.gamma
    return svm


def _ridge(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    ridge = _estimator(cls, parameters, attributes, parts)
    check_parameters(ridge)
    ridge._model = parts["kernel_model"]
    consistency.check_ridge(ridge)
    return ridge


def _auto(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    estimator = _estimator(cls, parameters, attributes, parts)
    check_parameters(estimator)
    for name, part in parts.items():
        setattr(estimator, _AUTO_PARTS[cls.__name__][name], part)
    if parts["sample_weights"] is None:
        estimator._sample_weights = np.ones(len(parts["sample"]))
    auto_checks.check_estimator(estimator)
    return estimator


def _search(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    search = _estimator(cls, parameters, attributes, parts)
    require(isinstance(search.best_params_, dict), "the search has no result")
    require(isinstance(search.estimator, BaseEstimator | None), "the search has no estimator")
    if search.refit:
        require(
            hasattr(last_step(search.best_estimator_), "_model"),
            "the estimator has no kernel model",
        )
    return search


def _encoder(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    encoder = _estimator(cls, parameters, attributes, parts)
    encoder._columns = parts["columns"]
    require(isinstance(encoder._columns, NamedColumns), "the encoder has no columns")
    require(encoder._columns.width > 0, "the encoder has no outputs")
    return encoder


def _table_model(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    model = cls(**parameters)
    vars(model).update(attributes, _target=parts["target"])
    check_parameters(model)
    return model


def _clusters(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    estimator = _estimator(cls, parameters, attributes, parts)
    consistency.check_clusters(estimator)
    return estimator


def _tree(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    metric_params = parameters.pop("metric_params", {})
    return cls(parts["rows"], **parameters, **metric_params)


def _neighbors(cls: type, parameters: State, attributes: State, parts: State) -> Any:
    """Fitting to the stored rows builds the index again, and checks all that it is given."""
    estimator, targets = cls(**parameters), parts.get("targets")
    if "codes" in parts:
        classes = attributes["classes_"] if attributes["outputs_2d_"] else [attributes["classes_"]]
        counts = [len(set(codes.tolist())) for codes in parts["codes"]]
        require(counts == list(map(len, classes)), "the rows' classes do not fit the labels")
        targets = parts["codes"].T if attributes["outputs_2d_"] else parts["codes"][0]
    estimator.fit(parts["rows"], targets)
    for name in attributes.keys() & {"classes_", "feature_names_in_"}:
        setattr(estimator, name, attributes[name])
    consistency.check_estimator(estimator)
    return estimator


def _models(
    names: str, make: Any = _estimator, module: str = "apg_rs", **parts: str
) -> dict[str, Record | Model]:
    return {name: Model(f"{module}:{name}", parts, make) for name in names.split()}


def _kernel(name: str, **parameters: Any) -> Kernel:
    require(name in KERNELS, f"it has the unknown kernel {name!r}, perhaps of a newer apg_rs")
    return KERNELS[name](**parameters)


_BLEND_PARTS = {"encoder": "_encoder", "blend": "_ensemble", "sample": "_sample"}
_BLEND_PARTS |= {"sample_weights": "_sample_weights"}
_AUTO_PARTS = {
    "AutoKernelClassifier": _BLEND_PARTS | {"sharpening": "_sharpening", "factors": "_factors"},
    "AutoKernelRegressor": _BLEND_PARTS | {"target": "_target", "intervals": "_intervals"},
}

#: All that a file can make. A new estimator needs a line here, and a file in tests/models.
KINDS: dict[str, Record | Model | Step] = {
    **STEPS,
    "sklearn.column_selector": Record(
        make_column_selector, "pattern dtype_include dtype_exclude", None
    ),
    **_models("SVC NuSVC APGSVC", _svm, kernel_model="_model", calibration="_calibration"),
    **_models("SVR NuSVR OneClassSVM APGSVR", _svm, kernel_model="_model"),
    **_models("KernelRidge", _ridge, kernel_model="_model"),
    **_models("LocalSVC", _svm, local_model="_model", calibration="_calibration"),
    **_models("LocalSVR", _svm, local_model="_model"),
    **_models("APG_SVM GSVM DGSVM HGSVM", _svm, "apg_rs.paper", kernel_model="_model"),
    **_models("KDTree CoverTree", _tree, rows="data"),
    **_models("NearestNeighbors", _neighbors, rows="_search.rows"),
    **_models("KNeighborsClassifier", _neighbors, rows="_search.rows", codes="_codes"),
    **_models("KNeighborsRegressor", _neighbors, rows="_search.rows", targets="_targets"),
    **_models("AffinityPropagation KMeans", _clusters),
    **_models("NCA LMNN"),
    **_models("KernelSearchCV", _search),
    **_models("TableEncoder", _encoder, columns="_columns"),
    **{name: Model(f"apg_rs:{name}", parts, _auto) for name, parts in _AUTO_PARTS.items()},
    "kernel": Record(Kernel, "name gamma coef0 degree", consistency.check_kernel, _kernel),
    "kernel_model": Record(
        KernelModel,
        "kernel vectors coefficients intercepts paired_classes class_sizes tie_order",
        consistency.check_kernel_model,
    ),
    "local_model": Record(
        LocalModel, "kernel tree vectors leaves n_classes", consistency.check_local_model
    ),
    "learned_model": Record(
        LearnedModel,
        "vectors coefficients intercepts linear_map widths",
        consistency.check_learned_model,
    ),
    "local_ridge": Record(
        LocalRidgeModel,
        "kernel linear_map tree vectors leaves outputs",
        auto_checks.check_local_ridge,
    ),
    "ridge_leaves": Record(
        RidgeLeaves, "output_counts sizes outputs support coefficients intercepts", None
    ),
    "blend": Record(Ensemble, "means folds lookup extrapolation"),
    "extrapolation": Record(Extrapolation, "edges slopes limits"),
    "lookup": Record(Lookup, "keys targets", auto_checks.check_lookup),
    "fold": Record(Fold, "members steps"),
    "member": Record(Member, "model link weight"),
    "logarithm": Record(Logarithm, "sign origin highest smearing", auto_checks.check_link),
    "sharpening": Record(Sharpening, "floor softness power offset", auto_checks.check_link),
    "step_functions": Record(StepFunctions, "columns edges heights", auto_checks.check_steps),
    "intervals": Record(Intervals, "columns grain noise scores offset slope"),
    "linear_map": Record(LinearMap, "columns shifts factors mixing scales", None),
    "granule_tree": Record(Tree, "parents centres offsets", None),
    "granule_leaves": Record(
        Leaves, "class_counts classes class_sizes support coefficients intercepts", None
    ),
    "calibration": Record(
        Calibration, "slopes offsets agrees is_softmax", consistency.check_calibration
    ),
    "level": Record(
        Level,
        "centers labels membership radius mixing_degree distance split_factor",
        None,
    ),
    "TableModel": _TableModel("apg_rs:TableModel", {"target": "_target"}, _table_model),
    "table_model": Record(TableModel, "columns target estimator report labels", None, table_model),
    "named_columns": Record(NamedColumns, "columns missing counts_seconds"),
    "number_column": Record(NumberColumn, "name fill centre scale low high unit marks_missing"),
    "category_column": Record(CategoryColumn, "name categories means", table_checks.check_means),
    "date_column": Record(DateColumn, "name spelling trend cycles", table_checks.check_dates),
    "vector_column": Record(VectorColumn, "name numbers"),
    "numbered_columns": Record(
        NumberedColumns, "first_index width scales", table_checks.check_numbered
    ),
    "class_target": Record(ClassTarget, "name labels is_numeric values", table_checks.check_target),
    "value_target": Record(ValueTarget, "name centre scale low high wild"),
}


def name_of(cls: type) -> str | None:
    """The class's key in `KINDS`."""
    return next((name for name, kind in KINDS.items() if kind.holds(cls)), None)


def is_model(name: object) -> bool:
    """Whether a file may have this kind at its top."""
    return name == "table_model" or isinstance(KINDS.get(str(name)), Model | Step)
