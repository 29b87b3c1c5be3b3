"""What the other formats need to know of a model, whichever estimator holds it."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from sklearn.pipeline import Pipeline

from apg_rs._base.calibration import Calibration
from apg_rs._base.learned_model import LearnedModel
from apg_rs._base.model import KernelModel
from apg_rs._base.types import Labels
from apg_rs._svm import LocalSVC, LocalSVR
from apg_rs._table_model import TableModel
from apg_rs._tables import TableEncoder
from apg_rs._tables.layouts import NamedColumns, NumberedColumns
from apg_rs._tables.targets import ClassTarget


def check_exportable(estimator: Any) -> None:
    """What can be told without a fit."""
    if isinstance(estimator, LocalSVC | LocalSVR):
        raise ValueError(
            f"{type(estimator).__name__} cannot be exported: it has an SVM for each granule, and "
            "an export holds one. Save it as an .apg file, or fit an exact or a granular SVM."
        )
    if callable(getattr(estimator, "kernel", None)):
        raise ValueError("A kernel that is a Python function cannot be exported.")


def is_encoded(model: Any) -> bool:
    """Whether it is a pipeline of `TableEncoder` and one more step."""
    return isinstance(model, Pipeline) and len(model) == 2 and isinstance(model[0], TableEncoder)


@dataclass(frozen=True)
class Exportable:
    estimator: Any
    model: KernelModel | LearnedModel
    calibration: Calibration | None
    classes: Labels | None
    #: Whether tied votes go to the most confident class, and not to the first.
    breaks_ties: bool
    columns: NamedColumns | NumberedColumns | None = None
    #: No value is answered outside these.
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @classmethod
    def of(cls, fitted: Any) -> Self:
        if isinstance(fitted, TableModel):
            inner = replace(cls.of(fitted.estimator_), columns=fitted._columns)
            target = fitted._target
            if isinstance(target, ClassTarget):
                return inner if inner.classes is None else replace(inner, classes=fitted.classes_)
            # The model is linear in its coefficients, so they can take on the target's unit.
            coefficients, intercepts = inner.model.coefficients, inner.model.intercepts
            model = replace(
                inner.model,
                coefficients=coefficients * target.scale,
                intercepts=intercepts * target.scale + target.centre,
            )
            return replace(inner, model=model, bounds=(target.low, target.high))
        if is_encoded(fitted):
            return replace(cls.of(fitted[1]), columns=fitted[0]._columns)
        estimator = getattr(fitted, "best_estimator_", fitted)
        check_exportable(estimator)
        if not isinstance(getattr(estimator, "_model", None), KernelModel | LearnedModel):
            raise ValueError(
                f"{type(estimator).__name__} cannot be exported in this way. LIBSVM's format holds "
                "one SVM or KernelRidge. ONNX also holds a pipeline, which may end in kNN or "
                "KMeans unless it has a TableEncoder. An .apg file holds any model."
            )
        if estimator._model.kernel.is_precomputed and not estimator._takes_kernel_values:
            raise ValueError(f"scikit-learn's kernel {estimator.kernel!r} cannot be exported.")
        return cls(
            estimator,
            estimator._model,
            getattr(estimator, "_calibration", None),
            getattr(estimator, "classes_", None),
            getattr(estimator, "break_ties", True),
        )
