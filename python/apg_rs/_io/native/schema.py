"""The kinds of object that a model file can hold, by their names in the file.

A file never names a module or a private class. It has each record's fields, and what each model's
`_state` gives. What can be worked out again, such as a search tree's nodes, is not stored. To
rename a field, add a step to `migrations`.
"""

import inspect
from dataclasses import asdict
from functools import cache
from pkgutil import resolve_name
from typing import Any, NamedTuple

from sklearn.compose import make_column_selector

import apg_rs
from apg_rs._auto.deviation import Deviation
from apg_rs._auto.ensemble import Ensemble, Logarithm, Member, MemberGroup
from apg_rs._auto.extrapolation import Extrapolation
from apg_rs._auto.intervals import Intervals
from apg_rs._auto.known import Known
from apg_rs._auto.lookup import Lookup
from apg_rs._auto.routing import Expert
from apg_rs._auto.step_functions import StepFunctions
from apg_rs._auto.student import Inputs, Student
from apg_rs._auto.trend import Trend
from apg_rs._base.estimator import FITTED_NAME, Persistent, State
from apg_rs._base.kernels import KERNELS, Kernel
from apg_rs._base.record import check_record, field_types, require
from apg_rs._gaussian_process.effects import Effect, FittedEffect
from apg_rs._gaussian_process.model import GaussianProcessModel, Posterior
from apg_rs._gaussian_process.prior import Prior
from apg_rs._granular.model import LearnedModel
from apg_rs._io.native.sklearn_steps import STEPS, SklearnStep, is_at
from apg_rs._local_ridge.model import LocalRidgeModel
from apg_rs._local_svm.model import LocalModel
from apg_rs._numerics.calibration import Calibration
from apg_rs._numerics.expansion import KernelModel
from apg_rs._numerics.linear_map import LinearMap
from apg_rs._numerics.sharpening import Sharpening
from apg_rs._numerics.tree import Leaves, Tree
from apg_rs._numerics.warp import Warp
from apg_rs._tables.encode.columns import (
    CategoryColumn,
    DateColumn,
    GroupColumn,
    NumberColumn,
    TextColumn,
    VectorColumn,
)
from apg_rs._tables.encode.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.encode.targets import ClassTarget, ValueTarget
from apg_rs._tables.encode.terms import Terms
from apg_rs._tables.numbers import NumberFormat
from apg_rs.paper._levels import Level


class RecordKind(NamedTuple):
    """A private class. A file has the arguments of its constructor."""

    cls: type

    def holds(self, cls: type) -> bool:
        return cls is self.cls

    def state(self, record: Any) -> State:
        return {name: getattr(record, name) for name in field_types(self.cls)}

    def restore(self, state: State) -> Any:
        """Fields that are younger than the file take their defaults."""
        _refuse_unknown(state, self.cls)
        record = self.cls(**state)
        if self.cls is not make_column_selector:
            check_record(record)
        return record


class KernelKind(RecordKind):
    """Each kernel has a class, and the file has its name."""

    def holds(self, cls: type) -> bool:
        return cls in KERNELS.values()

    def state(self, record: Any) -> State:
        return {"name": record.name} | asdict(record)

    def restore(self, state: State) -> Any:
        name = state.pop("name")
        require(name in KERNELS, f"it has the unknown kernel {name!r}, perhaps of a newer apg_rs")
        return RecordKind(KERNELS[name]).restore(state)


class ModelKind(NamedTuple):
    """A public class, which is imported only when a file has it."""

    home: str

    def holds(self, cls: type) -> bool:
        return is_at(self.home, cls)

    def state(self, model: Persistent) -> State:
        return model._state()

    def unfitted(self, parameters: State) -> Any:
        return resolve_name(self.home)(**parameters)

    def restore(self, state: State) -> Any:
        """Parameters that are younger than the file take their defaults."""
        cls = resolve_name(self.home)
        parts = {name: state.pop(name) for name in cls._saved_parts}
        attributes = {name: state.pop(name) for name in list(state) if FITTED_NAME.fullmatch(name)}
        _refuse_unknown(state, cls)
        return cls._restore(state, attributes, parts)


def _refuse_unknown(parameters: State, cls: type) -> None:
    for name in parameters.keys() - _parameter_names(cls):
        raise ValueError(f"it has the unknown parameter {name!r}, perhaps of a newer apg_rs")


@cache
def _parameter_names(cls: type) -> set[str]:
    return set(inspect.signature(cls).parameters)


_RECORDS = {
    "blend": Ensemble,
    "calibration": Calibration,
    "category_column": CategoryColumn,
    "class_target": ClassTarget,
    "date_column": DateColumn,
    "deviation": Deviation,
    "effect": Effect,
    "expert": Expert,
    "extrapolation": Extrapolation,
    "fitted_effect": FittedEffect,
    "fold": MemberGroup,
    "gaussian_process": GaussianProcessModel,
    "granule_leaves": Leaves,
    "granule_tree": Tree,
    "group_column": GroupColumn,
    "intervals": Intervals,
    "kernel_model": KernelModel,
    "known": Known,
    "learned_model": LearnedModel,
    "level": Level,
    "linear_map": LinearMap,
    "local_model": LocalModel,
    "local_ridge": LocalRidgeModel,
    "logarithm": Logarithm,
    "lookup": Lookup,
    "member": Member,
    "named_columns": NamedColumns,
    "number_column": NumberColumn,
    "number_format": NumberFormat,
    "numbered_columns": NumberedColumns,
    "posterior": Posterior,
    "prior": Prior,
    "sharpening": Sharpening,
    "sklearn.column_selector": make_column_selector,
    "step_functions": StepFunctions,
    "student": Student,
    "student_inputs": Inputs,
    "terms": Terms,
    "text_column": TextColumn,
    "trend": Trend,
    "value_target": ValueTarget,
    "vector_column": VectorColumn,
    "warp": Warp,
}

#: All that a file can make. Every public class is among them, and has a file in tests/models.
KINDS: dict[str, RecordKind | ModelKind | SklearnStep] = {
    **STEPS,
    **{name: ModelKind(f"apg_rs:{name}") for name in dir(apg_rs) if name[0].isupper()},
    **{name: ModelKind(f"apg_rs.paper:{name}") for name in ("APG_SVM", "GSVM", "DGSVM", "HGSVM")},
    **{name: RecordKind(cls) for name, cls in _RECORDS.items()},
    "kernel": KernelKind(Kernel),
}


def name_of(cls: type) -> str | None:
    """The class's key in `KINDS`."""
    return next((name for name, kind in KINDS.items() if kind.holds(cls)), None)


def is_model(cls: type) -> bool:
    """Whether a file may have one of these at its top."""
    return isinstance(KINDS.get(name_of(cls) or ""), ModelKind | SklearnStep)
